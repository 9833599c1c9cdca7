import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from shapaudit import InputError
from shapaudit.io import parquet
from shapaudit.io.parquet import ParquetTable


def folder(path, *frames):
    for k, frame in enumerate(frames):
        frame.to_parquet(path / f"part.{k}.parquet")
    return ParquetTable.open(path)


@pytest.mark.parametrize("seed", range(8))
def test_a_table_cut_into_files_at_random_is_read_back_whole(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 8 * 17)
    rng, rows = np.random.default_rng(seed), 120
    table = pd.DataFrame(
        {
            "number": rng.normal(size=rows),
            "count": pd.array(rng.integers(9, size=rows), "Int64"),
            "text": rng.choice(["01", "b"], rows),
            "kind": pd.Categorical(rng.choice(["x", "y"], rows), ["y", "x"]),
            "day": pd.to_datetime(rng.integers(9000, size=rows), unit="D").as_unit("ms"),
        }
    )
    table.index = [table.index, table.index[::-1].rename("n"), rng.permutation(rows)][seed % 3]
    cuts = [0, *np.sort(rng.choice(np.arange(1, rows), 12, replace=False)), rows]
    pieces = [table.iloc[part] for part in map(slice, cuts, cuts[1:])]
    for k, name in zip((0, 3, 5), rng.permutation(list(table)), strict=False):
        pieces[k] = pieces[k].assign(**{name: [None, np.nan][seed % 2]})
        table.iloc[cuts[k] : cuts[k + 1], table.columns.get_loc(name)] = None
    found = folder(tmp_path, *pieces)
    assert_frame_equal(found.whole(), table, check_column_type=False)
    batches = pd.concat(found.frames()).astype({"kind": table["kind"].dtype})
    assert_frame_equal(batches, table, check_column_type=False)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"Age": [3], "b": [4]}, "'age' is in 'part.0.parquet' but not in 'part.1.parquet'"),
        ({"b": [4]}, "'age' is in 'part.0.parquet' but not in 'part.1.parquet'"),
        ({"age": [3], "b": [4], "c": [5]}, "'c' is in 'part.1.parquet' but not in"),
        ({"age": ["3"], "b": [4]}, "'age' is .*int64 in 'part.0.parquet'"),
    ],
)
def test_files_that_disagree_are_refused(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        folder(tmp_path, pd.DataFrame({"age": [1], "b": [2]}), pd.DataFrame(second))


def test_types_widen_and_a_category_keeps_its_code_in_every_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 8)
    first = pd.DataFrame({"n": [1], "kind": pd.Categorical(["b"])})
    frames = list(folder(tmp_path, first, pd.DataFrame({"kind": ["a"], "n": [1.5]})).frames())
    assert [(f["n"].item(), f["kind"].item(), f["kind"].cat.codes.item()) for f in frames] == [
        (1, "b", 0),
        (1.5, "a", 1),
    ]


@pytest.mark.parametrize(
    "key",
    [
        [9, 10],
        [0.5, 1.5],
        [False, True],
        ["01", "2"],
        ["1", "2"],
        ["a b/c", "é=%"],
        pd.Categorical([1, 2]),
        pd.to_datetime(["2024-01-01", "2024-02-01"]),
    ],
)
def test_a_hive_key_has_the_values_that_were_written(tmp_path, key):
    table = pd.DataFrame({"x": [1, 2], "key": key})
    table.to_parquet(tmp_path, partition_cols=["key"])
    found = ParquetTable.open(tmp_path).whole().sort_values("x")["key"]
    assert [(v, type(v)) for v in found] == [(v, type(v)) for v in table["key"]]


def test_hive_keys_of_other_writers_may_be_missing(tmp_path):
    table = pl.DataFrame({"x": [1, 2, 3], "year": [9, 10, None]})
    for year, part in zip((9, 10, "__HIVE_DEFAULT_PARTITION__"), table.iter_slices(1), strict=True):
        (tmp_path / f"year={year}").mkdir()
        part.drop("year").write_parquet(tmp_path / f"year={year}" / "data.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(ParquetTable.open(tmp_path).whole(), table.to_pandas())
