from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import shapaudit as sa
from shapaudit.auditing.demo import run_demo


@pytest.fixture(scope="module")
def book():
    rng, rows = np.random.default_rng(1), 4000
    book = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["strong", "hidden gem", "idle"])
    book["years"] = rng.uniform(0.2, 1, rows)
    rate = np.exp(0.6 * book["strong"] + 0.4 * book["hidden gem"])
    return book.assign(claims=rng.poisson(book["years"] * rate))


def glm(book, columns):
    rate = book["claims"] / book["years"]
    return PoissonRegressor(alpha=0).fit(book[columns], rate, sample_weight=book["years"])


def test_the_motor_demo_finds_the_proxy_and_says_why_the_methods_disagree():
    audit = run_demo("motor")
    factors = {factor.name: factor for factor in audit.factors}
    assert factors["new_score"].verdict == "proxy"
    assert factors["prior_claims"].verdict == "confirmed"
    assert any("which is more" in note for note in factors["new_score"].disagreements)
    assert audit.causal is None
    assert "nothing here says what changing" in audit.summary().findings["Causes"]


def test_the_retention_demo_refuses_the_confounded_effects():
    audit = run_demo("retention")
    verdicts = audit.causal.table().set_index("feature")["verdict"]
    assert set(verdicts[["Discount", "Bugs reported"]]) == {"cannot be checked"}
    assert verdicts["Economy"] == "agrees"
    assert {"causal", "true_effects"} <= audit.sheets().keys()


def test_a_column_that_the_model_lacks_is_missed_and_totals_reconcile(book):
    before = book.copy()
    audit = sa.audit(book, "claims", exposure="years", model=glm(book, ["strong"]))
    verdicts = dict(audit.verdicts()[["feature", "verdict"]].to_numpy())
    assert verdicts == {"strong": "confirmed", "hidden gem": "missed", "idle": "unused"}
    totals = audit.reconciliation.set_index("item")["value"]
    assert totals["Total exposure"] == pytest.approx(book["years"].sum())
    assert totals["Total that the model expects"] == pytest.approx(book["claims"].sum(), rel=1e-3)
    assert (audit.performance.basis, audit.benchmark.basis) == ("in-sample", "out-of-fold")
    assert_frame_equal(book, before)


def test_concurrent_audits_at_any_thread_count_give_the_same_numbers(book):
    def run(threads):
        return sa.audit(book[:1500], "claims", exposure="years", n_jobs=threads)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, (1, 3))
    for name, sheet in first.sheets().items():
        assert_frame_equal(sheet.table, second.sheets()[name].table, check_exact=True, obj=name)
    assert "exposure='years'" in first.provenance["To run it again"]


def test_a_model_of_totals_and_not_of_rates_draws_a_caution(book):
    totals = PoissonRegressor(alpha=0).fit(book[["strong"]], book["claims"])
    audit = sa.audit(book, "claims", exposure="years", model=totals)
    assert any("times what the model expects" in text for text in audit.summary().cautions)


def test_a_method_that_the_data_are_too_few_for_is_named_and_the_rest_are_done(book, tmp_path):
    audit = sa.audit(book[:40], "claims", exposure="years")
    assert audit.omitted
    assert "Not done" in audit.summary().cautions[-1]
    audit.save(tmp_path / "pack.html")
    assert "was not done" in (tmp_path / "pack.html").read_text(encoding="utf-8")


def test_a_model_that_takes_the_exposure_is_refused(book):
    with pytest.raises(sa.ModelError, match="'years' as an input"):
        sa.audit(book, "claims", exposure="years", model=glm(book, ["strong", "years"]))


def test_a_classifier_of_the_other_label_is_refused(book):
    table = book[["strong", "idle"]].assign(status=np.where(book["claims"] > 0, "claim", "no"))
    model = LogisticRegression().fit(table[["strong", "idle"]], table["status"] == "no")
    with pytest.raises(sa.ModelError, match="other label"):
        sa.audit(table, "status", model=model)


def test_a_base_level_that_does_not_exist_is_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr("shapaudit.learning.crossfit.cross_fit", None)
    data = sa.datasets.motor(300)[["age", "premium"]].assign(zone=["east", "west"] * 150)
    with pytest.raises(sa.InputError, match="north"):
        sa.audit(data, "premium", base_levels={"zone": "north"})


def test_options_about_a_model_need_one(book):
    with pytest.raises(sa.InputError, match="`held_out` is about your own model"):
        sa.audit(book, "claims", held_out=True)


@pytest.mark.parametrize("inputs", [["density", "age"], ["density", "flat", "age"]])
def test_a_column_that_the_model_never_reads_changes_nothing_about_the_others(inputs, tmp_path):
    rng, rows = np.random.default_rng(0), 2000
    zone = rng.integers(100, size=rows)
    data = pd.DataFrame({"density": rng.uniform(15, 300, 100)[zone], "zone": zone.astype(str)})
    data = data.assign(age=rng.integers(18, 76, rows), flat=data.density // 10)
    data["cost"] = rng.gamma(1, 500 * np.exp(0.003 * data.density + 0.4 * (data.age < 28)))

    def run(columns, **options):
        model = LGBMRegressor(objective="gamma", n_estimators=20, num_leaves=4, verbose=-1)
        model.fit(data.assign(flat=0.0)[columns], data.cost)
        return sa.audit(data, "cost", model=model, n_jobs=1, **options)

    wide, narrow = run(inputs), run(["density", "age"], drop=["zone", "flat"])
    assert list(wide.verdicts().verdict) == ["confirmed", "confirmed", "unused", "unused"]
    assert_frame_equal(wide.verdicts()[:2], narrow.verdicts())
    for name in ("population_importance", "relativities", "interactions"):
        assert_frame_equal(getattr(wide, name).table(), getattr(narrow, name).table(), obj=name)
    wide.save(tmp_path / "pack.html")


def test_a_feature_that_the_own_learner_all_but_drops_is_not_said_to_be_used():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 6))).add_prefix("x")
    audit = sa.audit(X, 3 * X.x0 + rng.normal(size=len(X)), n_jobs=1)
    use = audit.evidence.evidence().use
    slight = audit.verdicts()[use < audit.evidence.threshold / 10]
    assert set(slight.verdict) == {"unused"}
    assert slight.reason.str.contains("next to no use").any()


def test_a_learner_groups_bands_and_treatments_reach_every_method(book, tmp_path):
    data = book[:1000].assign(twin=book["strong"] > 0)
    audit = sa.audit(
        data,
        "claims",
        exposure="years",
        learner=PoissonRegressor(alpha=1e-4),
        feature_groups={"both": ["Strong", "twin"]},
        bands={"strong": [-1, 1]},
        graph=[("strong", "claims"), ("hidden gem", "claims")],
        treatments=["hidden gem"],
        n_jobs=1,
    )
    assert "PoissonRegressor" in audit.model
    for table in (audit.verdicts(), audit.population_importance.table(), audit.sample_size.table()):
        assert set(table["feature"]) == {"both", "hidden gem", "idle"}
    assert [factor.verdict for factor in audit.factors[:2]] == ["confirmed"] * 2
    assert len(audit.relativities.table("strong")) == 3
    assert list(audit.causal.table()["feature"]) == ["hidden gem"]
    audit.save(tmp_path / "pack.html")
    with pytest.raises(sa.InputError, match="Give `graph` too"):
        sa.audit(data, "claims", treatments=["idle"])
