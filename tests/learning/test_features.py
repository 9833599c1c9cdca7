import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from shapaudit.data.sample import as_sample
from shapaudit.learning.default import DefaultLearner
from shapaudit.learning.features import Features
from shapaudit.regression.families import FAMILIES


@pytest.mark.parametrize("sent", [False, True])
def test_fits_to_shared_bins_equal_fits_to_their_own(sent):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 6, (3000, 2)), columns=["a", "b"])
    X["label"] = rng.choice(list("pqr"), len(X), p=[0.5, 0.3, 0.2])
    features = Features(X, {"seed": 0})
    for name, weights in (("a", rng.uniform(0.5, 2, len(X))), ("b", None)):
        y = rng.poisson(1 + X[name] * (X.label == "p"))
        rows = np.flatnonzero(rng.random(len(X)) < 0.6)
        task = as_sample(X, y, weights=weights, offset=0.1 * X.a), FAMILIES["poisson"], 0
        own, shared = DefaultLearner.of(*task), DefaultLearner(features, *task)
        own, shared = (learner.fit(rows).on(X).prediction for learner in (own, shared))
        assert own.std() > 0.2
        assert_allclose(shared, own, atol=1e-9)
        features = pickle.loads(pickle.dumps(features)) if sent else features
