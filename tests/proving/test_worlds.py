"""The proving ground's truths are what they claim to be, and its records lose nothing."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shapaudit as sa
from benchmarks.proving import summary, tables, trials
from benchmarks.proving.__main__ import main
from benchmarks.proving.checks.bands import members
from benchmarks.proving.dependence import DEPENDENCE, Layout
from benchmarks.proving.natures import NATURES, Products
from benchmarks.proving.outcomes import FAMILIES, Outcome
from benchmarks.proving.runs import prove
from benchmarks.proving.worlds import CHOICES, Recipe, World, recipes

SMALL = Recipe("test", "concrete", "additive", "gaussian", "moderate", "independent", "no", 500)


def test_shap_values_of_products_equal_the_mean_over_orders_and_background_rows():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 7))
    nature = Products([{"a": a}, {"a": np.exp(1j * a), "b": np.exp(2j * b), "c": c}], 7)
    mass, expected = rng.uniform(size=7), pd.DataFrame(0.0, range(7), list("abc"))
    for order in permutations("abc"):
        for k, name in enumerate(order):
            for at, share in enumerate(mass / mass.sum()):
                gain = nature.values(order[k + 1 :], at) - nature.values(order[k:], at)
                expected[name] += share * gain / 6
    assert_allclose(nature.shap(mass), expected, atol=1e-12)


@pytest.mark.parametrize("nature", NATURES)
def test_true_shap_values_add_up_to_the_true_mean_and_leave_nulls_out(nature):
    world = World(Recipe("test", "credit", nature, "poisson", "strong", "panel", "yes", 500))
    assert_allclose(world.shap.sum(axis=1), world.eta - world.average(world.eta), atol=1e-9)
    assert {"echo", "noise"} < set(world.nulls)
    assert_allclose(world.nature.values(world.nulls, at=3), world.nature.values())
    assert bool(world.nature.pairs()) == (nature != "additive")


@pytest.mark.parametrize("correlation", [0.0, 0.6])
@pytest.mark.parametrize("family", FAMILIES)
def test_outcomes_have_the_stated_mean_and_information(family, correlation):
    rng, outcome = np.random.default_rng(0), Outcome(family, "moderate")
    eta, exposure = np.full(200_000, -0.7), np.full(200_000, 3.0)
    rate = outcome.draw(eta, exposure, rng.normal(size=len(eta)), correlation, rng) / 3
    assert abs(rate.mean() - outcome.mean(-0.7)) < 4 * rate.std() / len(eta) ** 0.5
    slope = (outcome.mean(-0.699) - outcome.mean(-0.701)) / 0.002
    if not correlation:
        assert slope**2 / rate.var() == pytest.approx(3 * outcome.information(eta)[0], rel=0.03)


@pytest.mark.parametrize("dependence", DEPENDENCE)
def test_dependent_rows_are_still_uniform_draws_and_groups_are_independent(dependence):
    rng = np.random.default_rng(0)
    layout = Layout.of(dependence, 100_000, 5_000, rng)
    places, noise = layout.places(rng), layout.noise(rng)
    assert_allclose(np.quantile(places, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.025)
    assert noise.std() == pytest.approx(1, abs=0.02)
    same = np.diff(layout.groups) == 0
    for values in (places, noise):
        assert abs(np.corrcoef(values[1:][~same], values[:-1][~same])[0, 1]) < 0.06
        if dependence != "independent":
            assert np.corrcoef(values[1:][same], values[:-1][same])[0, 1] > 0.25


def test_a_bands_label_describes_the_rows_that_the_product_put_in_it():
    X = tables.load("credit").X.assign(share=lambda d: d.Amount / d.Age, y=lambda d: d.Age)
    table = sa.performance(lambda d: d.Age * 1.0, X, "y", n_jobs=1).by_factor()
    counted = [members(X[row.feature], row.level).sum() for row in table.itertuples()]
    assert counted == list(table["rows"])


def test_a_default_run_has_every_kind_of_world_and_the_sets_share_nothing():
    development, reporting = (pd.DataFrame(recipes(name, 0, 60)) for name in tables.SETS)
    for kind, choices in CHOICES.items():
        assert set(reporting[kind]) == set(choices)
    for column in ("seed", "table"):
        assert not set(development[column]) & set(reporting[column])


def test_refusals_crashes_and_missing_intervals_are_counted(monkeypatch):
    endings = iter([sa.InputError("Too few rows."), KeyError("lower")])

    def awkward(t):
        t.covers("claim", ["hit", "miss", "none"], [[1, 0, 2], [3, 2, 4], [np.nan] * 3], 1.0)
        if ending := next(endings, None):
            raise ending

    monkeypatch.setitem(trials.CHECKS, "awkward", trials.Check(awkward, 3, lambda world: True))
    records = prove(SMALL, ["awkward"])
    row = summary.summarise(records).iloc[0]
    assert list(row[["cases", "rate", "withheld", "refused"]]) == [6, 0.5, 3, 2]
    assert list(summary.endings(records).iloc[0][["ran", "refused", "crashed"]]) == [1, 1, 1]


def test_the_command_saves_records_that_a_later_run_can_be_compared_with(tmp_path, capsys):
    path = tmp_path / "old.parquet"
    words = "--worlds 1 --table concrete --rows 500 --dependence panel --checks"
    assert main([*words.split(), "model_importance", "--save", str(path)]) == 0
    again = ["ale", "model_importance", "--processes", "1", "--against", str(path)]
    assert main([*words.split(), *again]) == 0
    lines = capsys.readouterr().out.splitlines()
    compared = [line.split() for line in lines if line.startswith("model importance  ")][-1]
    assert compared[-6:-4] == ["1.00", "1.00"]  # The same widths, from another process.

    old = pd.read_parquet(path)
    new = old.assign(upper=2 * old["upper"] - old["lower"], seconds=3 * old["seconds"])
    table = summary.compare(old, new).query("measure == 'coverage'")
    assert_allclose(table[["width ratio", "time ratio"]], [[2, 3]] * len(table))
    assert (table["old"] == table["new"]).all()
