"""Features as LightGBM takes them, binned once for any number of fits to any of their rows."""

from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.columns import is_categorical, level_codes, numbers, recode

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


class Binned:
    """A frame that is binned on first use. Threads share the bins; another process rebins."""

    def __init__(self, frame: pd.DataFrame, settings: dict[str, Any]) -> None:
        self.frame, self._lock = frame, Lock()
        self._whole: lgb.Dataset | None = None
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
        return Binned, (self.frame, self.settings)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.fit(self.frame)

    def _bin(self) -> lgb.Dataset:
        columns, labels = np.column_stack(self.encoder(self.frame)), self.encoder.categorical
        return lgb.Dataset(columns, categorical_feature=labels, params=self.settings).construct()

    def dataset(
        self, rows: Ints, label: Floats, weight: Floats, start: Floats | None = None
    ) -> lgb.Dataset:
        """Return `rows`, which must ascend, with their own labels, weights and starting scores."""
        with self._lock:
            if self._whole is None:
                self._whole = self._bin()
        subset = self._whole.subset(rows.tolist()).construct()
        return subset.set_label(label).set_weight(weight).set_init_score(start)
