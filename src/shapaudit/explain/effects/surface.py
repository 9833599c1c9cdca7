"""The result of a curve taken over two features at once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats, Ints
from shapaudit.errors import InputError
from shapaudit.explain.effects.grid import Grid
from shapaudit.limits import check_limit
from shapaudit.plots.surfaces import plot_surface
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Surface(Result):
    """An effect at each combination of two features' values."""

    features: tuple[str, str]
    method: str
    link: str
    """The name of the scale that effects are on."""
    _table: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{self.method} of {' and '.join(self.features)}"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        return "Intervals allow for which rows were sampled; the model is fixed."

    def table(self) -> pd.DataFrame:
        """Return value_a, value_b, effect, lower, upper, weight, rows and sparse.

        The second feature varies fastest. For a numeric feature, `rows` and `sparse` describe the
        bin that ends at the value.
        """
        return self._table.copy()

    @with_notes
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a heat map, hatched where there are few rows."""
        title = f"{self.method} ({self.link} scale)"
        return plot_surface(self._table, features=self.features, title=title, ax=ax)


def check_pair(a: Grid, b: Grid) -> None:
    """Refuse a feature paired with itself, or a pair with too many combinations."""
    if a.feature == b.feature:
        raise InputError(f"Feature {a.feature!r} is paired with itself. Name two features.")
    subject = f"The surface of {a.feature!r} and {b.feature!r}"
    check_limit("levels", len(a) * len(b), subject, "Use fewer bins, or merge levels.")


def surface_table(
    a: Grid, b: Grid, effect: Floats, margin: Floats, weight: Floats, rows: Ints
) -> pd.DataFrame:
    """Lay out arrays of shape (points of a, points of b) as a `Surface` table."""
    first, second = np.indices(effect.shape).reshape(2, -1)
    # The lowest edge of a numeric feature ends no bin, and is judged by the bin that it starts.
    near_a, near_b = (np.maximum(np.arange(len(g)), g.kind == "numeric") for g in (a, b))
    columns: dict[str, Array] = {
        "effect": effect,
        "lower": effect - margin,
        "upper": effect + margin,
        "weight": weight,
        "rows": rows,
        "sparse": rows[np.ix_(near_a, near_b)] < 10,
    }
    values = {"value_a": a.values.array[first], "value_b": b.values.array[second]}
    return pd.DataFrame(values | {name: column.ravel() for name, column in columns.items()})
