"""A model fitted on what pandas reads from a file predicts the same in an audit of that file."""

import catboost
import glum
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost as xgb
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import shapaudit as sa
from shapaudit.auditing.subject import prepare

ROWS = 240
LABELS = [
    ["01", "02", "03", "10"],
    [" rent", "own", "own ", "other"],
    ["North", "NORTH", "north.", "East"],
    ["5%", "10%", "12.5%"],
    ["£0", "£100", "£1,000"],
    ["NA", "EU", "None", "null"],
    ["2024-01-31", "2023-06-15", "9999-12-31"],
    ["01/02/2024", "03/04/2024", "05/06/2024"],
    ["1.0", "2.0", "3.50"],
    ["TRUE", "false"],
    ["Yes", "No"],
    ["0", "1", "2", "3+"],
    [7, 3, 250],
    [0.5, 1.0, 2.0],
    [True, False],
    ["Köln", "Île", "北", "a,b", 'say "no"'],
    ["1234567890123456789", "1234567890123456780"],
    ["x", "?", "-", "n/a"],
]
NAMES = ["region", "driver age", " cover", "Größe", "a_b", "tenure"]


def awkward(rng):
    """Return a table with two numbers and three columns of awkward levels, and those three."""
    names = rng.permutation(NAMES).tolist()
    table = pd.DataFrame({names[0]: rng.normal(size=ROWS).round(3)})
    table[names[1]] = pd.Series(rng.integers(0, 50, ROWS)).mask(rng.random(ROWS) < 0.1)
    y = table[names[0]] + 0.1 * rng.normal(size=ROWS)
    for name, k in zip(names[2:5], rng.choice(len(LABELS), 3, replace=False), strict=True):
        codes = rng.integers(len(LABELS[k]), size=ROWS)
        blank = rng.random(ROWS) < rng.choice([0, 0, 0.1])
        table[name] = pd.Series(LABELS[k], dtype=object)[codes].mask(blank).to_numpy()
        y += rng.permutation(len(LABELS[k]))[codes] * ~blank
    return table.infer_objects()[rng.permutation(names[:5])].assign(y=y), names[2:5]


def through(kind, table, folder):
    """Write the table, and return the file and what pandas reads back."""
    path = folder / f"table.{kind}"
    write, read = {
        "csv": (table.to_csv, pd.read_csv),
        "xlsx": (table.to_excel, pd.read_excel),
        "parquet": (table.to_parquet, pd.read_parquet),
    }[kind]
    write(path, index=False)
    return path, read(path)


def as_text(X, labelled):
    return X.assign(**{name: X[name].astype(object).fillna("nan").map(str) for name in labelled})


def as_categories(X, labelled):
    return X.astype(dict.fromkeys(labelled, "category"))


def fit_lightgbm(X, y, labelled):
    X = as_categories(X, labelled)
    options = {"min_child_samples": 5, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
    model = lgb.LGBMRegressor(n_estimators=8, **options).fit(X, y)
    return model.booster_, model.predict(X)


def fit_bound_predict(X, y, labelled):
    booster, predicted = fit_lightgbm(X, y, labelled)
    return booster.predict, predicted


def fit_xgboost(X, y, labelled):
    # It takes only text and integers as levels.
    others = [name for name in labelled if X[name].dtype.kind != "i" and X[name].dtype != "str"]
    X = as_categories(as_text(X, others), labelled)
    model = xgb.XGBRegressor(n_estimators=6, enable_categorical=True, n_jobs=1).fit(X, y)
    return model, model.predict(X)


def fit_catboost(X, y, labelled):
    X = as_text(X, [n for n in labelled if X[n].dtype.kind == "f" or X[n].hasnans])
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(10, 0.5, 3, cat_features=labelled, **options).fit(X, y)
    return model, model.predict(X)


def fit_histogram(X, y, labelled):
    X = as_categories(X, labelled)
    model = HistGradientBoostingRegressor(max_iter=6, min_samples_leaf=5).fit(X, y)
    return model, model.predict(X)


def pipeline(encoder, last):
    def fit(X, y, labelled):
        first = make_column_transformer((encoder, labelled), remainder=SimpleImputer())
        model = make_pipeline(first, last).fit(X, y)
        return model, model.predict(X)

    return fit


def fit_statsmodels(X, y, labelled):
    terms = [f"C(Q({n!r}))" if n in labelled else f"Q({n!r})" for n in X if not X[n].hasnans]
    model = smf.ols("y ~ " + " + ".join(terms), X.assign(y=y)).fit()
    return model, model.predict(X)


def fit_glum(X, y, labelled):
    X = as_categories(X, labelled)[[n for n in X if n in labelled or not X[n].hasnans]]
    model = glum.GeneralizedLinearRegressor(alpha=0.01, cat_missing_method="zero").fit(X, y)
    return model, model.predict(X)


LIBRARIES = {
    "lightgbm": fit_lightgbm,
    "bound predict": fit_bound_predict,
    "xgboost": fit_xgboost,
    "catboost": fit_catboost,
    "histogram": fit_histogram,
    "linear": pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()),
    "forest": pipeline(OrdinalEncoder(), RandomForestRegressor(3, random_state=0)),
    "called": pipeline(OneHotEncoder(handle_unknown="ignore"), KNeighborsRegressor(1)),
    "statsmodels": fit_statsmodels,
    "glum": fit_glum,
}


def in_audit(model, path):
    options = {"compare_model": None, "output": None, "allow_pickle": False, "read_options": {}}
    scored = prepare(path, {"target": "y", "held_out": None}, model=model, **options).model
    assert not scored.unknown.any()
    return scored.prediction


def from_read_table(model, path):
    X = sa.read_table(path, day_first=True, decimal=".").drop(columns="y")
    order = np.random.default_rng(0).permutation(len(X))[:20]
    values = sa.shap_values(model, X.iloc[order], X[:3], n_jobs=1)
    return order, values.values.sum(axis=1) + values.base_value


def refusals(seed, kind, folder):
    """Check every library on one table, and return the refusals."""
    table, labelled = awkward(np.random.default_rng(seed))
    path, read = through(kind, table, folder)
    found = []
    for name, fit in LIBRARIES.items():
        model, expected = fit(read.drop(columns="y"), read["y"], labelled)
        expected, where = np.asarray(expected), f"{name}, seed {seed}, {kind}"
        try:
            assert_allclose(in_audit(model, path), expected, 0, 1e-5, err_msg=where)
            rows, predicted = from_read_table(model, path)
            assert_allclose(predicted, expected[rows], 0, 1e-5, err_msg=where)
        except sa.InputError as error:
            found.append(f"{where}: {error}")
    return found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_predictions_are_the_models_own_and_refusals_are_rare(kind, tmp_path):
    seeds = range(5) if kind == "csv" else range(5, 8)
    refused = [each for seed in seeds for each in refusals(seed, kind, tmp_path)]
    assert len(refused) <= 0.15 * len(seeds) * len(LIBRARIES), "\n".join(refused)
