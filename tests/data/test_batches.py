from functools import reduce
from operator import add

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shapaudit.data import tally as tallying
from shapaudit.data.batches import tallies, total_mass
from shapaudit.data.tally import stack, tally
from shapaudit.errors import InputError
from shapaudit.io import parquet
from shapaudit.io.streams import as_batches

N = 5000
rng = np.random.default_rng(0)
MASS = rng.uniform(size=N)
COLUMNS = {
    "continuous": pd.Series(rng.normal(size=N)).mask(rng.random(N) < 0.1),
    "sorted": pd.Series(np.sort(rng.lognormal(size=N, sigma=3))),
    "far from zero": pd.Series(np.r_[0, 1e9 + rng.normal(size=N - 1)]),
    "single precision": pd.Series(rng.normal(size=N).round(2), dtype="float32"),
    "whole": pd.Series(rng.integers(-3000, 3000, N)),
    "nullable": pd.Series(rng.integers(500, size=N), dtype="Int64").mask(rng.random(N) < 0.1),
    "dates": pd.Series(pd.to_datetime(rng.integers(10**9, size=N), unit="s")),
    "text": pd.Series(rng.choice(["b", "a", None], N)),
    "category": pd.Series(pd.Categorical(rng.choice(list("abc"), N), list("cdab"))),
    "empty": pd.Series(np.full(N, np.nan)),
}


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("mass", [MASS, np.full(N, 0.5)])
def test_a_tally_counts_each_distinct_value(kind, mass):
    expected = pd.Series(mass).groupby(COLUMNS[kind], dropna=False, observed=True)
    found = tally(COLUMNS[kind], mass)
    assert found.values.dtype == COLUMNS[kind].dtype
    assert found.values.dropna().tolist() == expected.sum().index.dropna().tolist()
    assert_allclose(found.mass, expected.sum())
    assert_array_equal(found.rows, expected.size())


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_bounded_tally_is_the_same_however_the_rows_are_cut(kind, monkeypatch):
    monkeypatch.setattr(tallying, "_MOST_VALUES", 100)
    column = COLUMNS[kind]
    whole = tally(column, MASS)
    cuts = [0, 1, 40, 90, 2000, 2001, N]
    added = reduce(add, (tally(column[part], MASS[part]) for part in map(slice, cuts, cuts[1:])))

    pd.testing.assert_series_equal(added.values, whole.values, check_names=False)
    assert_allclose(added.mass, whole.mass)
    assert_array_equal(added.rows, whole.rows)
    assert whole.rows.sum() == N
    if column.nunique() > 100:
        assert 40 < len(whole.values) <= 102
        assert (whole.values.min(), whole.values.max()) == (column.min(), column.max())


@pytest.fixture
def table():
    return pd.DataFrame({"x": COLUMNS["continuous"], "kind": COLUMNS["category"], "w": MASS})


@pytest.mark.parametrize("layout", [{"row_group_size": 77}, {}, {"partition_cols": ["kind"]}])
def test_parquet_batches_are_the_table_in_equal_pieces(layout, table, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 8 * 1200)
    table.to_parquet(tmp_path / "data", **layout)
    frames = list(as_batches(tmp_path / "data").map(lambda sample: sample.table))
    assert list(map(len, frames)) == [1200, 1200, 1200, 1200, 200]
    expected = pd.read_parquet(tmp_path / "data")
    pd.testing.assert_frame_equal(stack(frames), expected, check_column_type=False)


def test_empty_partitions_and_batches_without_weight_are_allowed(table):
    table.loc[:2999, "w"] = 0.0
    frame = dd.from_pandas(table, npartitions=5)
    batches = as_batches(frame.map_partitions(lambda part: part[part.index >= 1000]), weights="w")
    assert batches.first.features == ("x", "kind")
    assert total_mass(batches) == (pytest.approx(MASS[3000:].sum()), 4000)
    assert tallies(batches, ["kind"])["kind"].values.tolist() == list("cab")


def test_what_cannot_be_streamed_is_refused_with_the_reason(table, tmp_path):
    table.assign(none=0.0).to_parquet(path := tmp_path / "data.parquet")
    table[:0].to_parquet(tmp_path / "empty.parquet")
    table.to_csv(tmp_path / "data.csv")
    (tmp_path / "cut.parquet").write_bytes(path.read_bytes()[:5000])
    (tmp_path / "folder").mkdir()
    for source, options, message in [
        (tmp_path / "absent.parquet", {}, "no file or folder"),
        (tmp_path / "data.csv", {}, "as Parquet"),
        (tmp_path / "cut.parquet", {}, "as Parquet"),
        (tmp_path / "empty.parquet", {}, "empty"),
        (tmp_path / "folder", {}, "empty"),
        (path, {"weights": MASS}, "name of one of its columns"),
        (path, {"weights": "W"}, "Did you mean 'w'"),
        (path, {"weights": "none"}, "all zero"),
        (path, {"exposure": "x"}, "not zero or a positive number"),
        (path, {"groups": "kind"}, "clusters"),
    ]:
        with pytest.raises(InputError, match=message):
            total_mass(as_batches(source, **options))
