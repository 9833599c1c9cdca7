"""What is known of scikit-learn's transformers. Subclasses may differ, so they are unknown."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectorMixin

from shapaudit.arrays import Floats, Ints
from shapaudit.models.wrappers import kind_of

_SCALERS = {"StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"}
_ONE_FOR_ONE = {"OrdinalEncoder", "PowerTransformer", "QuantileTransformer", "Binarizer", *_SCALERS}
_EQUAL_BLOCKS = {"SplineTransformer", "TargetEncoder"}
_PROJECTIONS = {
    "PCA",
    "IncrementalPCA",
    "TruncatedSVD",
    "FactorAnalysis",
    "FastICA",
    "GaussianRandomProjection",
}
# A step so long that an affine map's shift is lost in rounding, which leaves its slope.
_LONG_STEP = 2.0**200


def copied_inputs(step: Any, inputs: int) -> Ints | None:
    """Return the input that each output equals, if `step` only selects columns."""
    if kind_of(step) and isinstance(step, SelectorMixin):
        return step.get_support(indices=True)
    if kind_of(step) == "FunctionTransformer" and step.func is None:
        return np.arange(inputs)
    return None


def sole_inputs(step: Any, inputs: int, outputs: int) -> Ints | None:
    """Return the input that each output is made from, if `step` works column by column."""
    kind, every = kind_of(step), np.arange(inputs)
    if kind in _ONE_FOR_ONE or (kind == "FunctionTransformer" and isinstance(step.func, np.ufunc)):
        return every
    if kind in _EQUAL_BLOCKS:
        return np.repeat(every, outputs // inputs)
    if kind == "KBinsDiscretizer":
        return every if step.encode == "ordinal" else np.repeat(every, step.n_bins_)
    if kind == "OneHotEncoder":
        return np.repeat(every, [_one_hot_width(step, j) for j in range(inputs)])
    if kind == "MissingIndicator":
        return step.features_
    if kind == "SimpleImputer":
        flagged = step.indicator_.features_ if step.add_indicator else every[:0]
        # A column that was empty in training may have been dropped.
        kept = every if outputs - len(flagged) == inputs else every[pd.notna(step.statistics_)]
        return np.r_[kept, flagged]
    return None


def _one_hot_width(encoder: Any, j: int) -> int:
    width = len(encoder.categories_[j])
    infrequent = getattr(encoder, "infrequent_categories_", None)
    if infrequent is not None and infrequent[j] is not None:
        width -= len(infrequent[j]) - 1
    return width - (encoder.drop_idx_ is not None and encoder.drop_idx_[j] is not None)


def scaling(step: Any, inputs: int) -> tuple[Floats, Floats] | None:
    """Return each column's slope and shift, if `step` does no more than rescale."""
    if kind_of(step) not in _SCALERS or getattr(step, "clip", False):
        return None
    slopes, shift = _affine(step, np.ones((1, inputs)))
    return slopes[0], shift


def projection(step: Any, inputs: int) -> tuple[Floats, Floats] | None:
    """Return the (inputs, outputs) slopes and the shifts, if `step` is an affine projection."""
    return _affine(step, np.eye(inputs)) if kind_of(step) in _PROJECTIONS else None


def _affine(step: Any, directions: Floats) -> tuple[Floats, Floats]:
    points = np.vstack([np.zeros(directions.shape[1]), _LONG_STEP * directions])
    names = getattr(step, "feature_names_in_", None)
    images = np.asarray(
        step.transform(points if names is None else pd.DataFrame(points, columns=names))
    )
    return (images[1:] - images[0]) / _LONG_STEP, images[0]
