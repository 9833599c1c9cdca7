"""What the pack says is true, and what it must not say is absent."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import lightgbm as lgb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import shapaudit as sa
from shapaudit.auditing.reasons import Scale
from shapaudit.plots.verdicts import TIMES, plot_own_parts
from shapaudit.report.blocks import Figure

NAMES = ["a", "b", "c"]


def saved(audit, folder):
    """Return the JSON, the workbook's rows by sheet, and the page without its pictures."""
    for suffix in ("json", "xlsx", "html"):
        audit.save(folder / f"pack.{suffix}")
    book = {
        sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(folder / "pack.xlsx")
    }
    page = (folder / "pack.html").read_text(encoding="utf-8")
    return json.loads((folder / "pack.json").read_bytes()), book, page


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """Collect the text of each figure, in place of its picture."""
    from matplotlib.figure import Figure as Canvas
    from matplotlib.text import Text

    texts = []

    def picture(figure):
        figure.draw((canvas := Canvas()).add_subplot())
        texts.append(" ".join(text.get_text() for text in canvas.findobj(Text)))
        return ""

    monkeypatch.setattr(Figure, "picture", picture)
    return texts


def factors(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: (rng.random(rows) < 0.35) * 1 for name in NAMES}), rng


@pytest.mark.parametrize(
    ("effect", "words"),
    [(0, "1"), (0.004, "1.004"), (0.05, "1.051"), (0.5, "1.65"), (2, "7.4"), (5, "150")],
)
def test_a_log_effect_is_written_as_its_factor(effect, words):
    assert Scale("on the odds", True).amount(effect) == TIMES + words
    assert Scale("in cost", False).amount(effect) == f"{effect:g}"


@pytest.mark.parametrize("largest", [0.01, 0.4, 2, 60])
def test_the_axis_of_own_parts_is_marked_in_true_factors(largest):
    row = {
        "feature": "a",
        "verdict": "confirmed",
        "own": largest,
        "own_lower": 0,
        "own_upper": np.inf,
    }
    ax = plot_own_parts(pd.DataFrame([row]), 0.005, "", True)
    marks = [float(text.get_text().removeprefix(TIMES)) for text in ax.get_xticklabels()]
    assert len(marks) >= 3
    assert_allclose(np.exp(ax.get_xticks()), marks)


@pytest.mark.parametrize("family", ["poisson", "binomial", "gaussian"])
def test_pricing_from_the_pack_reproduces_the_model_and_the_outcome(family, tmp_path):
    X, rng = factors(4000)
    score = 0.9 * X.sum(axis=1) - 1.5
    # Each model is fitted to an outcome that is lower and flatter than the one audited.
    if family == "poisson":
        y, model = (
            rng.poisson(np.exp(score)),
            PoissonRegressor(alpha=0).fit(X, np.exp(score / 2) / 2),
        )
        to_link, to_mean, scaled, predicted = np.log, np.exp, np.log, model.predict(X)
    elif family == "binomial":
        y = (rng.random(len(X)) < expit(score)) * 1
        model = LogisticRegression().fit(X, (rng.random(len(X)) < expit(score / 2 - 1)) * 1)
        to_link, to_mean, scaled, predicted = logit, expit, np.log, model.predict_proba(X)[:, 1]
    else:
        y, model = rng.normal(score), LinearRegression().fit(X, score / 2 - 1)
        to_link = to_mean = scaled = np.asarray
        predicted = model.predict(X)
    pack, book, page = saved(sa.audit(X.assign(y=y), "y", model=model, n_jobs=1), tmp_path)
    rates = {row["column"]: row["base_rate"] for row in pack["tables"]["base_rates"]["rows"]}
    table = pd.DataFrame(pack["tables"]["relativities"]["rows"]).set_index(["feature", "level"])

    def price(column):
        parts = (scaled(table[column][name][X[name].astype(str)].to_numpy()) for name in NAMES)
        return to_mean(to_link(rates[column]) + sum(parts))

    assert_allclose(price("model_relativity"), predicted, rtol=1e-5)
    assert price("relativity").mean() == pytest.approx(np.mean(y), rel=1e-5)
    assert {row[0]: row[1] for row in book["Base rates"][4:]} == pytest.approx(rates)
    for column, owner in (("model_relativity", "model"), ("relativity", "outcome")):
        assert page.count(f"{rates[column]:.5g} for the {owner}&#39;s column") == len(NAMES)


def test_the_summary_gives_actual_over_expected_and_the_better_model():
    X, rng = factors(4000)
    y = rng.poisson(0.3 * np.exp(0.9 * X.sum(axis=1)))
    good, cheap = PoissonRegressor(alpha=0).fit(X, y), PoissonRegressor(alpha=0).fit(X, 0.8 * y)
    for model, other, words in ((cheap, good, "predicts worse"), (good, cheap, "predicts better")):
        audit = sa.audit(X, y, model=model, compare_model=other, held_out=True, n_jobs=1)
        findings = audit.summary().findings
        ratio = y.sum() / model.predict(X).sum()
        assert f"Actual over expected is {ratio:.3f}" in findings["Performance"]
        assert findings["Versions"].startswith(f"This model {words} than the other version")
    findings = sa.audit(X, y, model=good, held_out=True, n_jobs=1).summary().findings
    assert "shapaudit's learner" in findings["Performance"]


def test_positive_turns_the_effects_and_every_format_names_it(tmp_path):
    X, rng = factors(2000)
    X["status"] = np.where(rng.random(2000) < expit(2 * X["a"] - 1), "churned", "stayed")
    stayed, churned = (sa.audit(X, "status", positive=p, n_jobs=1) for p in (None, "churned"))
    odds = [found.relativities.table("a")["relativity"].iloc[1] for found in (stayed, churned)]
    assert odds == pytest.approx([np.exp(-2), np.exp(2)], rel=0.25)
    assert (stayed.positive, churned.shap.positive) == ("stayed", "churned")
    pack, book, page = saved(churned, tmp_path)
    assert pack["positive"] == "churned"
    assert "'churned' is coded 1" in pack["summary"]["scope"]
    assert "'churned' is coded 1" in book["Relativities"][1][0]
    assert "churned&#39; is coded 1" in page
    assert not re.search(r"\d% (of|on) (the odds|expected)", page)


def test_every_format_gives_the_share_of_levels_that_the_model_does_not_know(tmp_path):
    X, rng = factors(1000)
    X["area"] = pd.Categorical(rng.choice(["n", "s"], 1000))
    y = X["a"] + (X["area"] == "n") + rng.normal(size=1000)
    model = lgb.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, y)
    X["area"] = X["area"].cat.add_categories("w").mask(X.index < 25, "w")
    audit = sa.audit(X, y, model=sa.as_model(model, new_levels=True), compare_model=model, n_jobs=1)
    pack, book, page = saved(audit, tmp_path)
    assert pack["unknown_share"] == audit.shap.unknown_share == 0.025
    for text in (pack["summary"]["scope"], book["Relativities"][1][0], page):
        assert "2.5% of rows have a level that the model does not know" in text
    assert any("2.5% of rows" in caution for caution in pack["summary"]["cautions"])
    assert (
        "model=shapaudit.as_model(model, new_levels=True)" in pack["provenance"]["To run it again"]
    )


def test_rows_of_zero_exposure_are_counted_and_change_no_rate():
    X, rng = factors(1500)
    X["years"] = np.where(X.index < 30, 0, rng.uniform(0.5, 1, 1500))
    X["claims"] = np.where(X.index < 4, 2, rng.poisson(X["years"] * np.exp(X["a"] - 1)))
    model = PoissonRegressor(alpha=0).fit(X[NAMES], np.exp(X["a"] - 1))
    audit, without = (
        sa.audit(t, "claims", exposure="years", model=model, n_jobs=1) for t in (X, X[30:])
    )
    totals = audit.reconciliation.set_index("item")["value"]
    assert totals["Rows of zero exposure, which carry no weight"] == 30
    assert totals["Total of claims on rows of zero exposure"] == 8
    assert totals["Total of claims"] == X["claims"].sum()
    rate = X["claims"][30:].sum() / X["years"].sum()
    assert totals["Per unit of exposure, mean of claims"] == pytest.approx(rate)
    assert_allclose(audit.performance.table()["estimate"], without.performance.table()["estimate"])
    assert any("not zero in 4 of them" in text for text in audit.summary().cautions)


def test_one_refund_is_pointed_out_and_the_power_is_recorded(tmp_path):
    X, rng = factors(1500)
    cost = np.r_[-50, (rng.gamma(2, 500, 1500) * (rng.random(1500) < 0.2))[1:]]
    pack, _, page = saved(sa.audit(X, cost, family="tweedie:1.3", n_jobs=1), tmp_path)
    assert (pack["family"], pack["power"]) == ("tweedie", 1.3)
    assert any("suits the bulk" in remark for remark in pack["remarks"])
    assert "suits the bulk" in page


def test_a_reordered_outcome_is_aligned_or_refused():
    X, rng = factors(300)
    y = X["a"] + rng.normal(size=300)
    mixed = X.sample(frac=1, random_state=0)
    with pytest.raises(sa.InputError, match="`target` has the table's row labels in another order"):
        sa.audit(mixed, y)
    audit = sa.audit(mixed, y[::-1], n_jobs=1)
    assert_allclose(audit.roles.sample.y, y[mixed.index])


def test_no_input_is_replaced_and_no_folder_is_recorded(tmp_path, monkeypatch):
    (home := tmp_path / "jsmith").mkdir()
    monkeypatch.chdir(home)
    X, rng = factors(400)
    y = X["a"] + rng.normal(size=400)
    X.assign(y=y).to_excel("book.xlsx", index=False)
    lgb.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, y).booster_.save_model("model.json")
    Path("graph.html").write_text("a -> y")
    audit = sa.audit(
        "book.xlsx", "y", model=home / "model.json", graph=str(home / "graph.html"), n_jobs=1
    )
    before = {path: path.read_bytes() for path in home.iterdir()}
    monkeypatch.chdir(tmp_path)
    Path("soft.xlsx").symlink_to(home / "book.xlsx")
    Path("hard.json").hardlink_to(home / "model.json")
    for path in (*before, "soft.xlsx", "hard.json"):
        with pytest.raises(sa.InputError, match="one of the input files"):
            audit.save(path)
    assert {path: path.read_bytes() for path in home.iterdir()} == before
    assert "jsmith" not in str(saved(audit, tmp_path))
    assert "model='model.json'" in audit.provenance["To run it again"]


def test_every_option_that_changes_the_results_is_recorded():
    X, rng = factors(400)
    X = X.assign(
        y=rng.choice(["x", "z"], 400),
        g=X.index // 2,
        n=1,
        t=X.index,
        e=1.0,
        w=1.0,
        o=0.0,
        d=1,
        p=rng.integers(2, size=400),
    )
    model = LogisticRegression().fit(X[NAMES], X["y"])
    options = {"exposure": "e", "weights": "w", "offset": "o", "groups": "g", "positive": "z"}
    options |= {"model": model, "compare_model": model, "output": "z", "held_out": True}
    options |= {"features": NAMES, "drop": ["d"], "categorical": ["a"], "protected": ["p"]}
    options |= {
        "family": "binomial",
        "graph": "a -> y",
        "threshold": 0.1,
        "level": 0.975,
        "seed": 1,
    }
    options |= {"base_levels": {"a": 1}, "title": "T", "allow_pickle": True, "read_options": {}}
    options |= {"treatments": ["a"], "bands": 3}
    options |= {"feature_groups": {"all": NAMES}, "counts": "n", "time": "t"}
    call = sa.audit(X, "y", n_jobs=1, **options).provenance["To run it again"]
    rest = {"independent": True, "learner": LogisticRegression()}  # These rule out some above.
    call += sa.audit(X[NAMES], X["y"], **rest).provenance["To run it again"]
    wanted = set(inspect.signature(sa.audit).parameters) - {"command", "n_jobs", "progress"}
    assert set(re.findall(r"(\w+)=", call)) == wanted


@pytest.mark.parametrize("held_out", [None, True])
def test_no_person_or_thin_level_is_named_anywhere(tmp_path, drawn, held_out):
    rng, rows = np.random.default_rng(0), 1200
    X = pd.DataFrame(
        {"age": rng.integers(18, 80, rows), "job": rng.choice(["clerk", "nurse"], rows)}
    )
    X.loc[:5, "job"] = ["secret astronaut"] * 4 + ["secret bishop"] * 2
    X["job"] = X["job"].astype("category")
    y = X["age"] / 20 + (X["job"] == "nurse") + 9 * (X.index < 6) + rng.normal(size=rows)
    old, new = (
        lgb.LGBMRegressor(n_estimators=n, min_child_samples=2, verbose=-1).fit(X, y)
        for n in (5, 20)
    )
    table = X.assign(
        y=y,
        who=[f"Secret{k // 3} Person" for k in range(rows)],
        driver=[f"Secret {k // 30}" for k in range(rows)],
        contact=[f"secret{k % 12}@example.org" for k in range(rows)],
        broker="Secret Smith",
        faith=np.where(X.index < 3, "secret sect", rng.choice(["p", "q"], rows)),
    )
    options = {"protected": ["faith"], "graph": "job -> y\nage -> y", "held_out": held_out}
    audit = sa.audit(table, "y", model=new, compare_model=old, n_jobs=1, **options)
    assert set(audit.verdicts()["feature"]) == {"age", "job"}
    pack, book, page = saved(audit, tmp_path)
    assert [name for name, found in pack["tables"].items() if "secret" in str(found).lower()] == []
    assert [text for text in drawn if "secret" in text.lower()] == []
    assert "secret" not in f"{pack}{book}{page}".lower()
    assert "fewer than 10 rows are pooled" in page


def test_the_report_layer_needs_nothing_of_the_audit():
    modules = ", ".join(
        f"shapaudit.report.{name}" for name in ("save", "page", "workbook", "record")
    )
    code = f"import sys, {modules}; sys.exit(any('auditing' in name for name in sys.modules))"
    subprocess.run([sys.executable, "-c", code], check=True)
