"""The rules that turn a feature's evidence into a verdict, and the sentence that says why."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shapaudit.auditing.cases import Case, Group, Relative
from shapaudit.explain.permutation.own_part import OwnPart
from shapaudit.inference.constants import DISTINCT
from shapaudit.plots.verdicts import TIMES
from shapaudit.regression.families import Family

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


def decide(case: Case, threshold: float, scale: Scale, level: float) -> tuple[str, str]:
    """Return the verdict, and one sentence with the numbers that decided it."""
    own, say, group = case.own, scale.amount, case.group
    adds, p = case.adds(threshold, level), _p(case.p_adjusted)
    bar = f"the threshold of {say(threshold)}"
    size = f"a typical effect of {_interval(own, scale, level)}"
    if case.idle:
        model = "The model makes next to no use of it" if case.use else "The model does not use it"
        if adds:
            slight = f", though that is below {bar}" * case.is_small(threshold)
            return "missed", f"{model}, yet it adds {size}, {p}{slight}."
        twin = f" It tracks {_named(case.twin)}." if case.twin else ""
        found = f"it was not found to add anything to the model's features ({p})"
        return "unused", f"{model}, and {found}.{twin}"

    small = f"its own effect is at most {say(own.upper)} {scale.unit}, below {bar}"
    if case.cleared:
        return _cleared(case, f"{size}, {p}, below {bar}" if adds else None, small, threshold)
    others = group and listed_few([name for name in group.features if name != case.feature])
    joint = group and f"with {others} it adds {joint_effect(group, scale, level)}"
    held = "it is not shown that it can be dropped along with the other small features"
    if adds:
        minor = ""
        if case.is_small(threshold):
            minor = f". That is below {bar}, but {joint or held}"
        elif own.upper < threshold:
            minor = f", which is small because they predict {1 - own.unique:.0%} of its variation"
        return "confirmed", f"Beyond the model's other features it adds {size}, {p}{minor}."

    predicted = f"The other features predict {min(1 - own.unique, 1):.1%} of its variation"
    if case.twin:
        predicted += f", {_named(case.twin)} most of all"
    if group:
        return "shared", f"{predicted}. Together {joint}, but the data cannot split the credit."
    if case.is_small(threshold):
        return "undecided", f"Alone, {small}, but {held}."
    if own.upper < threshold:
        return (
            "undecided",
            f"{predicted}, so the data cannot show whether its effect reaches {bar}.",
        )
    reach = f"as large as {say(own.upper)} {scale.unit}" if own.upper < np.inf else "of any size"
    return "undecided", (
        f"{predicted}. " * bool(own.unique < DISTINCT)
        + f"Its own effect could be nil ({p}) or {reach}, past {bar}, so more data are needed."
    )


def _cleared(case: Case, adds: str | None, small: str, threshold: float) -> tuple[str, str]:
    if not case.is_small(threshold):
        small = "it is below the threshold even together with the features that predict it"
    tracks = case.tracks and _named(case.tracks)
    twin = f" Its closest relative is {_named(case.twin)}." if case.twin else ""
    if adds:
        return "minor", f"Beyond the model's other features it adds {adds}.{twin}"
    if tracks:
        return "proxy", f"It tracks {tracks}, and {small}.{twin * (case.twin != case.tracks)}"
    return "noise", f"The model uses it, but {small}, and it tracks nothing found to matter.{twin}"


def joint_effect(group: Group, scale: Scale, level: float) -> str:
    return f"a typical effect of {_interval(group.own, scale, level)}"


def _named(relative: Relative) -> str:
    return f"{relative.feature} (correlation {relative.correlation:.2f})"


def _interval(part: OwnPart, scale: Scale, level: float) -> str:
    say = scale.amount
    ends = f"to {say(part.upper)}" if part.upper < np.inf else "or more"
    interval = f"{100 * level:g}% interval {say(part.lower)} {ends}"
    return f"{say(part.estimate)} {scale.unit} ({interval})"


def _p(value: float) -> str:
    return "adjusted p < 0.001" if value < 0.001 else f"adjusted p = {value:.2g}"


def listed_few(names: Sequence[str]) -> str:
    """Join the first few names as prose, and count the rest."""
    words = list(names)
    if len(words) > _NAMED:
        words[_NAMED - 1 :] = [f"{len(words) - _NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
