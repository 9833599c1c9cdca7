"""Whether importances changed between two versions of a model, by more than refitting would."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table
from shapaudit.data.players import FeatureGroups, Players, as_players
from shapaudit.data.sample import PerRow, Sample, as_sample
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
from shapaudit.models.model import Scored
from shapaudit.models.read import read_model
from shapaudit.plots.importance import plot_changes
from shapaudit.regression.families import choose_family, family_on
from shapaudit.result import About, Result
from shapaudit.runtime.threads import running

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
        sample = as_sample(X, y, weights=weights, exposure=exposure, offset=offset, groups=groups)
        before, after, *others = (
            read_model(model, sample).select(output).on(sample.table)
            for model in (old, new, *refits)
        )
        players, noise = as_players(before.model.features, feature_groups), None
        if y is not None and not others:
            from shapaudit.explain.importance.population import population_importance_of
            from shapaudit.learning.crossfit import cross_fit

            chosen = (
                choose_family(sample, family)
                if family
                else family_on(before.model.link, sample, before.model) or choose_family(sample)
            )
            grouped = as_players(sample.features, feature_groups)
            crossfit = cross_fit(sample, chosen, seed=seed)
            noise = population_importance_of(crossfit, players=grouped, p=p)
        return compare_scored(
            before,
            after,
            sample,
            noise=noise,
            refits=others,
            training_rows=training_rows,
            players=players,
            p=p,
            level=level,
            adjust=adjust,
            seed=seed,
        )


def compare_scored(
    old: Scored,
    new: Scored,
    sample: Sample,
    *,
    noise: Importance | None = None,
    refits: Sequence[Scored] = (),
    training_rows: int | None = None,
    players: Players | None = None,
    p: int = 2,
    level: float = 0.95,
    adjust: str = "holm",
    seed: int = 0,
) -> VersionComparison:
    """Compare two models on one sample. `noise` is that sample's population importance."""
    players = players or as_players(old.model.features)
    link = old.model.link.name
    for other in (new, *refits):
        _require_same("link", link, other.model.link.name)
        _require_same("features", old.model.features, other.model.features)
    before, before_scores = theta_and_scores(old, sample, players, p, seed)
    after, after_scores = theta_and_scores(new, sample, players, p, seed)
    sums = score_sums(after_scores - before_scores, sample.groups, sample.mass, diagonal=True)
    refit, dof = None, float(sums.sizes.dof)
    if refits:
        thetas = [theta_and_scores(other, sample, players, p, seed)[0] for other in refits]
        refit, dof = 2 * np.var(thetas, axis=0, ddof=1), min(dof, len(refits) - 1)
    elif noise is not None:
        refit = _refit_variance(noise, players, before + after, link, p)
        refit *= noise.rows / (training_rows or noise.rows)
    kind = "paired" if refit is None else "refit"
    return VersionComparison(
        players.names, kind, p, level, adjust, link, before, after, sums.covariance, refit, dof=dof
    )


def _refit_variance(noise: Importance, players: Players, both: Floats, link: str, p: int) -> Floats:
    """Return the variance between two independent fits, given the sum of their thetas."""
    _require_same("link", link, noise.link, "The models and the outcome's family")
    _require_same("p", p, noise.p, "The comparison and the refit noise")
    _require_same("features", sorted(players.names), sorted(noise.features), "The models and X")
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
