"""Simulated worlds whose true SHAP values have a closed form.

The true link(E[y | x]) is a sum of products of functions of single features.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from math import comb, prod

import numpy as np
import pandas as pd
from scipy import special


@dataclass
class Draw:
    X: pd.DataFrame
    terms: list[dict]
    """Each term maps features to their factors."""
    outcome: Callable
    """Draws y, given the sum of the terms."""
    options: dict = field(default_factory=dict)
    """Weights, exposure, offset and groups."""

    def y(self):
        return self.outcome(sum(prod(term.values()) for term in self.terms))

    def shap(self):
        """Return the true SHAP values against these rows, and each row's mass."""
        mass = (
            np.ones(len(self.X)) * self.options.get("weights", 1) * self.options.get("exposure", 1)
        )
        values = pd.DataFrame(0.0, self.X.index, self.X.columns)
        for term in self.terms:
            for feature in term:
                others = [name for name in term if name != feature]
                for size in range(len(term)):
                    for present in combinations(others, size):
                        gain = _worth(term, {*present, feature}, mass) - _worth(term, present, mass)
                        values[feature] += gain / (len(term) * comb(len(others), size))
        return values.to_numpy(), mass


def _worth(term, present, mass):
    absent = prod((term[name] for name in term if name not in present), start=np.ones(len(mass)))
    return prod(term[name] for name in present) * np.average(absent, weights=mass)


@dataclass(frozen=True)
class World:
    name: str
    family: str
    rows: int
    draw: Callable[[int, np.random.Generator], Draw]
    equal: tuple[str, str] | None = None
    """Two features that are equally important, by symmetry."""

    def truth(self, batches=8, rows=500_000):
        """Return theta for p = 1 and p = 2, from four million rows without noise."""
        found = []
        for batch in range(batches):
            draw = self.draw(rows, np.random.default_rng([1, batch]))
            values, mass = draw.shap()
            found.append([np.average(np.abs(values) ** p, 0, mass) for p in (1, 2)])
        thetas = pd.DataFrame(np.mean(found, axis=0), (1, 2), draw.X.columns)
        if self.equal:
            pair = list(self.equal)
            thetas[pair] = np.repeat(thetas[pair].to_numpy().mean(axis=1, keepdims=True), 2, axis=1)
        return thetas


def normals(rows, count, rng, correlation=0.0):
    """Return standard normal columns x0, x1, ..., each correlated with the one before."""
    z = rng.normal(size=(count, rows))
    for j in range(1, count):
        z[j] = correlation * z[j - 1] + np.sqrt(1 - correlation**2) * z[j]
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(z)})


def levels(rows, count, rng, skew=0.0):
    """Return level codes whose frequencies fall as rank^-skew, and the same as a column."""
    chance = np.arange(1, count + 1) ** -skew
    codes = rng.choice(count, rows, p=chance / chance.sum())
    return codes, pd.Categorical.from_codes(codes, [f"L{k}" for k in range(count)])


def level_effects(count, size):
    return size * np.random.default_rng(count).normal(size=count)


def columns(X):
    return [X[name].to_numpy() for name in X]


def chain(rows, rng):
    """Neighbours correlate 0.8, and features with no effect lie between those with one."""
    X = normals(rows, 8, rng, 0.8)
    x = columns(X)
    terms = [
        {"x1": 0.7 * np.tanh(x[1])},
        {"x6": 0.7 * np.tanh(x[6])},
        {"x3": 0.25 * x[3] ** 2},
        {"x4": 0.15 * x[4]},
    ]
    return Draw(X, terms, lambda eta: eta + rng.normal(size=rows))


def interactions(rows, rng):
    """A binary outcome with two-way and three-way interactions."""
    X = normals(rows, 4, rng, 0.3)
    for name in ("u", "v", "w"):
        X[name] = rng.random(rows)
    a, b, c, _, u, v, w = columns(X)
    terms = [
        {"x0": 0.5 * a},
        {"x0": 0.5 * (a > 0), "x1": b},
        {"x2": -0.4 * np.abs(c)},
        {"u": 1.5 * u, "v": v},
        {"x2": 0.8 * (c > 0), "x1": 1.0 * (b < 0.5), "w": w},
    ]
    return Draw(X, terms, lambda eta: 1.0 * (rng.random(rows) < special.expit(eta - 1.2)))


def categories(rows, rng):
    """Claim counts with 400 districts, 12 makes, 60 agents of no effect, and missing values."""
    X = normals(rows, 3, rng, 0.5)
    a, b, _ = columns(X)
    district, X["district"] = levels(rows, 400, rng, 0.5)
    make, X["make"] = levels(rows, 12, rng, 1.0)
    X["agent"] = levels(rows, 60, rng, 0.8)[1]
    X["garage"], X["alarm"] = rng.random((2, rows)) < 0.3
    unknown = rng.random(rows) < 0.15
    X["x1"] = np.where(unknown, np.nan, b)
    terms = [
        {"x0": 0.35 * np.maximum(a, -0.5)},
        {"x1": np.where(unknown, 0.3, -0.2 * b)},
        {"district": level_effects(400, 0.3)[district]},
        {"make": level_effects(12, 0.2)[make]},
        {"garage": -0.3 * X["garage"].to_numpy()},
        {"alarm": -0.3 * X["alarm"].to_numpy()},
    ]
    exposure = rng.uniform(0.1, 1, rows)
    return Draw(
        X, terms, lambda eta: rng.poisson(exposure * np.exp(eta - 0.7)), {"exposure": exposure}
    )


def severity(rows, rng):
    """Claim sizes with a Pareto tail of index 3: the variance is finite and the skewness is not."""
    X = normals(rows, 3, rng, 0.6)
    X["value"] = rng.lognormal(9.5, 0.6, rows)
    X["u"], X["v"] = rng.random((2, rows))
    a, _, c, value, u, v = columns(X)
    terms = [
        {"value": 0.5 * np.log(value)},
        {"x0": 0.2 * a},
        {"x2": 0.3 * (c > 0.3)},
        {"u": 0.5 * u},
        {"v": 0.5 * v},
    ]
    return Draw(X, terms, lambda eta: 20 * np.exp(eta) * rng.pareto(3, rows))


def pure_premium(rows, rng):
    """Claim amounts, mostly zero, with exposure and an offset that tracks a null feature."""
    X = normals(rows, 4, rng, 0.4)
    X["age"] = np.round(18 + 60 * rng.beta(2, 3, rows))
    X["u"], X["v"] = rng.integers(0, 5, (2, rows))
    a, _, c, d, age, u, v = columns(X)
    terms = [
        {"age": 1.2 * np.exp((18 - age) / 12)},
        {"x0": 0.3 * a},
        {"x2": 0.3 * np.sin(c)},
        {"u": 0.12 * u},
        {"v": 0.12 * v},
    ]
    exposure, offset = rng.uniform(0.3, 1, rows), 0.3 * d

    def amounts(eta):
        mean = np.exp(eta + offset)
        return rng.gamma(1.5 * rng.poisson(0.2 * exposure * mean**0.7), 800 * mean**0.3)

    return Draw(X, terms, amounts, {"exposure": exposure, "offset": offset})


def customers(rows, rng):
    """Weighted counts, four rows to a customer, who has a hidden risk and three fixed features."""
    groups = np.arange(rows) // 4
    X = normals(rows // 4, 3, rng, 0.5).take(groups).reset_index(drop=True)
    X["u"], X["v"], X["w"] = rng.normal(size=(3, rows))
    a, _, c, u, v, _ = columns(X)
    terms = [{"x0": 0.35 * a}, {"x2": 0.4 * (c < 0)}, {"u": 0.15 * u}, {"v": 0.15 * v}]
    hidden = rng.gamma(2, 0.5, rows // 4)[groups]
    options = {"groups": groups, "weights": rng.uniform(0.5, 2, rows)}
    return Draw(X, terms, lambda eta: rng.poisson(hidden * np.exp(eta - 0.5)), options)


def wide(rows, rng):
    """Forty features, 22 with effects of fading size, and noise from Student's t."""
    X = normals(rows, 40, rng, 0.5)
    x = columns(X)
    shapes = (np.positive, np.tanh, np.abs, np.sin)
    terms = [{f"x{2 * k}": 0.6 * 0.88**k * shapes[k % 4](x[2 * k])} for k in range(19)]
    terms += [{"x1": 0.25 * x[1], "x8": np.sign(x[8])}, {"x19": 0.1 * x[19]}, {"x39": 0.1 * x[39]}]
    return Draw(X, terms, lambda eta: eta + rng.standard_t(5, rows))


def tariff(rows, rng):
    """A price with almost no noise, from skewed features."""
    X = normals(rows, 3, rng, 0.7)
    X["miles"] = rng.gamma(3, 1, rows)
    X["u"], X["v"] = rng.random((2, rows))
    a, _, c, miles, u, v = columns(X)
    terms = [
        {"miles": 60 * np.sqrt(miles)},
        {"x0": 40 * special.expit(2 * a)},
        {"x2": 15 * (c > 0), "miles": np.minimum(miles, 4)},
        {"u": 50 * u**2},
        {"v": 50 * v**2},
    ]
    return Draw(X, terms, lambda eta: eta + 4 * rng.normal(size=rows))


def large(rows, rng):
    """Rare claims in a large portfolio."""
    u, v = rng.integers(0, 40, (2, rows))
    X = pd.DataFrame({"u": u, "v": v, "score": np.round(u + v + rng.normal(0, 12, rows))})
    terms = [{"u": np.exp(-u / 10)}, {"v": np.exp(-v / 10)}]
    exposure = rng.uniform(0.1, 1, rows)
    return Draw(
        X, terms, lambda eta: rng.poisson(exposure * np.exp(eta - 3)), {"exposure": exposure}
    )


def quotes(rows, rng):
    """Quoted prices with no noise at all. Licence years and density only track what is priced."""
    age = np.round(18 + 62 * rng.beta(2, 2.5, rows))
    X = pd.DataFrame({"age": age, "licence": np.round((age - 17) * rng.beta(6, 1.5, rows))})
    region, X["region"] = levels(rows, 9, rng, 0.6)
    X["density"] = np.exp(0.4 * region + rng.normal(size=rows))
    X["power"] = power = np.round(rng.lognormal(4.3 + 0.004 * age, 0.3))
    X["u"], X["v"] = u, v = rng.random((2, rows))
    terms = [
        {"age": 0.9 * np.exp((18 - age) / 9)},
        {"region": level_effects(9, 0.15)[region]},
        {"power": 0.4 * np.log(power)},
        {"age": 1.0 * (age < 30), "power": 0.3 * (power > 100)},
        {"region": 1.0 * (region > 4), "age": 0.004 * age},
        {"u": 0.2 * np.sqrt(u)},
        {"v": 0.2 * np.sqrt(v)},
    ]
    return Draw(X, terms, lambda eta: 80 * np.exp(eta))


def brokers(rows, rng):
    """Renewals through 30 brokers, each with its own level and its own sensitivity to price."""
    groups = rng.integers(0, 30, rows)
    X = normals(rows, 4, rng, 0.6)
    X["u"], X["v"] = rng.normal(size=(2, rows))
    a, b, c, _, u, v = columns(X)
    terms = [{"x0": 0.6 * a}, {"x2": 0.8 * np.tanh(c)}, {"u": 0.3 * u}, {"v": 0.3 * v}]
    level, first, second = rng.normal(size=(3, 30))[:, groups]
    noise = 0.5 * level + 0.15 * (first * a + second * b) + rng.normal(size=rows)
    return Draw(X, terms, lambda eta: eta + noise, {"groups": groups})


def houses(rows, rng):
    """Valuations with 3% noise. Rooms, distance and house type only track what is valued."""
    north, east = rng.normal(size=(2, rows))
    area = rng.lognormal(4.6 + 0.15 * north, 0.35)
    X = pd.DataFrame({"north": north, "east": east, "area": area})
    X["rooms"] = np.round(area / 25 + rng.normal(0, 0.7, rows)).clip(1)
    X["distance"] = np.hypot(north, east) * rng.lognormal(0, 0.25, rows)
    kind = np.digitize(np.log(area) + rng.normal(0, 0.3, rows), [4.2, 4.6, 5.0])
    X["kind"] = pd.Categorical.from_codes(kind, ["flat", "terrace", "semi", "detached"])
    X["u"], X["v"] = u, v = rng.integers(0, 4, (2, rows))
    terms = [
        {"area": 2.0 * area},
        {"north": 90 * np.exp(-(north**2)), "east": np.exp(-(east**2) / 2)},
        {"area": 0.5 * area, "east": np.tanh(east)},
        {"u": 8.0 * u},
        {"v": 8.0 * v},
    ]
    return Draw(X, terms, lambda eta: eta * rng.normal(1, 0.03, rows))


def lapses(rows, rng):
    """A binary outcome that is easy to predict, with sharp interactions and correlated nulls."""
    X = normals(rows, 6, rng, 0.7)
    X["u"], X["v"] = u, v = rng.exponential(size=(2, rows))
    a, _, c, _, e, _, _, _ = columns(X)
    terms = [
        {"x0": 1.5 * a},
        {"x2": 2.0 * (c > 0.4), "x4": np.sin(1.5 * e)},
        {"x0": 1.2 * (a < -0.3), "x2": np.abs(c), "x4": 1.0 * (e > 0)},
        {"u": 0.8 * np.log1p(u)},
        {"v": 0.8 * np.log1p(v)},
    ]
    return Draw(X, terms, lambda eta: 1.0 * (rng.random(rows) < special.expit(eta - 1.5)))


def fleet(rows, rng):
    """Claim counts in which one trade's risk grows with distance, and young drivers' with power."""
    X = normals(rows, 5, rng, 0.55)
    trade, X["trade"] = levels(rows, 25, rng, 0.7)
    X["km"] = km = rng.gamma(4, 0.25, rows) * (1 + 0.3 * (trade % 3 == 0))
    X["u"], X["v"] = u, v = rng.random((2, rows))
    age, _, power, _, value, *_ = columns(X)
    terms = [
        {"x0": 0.3 * np.maximum(-age, 0)},
        {"x0": special.expit(-3 * age - 2), "x2": 0.4 * np.tanh(power)},
        {"x4": 0.15 * value},
        {"trade": level_effects(25, 0.25)[trade]},
        {"trade": 1.0 * (trade < 2), "km": 0.4 * np.log(km)},
        {"km": 0.3 * np.log(km)},
        {"u": 0.3 * u},
        {"v": 0.3 * v},
    ]
    exposure = rng.uniform(0.2, 1, rows)
    return Draw(
        X, terms, lambda eta: rng.poisson(exposure * np.exp(eta - 1.3)), {"exposure": exposure}
    )


def spend(rows, rng):
    """Amounts with lognormal noise, smooth interactions, and five correlated null features."""
    X = normals(rows, 10, rng, 0.5)
    X["u"], X["v"] = u, v = rng.normal(size=(2, rows))
    x = columns(X)
    terms = [
        {"x0": 0.4 * x[0]},
        {"x0": 0.2 * np.tanh(x[0]), "x3": x[3]},
        {"x3": 0.2 * np.cos(x[3])},
        {"x5": 0.3 * np.maximum(x[5], 0), "x6": special.expit(2 * x[6])},
        {"x9": 0.1 * x[9] ** 2},
        {"u": 0.2 * np.tanh(u)},
        {"v": 0.2 * np.tanh(v)},
    ]
    return Draw(X, terms, lambda eta: 300 * np.exp(eta) * rng.lognormal(0, 0.8, rows))


def conversions(rows, rng):
    """Sales from quotes: 150 towns, a price effect that depends on the channel, and two proxies."""
    X = normals(rows, 4, rng, 0.6)
    town, X["town"] = levels(rows, 150, rng, 0.6)
    channel, X["channel"] = levels(rows, 4, rng, 0.5)
    X["u"], X["v"] = u, v = rng.random((2, rows))
    price, _, tenure, *_ = columns(X)
    terms = [
        {"x0": -0.7 * price},
        {"x0": -0.4 * np.tanh(price), "channel": 1.0 * (channel == 1)},
        {"channel": level_effects(4, 0.4)[channel]},
        {"x2": 0.5 * np.minimum(tenure, 0.5)},
        {"town": level_effects(150, 0.35)[town]},
        {"u": 0.7 * u},
        {"v": 0.7 * v},
    ]
    return Draw(X, terms, lambda eta: 1.0 * (rng.random(rows) < special.expit(eta - 2)))


def stays(rows, rng):
    """Nights in hospital, more varied than Poisson counts, with a curved effect and a product."""
    X = normals(rows, 7, rng, 0.45)
    X["u"], X["v"] = u, v = rng.integers(0, 3, (2, rows))
    x = columns(X)
    terms = [
        {"x0": 0.25 * x[0] + 0.06 * x[0] ** 2},
        {"x2": 0.35 * (x[2] > 0.8)},
        {"x2": 0.15 * np.clip(x[2], -2, 2), "x5": np.clip(x[5], -2, 2)},
        {"x4": -0.15 * np.abs(x[4])},
        {"u": 0.12 * u},
        {"v": 0.12 * v},
    ]
    return Draw(X, terms, lambda eta: rng.poisson(np.exp(eta + 0.5) * rng.gamma(3, 1 / 3, rows)))


def defaults(rows, rng):
    """Loan defaults: a strong score, 250 branches, a product that the score blunts, and proxies."""
    X = normals(rows, 5, rng, 0.5)
    branch, X["branch"] = levels(rows, 250, rng, 0.3)
    X["u"], X["v"] = u, v = rng.random((2, rows)) < 0.4
    score, _, debt, _, income, *_ = columns(X)
    terms = [
        {"x0": -1.0 * score},
        {"x2": 0.5 * np.maximum(debt, 0)},
        {"x0": special.expit(-2 * score), "x4": -0.5 * np.tanh(income)},
        {"branch": level_effects(250, 0.4)[branch]},
        {"u": 0.4 * u},
        {"v": 0.4 * v},
    ]
    return Draw(X, terms, lambda eta: 1.0 * (rng.random(rows) < special.expit(eta - 2.5)))


WORLDS = {
    world.name: world
    for world in (
        World("chain", "gaussian", 5_000, chain, ("x1", "x6")),
        World("interactions", "binomial", 20_000, interactions, ("u", "v")),
        World("categories", "poisson", 20_000, categories, ("garage", "alarm")),
        World("severity", "gamma", 10_000, severity, ("u", "v")),
        World("pure-premium", "tweedie", 20_000, pure_premium, ("u", "v")),
        World("customers", "poisson", 10_000, customers, ("u", "v")),
        World("tariff", "gaussian", 5_000, tariff, ("u", "v")),
        World("wide", "gaussian", 10_000, wide, ("x19", "x39")),
        World("large", "poisson", 200_000, large, ("u", "v")),
        World("quotes", "gamma", 20_000, quotes, ("u", "v")),
        World("brokers", "gaussian", 6_000, brokers, ("u", "v")),
        World("houses", "gaussian", 15_000, houses, ("u", "v")),
        World("lapses", "binomial", 30_000, lapses, ("u", "v")),
        World("fleet", "poisson", 40_000, fleet, ("u", "v")),
        World("spend", "gamma", 8_000, spend, ("u", "v")),
        World("conversions", "binomial", 25_000, conversions, ("u", "v")),
        World("stays", "poisson", 12_000, stays, ("u", "v")),
        World("defaults", "binomial", 30_000, defaults, ("u", "v")),
    )
}
