"""The model sees the user's values, and levels that it does not know are counted or refused."""

import pickle

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVR
from tree_cases import read

import shapaudit as sa
from shapaudit.models.readers.tree_inputs import Levels

ROWS = 400


def book(levels, seed=0):
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(len(levels), size=ROWS), rng.normal(size=ROWS).round(3)
    X = pd.DataFrame({"x": x, "dept": pd.Series(levels)[codes].to_numpy()})
    return X, rng.permutation(len(levels))[codes] + x


def categories(X):
    return X.astype({"dept": "category"})


def light(X, y, kind=lgb.LGBMRegressor):
    return kind(n_estimators=10, min_data_per_group=5, verbose=-1, n_jobs=1).fit(categories(X), y)


def cat(X, y):
    options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return catboost.CatBoostRegressor(10, 0.5, 3, cat_features=["dept"], **options).fit(X, y)


def encoded(last):
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(
        make_column_transformer((encoder, ["dept"]), remainder="passthrough"), last
    )


def total(model, X, background=None):
    values = sa.shap_values(model, X, background, n_jobs=1)
    return values.values.sum(axis=1) + values.base_value


def saved(X, folder):
    X.to_csv(folder / "book.csv", index=False)
    return folder / "book.csv"


@pytest.mark.parametrize(
    "options", [{}, {"dtype": {"dept": str}}, {"dtype": {"dept": str}, "keep_default_na": False}]
)
@pytest.mark.parametrize("levels", [["01", "1", "02", "NA"], ["1.5", "1.50", "2", ""]], ids=str)
def test_each_way_of_reading_the_training_file_is_matched(tmp_path, levels, options):
    X, y = book(levels)
    path = saved(X, tmp_path)
    trained = pd.read_csv(path, **options)
    model = light(trained, y)
    assert_allclose(total(model, sa.read_table(path)), model.predict(categories(trained)), 1e-9)


@pytest.mark.parametrize("levels", [["North", "NORTH", "East "], ["5%", "10%"], ["01", "02", "10"]])
def test_a_model_trained_on_read_table_keeps_its_values(tmp_path, levels):
    X, y = book(levels)
    table = sa.read_table(saved(X, tmp_path))
    model = light(table, y)
    assert_allclose(total(model, table), model.predict(categories(table)), 1e-9)


def test_the_audit_of_a_file_shows_the_levels_that_the_model_tells_apart(tmp_path):
    X, y = book(["North", "NORTH", "East "])
    model = light(X, y)
    audit = sa.audit(saved(X.assign(y=y), tmp_path), "y", model=model, n_jobs=1)
    assert set(audit.roles.sample.table["dept"]) == {"North", "NORTH", "East "}
    predicted = audit.shap.values.sum(axis=1) + audit.shap.base_value
    assert_allclose(predicted, model.predict(categories(X)), 1e-9)


def test_a_background_from_a_file_is_spelled_as_the_model_needs(tmp_path):
    X, y = book(["North", "NORTH", "East"])
    model, table = light(X, y), sa.read_table(saved(X, tmp_path))
    values = sa.shap_values(model, table[:5], table[table["x"] > 0], n_jobs=1)
    assert values.base_value == pytest.approx(model.predict(categories(X)[X["x"] > 0]).mean())


def test_renumbered_rows_are_matched_by_value_unless_that_loses_a_difference(tmp_path):
    X, y = book(["£0", "£100", "£250"])
    model, kept = cat(X, y), X["x"] > 0
    rows = sa.read_table(saved(X, tmp_path))[kept].reset_index(drop=True)
    assert_allclose(total(model, rows), model.predict(X[kept]), 1e-9)
    X, y = book(["North", "NORTH", "East"])
    model, path = light(X, y), saved(X, tmp_path)
    with pytest.raises(sa.ModelError, match=r"text=\['dept'\]"):
        total(model, sa.read_table(path)[kept].reset_index(drop=True))
    rows = sa.read_table(path, text=["dept"])[kept].reset_index(drop=True)
    assert_allclose(total(model, rows), model.predict(categories(X)[kept]), 1e-9)


def test_a_column_that_was_edited_is_taken_as_it_now_is(tmp_path):
    X, y = book(["North", "NORTH", "East"])
    model, table = light(X, y), sa.read_table(saved(X, tmp_path))
    expected = model.predict(X.assign(dept=pd.Categorical(["East"] * ROWS)))
    assert_allclose(total(model, table.assign(dept="East")), expected, 1e-9)


def test_the_frame_is_unchanged_and_saves_no_cell_of_another_column(tmp_path):
    X, y = book(["North", "NORTH", "East"])
    table = sa.read_table(saved(X, tmp_path))
    total(light(X, y), table)
    assert table["dept"].nunique() == 2
    table[["x"]].to_parquet(tmp_path / "x.parquet")
    assert b"East" not in (tmp_path / "x.parquet").read_bytes() + pickle.dumps(table[["x"]])


def test_a_function_in_the_audit_of_a_file_gets_the_cells_that_it_tells_apart(tmp_path):
    X, y = book(["5%", "10%", "15%"])
    loadings = {"5%": 0.0, "10%": 1.0, "15%": 3.0}

    def tariff(rows):
        return rows["x"] + np.array([loadings.get(level, 0.0) for level in rows["dept"]])

    audit = sa.audit(saved(X.assign(y=y), tmp_path), "y", model=tariff, n_jobs=1)
    assert_allclose(audit.shap.values.sum(axis=1) + audit.shap.base_value, tariff(X), 0, 1e-9)


@pytest.mark.parametrize("scale", [1, 100])
def test_percentages_are_fractions_or_points_as_the_trees_show(tmp_path, scale):
    X, y = book([5, 10, 15])
    path = saved(X.assign(dept=X["dept"].astype(str) + "%", y=y), tmp_path)
    trained = X.assign(dept=X["dept"] / scale)
    model = RandomForestRegressor(3).fit(trained, y)
    assert_allclose(total(model, sa.read_table(path)[["x", "dept"]]), model.predict(trained), 1e-9)
    with pytest.raises(sa.ModelError, match=r"5% as 5 or as 0\.05"):
        sa.audit(path, "y", model=Ridge().fit(trained, y))


@pytest.mark.parametrize("fit", [light, cat])
@pytest.mark.parametrize("levels", [[1.0, 2.0, 3.5, np.nan], [True, False]], ids=str)
def test_values_that_training_turned_into_text(fit, levels):
    X, y = book(levels)
    text = X.assign(dept=X["dept"].astype(object).map(str))
    model = fit(text, y)
    assert_allclose(total(model, X), model.predict(categories(text)), 1e-9)


def test_a_stray_cell_among_a_models_numbers_is_pointed_at(tmp_path):
    X, y = book(["a", "b"])
    path = saved(X.astype(object).replace({X["x"][7]: "unknown"}).assign(y=y), tmp_path)
    for model in (light(X, y), cat(X, y)):
        with pytest.raises(sa.InputError, match="'x' has 'unknown' in data row 8"):
            sa.audit(path, "y", model=model)


@pytest.mark.parametrize("fit", [light, cat])
def test_an_input_of_lists_is_refused(fit):
    X, y = book(["a", "b"])
    with pytest.raises(sa.InputError, match=r"lists or records \('dept'"):
        total(fit(X, y), X.assign(dept=[["a"]] * ROWS))


def test_unsigned_levels():
    X, y = book(np.array([3, 200, 255], np.uint8))
    model = xgb.XGBRegressor(n_estimators=4, enable_categorical=True, n_jobs=1).fit(
        categories(X), y
    )
    assert_allclose(total(model, X), model.predict(categories(X)), 0, 1e-5)


def test_the_self_check_catches_a_wrong_coding_of_levels(monkeypatch):
    X, y = book(["a", "b", "c"])
    models = [light(X, y), HistGradientBoostingRegressor(max_iter=5).fit(categories(X), y)]
    models.append(xgb.XGBRegressor(n_estimators=3, enable_categorical=True).fit(categories(X), y))
    right = Levels.codes
    monkeypatch.setattr(Levels, "codes", lambda self, column: (right(self, column) + 1) % 3)
    for model in models:
        with pytest.raises(sa.ModelError, match="differs from its library"):
            total(model, X)


@pytest.mark.parametrize("model", [RandomForestRegressor(3, random_state=0), Ridge(1e3)], ids=str)
@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Duration("ms")], ids=str)
@pytest.mark.filterwarnings("ignore")
def test_polars_dates_are_the_numbers_that_the_library_took(model, kind):
    X, y = book([18_000, 18_400, 19_000])
    table = pl.from_pandas(X).with_columns(pl.col("dept").cast(kind))
    model.fit(table, y)
    assert_allclose(total(model, table), model.predict(table), 1e-6)


def test_dates_for_an_input_that_was_a_number_are_refused():
    X, y = book([737_000, 738_000])
    model = RandomForestRegressor(3).fit(X, y)
    with pytest.raises(sa.InputError, match="'dept' holds dates"):
        total(model, X.assign(dept=X["dept"].map(pd.Timestamp.fromordinal)))


KNOWING = {
    "lightgbm": light,
    "bound predict": lambda X, y: light(X, y).predict,
    "wrapper": lambda X, y: CalibratedClassifierCV(light(X, y > 1, lgb.LGBMClassifier), cv=2).fit(
        categories(X), y > 1
    ),
    "catboost": cat,
    "histogram": lambda X, y: HistGradientBoostingRegressor(max_iter=3).fit(categories(X), y),
    "linear pipeline": lambda X, y: encoded(Ridge()).fit(X, y),
    "tree pipeline": lambda X, y: encoded(RandomForestRegressor(2)).fit(X, y),
    "called pipeline": lambda X, y: encoded(SVR()).fit(X, y),
    "pipeline into lightgbm": lambda X, y: make_pipeline(FunctionTransformer(), light(X, y)).fit(
        categories(X), y
    ),
}


@pytest.mark.parametrize("fit", KNOWING.values(), ids=KNOWING)
def test_a_few_new_levels_are_counted_and_a_mismatch_is_refused(fit):
    X, y = book(["north", "south", "east", "west"])
    model, new = fit(X, y), np.arange(ROWS) % 25 == 0
    later = categories(X.assign(dept=X["dept"].mask(new, "moon"), unused=1.0))
    assert_array_equal(read(model, later).on(later).unknown, new)
    assert sa.shap_values(model, later[:50], later[:2], n_jobs=1).unknown_share == 0.04
    coded = categories(X.assign(dept=X["dept"].str[0]))
    with pytest.raises(sa.ModelError, match=r"'dept' has levels .* in 400 of 400 rows"):
        read(model, coded)
    assert read(sa.as_model(model, new_levels=True), coded).on(coded).unknown.all()


def test_one_respelled_level_is_a_mismatch():
    X, y = book([f"level {letter}" for letter in "abcdefghij"])
    with pytest.raises(sa.ModelError, match="knows 'Level A' as 'level a'"):
        read(light(X, y), X.replace("level a", "Level A"))


def test_both_levels_of_a_catboost_flag_cannot_be_new():
    X, y = book(["Yes", "No"])
    with pytest.raises(sa.ModelError, match="400 of 400 rows"):
        read(cat(X, y), X.assign(dept=X["dept"].str[0]))


def test_a_formula_knows_its_levels():
    X, y = book(["a", "b", "c"])
    model = smf.ols("y ~ x + C(dept, Treatment('b'))", X.assign(y=y)).fit()
    assert read(model, X).levels["dept"].listed() == ["a", "b", "c"]


def test_labels_for_a_model_that_knows_only_codes_are_asked_for(tmp_path):
    X, y = book([0, 1, 2])
    rows = xgb.DMatrix(X, y, feature_types=["q", "c"], enable_categorical=True)
    model, order = xgb.train({"nthread": 1}, rows, 5), ["low", "mid", "high"]
    path = saved(X.assign(dept=np.array(order)[X["dept"]]), tmp_path)
    with pytest.raises(sa.ModelError, match="only by their codes"):
        total(model, sa.read_table(path))
    with pytest.raises(sa.ModelError, match="only by their codes"):
        total(model, X.assign(dept=X["dept"] + 1))
    for each, expected in [(model, model.predict(rows)), (Ridge().fit(X, y), None)]:
        found = total(sa.as_model(each, levels={"dept": order}), sa.read_table(path))
        assert_allclose(found, each.predict(X) if expected is None else expected, 0, 1e-5)


@pytest.mark.parametrize("kind", [object, "str", "float", "category"])
def test_columns_of_nulls(kind):
    X, y = book(["a", "b", "c"])
    nulls = pd.Series([None] * ROWS, dtype=kind)
    extreme = xgb.XGBRegressor(n_estimators=3, enable_categorical=True).fit(categories(X), y)
    for model in (light(X, y), extreme):
        for name in X:
            expected = model.predict(
                categories(X).assign(**{name: lambda t, n=name: t[n].mask(y == y)})
            )
            assert_allclose(total(model, X.assign(**{name: nulls})), expected, 0, 1e-5)
