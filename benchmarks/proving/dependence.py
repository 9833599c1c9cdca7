"""Ways to sample a population so that rows depend on each other, yet each is a uniform draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import signal

DEPENDENCE = ("independent", "clustered", "panel", "serial")
SPLITS = 6
_CELLS = 2**SPLITS
_PERIODS = 5
_SPELL = 10
_MEMORY = 0.9


def by_likeness(scores: np.ndarray) -> np.ndarray:
    """Order the rows by halving at each column's median in turn, so that neighbours are alike."""
    cells = [np.arange(len(scores))]
    for column in scores.T:
        ordered = (cell[np.argsort(column[cell], kind="stable")] for cell in cells)
        cells = [half for cell in ordered for half in np.array_split(cell, 2)]
    return np.concatenate(cells)


@dataclass(frozen=True, eq=False)
class Layout:
    """Which rows of a sample are related."""

    dependence: str
    groups: np.ndarray
    """Each row's cluster, customer or series. An independent row is its own."""

    @classmethod
    def of(cls, dependence: str, rows: int, clusters: int, rng: np.random.Generator) -> "Layout":
        if dependence == "clustered":
            sizes = rng.gamma(4.0, size=clusters)
            groups = np.r_[:clusters, rng.choice(clusters, rows - clusters, p=sizes / sizes.sum())]
            return cls(dependence, np.sort(groups))
        length = {"independent": 1, "panel": _PERIODS, "serial": -(-rows // clusters)}
        return cls(dependence, np.arange(rows) // length[dependence])

    @property
    def correlation(self) -> float:
        """The share of a row's noise that related rows have in common."""
        return {"independent": 0.0, "clustered": 0.3, "panel": 0.5, "serial": 0.6}[self.dependence]

    @property
    def _starts(self) -> np.ndarray:
        return np.diff(self.groups, prepend=-1) != 0

    def places(self, rng: np.random.Generator) -> np.ndarray:
        """Return each row's place, from 0 to 1, in a population ordered by likeness."""
        rows, groups = len(self.groups), self.groups
        within = rng.random(rows)
        if self.dependence == "independent":
            return within
        if self.dependence == "serial":
            groups = np.cumsum((rng.random(rows) < 1 / _SPELL) | self._starts)
        if self.dependence == "panel":  # A customer's features change in one period of four.
            within = np.where(rng.random(rows) < 0.25, within, rng.random(rows)[groups])
        cell = rng.integers(_CELLS, size=rows + 1)[groups]
        if self.dependence == "clustered":
            cell = np.where(rng.random(rows) < 0.3, rng.integers(_CELLS, size=rows), cell)
        return (cell + within) / _CELLS

    def shared(self, rng: np.random.Generator) -> np.ndarray:
        """Return standard normals: one for each group, or an autoregressive series."""
        fresh = rng.normal(size=len(self.groups))
        if self.dependence != "serial":
            return fresh[self.groups]
        fresh[~self._starts] *= np.sqrt(1 - _MEMORY**2)
        series = np.split(fresh, np.flatnonzero(self._starts)[1:])
        return np.concatenate([signal.lfilter([1.0], [1.0, -_MEMORY], each) for each in series])

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """Return standard normals that are correlated as the outcome's noise is."""
        own = rng.normal(size=len(self.groups))
        return np.sqrt(self.correlation) * self.shared(rng) + np.sqrt(1 - self.correlation) * own

    def clue(self) -> dict[str, np.ndarray]:
        """Return the column by which a real table would show its dependence."""
        if self.dependence == "serial":
            return {
                "date": pd.date_range("2000-01-01", periods=len(self.groups), freq="D", unit="s")
            }
        return {"customer_id" if self.dependence == "panel" else "branch_id": 1001 + self.groups}
