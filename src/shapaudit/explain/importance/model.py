"""The importance of each feature to a fixed model, from sums that add up over batches."""

from dataclasses import dataclass

import numpy as np

from shapaudit.arrays import Floats, ratio
from shapaudit.data.batches import Batches, Whole, total_mass
from shapaudit.data.players import Players
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.explain.importance.result import Importance
from shapaudit.inference.covariance import ScoreSums, score_sums
from shapaudit.inference.intervals import Inference
from shapaudit.inference.squares import folding_bias, score_interval
from shapaudit.models.model import Background, Scored
from shapaudit.models.parts import Attribution
from shapaudit.study import Study

_ROUNDING = 1e-9


def powers(shap: Attribution, p: int) -> Floats:
    """Return |SHAP|^p for each row and player, less what sampling the values has added to it."""
    if p == 2:
        return shap.values**2 if shap.se is None else shap.values**2 - shap.se**2
    size = np.abs(shap.values)
    return size if shap.se is None else size - folding_bias(shap.values, shap.se)


@dataclass(frozen=True, eq=False)
class _Explained:
    """One batch, with its SHAP values and each row's share of the whole table's mass."""

    sample: Sample
    scored: Scored
    share: Floats
    shap: Attribution

    def totals(self, players: Players, p: int) -> tuple[Floats, Background]:
        """Return its part of theta, and its rows as a background weighted by |SHAP|^p's slope."""
        slope = 2 * self.shap.values if p == 2 else np.sign(self.shap.values)
        slope *= self.share[:, None]
        return self.share @ powers(self.shap, p), self.scored.as_background(slope, players)

    def scores(self, theta: Floats, sloped: Background, p: int, seed: int) -> Floats:
        """Return how far each row moves theta, explained and as background.

        What a row gains against another, the other loses against it. So a row's pull as background
        is minus its own SHAP value against the sloped background: p * theta on average.
        """
        scores = powers(self.shap, p)
        scores -= self.scored.attribute(sloped, seed=seed + 1).values
        scores -= (1 + p) * theta
        scores *= self.share[:, None]
        return scores


def _explain(study: Study) -> tuple[Batches[_Explained], int]:
    mass, rows = total_mass(study.batches)
    pairs, players, seed = study.pairs, study.players, study.seed
    if rows < 2:
        raise InputError("One row has no other to be compared with. Pass the whole table as X.")
    if isinstance(pairs, Whole):
        return Whole(
            _Explained(study.sample, study.scored, study.sample.mass / mass, study.shap)
        ), rows
    background = pairs.total(
        lambda pair: pair[1].as_background(pair[0].mass / mass, players), "Reading background"
    )

    def explain(pair: tuple[Sample, Scored]) -> _Explained:
        return _Explained(*pair, pair[0].mass / mass, pair[1].attribute(background, seed=seed))

    return pairs.derive(explain), rows


def theta_and_scores(study: Study, p: int) -> tuple[Floats, Floats]:
    """Return theta, and scores for each row whose sum is its error."""
    explained = _explain(study)[0].first
    theta, sloped = explained.totals(study.players, p)
    return theta, explained.scores(theta, sloped, p, study.seed)


def model_importance_of(study: Study, p: int = 2, adjust: str = "holm") -> Importance:
    """Infer a model's importances from a table in any number of batches."""
    (batches, rows), players, seed = _explain(study), study.players, study.seed
    theta, sloped = batches.total(lambda batch: batch.totals(players, p), "Importance")

    def sums(batch: _Explained) -> ScoreSums:
        return score_sums(batch.scores(theta, sloped, p, seed), batch.sample.groups, batch.share)

    inference = batches.total(sums, "Intervals").inference(theta, study.level)
    return as_importance(players.names, inference, p, adjust, study.model.link.name, rows)


def as_importance(
    features: tuple[str, ...], theta: Inference, p: int, adjust: str, link: str, rows: int
) -> Importance:
    """Turn a model's thetas and their covariance into a result."""
    estimate = np.maximum(theta.estimate, 0)
    used = estimate > _ROUNDING**p * estimate.max()
    lower, upper = score_interval(
        estimate, 0.0, ratio(theta.se**2, estimate * used), theta.level, theta.dof
    )
    exact = np.zeros(len(features))
    return Importance(
        features=features,
        target="model",
        p=p,
        level=theta.level,
        adjustment=adjust,
        link=link,
        rows=rows,
        raw=theta.estimate * used,
        covariance=theta.covariance,
        lower=lower * used,
        upper=np.where(used, upper, theta.upper.clip(0)),
        # One row with a SHAP value other than zero proves that the model uses the feature.
        p_values=np.where(used, 0.0, 1.0),
        excess=exact,
        shortfall=exact,
        identified=np.ones(len(features), bool),
        dof=float(theta.dof),
    )
