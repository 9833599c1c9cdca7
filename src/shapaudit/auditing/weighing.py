"""Gathering the evidence: on each feature, on correlated groups, and on all that could go."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, takewhile

import numpy as np
from scipy.sparse.csgraph import connected_components

from shapaudit.arrays import Bools, Floats, spread
from shapaudit.auditing.cases import Case, Group, Relative
from shapaudit.auditing.unread import ROUNDING
from shapaudit.data.players import FeatureGroups, as_players
from shapaudit.explain.permutation.own_part import OwnPart, own_part
from shapaudit.inference.constants import DISTINCT, LINKED, TRACKS
from shapaudit.inference.intervals import adjust
from shapaudit.inference.squares import Squares
from shapaudit.learning.conditional import Conditionals
from shapaudit.runtime.threads import parallel_map
from shapaudit.study import Study

Places = tuple[int, ...]

_BARELY = 0.1
"""shapaudit's own learner shrinks an idle feature without dropping it. Use below this share of the
threshold counts as none."""


class Weighing:
    """Weighs the features that a model reads, given its SHAP values for each as `credit`."""

    def __init__(
        self, study: Study, credit: dict[str, Floats], groups: FeatureGroups, threshold: float
    ) -> None:
        self.study, self.credit, self.threshold = study, credit, threshold
        features = study.sample.features
        players = as_players(features, groups)
        places = [players.members(k) for k in range(len(players))]
        self.names, self.members = players.names, [tuple(features[j] for j in at) for at in places]
        closest = np.array([study.conditionals.association[at].max(axis=0) for at in places])
        self.correlation = np.sqrt([closest[:, at].max(axis=1) for at in places])
        np.fill_diagonal(self.correlation, 0.0)
        self.part = cache(self._part)
        self.dropped = 0.0
        """Once `cases` has run, the bound on what dropping the cleared features loses."""

    def _credit(self, places: Places) -> Floats:
        return sum((self.credit[name] for j in places for name in self.members[j]), np.zeros(1))

    def _use(self, places: Places) -> float:
        return spread(self._credit(places), self.study.sample.mass)

    def _part(self, places: Places) -> OwnPart:
        features = [name for j in places for name in self.members[j]]
        return own_part(self.study, features, self._credit(places))

    def cases(self, tested: Floats | None) -> tuple[Case, ...]:
        """Return the evidence on each feature, the most used first.

        `tested` holds p-values from blocked shuffles of the audited model on held-out rows.
        """
        threshold, level = self.threshold, self.study.level
        singles = [(j,) for j in range(len(self.names))]
        owns = parallel_map(self.part, singles, "Weighing features")
        if tested is not None:
            pairs = zip(owns, tested, strict=True)
            owns = [replace(own, p_value=min(2 * own.p_value, 2 * p, 1.0)) for own, p in pairs]
        adjusted = adjust(np.array([own.p_value for own in owns]))
        use = np.array(list(map(self._use, singles)))
        use[use <= ROUNDING * use.max()] = 0.0
        idle = use <= _BARELY * threshold * self.study.fit_own
        facts = zip(self.names, self.members, use, idle.tolist(), owns, adjusted, strict=True)
        cases = [Case(*each) for each in facts]

        adds = np.array([case.adds(threshold, level) for case in cases])
        small = np.array([case.is_small(threshold) for case in cases])
        tangled = ~adds & np.array([own.unique < DISTINCT for own in owns])
        candidates = self._candidates(small & ~idle, tangled & ~small & ~idle)
        cleared = np.isin(np.arange(len(cases)), self._droppable(candidates))
        kept = ~cleared & ~(idle & small & ~adds)
        groups = self._groups(kept & (small | ~adds), tangled & kept, kept)

        matters = adds & ~cleared | np.isin(np.arange(len(cases)), list(groups))
        for j, closeness in enumerate(self.correlation):
            twin, tracks = (_closest(self.names, c) for c in (closeness, closeness * matters))
            cases[j] = replace(
                cases[j], twin=twin, tracks=tracks, group=groups.get(j), cleared=bool(cleared[j])
            )
        return tuple(cases[j] for j in np.argsort(-use, kind="stable"))

    def _linked(self, among: Bools) -> Bools:
        return (self.correlation >= LINKED) & np.outer(among, among)

    def _candidates(self, small: Bools, tangled: Bools) -> list[Places]:
        """Return the features, and the sets of near copies, that are each below the threshold."""
        threshold, small = self.threshold, small.copy()
        related, copies = _sets(self._linked(small)), _sets(self._linked(tangled))
        copies = [at for at in copies if all(self.part((j,)).upper < threshold for j in at)]
        parallel_map(self.part, related + copies)
        # Each of many true causes adds little to the rest. None of them is singled out to go.
        for places in related:
            part = self.part(places)
            if part.estimate >= threshold and part.p_value <= 1 - self.study.level:
                small[list(places)] = False
        singles: list[Places] = [(j,) for j in np.flatnonzero(small).tolist()]
        return singles + [at for at in copies if self.part(at).upper < threshold]

    def _droppable(self, candidates: list[Places]) -> Places:
        """Return as many of the candidates as are below the threshold together, smallest first.

        The sum of their squares proposes a set. Related features can add up to more than that, so
        the set is then measured as a whole, and cut back until it passes.
        """
        candidates = sorted(candidates, key=lambda places: self.part(places).upper)
        sums = accumulate(self.part(places).squares for places in candidates)
        bounds = list(takewhile(lambda bound: bound < self.threshold, map(self._bound, sums)))
        count = len(bounds)
        while count:
            places = tuple(sorted(j for each in candidates[:count] for j in each))
            part = self.part(places)
            bound = max(self._bound(part.squares), bounds[count - 1])
            if bound < self.threshold and part.upper < np.inf:
                self.dropped = bound
                return places
            count = min(int(count * (self.threshold / bound) ** 2), 3 * count // 4)
        return ()

    def _bound(self, squares: Squares) -> float:
        """Return a one-sided upper bound, since only an effect above it would be an error."""
        level = self.study.level
        return squares.root(max(2 * level - 1, level / 2), 0.0)[2]

    def _groups(self, open_: Bools, tangled: Bools, kept: Bools) -> dict[int, Group]:
        """Return the group of each `open_` feature, if the group is shown to matter."""
        linked = self._linked(open_)
        # A feature that the others largely predict joins its twin, even one that is confirmed.
        for j in np.flatnonzero(tangled):
            closeness = self.correlation[j] * kept
            linked[j, closeness.argmax()] |= closeness.max() >= TRACKS
        sets = _sets(linked)
        found: dict[int, Group] = {}
        for places, part in zip(sets, parallel_map(self.part, sets), strict=True):
            part = replace(part, p_value=min(part.p_value * len(sets), 1.0))
            if part.p_value <= 1 - self.study.level:
                order = sorted(places, key=lambda j: -self._use((j,)))
                group = Group(tuple(self.names[j] for j in order), self._use(places), part)
                # A confirmed member accounts for the test, so it vouches only for close relatives.
                shares = open_ if open_[order].all() else tangled
                found |= {j: group for j in places if shares[j]}
        return found


def weigh_unread(whole: Study, read: Study) -> list[Case]:
    """Measure what each column that the model never reads would add to those that it does."""
    sample, known = whole.sample, read.sample.features
    names = [name for name in sample.features if name not in known]
    if not names:
        return []
    conditionals = Conditionals(sample, whole.seed, known)
    study = whole.on(sample).knowing(fit=read.fit, conditionals=conditionals)
    none = np.zeros(len(sample))
    owns = parallel_map(lambda name: own_part(study, [name], none), names, "Weighing other columns")
    adjusted = adjust(np.array([own.p_value for own in owns]))
    correlation = np.sqrt(conditionals.association) * np.isin(sample.features, known)
    twins = [_closest(sample.features, correlation[sample.features.index(n)]) for n in names]
    facts = zip(names, owns, adjusted, twins, strict=True)
    return [Case(name, (name,), 0.0, True, own, p, twin) for name, own, p, twin in facts]


def _sets(linked: Bools) -> list[Places]:
    """Return the connected sets of two or more."""
    owner = connected_components(linked, directed=False)[1]
    several = np.flatnonzero(np.bincount(owner) > 1)
    return [tuple(np.flatnonzero(owner == k).tolist()) for k in several]


def _closest(names: Sequence[str], closeness: Floats) -> Relative | None:
    if closeness.max() < TRACKS:
        return None
    return Relative(names[int(closeness.argmax())], float(closeness.max()))
