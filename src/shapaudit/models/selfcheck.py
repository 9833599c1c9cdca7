"""Comparing a model as read with its own library. A wrong number is worse than no number."""

import numpy as np
import pandas as pd

from shapaudit.arrays import Ints
from shapaudit.data.columns import is_categorical, map_columns, numbers
from shapaudit.errors import InputError, ModelError
from shapaudit.models.model import Model

_SPREAD_ROWS = 256
_LEVELS_PER_COLUMN = 64


def check_against_library(model: Model, table: pd.DataFrame) -> None:
    """Refuse `model` unless it predicts as its library does on the telling rows of `table`."""
    if model.native is None:
        return
    frame = model.inputs(table)
    rows = telling_rows(frame)
    frame = frame.take(rows).reset_index(drop=True)
    ours = np.column_stack([model.select(name).on(frame).prediction for name in model.outputs])
    try:
        theirs = np.asarray(model.native(frame), np.float64).reshape(ours.shape)
    except InputError:
        raise
    except Exception as error:  # Each library has its own error types.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"The model cannot predict these rows ({cause}). Pass the columns with the types and "
            "levels that they had in training."
        ) from error
    gap = np.abs(ours - theirs).max(axis=1)
    wrong = ~(gap <= model.tolerance)
    if wrong.any():
        first = int(np.argmax(wrong))
        raise ModelError(
            f"The model as read ({model.description}) differs from its library's own prediction by "
            f"{gap[first]:.3g} on data row {rows[first] + 1}, where rounding explains "
            f"{model.tolerance:.3g}, so it is not explained. Check that the columns have the types "
            "used in training, or pass the model's predict function instead."
        )


def telling_rows(frame: pd.DataFrame) -> Ints:
    """Choose rows from all over, and those where readers go wrong: gaps, extremes, zeros, levels.

    Checking every row would take the library longer than the explanation takes.
    """
    if len(frame) <= _SPREAD_ROWS:
        return np.arange(len(frame))
    spread = np.linspace(0, len(frame) - 1, _SPREAD_ROWS).astype(np.int64)
    return np.unique(np.concatenate([spread, *map_columns(_telling, frame, frame).values()]))


def _telling(column: pd.Series) -> Ints:
    if is_categorical(column):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        # Codes count up in order of appearance, and the last to appear are the rarest.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        return np.append(firsts[-_LEVELS_PER_COLUMN:], column.isna().argmax())
    values = numbers(column)
    # numpy's argmin copies an array that is read-only, as pandas' are.
    special = (0, np.fmin.reduce(values), np.fmax.reduce(values))
    return np.array([np.isnan(values).argmax(), *((values == x).argmax() for x in special)])
