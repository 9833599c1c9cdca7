"""How often verdicts are wrong or undecided: python benchmarks/verdicts.py [RUNS] [WORLD...]

The audited model is a LightGBM fitted on the very rows that are judged, so it uses every feature.
A feature counts as material if averaging it out of the true mean has a root mean square effect of
at least the default threshold. That is stricter than asking the same of its own part.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from common import show, simulate
from lightgbm import LGBMRegressor
from verdicts_worlds import WORLDS

import shapaudit as sa
from shapaudit.auditing.reasons import Scale, decide
from shapaudit.auditing.verdicts import default_threshold, weigh
from shapaudit.data.sample import as_sample
from shapaudit.learning.conditional import Conditionals
from shapaudit.learning.crossfit import cross_fit
from shapaudit.regression.families import FAMILIES
from shapaudit.runtime.threads import running


def run(name, seed):
    """Return one audit's verdicts beside the truth. It is `judge` less the supporting evidence."""
    rng = np.random.default_rng([seed, len(name)])
    world = WORLDS[name](rng)
    sample, family = as_sample(world.X, world.y, **world.options), FAMILIES[world.family]
    objective = {"gaussian": "l2", "binomial": "cross_entropy"}.get(family.name, family.name)
    model = LGBMRegressor(objective=objective, n_estimators=30, learning_rate=0.3, verbose=-1)
    model.set_params(n_jobs=1).fit(world.X, sample.response, sample_weight=sample.mass)
    with running(1):
        shap = sa.shap_values(model, world.X, weights=sample.mass).values
        crossfit = cross_fit(sample, family, seed=seed)
        threshold = default_threshold(crossfit)
        credit = dict(zip(sample.features, shap.T, strict=True))
        cases = weigh(credit, crossfit, Conditionals(sample, seed), threshold, seed=seed)
    effects = world.effects(rng)
    return [
        {
            "seed": seed,
            "feature": case.feature,
            "verdict": decide(case, threshold, Scale.of(family, "y"), 0.95)[0],
            "null": effects[case.feature] == 0 or case.feature in world.repeats,
            "idle": effects[case.feature] == 0,
            "material": effects[case.feature] >= threshold,
        }
        for case in cases
    ]


def summarise(name, found):
    """Return error rates per audit, and the other shares per feature."""
    adds = found.verdict.isin(["confirmed", "missed"])
    cleared = found.verdict.isin(["proxy", "noise"])

    def per_audit(wrong):
        return wrong.groupby(found.seed).any().mean()

    return {
        "world": name,
        "audits": found.seed.nunique(),
        "audits confirming a null": per_audit(adds & found.null),
        "audits clearing a material feature": per_audit(cleared & found.material),
        "material confirmed": adds[found.material & ~found.null].mean(),
        "nulls cleared": cleared[found.idle].mean(),
        "shared": (found.verdict == "shared").mean(),
        "undecided": (found.verdict == "undecided").mean(),
    }


def study(runs=100, names=WORLDS):
    return [
        summarise(name, pd.concat(map(pd.DataFrame, simulate(partial(run, name), range(runs)))))
        for name in names
    ]


def main():
    show(study(int(sys.argv[1]) if sys.argv[1:] else 100, sys.argv[2:] or WORLDS))


if __name__ == "__main__":
    main()
