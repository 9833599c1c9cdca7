"""How XGBoost reads a column: as float32 numbers, or as codes of the levels that it stored."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.columns import is_categorical, level_codes
from shapaudit.errors import InputError, ModelError
from shapaudit.models.readers.tree_inputs import Coder, Levels, single


def categorical_coder(column: pd.Series, stored: dict[str, Any] | None, named: bool) -> Coder:
    """Return the coder for a categorical input, given the model's entry for its levels."""
    listed = stored is not None and len(stored["values"]) > 0
    if not is_categorical(column) and not (listed and named):
        return _codes
    if stored is not None and listed:
        levels = _text_levels(stored, column) if "offsets" in stored else stored["values"].tolist()
    elif isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
    else:
        raise ModelError(
            f"The XGBoost model knows the levels of {column.name!r} only by their codes. Pass the "
            "codes, or a category column with the levels in the order of training."
        )
    return _KnownLevels.of(levels)


@dataclass(frozen=True, eq=False)
class WithSentinel:
    """Reads a column as `coder` does, then takes the value `missing` to be missing."""

    coder: Coder
    missing: float

    def __call__(self, column: pd.Series) -> Floats:
        values = self.coder(column)
        return np.where(values == np.float32(self.missing), np.nan, values)


def _codes(column: pd.Series) -> Floats:
    return np.floor(single(column))


class _KnownLevels(Levels):
    def __call__(self, column: pd.Series) -> Floats:
        codes = super().__call__(column)
        unseen = np.isnan(codes) & column.notna().to_numpy()
        if unseen.any():
            raise InputError(
                f"Column {column.name!r} has the level {column.iloc[unseen.argmax()]!r}, which was "
                "not in the training data, and XGBoost gives no prediction for a new level. "
                "Remove those rows, or set the level to missing."
            )
        return codes


def _text_levels(stored: dict[str, Any], column: pd.Series) -> list[str]:
    data, offsets = np.array(stored["values"]).astype(np.uint8).tobytes(), list(stored["offsets"])
    if not data.isascii():
        # XGBoost 3.2 measures levels in characters but cuts them in bytes, which garbles them. The
        # column's own levels are the model's if they garble to the same bytes.
        declared = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else []
        for candidates in (declared, level_codes(column)[1]):
            levels = [str(level) for level in candidates]
            cuts = np.cumsum([0, *map(len, levels)]).tolist()
            if cuts == offsets and "".join(levels).encode()[: cuts[-1]] == data:
                return levels
    try:
        return [data[start:stop].decode() for start, stop in pairwise(offsets)]
    except UnicodeDecodeError:
        raise ModelError(
            f"XGBoost garbled the non-ASCII levels of {column.name!r} when it stored them. Pass "
            "a category column with exactly the levels of training, or refit with a newer XGBoost."
        ) from None
