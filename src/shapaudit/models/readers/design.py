"""Design matrices whose columns are products of factors, as parts over the original columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from shapaudit.arrays import Floats
from shapaudit.models.games.blackbox import BlackBox
from shapaudit.models.games.calling import model_errors
from shapaudit.models.games.mixing import distinct_rows, rows_per_call
from shapaudit.models.model import Model
from shapaudit.models.parts import Part, Prepared
from shapaudit.models.polynomial import Matrix, Polynomial, Product
from shapaudit.models.readers.tree_inputs import double
from shapaudit.runtime.threads import spans

_PROBE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Factor:
    """A block of columns, such as a spline basis or a set of contrasts."""

    variables: tuple[str, ...]
    width: int
    evaluate: Callable[[pd.DataFrame], Matrix]
    """Is given the variables and nothing else, so it cannot depend on another column."""


@dataclass(frozen=True)
class Column:
    """One column of a design matrix: a product of chosen columns of factors, times `scale`."""

    picks: tuple[tuple[Factor, int], ...]
    scale: float = 1.0


def design_parts(
    variables: Sequence[str], columns: Sequence[Column], coefficients: Floats
) -> tuple[Part, ...]:
    """Return the parts of `design @ coefficients`, over a frame with a column for each variable.

    Products of one-variable factors form one part. A term with a factor that mixes variables, such
    as log(a / b), is a black box over just the term's variables.
    """
    grouped: dict[tuple[str, ...], list[tuple[Column, float]]] = {(): []}
    for column, coefficient in zip(columns, coefficients, strict=True):
        used = [factor.variables for factor, _ in column.picks]
        tangled = any(len(names) != 1 for names in used)
        key = tuple(v for v in variables if tangled and any(v in names for names in used))
        grouped.setdefault(key, []).append((column, coefficient))

    factors, polynomial = _polynomial(grouped.pop(()))
    places = [variables.index(factor.variables[0]) for factor in factors]
    source = np.repeat(places, [factor.width for factor in factors]).astype(np.int64)
    parts = [Prepared(polynomial, partial(_evaluate, tuple(variables), factors), source)]
    for names, terms in grouped.items():
        source = np.array([variables.index(name) for name in names])
        box = BlackBox(partial(_predict, names, *_polynomial(terms)))
        parts.append(Prepared(box, partial(pd.DataFrame.take, indices=source, axis=1), source))
    return tuple(parts)


def _polynomial(terms: list[tuple[Column, float]]) -> tuple[tuple[Factor, ...], Polynomial]:
    factors = tuple(dict.fromkeys(factor for column, _ in terms for factor, _ in column.picks))
    start = dict(zip(factors, np.cumsum([0, *(f.width for f in factors)]).tolist(), strict=False))
    found: dict[Product, float] = {}
    for column, coefficient in terms:
        product = tuple(sorted(start[factor] + k for factor, k in column.picks))
        found[product] = found.get(product, 0.0) + coefficient * column.scale
    return factors, Polynomial(found)


def _evaluate(variables: tuple[str, ...], factors: Sequence[Factor], frame: pd.DataFrame) -> Matrix:
    """Put the factors side by side, evaluating each once for every distinct input."""
    frame = frame.set_axis(list(variables), axis="columns")
    if factors and all(factor.evaluate is number_matrix for factor in factors):
        return number_matrix(frame[[factor.variables[0] for factor in factors]])
    blocks = [sparse.csc_array((len(frame), 0))]
    for factor in factors:
        inputs = frame[list(factor.variables)]
        kind, examples = distinct_rows(inputs)
        pieces = []
        for start, stop in spans(len(examples), rows_per_call(factor.width)):
            with model_errors():
                found = factor.evaluate(inputs.take(examples[start:stop]).reset_index(drop=True))
            pieces.append(sparse.csr_array(found))
        blocks.append(sparse.vstack(pieces, format="csr")[kind].tocsc())
    return sparse.hstack(blocks, format="csc")


def _predict(
    variables: tuple[str, ...], factors: Sequence[Factor], part: Polynomial, frame: pd.DataFrame
) -> Floats:
    return part.predict(part.encode(_evaluate(variables, factors, frame)))


def number_matrix(frame: pd.DataFrame) -> Floats:
    """Return the columns of `frame` as a float64 matrix."""
    return np.array([double(column) for _, column in frame.items()]).T


def power_family(power: float) -> str | None:
    """Name the family whose variance is the mean to `power`, if it is one of ours."""
    return "tweedie" if 1 < power < 2 else {0.0: "gaussian", 1: "poisson", 2: "gamma"}.get(power)


def with_tolerance(model: Model, table: pd.DataFrame, single: bool = False) -> Model:
    """Set the tolerance of a linear model from the size of its terms, which may cancel.

    `single` says that the library works in float32. It may also do so if the data are float32.
    """
    frame = table.iloc[:: max(len(table) // _PROBE_ROWS, 1)][list(model.features)]
    size = 1.0
    for parts in model.outputs.values():
        for part in parts:
            rows = part.encode(frame)
            if isinstance(part, Prepared) and isinstance(part.part, Polynomial):
                part = Polynomial({product: abs(c) for product, c in part.part.terms.items()})
                rows = abs(rows)
            size = max(size, np.abs(part.predict(rows)).max())
    single = single or any(dtype == np.float32 for dtype in frame.dtypes)
    return replace(model, tolerance=float(size * (1e-5 if single else 1e-10)))
