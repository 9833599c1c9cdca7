"""The main job: a real CSV file, and a saved model that was trained through pandas."""

import os

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from shapaudit.auditing.result import Audit
from shapaudit.cli import app

ROWS = None if os.environ.get("SHAPAUDIT_ALL_ROWS") else 2500
RATING = ["coverage", "ageph", "sex", "bm", "power", "agec", "fuel", "use", "fleet", "postcode"]


def with_categories(X):
    return X.astype({name: "category" for name in X if X[name].dtype.kind not in "if"})


def train_lightgbm(X, y, margin, path):
    settings = {"objective": "binary" if margin is None else "poisson", "verbose": -1}
    X = with_categories(X)
    model = lgb.train(settings | {"num_leaves": 8}, lgb.Dataset(X, y, init_score=margin), 60)
    model.save_model(path)
    return model.predict(X, raw_score=True)


def train_xgboost(X, y, margin, path):
    X = with_categories(X)
    settings = {"objective": "binary:logistic" if margin is None else "count:poisson"}
    rows = xgb.DMatrix(X, y, base_margin=margin, enable_categorical=True)
    model = xgb.train(settings | {"max_depth": 3, "subsample": 0.8}, rows, 60)
    model.save_model(path)
    return model.predict(rows, output_margin=True) - (0 if margin is None else margin)


def train_catboost(X, y, margin, path):
    labelled = [name for name in X if X[name].dtype.kind not in "if"]
    settings = {"loss_function": "Logloss" if margin is None else "Poisson", "learning_rate": 0.2}
    settings |= {"iterations": 60, "depth": 4, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoost(settings).fit(catboost.Pool(X, y, labelled, baseline=margin))
    model.save_model(str(path))
    return model.predict(X, prediction_type="RawFormulaVal")


def report(monkeypatch, folder, *arguments):
    """Run the command, and return each row's prediction in the audit that it saves."""
    audits, save = [], Audit.save
    monkeypatch.setattr(Audit, "save", lambda self, *to: (audits.append(self), save(self, *to))[1])
    files = [folder / "data.csv", "--model", folder / "model.ubj", "--out", folder / "pack.json"]
    result = CliRunner().invoke(app, ["report", *map(str, files), *arguments])
    assert result.exit_code == 0, result.output
    assert audits[0].unknown_share == 0
    return audits[0].shap.values.sum(axis=1) + audits[0].shap.base_value


LIBRARIES = pytest.mark.parametrize("train", [train_lightgbm, train_xgboost, train_catboost])


@LIBRARIES
def test_belgian_claims(public_data, monkeypatch, tmp_path, train):
    policies = pd.read_parquet(public_data("beMTPL97.parquet"))
    policies.sample(ROWS or len(policies), random_state=0).to_csv(
        tmp_path / "data.csv", index=False
    )
    data = pd.read_csv(tmp_path / "data.csv")
    expected = train(
        data[RATING], data["nclaims"], np.log(data["expo"].to_numpy()), tmp_path / "model.ubj"
    )
    found = report(monkeypatch, tmp_path, "--target", "nclaims", "--exposure", "expo")
    assert_allclose(found, expected, 0, 1e-5)


@LIBRARIES
def test_telco_churn(public_data, monkeypatch, tmp_path, train):
    lines = public_data("telco_churn.csv").read_bytes().splitlines(keepends=True)
    (tmp_path / "data.csv").write_bytes(b"".join(lines[:ROWS]))
    data = pd.read_csv(tmp_path / "data.csv")
    data["TotalCharges"] = pd.to_numeric(data["TotalCharges"], errors="coerce")
    X = data.drop(columns=["customerID", "Churn"])
    expected = train(X, (data["Churn"] == "Yes") * 1, None, tmp_path / "model.ubj")
    assert_allclose(report(monkeypatch, tmp_path, "--target", "Churn"), expected, 0, 1e-5)
