"""Columns that reached a model as other numbers: labels as codes, a sentinel as NaN, dates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.data.frames import require_columns
from shapaudit.data.sample import Sample
from shapaudit.models.declared import Declared
from shapaudit.models.matching import behind
from shapaudit.models.model import Model
from shapaudit.models.readers.tree_inputs import Coder, Levels


@dataclass(frozen=True, eq=False)
class Recoding:
    """Replaces some columns of a frame by numbers."""

    coders: Mapping[str, Coder]

    @classmethod
    def of(cls, told: Declared, sample: Sample) -> "Recoding":
        """Return what the user's declarations ask for."""
        require_columns(sample.table.columns, told.levels, "In `levels`,")
        coders: dict[str, Coder] = {}
        if told.missing is not None and not np.isnan(told.missing):
            columns = sample.table.items()
            plain = (n for n, c in columns if not is_categorical(c) and c.dtype.kind not in "Mm")
            coders = dict.fromkeys(map(str, plain), partial(_without, told.missing))
        return cls(coders | {name: Levels.of(known) for name, known in told.levels.items()})

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for name in filter(frame.__contains__, self.coders):
            values = self.coders[name](frame[name])
            whole = isinstance(self.coders[name], Levels) and not np.isnan(values).any()
            frame[name] = values.astype(np.int64) if whole else values
        return frame

    def with_dates(self, name: str, sample: Sample) -> "Recoding":
        """Also give a column of dates as the numbers that the table's own library holds."""
        return Recoding({**self.coders, name: partial(_ticks, sample.restore)})

    def before(self, model: Model) -> Model:
        """Return `model`, which was read on recoded columns, as a function of the original ones."""
        used = {name: coder for name, coder in self.coders.items() if name in model.features}
        if not used:
            return model
        known = {name: coder for name, coder in used.items() if isinstance(coder, Levels)}
        found = behind(model, model.features, Recoding(used))
        return replace(found, levels={**model.levels, **known})


def _without(sentinel: float, column: pd.Series) -> Floats:
    values = numbers(column)
    with np.errstate(over="ignore"):
        return np.where(values.astype(np.float32) == np.float32(sentinel), np.nan, values)


def _ticks(restore: Callable[[pd.DataFrame], Any], column: pd.Series) -> Floats:
    stored = restore(column.to_frame())[str(column.name)].to_numpy()
    return np.where(np.isnat(stored), np.nan, stored.astype(np.int64))
