"""What a check is given and what it records, and the loop that runs the checks on a world."""

import inspect
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import shapaudit as sa
from benchmarks.proving.worlds import Recipe, Sample, World, generator

_ROUNDING = 1e-9
_COLUMNS = ["claim", "measure", "item", "hit", "estimate", "lower", "upper", "truth", "seconds"]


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


def attempt(name: str, world: World, run: int, level: float) -> list[dict[str, Any]]:
    """Run one check once. The last record says whether it ran, was refused or crashed."""
    rng = generator(world.recipe.seed, name, run)
    trial, ending, reason = Trial(world, world.sample(rng), rng, level), "ran", ""
    try:
        CHECKS[name].function(trial)
    except sa.InputError as refusal:
        ending, reason = "refused", str(refusal)
    except Exception:
        ending, reason = "crashed", traceback.format_exc()
    last = {"claim": name, "measure": ending, "item": reason, "seconds": trial.seconds}
    return [record | {"check": name, "run": run} for record in (*trial.records, last)]


def prove(
    recipe: Recipe, checks: Sequence[str], rounds: int = 1, level: float = 0.95
) -> pd.DataFrame:
    """Return the records of some checks on one world."""
    with threadpool_limits(1):
        world = World(recipe)
        runs: Iterable[tuple[str, int]] = (
            (name, run)
            for name in checks
            if CHECKS[name].applies(world)
            for run in range(rounds * CHECKS[name].runs)
        )
        records = [record for name, run in runs for record in attempt(name, world, run, level)]
    found = pd.DataFrame(records, columns=["check", "run", *_COLUMNS])
    found = found.astype({"run": int, "item": str} | dict.fromkeys(_COLUMNS[3:], float))
    return found.assign(**asdict(recipe), level=level).astype({"clusters": float})
