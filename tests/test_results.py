"""What every result has in common."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import shapaudit as sa


@pytest.fixture(scope="module")
def churn():
    """`a` drives churn. Three rows in a hundred have a plan that the model never saw."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"])
    X["plan"] = pd.Categorical(rng.choice(["basic", "plus"], 800))
    y = np.where(rng.random(800) < 1 / (1 + np.exp(-1.5 * X["a"])), "churned", "stayed")
    model = LGBMClassifier(n_estimators=15, num_leaves=4, verbose=-1, n_jobs=1).fit(X, y)
    X["plan"] = X["plan"].cat.add_categories("trial").mask(X.index < 24, "trial")
    return model, X, pd.Series(y, name="status")


WITH_A_MODEL = {
    "model_importance": lambda m, X, y, **o: sa.model_importance(m, X, output=o["positive"]),
    "ale": lambda m, X, y, **o: sa.ale(m, X, "a", output=o["positive"]),
    "ale pair": lambda m, X, y, **o: sa.ale(m, X, ("a", "b"), output=o["positive"]),
    "ale_curves": lambda m, X, y, **o: sa.ale_curves(m, X, output=o["positive"])["a"],
    "dependence": lambda m, X, y, **o: sa.partial_dependence(m, X, "a", output=o["positive"]),
    "feature_effect": lambda m, X, y, **o: sa.feature_effect(m, X, "a", y, **o),
    "interactions": sa.interactions,
    "permutation_importance": sa.permutation_importance,
    "compare_versions": lambda m, X, y, **o: sa.compare_versions(m, m, X, y, **o),
    "relativities": lambda m, X, y, **o: sa.relativities(m, X, y=y, **o),
    "performance": sa.performance,
    "price_changes": lambda m, X, y, **o: sa.price_changes(m, m, X, y, **o),
    "proxies": lambda m, X, y, **o: sa.proxy_evidence(m, X.assign(g=X.b > 0.3), "g", y, **o),
}
WITHOUT = {
    "population_importance": sa.population_importance,
    "sample_size_check": lambda X, y, **o: sa.sample_size_check(X, y, shares=[0.5], **o),
    "redundancy": sa.redundancy,
    "outcome_curve": lambda X, y, **o: sa.outcome_curve(X, y, "a", **o),
    "causal_effect": lambda X, y, **o: sa.causal_effect(X.join(y), "a", y.name, controls=[], **o),
    "dose_response": lambda X, y, **o: sa.dose_response(X.join(y), "a", y.name, controls=[], **o),
}


@pytest.mark.parametrize("name", [*WITH_A_MODEL, *WITHOUT])
def test_a_result_and_its_plot_state_the_label_and_the_unknown_levels(churn, name):
    notes = "'churned' is coded 1."
    if name in WITHOUT:
        found = WITHOUT[name](*churn[1:], positive="churned")
    else:
        found = WITH_A_MODEL[name](*churn, positive="churned")
        notes += " 3% of rows have a level that the model does not know."
    assert notes in repr(found)
    assert notes in [text.get_text() for text in found.plot().texts]


def test_positive_sets_the_direction(churn):
    model, X, y = churn
    for label, sign in (("churned", 1), ("stayed", -1)):
        effect = sa.causal_effect(X.join(y), "a", "status", controls=[], positive=label)
        assert effect.lower < 1.5 * sign < effect.upper
        assert f"status = {label}" in effect.title
        table = sa.feature_effect(model, X, "a", y, positive=label).table()
        for _, part in table.groupby("method"):
            assert sign * part["value"].corr(part["effect"]) > 0.8


def test_streamed_rows_are_all_counted_for_unknown_levels(churn, tmp_path, monkeypatch):
    model, X, _ = churn
    X[::-1].to_parquet(tmp_path / "rows.parquet", index=False)
    monkeypatch.setattr("shapaudit.io.parquet.BATCH_CELLS", 600)
    for method in (sa.model_importance, sa.relativities, lambda *given: sa.ale(*given, "a")):
        assert method(model, tmp_path / "rows.parquet").unknown_share == 0.03


@pytest.mark.parametrize("loss", [roc_auc_score, r2_score, log_loss])
def test_a_score_passed_as_a_loss_does_not_reverse_the_ranking(churn, loss):
    found = sa.permutation_importance(*churn, loss=loss, repeats=1)
    first = found.table().iloc[0]
    assert first["feature"] == "a"
    assert first["lower"] > 0
    assert found.loss.startswith("minus") == (loss is not log_loss)


def test_bounded_measures_have_bounded_intervals():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=80)})
    y = X["a"] + 0.15 * rng.normal(size=80) > 0
    model = LogisticRegression(C=100).fit(X, y)
    table = sa.performance(model, X, y).table().set_index("metric")
    assert table.loc["auc", "estimate"] < 1
    assert_allclose(table.loc[["auc", "normalised gini"], "upper"], 1)

    def dearer(rows):
        return 100 + 30.0 * (rows["a"] == X["a"].max())

    shares = sa.price_changes(lambda rows: 100 + 0 * rows["a"], dearer, X).table()[2:]
    assert shares["estimate"].max() == 1 / 80
    assert shares["lower"].min() == 0


def test_a_level_called_missing_stays_apart_from_the_blanks():
    rng = np.random.default_rng(0)
    labels = rng.choice(np.array(["(missing)", "x", None], object), 600)
    X = pd.DataFrame({"a": rng.normal(size=600), "c": pd.Categorical(labels)})

    def model(rows):
        return rows["a"] * rows["c"].isna() + 2.0 * (rows["c"] == "(missing)")

    assert sa.ale(model, X, "c").table()["value"].is_unique
    assert sa.relativities(model, X).table("c")["level"].is_unique
    sa.ale(model, X, ("c", "a")).plot().figure.canvas.draw()


def test_rows_without_exposure_change_no_estimate():
    data = sa.datasets.motor(1500)[["age", "prior_claims", "claims", "exposure"]]
    idle = data[:40].assign(exposure=0.0, claims=3, age=200)
    both = pd.concat([data, idle], ignore_index=True)

    def model(rows):
        return 0.1 * np.exp(0.3 * rows["prior_claims"] - rows["age"] / 100)

    for method in (
        lambda d: sa.performance(model, d, "claims", exposure="exposure"),
        lambda d: sa.relativities(model, d.drop(columns="claims"), "exposure"),
        lambda d: sa.ale(model, d.drop(columns="claims"), "age", exposure="exposure", bins=5),
    ):
        pd.testing.assert_frame_equal(method(both).table(), method(data).table(), rtol=1e-6)
    for method in (sa.population_importance, sa.redundancy):
        assert method(both, "claims", exposure="exposure").table().notna().all().all()
    effect = sa.causal_effect(both, "prior_claims", "claims", controls=["age"], exposure="exposure")
    assert 0 < effect.se < 0.2
