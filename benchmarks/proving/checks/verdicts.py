"""Verdicts and permutation importance, against what each feature adds to the others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import shapaudit as sa
from benchmarks.proving.checks.importance import record_importance
from benchmarks.proving.natures import boost
from benchmarks.proving.trials import Trial, check
from benchmarks.proving.worlds import Fitted, World

_CLEARED = ("minor", "proxy", "noise")


def run_audit(t: Trial, X: pd.DataFrame, y: np.ndarray, model, **options) -> sa.Audit:
    """Audit a table that holds its outcome and, if dependence is undeclared, the clue to it."""
    clue = {} if t.world.declared else t.sample.layout.clue()
    data, threshold = X.assign(y=y, **clue), t.world.threshold
    return t.call(sa.audit, data, "y", model=model, threshold=threshold, **options)


def lost_without(world: World, names: Sequence[str], rng: np.random.Generator) -> float:
    """Bound from above the typical change in the best prediction when columns are dropped together.

    Any function of the other columns gives such a bound. This one is the nature with the columns
    averaged out and then, unless that is already immaterial, trees fitted to the noiseless rest.
    """
    donors = rng.integers(len(world.X), size=3)
    without = np.mean([world.nature.values(names, at) for at in donors], axis=0)
    part = world.scale * (world.nature.values() - without)
    part += world.shap["planted"].to_numpy() * ("planted" in names)
    kept = world.X.drop(columns=list(names))
    if world.informed_size(part) < world.threshold or kept.empty:
        return world.informed_size(part)
    left, half = part.copy(), world.source % 2 == 0
    for rows in (half, ~half):
        fit = boost(kept[rows], part[rows], trees=100, num_leaves=31)
        left[~rows] -= fit.predict(kept[~rows], num_threads=1)
    return min(world.informed_size(part), world.informed_size(left))


@check(runs=2, where=lambda world: True)
def verdicts(t: Trial) -> None:
    """The audited model is trained on the audited rows."""
    world, sample = t.world, t.sample
    audit = run_audit(t, sample.X, sample.y, sample.fit().booster)
    table = audit.evidence.evidence().set_index("feature").loc[world.X.columns]
    verdict, nulls = table["verdict"], world.nulls
    effects = world.X.columns[world.importance(world.shap) > world.threshold**2]
    found, cleared = verdict.isin(["confirmed", "minor", "missed"]), verdict.isin(_CLEARED)

    t.alarms("verdicts: confirmed", "any", found[nulls].any())
    t.alarms("verdicts: confirmed, each null", nulls, found[nulls])
    t.finds("verdicts: confirmed", effects, found[effects])
    t.finds("verdicts: decided", effects, verdict[effects] != "undecided")
    t.finds("verdicts: cleared", nulls, (cleared | (verdict == "unused"))[nulls])
    lost = lost_without(world, list(verdict.index[cleared]), t.rng) if cleared.any() else 0.0
    t.alarms("verdicts: cleared", "together", lost > world.threshold)

    own = world.informed_size(world.slope * world.planted_own)
    t.covers("own part", "planted", table.loc["planted", ["own", "own_lower", "own_upper"]], own)
    t.alarms("own part", nulls, table.loc[nulls, "p_value"] < t.alpha)
    if audit.population_importance is None:
        t.covers("audit's importance", "omitted", [np.nan] * 3, 0.0)
    elif not world.declared:
        read = world.shap[list(audit.population_importance.features)]
        if {world.lead, "planted"} <= set(read):
            record_importance(t, "audit's importance", audit.population_importance, read)


@check()
def unread_columns(t: Trial) -> None:
    model = t.sample.fit(without=["planted", "noise"]).booster
    audit = run_audit(t, t.sample.X, t.sample.y, model)
    missed = audit.verdicts().set_index("feature")["verdict"] == "missed"
    t.alarms("verdicts: missed", "noise", missed["noise"])
    t.finds("verdicts: missed", "planted", missed["planted"])


def _rise(t: Trial, model: Fitted, name: str, fixed: np.ndarray | None = None) -> float:
    """Return the population's rise in loss when a column, less its `fixed` part, is redrawn.

    A difference of deviances is linear in the outcome, so the true mean can stand in for it.
    """
    world, outcome = t.world, t.world.outcome
    mean, rows = outcome.mean(world.eta), len(world.X)

    def loss(eta: np.ndarray) -> float:
        return world.average(outcome.deviance(mean, outcome.mean(eta)))

    def redrawn() -> np.ndarray:
        donors = t.rng.choice(rows, rows, p=world.mass / world.mass.sum())
        if fixed is None:
            return world.X[name].array[donors]
        return fixed + (world.X[name].to_numpy() - fixed)[donors]

    draws = -(-20 * world.recipe.rows // rows)
    after = np.mean([loss(model.predict(**{name: redrawn()})) for _ in range(draws)])
    if outcome.family != "gaussian":
        return after - loss(model.eta)
    noise = outcome.dispersion / world.mass.mean()
    return np.sqrt(noise + after) - np.sqrt(noise + loss(model.eta))


@check()
def permutation(t: Trial) -> None:
    world, model = t.world, t.world.model
    found = t.call(sa.permutation_importance, model.booster, t.sample.X, t.sample.y)
    table = found.table().set_index("feature")
    names = [world.lead, "echo"]
    naive = table.loc[names, ["naive", "naive_lower", "naive_upper"]]
    t.covers("permutation, naive", names, naive, [_rise(t, model, name) for name in names])

    truth = _rise(t, model, "planted", world.X["planted"].to_numpy() - world.planted_own)
    planted = table.loc["planted", ["importance", "lower", "upper"]]
    t.covers("permutation, blocked", "planted", planted, truth)
    table = table[model.shap.any()[table.index]]
    t.tests("permutation, blocked", table.index, table["p_value"], table.index.isin(world.nulls))
