"""ALE and partial dependence, against their definitions on the whole population.

The truths use the points that the product printed, and the model's own library to predict.
"""

import numpy as np
import pandas as pd

import shapaudit as sa
from benchmarks.proving.trials import Trial, check
from benchmarks.proving.worlds import Fitted, World

_BAND = ["effect", "lower", "upper"]


def _steps(slot: np.ndarray, change: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(slot, mass * change, count) / np.bincount(slot, mass, count)


def _binned(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Number the bins, which are closed above. The outer ones take what lies beyond them."""
    return np.searchsorted(edges[1:-1], values)


def true_ale(model: Fitted, name: str, seen: pd.Series, points: pd.Series) -> np.ndarray:
    """Return the ALE of a numeric or discrete column, with the missing value last if `seen`."""
    column, mass = model.world.X[name], model.world.mass
    edges, known = points.dropna().to_numpy(), column.notna().to_numpy()
    if seen.dropna().isin(edges).all():
        place = pd.Index(edges).get_indexer(column)
        known = place >= 0
        below, above = np.maximum(place - 1, 0), np.minimum(place + 1, len(edges) - 1)
        down, up = known & (place > 0), known & (above > place)
        fall, rise = (model.predict(**{name: edges[to]}) - model.eta for to in (below, above))
        pieces = ((below[down], place[up]), (-fall[down], rise[up]), (mass[down], mass[up]))
        curve = np.r_[0, _steps(*map(np.concatenate, pieces), len(edges) - 1).cumsum()]
        at_rows = curve[place]
    else:
        slot = _binned(column.to_numpy(), edges)
        change = model.predict(**{name: edges[slot + 1]}) - model.predict(**{name: edges[slot]})
        curve = np.r_[0, _steps(slot[known], change[known], mass[known], len(edges) - 1).cumsum()]
        at_rows = np.interp(column, edges, curve)
    if len(points) > len(edges):
        absent, order = column.isna().to_numpy(), np.argsort(column.to_numpy()[known])
        reached = mass[known][order].cumsum()
        median = column.to_numpy()[known][order][np.searchsorted(reached, reached[-1] / 2)]
        middle = np.searchsorted(edges, median)
        step = (model.eta - model.predict(**{name: edges[middle]}))[absent]
        curve = np.r_[curve, curve[middle] + np.average(step, weights=mass[absent])]
        at_rows, known = np.where(absent, curve[-1], at_rows), known | absent
    return curve - np.average(at_rows[known], weights=mass[known])


def true_pair_ale(world: World, model, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Apley and Zhu's second-order ALE of `planted` and `noise`, on the given edges."""
    X, shape = world.X, (len(first) - 1, len(second) - 1)
    a, b = _binned(X["planted"].to_numpy(), first), _binned(X["noise"].to_numpy(), second)
    twist = sum(
        (-1) ** (i + j) * model(X.assign(planted=first[a + i], noise=second[b + j]))
        for i in (0, 1)
        for j in (0, 1)
    )
    cell = a * shape[1] + b
    mass = np.bincount(cell, world.mass, np.prod(shape)).reshape(shape)
    mean = _steps(cell, twist, world.mass, mass.size).reshape(shape)
    surface = np.pad(mean.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))

    def main_effect(surface: np.ndarray, mass: np.ndarray) -> np.ndarray:
        rises = np.diff(surface[:, 1:] + surface[:, :-1], axis=0) / 2
        return np.r_[0, np.average(rises, axis=1, weights=mass).cumsum()]

    surface = surface - main_effect(surface, mass)[:, None] - main_effect(surface.T, mass.T)
    centres = (surface[1:, 1:] + surface[1:, :-1] + surface[:-1, 1:] + surface[:-1, :-1]) / 4
    return surface - np.average(centres, weights=mass)


def _most_used(model: Fitted, dtype: str) -> list[str]:
    """Return the table's own feature of this type that the model uses most, if there is one."""
    real = model.world.X.drop(columns=["planted", "echo", "noise"]).select_dtypes(dtype)
    return list(model.shap[real.columns].std().loc[lambda size: size > 0].nlargest(1).index)


def _smooth(data: pd.DataFrame) -> np.ndarray:
    planted, noise, echo = (data[name].to_numpy() for name in ("planted", "noise", "echo"))
    return planted * (0.5 + noise + np.tanh(noise) * echo)


@check(runs=2)
def ale(t: Trial) -> None:
    """Labels are given an order, since otherwise the sample sets their chain and the target."""
    model, X = t.world.model, t.sample.X
    for name in (*_most_used(model, "float"), *_most_used(model, "category")):
        labels = X[name].dtype == "category"
        rows = X.assign(**{name: X[name].cat.as_ordered()}) if labels else X
        if labels and t.world.X[name].hasnans:
            continue
        table = t.call(sa.ale, model.booster, rows, name).table()
        truth = true_ale(model, name, X[name], table["value"])
        items = [f"{name} #{k}" for k in table.index]
        t.covers("ALE, labels" if labels else "ALE", items, table[_BAND], truth)


@check()
def ale_pair(t: Trial) -> None:
    rows = t.sample.X[["planted", "noise", "echo"]]
    table = t.call(sa.ale, _smooth, rows, ("planted", "noise")).table()
    edges = (table[side].unique() for side in ("value_a", "value_b"))
    t.covers(
        "ALE, pair", table.index, table[_BAND], true_pair_ale(t.world, _smooth, *edges).ravel()
    )


@check()
def ale_residualized(t: Trial) -> None:
    """The model is linear in `planted`, whose true residual is independent of the slope."""
    table = t.call(sa.ale, _smooth, t.sample.X, "planted", residualize=True).table()
    slope = t.world.average(_smooth(t.world.X.assign(planted=1.0)))
    t.covers("ALE, residualized", table.index, table[_BAND], slope * table["value"])


@check()
def dependence(t: Trial) -> None:
    world, model = t.world, t.world.model
    for name in _most_used(model, "float"):
        grid = np.unique(world.X[name].quantile([0.05, 0.3, 0.7, 0.95], interpolation="lower"))
        plain, centred = (
            t.call(
                sa.partial_dependence, model.booster, t.sample.X, name, grid=grid, centered=c
            ).table()
            for c in (False, True)
        )
        truth = np.array([world.average(model.predict(**{name: v})) for v in plain["value"]])
        t.covers("dependence", plain.index, plain[_BAND], truth)
        t.covers("dependence, centred", plain.index[1:], centred[_BAND][1:], truth[1:] - truth[0])
    rows = t.sample.X[["planted", "noise", "echo"]]
    table = t.call(sa.partial_dependence, _smooth, rows, ("planted", "noise"), grid=3).table()
    truth = [
        world.average(_smooth(world.X.assign(planted=a, noise=b)))
        for a, b in zip(table["value_a"], table["value_b"], strict=True)
    ]
    t.covers("dependence, pair", table.index, table[_BAND], truth)
