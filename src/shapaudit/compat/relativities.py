"""`SHAPRelativities`: SHAP values and factor tables under their familiar names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.batches import Whole
from shapaudit.data.bins import Banding, bands
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.frames import Table, require_columns
from shapaudit.data.sample import PerRow, Sample, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.shap.result import ShapValues
from shapaudit.explain.shap.values import shap_values
from shapaudit.models.model import Model
from shapaudit.models.parts import Attribution
from shapaudit.models.read import read_model
from shapaudit.models.scales import for_ratios
from shapaudit.pricing.factor_plan import relativities_of
from shapaudit.pricing.factor_table import Relativities
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = {
    "feature": "feature",
    "level": "level",
    "relativity": "relativity",
    "lower": "lower_ci",
    "upper": "upper_ci",
    "mean_shap": "mean_shap",
    "shap_std": "shap_std",
    "rows": "n_obs",
    "exposure": "exposure_weight",
    "interval": "interval",
}
_SPARSE_ROWS = 30


@dataclass(frozen=True, eq=False)
class Source:
    """The model and the rows that SHAP values came from."""

    model: Model
    sample: Sample


class ShapMatrix(np.ndarray):
    """Read-only SHAP values that remember their source. A slice, copy or product forgets it."""

    source: Source | None = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


class Check(NamedTuple):
    passed: bool
    value: float
    message: str


def _choose(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {value!r}. Choose from {', '.join(choices)}.")


class SHAPRelativities:
    """Exact interventional SHAP values and relativities of a model of the rate per exposure.

    Parameters
    ----------
    model : fitted model or callable
    X : table
        The portfolio, and the background unless `background_data` is given.
    exposure : array or column name, optional
    categorical_features : list of str, optional
        Numeric features to show value by value. Other numeric features are cut into bands.
    background_data : table, optional
        All of it is used.
    feature_perturbation : {"interventional"}
    continuous_features, n_background_samples, annualise_exposure, verbose
        Accepted, and not needed: nothing is sampled, and an offset is never part of the values.
    """

    def __init__(
        self,
        model: Any,
        X: Table,
        exposure: PerRow = None,
        categorical_features: Sequence[str] | None = None,
        continuous_features: Sequence[str] | None = None,
        background_data: Table | None = None,
        feature_perturbation: str = "interventional",
        n_background_samples: int | None = None,
        annualise_exposure: bool = True,
        verbose: bool = False,
    ) -> None:
        if feature_perturbation != "interventional":
            raise InputError(
                f"feature_perturbation is {feature_perturbation!r}. Path-dependent SHAP weights "
                "branches by the training rows that took them, so two models with the same "
                "predictions get different values, and there is no population quantity for an "
                'interval to cover. Pass feature_perturbation="interventional".'
            )
        self._sample = as_sample(X, exposure=exposure)
        self._model = for_ratios(read_model(model, self._sample).select(None), self._sample.table)
        self._background = background_data
        self._categorical = list(categorical_features or ())
        require_columns(self._model.features, continuous_features or (), "In continuous_features,")
        require_columns(self._model.features, self._categorical, "In categorical_features,")

    def _explain(self, sample: Sample) -> ShapValues:
        own = self._background is None
        background, mass = (
            (self._sample.frame, self._sample.mass) if own else (self._background, None)
        )
        found = shap_values(self._model, sample.frame, background, mass)
        assert isinstance(found, ShapValues)
        return found

    @cached_property
    def _values(self) -> ShapValues:
        return self._explain(self._sample)

    def fit(self, verbose: bool | None = None) -> Self:
        """Compute the SHAP values of `X`. Other methods do so if this has not been called."""
        _ = self._values
        return self

    def shap_values(self, X: Table | None = None, exposure: PerRow = None) -> Floats:
        """Return (rows, features) values on the link scale, for `X` or else the portfolio.

        The array remembers its rows and their `exposure`, which `SHAPInference` needs.
        """
        if X is None:
            sample, found = self._sample, self._values
            if exposure is not None:
                rows = sample.table if sample.index is None else sample.table.set_axis(sample.index)
                sample = replace(sample, exposure=as_sample(rows, exposure=exposure).exposure)
        else:
            sample = as_sample(X, exposure=exposure)
            if not (sample.named and self._sample.named):
                sample = self._named(sample)
            found = self._explain(sample)
        values = found.values.view(ShapMatrix)
        values.source = Source(read_model(self._model, sample), sample)
        return values

    def _named(self, sample: Sample) -> Sample:
        names = self._sample.features
        if len(sample.features) != len(names):
            raise InputError(
                f"X has {len(sample.features)} columns but the portfolio has {len(names)}. Give "
                "both the same columns, in the same order."
            )
        return as_sample(sample.frame.set_axis(list(names), axis=1), exposure=sample.exposure)

    def baseline(self) -> float:
        """Return the prediction at which every SHAP value is zero."""
        return float(self._model.mean(np.asarray(self._values.base_value)))

    def _table(self, base_levels: Mapping[str, Any] | None, level: float) -> Relativities:
        sample, shap, features = self._sample, self._values.values, self._model.features
        counts = {name: max(sample.table[name].nunique(), 2) for name in self._categorical}
        given = {name: base for name, base in (base_levels or {}).items() if base is not None}
        banding = Banding.of(Whole(sample), features, counts, given)
        cut = banding(sample.table)
        lowest = {
            name: int(
                np.argmin(cut[name].totals(sample.mass * values) / cut[name].totals(sample.mass))
            )
            for name, values in zip(features, shap.T, strict=True)
            if self._is_categorical(name) and name not in given
        }
        study = Study(replace(sample, features=features), self._model, level=level)
        banding = replace(banding, bases=banding.bases | lowest)
        return relativities_of(study.knowing(banding=banding, bands=cut, shap=Attribution(shap)))

    def _is_categorical(self, name: str) -> bool:
        return name in self._categorical or is_categorical(self._sample.table[name])

    def extract_relativities(
        self,
        normalise_to: str = "base_level",
        base_levels: Mapping[str, Any] | None = None,
        ci_method: str = "clt",
        n_bootstrap: int | None = None,
        ci_level: float = 0.95,
    ) -> pd.DataFrame:
        """Return the table of `shapaudit.relativities`, under the familiar column names.

        A categorical feature's base is by default its level with the lowest mean SHAP value. The
        relativities of a numeric feature with no base given, and with `normalise_to="mean"` of all,
        average 1 on the log scale. Their intervals still compare each level with one of them, which
        therefore has none.
        """
        _choose("normalise_to", normalise_to, ("base_level", "mean"))
        _choose("ci_method", ci_method, ("clt", "none"))
        result = self._table(base_levels, ci_level)
        table, bounds = result.table(), ["lower", "upper"]
        if normalise_to == "mean" and result.scale == "difference":
            raise InputError('This model\'s effects are not ratios. Use "base_level".')
        based = [
            n for n in self._model.features if self._is_categorical(n) or n in (base_levels or ())
        ]
        centred = ~table["feature"].isin(based if normalise_to == "base_level" else [])
        if result.scale != "difference":
            share = table["exposure"] / table.groupby("feature")["exposure"].transform("sum")
            mean = (share * np.log(table["relativity"])).groupby(table["feature"]).transform("sum")
            shown = ["relativity", *bounds]
            table[shown] = table[shown].div(np.exp(mean.where(centred, 0)), axis=0)
            table.loc[centred & table["is_base"], bounds] = np.nan
        if ci_method == "none":
            table[bounds] = np.nan
        return table[list(_COLUMNS)].rename(columns=_COLUMNS)

    def extract_continuous_curve(
        self, feature: str, n_points: int = 100, smooth_method: str = "loess"
    ) -> pd.DataFrame:
        """Return `feature_value` and `relativity`, the exponential of the SHAP value, in order.

        "loess" averages within up to `n_points` bands of equal exposure, "isotonic" then makes
        those monotone, and "none" keeps every row. `lower_ci` and `upper_ci` are empty.
        """
        _choose("smooth_method", smooth_method, ("loess", "isotonic", "none"))
        require_columns(self._model.features, [feature], "Feature")
        column, mass = self._sample.table[feature], self._sample.mass
        if is_categorical(column) or self._model.link.name != "log":
            raise InputError(
                f"A curve needs numbers in {feature!r} and a model with a log link. "
                "Use extract_relativities."
            )
        x, phi = numbers(column), self._values.values[:, self._model.features.index(feature)]
        if smooth_method != "none":
            cut = bands(column, mass, n_points)
            mass, x, phi = (cut.totals(mass * values) for values in (1, x, phi))
            x, phi = x / mass, phi / mass
        if smooth_method == "isotonic":
            from sklearn.isotonic import IsotonicRegression

            known = np.isfinite(x)
            monotone = IsotonicRegression(increasing="auto")
            phi[known] = monotone.fit_transform(x[known], phi[known], sample_weight=mass[known])
        curve = pd.DataFrame({"feature_value": x, "relativity": np.exp(phi)})
        curve = curve.sort_values("feature_value", kind="stable", ignore_index=True)
        return curve.assign(lower_ci=np.nan, upper_ci=np.nan)

    def validate(self) -> dict[str, Check]:
        """Check that the values add up to the predictions, and look for thin levels."""
        prediction = self._model.on(self._sample.table).prediction
        error = np.abs(self._values.values.sum(axis=1) + self._values.base_value - prediction).max()
        absent = len(set(self._sample.features) - set(self._values.feature_names))
        thin = int((self._table(None, 0.95).table()["rows"] < _SPARSE_ROWS).sum())
        return {
            "reconstruction": Check(
                bool(error <= 1e-6 * (1 + np.abs(prediction).max())),
                float(error),
                f"The values add up to the predictions to within {error:.2g}.",
            ),
            "feature_coverage": Check(absent == 0, absent, f"{absent} features have no values."),
            "sparse_levels": Check(
                thin == 0, thin, f"{thin} levels have under {_SPARSE_ROWS} rows."
            ),
        }

    def plot_relativities(
        self, features: Sequence[str] | None = None, figsize: tuple[float, float] = (12, 8)
    ) -> "Figure":
        """Draw each feature's relativities with their intervals, and return the figure."""
        from matplotlib import pyplot

        features, result = features or self._model.features, self._table(None, 0.95)
        require_columns(self._model.features, features, "Feature")
        figure, across = pyplot.figure(figsize=figsize, layout="constrained"), min(len(features), 3)
        for place, feature in enumerate(features, 1):
            ax = figure.add_subplot(-(-len(features) // across), across, place)
            result.plot(ax, feature=feature)
        return figure


def extract_relativities(
    model: Any,
    X: Table,
    exposure: PerRow = None,
    categorical_features: Sequence[str] | None = None,
    base_levels: Mapping[str, Any] | None = None,
    ci_method: str = "clt",
) -> pd.DataFrame:
    """Return `SHAPRelativities(...).extract_relativities(...)` in one call."""
    explainer = SHAPRelativities(model, X, exposure, categorical_features)
    return explainer.extract_relativities(base_levels=base_levels, ci_method=ci_method)
