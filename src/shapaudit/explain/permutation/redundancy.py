"""Redundancy: which features tell the same story about the outcome."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from shapaudit.arrays import Floats
from shapaudit.data.frames import Table, require_columns
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError
from shapaudit.learning.association import explained
from shapaudit.plots.redundancy import plot_redundancy
from shapaudit.regression.design import Design
from shapaudit.regression.solver import Likelihood, solve
from shapaudit.regression.terms import Term, as_term
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import parallel_map, running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINKAGES = ("single", "average", "complete")


@dataclass(frozen=True, eq=False, repr=False)
class Redundancy(Result):
    """Distances between features, from 0 (interchangeable) to 1 (unrelated), and their tree."""

    features: tuple[str, ...]
    matrix: Floats
    linkage: Floats
    """The merges, in the format of `scipy.cluster.hierarchy`."""
    strength: Floats
    """The length of each feature's bar in the plot."""
    strength_name: str = "Share of the outcome's variance explained alone"

    @property
    def title(self) -> str:
        return "Redundancy between features, from 0 (interchangeable) to 1 (unrelated)"

    @property
    def about(self) -> About:
        return "population"

    @property
    def varies(self) -> str:
        return "Distances are point estimates."

    @property
    def distances(self) -> pd.DataFrame:
        """The symmetric matrix of distances, labelled by feature."""
        return pd.DataFrame(self.matrix, list(self.features), list(self.features), copy=True)

    def clusters(self, cutoff: float = 0.5) -> list[list[str]]:
        """Return the features in sets that merge at a distance of `cutoff` or less."""
        if not 0 <= cutoff <= 1:
            raise InputError(f"cutoff is {cutoff}. Give a distance between 0 and 1.")
        members = {j: [j] for j in range(len(self.features))}
        for step, (a, b, distance, _) in enumerate(self.linkage, len(members)):
            if distance <= cutoff:
                members[step] = sorted(members.pop(int(a)) + members.pop(int(b)))
        return [[self.features[j] for j in found] for found in sorted(members.values())]

    def table(self) -> pd.DataFrame:
        """Return the merges in order: the two sets of features, and the distance between them."""
        members, merges = [(name,) for name in self.features], []
        for a, b, distance, _ in self.linkage:
            members.append(members[int(a)] + members[int(b)])  # type: ignore[arg-type]
            merges.append((", ".join(members[int(a)]), ", ".join(members[int(b)]), distance))
        return pd.DataFrame(merges, columns=["first", "second", "distance"])

    @with_notes
    def plot(
        self, ax: "Axes | None" = None, *, shap: Any = None, cutoff: float = 0.5, top: int = 25
    ) -> "Axes":
        """Draw the dendrogram beside a bar for each feature, with `cutoff` marked.

        `shap` is a result of `shap_values`, whose mean absolute values become the bars. Past `top`
        features, only those with the longest bars are drawn.
        """
        strength, name = self.strength, self.strength_name
        if shap is not None:
            require_columns(shap.feature_names, self.features, "The SHAP values' feature")
            sizes = np.abs(shap.values).reshape(*shap.values.shape[:2], -1).sum(axis=2)
            means = np.average(sizes, axis=0, weights=shap.weights)
            strength = pd.Series(means, list(shap.feature_names))[list(self.features)].to_numpy()
            name = "Mean absolute SHAP value"
        clusters = self.clusters(cutoff)
        bars = pd.Series(strength, list(self.features), name=name)
        return plot_redundancy(bars, self.linkage, clusters, cutoff, top=top, ax=ax)


def redundancy(
    X: Table,
    y: PerRow,
    *,
    linkage: str = "single",
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Redundancy:
    """Cluster features by how well each reproduces what another says about the outcome.

    The outcome is predicted from one feature alone, and that fit is predicted from another alone.
    The distance is 1 - R², the smaller of the two directions.

    Parameters
    ----------
    X : table
    y : array or column name
    linkage : {"single", "average", "complete"}, default="single"
    weights, exposure, offset : array or column name, optional
    family : str, optional
        Decides how an offset is applied. Inferred from the outcome by default.
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    Redundancy
        With `distances`, `linkage`, `clusters(cutoff)`, and a plot of the tree beside SHAP bars.
    """
    with running(n_jobs, progress):
        sample = as_sample(
            X, y, weights=weights, exposure=exposure, offset=offset, positive=positive
        )
        study = Study(sample, named_family=family)
        return study.stating(redundancy_of(study, linkage))


def redundancy_of(study: Study, linkage: str = "single") -> Redundancy:
    """Cluster a sample's features, on all its rows."""
    if linkage not in _LINKAGES:
        raise InputError(f"Unknown linkage {linkage!r}. Choose from {', '.join(_LINKAGES)}.")
    sample = study.sample
    response, mass = sample.response, sample.mass
    if sample.offset is not None:
        response = response - Likelihood.flat(sample, study.family).mean
    response = response - np.average(response, weights=mass)
    count = int(np.clip(len(sample) / 40, 4, 256))

    def fit(column: pd.Series) -> tuple[Term, Floats, float]:
        term = as_term(column, mass, count)
        return term, *_fit_alone(term, response, mass)

    columns = [sample.frame[name] for name in sample.features]
    terms, heights, strength = zip(*parallel_map(fit, columns, "Redundancy"), strict=True)

    def fits(rows: slice) -> Floats:
        pairs = zip(terms, heights, strict=True)
        return np.column_stack([column.take(rows).times(curve) for column, curve in pairs])

    shares = explained(fits, terms, mass)
    matrix = 1 - np.maximum(shares, shares.T)
    np.fill_diagonal(matrix, 0.0)
    tree = hierarchy.linkage(squareform(matrix), linkage) if len(terms) > 1 else np.zeros((0, 4))
    return Redundancy(sample.features, matrix, tree, np.array(strength))


def _fit_alone(term: Term, response: Floats, mass: Floats) -> tuple[Floats, float]:
    """Fit a centred response on one column, and return the heights at its knots and the R².

    Of several ever coarser sets of knots, that with the least estimated error on new rows is kept:
    noise in this fit would count as something that no other feature can reproduce.
    """
    design, totals = Design([term]), term.totals(mass * response)
    gram, noise = design.gram(mass), design.gram((mass * response) ** 2)
    count = len(term.knots)
    best, most = np.zeros(term.width), -np.inf
    for kept in {min(count, 2**power + 1) for power in range(9)}:
        merge = np.eye(term.width)
        if kept < count:
            places = np.linspace(0, count - 1, kept)
            coarse = [np.interp(np.arange(count), places, peak) for peak in np.eye(kept)]
            merge = np.column_stack([merge[:, :count] @ np.transpose(coarse), merge[:, count:]])
        smoother = merge @ solve(merge.T @ gram @ merge, merge.T)
        gain = float(totals @ smoother @ totals - 2 * np.sum(smoother * noise))
        if gain > most:
            best, most = smoother @ totals, gain
    return best, float(max(most, 0.0) / (mass @ response**2 or 1.0))
