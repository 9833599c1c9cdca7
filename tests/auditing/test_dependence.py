import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

import shapaudit as sa
from shapaudit.auditing.dependence import allow_for_time
from shapaudit.auditing.roles import assign_roles
from shapaudit.inference.serial import Serial
from shapaudit.study import Study


def slow(rng, rows, memory=0.95):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=rows))


def daily(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({f"z{k}": slow(rng, rows) for k in range(3)})
    data = data.assign(date=pd.date_range("2018-01-01", periods=rows), x=rng.normal(size=rows))
    return data.assign(y=data.x + slow(rng, rows) + 0.5 * rng.normal(size=rows))


def panel(customers=300):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(customers), 5)
    data = pd.DataFrame(rng.normal(size=(customers, 4))[who], columns=["x", "a", "b", "c"])
    shock = rng.normal(size=customers)[who]
    return data.assign(customer_id=who + 1000, y=data.x + shock + rng.normal(size=len(who)))


def allowed(data, model=None, **options):
    """Return the groups that an audit would use, and what it would say."""
    roles = assign_roles(data, target="y", **options)
    study, said = allow_for_time(Study(roles.sample, model, fit_own=model is None), roles)
    return study.sample.groups, " ".join(said)


def found(audit):
    table = audit.verdicts()
    return set(table.feature[table.verdict.isin(["confirmed", "minor", "missed"])])


def test_a_panel_is_grouped_by_its_identifier_and_confirms_no_noise():
    audit = sa.audit(panel(), "y", n_jobs=1)
    assert found(audit) == {"x"}
    assert "'customer_id' repeats, so its 300 groups" in audit.summary().cautions[0]
    assert_frame_equal(audit.verdicts(), sa.audit(panel(), "y", groups="customer_id").verdicts())


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        ({}, 30),
        ({"drop": ["branch_id"]}, 30),
        ({"features": ["x"]}, 30),
        ({"categorical": ["branch_id"]}, 300),
        ({"model_inputs": ["branch_id"]}, 300),
        ({"independent": True}, None),
    ],
)
def test_the_coarsest_identifier_that_holds_the_others_whole_is_chosen(options, groups):
    data = panel()
    data = data.assign(branch_id=data.customer_id // 10, product_id=np.arange(len(data)) % 27)
    codes = assign_roles(data, target="y", **options).sample.groups
    assert (None if codes is None else codes.max() + 1) == groups


def test_daily_rows_in_any_order_are_blocked_and_confirm_no_unrelated_series():
    audit = sa.audit(daily().sample(frac=1, random_state=0), "y", n_jobs=1)
    assert found(audit) == {"x"}
    assert "along date" in audit.summary().cautions[0]
    assert audit.roles.sample.groups.max() + 1 == 25


def test_a_short_held_out_period_gets_blocks_of_its_own():
    data = daily(1000)
    audit = sa.audit(data, "y", model=lambda X: X.x, held_out=data.index >= 970, n_jobs=1)
    assert len(np.unique(audit.roles.sample.groups[970:])) == 5
    level = audit.performance.table().set_index("metric").loc["actual - expected"]
    assert level.upper - level.lower > 0.3


def test_without_a_date_or_an_identifier_the_order_of_the_rows_shows_the_dependence():
    groups, said = allowed(daily().drop(columns="date"))
    assert "order of the rows" in said and groups.max() + 1 == 25
    groups, _ = allowed(panel().drop(columns="customer_id"))
    assert 12 <= len(groups) / (groups.max() + 1) <= 60
    assert allowed(daily(), independent=True) == (None, "")


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("keys", [["y"], ["zone", "y"], ["x"], ["unread"], ["zone", "x"]])
def test_a_table_that_is_merely_sorted_is_not_blocked(keys, binary):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["x", "unread"])
    data["zone"] = rng.choice(list("abcdef"), len(data))
    y = np.sin(2 * data.x) + data.unread + (data.zone == "b") + rng.normal(size=len(data))
    data["y"] = 1 * (y > 0) if binary else y
    data = data.sort_values(keys, kind="stable")
    assert allowed(data, lambda X: 1 / (1 + np.exp(-X.x))) == (None, "")


def test_a_table_that_starts_with_many_of_its_claims_is_not_blocked():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=8000), "y": rng.poisson(0.1, 8000)})
    first = (data.y > 0) & (data.index % 2 == 0)
    assert allowed(pd.concat([data[first], data[~first]])) == (None, "")


def test_shocks_that_all_stores_share_are_pointed_out_and_time_allows_for_them():
    rng, (store, day) = np.random.default_rng(0), np.divmod(np.arange(3000), 100)
    data = pd.DataFrame({"store_id": store, "x": rng.normal(size=3000)})
    data["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    data["y"] = data.x + slow(rng, 3000, 0.8)
    groups, said = allowed(data)
    assert groups.max() + 1 == 30 and "Residuals" not in said
    data["y"] += rng.normal(size=100)[day]
    assert "That is not allowed for" in allowed(data)[1]
    groups, _ = allowed(data, time="date")
    assert (pd.Series(groups).groupby(day).nunique() == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": np.arange(500) // 100}, "cannot be cut into"),
        ({"time": ["soon"] * 500}, "a date or a number"),
        ({"time": "date", "groups": np.arange(500) % 40}, "keep each of `groups` whole"),
        ({"time": "date", "independent": True}, "rules out"),
    ],
)
def test_a_time_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(sa.InputError, match=message):
        allowed(daily(500), **options)


def test_independent_scores_of_any_shape_are_rarely_called_dependent():
    rng = np.random.default_rng(0)
    draws = [rng.normal, rng.lognormal, lambda size: rng.poisson(0.02, size) - 0.02]
    alarms = [Serial.of(draw(size=2000)).dependent for draw in draws for _ in range(300)]
    assert np.mean(alarms) < 0.01


@pytest.mark.parametrize("memory", [0.3, 0.9])
def test_blocks_are_long_enough_to_hold_most_of_the_variance(memory):
    serial = Serial.of(slow(np.random.default_rng(0), 100_000, memory))
    lost = 2 * memory / (1 - memory**2) / serial.block_length
    assert serial.dependent and 0.01 < lost < 0.08


@pytest.fixture(scope="module")
def collapsed():
    rng, rows = np.random.default_rng(0), 4000
    data = pd.DataFrame({"a": rng.integers(0, 6, rows), "b": rng.choice(list("pqrst"), rows)})
    data["y"] = 1 * (rng.random(rows) < 0.2 + 0.05 * data.a + 0.2 * (data.b == "q"))
    return data.groupby(list(data)).size().rename("n").reset_index()


def test_counts_give_the_findings_of_the_expanded_table(collapsed):
    counted = sa.audit(collapsed.assign(cell_id=collapsed.index), "y", counts="n", n_jobs=1)
    expanded = collapsed.loc[collapsed.index.repeat(collapsed.n)].drop(columns="n")
    plain = sa.audit(expanded, "y", n_jobs=1)
    assert counted.summary().findings == plain.summary().findings
    assert found(counted) == {"a", "b"}
    assert not any("repeat" in caution for caution in counted.summary().cautions)


def test_counts_given_as_weights_are_refused_and_true_weights_are_not(collapsed):
    with pytest.raises(sa.InputError, match="Pass it as `counts`"):
        sa.audit(collapsed, "y", weights="n")
    rates = collapsed.assign(y=collapsed.y * collapsed.n).groupby(["a", "b"], as_index=False).sum()
    survey = collapsed.sample(60, replace=True, random_state=0)
    for table in (rates.assign(y=rates.y / rates.n), survey):
        assert assign_roles(table, target="y", weights="n").sample.weights.sum() == table.n.sum()


def test_bad_counts_are_refused_and_errors_point_at_the_row_as_given(collapsed):
    for counts, message in ((collapsed.n / 7, "whole number"), (collapsed.n * 10**6, "limit")):
        with pytest.raises(sa.InputError, match=message):
            sa.audit(collapsed.drop(columns="n"), "y", counts=counts)
    with pytest.raises(sa.InputError, match="data row 8:"):
        sa.audit(collapsed, collapsed.y.where(collapsed.index != 7), counts="n")
