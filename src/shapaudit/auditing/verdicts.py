"""One verdict per feature: what the model uses, set against what the outcome supports."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, spread
from shapaudit.auditing.cases import Case, Group
from shapaudit.auditing.reasons import Scale, decide
from shapaudit.auditing.unread import as_read, groups_among
from shapaudit.auditing.weighing import Weighing, weigh_unread
from shapaudit.data.players import FeatureGroups
from shapaudit.errors import InputError
from shapaudit.explain.permutation.permutation import permute
from shapaudit.explain.permutation.redundancy import Redundancy, redundancy_of
from shapaudit.explain.permutation.result import PermutationImportance
from shapaudit.explain.permutation.shuffles import affordable_repeats
from shapaudit.learning.crossfit import CrossFit
from shapaudit.plots.verdicts import plot_own_parts
from shapaudit.result import About, Result, with_notes
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_UNSEEN_GROUPS = 4
"""Fewer cannot be split in two to predict a feature from the others."""
_DEFAULT_RANGE = {"log": (0.02, 0.05), "logit": (0.02, 0.1)}


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts(Result):
    """Each feature's verdict and reason, with the evidence behind them."""

    cases: tuple[Case, ...]
    """In order of the model's use."""
    dropped: float
    """An upper bound on the typical effect that is lost by dropping every cleared feature."""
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
        `tracks` its closest relative among the features that matter, and `twin` its closest of all.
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
                "twin": case.twin and case.twin.feature,
            }
            for case in self.cases
        )
        return self.table().drop(columns="reason").join(numbers)

    @property
    def shared(self) -> tuple[Group, ...]:
        """The correlated groups that matter more than their members show, the largest first."""
        found = dict.fromkeys(case.group for case in self.cases if case.group)
        return tuple(sorted(found, key=lambda group: -group.own.estimate))

    def groups(self) -> pd.DataFrame:
        """Return each such group's features, with `use` and `own` for them all together."""
        rows = [
            (", ".join(g.features), g.use, g.own.estimate, g.own.lower, g.own.upper, g.own.p_value)
            for g in self.shared
        ]
        columns = ["features", "use", "own", "own_lower", "own_upper", "p_value_adjusted"]
        return pd.DataFrame(rows, columns=columns)

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top: int = 25) -> "Axes":
        """Draw the own parts of the `top` most used features against the threshold."""
        label = f"Own part: typical effect {self.scale.unit}"
        shown = self.evidence().head(top)
        return plot_own_parts(shown, self.threshold, label, self.scale.relative, ax=ax)


def judge(
    study: Study,
    held_out: Bools | bool | None = None,
    threshold: float | None = None,
    feature_groups: FeatureGroups | None = None,
) -> Verdicts:
    """Give a verdict to each feature, or to each of `feature_groups` in place of its members.

    `held_out` marks the rows that the audited model never saw: only those score it against the
    outcome. `threshold` is the least effect that matters, as a root mean square on the family's
    link scale. At most `1 - level` of audits confirm a feature with no own part.
    """
    whole, study = study, study.once(as_read)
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
    if sample.groups is not None and len(np.unique(sample.groups[unseen])) < _FEWEST_UNSEEN_GROUPS:
        unseen[:] = False
    credit = {name: shap[:, model.features.index(name)] for name in sample.features}

    named = groups_among(feature_groups or {}, sample.features)
    grouped = replace(study, feature_groups=named, named_family=study.family)
    if not unseen.any():
        shuffled = grouped.on(sample).knowing(fit=study.fit, conditionals=study.conditionals)
    elif unseen.sum() < np.count_nonzero(sample.mass):
        shuffled = replace(
            grouped, data=sample.take(unseen), given=study.scored.take(np.flatnonzero(unseen))
        )
    else:
        shuffled = grouped.knowing(conditionals=study.conditionals)
    permutation = permute(shuffled, repeats=affordable_repeats(len(shuffled.sample)))
    weighing = Weighing(study, credit, named, threshold)
    cases = weighing.cases(permutation.p_value if unseen.any() else None)
    redundancy = replace(
        redundancy_of(study),
        strength=np.array([np.average(np.abs(v), weights=sample.mass) for v in credit.values()]),
        strength_name="Mean absolute SHAP value",
    )
    scale = Scale.of(study.family, sample.outcome)
    return Verdicts(
        (*cases, *weigh_unread(whole, study)),
        weighing.dropped,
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
