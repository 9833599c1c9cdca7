"""The rules that turn a feature's evidence into a verdict, and the sentence that says why."""

from dataclasses import dataclass

import numpy as np

from shapaudit.explain.permutation.own_part import OwnPart
from shapaudit.plots.verdicts import TIMES
from shapaudit.regression.families import Family

DISTINCT = 0.5
"""With less of its variation its own, a feature may be hard to tell from its relatives."""
_NEAR_COPY = 0.1
"""With less, its own part is small whatever its effect, so a small own part clears nothing."""
_COPY = 0.01
"""With less, what is left of it may be only the error in predicting it."""
_NAMED = 3
_LARGEST_FACTOR = 1_000_000


@dataclass(frozen=True)
class Scale:
    """How to word an effect on the link scale."""

    unit: str
    relative: bool

    @classmethod
    def of(cls, family: Family, target: str) -> "Scale":
        if family.name == "gaussian":
            return cls(f"in {target}", False)
        measure = "the odds of" if family.name == "binomial" else "expected"
        return cls(f"on {measure} {target}", True)

    def amount(self, effect: float) -> str:
        """Write an effect: as the factor that it multiplies by, if it is a logarithm."""
        if not np.isfinite(effect):
            return "" if np.isnan(effect) else "no limit"
        if not self.relative:
            return _rounded(effect, 3)
        if effect > np.log(_LARGEST_FACTOR):
            return f"over {TIMES}{_LARGEST_FACTOR:,}"
        rise = float(np.expm1(effect))
        # A factor near 1 keeps two digits of its distance from 1.
        factor = _rounded(1 + rise, 2) if rise >= 1 else _rounded(1 + float(f"{rise:.2g}"), 5)
        return TIMES + factor


def _rounded(value: float, digits: int) -> str:
    return np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")


@dataclass(frozen=True)
class Relative:
    feature: str
    correlation: float


@dataclass(frozen=True)
class Case:
    """The evidence on one feature."""

    feature: str
    use: float
    """The root mean square of the audited model's SHAP values."""
    own: OwnPart
    p_adjusted: float
    tracks: Relative | None = None
    """Its closest relative among the features that matter."""
    group: tuple[str, ...] = ()
    """The features, itself included, that largely predict each other and add nothing alone."""
    together: OwnPart | None = None
    """The group's own part."""

    def adds(self, threshold: float, level: float) -> bool:
        """Tell whether the feature is shown to add information beyond all the others."""
        # The closer a copy, the more of a small own part can be the error in predicting it.
        own = self.own
        trusted = own.lower >= threshold or own.unique >= (
            _COPY if own.estimate >= threshold / 4 else _NEAR_COPY
        )
        return trusted and self.p_adjusted <= 1 - level

    def group_adds(self, level: float) -> bool:
        return self.together is not None and self.together.p_value <= 1 - level

    @property
    def whole(self) -> float:
        """The largest effect of the whole feature that its own part's interval allows."""
        unique = self.own.unique
        return self.own.upper / unique**0.5 if unique >= _COPY else np.inf


def decide(case: Case, threshold: float, scale: Scale, level: float) -> tuple[str, str]:
    """Return the verdict, and one sentence with the numbers that decided it."""
    own, say = case.own, scale.amount
    adds = case.adds(threshold, level)
    bar = f"the threshold of {say(threshold)}"
    size = f"a typical effect of {_interval(own, scale, level)}"
    about = f"about {say(own.estimate)} and " if own.p_value <= 1 - level else ""
    small = f"its own effect is {about}at most {say(own.upper)} {scale.unit}, below {bar}"
    if case.use == 0:
        if adds:
            return (
                "missed",
                f"The model does not use it, yet it adds {size}, {_p(case.p_adjusted)}.",
            )
        return "unused", (
            "The model does not use it, and it was not found to add anything to the other features "
            f"({_p(case.p_adjusted)})."
        )

    relative = case.tracks and f"{case.tracks.feature} (correlation {case.tracks.correlation:.2f})"
    if adds:
        # A detectable sliver does not vouch for a feature whose credit is mostly borrowed.
        if relative and case.whole < threshold and own.unique < 0.9:
            return "proxy", f"It tracks {relative}, and {small}."
        minor = ""
        if case.whole < threshold or (own.upper < threshold and own.unique >= DISTINCT):
            minor = f", though that is below {bar}"
        elif own.upper < threshold:
            minor = f", which is small because they predict {1 - own.unique:.0%} of its variation"
        return (
            "confirmed",
            f"Beyond all other features it adds {size}, {_p(case.p_adjusted)}{minor}.",
        )

    if (case.whole if own.unique < _NEAR_COPY else own.upper) < threshold:
        if relative:
            return "proxy", f"It tracks {relative}, and {small}."
        return "noise", f"The model uses it, but {small}, and it tracks nothing found to matter."
    predicted = f"The other features predict {min(1 - own.unique, 1):.1%} of its variation"
    if case.together and case.group_adds(level):
        return "shared", (
            f"{predicted}, and together with {_listed(case)} it adds a typical effect of "
            f"{_interval(case.together, scale, level)}, but the data cannot split the credit."
        )
    if relative and own.unique < DISTINCT:
        return "shared", (
            f"{predicted} and it tracks {relative}, which matters, so the data cannot split the "
            "credit between them."
        )
    if case.together and case.together.upper < threshold:
        return "noise", (
            f"The model uses it, but even together with {_listed(case)} its effect is at most "
            f"{say(case.together.upper)} {scale.unit}, below {bar}."
        )
    if own.upper < threshold:
        return (
            "undecided",
            f"{predicted}, so the data cannot show whether its effect reaches {bar}.",
        )
    reach = f"as large as {say(own.upper)} {scale.unit}" if own.upper < np.inf else "of any size"
    return "undecided", (
        f"Its own effect could be nil ({_p(case.p_adjusted)}) or {reach}, past {bar}, so more "
        "data are needed."
    )


def _interval(part: OwnPart, scale: Scale, level: float) -> str:
    say = scale.amount
    ends = f"to {say(part.upper)}" if part.upper < np.inf else "or more"
    interval = f"{100 * level:g}% interval {say(part.lower)} {ends}"
    return f"{say(part.estimate)} {scale.unit} ({interval})"


def _p(value: float) -> str:
    return "adjusted p < 0.001" if value < 0.001 else f"adjusted p = {value:.2g}"


def _listed(case: Case) -> str:
    others = [name for name in case.group if name != case.feature]
    if len(others) > _NAMED:
        others[_NAMED - 1 :] = [f"{len(others) - _NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(others[:-1]), others[-1]]))
