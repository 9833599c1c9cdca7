"""SHAP against causal effects, feature by feature."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, spread
from shapaudit.causal.adjustment import Adjustment
from shapaudit.causal.curves import HARDLY_ANY_OVERLAP, SCALES, UNITS
from shapaudit.causal.dose import Dose, as_dose
from shapaudit.causal.graph import CausalGraph, Graph, as_graph
from shapaudit.causal.question import Learners, pose, splits, varying
from shapaudit.causal.response import DoseResponse, estimate_curve
from shapaudit.data.columns import label
from shapaudit.errors import InputError
from shapaudit.plots.causal import plot_checks
from shapaudit.regression.design import Design
from shapaudit.regression.solver import least_squares
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import tracked
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNCHECKED = "cannot be checked"

_COLUMNS = ["feature", "verdict", "reason", "low", "high", "shap", "effect", "lower", "upper"]
_COLUMNS += ["overlap", "weak_overlap", "robustness_value", "controls"]
_FACTOR = 2.0
"""SHAP is right about an effect if it is within this factor of it."""
_NEGLIGIBLE = 0.1
"""A change below this share of the predictions' standard deviation counts as none."""
_ENDS_SUFFICE = 0.6
_ROWS_FOR_TWO_FOLDS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class CausalChecks(Result):
    """For each feature, whether its SHAP values describe what changing it would do."""

    rows: tuple[dict[str, Any], ...]
    curves: dict[str, DoseResponse]
    graph: CausalGraph
    outcome: str
    unit: str
    negligible: float
    """The change, on the scale of the SHAP values, below which an effect counts as none."""

    @property
    def adjustments(self) -> dict[str, Adjustment]:
        return {feature: curve.adjustment for feature, curve in self.curves.items()}

    @property
    def title(self) -> str:
        return f"SHAP against causal effects on {self.outcome} ({self.unit})"

    @property
    def about(self) -> About:
        return "world"

    @property
    def varies(self) -> str:
        return "The intervals allow for the sampling of rows and the fits, and trust the graph."

    def table(self) -> pd.DataFrame:
        """Return a verdict per feature, with SHAP's change and the effect from `low` to `high`."""
        blank = {"low": "", "high": "", "weak_overlap": False, "controls": ""}
        return pd.DataFrame([blank | row for row in self.rows], columns=_COLUMNS)

    def overlay(self, ax: "Axes", feature: str) -> None:
        """Draw a feature's estimated curve, if it has one, over its SHAP scatter."""
        if feature in self.curves:
            self.curves[feature].overlay(ax, feature)

    @with_notes
    def plot(self, ax: "Axes | None" = None, top_n: int = 25) -> "Axes":
        """Draw SHAP's change beside the effect and its interval."""
        return plot_checks(self.table().head(top_n), f"Change in {self.outcome} ({self.unit})", ax)


def check_causes(
    study: Study, graph: Graph, treatments: Collection[str] | None = None
) -> CausalChecks:
    """Set the SHAP curve of each feature, or of `treatments`, against its dose-response curve."""
    sample, family, graph, link = study.sample, study.family, as_graph(graph), study.model.link
    shap_values, feature_names = study.shap.values, study.model.features
    graph.require([*sample.table.columns, sample.target])
    if sample.target not in graph.arrows:
        raise InputError(f"The graph does not have the target {sample.target!r}. Add its causes.")
    total, mass = shap_values.sum(axis=1), sample.mass
    negligible = _NEGLIGIBLE * spread(total, mass)
    (fold_of,) = splits(study, 2 if len(sample) >= _ROWS_FOR_TWO_FOLDS else None)
    rows, curves = [], {}
    wanted = feature_names if treatments is None else treatments
    order = [j for j in np.argsort(-mass @ np.abs(shap_values)) if feature_names[j] in wanted]
    for j in tracked(order, "Causal checks", len(order)):
        name, row = feature_names[j], {}
        try:
            if link.name not in SCALES:
                raise InputError(f"The model's output ({link.name}) is not a mean of the outcome.")
            if name not in graph.arrows:
                raise InputError("It is not in the graph, so its confounders are unknown.")
            dose = as_dose(varying(sample.table[name], sample, "Feature"), sample, family)
            claimed = _claim(dose, shap_values[:, j], mass)
            row = _between(dose, claimed, *dose.grid[2])
            question = pose(study, name, None, graph, (), Learners())
            curves[name] = curve = estimate_curve(question, dose, fold_of, link.name, study.level)
            row = _compare(curve, dose, claimed, negligible)
            if not nx.has_path(graph.arrows, name, sample.target):
                row["reason"] += " The graph itself gives it no path to the outcome."
        except InputError as refusal:
            row |= {"verdict": UNCHECKED, "reason": str(refusal)}
        rows.append({"feature": name} | row)
    unit = UNITS.get(link.name, link.name)
    return CausalChecks(tuple(rows), curves, graph, sample.target, unit, negligible)


def _claim(dose: Dose, shap: Floats, mass: Floats) -> Floats:
    """Return the SHAP values' trend at the grid, smoothed just as the effect is."""
    design = Design(dense=np.vstack([dose.rows.T, np.ones(len(shap))]))
    return dose.points @ least_squares(design, shap, mass)[:-1]


def _between(dose: Dose, claimed: Floats, low: int, high: int) -> dict[str, Any]:
    ends = dose.grid[0][[low, high]]
    if ends.dtype.kind == "f":
        ends = ends.round(2 - int(np.floor(np.log10(ends[1] - ends[0]))))
    return {"low": label(ends[0]), "high": label(ends[1]), "shap": claimed[high] - claimed[low]}


def _compare(found: DoseResponse, dose: Dose, claimed: Floats, negligible: float) -> dict[str, Any]:
    """Compare the curves from end to end or, if that misses most of a bend, across the bend."""
    curve, pairs = found.curve, list(combinations(dose.compared, 2))
    differences = np.vstack([curve.difference(*pair) for pair in pairs])
    each = curve.effect.combine(differences)
    # A pair that the data chose needs an interval that holds for every pair at once.
    joint = replace(each, level=1 - (1 - each.level) / len(pairs))
    size = np.maximum(np.abs(differences @ claimed), np.maximum(joint.lower, -joint.upper))
    chosen, ends = int(size.argmax()), pairs.index(curve.ends)
    if size[ends] >= _ENDS_SUFFICE * size[chosen]:
        chosen, joint = ends, each
    row = _between(dose, claimed, *pairs[chosen])
    effect, lower, upper = joint.estimate[chosen], joint.lower[chosen], joint.upper[chosen]
    verdict, why = judge(row["shap"], effect, lower, upper, negligible)
    unseen = lower <= 0 <= upper
    if verdict == UNCHECKED and unseen and curve.has_trend:
        unseen, why = (
            False,
            "It has a clear slope, but its curve is too uncertain to judge SHAP by.",
        )
    if found.overlap < HARDLY_ANY_OVERLAP:
        seen = "No effect was found" if unseen else "An effect appears"
        verdict, why = UNCHECKED, f"{seen}, but the data can say little."
    reason = (
        f"{why} From {row['low']} to {row['high']}, SHAP changes by {_signed(row['shap'])} and the "
        f"effect is {_signed(effect)} ({_signed(lower)} to {_signed(upper)})."
    )
    if found.weak_overlap:
        reason += f" Overlap is weak: the controls leave {found.overlap:.1%} of its variance."
    return row | {
        "verdict": verdict,
        "reason": reason,
        "effect": effect,
        "lower": lower,
        "upper": upper,
        "overlap": found.overlap,
        "weak_overlap": found.weak_overlap,
        "robustness_value": found.robustness_between(*pairs[chosen]),
        "controls": ", ".join(found.adjustment.controls) or "none needed",
    }


def _signed(value: float) -> str:
    return f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+.3g}"


def judge(
    shap: float, effect: float, lower: float, upper: float, negligible: float
) -> tuple[str, str]:
    """Return a verdict and its sentence. Each verdict needs evidence from the interval."""
    if shap < 0:
        shap, effect, lower, upper = -shap, -effect, -upper, -lower
    least, most = max(lower, -upper, 0), max(upper, -lower)
    if shap <= negligible:
        if most <= negligible:
            return "agrees", "SHAP gives it next to no weight, and it has next to no effect."
        if least > max(_FACTOR * shap, negligible):
            return "understates", "Changing it has an effect that SHAP all but misses."
    elif upper < 0 and most > negligible:
        return "wrong sign", "Changing it moves the outcome the opposite way to SHAP."
    elif upper < shap / _FACTOR and lower > 0:
        return "spurious", "It has an effect, but less than half of what SHAP shows."
    elif upper < shap / _FACTOR:
        return "spurious", "Any effect in SHAP's direction is less than half of what SHAP shows."
    elif lower > _FACTOR * shap:
        return "understates", "Its effect is more than twice what SHAP shows."
    near = shap / _FACTOR <= effect <= shap * _FACTOR
    if near and shap / _FACTOR**2 < lower and upper < shap * _FACTOR**2:
        return "agrees", "It has an effect in SHAP's direction, of between half and twice the size."
    if least > 0:
        return UNCHECKED, "It has an effect, but the data cannot tell if SHAP has its size right."
    return UNCHECKED, "No effect was found, but the interval is too wide to rule one out."
