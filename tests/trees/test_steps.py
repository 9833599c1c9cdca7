import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from shapaudit.data.sample import as_sample
from shapaudit.models.read import read_model
from shapaudit.runtime.threads import running


def boosted():
    return lgb.LGBMRegressor(n_estimators=8, min_data_per_group=2, verbose=-1, n_jobs=1)


def deep_and_one_hot():
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["k"]), remainder="passthrough"
    )
    return make_pipeline(encode, ExtraTreesRegressor(3, random_state=0))


@pytest.mark.parametrize("make", [boosted, deep_and_one_hot])
@pytest.mark.parametrize("slots", [1, 7, 300])
def test_steps_equal_differences_of_the_models_own_predictions(make, slots):
    rng = np.random.default_rng(slots)
    X = pd.DataFrame(rng.normal(size=(2500, 2)), columns=["a", "b"]).assign(unused=0.0)
    X["k"] = pd.Categorical(rng.integers(40, size=len(X)))
    y = X.a * X.b + np.sin(X.k.astype(float)) * X.a + X.a
    X["a"] = X.a.mask(rng.random(len(X)) < 0.1)
    model = make().fit(X, y)
    scored = read_model(model, as_sample(X)).on(X)
    route, slot = rng.integers(50, size=(4, slots)), rng.integers(slots, size=len(X))
    donors = scored.donors([X.a[:50], X.k[:70], X.unused[:50], X.b[:3]])
    for name in ("a", "k", "unused"):
        values = X[name][:50]
        stops = [model.predict(X.assign(**{name: values.array[stop]})) for stop in route[:, slot]]
        with running(1):
            found = scored.steps(name, donors, route, slot)
        assert_allclose(found, np.diff(stops, axis=0), atol=1e-10)
        with running(3):
            assert_array_equal(scored.steps(name, donors, route, slot), found)
