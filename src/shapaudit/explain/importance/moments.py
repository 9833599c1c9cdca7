"""What one fold says about the population's importances."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shapaudit.arrays import Floats
from shapaudit.data.players import Players
from shapaudit.explain.importance.debias import Correction, Effect
from shapaudit.inference.covariance import score_sums
from shapaudit.inference.squares import folding_bias
from shapaudit.learning.crossfit import CrossFit, Fold

Moments = dict[str, Floats]
"""Named statistics: one value, one per player, or a matrix over players."""

_COLLINEAR = 1e-7
_VISIBLE = 0.02
_MOST_POOLED = 0.5


def fold_moments(fold: Fold, crossfit: CrossFit, players: Players, absolute: bool) -> Moments:
    """Take the fold's Newton step and reduce it. `absolute` adds what p = 1 needs."""
    correction = Correction(
        fold, crossfit.family, players, fold.sample.mass.sum() / crossfit.sample.mass.sum()
    )
    share, shap = correction.basis.share, correction.basis.shap
    values = np.empty(shap.shape, order="F")
    records, free, pulls = [], [], []
    gradients: dict[int, list[Floats]] = {1: [], 2: []}
    for player in range(len(players)):
        effect = correction.effect(player)
        values[:, player] = effect.values
        axes = _Axes.of(effect, share)
        free.append(axes.free_directions)
        record = axes.moments()
        gradients[2].append(2 * axes.position @ axes.root @ effect.sensitivity)
        pulls.append(axes.pulls())
        if absolute:
            # Signs that the fold's outcomes did not choose give a lower bound, and the fold's
            # own signs an upper one.
            signs, size = np.sign(shap[:, player]), np.abs(effect.values)
            gradients[1].append(effect.totals(share * signs) @ effect.sensitivity)
            own = effect.totals(share * np.sign(effect.values))
            record["signed"] = share @ (signs * effect.values)
            record["absolute"] = share @ size
            record["absolute_variance"] = own @ (effect.covariance + effect.held_back) @ own
            record["folding_bias"] = share @ folding_bias(size, np.sqrt(effect.variances()))
        records.append(record)

    moments = {name: np.array([record[name] for record in records]) for name in records[0]}
    moments["credit"] = _entangled(free) @ moments["unidentified"]
    moments["pooled"] = pooled = correction.basis.pooled
    # Where most levels are too rare to estimate, they could account for all that is unexplained.
    unseen = pooled * (pooled > _MOST_POOLED) * correction.noise * np.count_nonzero(share)
    moments["credit"] = np.sqrt(moments["credit"] ** 2 + unseen)
    moments["entangled"] += unseen > 0
    included, left_out = np.stack(pulls, axis=1)
    for p in (1, 2) if absolute else (2,):
        gradient = np.array(gradients[p])
        fit = gradient @ correction.meat @ gradient.T
        if p == 2:
            fit += left_out @ left_out.T - included @ included.T
        if correction.family_meat is not None:
            floor = np.sum(gradient @ correction.family_meat * gradient, axis=1)
            fit += np.diag(np.maximum(floor - fit.diagonal(), 0))
        moments[f"fit{p}"] = fit + gradient * correction.held_back @ gradient.T
        moments[f"rows{p}"] = _row_covariance(fold, players, share, values, p)
    detail, moments["own_detail"] = correction.detail()
    moments["detail"], moments["unit_noise"] = np.array(detail), np.array(correction.noise)
    return moments


def _entangled(free: list[Floats]) -> Floats:
    """Return 1 for each two players that some change with no effect on predictions moves."""
    owner = np.repeat(np.eye(len(free)), [len(directions) for directions in free], axis=0)
    stacked = np.concatenate(free)
    return (owner.T @ (stacked @ stacked.T) ** 2 @ owner > _VISIBLE).astype(np.float64)


def _row_covariance(fold: Fold, players: Players, share: Floats, values: Floats, p: int) -> Floats:
    """Return the covariance that drawing the features gives, as for a fixed model."""
    shap = fold.attribution(players=players)
    slope = 2 * values if p == 2 else np.sign(shap)
    background = fold.scored.as_background(slope * share[:, None], players)
    # The step is mostly a function of the player alone, and such a function moves with the
    # background only through its mean.
    pull = fold.scored.attribute(background).values + (share @ slope) * (values - shap)
    scores = slope * values / p - pull
    scores = (scores - share @ scores) * share[:, None]
    return score_sums(scores, fold.sample.groups, share).covariance


@dataclass(frozen=True, eq=False)
class _Axes:
    """An effect in coordinates whose squares add up to its mean squared SHAP value."""

    effect: Effect
    root: Floats
    """Turns coefficients into coordinates."""
    known: Floats
    """Orthonormal rows that span the coordinates which the outcome can determine."""
    free_directions: Floats
    """Orthonormal rows that span the combinations of `effect.free` which move the player."""

    @classmethod
    def of(cls, effect: Effect, share: Floats) -> "_Axes":
        raw = effect.design.gram(share)
        scale = np.sqrt(np.where(np.diag(raw) > 0, np.diag(raw), 1.0))
        gram = (raw - np.outer(effect.centre, effect.centre)) / np.outer(scale, scale)
        sizes, vectors = np.linalg.eigh(gram)
        kept = sizes > _COLLINEAR
        root = (vectors[:, kept] * np.sqrt(sizes[kept])).T * scale
        left, moves, right = np.linalg.svd(root @ effect.free)
        count = np.count_nonzero(moves > _VISIBLE)
        known, own = left[:, count:].T, root[:, effect.own]
        # If every function of the player is also one of the others, so is any interaction.
        if count and np.linalg.norm(known @ own) <= _VISIBLE * np.linalg.norm(own):
            known = known[:0]
        return cls(effect, root, known, right[:count])

    @property
    def position(self) -> Floats:
        return self.root @ self.effect.coefficients

    def pulls(self) -> Floats:
        """Return how each extreme row moves theta, at the estimate with that row and without it.

        A large claim turns the estimate towards itself, so the first overstates its pull.
        """
        moves = self.root @ self.effect.extremes
        included = 2 * self.position @ moves
        return np.stack([included, included - 2 * np.sum(moves**2, axis=0)])

    def moments(self) -> dict[str, Any]:
        root = self.known @ self.root
        position, model = root @ self.effect.coefficients, root[:, 0]
        sandwich = root @ self.effect.covariance @ root.T
        held_back = root @ self.effect.held_back @ root.T
        expected = root @ self.effect.family_covariance @ root.T
        # The most powerful test against an effect in the shape that the other folds found.
        direction = np.linalg.pinv(expected, rtol=1e-10, hermitian=True) @ model
        # Taking off the noise takes off each row's own square, and so that square's variance too.
        own_squares = np.sum((root @ self.effect.extremes) ** 2, axis=0)
        entangled = float(len(self.known) < len(self.root))
        return {
            "square": self.position @ self.position,
            "unidentified": np.linalg.norm(self.position - position @ self.known) * entangled,
            "entangled": entangled,
            "columns": len(root),
            "noise": np.trace(sandwich),
            "held_back": np.trace(held_back),
            "noise_variance": 2
            * max(np.sum((sandwich + held_back) ** 2) - own_squares @ own_squares, 0.0),
            "along": direction @ position,
            "along_variance": direction @ (sandwich + held_back) @ direction,
        }
