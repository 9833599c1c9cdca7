"""Following each column of a pipeline back to the original columns.

A column that depends on one original column is known by that column's position. Once polynomial
features or a projection mix such columns, each result is known as a polynomial in them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing  # Public, despite its name: see the API reference.

from shapaudit.arrays import Ints
from shapaudit.models.polynomial import Product
from shapaudit.models.readers.sklearn.transformers import (
    copied_inputs,
    projection,
    scaling,
    sole_inputs,
)
from shapaudit.models.wrappers import kind_of

Terms = dict[Product, float]
Origin = int | Terms | None
"""A column's sole source, or a polynomial in the tapped columns, or None if it is unknown."""
Route = tuple[Callable[[Any], Any], ...]
"""Calls that lead from the pipeline's input to a table inside it."""

_MOST_TERMS = 5_000


@dataclass(frozen=True, eq=False)
class Stage:
    """A table inside a pipeline: the way to it, a few of its rows and its columns' origins."""

    route: Route
    table: Any
    origins: list[Origin]

    def then(self, call: Callable[[Any], Any], origins: Iterable[Origin] = ()) -> "Stage":
        return Stage((*self.route, call), call(self.table), list(origins))


@dataclass(eq=False)
class Tracer:
    """Traces steps, and notes the one-source columns (taps) that its polynomials are written in."""

    taps: list[tuple[Route, list[int]]] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    encoders: list[tuple[Any, Stage]] = field(default_factory=list)
    """Each step that knows levels, with its input."""

    def through(self, step: Any, stage: Stage) -> Stage:
        """Return the stage after `step`."""
        if step is None or isinstance(step, str):  # "passthrough"
            return stage
        if kind_of(step) == "Pipeline":
            return reduce(lambda at, named: self.through(named[1], at), step.steps, stage)
        if kind_of(step) and hasattr(step, "categories_"):
            self.encoders.append((step, stage))
        after = stage.then(step.transform)
        width = np.shape(after.table)[1] if len(np.shape(after.table)) == 2 else 1
        origins = self._origins(step, stage, width)
        after.origins.extend(origins if origins and len(origins) == width else [None] * width)
        return after

    def _origins(self, step: Any, stage: Stage, width: int) -> list[Origin] | None:
        before = stage.origins
        branches = kind_of(step) in ("ColumnTransformer", "FeatureUnion")
        joined = list(self._side_by_side(step, stage)) if branches else None
        if isinstance(before[0], int) and all(origin == before[0] for origin in before):
            return [before[0]] * width
        if branches:
            return joined
        if (copied := copied_inputs(step, len(before))) is not None:
            return [before[j] for j in copied]
        if any(isinstance(o, dict) for o in before) and (found := scaling(step, len(before))):
            return [_rescaled(*each) for each in zip(before, *found, strict=True)]
        if (sole := sole_inputs(step, len(before), width)) is not None:
            return [before[j] if isinstance(before[j], int) else None for j in sole]
        if kind_of(step) == "PolynomialFeatures":
            terms = self.as_terms(stage)
            return [_monomial(terms, powers) for powers in step.powers_]
        if found := projection(step, len(before)):
            terms = self.as_terms(stage)
            return [combined(terms, *each) for each in zip(found[0].T, found[1], strict=True)]
        return None

    def _side_by_side(self, step: Any, stage: Stage) -> Iterator[Origin]:
        if kind_of(step) == "FeatureUnion":
            branches = [
                (name, each, stage) for name, each in step.transformer_list if each != "drop"
            ]
        else:
            branches = []
            for name, each, key, places in used_branches(step):
                chosen = partial(_safe_indexing, indices=key, axis=1)
                branches.append(
                    (name, each, stage.then(chosen, (stage.origins[j] for j in places)))
                )
        for name, each, start in branches:
            weight = (step.transformer_weights or {}).get(name, 1.0)
            yield from (
                _rescaled(origin, weight, 0) for origin in self.through(each, start).origins
            )

    def as_terms(self, stage: Stage) -> list[Terms | None]:
        """Tap the stage's one-source columns, and return every column as a polynomial."""
        found: list[Terms | None] = []
        tapped = []
        for j, origin in enumerate(stage.origins):
            if isinstance(origin, int):
                tapped.append(j)
                self.sources.append(origin)
            found.append({(len(self.sources) - 1,): 1.0} if isinstance(origin, int) else origin)
        if tapped:
            self.taps.append((stage.route, tapped))
        return found


def used_branches(step: Any) -> Iterator[tuple[str, Any, Any, list[int]]]:
    """Yield a ColumnTransformer's branches with output: name, transformer, key, input positions."""
    positions = pd.DataFrame(
        [range(step.n_features_in_)], columns=getattr(step, "feature_names_in_", None)
    )
    for name, each, key in step.transformers_:
        span = step.output_indices_[name]
        if span.stop > span.start:
            yield name, each, key, np.ravel(_safe_indexing(positions, key, axis=1)).tolist()


def combined(columns: list[Terms | None], slopes: Iterable[float], shift: float) -> Terms | None:
    """Return `columns @ slopes + shift`, or None if an unknown column counts in it."""
    found: Terms = {(): float(shift)}
    for terms, slope in zip(columns, slopes, strict=True):
        if slope == 0:
            continue
        if terms is None:
            return None
        for product, coefficient in terms.items():
            found[product] = found.get(product, 0.0) + coefficient * slope
    return found


def _rescaled(origin: Origin, slope: float, shift: float) -> Origin:
    return combined([origin], [slope], shift) if isinstance(origin, dict) else origin


def _monomial(columns: list[Terms | None], powers: Ints) -> Terms | None:
    found: Terms | None = {(): 1.0}
    for j in np.repeat(np.arange(len(columns)), powers):
        found = _times(found, columns[j])
    return found


def _times(left: Terms | None, right: Terms | None) -> Terms | None:
    if left is None or right is None or len(left) * len(right) > _MOST_TERMS:
        return None
    found: Terms = {}
    for first, a in left.items():
        for second, b in right.items():
            product = tuple(sorted(first + second))
            found[product] = found.get(product, 0.0) + a * b
    return found
