"""SHAP values and interaction values, with their tables and plots."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Floats
from shapaudit.data.columns import is_categorical, label
from shapaudit.data.frames import require_columns
from shapaudit.errors import InputError
from shapaudit.models.model import choose_output
from shapaudit.result import About, Result, with_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(Result):
    """SHAP values on the model's link scale. `np.asarray` gives `values`."""

    values: Floats
    """Shape (rows, features), or (rows, features, outputs)."""
    se: Floats | None
    """Standard errors of the same shape if the values were sampled, and None if they are exact."""
    base_value: float | Floats
    """The background's mean prediction, per output if there are several."""
    feature_names: tuple[str, ...]
    _data: pd.DataFrame
    """The features' values, indexed by the rows' labels."""
    weights: Floats
    """How much each explained row counts in averages."""
    link: str
    output_names: tuple[str, ...]
    background_rows: int

    @property
    def exact(self) -> bool:
        return self.se is None

    @property
    def method(self) -> str:
        """How the values were found: "exact" or "sampled"."""
        return "exact" if self.exact else "sampled"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def title(self) -> str:
        return (
            f"{self.method.capitalize()} SHAP values of {len(self.values):,} rows against "
            f"{self.background_rows:,} background rows, on the {self.link} scale"
        )

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        return "Nothing varies." if self.exact else "Standard errors cover the sampling alone."

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Any:
        return self.values[key]

    def select(self, output: str | int | None) -> "ShapValues":
        """Keep one output, chosen by label or else by position."""
        name = choose_output(self.output_names, output)
        if self.values.ndim == 2:
            return self
        k = self.output_names.index(name)
        one = replace(
            self,
            values=self.values[..., k],
            se=None if self.se is None else self.se[..., k],
            base_value=float(np.asarray(self.base_value)[k]),
            output_names=(name,),
        )
        return one.stating(self.positive, self.unknown_share)

    def table(self) -> pd.DataFrame:
        """Return the rows under their labels, with a column per feature (and output)."""
        columns = pd.Index(self.feature_names)
        if self.values.ndim == 3:
            columns = pd.MultiIndex.from_product([columns, self.output_names])
        return pd.DataFrame(
            self.values.reshape(len(self), -1), self._data.index, columns, copy=True
        )

    def mean_abs(self, output: str | int | None = None) -> pd.Series:
        """Return each feature's weighted mean absolute value, largest first."""
        share = self.weights / self.weights.sum()
        sizes = [share @ np.abs(column) for column in self.select(output).values.T]
        return pd.Series(sizes, self.feature_names).sort_values(ascending=False, kind="stable")

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, for that package's plots. A group's data is NaN."""
        import shap

        data = self._data.reindex(columns=list(self.feature_names))
        labelled = any(is_categorical(column) for _, column in data.items())
        several = self.values.ndim == 3
        return shap.Explanation(
            np.array(self.values),
            np.tile(self.base_value, (len(self), 1) if several else len(self)),
            data.to_numpy(object if labelled else np.float64, copy=True, na_value=np.nan),
            feature_names=list(self.feature_names),
            output_names=list(self.output_names) if several else None,
            error_std=self.se,
        )

    @with_notes
    def plot(
        self, ax: "Axes | None" = None, *, top_n: int = 15, output: str | int | None = None
    ) -> "Axes":
        """Draw a beeswarm of the `top_n` features with the largest values."""
        from shapaudit.plots.shap import beeswarm

        names = list(self.mean_abs(output).index[:top_n])
        values = self.select(output).values[:, [self.feature_names.index(n) for n in names]]
        return beeswarm(values, self._data.reindex(columns=names), self._axis_label(output), ax)

    @with_notes
    def dependence(
        self,
        feature: str,
        ax: "Axes | None" = None,
        *,
        overlay: Any = (),
        least_rows: int = 1,
        output: str | int | None = None,
    ) -> "Axes":
        """Draw a feature's SHAP values against its own, over a histogram of weight or exposure.

        `overlay` is a result of `marginal_effects` or `dose_response`, or a list of them. Levels
        with fewer than `least_rows` are drawn as one.
        """
        from shapaudit.plots.shap import dependence

        require_columns([n for n in self.feature_names if n in self._data], [feature], "Feature")
        values = self.select(output).values[:, self.feature_names.index(feature)]
        axis = self._axis_label(output)
        ax = dependence(self._data[feature], values, self.weights, axis, ax, least_rows)
        for curves in overlay if isinstance(overlay, list | tuple) else [overlay]:
            if (scale := getattr(curves, "scale", self.link)) != self.link:
                raise InputError(
                    f"The overlay is on the {scale} scale and the SHAP values are on the "
                    f"{self.link} scale. Compute it with scale={self.link!r}."
                )
            curves.overlay(ax, feature)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
        return ax

    @with_notes
    def waterfall(
        self,
        row: int,
        ax: "Axes | None" = None,
        *,
        top_n: int = 10,
        output: str | int | None = None,
    ) -> "Axes":
        """Draw the steps from the base value to the prediction for the row at position `row`."""
        from shapaudit.plots.shap import waterfall

        if not -len(self) <= row < len(self):
            raise InputError(f"There is no row {row}. Give a position from 0 to {len(self) - 1}.")
        one = self.select(output)
        names = [
            f"{name} = {label(self._data[name].iloc[row])}" if name in self._data else name
            for name in self.feature_names
        ]
        steps = pd.Series(one.values[row], names)
        axis = self._axis_label(output, "Prediction")
        return waterfall(steps, float(one.base_value), axis, top_n, ax)

    def _axis_label(self, output: str | int | None, quantity: str = "SHAP value") -> str:
        if self.values.ndim == 3:
            quantity += f" for {choose_output(self.output_names, output)}"
        return quantity if self.link == "identity" else f"{quantity} ({self.link} scale)"


@dataclass(frozen=True, eq=False, repr=False)
class ShapInteractions(Result):
    """SHAP interaction values. Summing over the second feature gives the SHAP values."""

    values: Floats
    """Shape (rows, features, features), with a last axis for outputs if there are several."""
    se: Floats | None
    """Standard errors off the diagonal if the values were sampled."""
    shap: ShapValues

    @property
    def base_value(self) -> float | Floats:
        return self.shap.base_value

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.shap.feature_names

    @property
    def exact(self) -> bool:
        return self.se is None

    @property
    def title(self) -> str:
        kind = "Exact" if self.exact else "Sampled"
        return f"{kind} SHAP interaction values of {len(self.values):,} rows"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        return self.shap.varies

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def table(self) -> pd.DataFrame:
        """Return each pair's mean absolute interaction, both cells together, largest first."""
        share = self.shap.weights / self.shap.weights.sum()
        values = self.values if self.values.ndim == 4 else self.values[..., None]
        names = self.feature_names
        records = [
            (names[a], names[b], output, 2 * share @ np.abs(values[:, a, b, k]))
            for k, output in enumerate(self.shap.output_names)
            for a, b in zip(*np.triu_indices(len(names), 1), strict=True)
        ]
        table = pd.DataFrame(records, columns=["feature_a", "feature_b", "output", "mean_abs"])
        return table.sort_values("mean_abs", ascending=False, kind="stable", ignore_index=True)

    def by_pair(self) -> ShapValues:
        """Return each main effect and each pair, "a:b", as a feature. They add up as before."""
        names, count = self.feature_names, len(self.feature_names)
        a, b = (np.r_[np.arange(count), side] for side in np.triu_indices(count, 1))
        cells = np.where(a == b, 1.0, 2.0).reshape(-1, *[1] * (self.values.ndim - 3))
        flat = replace(
            self.shap,
            values=cells * self.values[:, a, b],
            se=None if self.se is None else cells * self.se[:, a, b],
            feature_names=(*names, *map(":".join, combinations(names, 2))),
        )
        return flat.stating(self.positive, self.unknown_share)

    @with_notes
    def plot(
        self, ax: "Axes | None" = None, *, top_n: int = 15, output: str | int | None = None
    ) -> "Axes":
        """Draw the `top_n` strongest pairs."""
        from shapaudit.plots.shap import bars

        table = self.table()
        table = table[table["output"] == choose_output(self.shap.output_names, output)][:top_n]
        pairs = table["feature_a"] + " and " + table["feature_b"]
        sizes = pd.Series(table["mean_abs"].to_numpy(), pairs)
        return bars(sizes, self.shap._axis_label(output, "Mean absolute interaction"), ax)
