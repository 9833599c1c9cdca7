"""Which pairs of features interact in a model, and whether the outcome bears each out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.explain.interactions.outcome import PairEvidence, pair_evidence
from shapaudit.explain.interactions.size import affordable_rows, measure
from shapaudit.inference.intervals import adjust
from shapaudit.models.model import Scored
from shapaudit.plots.interactions import plot_interactions
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PAIRS = 50
_ARTEFACT_SHARE = 0.5
_COLUMNS = [
    *("feature_a", "feature_b", "strength", "h2", "p_value", "verdict"),
    *("strength_lower", "strength_upper", "h2_lower", "h2_upper", "p_value_adjusted"),
    *("support", "support_lower", "support_upper", "reason"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(Result):
    """Every pair's size in the model and, for the strongest, what the outcome says."""

    link: str
    """The name of the scale that strengths are on."""
    rows: int
    """How many rows the sizes were averaged over. The background is always every row."""
    total_rows: int
    tested: int
    """How many of the strongest pairs were tested against the outcome."""
    _table: pd.DataFrame

    @property
    def title(self) -> str:
        sampled = f", sized on {self.rows:,} of {self.total_rows:,} rows drawn at random"
        tested = f"; the {self.tested} strongest tested against the outcome"
        return (
            f"Interactions of {len(self._table):,} pairs"
            f"{sampled * (self.rows < self.total_rows)}{tested * (self.tested > 0)}"
        )

    @property
    def about(self) -> About:
        return "population" if self.tested else "model"

    @property
    def varies(self) -> str:
        sizes = "Strength and H² describe the fixed model; their intervals allow for the rows used."
        return sizes + " Tests allow for the noise in the outcome." * (self.tested > 0)

    def table(self) -> pd.DataFrame:
        """Return one row per pair, strongest first.

        `strength` is the root mean square of the pair's Shapley interaction index. `h2` is
        Friedman's H². `support` is the multiple of the model's interaction that best fits the
        outcome. `verdict` is real, artefact or undecided, and `reason` says why.
        """
        return self._table.copy()

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, top: int = 15) -> "Axes":
        """Draw the `top` strongest pairs as bars, coloured by verdict."""
        return plot_interactions(self._table.head(top), self.link, self.tested > 0, ax=ax)


def interactions(
    model: Any,
    X: Table,
    y: PerRow = None,
    *,
    max_pairs: int = 10,
    max_rows: int | None = None,
    family: str | None = None,
    positive: Any = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Interactions:
    """Size every pair's interaction in a model, and test the strongest against the outcome.

    Parameters
    ----------
    model : fitted model or callable
        It may have been trained on these rows.
    X : table of shape (n_rows, n_features)
    y : str or array, optional
        The outcome. Without it every verdict is undecided.
    max_pairs : int, default=10
        How many of the strongest pairs to test, at most 50.
    max_rows : int, optional
        The most rows to average sizes over: by default 50,000, and fewer for wide tables and for
        models that can only be called. The result says if rows were drawn. Tests use every row.
    family : str, optional
        Inferred from `y` if not given.
    weights, exposure, offset : str or array, optional
    groups : str or array, optional
        Clusters of rows that are not independent.
    output : str or int, optional
        Which output of a model that has several.
    level : float, default=0.95
        Coverage of each interval. The chance of any false `real` is held to `1 - level`.
    seed, n_jobs, progress
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    Interactions
        A pair is `real` if the outcome shows an interaction that curves of each feature and rival
        pairs do not explain; an `artefact` if the outcome is shown to support less than half of
        the model's; and otherwise `undecided`.
    """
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
        study = Study(sample, model, output, family, level=level, seed=seed)
        return study.stating(interactions_of(study, max_pairs, max_rows))


def interactions_of(study: Study, max_pairs: int = 10, max_rows: int | None = None) -> Interactions:
    """Size the model's pairs, and test the strongest against the outcome if there is one."""
    scored, sample = study.scored, study.sample
    _check(scored, max_pairs, max_rows)
    sizes = measure(study, max_rows or affordable_rows(scored))
    table = sizes.table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
    table = table.reindex(columns=_COLUMNS).assign(verdict="undecided")
    table["reason"] = np.where(
        table["strength"] == 0,
        "The model has no such interaction, so it was not tested.",
        "No outcome was given." if sample.y is None else "Only the strongest pairs were tested.",
    )
    if sample.y is not None:
        known = table[["feature_a", "feature_b"]].isin(sample.features).all(axis=1)
        table.loc[~known, "reason"] = "One of the two is an exposure, weight or offset."
        chosen = table.index[known & (table["strength"] > 0)][:max_pairs]
        if len(chosen):
            _judge(table, chosen, study)
    tested, rows = int(table["p_value"].count()), np.count_nonzero(sample.mass)
    return Interactions(scored.model.link.name, sizes.rows, int(rows), tested, table)


def _check(scored: Scored, max_pairs: int, max_rows: int | None) -> None:
    if len(scored.model.features) < 2:
        raise InputError("The data have one feature, so there is no pair. Give at least two.")
    if not 0 <= max_pairs <= MOST_PAIRS:
        raise InputError(f"max_pairs is {max_pairs}. Give a number from 0 to {MOST_PAIRS}.")
    if max_rows is not None and max_rows < 4:
        raise InputError(f"max_rows is {max_rows}. Give at least 4, or None.")


def _judge(table: pd.DataFrame, chosen: pd.Index, study: Study) -> None:
    """Fill in the `chosen` rows of `table`.

    Effects that add on one scale interact on any other. So if the model's scale is not the
    family's, a pair must show on both to be real, and its support is measured on the model's.
    """
    pairs = list(zip(table["feature_a"][chosen], table["feature_b"][chosen], strict=True))
    matched, level = study.matched, study.level
    own = natural = pair_evidence(study, pairs)
    if natural and matched and matched is not study:
        own = pair_evidence(matched, pairs)
    if natural is None or own is None:
        table.loc[chosen, "reason"] = "There are too few rows to test this many pairs."
        return

    def adjusted(found: list[PairEvidence]) -> Floats:
        # The model may have chosen its pairs by these outcomes' noise, so all pairs are counted.
        p_values = [evidence.p_value for evidence in found]
        return adjust(np.append(p_values, np.ones(len(table) - len(found))))[: len(found)]

    scales = {study.family.link.name: adjusted(natural)}
    if own is not natural:
        scales[study.model.link.name] = adjusted(own)
    for k, (row, evidence) in enumerate(zip(chosen, own, strict=True)):
        margin = evidence.margin
        found: dict[str, Any] = {
            "p_value": max(evidence.p_value, natural[k].p_value),
            "p_value_adjusted": max(p_values[k] for p_values in scales.values()),
            "support": evidence.share,
            "support_lower": evidence.share - margin,
            "support_upper": evidence.share + margin,
        }
        shown = {scale: p_values[k] <= 1 - level for scale, p_values in scales.items()}
        found["verdict"], found["reason"] = _verdict(evidence, margin, shown, 1 - level)
        for column, value in found.items():
            table.loc[row, column] = value


def _verdict(
    evidence: PairEvidence, margin: float, shown: dict[str, bool], alpha: float
) -> tuple[str, str]:
    if all(shown.values()):
        reason = "The outcome shows it, beyond each feature's own curve and the other pairs."
        if evidence.twins:
            twins = " or ".join(f"{a} with {b}" for a, b in evidence.twins)
            reason += f" It cannot be told apart from {twins}, since one feature restates another."
        return "real", reason
    if any(shown.values()):
        where, elsewhere = sorted(shown, key=shown.__getitem__, reverse=True)
        return "undecided", (
            f"The outcome shows it on the {where} scale but not on the {elsewhere} scale, so it "
            "may come from the choice of scale alone."
        )
    most = evidence.share + margin
    if most < _ARTEFACT_SHARE and evidence.p_value > alpha:
        return "artefact", (
            f"The outcome shows no interaction, and supports at most {max(most, 0):.0%} of the "
            "model's."
        )
    return "undecided", "The outcome neither shows it nor rules it out."
