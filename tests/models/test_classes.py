"""Either class of a binary classifier, matched to the outcome by label; and Tweedie's power."""

import catboost
import glum
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tree_cases import read

import shapaudit as sa

QUIET = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
CHURNED = (X["a"] + rng.logistic(size=400) > 0.5).to_numpy()
STATUS = np.where(CHURNED, "churned", "stayed")
CLASSIFIERS = [
    lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
    catboost.CatBoostClassifier(5, depth=2, **QUIET),
    RandomForestClassifier(3, max_depth=3),
    make_pipeline(StandardScaler(), LogisticRegression()),
    GaussianNB(),
]


def chance(model, **options):
    found = read(model, X, **options)
    return found.positive, found.mean(found.on(X).prediction)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_either_class_is_explained_and_the_outcomes_label_chooses(model):
    chances = model.fit(X, STATUS).predict_proba(X)
    values = [sa.shap_values(model, X[:30], output=label) for label in ("churned", "stayed")]
    assert_allclose(values[0].values, -values[1].values)
    for k, label in enumerate(("churned", "stayed")):
        found = read(model, X).select(label)
        assert_allclose(
            found.mean(values[k].values.sum(1) + values[k].base_value), chances[:30, k], 0, 1e-9
        )
        positive, predicted = chance(model, y=STATUS, positive=label)
        assert positive == label
        assert_allclose(predicted, chances[:, k], 0, 1e-9)


def test_an_output_that_is_not_the_outcomes_label_is_refused_but_sets_it_in_an_audit():
    model = LogisticRegression().fit(X, STATUS)
    with pytest.raises(sa.ModelError, match="positive='churned'"):
        sa.performance(model, X, STATUS, output="churned")
    audit = sa.audit(X, STATUS, model=model, output="churned", n_jobs=1)
    assert audit.positive == "churned"
    assert_allclose(audit.shap.values.sum(1) + audit.shap.base_value, -model.decision_function(X))


def test_a_model_of_0_and_1_faces_an_outcome_of_0_and_1_or_of_booleans():
    model = xgb.XGBClassifier(n_estimators=3, n_jobs=1).fit(X, CHURNED)
    for y, positive in ((CHURNED * 1, 0), (CHURNED, False)):
        assert_allclose(
            chance(model, y=y, positive=positive)[1], model.predict_proba(X)[:, 0], 1e-5
        )
        assert_allclose(chance(model, y=y)[1], model.predict_proba(X)[:, 1], 1e-5)


@pytest.mark.parametrize(
    "link", [sm.families.links.Logit(), sm.families.links.CLogLog()], ids=["logit", "cloglog"]
)
def test_a_formula_for_labels_models_the_first(link):
    data = X.assign(status=STATUS)
    model = smf.glm("status ~ a + b", data, family=sm.families.Binomial(link)).fit()
    assert_allclose(chance(model, y=STATUS, positive="churned")[1], model.predict(X))
    assert_allclose(chance(model, y=STATUS, positive="stayed")[1], 1 - model.predict(X))


@pytest.mark.parametrize(
    "fit",
    [
        lgb.LGBMRegressor(objective="tweedie", tweedie_variance_power=1.3, verbose=-1).fit,
        xgb.XGBRegressor(objective="reg:tweedie", tweedie_variance_power=1.3, n_estimators=3).fit,
        catboost.CatBoostRegressor(3, loss_function="Tweedie:variance_power=1.3", **QUIET).fit,
        TweedieRegressor(power=1.3).fit,
        make_pipeline(StandardScaler(), TweedieRegressor(power=1.3)).fit,
        glum.GeneralizedLinearRegressor(family=glum.TweedieDistribution(1.3)).fit,
        lambda X, y: sm.GLM(y, X, family=sm.families.Tweedie(var_power=1.3)).fit(),
    ],
)
def test_tweedies_power_is_read(fit):
    assert read(fit(X, CHURNED * np.exp(X["b"])), X).power == pytest.approx(1.3)
