"""How XGBoost reads a column: as float32 numbers, or as codes of the levels that it stored."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.columns import is_categorical, level_codes
from shapaudit.data.sample import Sample
from shapaudit.data.written import written_of
from shapaudit.errors import InputError, ModelError
from shapaudit.models.readers.tree_inputs import Coder, Levels, single

_INTEGERS: dict[Any, str] = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 9))


def categorical_coder(sample: Sample, name: str, stored: dict[str, Any] | None) -> Coder:
    """Return the coder for a categorical input, given the model's entry for its levels."""
    column, written = sample.table[name], written_of(sample.table)
    listed = stored is not None and len(stored["values"]) > 0
    if not is_categorical(column) and not (sample.named and (listed or _are_labels(column))):
        return _codes
    if stored is not None and listed:
        if "offsets" in stored:
            return KnownLevels.of(_text_levels(stored, column))
        # Unsigned levels are stored in the signed type of their width.
        whole = stored["values"].astype(_INTEGERS.get(stored.get("type"), np.int64))
        return KnownLevels(pd.Index(whole.tolist(), dtype=object), whole.dtype)
    # A file gives its labels no order, so that of training cannot be known.
    from_file = written is not None and name in written.columns and _is_sorted(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and not from_file:
        return KnownLevels.of(column.cat.categories)
    raise ModelError(
        f"The XGBoost model knows the levels of {name!r} only by their codes. List the labels in "
        f"the order of training with shapaudit.as_model(model, levels={{{name!r}: [...]}}) "
        f"(--levels {name}=a,b,c), which for codes are 0, 1, 2 and so on."
    )


def _are_labels(column: pd.Series) -> bool:
    """Tell numbers that are unlike the codes 0, 1, 2... in a column long enough to show those."""
    values = column.dropna().unique()
    if not 1 < len(values) <= len(column) / 20:
        return False
    return bool(values.min() > 0 or values.max() >= 2 * len(values))


def _is_sorted(column: pd.Series) -> bool:
    return column.dtype != "category" or column.cat.categories.is_monotonic_increasing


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


@dataclass(frozen=True, eq=False)
class KnownLevels(Levels):
    """Levels among which every row's must be."""

    kind: Any = None
    """The type of whole-number levels, which the library insists on."""

    def as_trained(self, column: pd.Series) -> Any:
        self(column)
        return super().as_trained(column).set_categories(pd.Index(self.listed(), dtype=self.kind))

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
