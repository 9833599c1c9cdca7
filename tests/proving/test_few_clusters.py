"""With few clusters, every public function must widen its intervals as Student's t does."""

from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shapaudit as sa

LEVELS = (0.9, 0.95)


@cache
def clusters(count, size=120):
    """Equal clusters, each balanced in `t` and `u`, that differ in `z` and in every effect."""
    rng, rows = np.random.default_rng(count), np.arange(count * size)
    groups = rows // size
    X = pd.DataFrame({"t": rows % 2, "u": rows // 2 % 2}, dtype=float)
    X["z"] = 0.3 * rng.normal(size=count)[groups] + rng.normal(size=len(X) // 4).repeat(4) / 4
    X["w"] = rng.normal(size=len(X)) * rng.uniform(0.9, 1.1, count)[groups]
    slopes = 1 + rng.normal(size=(3, count))[:, groups] / 3
    y = 3 * (slopes[0] - 1) + slopes[1] * X.w + slopes[2] * X.t + X.t * X.w / 2
    return X, y + rng.normal(size=len(X)) / 2, groups


def width(table, prefix="", row=-1):
    table = table.table() if hasattr(table, "table") else table
    return (table[prefix + "upper"] - table[prefix + "lower"]).iloc[row]


def where(table, **values):
    table = table.table() if hasattr(table, "table") else table
    return table[(table[list(values)] == pd.Series(values)).all(axis=1)]


def step(d):
    return d.t * d.z


def twist(d):
    return d.t * d.u * d.z


def line(d):
    return d.w


def sloped(d):
    return d.w + d.t + d.t * d.w / 2


def variance(X):
    return (X.w - X.w.mean()) ** 2


# Each gives an interval's width, and the values whose plain mean it is an interval for.
MEANS = {
    "dependence": lambda X, y, **o: (width(sa.partial_dependence(step, X, "t", **o)), X.z),
    "centred dependence": lambda X, y, **o: (
        width(sa.partial_dependence(step, X, "t", centered=True, **o)),
        X.z,
    ),
    "dependence of a pair": lambda X, y, **o: (
        width(sa.partial_dependence(twist, X, ("t", "u"), **o)),
        X.z,
    ),
    "ale": lambda X, y, **o: (width(sa.ale(step, X, "t", **o)), X.z / 2),
    "ale curves": lambda X, y, **o: (width(sa.ale_curves(step, X, **o)["t"]), X.z / 2),
    "ale of a pair": lambda X, y, **o: (width(sa.ale(twist, X, ("t", "u"), **o)), X.z / 4),
    "model importance": lambda X, y, **o: (
        width(sa.model_importance(line, X[["w"]], **o), "theta_"),
        variance(X),
    ),
    "versions": lambda X, y, **o: (
        width(sa.compare_versions(line, lambda d: 2 * d.w, X[["w"]], **o), "ci_"),
        3 * variance(X),
    ),
    "interaction strength": lambda X, y, **o: (
        width(sa.interactions(lambda d: d.t * d.w, X[["t", "w"]], **o), "strength_"),
        variance(X) / (4 * X.w.std()),
    ),
    "deviance": lambda X, y, **o: (
        width(where(sa.performance(line, X, y, **o), metric="deviance")),
        (y - X.w) ** 2,
    ),
    "actual against expected": lambda X, y, **o: (
        width(where(sa.performance(line, X, y, **o), metric="actual - expected")),
        y - X.w,
    ),
    "actual by factor": lambda X, y, **o: (
        width(sa.performance(line, X, y, **o).by_factor("t"), "actual_"),
        2 * X.t * (y - X.w),
    ),
    "price change": lambda X, y, **o: (
        width(sa.price_changes(line, lambda d: d.w + d.z, X, **o), row=0),
        X.z,
    ),
    "price change by segment": lambda X, y, **o: (
        width(sa.price_changes(line, lambda d: d.w + d.z, X, **o).segments("t")),
        X.z,
    ),
}


def effect(function, treatment, X, y, **options):
    return function(X.assign(y=y), treatment, "y", controls=["z", "u"], **options)


def proxies(X, y, **options):
    data = X.assign(group=np.where(X.w + X.u > 0.6, "b", "a")).drop(columns="u")
    return sa.proxy_evidence(sloped, data, "group", y, **options)


# Each gives a number of clusters, and the width of an interval that rests on a fit or a shuffle.
FITS = {
    "relativities of a model": (
        6,
        lambda X, y, **o: width(where(sa.relativities(sloped, X, **o), feature="w")),
    ),
    "permutation": (
        6,
        lambda X, y, **o: width(
            sa.permutation_importance(sloped, X, y, loss="deviance", within=None, **o), row=0
        ),
    ),
    "population importance": (
        20,
        lambda X, y, **o: width(where(sa.population_importance(X, y, **o), feature="w"), "theta_"),
    ),
    "outcome curve": (20, lambda X, y, **o: width(sa.outcome_curve(X, y, "t", **o))),
    "relativities": (
        20,
        lambda X, y, **o: width(where(sa.relativities(sloped, X, y=y, **o), feature="w")),
    ),
    "interaction support": (
        20,
        lambda X, y, **o: width(sa.interactions(sloped, X, y, **o), "support_", row=0),
    ),
    "proxies": (20, lambda X, y, **o: width(where(proxies(X, y, **o), measure="direct effect"))),
    "own part": (
        20,
        lambda X, y, **o: width(
            where(sa.audit(X, y, **o).evidence.evidence(), feature="w"), "own_"
        ),
    ),
    "causal slope": (20, lambda X, y, **o: width(effect(sa.causal_effect, "w", X, y, **o))),
    "doubly robust": (20, lambda X, y, **o: width(effect(sa.causal_effect, "t", X, y, **o))),
    "dose response": (20, lambda X, y, **o: width(effect(sa.dose_response, "w", X, y, **o))),
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", MEANS)
def test_an_interval_for_a_mean_of_six_clusters_is_students(name, level):
    X, y, groups = clusters(6)
    found, values = MEANS[name](X, y, groups=groups, level=level, n_jobs=1)
    error = stats.sem(values.groupby(groups).mean())
    assert found / (2 * error) == pytest.approx(stats.t.ppf((1 + level) / 2, 5), rel=0.04)


@pytest.mark.parametrize("name", FITS)
def test_a_higher_level_widens_an_interval_as_with_few_degrees_of_freedom(name):
    """Differences between widths leave out whatever is added at every level alike."""
    count, measure = FITS[name]
    X, y, groups = clusters(count)
    levels = np.array([0.5, *LEVELS])

    def growth(widths):
        return (widths[2] - widths[1]) / (widths[1] - widths[0])

    found = growth([measure(X, y, groups=groups, level=level, n_jobs=1) for level in levels])
    normal, student, cautious = (
        growth(stats.t.ppf((1 + levels) / 2, freedom)) for freedom in (np.inf, count - 1, count / 4)
    )
    assert (normal + student) / 2 < found < cautious


def test_large_clusters_of_unrelated_rows_hardly_change_an_interactions_error():
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(2_000)
    X = pd.DataFrame(rng.normal(size=(len(groups), 2)), columns=["a", "b"])
    y = X.a + X.b + X.a * X.b / 4 + 2 * rng.normal(size=len(X))
    model = lightgbm.LGBMRegressor(n_estimators=30, n_jobs=1, verbose=-1).fit(X[:9000], y[:9000])
    plain, clustered = (sa.interactions(model, X, y, groups=g, n_jobs=1) for g in (None, groups))
    assert 0.75 < width(clustered, "support_") / width(plain, "support_") < 1.4
    assert clustered.table()["verdict"].item() == "real"
