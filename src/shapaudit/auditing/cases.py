"""The evidence on one feature, and what it is enough to show."""

from dataclasses import dataclass

import numpy as np

from shapaudit.explain.permutation.own_part import OwnPart
from shapaudit.inference.constants import COPY, NEAR_COPY


@dataclass(frozen=True)
class Relative:
    feature: str
    correlation: float


@dataclass(frozen=True)
class Group:
    """Correlated features that are shown to matter together."""

    features: tuple[str, ...]
    use: float
    """The root mean square of the sum of their SHAP values."""
    own: OwnPart


@dataclass(frozen=True)
class Case:
    """The evidence on one feature, or on a user's group of them."""

    feature: str
    members: tuple[str, ...]
    use: float
    """The root mean square of the audited model's SHAP values."""
    idle: bool
    """Whether the model makes no use of it to speak of."""
    own: OwnPart
    p_adjusted: float
    twin: Relative | None = None
    """Its closest relative among the model's features."""
    tracks: Relative | None = None
    """Its closest among those that matter."""
    group: Group | None = None
    """The group with which it shares its credit."""
    cleared: bool = False
    """Whether it is one of the features that can be dropped together."""

    def adds(self, threshold: float, level: float) -> bool:
        """Tell whether the feature is shown to add information beyond the model's others."""
        # The closer a copy, the more of a small own part can be the error in predicting it.
        own = self.own
        trusted = own.lower >= threshold or own.unique >= (
            COPY if own.estimate >= threshold / 4 else NEAR_COPY
        )
        return trusted and self.p_adjusted <= 1 - level

    def is_small(self, threshold: float) -> bool:
        """Tell whether its effect is shown to be below the threshold.

        A near copy has a small own part whatever its effect, so its bound is first scaled up to
        the whole feature.
        """
        unique, bound = self.own.unique, self.own.upper
        if unique < NEAR_COPY:
            bound = bound / unique**0.5 if unique >= COPY else np.inf
        return bool(bound < threshold)
