"""The left-hand side of a formula, which may transform the outcome or name its classes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.sample import Sample
from shapaudit.models.links import IDENTITY, LOG, RAW
from shapaudit.models.model import Model

_NAME = r"""(?:Q\(['"](.+)['"]\)|`(.+)`|([\w. ]+))"""


def with_response(model: Model, response: str, sample: Sample) -> Model:
    """Give a model of log(cost) its link. Under other functions, the score is no mean of cost."""
    function = re.fullmatch(r"([\w.]+)\((.*)\)", response)
    if function is None or function[1] in ("Q", "C") or model.link != IDENTITY:
        return model
    if function[1] == "I" and not re.search(r"\w\(|\*\*", function[2]):  # A ratio or a sum.
        return model
    model = replace(model, description=f"{model.description}, of {response}")
    logged = re.fullmatch(rf"(?:np\.|numpy\.)?log\({_NAME}\)", response)
    if logged and sample.y is None:
        return replace(model, link=LOG, family=None)
    name = logged and (logged[1] or logged[2] or logged[3])
    if sample.y is not None and name in sample.table and not is_categorical(sample.table[name]):
        # The outcome that is given may be either the column or its log.
        values = numbers(sample.table[name])
        if np.array_equal(sample.y, values):
            return replace(model, link=LOG, family=None)
        if values.min() > 0 and np.allclose(sample.y, np.log(values)):
            return model
    return replace(model, link=RAW, family=None)


def classes_in(columns: Sequence[str]) -> tuple[str, str] | None:
    """Read the columns "y[a]" and "y[b]" of an outcome of labels. The first is the one modelled."""
    found = [re.fullmatch(r".*?\[(.*)\]", name) for name in columns]
    labels = [match[1] for match in found if match]
    return (labels[1], labels[0]) if len(labels) == len(columns) == 2 else None
