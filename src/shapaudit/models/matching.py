"""Matching a model's inputs to the columns of a table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.frames import require_columns
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError, ModelError
from shapaudit.models.model import Model
from shapaudit.models.parts import Prepared


def match_columns(sample: Sample, names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """Return the sample's column for each of a model's `count` inputs.

    They match by name if both sides have names, else by position. Whole numbers are names if the
    two sides share some, other than the 0, 1, 2... that a table has by default.
    """
    columns = list(sample.table.columns)
    if names is not None and not sample.named:
        shared = {str(name) for name in names if str(name).lstrip("-").isdigit()} & set(columns)
        default = columns == [str(j) for j in range(len(columns))]
        by_name = len(shared) == count or (bool(shared) and not default)
    if names is None or not (sample.named or by_name):
        if len(sample.features) != count:
            unnamed = "model" if names is None else "table"
            raise ModelError(
                f"The model takes {count} columns but the data has {len(sample.features)}, and the "
                f"{unnamed} has no column names to match them by. Pass exactly the columns used "
                "in training, in the same order."
            )
        return sample.features
    wanted = [str(name) for name in names]
    spare = set(columns) - set(wanted)
    alike = Counter(map(_words, spare))
    stored = {_words(column): column for column in spare if alike[_words(column)] == 1}
    found = [name if name in sample.table else stored.pop(_words(name), name) for name in wanted]
    try:
        require_columns(columns, found, "The model's input")
    except InputError as error:
        raise ModelError(f"{error} Pass every column used in training.") from None
    return tuple(found)


def _words(name: str) -> tuple[str, ...]:
    """Drop from a name what libraries and files respell: case, spaces and a tuple's marks."""
    if unnamed := re.fullmatch(r"Unnamed:[ _](\d+)", name):  # pandas counts these from 0.
        return "unnamed", str(int(unnamed[1]) + 1)
    return tuple(re.findall(r"[^\s_(),']+", name.casefold()))


def numbered_names(sample: Sample, names: Sequence[str]) -> Sequence[str] | None:
    """Return `names`, or None if they are a library's stand-ins 0, 1, 2... which no column has."""
    made_up = list(names) == [str(j) for j in range(len(names))]
    return None if made_up and not set(names) <= set(sample.table) else names


def widen(model: Model, sample: Sample) -> Model:
    """Restate `model` over the sample's features, in their order. It ignores those it lacks."""
    wanted = {*sample.features, *model.features}
    features = tuple(column for column in sample.table.columns if column in wanted)
    if features == model.features:
        return model
    return behind(model, features, partial(pd.DataFrame.reindex, columns=list(model.features)))


def behind(
    model: Model, features: tuple[str, ...], prepare: Callable[[pd.DataFrame], pd.DataFrame]
) -> Model:
    """Restate `model` over `features`, from which `prepare` makes each input of the same name."""
    source = np.array(pd.Index(features).get_indexer(list(model.features)))
    outputs = {
        name: tuple(Prepared(part, prepare, source) for part in parts)
        for name, parts in model.outputs.items()
    }
    native = model.native and _Behind(model.native, prepare)
    return replace(model, features=features, outputs=outputs, native=native)


@dataclass(frozen=True)
class _Behind:
    predict: Callable[[pd.DataFrame], Floats]
    prepare: Callable[[pd.DataFrame], pd.DataFrame]

    def __call__(self, frame: pd.DataFrame) -> Floats:
        return self.predict(self.prepare(frame))
