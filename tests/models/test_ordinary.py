"""Ordinary models, names and files that must not be refused or misread."""

import pickle

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
import xgboost as xgb
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from tree_cases import read

import shapaudit as sa

QUIET = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"])
y = (X["a"] + np.sin(2 * X["b"])).to_numpy()
BOOSTERS = [
    lgb.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
    xgb.XGBRegressor(n_estimators=5, n_jobs=1),
    catboost.CatBoostRegressor(5, depth=3, **QUIET),
]


def total(model, table, **options):
    values = sa.shap_values(model, table, table[:5], n_jobs=1, **options)
    return values.values.sum(axis=1) + values.base_value


@pytest.mark.parametrize("model", BOOSTERS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("names", [[2019, 2020, 2021], [0, 1, 2], [2, 0, 1]], ids=str)
def test_whole_number_names_are_matched_by_label(model, names):
    table = X.set_axis(names, axis=1)
    expected = model.fit(table, y).predict(table)
    assert_allclose(total(model, table[names[::-1]]), expected, 0, 1e-5)
    assert_allclose(total(model, table.to_numpy()), expected, 0, 1e-5)
    if 2019 in names:
        with pytest.raises(sa.ModelError, match="2021"):
            total(model, table.rename(columns={2021: 2022}))


@pytest.mark.parametrize("model", [*BOOSTERS[1:], Ridge()], ids=lambda model: type(model).__name__)
def test_tuple_names(model):
    table = X.set_axis(pd.MultiIndex.from_product([["p"], X.columns]), axis=1)
    assert_allclose(total(model.fit(table, y), table), model.predict(table), 0, 1e-5)


@pytest.mark.parametrize("names", [[2019, 2020, 2021, 7], [("p", k) for k in "abcy"]], ids=str)
def test_an_audit_takes_such_names_in_its_options(names):
    table = X.assign(y=y).set_axis(pd.Index(names), axis=1)
    audit = sa.audit(table, names[3], drop=names[2], n_jobs=1)
    assert audit.roles.sample.features == tuple(map(str, names[:2]))


@pytest.mark.parametrize("model", [BOOSTERS[0], Ridge()], ids=lambda model: type(model).__name__)
def test_names_in_another_case(model):
    assert_allclose(total(model.fit(X, y), X.rename(columns=str.upper)), model.predict(X))


def test_rankers():
    grade, query = np.digitize(y, [-1, 0, 1]), np.arange(300) // 10
    for model in (
        catboost.CatBoostRanker(5, depth=3, **QUIET).fit(X, grade, group_id=query),
        lgb.LGBMRanker(n_estimators=5, verbose=-1).fit(X, grade, group=[10] * 30),
        xgb.XGBRanker(n_estimators=5).fit(X, grade, qid=query),
    ):
        assert_allclose(total(model, X), model.predict(X), 0, 1e-5)


@pytest.mark.parametrize("objective", ["regression", "poisson", "binary"])
def test_the_models_of_cross_validation_are_averaged(objective):
    settings = {"objective": objective, "num_threads": 1, "verbose": -1}
    found = lgb.cv(settings, lgb.Dataset(X, y > 0), 4, nfold=3, return_cvbooster=True)
    model = found["cvbooster"]
    assert_allclose(total(model, X[:20]), np.mean(model.predict(X[:20]), axis=0))


def test_names_with_spaces_inside_a_wrapper_and_a_bound_method():
    table = X.rename(columns={"a": "driver age"})
    inner = lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(table, y > 0)
    model = CalibratedClassifierCV(inner, cv=2).fit(table, y > 0)
    assert_allclose(total(model, table[:20]), model.predict_proba(table[:20])[:, 1])
    for method in (inner.predict_proba, inner.booster_.predict):
        assert_allclose(total(method, table.iloc[:20, ::-1]), inner.predict_proba(table[:20])[:, 1])


def test_a_catboost_regressors_predict_method():
    model = BOOSTERS[2].fit(X, y)
    assert_allclose(total(model.predict, X[:20]), model.predict(X[:20]))


@pytest.mark.parametrize("loss", ["RMSPE", "RMSEWithUncertainty"])
def test_objectives_that_predict_a_mean(loss):
    model = catboost.CatBoostRegressor(10, loss_function=loss, **QUIET).fit(X, y + 10)
    found = read(model, X, y=y + 10)
    first = found.select(0)
    assert_allclose(first.mean(first.on(X).prediction), model.predict(X).reshape(300, -1)[:, 0])
    assert len(found.outputs) == 1 or found.select(1).link.inverse is None


def test_a_text_pipeline():
    notes = pd.Series([" ".join(rng.choice(["leak", "fire", "hail"], 2)) for _ in y], name="note")
    for last in (LogisticRegression(), DecisionTreeRegressor()):
        model = make_pipeline(TfidfVectorizer(), last).fit(notes, notes.str.contains("fire"))
        expected = getattr(model, "decision_function", model.predict)(notes)
        assert_allclose(total(model, notes.to_frame()), expected, 0, 1e-9)


def test_statsmodels_saved_without_its_data(tmp_path):
    fitted = sm.GLM(np.exp(y), sm.add_constant(X), family=sm.families.Poisson()).fit()
    expected = np.log(fitted.predict(sm.add_constant(X)))
    fitted.save(tmp_path / "m.pkl", remove_data=True)
    assert_allclose(total(sa.load_model(tmp_path / "m.pkl", allow_pickle=True), X), expected)


@pytest.mark.parametrize("start", [b"binf", b""])
def test_an_old_xgboost_binary_is_named_as_one(tmp_path, start):
    header = np.float32(0.5).tobytes() + bytes(132) + np.int64(10).tobytes()
    (tmp_path / "m.bin").write_bytes(start + header + b"reg:linear" + bytes(200))
    with pytest.raises(sa.ModelError, match="old binary format"):
        sa.load_model(tmp_path / "m.bin")


@pytest.mark.filterwarnings("ignore")
def test_a_pickle_of_another_version_is_named_as_one(tmp_path, monkeypatch):
    model, path = DecisionTreeRegressor(max_depth=2).fit(X, y), tmp_path / "m.pkl"
    path.write_bytes(pickle.dumps(model, 2).replace(b"tree._classes", b"tree.tree"))
    with pytest.raises(sa.ModelError, match=r"other versions .*sklearn\.tree\.tree"):
        sa.load_model(path, allow_pickle=True)
    del model.criterion
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.0.2")
        path.write_bytes(pickle.dumps(model))
    with pytest.raises(sa.ModelError, match=r"scikit-learn 1\.0\.2 saved it"):
        sa.shap_values(sa.load_model(path, allow_pickle=True), X)
