"""Comparisons of versions. A refit has not changed; in `world.changed`, only `planted` has."""

import numpy as np
import pandas as pd

import shapaudit as sa
from benchmarks.proving.checks.bands import band_means
from benchmarks.proving.trials import Trial, check

_DIFFERENCE = ["diff", "ci_lower", "ci_upper"]


def _by_feature(found) -> pd.DataFrame:
    return found.table().set_index("feature")


@check(runs=2)
def versions_paired(t: Trial) -> None:
    old, new = t.world.model, t.world.refits[0]
    table = _by_feature(t.call(sa.compare_versions, old.booster, new.booster, t.sample.X))
    truth = t.world.importance(new.shap) - t.world.importance(old.shap)
    t.covers("versions, rows only", table.index, table[_DIFFERENCE], truth[table.index])


@check()
def versions_refitted(t: Trial) -> None:
    world, old = t.world, t.world.model.booster
    same, other = (world.sample(t.rng, eta).fit().booster for eta in (world.eta, world.changed))
    for claim, noise in (
        ("versions, with y", {"y": t.sample.y}),
        ("versions, with refits", {"refits": [refit.booster for refit in world.refits]}),
    ):
        refit, change = (
            _by_feature(t.call(sa.compare_versions, old, new, t.sample.X, **noise))
            for new in (same, other)
        )
        t.alarms(claim, refit.index, refit["p_value"] < t.alpha)
        t.alarms(f"{claim}: changed", "any", (refit["verdict"] == "changed").any())
        t.finds(f"{claim}: changed", "planted", change.loc["planted", "verdict"] == "changed")


@check()
def versions_population(t: Trial) -> None:
    world, claim = t.world, "versions, population"
    old, new = (
        t.call(sa.population_importance, sample.X, sample.y, **sample.options)
        for sample in (t.sample, world.sample(t.rng, world.changed))
    )
    table = _by_feature(
        t.call(sa.compare_versions, old, new, exposure=None, groups=None, family=None)
    )
    gained = world.changed - world.eta
    after = world.shap.assign(planted=world.shap["planted"] + gained - world.average(gained))
    truth = world.importance(after) - world.importance(world.shap)
    causes = table.drop(world.nulls)
    t.covers(claim, causes.index, causes[_DIFFERENCE], truth[causes.index])
    changed = table["verdict"] == "changed"
    t.alarms(f"{claim}: changed", "any", changed.drop("planted").any())
    t.finds(f"{claim}: changed", "planted", changed["planted"])


@check()
def price_changes(t: Trial) -> None:
    world, sample = t.world, t.sample
    old, new = world.model, world.sample(t.rng).fit()
    found = t.call(sa.price_changes, old.booster, new.booster, sample.X, sample.y)
    relative = min(old.price[sample.index].min(), new.price[sample.index].min()) > 0

    def change(before, after):
        return after / before - 1 if relative else after - before

    each = change(old.price, new.price)
    truth = {
        "change in mean price": change(world.average(old.price), world.average(new.price)),
        "mean absolute change": world.average(np.abs(each)),
    }
    for size in (0.05, 0.1, 0.2):
        truth[f"exposure up by over {size:.0%}"] = world.average(each > size)
        truth[f"exposure down by over {size:.0%}"] = world.average(each < -size)
    table = found.table().set_index("measure")
    intervals = table[["estimate", "lower", "upper"]]
    t.covers("price changes", table.index, intervals, [truth[name] for name in table.index])

    segments = found.segments()
    means = (band_means(world, segments, model.price) for model in (old, new))
    names = segments["feature"] + "=" + segments["level"]
    intervals = segments[["change", "lower", "upper"]]
    t.covers("price changes: segments", names, intervals, change(*means))
    t.alarms("price changes: beyond noise", "any", segments["beyond_noise"].any())

    other = world.sample(t.rng, world.changed).fit()
    found = t.call(sa.price_changes, old.booster, other.booster, sample.X, sample.y)
    t.finds(
        "price changes: beyond noise", "planted", found.segments("planted")["beyond_noise"].any()
    )
