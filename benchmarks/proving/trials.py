"""What a check is given and what it records."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.proving.worlds import Sample, World

_ROUNDING = 1e-9


@dataclass(eq=False)
class Trial:
    """One sample of a world, on which a check calls the product and records what it said."""

    world: World
    sample: Sample
    rng: np.random.Generator
    level: float
    records: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def alpha(self) -> float:
        return 1 - self.level

    def call(self, function: Callable, *args: Any, **given: Any) -> Any:
        """Time a public function, with those of the sample's options that it takes."""
        usual = {"family": self.world.recipe.family, "level": self.level, "n_jobs": 1}
        usual |= {"seed": int(self.rng.integers(2**31)), **self.sample.options}
        taken = inspect.signature(function).parameters
        start = time.process_time()
        try:
            return function(*args, **{k: v for k, v in usual.items() if k in taken} | given)
        finally:
            self.seconds += time.process_time() - start

    def _add(self, claim: str, measure: str, **columns: Any) -> None:
        arrays = np.broadcast_arrays(*(np.atleast_1d(np.asarray(c)) for c in columns.values()))
        for row in zip(*arrays, strict=True):
            found = dict(zip(columns, row, strict=True))
            self.records.append(found | {"claim": claim, "measure": measure})

    def covers(self, claim: str, item: Any, intervals: Any, truth: Any) -> None:
        """Record intervals, as rows of (estimate, lower, upper). A missing one is a refusal."""
        estimate, lower, upper = np.asarray(intervals, float).reshape(-1, 3).T
        truth = np.asarray(truth, float)
        if np.isnan(truth).any():
            raise ValueError(f"The truth of {claim!r} is missing for some of {list(item)}.")
        slack = _ROUNDING * (1 + np.abs(truth))
        hit = 1.0 * ((lower - slack <= truth) & (truth <= upper + slack))
        hit[np.isnan(lower) | np.isnan(upper)] = np.nan
        bounds = {"estimate": estimate, "lower": lower, "upper": upper}
        self._add(claim, "coverage", item=item, hit=hit, truth=truth, **bounds)

    def alarms(self, claim: str, item: Any, raised: Any) -> None:
        """Record whether a false statement was made, where at most `alpha` of them may be."""
        self._add(claim, "false alarms", item=item, hit=np.asarray(raised, float))

    def finds(self, claim: str, item: Any, found: Any) -> None:
        """Record whether a true statement was made."""
        self._add(claim, "power", item=item, hit=np.asarray(found, float))

    def tests(self, claim: str, item: Any, p_value: Any, null: Any) -> None:
        """Record tests: as false alarms where the `null` holds, and otherwise as power."""
        p_value = np.asarray(p_value, float)
        hit = np.where(np.isnan(p_value), np.nan, p_value < self.alpha)
        item, hit, null = np.broadcast_arrays(*map(np.atleast_1d, (item, hit, null)))
        self.alarms(claim, item[null], hit[null])
        self.finds(claim, item[~null], hit[~null])


@dataclass(frozen=True)
class Check:
    function: Callable[[Trial], None]
    runs: int
    applies: Callable[[World], bool]


CHECKS: dict[str, Check] = {}


def check(
    runs: int = 1, where: Callable[[World], bool] = lambda world: world.declared
) -> Callable[[Callable[[Trial], None]], Callable[[Trial], None]]:
    """Register a function of a `Trial`, to run `runs` times a round in the worlds it suits."""

    def register(function: Callable[[Trial], None]) -> Callable[[Trial], None]:
        CHECKS[function.__name__] = Check(function, runs, where)
        return function

    return register
