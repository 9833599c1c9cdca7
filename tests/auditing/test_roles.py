import datetime

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from shapaudit import InputError
from shapaudit.auditing.roles import assign_roles

N = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def book(rng):
    return pd.DataFrame(
        {
            "Age": rng.integers(18, 90, N),
            "Vehicle Group": rng.choice(list("ABC"), N),
            "Expo": rng.uniform(0.1, 1, N),
            "Claims": rng.poisson(0.2, N),
        }
    )


def roles_of(frame, **options):
    return assign_roles(frame, **{"target": "Claims", "exposure": "Expo"} | options)


def row(roles, name):
    return roles.table().set_index("column").loc[name]


def test_names_match_in_any_case_and_the_input_is_unchanged(book):
    book["start"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(book["Age"], "D")
    before = book.copy()
    roles = roles_of(book, target=" claims", exposure="EXPO", protected="vehicle_group")
    assert roles.options == {"target": "Claims", "exposure": "Expo"}
    assert roles.sample.features == ("Age", "start")
    assert roles.protected == ("Vehicle Group",)
    assert roles.table()["role"].tolist() == [
        "feature",
        "protected",
        "exposure",
        "target",
        "feature",
    ]
    assert roles.resolve("AGE") == "Age"
    assert_frame_equal(book, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Clams"}, "Target 'Clams' is not a column.*Did you mean 'Claims'"),
        ({"drop": ["zzz"]}, "Dropped column 'zzz'.*Choose from 'Age'"),
        ({"drop": ["age"]}, "could mean 'Age' or 'AGE'"),
        ({"weights": "Expo"}, "both exposure and weights"),
        ({"features": ["Claims"]}, "both target and feature"),
        ({"features": ["Age"], "protected": ["Age"]}, "both protected and feature"),
        ({"model_inputs": ["Age"], "drop": ["Age"]}, "model takes column 'Age'"),
        ({"drop": ["Age", "Vehicle Group"]}, "No column is left.*'AGE': the same in every row"),
        ({"held_out": "Vehicle Group"}, "Held-out column 'Vehicle Group' has 'A'"),
        ({"held_out": np.zeros(N, bool)}, "marks no row"),
    ],
)
def test_bad_options_get_one_message(book, options, message):
    with pytest.raises(InputError, match=message):
        roles_of(book.assign(AGE=1), **options)


def test_columns_that_cannot_be_features_are_left_out_with_the_reason(book, rng):
    extra = {
        "customerID": ([f"{k:04d}-X" for k in range(N)], "an identifier"),
        "IDpol": (rng.permutation(N) * 7.0, "an identifier"),
        "policy_no": (rng.permutation(N) + 10**6, "an identifier"),
        "household_id": (rng.integers(0, N // 4, N), "an identifier that repeats"),
        "seq": (np.arange(N), "counts the rows"),
        "comment": ([f"called about claim {k}" for k in range(N)], "free text"),
        "country": ("FR", "the same in every row"),
        "nothing": (np.nan, "empty"),
        "tags": ([[k] for k in range(N)], "lists"),
    }
    roles = roles_of(book.assign(**{name: values for name, (values, _) in extra.items()}))
    assert roles.sample.features == ("Age", "Vehicle Group")
    for name, (_, reason) in extra.items():
        assert row(roles, name)["role"] == ("groups" if "repeats" in reason else "left out")
        assert reason in row(roles, name)["note"]


def test_distinct_measurements_are_not_identifiers(book, rng):
    extra = {
        "income": np.sort(rng.choice(10**9, N, replace=False)),
        "paid": rng.choice(10**6, N, replace=False),
        "rank": rng.permutation(N),
        "risk_index": rng.normal(size=N),
        "time": np.linspace(0, 1, N),
        "region_id": rng.integers(0, 20, N),
        "flag": np.where(rng.random(N) < 0.5, 1, np.nan),
    }
    roles = roles_of(book.assign(**extra))
    assert roles.sample.features == ("Age", "Vehicle Group", *extra)


def test_codes_are_pointed_out_and_can_be_declared(book, rng):
    book["postcode"] = rng.choice([1000, 200, 9999, np.nan], N)
    assert any("'postcode' looks like a code" in remark for remark in roles_of(book).remarks)
    roles = roles_of(book, categorical=["Postcode"])
    assert list(map(str, roles.sample.frame["postcode"].cat.categories)) == ["200", "1000", "9999"]
    assert row(roles, "postcode")[["type", "note"]].tolist() == ["labels", "declared categorical"]


@pytest.mark.parametrize(
    "spell",
    [
        pd.Timestamp,
        str,
        lambda day: day,
        lambda day: pd.Timestamp(day, tz="UTC"),
        lambda day: pd.Period(day, "D"),
    ],
)
def test_dates_become_years(book, spell):
    book["start"] = [spell(datetime.date(2024, 7, 2)), spell(datetime.date(1990, 1, 1))] * (N // 2)
    assert roles_of(book).sample.frame["start"][:2].tolist() == pytest.approx(
        [2024.5, 1990], abs=0.01
    )


def test_text_in_a_frame_is_tidied_unless_the_model_reads_it(book):
    book["charges"] = [" ", *map(str, np.arange(1, N) % 97 * 1.5)]
    book["band"] = ["1", "2"] * (N // 2)
    book["Claims"] = np.where(book["Claims"] > 0, "Yes", "No")
    book.loc[book["Claims"].eq("Yes").idxmax(), "Claims"] = "yes "
    roles = roles_of(book)
    assert roles.sample.positive == "Yes"
    assert roles.sample.y.tolist() == (book["Claims"] != "No").tolist()
    assert row(roles, "charges")[["type", "missing"]].tolist() == ["number", 1]
    assert row(roles, "band")["type"] == "labels"
    book = book.assign(id=np.arange(N), start=pd.Timestamp("2024-01-01"))
    inputs = ["charges", "id", "start"]
    kept = roles_of(book, model_inputs=inputs).sample.frame[inputs]
    assert_frame_equal(kept, book[inputs], check_column_type=False)


def test_an_unreadable_column_matters_only_if_it_is_used(book, rng, tmp_path):
    book["value"] = ["12x", *map(str, rng.random(N - 1))]
    book["zone"] = ["2A", *map(str, rng.integers(1, 90, N - 1))]
    book.to_csv(path := tmp_path / "book.csv", index=False)
    with pytest.raises(InputError, match="'value' has '12x' in data row 1"):
        roles_of(path)
    roles = roles_of(path, drop=["value"], categorical=["zone"])
    assert roles.sample.features == ("Age", "Vehicle Group", "zone")


def test_an_infinite_feature_is_refused(book):
    with pytest.raises(InputError, match="'ratio' is infinite in data row 2"):
        roles_of(book.assign(ratio=[1, np.inf] * (N // 2)))


def test_listed_features_keep_their_order_and_arrays_stay_unnamed(book):
    assert roles_of(book, features=["vehicle group", "age"]).sample.features == (
        "Vehicle Group",
        "Age",
    )
    sample = assign_roles(book[["Age", "Expo"]].to_numpy(), target=book["Claims"]).sample
    assert (sample.features, sample.named) == (("x0", "x1"), False)


@pytest.mark.parametrize(
    "pair", [(1, 0), (1.0, 0.0), (True, False), ("Test", "train"), ("hold-out", "valid")]
)
def test_held_out_spellings(book, pair):
    roles = roles_of(book.assign(split=list(pair) * (N // 2)), held_out="split")
    assert roles.held_out.tolist() == [True, False] * (N // 2)
    assert "split" not in roles.sample.features
    assert roles_of(book, held_out=True).held_out.all()
    assert roles_of(book).held_out is None


def test_repeated_rows_are_counted(book):
    roles = roles_of(book)
    assert roles.repeated_rows == book.duplicated(["Age", "Vehicle Group"]).sum() > 0
    assert "`groups`" in roles.remarks[-1]


def test_columns_that_give_a_count_away_are_left_out_unless_listed(book, rng):
    claimed = book["Claims"] > 0
    leaks = {
        "amount": book["Claims"] * rng.gamma(2, 500, N),
        "average": np.where(claimed, rng.normal(size=N), np.nan),
        "status": np.where(claimed, rng.choice(["open", "closed"], N), "clean"),
        "paid": claimed * (rng.random(N) < 0.7) * rng.gamma(2, 500, N),
        "discount": np.where(claimed, rng.uniform(0, 1, N), rng.uniform(1, 2, N)),
    }
    book = book.assign(**leaks)
    roles = roles_of(book)
    assert set(roles.leaks) == set(leaks)
    assert roles.sample.features == ("Age", "Vehicle Group")
    for options in ({"features": ["Age", "amount"]}, {"model_inputs": ["amount"]}):
        roles = roles_of(book, **options)
        assert "amount" in roles.sample.features and "amount" in roles.leaks


def test_copies_of_a_continuous_target_are_found(book, rng):
    count, cost = rng.integers(1, 5, N), rng.gamma(2, 500, N)
    book = book.assign(cost=cost, count=count, total=cost * count, logged=-np.log(cost))
    book["settled"] = np.where(rng.random(N) < 0.7, cost, 0)
    roles = assign_roles(book, target="cost", weights="count")
    assert set(roles.leaks) == {"total", "logged", "settled"}


@pytest.mark.parametrize("rows", [200, 2000, 50_000])
@pytest.mark.parametrize("seed", range(5))
def test_a_strong_honest_feature_is_not_a_leak(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    frame = pd.DataFrame({"x": x, "high": x > 0, "band": pd.cut(x, 8), "excess": np.maximum(x, 0)})
    targets = [
        x + 0.1 * rng.normal(size=rows),  # R squared 0.99
        rng.random(rows) < 1 / (1 + np.exp(-4 * x)),  # AUC 0.95
        rng.random(rows) < 1 / (1 + np.exp(6 - 3 * x)),
        rng.poisson(np.exp(2 * x - 2)),
    ]
    for y in targets:
        assert assign_roles(frame, target=y, seed=seed).leaks == {}


def test_the_public_portfolios(public_data):
    roles = assign_roles(public_data("beMTPL97.parquet"), target="nclaims", exposure="expo")
    left_out = roles.table().query("role == 'left out'")["column"]
    assert set(left_out) == {"id", "amount", "average", "claim"}
    roles = assign_roles(public_data("freMTPL2freq.parquet"), target="ClaimNb", exposure="Exposure")
    assert (len(roles.sample.features), roles.repeated_rows) == (9, 149_248)
    roles = assign_roles(public_data("telco_churn.csv"), target="Churn")
    assert (len(roles.sample.features), roles.sample.y.sum()) == (19, 1869)


def test_notes_quote_no_cell_of_a_column_that_is_not_used(tmp_path):
    rows = np.arange(300)
    table = pd.DataFrame({"x": rows % 17, "y": rows % 5})
    table["diagnosis"] = np.where(rows % 2, "none", "asthma")
    table["email"] = [f"{chr(97 + k % 26)}{chr(97 + k // 26)}@example.org" for k in rows]
    table["household"] = [f"house {chr(97 + k % 26)}" for k in rows]
    for name in ("diagnosis", "email", "household"):
        table.loc[9, name] = table.loc[2, name].upper()
    path = tmp_path / "book.csv"
    path.write_text("Prepared by a named person\n" + table.to_csv(index=False))
    roles = assign_roles(path, target="y", drop=["diagnosis"], groups="household")
    said = " ".join([*roles.table()["note"], *roles.remarks]).lower()
    assert not [word for word in ("asthma", "example.org", "house c", "person") if word in said]
    assert "'ASTHMA' read as" in " ".join(assign_roles(path, target="y").table()["note"])


def test_an_open_ended_date_and_an_unused_list_column():
    rows = np.arange(60)
    table = pd.DataFrame({"y": rows % 5, "tags": [[1, 2]] * 60})
    table["end"] = np.where(rows % 2, "9999-12-31", "2024-07-02")
    sample = assign_roles(table, target="y").sample
    assert sample.features == ("end",)
    assert sample.table["end"][:2].tolist() == pytest.approx([2024.5, 10_000], abs=0.01)
