import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from shapaudit import InputError
from shapaudit.data.sample import as_sample


@pytest.fixture
def book():
    columns = {
        "x": [1, 2, 3],
        "n": [0, 2, 1],
        "years": [1, 0.5, 2],
        "w": [1, 2, 0],
        "who": list("bab"),
    }
    return pd.DataFrame(columns, index=[9, 4, 4])


def test_named_options_are_not_features_and_the_input_is_unchanged(book):
    before = book.copy()
    sample = as_sample(book, "n", exposure="years", weights="w", groups="who", offset=[1, 2, 3])
    assert sample.features == tuple(sample.frame.columns) == ("x",)
    assert_array_equal(sample.response, [0, 4, 0.5])
    assert_array_equal(sample.mass, [1, 1, 0])
    assert_array_equal(sample.with_offset(np.ones(3)), [2, 3, 4])
    assert_array_equal(sample.groups, [0, 1, 0])
    part = sample.take(np.array([False, True, True]))
    assert part.frame["x"].to_dict() == {0: 2, 1: 3}
    assert (part.response.tolist(), part.groups.tolist()) == ([4, 0.5], [0, 1])
    assert_frame_equal(book, before)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        np.array,
        pl.Series,
        pa.array,
        pd.DataFrame,
        lambda v: pd.Series(v, [2, 1, 0], "Int64"),
        lambda v: [[k] for k in v],
    ],
)
def test_values_of_any_library_match_by_position(book, wrap):
    sample = as_sample(book, wrap([5, 6, 7]), weights=wrap([1, 2, 3]))
    assert (sample.y.tolist(), sample.weights.tolist()) == ([5, 6, 7], [1, 2, 3])


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("No", "Yes"),
        (False, True),
        ("No claim", "Claim"),
        ("non-renewal", "Lapse"),
        ("none", "Fraud"),
        ("bad", "Normal"),
        ("untreated", "treated"),
        ("control", "case"),
        ("Placebo", "Aspirin"),
        ("control group", "campaign"),
        ("Unpaid", "Paid"),
        ("nonsmoker", "Smoker"),
        ("NotChurned", "churned"),
        ("inactive", "active"),
        ("insured", "united"),
    ],
)
def test_the_label_that_does_not_mean_no_is_one(book, negative, positive):
    sample = as_sample(book, [positive, negative, negative])
    assert (sample.y.tolist(), sample.positive) == ([1, 0, 0], str(positive))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "Year"}, "Target 'Year' is not a column.*Did you mean 'years'"),
        ({"y": [1, 1, 1]}, "1 in every row"),
        ({"y": [1, None, 2]}, "not filled in in 1 of 3 rows .the first is data row 2"),
        ({"y": np.ma.masked_equal([1, 2, 3], 3)}, "data row 3"),
        ({"y": [1, np.inf, 2]}, "not a finite number"),
        ({"y": list("abc")}, "3 labels"),
        ({"y": [1, 2]}, "has shape .2,., but the table has 3 rows"),
        ({"exposure": [1, -1, 1]}, "Exposure column 'exposure' is not zero or a positive number"),
        ({"exposure": [0, 0, 0]}, "all zero"),
        ({"exposure": [0, 0, 1], "weights": "w"}, "No row has both"),
        ({"y": "who", "positive": "c"}, "not a label of target column 'who'. Choose from 'a', 'b'"),
        ({"y": "n", "positive": 1}, "has 3 values"),
        ({"positive": 1}, "Pass y too"),
        ({"y": pd.Series([1, 2, 3], [4, 4, 9])}, "row labels in another order"),
        ({"exposure": pd.Series([1, None, 1], dtype="Int64")}, "not zero or a positive number"),
        ({"exposure": "who"}, "'who' must hold numbers"),
        ({"exposure": 1.0}, "one value per row"),
        ({"weights": [1, -1, 1]}, "zero or a positive number"),
        ({"weights": [0, 0, 0]}, "all zero"),
        ({"offset": [0, -np.inf, 0]}, "not a finite number"),
        ({"groups": ["a", None, "b"]}, "Groups.*data row 2"),
        ({"groups": [7, 7, 7]}, "one group"),
        (
            {"y": "n", "weights": "w", "exposure": "years", "offset": "x", "groups": "who"},
            "no columns left",
        ),
    ],
)
def test_bad_input_names_the_column_and_the_cause(book, options, message):
    with pytest.raises(InputError, match=message):
        as_sample(book, **options)


@pytest.mark.parametrize(
    ("values", "positive", "named"),
    [
        (["churned", "stayed", "stayed"], "churned", "churned"),
        (["No", "Yes", "Yes"], "no", "No"),
        (["no", "No", "No"], "no", "no"),
        ([0, 1, 1], 0, "0"),
        ([0.0, 1.0, 1.0], "0", "0"),
        ([2, 1, 1], 2, "2"),
        ([False, True, True], False, "False"),
        ([False, True, True], "false", "False"),
    ],
)
def test_positive_chooses_the_label_coded_one(book, values, positive, named):
    sample = as_sample(book, values, positive=positive)
    assert (sample.y.tolist(), sample.positive) == ([1, 0, 0], named)


@pytest.mark.parametrize("names", [[2019, 2020, 2021], [("p", "x"), ("p", "y"), ("q", "w")]])
def test_a_whole_number_or_a_tuple_names_a_column(names):
    table = pd.DataFrame([[1, 2, 3], [4, 5, 6]], columns=pd.Index(names))
    sample = as_sample(table, names[1], weights=names[2])
    assert (sample.y.tolist(), sample.mass.tolist()) == ([2, 5], [3, 6])
    assert sample.features == (str(names[0]),)


def test_a_row_with_zero_exposure_has_no_mass(book):
    sample = as_sample(book, "n", exposure=[2, 0, 4])
    assert (sample.mass.tolist(), sample.response.tolist()) == ([2, 0, 4], [0, 0, 0.25])


@pytest.mark.parametrize("option", ["y", "weights", "exposure", "offset", "groups"])
@pytest.mark.parametrize("wrap", [pd.Series, pd.DataFrame])
@pytest.mark.parametrize("seed", range(3))
def test_a_reordered_column_is_aligned_or_refused(option, wrap, seed):
    rng = np.random.default_rng(seed)
    labels = [rng.permutation(100)[:20], [f"p{k}" for k in range(20)], [np.arange(20)] * 2][seed]
    table = pd.DataFrame({"x": rng.normal(size=20)}, index=labels)
    values = pd.Series(rng.integers(1, 6, 20), table.index)
    right = getattr(as_sample(table, **{option: values.to_numpy()}), option)
    shuffled = wrap(values.sample(frac=1, random_state=seed))
    assert_array_equal(getattr(as_sample(table, **{option: shuffled}), option), right)

    # Against a default index, labels and positions are equally likely to be meant.
    plain, order = table.reset_index(drop=True), rng.permutation(20)
    values = wrap(values.reset_index(drop=True))
    for X, column in ((plain.take(order), values), (plain, values.take(order))):
        with pytest.raises(InputError, match="another order"):
            as_sample(X, **{option: column})
    assert_array_equal(as_sample(plain.take(order), **{option: values.take(order)}).index, order)


def test_a_method_that_needs_the_outcome_asks_for_it(book):
    with pytest.raises(InputError, match="needs the outcome"):
        _ = as_sample(book).response
