"""Features, outcome and per-row options, checked once at the boundary."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Array, Bools, Floats, Ints
from shapaudit.data.columns import is_categorical, label, level_codes, numbers
from shapaudit.data.frames import (
    Table,
    as_array,
    as_frame,
    as_name,
    has_names,
    require_columns,
    restorer,
)
from shapaudit.errors import InputError

PerRow = Any
"""A column name, or one value per row."""

_ABSENCE = re.compile(
    r"(n|f|0|false|none|nein|neg|negative|absent|off|baseline|reference|before|pre)$"
    r"|(no|non|not|without|controls?|ctrl|placebo|sham|untreated|unexposed)([\W_]|$)"
)
_NEGATIONS = ("un", "non", "not", "no", "in", "im", "il", "ir", "dis")


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows ready for analysis.

    Exposure works the same way in every family: the response is the outcome per unit of exposure,
    and a row counts in proportion to its exposure. For Poisson counts that equals a log offset.
    A row with zero exposure has no mass, and a response of 0.
    """

    table: pd.DataFrame
    """Every column given."""
    features: tuple[str, ...]
    """The columns that no option names, except `lists`."""
    named: bool
    """False if the columns came with positions only."""
    restore: Callable[[pd.DataFrame], Any]
    """Turns a frame back into the kind of table that the user gave."""
    weights: Floats
    exposure: Floats | None = None
    offset: Floats | None = None
    """Added to the prediction on the link scale."""
    groups: Ints | None = None
    """Cluster codes, counted from 0."""
    y: Floats | None = None
    target: str = "y"
    positive: str | None = None
    """The label coded 1, if the target has two labels."""
    index: pd.Index | None = None
    """The rows' labels, if the table came with any."""
    lists: tuple[str, ...] = ()
    """The columns that would be features if they did not hold lists or records."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def outcome(self) -> str:
        """The target in words, with its label coded 1 if it has one."""
        return self.target if self.positive is None else f"{self.target} = {self.positive}"

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The feature columns."""
        if self.features == tuple(self.table.columns):
            return self.table
        return self.table[list(self.features)]

    @cached_property
    def mass(self) -> Floats:
        """How much each row counts in any average or likelihood: weight times exposure."""
        return self.weights if self.exposure is None else self.weights * self.exposure

    @cached_property
    def response(self) -> Floats:
        """The outcome per unit of exposure."""
        if self.y is None:
            raise InputError("This method needs the outcome. Pass y, as values or a column name.")
        if self.exposure is None:
            return self.y
        return np.divide(self.y, self.exposure, out=np.zeros(len(self)), where=self.exposure > 0)

    def with_lists(self) -> "Sample":
        """Make `lists` features too, for a method that leaves their values to the model."""
        wanted = {*self.features, *self.lists}
        return replace(self, features=tuple(n for n in self.table.columns if n in wanted), lists=())

    def with_offset(self, eta: Floats) -> Floats:
        """Add the offset, if there is one, to link-scale predictions of shape (..., rows)."""
        return eta if self.offset is None else eta + self.offset

    def take(self, rows: Ints | Bools) -> "Sample":
        """Return the chosen rows."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        arrays: dict[str, Any] = {
            name: values[rows]
            for name in ("weights", "exposure", "offset", "y", "index")
            if (values := getattr(self, name)) is not None
        }
        if self.groups is not None:
            arrays["groups"] = pd.factorize(self.groups[rows])[0]
        return replace(self, table=self.table.take(rows).reset_index(drop=True), **arrays)


def as_sample(
    X: Table,
    y: PerRow = None,
    *,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    positive: Any = None,
    name: str = "X",
    partial: bool = False,
) -> Sample:
    """Check a table and its per-row options. Columns named as options are not features.

    `positive` is the target's label to code 1. A `partial` table, one batch of many, may have no
    mass.
    """
    table, index = as_frame(X, name), row_labels(X)
    options = [as_name(option, table.columns) for option in (y, weights, exposure, offset, groups)]
    y, weights, exposure, offset, groups = options
    taken = {option for option in options if isinstance(option, str)}
    objects = (str(name) for name, dtype in table.dtypes.items() if dtype.kind == "O")
    lists = tuple(name for name in objects if _holds_lists(table[name]))
    taken.update(lists)
    features = tuple(column for column in table.columns if column not in taken)
    fields: dict[str, Any] = {"weights": np.ones(len(table)), "index": index, "lists": lists}
    if y is not None:
        fields |= _target(per_row(table, y, "Target", index), positive)
    elif positive is not None:
        raise InputError("`positive` names a label of the outcome. Pass y too, or leave it out.")
    for role, option in (("Weights", weights), ("Exposure", exposure)):
        if option is not None:
            fields[role.lower()] = _amounts(per_row(table, option, role, index), role, partial)
    if offset is not None:
        column = per_row(table, offset, "Offset", index)
        fields["offset"] = numbers(column)
        _require(column, np.isfinite(fields["offset"]), "Offset", "a finite number")
    if groups is not None:
        column = per_row(table, groups, "Groups", index)
        fields["groups"] = pd.factorize(column)[0]
        _require(column, fields["groups"] >= 0, "Groups", "filled in")
        if len(table) > 1 and not fields["groups"].any():
            raise InputError(
                f"Groups column {column.name!r} puts every row in one group, so errors cannot be "
                "estimated. Choose a column that tells customers or policies apart."
            )
    if not features:
        raise InputError(f"{name} has no columns left to use as features. Add at least one.")
    sample = Sample(table, features, has_names(X), restorer(X), **fields)
    if not (partial or sample.mass.any()):
        raise InputError("No row has both weight and exposure above zero. Give some rows both.")
    return sample


def _holds_lists(column: pd.Series) -> bool:
    if column.dtype != object:
        return column.dtype.type in (list, dict)
    cells = column.to_numpy()
    first = cells[0 if pd.notna(cells[:1])[0] else np.argmax(pd.notna(cells))]
    return isinstance(first, list | dict | set | np.ndarray)


def row_labels(table: Table) -> pd.Index | None:
    """Return the index of a pandas table, or of a mapping that holds pandas columns."""
    if isinstance(table, Mapping) and any(isinstance(v, pd.Series) for v in table.values()):
        table = pd.DataFrame(table, copy=False)
    return table.index if isinstance(table, pd.DataFrame) else None


def counts_rows(index: pd.Index) -> bool:
    """Tell whether `index` is the default one, 0, 1, 2 and so on, which labels nothing."""
    return not any(index.names) and index.equals(pd.RangeIndex(len(index)))


def in_row_order(option: PerRow, index: pd.Index | None, role: str) -> PerRow:
    """Return `option` ready to match by position the rows that are labelled `index`.

    A pandas column with the same labels in another order is aligned. If either side has the
    default index, it may have been reset, so that neither order can be trusted.
    """
    if not isinstance(option, pd.Series | pd.DataFrame):
        return option
    own = option.index
    if index is not None and _is_reordering(own, index):
        if counts_rows(own) or counts_rows(index) or not index.is_unique:
            raise InputError(
                f"{role} has the table's row labels in another order, so it is unclear which value "
                "belongs to which row. Pass it as `.loc[X.index]` to match by label, or as "
                "`.to_numpy()` to match by position."
            )
        option = option.reindex(index)
    return option.reset_index(drop=True)


def _is_reordering(left: pd.Index, right: pd.Index) -> bool:
    if len(left) != len(right) or left.nlevels != right.nlevels or left.equals(right):
        return False
    return bool(left.isin(right).all() and right.isin(left).all())


def per_row(
    table: pd.DataFrame, option: PerRow, role: str, index: pd.Index | None = None
) -> pd.Series:
    """Return the column that `option` names, or its own values for the rows labelled `index`."""
    if isinstance(option, str):
        require_columns(table.columns, [option], role)
        return table[option]
    option = in_row_order(option, index, role)
    values = option.array if isinstance(option, pd.Series) else as_array(option)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (len(table),):
        raise InputError(
            f"{role} has shape {values.shape}, but the table has {len(table):,} rows. "
            "Give one value per row, or a column name."
        )
    return pd.Series(values, name=getattr(option, "name", None) or role.lower()).infer_objects()


def _require(column: pd.Series, valid: Array, role: str, expected: str) -> None:
    if not valid.all():
        first = int(np.argmin(valid))
        raise InputError(
            f"{role} column {column.name!r} is not {expected} in {np.sum(~valid):,} of "
            f"{len(valid):,} rows (the first is data row {first + 1}: {column.iloc[first]}). "
            "Correct or remove those rows, or choose another column."
        )


def _amounts(column: pd.Series, role: str, partial: bool) -> Floats:
    values = numbers(column)
    _require(column, np.isfinite(values) & (values >= 0), role, "zero or a positive number")
    if not (partial or values.any()):
        raise InputError(f"{role} column {column.name!r} is all zero. Give some rows more.")
    return values


def _target(column: pd.Series, positive: Any) -> dict[str, Any]:
    _require(column, column.notna().to_numpy(), "Target", "filled in")
    if (column == column.iloc[0]).all():
        raise InputError(
            f"Target column {column.name!r} is {column.iloc[0]} in every row, so there is nothing "
            "to explain. Choose a column that varies."
        )
    if is_categorical(column) or positive is not None:
        y, positive = two_labels(column, "Target", positive)
        return {"y": y, "target": str(column.name), "positive": positive}
    y = numbers(column)
    _require(column, np.isfinite(y), "Target", "a finite number")
    return {"y": y, "target": str(column.name)}


def two_labels(column: pd.Series, role: str, positive: Any = None) -> tuple[Floats, str]:
    """Code a complete two-label column as 0 and 1, and return the label coded 1.

    That is `positive`. By default it is the label that neither negates the other nor means "no" or
    "control" or, failing that, the larger number or the later in alphabetical order.
    """
    if positive is not None and column.nunique() > 2:
        raise InputError(
            f"`positive` chooses one of two labels, but {role.lower()} column {column.name!r} has "
            f"{column.nunique():,} values. Leave it out, or set one value against the rest."
        )
    codes, levels = level_codes(column)
    labels = [str(level) if isinstance(level, str) else label(level) for level in levels]
    shown = ", ".join(map(repr, labels[:5])) + (", ..." if len(labels) > 5 else "")
    if len(labels) != 2:
        raise InputError(
            f"{role} column {column.name!r} has {len(labels):,} labels ({shown}), but must hold "
            "numbers or exactly two labels. Correct stray values, or set one against the rest."
        )
    if positive is not None:
        chosen = _position(positive, levels, labels)
        if chosen is None:
            raise InputError(
                f"`positive` is {positive!r}, which is not a label of {role.lower()} column "
                f"{column.name!r}. Choose from {shown}."
            )
    elif not is_categorical(column):
        chosen = 1
    else:
        chosen = max((0, 1), key=lambda k: _presence(labels[k], labels[1 - k]))
    return (codes == chosen).astype(np.float64), labels[chosen]


def _position(wanted: Any, levels: pd.Index, labels: list[str]) -> int | None:
    """Find a level by its value or else, as a command line gives it, by its spelling."""
    text = str(wanted).strip().casefold()
    by_value = [k for k, level in enumerate(levels) if np.isscalar(wanted) and level == wanted]
    by_text = [k for k in (0, 1) if text in (labels[k].strip().casefold(), str(levels[k]))]
    return next((found[0] for found in (by_value, by_text) if len(found) == 1), None)


def _presence(own: str, other: str) -> tuple[bool, bool, str]:
    """Return a key that sorts the label for "it happened" after the label for "it did not"."""
    letters, others = ("".join(filter(str.isalnum, text.casefold())) for text in (own, other))
    negates = bool(others) and any(letters == prefix + others for prefix in _NEGATIONS)
    return not negates, not _ABSENCE.match(own.strip().casefold()), own.lower()
