"""From per-row scores to a clustered, leverage-corrected covariance with degrees of freedom.

A row's score is what it adds, to first order, to an estimate's error. The scores of a cluster are
added up, and the products of those totals estimate the covariance (Liang and Zeger, 1986). Fitting
draws the totals towards zero and few clusters estimate a variance poorly, so both are allowed for
by the effective number of clusters (Bell and McCaffrey, 2002).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from shapaudit.arrays import Floats, Ints, ratio
from shapaudit.inference.constants import LEAST_DOF, MOST_LEVERAGE
from shapaudit.inference.intervals import Dof, Inference

JACKKNIFE_PARTS = 100


@dataclass(frozen=True, eq=False)
class ClusterSizes:
    """The sum of the clusters' weights and of their squares, for each estimate or for all."""

    total: Floats | float = 0.0
    squares: Floats | float = 0.0
    """Zero if the rows are independent."""

    @classmethod
    def equal(cls, dof: Dof) -> "ClusterSizes":
        """Return the sizes of equal clusters with these degrees of freedom."""
        return cls(1.0, 1 / (dof + 1))

    def __add__(self, other: "ClusterSizes") -> "ClusterSizes":
        return ClusterSizes(self.total + other.total, self.squares + other.squares)

    @property
    def dof(self) -> Dof:
        """One less than Kish's effective number of clusters."""
        if not np.any(self.squares):
            return np.inf
        dof = ratio(np.square(self.total), np.asarray(self.squares)) - 1
        return np.maximum(dof, np.clip(dof.max(), 1, LEAST_DOF))


def cluster_totals(scores: Any, groups: Ints | None) -> Any:
    """Add up the rows of `scores`, dense or sparse, within each cluster."""
    if groups is None:
        return scores
    if scores.ndim == 1:
        return np.bincount(groups, scores)
    rows = np.arange(len(groups) + 1)
    return sparse.csc_array((np.ones(len(groups)), groups, rows)).tocsr() @ scores


def cluster_sizes(weights: Any, groups: Ints | None) -> ClusterSizes:
    """Size the clusters by their rows' `weights`, which may have a column for each estimate."""
    if groups is None:
        return ClusterSizes()
    totals = cluster_totals(weights, groups)
    return ClusterSizes(totals.sum(axis=0), (totals**2).sum(axis=0))


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """All that a covariance needs. Those of batches add up, if no cluster spans two batches."""

    products: Any
    """Of the clusters' total scores: a matrix, dense or sparse, or just its diagonal."""
    sizes: ClusterSizes

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        return ScoreSums(self.products + other.products, self.sizes + other.sizes)

    def through(self, jacobian: Any) -> "ScoreSums":
        """Return the sums for functions of the estimates, by the delta method."""
        return replace(self, products=jacobian @ self.products @ jacobian.T)

    @property
    def covariance(self) -> Floats:
        products = self.products.toarray() if sparse.issparse(self.products) else self.products
        factor = 1 + 1 / self.sizes.dof
        if np.ndim(factor) and np.ndim(products) == 2:
            factor = np.sqrt(np.outer(factor, factor))
        return products * factor

    def inference(self, estimate: Any, level: float, floor: Any = None) -> Inference:
        """Infer `estimate`, with variances of at least `floor`.

        Where events are rare or tails heavy, the products are smallest just when the large errors
        did not happen. The variance that the family implies is then a floor.
        """
        found = Inference(estimate, self.covariance, level, self.sizes.dof)
        if floor is None:
            return found
        short = np.maximum(floor - found.variance, 0)
        return found.plus(np.diag(short) if np.ndim(found.covariance) == 2 else short)


def score_sums(
    scores: Any, groups: Ints | None, weights: Any, *, diagonal: bool = False
) -> ScoreSums:
    """Add up scores of shape (rows,) or (rows, estimates). `weights` are as in `cluster_sizes`."""
    totals = cluster_totals(scores, groups)
    products = np.einsum("i...,i...", totals, totals) if diagonal else totals.T @ totals
    return ScoreSums(products, cluster_sizes(weights, groups))


def unshrunk(scores: Floats, leverage: Floats | float) -> Floats:
    """Restore to residual scores the share of their variance that a regression has used up."""
    return scores / np.sqrt(1 - np.minimum(leverage, MOST_LEVERAGE))


def jackknife_parts(rows: int, groups: Ints | None, most: int, seed: int) -> tuple[Ints, int]:
    """Deal rows at random into parts that keep clusters whole. Return each row's, and how many."""
    units = rows if groups is None else int(groups.max()) + 1
    part = np.random.default_rng(seed).permutation(units) % most
    return part if groups is None else part[groups], min(units, most)


def jackknife(estimate: Floats, without: Sequence[Floats] | Floats, level: float) -> Inference:
    """Infer estimates whose scores are not known, from their values without each part."""
    dof = max(len(without) - 1, 1)
    return Inference(estimate, dof * np.var(without, axis=0), level, dof)
