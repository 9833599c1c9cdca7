import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from shapaudit import InputError
from shapaudit.data.bins import bands, quantiles
from shapaudit.data.columns import is_categorical, level_codes, numbers, recode


def arrow(values, kind=None):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1.5, None], dtype="float32"),
        pd.Series([1.5, None], dtype="Float32"),
        pd.Series([1.5, np.nan], dtype="Sparse[float]"),
        pd.Series([Decimal("1.5"), None]),
        pd.Series([1.5, pd.NA], dtype=object),
        pd.Series(pd.to_datetime(["1970-01-02 12:00", None])),
        pd.Series(pd.to_datetime(["1970-01-02 13:00+01:00", None])),
        pd.Series(pd.to_timedelta(["36h", None])),
        arrow([Decimal("1.5"), None]),
        arrow([datetime.datetime(1970, 1, 2, 12), None]),
        arrow([datetime.timedelta(hours=36), None]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_quantities_of_any_type_become_floats(column):
    assert not is_categorical(column)
    assert_array_equal(numbers(column), [1.5, np.nan])


def test_labels_that_are_numbers_can_be_read_as_numbers():
    assert_array_equal(numbers(pd.Series(["02", None], dtype="category")), [2, np.nan])
    with pytest.raises(InputError, match=r"'age' must hold numbers, but has 'x' in data row 2"):
        numbers(pd.Series(["1", "x"], name="age"))


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["b", None, "a"], dtype=object),
        pd.Series(["b", None, "a"], dtype="string"),
        pd.Series(pd.Categorical(["b", None, "a"], ["a", "unused", "b"])),
        arrow(["b", None, "a"], pa.dictionary(pa.int8(), pa.string())),
    ],
    ids=lambda column: str(column.dtype),
)
def test_levels_are_sorted_and_matched_by_label(column):
    codes, levels = level_codes(column)
    assert (codes.tolist(), levels.tolist()) == ([1, -1, 0], ["a", "b"])
    assert recode(column, pd.Index(["z", "b"])).tolist() == [1, -1, -1]


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="'id' has 20,001 levels"):
        level_codes(pd.Series(np.arange(20_001), name="id"))


@pytest.mark.parametrize("seed", range(5))
def test_weighted_quantiles_equal_those_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    values, counts, shares = rng.normal(size=50), rng.integers(0, 4, 50), rng.random(6)
    expected = np.unique(np.quantile(values.repeat(counts), shares, method="inverted_cdf"))
    assert_array_equal(
        quantiles(np.append(values, np.nan), np.append(counts, 9.0), shares), expected
    )


@pytest.mark.parametrize(
    "values",
    [
        [0.1234561, 0.1234562],
        [100000.2, 100000.4],
        1e6 + np.arange(40) / 100,
        [1, "1"],
        ["(missing)", None],
    ],
)
def test_different_bands_have_different_labels(values):
    labels = bands(pd.Series(values), np.ones(len(values))).labels
    assert len(set(labels)) == len(labels) > 1
