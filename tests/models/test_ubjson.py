import json

import numpy as np
import pytest
import xgboost as xgb
from tree_cases import portfolio

from shapaudit.models.readers.xgboost import ubjson


def assert_same(binary, text):
    if isinstance(text, dict):
        assert list(binary) == list(text)
        assert_same(list(binary.values()), list(text.values()))
    elif isinstance(text, list):
        for ours, theirs in zip(binary, text, strict=True):
            assert_same(ours, theirs)
    else:
        assert binary == (np.float32(text) if isinstance(text, float) else text)


@pytest.mark.filterwarnings("ignore:(?s).*deprecated")
def test_the_binary_form_holds_what_the_text_form_does():
    X, y = portfolio(missing=0.1, levels=40)
    data = xgb.DMatrix(X.rename(columns={"age": "âge"}), y, enable_categorical=True)
    model = xgb.train({"nthread": 1, "max_depth": 2, "booster": "dart", "rate_drop": 0.1}, data, 5)
    assert_same(ubjson.loads(model.save_raw("ubj")), json.loads(model.save_raw("json")))
