import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import shapaudit as sa

CONTROLS = ["a", "b"]
LINEAR = {"learner": LinearRegression(), "treatment_learner": LinearRegression()}
FOLDS = KFold(3, shuffle=True, random_state=0)


def confounded(n=3000, seed=0, binary=False, curved=True):
    """Return controls and treatment, the controls' part of the outcome, and a generator."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    shared = np.cos(1.5 * a) + 0.5 * a * b if curved else 0.7 * a - 0.4 * b
    t = rng.random(n) < expit(shared) if binary else shared + rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "t": t * 1.0}), shared, rng


def additive(n=1000, **options):
    data, shared, rng = confounded(n, **options)
    return data.assign(y=0.5 * data["t"] + shared + rng.normal(size=n))


def effect(data, **options):
    return sa.causal_effect(data, "t", "y", **{"controls": CONTROLS, "n_folds": 3} | options)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial", "gamma"])
def test_the_effect_is_found_under_curved_confounding(family, binary):
    data, shared, rng = confounded(5000, binary=binary)
    eta, truth, options = 0.4 * data["t"] + shared, 0.4, {}
    if family == "gaussian":
        data["y"] = eta + rng.normal(size=5000)
    elif family == "gamma":
        data["y"] = rng.gamma(2, np.exp(eta) / 2)
    elif family == "poisson":
        options["exposure"] = rng.uniform(0.1, 0.5, 5000) * (1 + (data["t"] > 0.5))
        data["y"] = rng.poisson(options["exposure"] * np.exp(eta))
    else:
        data["y"] = np.where(rng.random(5000) < expit(eta), "Yes", "No")
        if binary:
            truth = logit(expit(shared + 0.4).mean()) - logit(expit(shared).mean())
    found = effect(data, family=family, **options)
    naive = effect(data, family=family, controls=[], **options)
    assert abs(found.estimate - truth) < 3 * found.se < abs(naive.estimate - truth)


def leverage_left(sizes):
    return np.sqrt(1 - np.sum((sizes / sizes.sum()) ** 2))


def test_partialling_out_equals_a_regression_of_residuals():
    data = additive(curved=False)
    y, t = (
        data[name] - cross_val_predict(LinearRegression(), data[CONTROLS], data[name], cv=FOLDS)
        for name in "yt"
    )
    groups = np.empty(len(data), int)
    for k, (_, test) in enumerate(FOLDS.split(data)):
        groups[test] = 1000 * k + test // 20
    plain = sm.OLS(y, t.to_numpy()).fit(cov_type="HC0")
    clustered = sm.OLS(y, t.to_numpy()).fit(
        cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False}
    )
    found = effect(data, folds=FOLDS, **LINEAR)
    assert (found.estimate, found.se) == pytest.approx((plain.params.iloc[0], plain.bse.iloc[0]))
    assert found.overlap == pytest.approx(np.mean(t**2) / np.var(data["t"]))
    grouped = effect(data, folds=groups // 1000, groups=groups, **LINEAR)
    sizes = np.bincount(groups)
    assert grouped.se == pytest.approx(clustered.bse.iloc[0] / leverage_left(sizes))


def test_whole_weights_equal_repeated_rows():
    data = additive(600).assign(fold=np.arange(600) % 3, w=np.arange(600) % 4)
    repeated = data.loc[data.index.repeat(data["w"])]
    weighted = effect(data, weights="w", folds="fold", **LINEAR)
    copies = effect(repeated, groups=repeated.index, folds="fold", **LINEAR)
    assert weighted.estimate == pytest.approx(copies.estimate)
    assert weighted.se == pytest.approx(copies.se * leverage_left(data["w"]))


@pytest.mark.parametrize("wrong", ["learner", "treatment_learner"])
def test_one_wrong_learner_does_not_bias_a_binary_treatment(wrong):
    found = effect(additive(5000, binary=True), **{wrong: LinearRegression()})
    assert abs(found.estimate - 0.5) < 3 * found.se < 0.2


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_ratios_with_the_users_learners_match_a_correct_glm(family):
    data, shared, rng = confounded(6000, curved=False)
    eta = 0.4 * data["t"] + shared - 1
    poisson = family == "poisson"
    data["y"] = rng.poisson(np.exp(eta)) if poisson else (rng.random(6000) < expit(eta)) * 1
    glm = sm.families.Poisson() if poisson else sm.families.Binomial()
    exact = sm.GLM(data["y"], sm.add_constant(data[["a", "b", "t"]]), glm).fit()
    learner = PoissonRegressor(alpha=0) if poisson else LogisticRegression()
    found = effect(data, learner=learner, treatment_learner=LinearRegression())
    assert found.estimate == pytest.approx(exact.params["t"], abs=0.7 * exact.bse["t"])
    assert found.se == pytest.approx(exact.bse["t"], rel=0.2)


def test_a_log_offset_is_an_exposure():
    data, shared, rng = confounded()
    years = rng.uniform(0.2, 1, 3000) * (1 + (data["t"] > 0))
    data["y"] = rng.poisson(years * np.exp(0.3 * data["t"] + shared))
    found = effect(data, offset=np.log(years))
    assert abs(found.estimate - effect(data, exposure=years).estimate) < 1.5 * found.se


def test_any_learner_takes_labels_and_weights():
    data = additive(1500, curved=False).assign(kind=lambda d: np.where(d["a"] > 0, "x", "y"))
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    found = effect(
        data,
        controls=[*CONTROLS, "kind"],
        weights=1 + np.arange(1500) % 3,
        learner=make_pipeline(encode, LinearRegression()),
        treatment_learner=KNeighborsRegressor(60),
    )
    assert found.estimate == pytest.approx(0.5, abs=0.1)


def instrumented(binary, strength=1.0, n=4000):
    data, shared, rng = confounded(n, binary=binary)
    hidden = rng.normal(size=n)
    push = strength * 1.5 * data["t"] + hidden + 0.5 * shared - 1
    t = (push > 0) * 1.0 if binary else push
    return data.assign(z=data["t"], t=t, y=0.5 * t + shared + hidden + rng.normal(size=n))


@pytest.mark.parametrize("binary", [False, True])
def test_an_instrument_sees_past_a_hidden_confounder(binary):
    data = instrumented(binary)
    graph = "a, b -> z, t, y\nz -> t -> y\nt <-> y"
    found = effect(data, controls=None, graph=graph, instrument="z")
    assert abs(found.estimate - 0.5) < 3 * found.se < abs(effect(data).estimate - 0.5)
    assert not found.weak_instrument


def test_an_idle_instrument_gives_no_bounds():
    found = effect(instrumented(False, strength=0, n=1000), instrument="z")
    assert (found.lower, found.upper) == (-np.inf, np.inf)
    assert "instrument is WEAK" in repr(found)
    found.plot().figure.canvas.draw()


def test_weak_overlap_is_said_and_none_is_refused():
    data, shared, rng = confounded(curved=False)
    data["y"] = shared + rng.normal(size=3000)
    for t in (shared + 0.1 * rng.normal(size=3000), rng.random(3000) < expit(7 * shared)):
        found = effect(data.assign(t=t))
        assert found.weak_overlap
        assert "Overlap is WEAK" in repr(found)
        assert found.lower < 0 < found.upper
    for t in (2 * data["a"], data["a"].round().clip(-1, 1).abs()):
        with pytest.raises(sa.InputError, match="no overlap"):
            effect(data.assign(t=t, a=t))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_confounder_like_a_control_is_bounded_by_its_benchmark(family):
    rng = np.random.default_rng(0)
    a, hidden, noise = rng.normal(size=(3, 10_000))
    t, eta = 0.5 * (a + hidden) + noise, 0.2 * (a + hidden)
    y = eta + rng.normal(size=10_000) if family == "gaussian" else rng.poisson(np.exp(eta))
    found = effect(pd.DataFrame({"a": a, "t": t, "y": y}), controls=["a"])
    like = found.sensitivity().table().set_index("confounder").loc["as strong as a"]
    assert found.lower > 0
    assert like["lower"] < 0.005 < found.estimate
    assert like["bound_lower"] > -0.6 * found.estimate


def test_a_control_that_moves_only_a_binary_outcome_is_no_threat():
    rng = np.random.default_rng(0)
    a, t = rng.normal(size=(2, 4000))
    data = pd.DataFrame({"a": a, "t": t, "y": rng.random(4000) < expit(2 * a + 0.3 * t)})
    like = effect(data, controls=["a"]).sensitivity().table().iloc[1]
    assert like["treatment_share"] < 0.04 < 0.2 < like["outcome_share"]


def test_a_confounder_at_the_robustness_value_just_cancels_the_effect():
    found = effect(additive(), **LINEAR)
    share = found.robustness_value
    bounds = found.sensitivity(outcome_share=share, treatment_share=share, benchmarks=[])
    assert bounds.table()["bound_lower"][0] == pytest.approx(0, abs=1e-12)
    assert 0 < bounds.robustness_value_interval < share
    bounds.plot().figure.canvas.draw()


def test_repeats_take_the_median_and_threads_change_nothing():
    data = additive(500)
    before = data.copy()
    singles = [effect(data, folds=fold, n_jobs=1) for fold in effect(data, repeats=3).folds]
    assert effect(data, repeats=3, n_jobs=2).estimate == np.median([s.estimate for s in singles])
    assert len(effect(data, folds=RepeatedKFold(n_splits=2, n_repeats=3), **LINEAR).folds) == 3
    pd.testing.assert_frame_equal(data, before)


def test_the_outcomes_and_treatments_units_do_not_matter():
    data = additive()
    scaled = effect(data.assign(y=data["y"] * 1e6 + 1e9, t=data["t"] * 1e-3 + 5))
    assert scaled.estimate == pytest.approx(effect(data).estimate * 1e9, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"controls": None}, "Pass `graph`"),
        ({}, {"controls": ["a", "t"]}, "two roles"),
        ({}, {"controls": ["aa"]}, "Did you mean 'a'"),
        ({"t": 1.0}, {}, "has one value"),
        ({"t": [np.nan, 1.0, 2.0] * 100}, {}, "missing or infinite in 100 rows"),
        ({"t": list("xyz") * 100}, {}, "use dose_response"),
        ({"t": [1] * 3 + [0] * 297}, {}, "A fold has only"),
        ({}, {"method": "doubly_robust"}, "two values"),
        ({}, {"learner": LogisticRegression()}, "is a classifier"),
        ({}, {"learner": LinearRegression}, "scikit-learn estimator"),
        ({"a": np.nan}, LINEAR, "cannot predict 't'"),
        ({}, {"folds": [(np.arange(200), np.arange(100, 300))]}, "each row is tested once"),
        ({}, {"folds": np.arange(300) % 3, "groups": np.arange(300) // 5}, "rows of one group"),
        ({"y": [0, 1] * 150}, {"controls": [], "instrument": "a", "family": "binomial"}, "ratio"),
        ({"y": [0, 0, 0, 1] * 75, "t": [0, 1] * 150}, {}, "hardly varies"),
        ({}, {"repeats": 0}, "at least 1"),
    ],
)
def test_bad_questions_get_clear_errors(change, options, message):
    with pytest.raises(sa.InputError, match=message):
        effect(additive(300).assign(**change), **options)


@pytest.mark.parametrize("model", ["PLR", "IRM", "PLIV", "IIVM"])
def test_the_same_folds_and_learners_match_doubleml(model):
    import doubleml as dml

    binary, instrument = model in ("IRM", "IIVM"), "z" if "IV" in model else None
    data = instrumented(binary, n=800)
    line, arm = LinearRegression(), LogisticRegression() if binary else LinearRegression()
    theirs = getattr(dml, f"DoubleML{model}")(
        dml.DoubleMLData(data, "y", "t", CONTROLS, instrument),
        line,
        *[arm] * (1 + bool(instrument)),
    )
    pairs = list(RepeatedKFold(n_splits=3, n_repeats=3, random_state=0).split(data))
    theirs.set_sample_splitting([pairs[:3], pairs[3:6], pairs[6:]]).fit()
    learners = {"learner": line, "treatment_learner": arm, "instrument_learner": arm}
    ours = effect(data, instrument=instrument, folds=pairs, **learners)
    assert (ours.estimate, ours.se) == pytest.approx((theirs.coef[0], theirs.se[0]), rel=1e-8)
    if instrument is None:
        bounds = theirs.sensitivity_analysis().sensitivity_params
        assert ours.robustness_value == pytest.approx(bounds["rv"][0], rel=0.02)


def test_401k_reproduces_the_reference_estimates(public_data):
    data = pd.read_parquet(public_data("sipp1991_401k.parquet"))
    controls = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    trees = {"learning_rate": 0.05, "max_depth": 3, "early_stopping": False, "random_state": 0}
    linear = LinearRegression(), make_pipeline(StandardScaler(), LogisticRegression())
    boosted = HistGradientBoostingRegressor(**trees), HistGradientBoostingClassifier(**trees)
    for (outcome, treatment), expected in ((linear, 6144), (boosted, 8930)):
        found = sa.causal_effect(
            data,
            "e401",
            "net_tfa",
            controls=controls,
            method="partially_linear",
            learner=outcome,
            treatment_learner=treatment,
            folds=KFold(5, shuffle=True, random_state=0),
        )
        # The reference is from DoubleML; boosted trees differ a little between library versions.
        assert found.estimate == pytest.approx(expected, abs=1 if expected == 6144 else 200)


def firms(count, size, seed, family="gaussian"):
    """A trait of each firm raises the dose, the outcome and a control. The dose's slope is 0.4."""
    rng, firm = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    trait = rng.normal(size=count)[firm]
    x = trait + rng.normal(size=len(firm))
    dose = trait + 0.5 * x + rng.normal(size=len(firm))
    eta = 0.4 * dose + 0.8 * trait - 0.3 * x
    y = {
        "gaussian": lambda: eta + rng.normal(size=len(firm)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "binomial": lambda: 1 * (rng.random(len(firm)) < 1 / (1 + np.exp(-eta))),
    }[family]()
    return pd.DataFrame({"firm": [f"f{k}" for k in firm], "x": x, "dose": dose, "y": y})


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize(("count", "size", "groups"), [(40, 30, "firm"), (400, 5, None)])
def test_a_control_with_thin_or_unseen_levels_is_adjusted_for(family, count, size, groups):
    z = []
    for seed in range(6):
        data = firms(count, size, seed, family)
        found = sa.causal_effect(
            data, "dose", "y", controls=["x", "firm"], groups=groups, n_folds=2
        )
        z.append((found.estimate - 0.4) / found.se)
        assert found.se < 0.12
    assert abs(np.mean(z)) < 1
    assert np.std(z) < 1.8


def test_fixed_effects_equal_a_regression_on_every_level():
    data = firms(150, 4, 0).assign(treated=lambda d: d.dose > 0)
    found = sa.causal_effect(data, "treated", "y", controls=["firm"], **LINEAR)
    theirs = smf.ols("y ~ I(1.0 * treated) + firm", data).fit()
    assert found.estimate == pytest.approx(theirs.params.iloc[-1], abs=0.1 * theirs.bse.iloc[-1])
    assert found.se == pytest.approx(theirs.bse.iloc[-1], rel=0.15)
    with pytest.raises(sa.InputError, match="within levels"):
        sa.causal_effect(data, "treated", "y", controls=["firm"], method="doubly_robust")
    with pytest.raises(sa.InputError, match="no overlap"):
        sa.causal_effect(data.assign(dose=data.index // 4 % 7), "dose", "y", controls=["firm"])
    curve = (
        sa.dose_response(firms(400, 5, 1), "dose", "y", controls=["x", "firm"]).contrasts().iloc[0]
    )
    assert curve["lower"] < 0.4 * (curve["high"] - curve["low"]) < curve["upper"]
