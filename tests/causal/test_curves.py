import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import shapaudit as sa
from shapaudit.causal.checks import check_causes, judge
from shapaudit.data.sample import as_sample
from shapaudit.datasets import Simulator, retention
from shapaudit.models.links import IDENTITY, RAW
from shapaudit.models.model import Model
from shapaudit.models.parts import Attribution
from shapaudit.regression.families import FAMILIES
from shapaudit.study import Study


def test_true_retention_effects_are_the_published_ones():
    found = sa.marginal_effects(retention, points=4).contrasts().set_index("feature")["effect"]
    published = {"Discount": 0.09, "Last upgrade": -0.92, "Economy": 0.5, "Interactions": 0.31}
    published |= {"Monthly usage": 0.24, "Sales calls": 0.78}
    assert found[list(published)].to_dict() == pytest.approx(published, abs=0.08)
    assert found[["Ad spend", "Bugs reported"]].abs().max() < 1e-12


@pytest.mark.parametrize("scale", ["identity", "log", "logit"])
def test_any_generator_gives_its_exact_curve_on_each_scale(scale):
    inverse = {"identity": np.asarray, "log": np.exp, "logit": expit}[scale]

    def generator(n, seed, do):
        x = np.broadcast_to(do.get("x", np.random.default_rng(seed).normal(size=n)), n)
        return {"x": x, "y": inverse(np.sin(x))}

    table = sa.marginal_effects(generator, 500, scale=scale).table()
    expected = np.sin(table["value"])
    assert len(table) == 20
    np.testing.assert_allclose(table["effect"], expected - table["weight"] @ expected, atol=1e-12)


def test_a_generator_that_ignores_do_is_refused():
    with pytest.raises(sa.InputError, match="ignores do"):
        sa.marginal_effects(lambda n, seed, do: retention(n, seed), 100)


def bent_world(family, labels=False):
    def dose(v, noise):
        push = np.cos(2 * v["x"]) + noise.normal()
        return np.array(["$a$", "b", "c"])[np.digitize(push, [-0.3, 0.7])] if labels else push

    def outcome(v, noise):
        shape = 0.6 * (v["t"] == "b") if labels else 0.5 * np.sin(1.2 * v["t"])
        eta = shape + np.cos(2 * v["x"]) + 0.5 * v["x"] - 0.5
        if family == "gaussian":
            return eta + noise.normal()
        return noise.poisson(np.exp(eta)) if family == "poisson" else noise.bernoulli(expit(eta))

    return Simulator({"x": lambda v, noise: noise.normal(), "t": dose, "y": outcome})


@pytest.mark.parametrize(
    ("family", "scale", "labels"),
    [
        ("gaussian", "identity", False),
        ("poisson", "log", False),
        ("poisson", "identity", False),
        ("binomial", "logit", False),
        ("binomial", "identity", True),
    ],
)
def test_the_estimated_curve_follows_the_true_one(family, scale, labels):
    world = bent_world(family, labels)
    found = sa.dose_response(world(6000), "t", "y", graph=world.graph, scale=scale, n_folds=3)
    table = found.table()
    means = np.array([world(20_000, 1, {"t": value})["y"].mean() for value in table["value"]])
    truth = means if scale == "identity" else FAMILIES[family].to_link(means)
    half = (table["upper"] - table["lower"]) / 2
    assert (np.abs(table["effect"] - truth + table["weight"] @ truth) < 2 * half).all()
    assert half.median() < np.ptp(truth) / 4
    found.plot().figure.canvas.draw()


def test_a_stray_treatment_value_does_not_bend_the_curve():
    x, noise, error = np.random.default_rng(0).normal(size=(3, 1500))
    data = pd.DataFrame({"x": x, "t": np.r_[1e9, (x + noise)[1:]], "y": 2 * x + noise + error})
    found = sa.dose_response(data, "t", "y", controls=["x"]).contrasts().iloc[0]
    assert found["effect"] == pytest.approx(found["high"] - found["low"], rel=0.1)


def test_rare_labels_are_pooled_and_drawn_at_their_ticks():
    rng = np.random.default_rng(0)
    t = np.array(["a"] * 200 + ["b"] * 200 + [f"rare{k}" for k in range(40)])
    data = pd.DataFrame({"t": t, "y": (t == "b") + rng.normal(size=440)})
    found = sa.dose_response(data, "t", "y", controls=[])
    assert list(found.table()["value"]) == ["a", "b", "(other)"]
    ax = Figure().subplots()
    ax.set_xticks([3, 7], ["b", "a"])
    found.overlay(ax, "t")
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [7, 3, np.nan])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("shap", "lower", "upper", "verdict"),
    [
        (1.0, 0.7, 1.2, "agrees"),
        (0.02, -0.05, 0.05, "agrees"),
        (1.0, -0.9, -0.3, "wrong sign"),
        (1.0, -0.2, 0.2, "spurious"),
        (1.0, 0.1, 0.3, "spurious"),
        (1.0, 2.5, 3.5, "understates"),
        (0.02, -0.9, -0.5, "understates"),
        (1.0, -0.5, 2.5, "cannot be checked"),
        (1.0, -0.8, 0.8, "cannot be checked"),
        (0.02, -0.5, 0.5, "cannot be checked"),
        (1.0, 0.01, 2.0, "cannot be checked"),
        (1.0, 0.5, 9.0, "cannot be checked"),
    ],
)
def test_a_verdict_needs_evidence(shap, lower, upper, verdict, sign):
    lower, upper = sorted([sign * lower, sign * upper])
    assert judge(sign * shap, (lower + upper) / 2, lower, upper, 0.1)[0] == verdict


def test_each_kind_of_feature_gets_its_verdict():
    def fresh(v, noise):
        return noise.normal()

    def outcome(v, noise):
        bent = 0.6 * v["bent"] ** 2
        return v["right"] + bent - v["wrong"] + v["missed"] + v["u"] + noise.normal()

    world = Simulator(
        dict.fromkeys(["right", "bent", "wrong", "missed", "u"], fresh)
        | {
            "proxy": lambda v, noise: v["right"] + noise.normal(),
            "copy": lambda v, noise: v["missed"] + 0.03 * noise.normal(),
            "confounded": lambda v, noise: v["u"] + noise.normal(),
            "y": outcome,
        },
        hidden=["u"],
    )
    data = world(3000).assign(stranger=np.arange(3000) % 7 / 7)
    sample = as_sample(data, "y")
    shap = sample.frame.assign(bent=0.6 * data["bent"] ** 2, missed=0.01 * data["missed"])

    def checked(link):
        study = Study(sample, Model(sample.features, {"y": ()}, link, "Made-up SHAP values"))
        return check_causes(study.knowing(shap=Attribution(shap.to_numpy())), world.graph)

    checks = checked(IDENTITY)
    table = checks.table().set_index("feature")
    assert table["verdict"].to_dict() == {
        "right": "agrees",
        "bent": "agrees",
        "wrong": "wrong sign",
        "missed": "understates",
        "proxy": "spurious",
        **dict.fromkeys(["copy", "confounded", "stranger"], "cannot be checked"),
    }
    assert abs(table.loc["bent", "effect"]) > 1
    assert "Overlap is weak" in table.loc["copy", "reason"]
    assert "not identified" in table.loc["confounded", "reason"]
    assert np.isnan(table.loc["confounded", "effect"])
    assert "confounded" not in checks.curves
    checks.plot().figure.canvas.draw()
    unscaled = checked(RAW)
    assert set(unscaled.table()["verdict"]) == {"cannot be checked"}
    unscaled.plot().figure.canvas.draw()


def test_the_band_of_a_probability_stays_between_zero_and_one():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"dose": rng.normal(size=1500)})
    data["y"] = 1 * (rng.random(1500) < 1 / (1 + np.exp(3.5 - 1.2 * data["dose"])))
    found = sa.dose_response(data, "dose", "y", controls=[], scale="identity")
    low, high = found.curve.bounds
    assert (-low, high - low) == pytest.approx((data["y"].mean(), 1), abs=0.005)
    assert found.curve.effect.lower.min() < low == found.table()["lower"].min()
    assert found.curve.has_trend
    assert not sa.dose_response(
        data.assign(y=rng.normal(size=1500)), "dose", "y", controls=[]
    ).curve.has_trend
