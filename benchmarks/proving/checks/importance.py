"""Importance and its ranks, against the mean |SHAP|^p of the whole population."""

import numpy as np
import pandas as pd
from scipy import stats

import shapaudit as sa
from benchmarks.proving.natures import Products, score
from benchmarks.proving.trials import Trial, check


def record_importance(t: Trial, claim: str, found, shap: pd.DataFrame, p: int = 2) -> None:
    """Record all that an importance result says. Widths are of `size`, in the link's units."""
    theta = t.world.importance(shap, p).round(15)
    table = found.table().set_index("feature").loc[theta.index]
    size, null = theta ** (1 / p), theta == 0
    intervals = table.loc[~null, ["size", "size_lower", "size_upper"]]
    t.covers(claim, intervals.index, intervals, size[~null])
    if found.about == "population":
        t.tests(claim, table.index, table["p_value_nonzero"], null)
        t.alarms(f"{claim}: adjusted", "any", (table["p_value_adjusted"][null] < t.alpha).any())

    first, last = (theta.rank(ascending=False, method=ties) for ties in ("min", "max"))
    wrong = (table["rank_lower"] > last) | (table["rank_upper"] < first)
    order = found.orderings().query("higher in @theta.index and lower in @theta.index")
    true = theta[order["higher"]].to_numpy() > theta[order["lower"]].to_numpy()
    t.alarms(f"{claim}: ranks", "any", wrong.any() or (order["confirmed"] & ~true).any())
    settled = 1 - (table["rank_upper"] - table["rank_lower"]) / (len(found.table()) - 1)
    t.finds(f"{claim}: ranks", "pairs", settled.mean())

    pair, gap = found.compare(t.world.lead, "planted"), theta[t.world.lead] - theta["planted"]
    t.covers(f"{claim}: pair", "lead", [pair[k] for k in ("diff", "ci_lower", "ci_upper")], gap)

    said = found.material(t.world.threshold, scale="link").set_index("feature")["verdict"]
    said, right = said[theta.index], np.where(size > t.world.threshold, "material", "immaterial")
    t.alarms(f"{claim}: material", said.index, (said != right) & (said != "undecided"))
    t.finds(f"{claim}: material", said.index, said == right)


@check(runs=4)
def population_importance(t: Trial) -> None:
    found = t.call(sa.population_importance, t.sample.X, t.sample.y)
    record_importance(t, "population importance", found, t.world.shap)


@check()
def population_importance_p1(t: Trial) -> None:
    found = t.call(sa.population_importance, t.sample.X, t.sample.y, p=1)
    record_importance(t, "population importance, p=1", found, t.world.shap, p=1)


@check(runs=2)
def model_importance(t: Trial) -> None:
    model = t.world.model
    for p, claim in ((2, "model importance"), (1, "model importance, p=1")):
        found = t.call(sa.model_importance, model.booster, t.sample.X, p=p)
        record_importance(t, claim, found, model.shap, p)


@check(where=lambda world: world.dependence == "independent")
def sampled_shap(t: Trial) -> None:
    """A function of 14 columns, too many to enumerate. Only the product's own draws vary."""
    rows = t.sample.X[:500]
    z = np.column_stack([score(rows[name], t.sample.y[:500]) for name in rows])
    X = pd.DataFrame(np.hstack([z, np.cos(z)])[:, :14], columns=list("abcdefghijklmn"))
    triples = [list(t.rng.permutation(X.columns)[:3]) for _ in range(8)]

    def model(data: pd.DataFrame) -> pd.Series:
        return sum(data[a] * data[b] * data[c] for a, b, c in triples)

    exact = Products([{name: X[name].to_numpy() for name in names} for names in triples], len(X))
    truth = exact.shap(np.ones(len(X)))[:4].melt()
    found = t.call(sa.shap_values, model, X[:4], X, exposure=None)
    value, se = (
        pd.DataFrame(a, columns=X.columns)[truth["variable"].unique()]
        for a in (found.values, found.se)
    )
    value, reach = value.melt()["value"], se.melt()["value"] * stats.norm.isf(t.alpha / 2)
    cells = truth["variable"] + truth.groupby("variable").cumcount().astype(str)
    t.covers("sampled SHAP", cells, np.c_[value, value - reach, value + reach], truth["value"])
