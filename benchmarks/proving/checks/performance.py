"""Performance of a fixed model on new rows."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import shapaudit as sa
from benchmarks.proving.checks.bands import band_means
from benchmarks.proving.trials import Trial, check

_ACTUAL = ["actual", "actual_lower", "actual_upper"]
_GAIN = ", gain on the other model"


def _lorenz_area(order: np.ndarray, y: np.ndarray, mass: np.ndarray) -> float:
    """Return twice the area under the diagonal of the Lorenz curve, times the mean outcome."""
    tie = np.unique(order, return_inverse=True)[1]
    across, up = (np.r_[0, np.bincount(tie, v).cumsum()] / mass.sum() for v in (mass, mass * y))
    return up[-1] - 2 * np.trapezoid(up, across)


def true_metrics(t: Trial, price: np.ndarray, rival: np.ndarray) -> dict[str, float]:
    """Metrics that are linear in the outcome are exact. The rest take 50 outcomes a sampled row."""
    world, outcome = t.world, t.world.outcome
    mean, mass = outcome.mean(world.eta), world.mass
    rows = np.tile(np.arange(len(mean)), -(-50 * world.recipe.rows // len(mean)))
    shared, correlation = t.rng.normal(size=len(rows)), t.sample.layout.correlation
    y = outcome.draw(world.eta[rows], mass[rows], shared, correlation, t.rng) / mass[rows]
    noise = np.average(outcome.deviance(y, mean[rows]), weights=mass[rows])
    own, other, flat = (
        noise + world.average(outcome.deviance(mean, predicted))
        for predicted in (price, rival, world.average(mean))
    )
    area, other_area = (_lorenz_area(order, mean, mass) for order in (price, rival))
    perfect = _lorenz_area(y, y, mass[rows])
    found = {"deviance": own, "deviance explained": 1 - own / flat}
    found["deviance explained" + _GAIN] = (other - own) / flat
    for name, unit in (("gini", world.average(mean)), ("normalised gini", perfect)):
        found |= {name: area / unit, name + _GAIN: (area - other_area) / unit}
    if outcome.family == "binomial":
        events, weights = np.repeat([1, 0], len(mean)), np.r_[mass * mean, mass * (1 - mean)]
        found["auc"] = roc_auc_score(events, np.tile(price, 2), sample_weight=weights)
    return found


def _in_order(
    table: pd.DataFrame, order: np.ndarray, mean: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Return the true mean in bands that take the given numbers of rows in turn."""
    bands = np.split(np.argsort(order, kind="stable"), table["rows"].cumsum()[:-1])
    return np.array([np.average(mean[rows], weights=mass[rows]) for rows in bands])


@check(runs=2)
def performance(t: Trial) -> None:
    """Actual against expected holds the predictions fixed: its truth is that of these rows."""
    world, sample = t.world, t.sample
    model, rival = world.model, world.refits[0]
    found = t.call(
        sa.performance, model.booster, sample.X, sample.y, against=rival.booster, held_out=True
    )
    everyone, mass = world.outcome.mean(world.eta), sample.mass
    mean, price, other = (v[sample.index] for v in (everyone, model.price, rival.price))
    truth = true_metrics(t, model.price, rival.price)
    actual, expected = (np.average(v, weights=mass) for v in (mean, price))
    truth |= {"actual / expected": actual / expected, "actual - expected": actual - expected}
    for metric, row in found.table().set_index("metric").iterrows():
        claim = "actual against expected" if metric.startswith("actual") else "performance"
        t.covers(claim, metric, row[["estimate", "lower", "upper"]], truth[metric])

    gap = price / other if min(price.min(), other.min()) > 0 else price - other
    for name, table, order in (
        ("calibration", found.calibration(), price),
        ("double lift", found.double_lift(), gap),
    ):
        truth = _in_order(table, order, mean, mass)
        t.covers(f"actual against expected: {name}", table["level"], table[_ACTUAL], truth)
    table = found.by_factor()
    truth = band_means(world, table, everyone, sample.index)
    names = table["feature"] + "=" + table["level"]
    t.covers("actual against expected: factors", names, table[_ACTUAL], truth)
