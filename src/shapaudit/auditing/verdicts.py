"""One verdict per feature: what the model uses, set against what the outcome supports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from shapaudit.arrays import Bools, Floats, spread
from shapaudit.auditing.reasons import DISTINCT, Case, Relative, Scale, decide
from shapaudit.errors import InputError
from shapaudit.explain.permutation.own_part import OwnPart, own_part
from shapaudit.explain.permutation.permutation import permute
from shapaudit.explain.permutation.redundancy import Redundancy, redundancy_of
from shapaudit.explain.permutation.result import PermutationImportance
from shapaudit.explain.permutation.shuffles import affordable_repeats
from shapaudit.inference.intervals import adjust
from shapaudit.learning.crossfit import CrossFit
from shapaudit.plots.verdicts import plot_own_parts
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import parallel_map
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRACKS = 0.3
"""The least correlation at which one feature counts as tracking another."""
_LINKED = 0.4
"""The least at which two features that add nothing alone are tested together."""
_DEFAULT_RANGE = {"log": (0.02, 0.05), "logit": (0.02, 0.1)}


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts(Result):
    """Each feature's verdict and reason, with the evidence behind them."""

    cases: tuple[Case, ...]
    """In order of the model's use."""
    threshold: float
    """The least root mean square effect that matters, on the family's link scale."""
    scale: Scale
    level: float
    permutation: PermutationImportance
    """Blocked, with the naive result as its `naive`. Of the audited model on held-out rows if
    there are any, and otherwise of the cross-fitted learner."""
    redundancy: Redundancy

    @property
    def title(self) -> str:
        return f"Verdicts, against a materiality threshold of {self.threshold_text}"

    @property
    def about(self) -> About:
        return "population"

    @property
    def varies(self) -> str:
        return f"{100 * self.level:g}% intervals let the data and the fit vary."

    @property
    def threshold_text(self) -> str:
        """The threshold in words."""
        return f"{self.scale.amount(self.threshold)} {self.scale.unit}"

    def table(self) -> pd.DataFrame:
        """Return feature, verdict and reason."""
        rows = [(c.feature, *decide(c, self.threshold, self.scale, self.level)) for c in self.cases]
        return pd.DataFrame(rows, columns=["feature", "verdict", "reason"])

    def evidence(self) -> pd.DataFrame:
        """Return the numbers behind each verdict.

        `use` is the root mean square of the audited model's SHAP values, on that model's scale.
        `own` is the feature's own part, `unique` the share of it that the others do not predict,
        and `tracks` its closest relative among the features that matter.
        """
        numbers = pd.DataFrame(
            {
                "use": case.use,
                "own": case.own.estimate,
                "own_lower": case.own.lower,
                "own_upper": case.own.upper,
                "p_value": case.own.p_value,
                "p_value_adjusted": case.p_adjusted,
                "unique": case.own.unique,
                "tracks": case.tracks and case.tracks.feature,
                "correlation": case.tracks.correlation if case.tracks else np.nan,
            }
            for case in self.cases
        )
        return self.table().drop(columns="reason").join(numbers)

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top: int = 25) -> "Axes":
        """Draw the own parts of the `top` most used features against the threshold."""
        label = f"Own part: typical effect {self.scale.unit}"
        shown = self.evidence().head(top)
        return plot_own_parts(shown, self.threshold, label, self.scale.relative, ax=ax)


def judge(
    study: Study, held_out: Bools | bool | None = None, threshold: float | None = None
) -> Verdicts:
    """Give each feature a verdict.

    `held_out` marks the rows that the audited model never saw: only those score it against the
    outcome. `threshold` is the least effect that matters, as a root mean square on the family's
    link scale. At most `1 - level` of audits confirm a feature with no own part.
    """
    if threshold is None:
        threshold = default_threshold(study.fit)
    elif not 0 < threshold < np.inf:
        raise InputError(
            f"The materiality threshold is {threshold}. Give a positive typical effect on the link "
            "scale, such as 0.02 for about 2% under a log link."
        )
    sample, model, shap = study.sample, study.model, study.shap.values
    unseen = np.broadcast_to(False if held_out is None else held_out, len(sample)) & (
        sample.mass > 0
    )
    credit = {name: shap[:, model.features.index(name)] for name in sample.features}

    if not unseen.any():
        shuffled = study.on(sample).knowing(fit=study.fit, conditionals=study.conditionals)
    elif unseen.sum() < np.count_nonzero(sample.mass):
        shuffled = replace(study.on(sample.take(unseen)), given=model)
    else:
        shuffled = study
    permutation = permute(shuffled, repeats=affordable_repeats(len(shuffled.sample)))
    cases = weigh(study, credit, threshold, permutation.p_value if unseen.any() else None)
    redundancy = replace(
        redundancy_of(study),
        strength=np.array([np.average(np.abs(v), weights=sample.mass) for v in credit.values()]),
        strength_name="Mean absolute SHAP value",
    )
    scale = Scale.of(study.family, sample.outcome)
    return Verdicts(
        cases,
        float(threshold),
        scale,
        study.level,
        study.stating(permutation),
        study.stating(redundancy),
    )


def default_threshold(crossfit: CrossFit) -> float:
    """Return a tenth of the prediction's standard deviation, or 1% of its variance.

    It is kept between 2% and 5% under a log link, and between 2% and 10% of the odds. Without a
    link it is at least 2% of the residuals' standard deviation, lest an outcome that nothing
    predicts make everything material.
    """
    sample, link = crossfit.sample, crossfit.family.link.name
    tenth = 0.1 * spread(crossfit.prediction, sample.mass)
    if link in _DEFAULT_RANGE:
        return float(np.clip(tenth, *_DEFAULT_RANGE[link]))
    return max(tenth, 0.02 * spread(sample.response - crossfit.mean, sample.mass))


def weigh(
    study: Study, credit: dict[str, Floats], threshold: float, tested: Floats | None
) -> tuple[Case, ...]:
    """Gather the evidence on each feature, given its SHAP values, the most used first.

    `tested` holds p-values from blocked shuffles of the audited model on held-out rows.
    """
    sample, names, level = study.sample, study.sample.features, study.level
    correlation = np.sqrt(study.conditionals.association)

    def together(features: Sequence[str]) -> OwnPart:
        shap = np.array([credit[name] for name in features], np.float64).sum(axis=0)
        return own_part(study, features, shap)

    def measure(j: int) -> OwnPart:
        own = together([names[j]])
        if tested is None:
            return own
        return replace(own, p_value=min(2 * own.p_value, 2 * float(tested[j]), 1.0))

    owns = parallel_map(measure, range(len(names)), "Weighing features")
    adjusted = adjust(np.array([own.p_value for own in owns]))
    use = np.array([spread(credit[name], sample.mass) for name in names])
    use[use <= 1e-9 * use.max()] = 0.0
    cases = [Case(*facts) for facts in zip(names, use, owns, adjusted, strict=True)]

    # Features that the others largely predict may matter together though none does alone.
    adds = np.array([case.adds(threshold, level) for case in cases])
    tangled = ~adds & np.array([own.unique < DISTINCT for own in owns])
    linked = (correlation >= _LINKED) & np.outer(tangled, tangled)
    owner = connected_components(linked, directed=False)[1]
    sets = [np.flatnonzero(owner == k) for k in np.flatnonzero(np.bincount(owner) > 1)]
    groups = [tuple(names[j] for j in members) for members in sets]
    for members, group, part in zip(sets, groups, parallel_map(together, groups), strict=True):
        part = replace(part, p_value=min(part.p_value * len(sets), 1.0))
        for j in members.tolist():
            cases[j] = replace(cases[j], group=group, together=part)

    matters = adds | np.array([case.group_adds(level) for case in cases])
    for j, closeness in enumerate(correlation * matters):
        if closeness.max() >= _TRACKS:
            closest = Relative(names[closeness.argmax()], float(closeness.max()))
            cases[j] = replace(cases[j], tracks=closest)
    return tuple(cases[j] for j in np.argsort(-use, kind="stable"))
