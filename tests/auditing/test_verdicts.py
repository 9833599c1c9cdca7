import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor

import shapaudit as sa
from shapaudit.auditing.verdicts import judge
from shapaudit.data.sample import as_sample
from shapaudit.inference.intervals import Inference
from shapaudit.inference.squares import Squares
from shapaudit.plots.verdicts import TIMES
from shapaudit.runtime.threads import running
from shapaudit.study import Study


def judged(model, X, y, *, sampling=None, learner=None, **options):
    sample = as_sample(X, y, **sampling or {})
    learner = learner and LGBMRegressor(verbose=-1, n_jobs=1, **learner)
    return judge(Study(sample, model, n_folds=3, learner=learner), **options)


def verdicts(found):
    return dict(found.table()[["feature", "verdict"]].to_numpy())


def normals(rows, names, seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(rows, len(names))), columns=list(names))


def boosted(X, y, **settings):
    return LGBMRegressor(n_estimators=40, verbose=-1, n_jobs=1, **settings).fit(X, y)


@pytest.fixture(scope="module")
def every_kind():
    rng, X = normals(6000, ["real", "junk", "ignored", "idle", "twin"])
    X["score"] = 0.6 * X.real + 0.8 * rng.normal(size=len(X))
    X["copy"] = 2 * X.twin
    y = X.real + X.twin + 0.5 * X.ignored + rng.normal(size=len(X))
    used = X.assign(ignored=0.0, idle=0.0)
    return boosted(used, y, colsample_bytree=0.5), X, y


def test_each_kind_of_feature_gets_its_verdict(every_kind):
    assert verdicts(judged(*every_kind)) == {
        "real": "confirmed",
        "score": "proxy",
        "junk": "noise",
        "ignored": "missed",
        "idle": "unused",
        "twin": "shared",
        "copy": "shared",
    }


def test_own_part_is_the_effect_that_the_other_features_leave(every_kind):
    found = judged(*every_kind)
    evidence, reasons = found.evidence().set_index("feature"), found.table().set_index("feature")
    assert evidence.own_lower["real"] < 0.8 < evidence.own_upper["real"] < 0.87
    assert evidence.own_lower["ignored"] < 0.5 < evidence.own_upper["ignored"] < 0.57
    assert evidence.tracks["score"] == "real"
    assert "tracks real (correlation 0." in reasons.reason["score"]
    assert "Together with copy" in reasons.reason["twin"]
    assert ["twin", "copy"] in found.redundancy.clusters(0.1)
    assert [text.get_text() for text in found.plot().texts] == list(evidence.verdict)


def test_lack_of_evidence_is_undecided(every_kind):
    found = verdicts(judged(*every_kind, threshold=0.01))
    assert found["junk"] == found["score"] == "undecided"


def test_units_and_threads_change_no_verdict(every_kind):
    model, X, y = every_kind
    with running(1):
        one = judged(model, X, y)
    with running(2):
        two, scaled = judged(model, X, y), judged(model, X, 1e6 * y + 1e8)
    pd.testing.assert_frame_equal(one.evidence(), two.evidence(), check_exact=True)
    assert verdicts(scaled) == verdicts(one)
    assert scaled.threshold == pytest.approx(1e6 * one.threshold, rel=0.01)


def test_an_underfitted_learner_clears_no_material_feature():
    rng, X = normals(6000, ["big", "bend", "left", "right"])
    X["near"] = 0.6 * X.big + 0.8 * rng.normal(size=len(X))

    def truth(X):
        return X.big + 0.3 * X.near + 0.3 * X.bend**2 + 0.5 * np.sign(X.left * X.right)

    stump = {"num_leaves": 2, "num_iterations": 1}
    y = truth(X) + rng.normal(size=len(X))
    found = verdicts(judged(truth, X, y, learner=stump, threshold=0.15))
    assert found["near"] == found["bend"] == "confirmed"
    assert {found["left"], found["right"]} <= {"confirmed", "undecided"}


def test_a_product_that_both_models_miss_is_not_noise():
    rng, X = normals(4000, ["big", "partner"])
    y = X.big + 0.2 * X.big * X.partner + rng.normal(size=len(X))
    found = judged(lambda X: X.big + 0.01 * X.partner, X, y, learner={"num_leaves": 2})
    assert verdicts(found)["partner"] == "undecided"
    assert found.evidence().own[1] == pytest.approx(0.2, abs=0.04)


def test_a_proxy_inside_an_interaction_is_not_confirmed():
    rng, X = normals(5000, ["a", "b"])
    X["near"] = 0.9 * X.a + 0.44 * rng.normal(size=len(X))
    y = X.a * X.b + 0.3 * rng.normal(size=len(X))
    found = judged(boosted(X, y), X, y, learner={"feature_fraction": 0.67})
    assert verdicts(found) == {"a": "confirmed", "b": "confirmed", "near": "proxy"}


def test_only_held_out_rows_score_the_audited_model():
    rng, X = normals(3000, ["real", "junk"])
    y = X.real + rng.normal(size=len(X))
    unseen = np.arange(len(X)) >= 1500
    forest = RandomForestRegressor(5, random_state=0).fit(X[~unseen], y[~unseen])
    for held_out in (None, unseen):
        found = judged(forest, X, y, held_out=held_out, threshold=0.15)
        assert verdicts(found) == {"real": "confirmed", "junk": "noise"}
        assert found.permutation.cross_fitted == (held_out is None)
        assert found.permutation.p_value[1] > 0.01


def test_under_a_log_link_effects_read_as_factors():
    rng, X = normals(8000, ["real", "junk"])
    exposure = rng.uniform(0.2, 1, len(X))
    y = pd.Series(rng.poisson(exposure * np.exp(0.3 * X.real)), name="claims")
    model = boosted(X, y / exposure, objective="poisson")
    found = judged(model, X, y, sampling={"exposure": exposure}, threshold=0.1)
    assert found.threshold_text == f"{TIMES}1.11 on expected claims"
    assert found.evidence().own[0] == pytest.approx(0.3, abs=0.04)
    assert verdicts(found) == {"real": "confirmed", "junk": "noise"}


def test_repeated_customers_do_not_confirm_noise():
    rng, X = normals(400, ["real", "junk"])
    y, rows = X.real + rng.normal(size=400), np.repeat(np.arange(400), 10)
    X, y = X.take(rows), y.take(rows)
    found = judged(boosted(X, y), X, y, sampling={"groups": rows})
    assert verdicts(found) == {"real": "confirmed", "junk": "undecided"}


def test_null_p_values_are_not_too_small_beside_a_strong_relative():
    p_values = []
    for seed in range(25):
        rng, X = normals(1000, ["real", "junk"], seed)
        X["score"] = 0.9 * X.real + 0.44 * rng.normal(size=len(X))
        found = judged(lambda X: X.sum(axis=1), X, 3 * X.real + rng.normal(size=len(X)))
        p_values += [case.own.p_value for case in found.cases if case.feature != "real"]
    assert np.mean(np.array(p_values) < 0.05) <= 0.08


def test_motor_forest_has_a_proxy_and_features_that_share_credit():
    data = sa.datasets.motor(6000)
    X = data.drop(columns=["premium", "claims", "exposure"])
    forest = RandomForestRegressor(15, min_samples_leaf=10, max_features=3, random_state=0)
    found = verdicts(judged(forest.fit(X, data.premium), X, data.premium))
    assert found["new_score"] == "proxy"
    assert found["prior_claims"] == "confirmed"
    assert found["young_driver"] == "shared"


@pytest.mark.parametrize("size", [0.0, 0.3, 1.0, 30.0])
def test_bounds_on_a_sum_of_squares_cover_near_zero_and_far_from_it(size):
    rng, spread = np.random.default_rng(0), np.linspace(0.05, 0.2, 10)
    draws = size / np.sqrt(10) + spread * rng.normal(size=(400, 10))
    sums = [Squares.of(Inference(draw, np.diag(spread**2))) for draw in draws]
    _, lower, upper = np.transpose([found.root(0.95, 0.0) for found in sums])
    assert 0.92 <= np.mean((lower <= size) & (size <= upper)) < 0.995


@pytest.mark.parametrize("threshold", [0, -1, np.nan])
def test_a_threshold_must_be_positive(every_kind, threshold):
    with pytest.raises(sa.InputError, match="threshold"):
        judged(*every_kind, threshold=threshold)


def survey(rows, slope, shared=0.5, items=20):
    rng, X = normals(rows, [f"q{k}" for k in range(items)])
    X = np.sqrt(1 - shared) * X + np.sqrt(shared) * rng.normal(size=(rows, 1))
    y = slope * X.sum(axis=1)
    X["x"] = rng.normal(size=rows)
    return X, y + 0.7 * X.x + 0.5 * rng.normal(size=rows)


def everything(X):
    return X.sum(axis=1)


@pytest.mark.parametrize("slope", [0.05, 0.015])
def test_many_small_true_causes_are_one_finding_and_none_is_cleared(slope):
    found = judged(everything, *survey(3000, slope), threshold=0.1)
    assert set(verdicts(found).values()) <= {"confirmed", "shared"}
    (group,) = found.groups().itertuples()
    assert set(group.features.split(", ")) == {f"q{k}" for k in range(20)}
    assert group.own == pytest.approx(slope * np.sqrt(20 * 0.5 + 400 * 0.5), abs=0.04)


@pytest.mark.parametrize("shared", [0.0, 0.2])
def test_what_is_cleared_can_be_dropped_together_even_if_loosely_related(shared):
    X, y = survey(6000, 0.04, shared)
    found = judged(everything, X, y, threshold=0.1)
    cleared = [
        name for name, said in verdicts(found).items() if said in ("minor", "noise", "proxy")
    ]
    assert cleared
    design = np.column_stack([np.ones(len(X)), X.drop(columns=cleared)])
    effect = 0.04 * X[cleared].sum(axis=1)
    lost = np.std(effect - design @ np.linalg.lstsq(design, effect)[0])
    assert lost < 0.1
    assert 0.8 * lost < found.dropped < 0.1


def test_a_small_real_effect_is_minor():
    rng, X = normals(6000, ["big", "slight", "junk"])
    y = X.big + 0.08 * X.slight + rng.normal(size=len(X))
    found = verdicts(judged(everything, X, y, threshold=0.15))
    assert found == {"big": "confirmed", "slight": "minor", "junk": "noise"}


def test_a_label_is_named_as_the_twin_and_not_a_looser_relative_that_is_confirmed():
    rng, X = normals(3000, ["income"])
    zone = rng.integers(30, size=len(X))
    X = X.assign(density=rng.normal(size=30)[zone], zone=pd.Categorical(zone))
    X["income"] += 0.6 * X.density
    y = X.income + X.density + rng.normal(size=len(X))
    found = judged(boosted(X, y), X, y)
    assert verdicts(found) == {"income": "confirmed", "density": "shared", "zone": "shared"}
    assert "zone (correlation 1.00)" in found.table().set_index("feature").reason["density"]
    assert found.evidence().set_index("feature").twin["density"] == "zone"


def test_unread_columns_are_judged_against_the_model_and_not_against_each_other():
    rng, X = normals(3000, ["read", "lost", "partner", "junk"])
    X["copy"], X["echo"] = 2 * X.lost, X.read + 0.5 * rng.normal(size=len(X))
    y = X.read + 0.3 * X.lost + 0.3 * X.read * X.partner + rng.normal(size=len(X))
    found = verdicts(judged(lambda X: X.read, X, y))
    missed, unused = ["lost", "copy", "partner"], ["junk", "echo"]
    expected = dict.fromkeys(missed, "missed") | dict.fromkeys(unused, "unused")
    assert found == {"read": "confirmed"} | expected
