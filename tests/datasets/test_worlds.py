import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shapaudit as sa
from shapaudit.data.sample import as_sample
from shapaudit.datasets import Noise, Simulator, motor, retention
from shapaudit.regression.families import choose_family


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.7, 6.0, 45.0, 2500.0])
def test_poisson_draws_are_the_quantiles_of_the_rows_uniforms(rate):
    uniform = Noise(5000, np.random.default_rng(1)).uniform()
    counts = Noise(5000, np.random.default_rng(1)).poisson(rate)
    np.testing.assert_array_equal(counts, stats.poisson.ppf(uniform, rate))


@pytest.mark.parametrize("name", ["Sales calls", "Monthly usage", "Discount", "Product need"])
def test_an_intervention_changes_only_what_lies_downstream(name):
    natural, forced = retention(500, seed=3), retention(500, seed=3, do={name: 3})
    changed = {column for column in natural if not natural[column].equals(forced[column])}
    assert changed == ({name} | nx.descendants(retention.graph, name)) - set(retention.hidden)


def test_setting_a_variable_to_its_natural_values_changes_nothing():
    natural = retention(500, seed=1)
    forced = retention(500, seed=1, do={"Sales calls": natural["Sales calls"]})
    pd.testing.assert_frame_equal(natural, forced)
    assert not natural.equals(retention(500, seed=2))


def test_the_graph_is_what_the_equations_read():
    graph = retention.graph
    assert set(graph.pred["Ad spend"]) == {"Last upgrade", "Monthly usage"}
    assert {n for n, hidden in graph.nodes(data="hidden") if hidden} == set(retention.hidden)
    assert not set(retention.hidden) & set(retention(5))
    assert not list(motor.graph.succ["new_score"])


def test_the_worlds_have_their_stated_properties():
    assert retention(20_000)["Did renew"].mean() == pytest.approx(0.31, abs=0.015)
    data = motor(20_000)
    assert data["new_score"].corr(data["prior_claims"]) == pytest.approx(0.55, abs=0.02)
    assert choose_family(as_sample(data, "premium")).name == "gaussian"
    assert choose_family(as_sample(data, "claims", exposure="exposure")).name == "poisson"


def test_young_drivers_pay_a_surcharge_for_accidents():
    def premium(young, accidents):
        return motor(50, do={"young_driver": young, "prior_accidents": accidents})["premium"]

    surcharge = premium(1, 1) - premium(1, 0) - premium(0, 1) + premium(0, 0)
    np.testing.assert_allclose(surcharge, 150, atol=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: retention(10, do={"Price": 1}), "'Price' is not a variable"),
        (lambda: retention(0), "at least 1"),
        (lambda: retention(10, do={"Economy": [1, 2]}), "one value, or 10"),
        (lambda: Simulator({"a": lambda v, noise: v["b"]})(5), "not defined above"),
        (lambda: Simulator({"a": lambda v, noise: 1}, hidden=["u"]), "'u' is not a variable"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(sa.InputError, match=message):
        call()
