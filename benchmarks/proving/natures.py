"""Natures: functions fitted to a table's real outcome, whose SHAP values are known exactly."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from math import comb

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import shapaudit as sa

Factors = dict[str, np.ndarray]
"""Functions of single features, as their values on every row."""
Pairs = set[frozenset[str]]


def _product(arrays: Iterator[np.ndarray], rows: int) -> np.ndarray:
    return reduce(np.multiply, arrays, np.ones(rows))


@dataclass(frozen=True, eq=False)
class Products:
    """The real part of a sum of products of functions of single features."""

    terms: list[Factors]
    rows: int

    def values(self, fixed: Collection[str] = (), at: int = 0) -> np.ndarray:
        """Return the function on every row, with the `fixed` features taken from row `at`."""
        return sum(
            _product((f[at] if name in fixed else f for name, f in term.items()), self.rows).real
            for term in self.terms
        )

    def shap(self, mass: np.ndarray) -> pd.DataFrame:
        """Return interventional SHAP values against all rows, by Shapley's formula."""
        found: dict[str, np.ndarray] = {}
        for term in self.terms:
            count = len(term)
            for size in range(count + 1):
                for inside in combinations(term, size):
                    rest = _product((term[c] for c in term if c not in inside), self.rows)
                    own = _product((term[c] for c in inside), self.rows)
                    worth = (own * np.average(rest, weights=mass)).real / count
                    for name in term:
                        joins = name in inside
                        part = worth / comb(count - 1, size - joins)
                        found[name] = found.get(name, 0) + (part if joins else -part)
        return pd.DataFrame(found)

    def pairs(self) -> Pairs:
        """Return the pairs of features that interact."""
        return {frozenset(pair) for term in self.terms for pair in combinations(term, 2)}


@dataclass(frozen=True, eq=False)
class Trees:
    """Boosted trees, with the methods of `Products`."""

    booster: lightgbm.Booster
    X: pd.DataFrame

    def values(self, fixed: Collection[str] = (), at: int = 0) -> np.ndarray:
        donor = self.X.take(np.full(len(self.X), at)).reset_index(drop=True)
        X = self.X.assign(**{name: donor[name] for name in fixed if name in donor})
        return self.booster.predict(X, num_threads=1)

    def shap(self, mass: np.ndarray) -> pd.DataFrame:
        return tree_shap(self.booster, self.X, mass)

    def pairs(self) -> Pairs:
        def below(node: dict, path: frozenset[str]) -> Pairs:
            if "split_feature" not in node:
                return set(map(frozenset, combinations(path, 2)))
            path |= {self.X.columns[node["split_feature"]]}
            return below(node["left_child"], path) | below(node["right_child"], path)

        trees = self.booster.dump_model()["tree_info"]
        return set().union(*(below(tree["tree_structure"], frozenset()) for tree in trees))


def tree_shap(booster: lightgbm.Booster, X: pd.DataFrame, mass: np.ndarray) -> pd.DataFrame:
    """Return exact SHAP values, which the product's tests hold equal to enumeration."""
    values = sa.shap_values(booster, X, weights=mass, n_jobs=1).values
    return pd.DataFrame(values, columns=X.columns)


def boost(
    X: pd.DataFrame, y: np.ndarray, mass: np.ndarray | None = None, trees: int = 40, **options
) -> lightgbm.Booster:
    """Fit LightGBM on one thread, so that the same rows give the same trees."""
    fixed = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}
    return lightgbm.train(
        {"num_leaves": 8} | options | fixed, lightgbm.Dataset(X, y, weight=mass), trees
    )


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1.0)


def score(column: pd.Series, y: np.ndarray) -> np.ndarray:
    """Return a column as a smooth standard score; labels by their shrunken mean outcome."""
    if column.dtype == "category":
        codes = column.cat.codes.to_numpy().astype(int) + 1
        means = np.bincount(codes, y - y.mean()) / (np.bincount(codes) + len(y) / 300)
        return standardised(means[codes]).clip(-3, 3)
    spread = (column - column.median()).abs().mean() or 1.0
    return standardised(np.arcsinh((column - column.median()) / spread).fillna(0).to_numpy())


def _weights(columns: np.ndarray, y: np.ndarray) -> np.ndarray:
    return Ridge(alpha=len(y) / 200).fit(columns, y).coef_


def trees(X: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Trees:
    leaves = int(rng.choice([6, 10, 16]))
    options = {"learning_rate": 0.08, "num_leaves": leaves, "min_data_in_leaf": len(X) // 50}
    return Trees(boost(X, y, trees=60, **options), X)


def additive(X: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Products:
    def basis(column: pd.Series) -> np.ndarray:
        z = score(column, y)
        bumps = np.exp(-((z[:, None] - np.linspace(-1.5, 1.5, 4) - rng.uniform(-0.5, 0.5)) ** 2))
        return np.column_stack([z, bumps, column.isna()])

    bases = {name: basis(X[name]) for name in X}
    weights = _weights(np.hstack(list(bases.values())), y).reshape(len(bases), -1)
    terms = [{name: bases[name] @ w} for name, w in zip(bases, weights, strict=True)]
    return Products(terms, len(X))


def _finish(
    main: Products, candidates: list[Factors], y: np.ndarray, count: int, share: float
) -> Products:
    """Add the candidates that best fit what `main` leaves, at `share` of its spread or more."""
    fitted = main.values()
    units = np.column_stack([_product(iter(term.values()), len(y)).real for term in candidates])
    units -= units.mean(axis=0)
    fit = np.abs((y - fitted) @ units) / (units.std(axis=0) + 1e-9)
    best = np.argsort(-fit, kind="stable")[:count]
    weights = _weights(units[:, best], y - fitted)
    weights *= max(1.0, share * fitted.std() / (units[:, best] @ weights).std())
    terms = []
    for k, weight in zip(best, weights, strict=True):
        first = next(iter(candidates[k]))
        terms.append(candidates[k] | {first: weight * candidates[k][first]})
    return Products(main.terms + terms, len(y))


def products(X: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Products:
    z = {name: np.tanh(score(X[name], y) / 2) * 2 for name in X}
    chosen = [*combinations(z, 2), *(rng.choice(list(z), 3, replace=False) for _ in range(4))]
    candidates = [{str(name): z[name] for name in names} for names in chosen]
    return _finish(additive(X, y, rng), candidates, y, count=3, share=0.5)


def network(X: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Products:
    """Return a linear layer plus cosine units of three inputs, each a product of exponentials."""
    z = {name: score(X[name], y) for name in X}
    slopes = _weights(np.column_stack(list(z.values())), y)
    linear = [{name: slope * z[name]} for name, slope in zip(z, slopes, strict=True)]
    units = [
        {
            str(name): np.exp(1j * (rng.normal(0, 0.7) * z[name] + rng.uniform(0, 2 * np.pi)))
            for name in rng.choice(list(z), 3, replace=False)
        }
        for _ in range(30)
    ]
    return _finish(Products(linear, len(X)), units, y, count=8, share=0.7)


NATURES = {nature.__name__: nature for nature in (trees, additive, products, network)}
