"""How LightGBM reads a column: as numbers, or as codes of the levels that it stored."""

from typing import Any

import pandas as pd

from shapaudit.data.columns import is_categorical
from shapaudit.data.sample import Sample
from shapaudit.errors import ModelError
from shapaudit.models.readers.tree_inputs import Coder, Levels, double, single


def choose_coders(
    sample: Sample, features: tuple[str, ...], levels: list[list[Any]], ranges: list[str]
) -> list[Coder]:
    """Return each input's coder, given the stored levels and each input's `feature_infos` entry."""
    columns = [sample.table[name] for name in features]
    if sample.restore is pd.DataFrame.to_numpy and not any(map(is_categorical, columns)):
        # An array holds codes, not labels, and LightGBM rounds an integer one to float32.
        return [single if column.dtype.kind in "iu" else double for column in columns]
    coders: list[Coder] = [double] * len(columns)
    if levels:
        for j, known in zip(_labelled(columns, levels, ranges), levels, strict=True):
            coders[j] = Levels.of(known)
    return coders


def _labelled(columns: list[pd.Series], levels: list[list[Any]], ranges: list[str]) -> list[int]:
    """Find the columns that had the category dtype. The model lists levels by column order alone.

    A file often turns such a column into plain numbers, so weaker signs are tried in turn.
    """
    signs = (
        lambda j: _is_labelled(columns[j]),
        lambda j: not ranges[j].startswith(("[", "none")),
        lambda j: any(
            _held_codes(ranges[j], known) and _within(columns[j], known) for known in levels
        ),
    )
    found: list[int] = []
    for sign in signs:
        found = [j for j in range(len(columns)) if j in found or sign(j)]
        if len(found) >= len(levels):
            break
    if len(found) == len(levels) and all(map(_held_codes, (ranges[j] for j in found), levels)):
        return found
    names = ", ".join(repr(columns[j].name) for j in found) or "none"
    raise ModelError(
        f"The model was trained on {len(levels)} columns of the category dtype, which do not match "
        f"those that look categorical in the data ({names}). Give the category dtype to exactly "
        "the columns that had it in training."
    )


def _is_labelled(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return len(column.cat.categories) > 0
    held = pd.api.types.infer_dtype(column)
    return is_categorical(column) and held != "boolean" and bool(column.notna().any())


def _held_codes(entry: str, known: list[Any]) -> bool:
    """Tell whether an input's training values, "[low:high]" or a list, can be codes of `known`."""
    values = [] if entry == "none" else [float(text) for text in entry.strip("[]").split(":")]
    return all(value.is_integer() and -1 <= value < len(known) for value in values)


def _within(column: pd.Series, known: list[Any]) -> bool:
    return not Levels.of(known).unknown(column).any()
