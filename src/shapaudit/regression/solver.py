"""Normal equations in which columns may repeat each other, and the one likelihood solver."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from scipy import linalg, optimize

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.regression.design import Design, mirror
from shapaudit.regression.families import Family
from shapaudit.runtime.threads import cached

_JITTER = 1e-10  # Of each column's own information.
_MOST_STEPS = 200
_LARGEST_LOG = 100.0


def _root(gram: Floats, ridge: Floats | float) -> Floats:
    """Return the upper Cholesky factor."""
    whole = np.array(gram, order="C")
    whole.flat[:: len(whole) + 1] += ridge + _JITTER * gram.diagonal() + 1e-300
    return linalg.cholesky(whole.T, overwrite_a=True, check_finite=False)


def solve(gram: Floats, totals: Floats, ridge: Floats | float = 0.0) -> Floats:
    """Solve the normal equations, with `ridge` added to their diagonal."""
    return linalg.cho_solve((_root(gram, ridge), False), totals, check_finite=False)


def invert(gram: Floats, ridge: Floats | float = 0.0) -> Floats:
    """Return the inverse that `solve` applies."""
    inverse = np.ascontiguousarray(linalg.lapack.dpotri(_root(gram, ridge), overwrite_c=True)[0].T)
    mirror(inverse)
    return inverse


def least_squares(design: Design, values: Floats, weights: Floats) -> Floats:
    """Return the coefficients of the weighted least-squares fit of `values`."""
    return solve(design.gram(weights), design.totals(weights * values))


def whiten(gram: Floats, least: float) -> tuple[Floats, Floats]:
    """Return orthonormal combinations of the columns, and those with no information to speak of.

    The second have less than the share `least` of what columns that did not overlap would have.
    """
    used = np.flatnonzero(gram.diagonal() > 0)
    scale = gram.diagonal()[used] ** -0.5
    values, vectors = np.linalg.eigh(gram[np.ix_(used, used)] * np.outer(scale, scale))
    directions = np.zeros((len(gram), len(used)))
    directions[used] = vectors * scale[:, None]
    kept = values > least
    return directions[:, kept] / np.sqrt(values[kept]), directions[:, ~kept]


class Columns(Protocol):
    """What the solver needs of a design."""

    def gram(self, weights: Floats) -> Floats: ...
    def totals(self, values: Floats) -> Floats: ...
    def times(self, coefficients: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The quasi-likelihood of a sample's response, at link-scale predictions without the offset."""

    sample: Sample
    family: Family
    eta: Floats

    @classmethod
    def flat(cls, sample: Sample, family: Family) -> "Likelihood":
        """Return the likelihood at the best constant, given the offset."""
        level = family.to_link(np.average(sample.response, weights=sample.mass, keepdims=True))
        if sample.offset is None:
            return cls(sample, family, level.repeat(len(sample)))
        level -= np.average(sample.offset, weights=sample.mass)
        start = cls(sample, family, level.repeat(len(sample)))
        return fit_glm(Design(dense=np.ones((1, len(sample)))), start)[1]

    @cached
    def mean(self) -> Floats:
        return self.family.inside(self.family.mean(self.sample.with_offset(self.eta)))

    @cached
    def scores(self) -> Floats:
        """Each row's slope."""
        return self.sample.mass * self.family.score(self.sample.response, self.mean)

    @cached
    def weights(self) -> Floats:
        """Each row's Fisher information, up to the dispersion."""
        return self.sample.mass * self.family.information(self.mean)

    @cached
    def dispersion(self) -> float:
        return float(self.scores @ self.scores / self.weights.sum()) or _JITTER

    @property
    def loss(self) -> float:
        eta = self.sample.with_offset(self.eta)
        return float(self.sample.mass @ self.family.loss(self.sample.response, eta))

    def moved(self, change: Floats) -> "Likelihood":
        eta = self.eta + change
        if self.family.name != "gaussian":
            np.clip(eta, -_LARGEST_LOG, _LARGEST_LOG, out=eta)
        return Likelihood(self.sample, self.family, eta)


def prior_variance(fit: Likelihood) -> float:
    """Return a weak prior variance for effects: 1 on a log or logit scale, else the outcome's."""
    if fit.family.name != "gaussian":
        return 1.0
    return float(np.var(fit.sample.response - fit.mean) + np.var(fit.mean)) or 1.0


def fit_glm(
    design: Columns,
    start: Likelihood,
    ridge: Floats | float = 0.0,
    *,
    gram: Floats | None = None,
    guess: Floats | None = None,
    tolerance: float = 1e-4,
) -> tuple[Floats, Likelihood]:
    """Fit a GLM as a correction to `start`. Return its coefficients and the fitted likelihood.

    The search begins at `guess`, near which the information is `gram`, and ends within `tolerance`
    standard errors. The information is needed only once, as it costs far more than a slope does.
    """
    gram = design.gram(start.weights) if gram is None else gram
    if start.family.name == "gaussian":
        found = solve(gram, totals := design.totals(start.scores), ridge)
        found += solve(gram, totals - gram @ found - ridge * found, ridge)  # Undoes the jitter.
        return found, start.moved(design.times(found))
    # In these coordinates the first step is Newton's, and a unit is one standard error.
    scale = start.dispersion
    root = _root(gram / scale, ridge / scale)
    under = partial(linalg.solve_triangular, root, check_finite=False)

    def loss(position: Floats) -> tuple[float, Floats]:
        found = under(position)
        there = start.moved(design.times(found))
        slope = ridge * found - design.totals(there.scores)
        return (there.loss + (ridge * found) @ found / 2) / scale, under(slope, trans="T") / scale

    first = np.zeros(len(gram)) if guess is None else root @ guess
    settings = {"gtol": tolerance, "ftol": 0.0, "maxiter": _MOST_STEPS}
    best = optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=settings)
    found = under(best.x)
    return found, start.moved(design.times(found))


def influence(columns: Floats, fit: Likelihood) -> tuple[Floats, Floats]:
    """Return a small GLM's (rows, coefficients) scores, and its inverse information."""
    inverse = invert(Design(dense=columns).gram(fit.weights))
    return (inverse @ columns * fit.scores).T, inverse
