"""Features as the default learner takes them, prepared once for any number of fits."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import RLock
from typing import Any, TypeVar

import lightgbm as lgb
import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import is_categorical, level_codes, numbers, recode
from shapaudit.learning.splines import Splines

T = TypeVar("T")

_NARROW = 40


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns features into float columns: numbers as they are, labels as level codes."""

    levels: dict[str, pd.Index | None]

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> "Encoder":
        return cls({n: level_codes(c)[1] if is_categorical(c) else None for n, c in frame.items()})

    @property
    def categorical(self) -> list[int]:
        return [j for j, levels in enumerate(self.levels.values()) if levels is not None]

    def __call__(self, frame: pd.DataFrame) -> list[Floats]:
        columns = []
        for name, levels in self.levels.items():
            if levels is None:
                columns.append(numbers(frame[name]))
            else:
                codes = recode(frame[name], levels)
                columns.append(np.where(codes < 0, np.nan, codes))
        return columns


class Features:
    """A frame that is prepared on first use. Threads share the work; another process repeats it."""

    def __init__(self, frame: pd.DataFrame, settings: dict[str, Any]) -> None:
        self.frame, self._lock = frame, RLock()
        self._found: dict[str, Any] = {}
        self.settings = {
            "feature_pre_filter": False,
            "verbose": -1,
            # One thread per fit, with fits run side by side, gives the same trees on any machine.
            "num_threads": 1,
            "deterministic": True,
            # Both build the same histograms. Left to choose, LightGBM would time them, and vary.
            "force_row_wise" if frame.shape[1] <= _NARROW else "force_col_wise": True,
        } | settings
        """LightGBM's parameters, which every fit to these bins must repeat."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.frame, self.settings)

    def _once(self, name: str, prepare: Callable[[], T]) -> T:
        with self._lock:
            if name not in self._found:
                self._found[name] = prepare()
            return self._found[name]

    @property
    def encoder(self) -> Encoder:
        return self._once("encoder", lambda: Encoder.fit(self.frame))

    @property
    def columns(self) -> list[Floats]:
        return self._once("columns", lambda: self.encoder(self.frame))

    @property
    def splines(self) -> Splines:
        return self._once("splines", lambda: Splines.of(self.columns, self.encoder.categorical))

    def _bin(self) -> lgb.Dataset:
        columns, labels = np.column_stack(self.columns), self.encoder.categorical
        return lgb.Dataset(columns, categorical_feature=labels, params=self.settings).construct()

    def dataset(self, rows: Ints, label: Floats, weight: Floats, start: Floats) -> lgb.Dataset:
        """Return `rows`, which must ascend, with their labels, weights and starting scores."""
        subset = self._once("bins", self._bin).subset(rows.tolist()).construct()
        return subset.set_label(label[rows]).set_weight(weight[rows]).set_init_score(start[rows])
