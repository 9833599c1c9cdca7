"""Interactions: verdicts against the nature's pairs, and sizes against the whole population."""

import numpy as np
import pandas as pd

import shapaudit as sa
from benchmarks.proving.trials import Trial, check


def _by_pair(found) -> pd.DataFrame:
    table = found.table()
    return table.set_axis(table["feature_a"] + " x " + table["feature_b"])


def _intervals(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[[name, f"{name}_lower", f"{name}_upper"]]


@check()
def interactions(t: Trial) -> None:
    """The model is trained on the same rows. Its ten strongest pairs are judged."""
    sample, pairs = t.sample, t.world.nature.pairs()
    table = _by_pair(t.call(sa.interactions, sample.fit().booster, sample.X, sample.y))
    table = table.nlargest(10, "strength").query("strength > 0")
    true = np.array([frozenset(name.split(" x ")) in pairs for name in table.index], bool)
    false = table[~true]
    t.tests("interactions", table.index, table["p_value"], ~true)
    t.alarms("interactions: real", "any", (false["verdict"] == "real").any())
    t.finds("interactions: real", table.index[true], table["verdict"][true] == "real")
    t.finds("interactions: artefact", false.index, false["verdict"] == "artefact")
    t.covers("interactions: support of false pairs", false.index, _intervals(false, "support"), 0.0)


@check()
def interactions_of_a_true_model(t: Trial) -> None:
    """Outcomes come from the model itself, so its support is 1.

    Its trees have depth 2, so its interaction values give H² too: the diagonal is then each
    feature's partial dependence. Sizes hold the background fixed, so the truth uses the sample's.
    """
    world, sample = t.world, t.sample
    model = world.sample(t.rng).fit(max_depth=2)
    y = sample.outcomes(model.eta[sample.index])
    table = _by_pair(t.call(sa.interactions, model.booster, sample.X, y))
    table = table.nlargest(5, "strength").query("strength > 0")
    t.covers("interactions: support of true pairs", table.index, _intervals(table, "support"), 1.0)
    t.alarms("interactions: artefact", table.index, table["verdict"] == "artefact")

    a, b = (world.X.columns.get_indexer(table[side]) for side in ("feature_a", "feature_b"))
    excess, joint = np.empty((2, len(world.X), len(table)))
    for rows in np.array_split(np.arange(len(world.X)), len(world.X) // 20_000):
        values = sa.shap_interactions(
            model.booster, world.X.take(rows), sample.X, weights=sample.mass, n_jobs=1
        ).values
        excess[rows] = 2 * values[:, a, b]
        joint[rows] = excess[rows] + values[:, a, a] + values[:, b, b]
    top, bottom = (world.average((v - world.average(v)) ** 2) for v in (excess, joint))
    strength = np.sqrt(world.average(excess**2))
    t.covers("interactions: strength", table.index, _intervals(table, "strength"), strength)
    t.covers("interactions: H2", table.index, _intervals(table, "h2"), top / bottom)
