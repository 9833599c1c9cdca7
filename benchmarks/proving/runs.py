"""Running checks on a world."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

import shapaudit as sa
from benchmarks.proving.checks import CHECKS
from benchmarks.proving.trials import Trial
from benchmarks.proving.worlds import Recipe, World, generator

_COLUMNS = ["claim", "measure", "item", "hit", "estimate", "lower", "upper", "truth", "seconds"]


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
