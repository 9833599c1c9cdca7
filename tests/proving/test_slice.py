"""A slice of the proving ground, with bounds on coverage, width, false alarms and power.

The bounds leave room for the simulation error of three worlds, so they catch only a gross fault.
"""

from dataclasses import replace

import pandas as pd
import pytest

from benchmarks.proving import summary, trials
from benchmarks.proving.checks import CHECKS
from benchmarks.proving.runs import prove
from benchmarks.proving.worlds import Recipe, World

EVERY_CHECK = Recipe(
    "a", "synthetic-plain", "additive", "gaussian", "strong", "clustered", "no", 2000
)
COUNTS = Recipe("b", "credit", "additive", "poisson", "strong", "independent", "yes", 2000)
EVENTS = Recipe("c", "lending", "trees", "binomial", "moderate", "independent", "no", 2000)
# For each group of checks, the least share of true statements that must be made.
POWER = {
    ("population_importance", "population_importance_p1"): 0.38,
    ("model_importance", "versions_paired", "sampled_shap"): 0.85,
    ("verdicts", "permutation"): 0.5,
    ("ale", "ale_pair", "dependence", "interactions_of_a_true_model"): 0.0,
    ("relativities", "outcome_curve", "performance"): 0.45,
    ("causal_slope", "causal_doubly_robust", "dose_response"): 0.45,
}
# Intervals for the effect of one standardised column, in widths of the narrowest possible.
WIDEST = {
    ("population importance", "planted"): 2.5,
    ("own part", "planted"): 2.0,
    ("causal effect, slope", "dose"): 2.0,
}


def broken(records, least_power):
    """Name the bounds that are broken. Each claim of each run counts once, however many items."""
    cases = records.dropna(subset="hit")
    rates = (
        cases.groupby(["measure", "seed", "claim", "run"])["hit"].mean().groupby("measure").mean()
    )
    width = summary.width_over_needed(cases.query("measure == 'coverage'"))
    bounds = {
        "coverage": (rates["coverage"], 0.82, 1),
        "width": (width, 0, 2),
        "false alarms": (rates.get("false alarms", 0), 0, 0.2),
        "power": (rates.get("power", 0), least_power, 1),
    }
    return {name: value for name, (value, low, high) in bounds.items() if not low <= value <= high}


def test_intervals_cover_and_are_narrow_and_tests_keep_their_size_and_power():
    bounded = [name for names in POWER for name in names]
    plan = {EVERY_CHECK: list(CHECKS), COUNTS: bounded, EVENTS: bounded}
    records = pd.concat([prove(recipe, names) for recipe, names in plan.items()], ignore_index=True)
    assert set(records.query("measure == 'ran'")["check"]) == set(CHECKS)
    assert list(records.query("measure in ('refused', 'crashed')")["item"]) == []

    found = {
        names: broken(records.query("check in @names"), least) for names, least in POWER.items()
    }
    assert {names: faults for names, faults in found.items() if faults} == {}

    intervals = records.query("measure == 'coverage' and dependence == 'independent'")
    narrowest = intervals["seed"].map(
        {r.seed: 3.92 * World(r).resolution for r in (COUNTS, EVENTS)}
    )
    widths = (intervals["upper"] - intervals["lower"]) / narrowest
    widths = widths.groupby([intervals["claim"], intervals["item"]]).median()
    assert {key: widths[key] for key, most in WIDEST.items() if not widths[key] < most} == {}


@pytest.mark.parametrize(("given", "faults"), [(0.5, {"coverage"}), (1 - 1e-12, {"width"})])
def test_the_bounds_catch_intervals_that_are_too_narrow_or_too_wide(given, faults, monkeypatch):
    call = trials.Trial.call
    monkeypatch.setattr(
        trials.Trial, "call", lambda *a, **options: call(*a, level=given, **options)
    )
    records = prove(replace(COUNTS, rows=500), ["model_importance"], rounds=3)
    assert faults <= set(broken(records, 0.0))
