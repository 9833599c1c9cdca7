"""Parquet data and Dask frames must give what the same table gives in memory."""

import json
import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from games import policies
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from pyarrow.parquet import read_schema
from sklearn.linear_model import LogisticRegression, Ridge

import shapaudit as sa
from shapaudit.data import tally
from shapaudit.io import parquet
from shapaudit.learning.default import DefaultLearner
from shapaudit.models.games import enumeration, sampling

X, y = policies(3000)
X = X.astype({"fuel": "category"}).assign(age=X["age"].mask(np.arange(3000) % 17 == 0))
# Sorted, so that no batch has every level or the whole range.
ORDER = X.sort_values(["region", "power"]).index
X, y = X.loc[ORDER].reset_index(drop=True), y[ORDER]
TABLE = X.assign(years=np.random.default_rng(0).uniform(0.1, 1, len(X)))
NUMBERS = TABLE[["power", "years"]]


@pytest.fixture(scope="module")
def model():
    return LGBMRegressor(objective="poisson", n_estimators=15, verbose=-1, n_jobs=1).fit(X, y)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 8 * 700)
    TABLE.to_parquet(tmp_path / "policies.parquet", row_group_size=1000)
    return tmp_path / "policies.parquet"


def cross_fitted():
    rows = X[["age", "power"]]
    return [
        sa.population_importance(rows, y, n_jobs=1).table(),
        sa.causal_effect(
            rows.assign(y=y), treatment="power", outcome="y", controls=["age"]
        ).table(),
    ]


@pytest.fixture(scope="class")
def without_a_cluster(model):
    return answers(model, TABLE), cross_fitted()


@pytest.fixture(scope="class")
def client(without_a_cluster):
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": 50}
    cluster = LocalCluster(host="127.0.0.1", dashboard_address=None, **options)
    with cluster, Client(cluster) as connected:
        yield connected


def answers(model, table):
    options = {"exposure": "years", "n_jobs": 1}
    return [
        sa.shap_values(model, table, **options).table(),
        sa.model_importance(model, table, **options).table(),
        sa.ale(model, table, "age", **options).table(),
        sa.ale(model, table, "region", **options).table(),
        sa.relativities(model, table, **options).table(),
    ]


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(mine, theirs, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("most_values", [1 << 16, 200])
def test_a_parquet_file_gives_the_answers_of_the_table(model, path, most_values, monkeypatch):
    monkeypatch.setattr(tally, "_MOST_VALUES", most_values)
    assert_same(answers(model, path), answers(model, TABLE))


def test_a_partitioned_data_set_and_a_dask_frame_do_too(model, path):
    TABLE.to_parquet(folder := path.parent / "set", partition_cols=["region"])
    assert_same(answers(model, folder), answers(model, pd.read_parquet(folder)))
    assert_same(answers(model, dd.from_pandas(TABLE, npartitions=4)), answers(model, TABLE))


def test_the_written_file_holds_the_values_in_row_order(model, path):
    out = path.with_name("shap.parquet")
    options = {"exposure": "years", "feature_groups": {"car": ["power", "fuel"]}}
    written = sa.shap_values(model, str(path), out=out, **options)
    expected = sa.shap_values(model, TABLE, **options)

    assert_same([pd.read_parquet(out)], [expected.table()])
    assert (written.path, written.rows, written.method) == (out, 3000, "exact")
    assert_allclose(written.table()["mean_abs"], expected.mean_abs())
    facts = json.loads(read_schema(out).metadata[b"shapaudit"])
    assert facts["base_value"] == written.base_value == pytest.approx(expected.base_value)
    assert len(written.plot().patches) == 3


def test_a_few_rows_can_be_explained_against_a_streamed_background(model, path):
    found = sa.shap_values(model, TABLE[:5], path, "years")
    expected = sa.shap_values(model, TABLE[:5], TABLE, "years")
    assert_same([found.table()], [expected.table()])
    assert found.background_rows == 3000


def test_each_output_gets_its_own_columns(tmp_path):
    classifier = LogisticRegression().fit(NUMBERS, X["fuel"])
    sa.shap_values(classifier, NUMBERS, out=tmp_path / "shap.parquet")
    expected = sa.shap_values(classifier, NUMBERS).select("petrol").values[:, 1]
    assert_allclose(pd.read_parquet(tmp_path / "shap.parquet")["years[petrol]"], expected)


def test_sampled_values_are_written_with_their_errors(path, monkeypatch):
    def function(table):
        return np.sin(table["power"] * table["years"])

    exact = sa.shap_values(function, TABLE, TABLE[::100]).table()["years"]
    monkeypatch.setattr(enumeration, "MOST_COALITIONS", 0)
    monkeypatch.setattr(sampling, "SAMPLING_BUDGET", 0)
    written = sa.shap_values(function, path, TABLE[::100], out=path.with_name("shap.parquet"))
    found = pd.read_parquet(written.path)
    assert written.method == "sampled"
    assert 0.92 < (abs(found["years"] - exact) < 1.96 * found["years (se)"]).mean() < 0.98


def test_a_failure_in_a_late_batch_leaves_the_old_file(path):
    out = path.with_name("shap.parquet")
    out.write_bytes(b"old")
    NUMBERS.assign(years=NUMBERS["years"].mask(NUMBERS.index == 2990)).to_parquet(path)
    with pytest.raises(sa.ModelError, match="missing"):
        sa.shap_values(Ridge().fit(NUMBERS, y), path, NUMBERS, out=out)
    assert out.read_bytes() == b"old"
    assert set(path.parent.iterdir()) == {path, out}


def test_the_data_being_read_is_never_overwritten(model, path):
    for source, out in ((path, path), (path.parent, path.with_name("shap.parquet"))):
        with pytest.raises(sa.InputError, match="part of the data being read"):
            sa.shap_values(model, source, out=out)


@pytest.mark.parametrize("kind", ["plain", "named", "two levels", "named as a feature"])
@pytest.mark.parametrize("source", ["memory", "file", "folder", "dask"])
def test_written_values_carry_the_rows_labels(model, path, kind, source):
    table = X.sample(frac=1, random_state=0)
    if kind == "two levels":
        table = table.set_index([table.index.rename("policy"), table["fuel"].rename("line")])
    elif kind != "plain":
        table.index = [f"p{k}" for k in table.index]
        table.index.name = "policy" if kind == "named" else "age"
    given = table
    if source == "file":
        table.to_parquet(given := path)
    elif source == "folder":
        (given := path.with_name("set")).mkdir()
        for k in range(12):
            table[250 * k : 250 * (k + 1)].to_parquet(given / f"part.{k}.parquet")
    elif source == "dask":
        given = dd.from_map(lambda k: table[k : k + 750], range(0, 3000, 750), meta=table[:0])
    out = sa.shap_values(model, given, out=path.with_name("shap.parquet")).path
    for found in (pd.read_parquet(out), sa.shap_values(model, given).table()):
        assert found.index.tolist() == table.index.tolist()
        assert found.index.names == table.index.names
        assert_allclose(found, sa.shap_values(model, table).values, atol=1e-12)


def test_keys_label_the_rows_of_a_partitioned_folder_and_plain_rows_get_no_column(model, path):
    table = X.assign(policy=np.random.default_rng(0).permutation(len(X)) + 2**60)
    table.to_parquet(folder := path.with_name("set"), partition_cols=["fuel"])
    out, expected = path.with_name("shap.parquet"), sa.shap_values(model, X).table()
    sa.shap_values(model, folder, keys="policy", out=out)
    found = pd.read_parquet(out).loc[table["policy"], X.columns]
    assert_allclose(found, expected, atol=1e-12)
    assert set(read_schema(out).names) == {*X, "policy"}
    for plain in (TABLE, path):
        sa.shap_values(model, plain, out=out)
        assert read_schema(out).names == list(TABLE)
    with pytest.raises(sa.InputError, match="'age' has blanks"):
        sa.shap_values(model, X, keys="age")


def test_interaction_values_are_written_and_add_up(model, tmp_path):
    written = sa.shap_interactions(model, X[5:50], X, out=tmp_path / "pairs.parquet")
    found, expected = pd.read_parquet(written.path), sa.shap_interactions(model, X[5:50], X)
    assert_allclose(found["age:power"], 2 * expected.values[:, 0, 2])
    assert_allclose(found.sum(axis=1) + written.base_value, model.predict(X[5:50], raw_score=True))
    assert found.index.tolist() == list(range(5, 50))


def test_the_class_and_the_share_of_unknown_levels_are_stated_over_all_batches(path):
    model = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(
        X, np.where(y > np.median(y), "hit", "miss")
    )
    table = X.assign(fuel=X["fuel"].cat.add_categories("steam").mask(X.index % 100 > 93, "steam"))
    table.loc[:1499, "fuel"] = X["fuel"][:1500].to_list()
    table.to_parquet(path)
    out, pairs = path.with_name("shap.parquet"), sa.shap_interactions(model, table)
    whole = sa.shap_values(model, table)
    for found in (whole, sa.shap_values(model, path), sa.shap_values(model, path, out=out), pairs):
        assert (found.positive, found.unknown_share) == ("miss", pytest.approx(0.03))
        assert "'miss' is coded 1. 3% of rows" in repr(found)
        assert found.plot().texts[-1].get_text() == found.notes
    for ax in (whole.dependence("age"), whole.waterfall(0)):
        assert ax.texts[-1].get_text() == whole.notes
    assert json.loads(read_schema(out).metadata[b"shapaudit"])["positive"] == "miss"


def test_a_numeric_hive_key_is_a_number_to_the_model(tmp_path):
    table = X.assign(year=np.repeat([9, 10, 2021], 1000))
    model = LGBMRegressor(n_estimators=10, verbose=-1, n_jobs=1).fit(table, y + table["year"])
    table.to_parquet(tmp_path, partition_cols=["year"])
    found = sa.shap_values(model, tmp_path)
    assert_allclose(found.values.sum(axis=1) + found.base_value, model.predict(table))


@pytest.mark.parametrize("column", ["age", "fuel", "region"])
@pytest.mark.parametrize("empty", [None, np.nan])
def test_a_file_or_batch_of_nulls_gives_the_answers_of_the_table(model, path, column, empty):
    (folder := path.with_name("set")).mkdir()
    TABLE[:1500].assign(**{column: empty}).to_parquet(folder / "a.parquet")
    TABLE[1500:].to_parquet(folder / "b.parquet")
    table = TABLE.assign(**{column: TABLE[column].mask(TABLE.index < 1500)})
    assert_same(answers(model, folder), answers(model, table))


def test_a_list_column_that_the_model_does_not_read_changes_nothing(model, path):
    table = TABLE.assign(tags=[None] * 1000 + [[1, 2]] * 2000)
    table.to_parquet(path)
    for source in (path, table):
        shap, importance, *others = answers(model, source)
        assert (shap.pop("tags") == 0).all()
        assert_same([shap, importance.query("feature != 'tags'"), *others], answers(model, TABLE))
    assert sa.redundancy(table[["age", "power", "tags"]], y).features == ("age", "power")


def test_no_link_or_dask_frame_lets_the_data_be_overwritten(model, path):
    before = path.read_bytes()
    (folder := path.with_name("set")).mkdir()
    (folder / "part.parquet").symlink_to(path)
    (soft := path.with_name("soft.parquet")).symlink_to(path)
    (hard := path.with_name("hard.parquet")).hardlink_to(path)
    for source, out in ((path, soft), (path, hard), (folder, path), (dd.read_parquet(path), path)):
        with pytest.raises(sa.InputError, match="part of the data being read"):
            sa.shap_values(model, source, out=out)
    assert path.read_bytes() == before


class TestOnACluster:
    def test_the_answers_are_the_same_after_a_worker_is_killed(
        self, model, client, without_a_cluster, tmp_path
    ):
        def load(start):
            with (tmp_path / f"loads-{start}").open("a") as loads:
                loads.write(f"{os.getpid()}\n")
            # The third load is in the pass that computes SHAP values.
            if start == 1500 and len((tmp_path / "loads-1500").read_text().split()) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            return TABLE[start : start + 750]

        frame = dd.from_map(load, range(0, 3000, 750), meta=TABLE[:0])
        before = set(client.run(os.getpid).values())
        assert_same(answers(model, frame), without_a_cluster[0])
        loaders = [int(pid) for pid in (tmp_path / "loads-1500").read_text().split()]
        assert loaders[2] in before - set(client.run(os.getpid).values())
        assert os.getpid() not in loaders

    def test_folds_are_fitted_on_the_workers(self, client, without_a_cluster, monkeypatch):
        monkeypatch.delattr(DefaultLearner, "fit_beside")  # In this process only.
        assert_same(cross_fitted(), without_a_cluster[1])
