import numpy as np
import pandas as pd
import pytest

from shapaudit.data.bins import bands, choose_cut
from shapaudit.data.sample import as_sample
from shapaudit.data.tally import tally
from shapaudit.errors import InputError
from shapaudit.study import Study


def cut_of(values, choice=None, mass=None):
    column = pd.Series(values)
    return choose_cut(tally(column, np.ones(len(column)) if mass is None else mass), choice)


def test_edges_are_round_numbers():
    values = np.random.default_rng(0).lognormal(9.3, 0.4, 20_000)
    cut = cut_of(values)
    assert len(cut.labels) == 14
    assert (cut.edges % 500 == 0).all()
    assert cut.labels[0].startswith("under ") and cut.labels[-1].endswith(" and over")


def test_a_value_with_much_of_the_mass_has_its_own_band():
    values = np.r_[np.full(6000, 50), np.random.default_rng(0).integers(51, 150, 4000)]
    assert cut_of(values).labels[0] == "50"


def test_given_edges_start_bands_and_empty_bands_go():
    cut = cut_of([*range(18, 80), np.nan], [10, 25, 60, 200])
    assert cut.labels == ("18 to 24", "25 to 59", "60 and over", "(missing)")
    assert list(cut(pd.Series([24, 25, 60, np.nan])).index) == [0, 1, 2, 3]
    assert [cut.find(base, "age") for base in ("25 to 59", 30, 24.5, "(missing)")] == [1, 1, 0, 3]


@pytest.mark.parametrize("base", [7, "x", None])
def test_a_base_that_is_no_level_is_refused(base):
    with pytest.raises(InputError, match="has no level"):
        cut_of([0, 1, 2]).find(base, "claims")


def test_rare_labels_share_a_band():
    cut = cut_of([*"aaabbbcd", None], 3)
    assert cut.labels == ("a", "b", "(other)", "(missing)")
    assert list(cut(pd.Series(["b", "d", None])).index) == [1, 2, 3]


@pytest.mark.parametrize("choice", [1, [3, 2], [], ["a"]])
def test_bad_choices_are_refused(choice):
    with pytest.raises(InputError):
        cut_of(range(50), choice)


@pytest.mark.parametrize("seed", range(10))
def test_bands_are_ordered_distinct_and_never_empty(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, 600))
    X = pd.DataFrame(
        {
            "heavy": rng.standard_cauchy(n) * 10.0 ** rng.integers(-8, 8),
            "offset": 1e6 + rng.random(n),
            "zeros": rng.exponential(size=n) * (rng.random(n) < 0.3),
            "infinite": np.where(
                rng.random(n) < 0.2, rng.choice([-np.inf, np.inf], n), rng.random(n)
            ),
            "whole": pd.array(
                np.where(rng.random(n) < 0.1, None, rng.integers(-40, 9, n)), "Int64"
            ),
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "constant": 1.0,
            "empty": np.nan,
        }
    )
    sample = as_sample(X, weights=np.r_[1, rng.integers(0, 3, n - 1)])
    for name, cut in Study(sample).bands.items():
        assert len(set(cut.labels)) == len(cut.labels) <= 27
        assert (cut.totals(sample.mass) > 0).all()
        assert (np.diff(cut.index[X[name].dropna().sort_values().index]) >= 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_no_band_has_fewer_rows_than_asked_for(seed):
    rng = np.random.default_rng(seed)
    values = pd.Series(rng.geometric(0.4, 300))
    for column in (values, values.astype(str)):
        cut = choose_cut(tally(column, np.ones(300)), least_rows=10)
        rows = pd.Series(cut(column).totals(np.ones(300)), cut.labels)
        assert len(rows) > 3
        assert rows.sum() == 300
        assert rows.drop("(other)", errors="ignore").min() >= 10


def test_one_column_is_cut_with_missing_values_last_and_every_label_kept():
    cut = bands(pd.Series(np.append(np.arange(1000.0), np.nan)), np.ones(1001), 2)
    assert cut.labels == ("0 to 499", "500 and over", "(missing)")
    assert cut.totals(np.ones(1001)).tolist() == [500, 500, 1]
    labels = pd.Series([*"abc", "(missing)", None])
    assert len(set(bands(labels, np.array([0.0, 1, 1, 1, 1]), 2).labels)) == 5


def test_a_very_wide_table_gets_fewer_bands_and_so_stays_within_the_limit():
    X = np.random.default_rng(0).normal(size=(600, 400))
    counts = [len(cut.labels) for cut in Study(as_sample(X)).bands.values()]
    assert min(counts) >= 5
    assert sum(counts) <= 5000
    assert len(Study(as_sample(X[:, :3])).bands["x0"].labels) == 14
