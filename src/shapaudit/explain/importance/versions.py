"""Whether importances changed between two versions of a model, by more than refitting would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table
from shapaudit.data.players import FeatureGroups, Players
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError, ModelError
from shapaudit.explain.importance.model import theta_and_scores
from shapaudit.explain.importance.result import (
    Importance,
    biased_difference,
    check_options,
    measure_label,
)
from shapaudit.inference import intervals
from shapaudit.inference.covariance import score_sums
from shapaudit.inference.intervals import Inference, critical_value
from shapaudit.plots.importance import plot_changes
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VARIES = {
    "paired": "The rows vary and both models are fixed, so even a plain refit differs. To set the "
    "change against refit noise, give the outcome or some refits.",
    "refit": "The rows vary, and so does each model's fit to its training data.",
    "model": "The two samples of rows vary and both models are fixed, so even a plain refit "
    "differs. To allow for refitting, compare population importances.",
    "population": "Both samples, their outcomes and their fits vary.",
}


@dataclass(frozen=True, eq=False, repr=False)
class VersionComparison(Result):
    """The change in each feature's importance. Arrays are in the order of `features`."""

    features: tuple[str, ...]
    kind: str
    """What was compared: a key of `_VARIES`."""
    p: int
    level: float
    adjustment: str
    link: str
    old: Floats
    new: Floats
    variance: Floats
    """Of the change, from everything but `refit_variance`."""
    refit_variance: Floats | None = None
    excess: Floats | float = 0.0
    shortfall: Floats | float = 0.0
    dof: float = np.inf

    @property
    def title(self) -> str:
        return f"Change in {measure_label(self.p, self.link).replace('Mean', 'mean')}"

    @property
    def about(self) -> About:
        return "population" if self.kind == "population" else "model"

    @property
    def varies(self) -> str:
        return _VARIES[self.kind]

    def table(self) -> pd.DataFrame:
        """Return one row per feature, the clearest change first.

        `diff` is new less old. Its error, interval and test include refit noise where that is
        known, and `refit_margin` is then the change that refitting alone stays within. `verdict`
        rests on the adjusted p-value: `changed`, `differs` if refit noise is not known, or
        `no clear change`.
        """
        unknown = self.refit_variance is None
        refit = np.zeros(len(self.features)) if self.refit_variance is None else self.refit_variance
        change = Inference(self.new - self.old, self.variance + refit, self.level, self.dof)
        test = biased_difference(change, self.excess, self.shortfall)
        adjusted = intervals.adjust(test["p_value"], self.adjustment)
        flag = "differs" if self.kind in ("paired", "model") else "changed"
        margin = critical_value(self.level, self.dof) * np.sqrt(refit)
        table = pd.DataFrame(
            {"feature": self.features, "theta_old": self.old, "theta_new": self.new}
            | test
            | {
                "p_value_adjusted": adjusted,
                "refit_margin": np.nan if unknown else margin,
                "verdict": np.where(adjusted < 1 - self.level, flag, "no clear change"),
            }
        )
        return table.take(np.argsort(-np.abs(test["z_stat"]), kind="stable")).reset_index(drop=True)

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top_n: int | None = 20) -> "Axes":
        """Draw each change with its interval, over the band that refitting alone would give."""
        table = self.table()
        table["flagged"] = table["p_value_adjusted"] < 1 - self.level
        return plot_changes(table, top_n=top_n, xlabel=self.title, ax=ax)


def compare_versions(
    old: Any,
    new: Any,
    X: Table = None,
    y: PerRow = None,
    *,
    refits: Sequence[Any] = (),
    training_rows: int | None = None,
    family: str | None = None,
    positive: Any = None,
    p: int = 2,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    feature_groups: FeatureGroups | None = None,
    output: str | int | None = None,
    level: float = 0.95,
    adjust: str = "holm",
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> VersionComparison:
    """Test whether each feature's importance has changed between two versions.

    Parameters
    ----------
    old, new : two fitted models, or two Importance results
        Models are compared on the same rows, in pairs. Results must come from independent
        samples, and are compared by a two-sample z-test with the `p` that they have.
    X : table
        The rows on which to compare two models.
    y : array or column name, optional
        The outcome. From it comes the noise between two fits to independent samples.
    refits : sequence of fitted models, optional
        Two or more refits of the old version, on fresh or resampled data. Their spread is then
        used as the refit noise.
    training_rows : int, optional
        How many rows each version was trained on, if not as many as `X` has. Used with `y`.
    family, p, weights, exposure, offset, groups, feature_groups, output, level, adjust, seed, \
n_jobs, progress
        As in `population_importance`.
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    VersionComparison

    Notes
    -----
    With neither `y` nor `refits`, the test says only whether the two fitted functions differ, and
    two refits of one specification do.
    """
    p = check_options(p, level, adjust)
    results = isinstance(old, Importance), isinstance(new, Importance)
    if all(results):
        return compare_results(old, new, level=level, adjust=adjust)
    if any(results) or X is None:
        raise InputError(
            "compare_versions takes two models and the rows X to compare them on, or two "
            "Importance results. Pass one or the other."
        )
    if len(refits) == 1 or (training_rows is not None and training_rows < 1):
        raise InputError("Give at least two refits, or none, and training_rows above zero.")
    with running(n_jobs, progress):
        sample = as_sample(
            X,
            y,
            weights=weights,
            exposure=exposure,
            offset=offset,
            groups=groups,
            positive=positive,
        )
        options: dict[str, Any] = {"level": level, "seed": seed, "feature_groups": feature_groups}
        study, before, *others = (
            Study(sample, m, output, family, **options) for m in (new, old, *refits)
        )
        found = compare_studies(before, study, others, training_rows, p, adjust)
        return study.stating(found)


def compare_studies(
    old: Study,
    new: Study,
    refits: Sequence[Study] = (),
    training_rows: int | None = None,
    p: int = 2,
    adjust: str = "holm",
) -> VersionComparison:
    """Compare two models on one sample. Without `refits`, its outcome gives the refit noise."""
    # Imported here so that comparing results does not wait for the learner's library.
    from shapaudit.explain.importance.population import population_importance_of

    sample, players, link, level = new.sample, new.players, new.model.link.name, new.level
    for other in (old, *refits):
        _require_same("link", other.model.link.name, link)
        _require_same("features", other.model.features, new.model.features)
    (before, before_scores), (after, after_scores) = (theta_and_scores(s, p) for s in (old, new))
    if sample.y is not None and not refits:
        _require_same("features", sample.features, new.model.features, "X and the models")
    sums = score_sums(after_scores - before_scores, sample.groups, sample.mass, diagonal=True)
    refit, dof = None, float(sums.sizes.dof)
    if refits:
        thetas = [theta_and_scores(other, p)[0] for other in refits]
        refit, dof = 2 * np.var(thetas, axis=0, ddof=1), min(dof, len(refits) - 1)
    elif sample.y is not None and (matched := new.matched):
        noise = (
            matched.once(population_importance_of)
            if p == 2
            else population_importance_of(matched, p)
        )
        refit = _refit_variance(noise, players, before + after)
        refit *= noise.rows / (training_rows or noise.rows)
    kind = "paired" if refit is None else "refit"
    return VersionComparison(
        players.names, kind, p, level, adjust, link, before, after, sums.covariance, refit, dof=dof
    )


def _refit_variance(noise: Importance, players: Players, both: Floats) -> Floats:
    """Return the variance between two independent fits, given the sum of their thetas."""
    assert noise.refit is not None
    floor, slope = noise.refit[:, [noise.features.index(name) for name in players.names]]
    return 2 * floor + slope * both


def compare_results(
    old: Importance, new: Importance, *, level: float = 0.95, adjust: str = "holm"
) -> VersionComparison:
    """Compare results from independent samples."""
    for name in ("target", "p", "link"):
        _require_same(name, getattr(old, name), getattr(new, name))
    _require_same("features", sorted(old.features), sorted(new.features))
    order = [new.features.index(name) for name in old.features]
    return VersionComparison(
        old.features,
        old.target,
        old.p,
        level,
        adjust,
        old.link,
        old.estimate,
        new.estimate[order],
        old.se**2 + new.se[order] ** 2,
        excess=new.excess[order] + old.shortfall,
        shortfall=new.shortfall[order] + old.excess,
        dof=min(old.dof, new.dof),
    )


def _require_same(what: str, old: object, new: object, subject: str = "The versions") -> None:
    if old != new:
        raise ModelError(
            f"{subject} differ in {what} ({old} and {new}), so their importances are not on one "
            f"scale. Give both the same {what}."
        )
