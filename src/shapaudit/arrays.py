"""Array types and helpers shared by every layer."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

_A = TypeVar("_A", bound=Array)


def frozen(array: _A) -> _A:
    """Return a read-only view of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view


def narrow(codes: Ints) -> Ints:
    """Return codes of zero or more in the shortest type, for a stable sort in linear time."""
    return codes.astype(np.min_scalar_type(codes.max(initial=0)))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, giving 0 wherever `bottom` is not above zero."""
    return top / np.where(bottom > 0, bottom, np.inf)


def spread(values: Floats, weights: Floats) -> float:
    """Return the weighted standard deviation."""
    centred = values - np.average(values, weights=weights)
    return float(np.sqrt(np.average(centred**2, weights=weights)))
