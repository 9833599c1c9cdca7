"""The role of each column in an audit, and a record of what was done with it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Ints
from shapaudit.auditing.counts import refuse_collapsed
from shapaudit.auditing.identifiers import repeating
from shapaudit.data import screening
from shapaudit.data.columns import label, level_codes, numbers
from shapaudit.data.frames import Table, as_name, as_names, find_column, has_names, restorer
from shapaudit.data.leaks import find_leaks
from shapaudit.data.sample import PerRow, Sample, as_sample, per_row
from shapaudit.errors import InputError
from shapaudit.io.files import Loaded, load_table

_HELD_OUT = {
    **dict.fromkeys(("1", "true", "yes", "y", "test", "holdout", "heldout"), True),
    # Validation rows usually steer early stopping or tuning, so the model has seen them.
    **dict.fromkeys(("0", "false", "no", "n", "train", "training", "valid", "validation"), False),
}
_MEASURES = ("target", "exposure", "weights", "offset")
_FEW_NUMBERS = 20


@dataclass(frozen=True, eq=False)
class Roles:
    """A table ready for an audit."""

    sample: Sample
    """Its features are the columns in that role; its table holds every column."""
    options: Mapping[str, str]
    """The column behind each option that was given as a name."""
    protected: tuple[str, ...]
    held_out: Bools | None
    leaks: Mapping[str, str]
    """How each column that gives the target away does so."""
    repeated_rows: int
    """The number of rows whose features repeat an earlier row's."""
    remarks: tuple[str, ...]
    """What a reader of the results should know about the data."""
    columns: pd.DataFrame
    time: pd.Series | None = None
    independent: bool = False
    """Whether the user declared the rows independent."""
    groups_given: bool = False
    counted: bool = False
    """Whether rows were repeated by their counts."""
    dependence: tuple[str, ...] = ()
    """What was found, and done, about rows that depend on each other."""

    def table(self) -> pd.DataFrame:
        """Return one row per column: column, role, type, missing, distinct, note."""
        return self.columns.copy()

    def resolve(self, name: str, role: str = "Column") -> str:
        """Return the column that a user's `name` means."""
        return find_column(self.sample.table.columns, name, role)


@dataclass(eq=False)
class _Column:
    """One column while its role is being decided."""

    values: pd.Series
    role: str | None = None
    notes: list[str] = field(default_factory=list)
    quotes: list[str] = field(default_factory=list)
    """Notes on how it was read, which may quote its cells."""
    problem: str | None = None
    required: bool = False
    """Whether the user or the model asks for it as a feature."""
    kind: str = ""
    distinct: int = 0


def assign_roles(
    data: Loaded | Table,
    *,
    target: PerRow,
    exposure: PerRow = None,
    weights: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    held_out: PerRow = None,
    time: PerRow = None,
    counts: PerRow = None,
    origin: Ints | None = None,
    independent: bool = False,
    positive: object = None,
    features: Collection[str] | None = None,
    drop: Collection[str] = (),
    categorical: Collection[str] = (),
    protected: Collection[str] = (),
    model_inputs: Collection[str] = (),
    tentative: bool = False,
    seed: int = 0,
) -> Roles:
    """Decide the role of each column.

    Without `features`, every column that no option names is a feature, except identifiers, free
    text, constants and columns that give the target away. `model_inputs` are always features, and
    keep the values and types that they came with. While it is `tentative` which those are, a
    feature that cannot be read is no error. With `counts`, the table is already expanded, and
    `origin` has the row that each came from.
    """
    loaded = data if isinstance(data, Loaded) else load_table(data)
    if target is None:
        raise InputError("An audit needs the outcome. Name its column with `target`.")
    if independent and (groups is not None or time is not None):
        raise InputError("`independent` rules out `groups` and `time`. Leave one side out.")

    def find(names: Collection[str], role: str) -> list[str]:
        wanted = as_names(as_name(names, loaded.frame.columns))
        found = (find_column(loaded.frame.columns, name, role) for name in wanted)
        return list(dict.fromkeys(found))

    given = dict(zip(_MEASURES, (target, exposure, weights, offset), strict=True))
    given |= {"groups": groups, "held_out": held_out, "counts": counts}
    given = {option: as_name(value, loaded.frame.columns) for option, value in given.items()}
    options = {
        option: find([name], option.capitalize().replace("_", "-"))[0]
        for option, name in given.items()
        if isinstance(name, str)
    }
    given |= options
    inputs = find(model_inputs, "The model's input")
    chosen = find(() if features is None else features, "Feature")
    claims = {option.replace("_", " "): [name] for option, name in options.items()}
    claims |= {"protected": find(protected, "Protected column"), "feature": chosen}
    claims["dropped"] = find(drop, "Dropped column")
    roles = _without_conflicts(claims, inputs)
    labelled = find(categorical, "Categorical column")

    columns = {}
    for name in loaded.frame.columns:
        column = _Column(loaded.frame[name], roles.get(name), required=roles.get(name) == "feature")
        if name in inputs:
            column.notes.append("an input of the model")
        if loaded.source is None or name not in inputs:
            _take_reading(column, loaded)
        if name in labelled and column.role not in _MEASURES:
            column.values, column.problem = screening.as_labels(column.values), None
            column.notes.append("declared categorical")
        _screen(
            column, all_features=features is None, convert=name not in inputs, tentative=tentative
        )
        columns[name] = column

    # A model without column names takes the features in the order in which they were listed.
    table = pd.DataFrame({name: columns[name].values for name in [*chosen, *columns]}, copy=False)
    per_row_options = {name: given[name] for name in ("weights", "exposure", "offset", "groups")}
    sample = as_sample(
        table, given["target"], name="The table", positive=positive, **per_row_options
    )
    dependence: tuple[str, ...] = ()
    if not tentative:
        asked = groups is None and not independent
        if found := _identifier(list(columns.values()), labelled, origin, asked):
            name, sample = found[0], replace(sample, groups=found[1])
            dependence = (
                f"Column {name!r} repeats, so its {found[1].max() + 1:,} groups of rows count as "
                "the independent draws. To change that, set `groups` or `independent`.",
            )
    if sample.positive is not None and "target" in options:
        columns[options["target"]].notes.append(f"{sample.positive!r} is 1, the other label 0")
    leaks = find_leaks(sample, [n for n in table if columns[n].role == "feature"], seed)
    remarks = [*loaded.remarks, *(_flag(columns[name], how) for name, how in leaks.items())]
    sample = replace(sample, features=_features(table, columns, tentative))
    if loaded.source is not None:
        sample = replace(sample, named=has_names(loaded.source), restore=restorer(loaded.source))
    remarks += _hints([columns[name] for name in sample.features])
    repeated = 0
    if counts is None and not independent:
        repeated = int(pd.util.hash_pandas_object(sample.frame, index=False).duplicated().sum())
        if weights is not None and not tentative:
            refuse_collapsed(_with_keys(sample, columns), options.get("weights", "weights"))
    if repeated and sample.groups is None:
        remarks.append(
            f"{repeated:,} of {len(sample):,} rows repeat an earlier row's features. If they are "
            "the same customer or policy, set `groups`, or they will leak across folds."
        )
    held = _held_out(table, given["held_out"])
    record = pd.DataFrame(map(_record, columns.values()))
    protected_names = tuple(claims["protected"])
    if isinstance(time := as_name(time, table.columns), str):
        time = find([time], "Time")[0]
    return Roles(
        *(sample, options, protected_names, held, leaks, repeated, tuple(remarks), record),
        time=None if time is None else per_row(table, time, "Time"),
        independent=independent,
        groups_given=groups is not None,
        counted=counts is not None,
        dependence=dependence,
    )


def _identifier(
    columns: list[_Column], labelled: list[str], origin: Ints | None, asked: bool
) -> tuple[str, Ints] | None:
    """Give the role of groups to an identifier that repeats, if one is `asked` for and found."""
    candidates = {}
    for column in columns:
        values, name = column.values, str(column.values.name)
        free = column.role == "feature" and not column.required and name not in labelled
        if not (free or column.role in ("left out", "dropped")) or column.kind == "nested":
            continue
        if column.distinct in (0, 1, len(values)):
            continue
        named = screening.names_units(values, column.kind)
        if named and free and origin is not None and column.distinct == len(np.unique(origin)):
            column.role = "left out"
            column.notes.append("an identifier")
        elif asked and (named or (not free and _is_identifier(column))):
            candidates[name] = column
    found = repeating({name: column.values for name, column in candidates.items()}, origin)
    if found:
        candidates[found[0]].role, candidates[found[0]].notes = (
            "groups",
            ["an identifier that repeats"],
        )
    return found


def _is_identifier(column: _Column) -> bool:
    return "identifier" in (screening.identifies(column.values, column.kind, column.distinct) or "")


def _with_keys(sample: Sample, columns: Mapping[str, _Column]) -> Sample:
    """Return the sample with, as features, every column that a table could be collapsed by."""
    described = ("feature", "protected", "left out", "dropped", "groups", "held out")
    keys = [n for n, c in columns.items() if c.role in described and c.kind != "nested"]
    keys = [n for n in keys if columns[n].distinct < len(sample) or n in sample.features]
    return replace(sample, features=tuple(keys))


def _without_conflicts(claims: Mapping[str, list[str]], inputs: list[str]) -> dict[str, str]:
    """Return each named column's role. Dropping a column that has another use is harmless."""
    roles: dict[str, str] = {}
    for role, names in claims.items():
        for name in names:
            first = roles.setdefault(name, role)
            if first != role and (role != "dropped" or first in ("target", "feature")):
                raise InputError(f"Column {name!r} is both {first} and {role}. Give it one role.")
    for name in inputs:
        role = roles.setdefault(name, "feature")
        if role in ("target", "protected", "dropped"):
            raise InputError(
                f"The model takes column {name!r} as an input, so its role cannot be {role!r}. "
                "Change that option, or give a model that was fitted without the column."
            )
    return roles


def _take_reading(column: _Column, loaded: Loaded) -> None:
    """Apply what the reader made of a column of text."""
    reading = loaded.readings.get(str(column.values.name))
    if reading is None:
        return
    if loaded.source is not None and reading.values.dtype.kind in "if":
        # In a table with types, a few numbers stored as text were probably meant as labels.
        if column.role not in _MEASURES and 0 < reading.values.nunique() <= _FEW_NUMBERS:
            return
        column.notes.append("text read as numbers")
    column.values, column.problem = reading.values, reading.problem
    column.quotes += reading.notes


def _screen(column: _Column, *, all_features: bool, convert: bool, tentative: bool) -> None:
    """Make an unclaimed column a feature or leave it out, and refuse a used one that is misread."""
    values = column.values
    column.kind = kind = screening.kind_of(values)
    column.distinct = (values.astype(str) if kind == "nested" else values).nunique()
    reason = screening.unusable(values, kind, column.distinct)
    if column.role is None:
        # Numbers with a stray cell are held as labels, and must not pass for an identifier.
        if column.problem is None or screening.named_as_identifier(values):
            reason = reason or screening.identifies(values, kind, column.distinct)
        reason = reason if all_features else "not among the chosen features"
        column.role = "left out" if reason else "feature"
        column.notes += [reason] if reason else []
    elif kind == "nested" and column.role != "dropped":
        raise InputError(f"Column {values.name!r} {reason}. Give it one value in each row.")
    used = column.role in ("protected", *_MEASURES) or (column.role == "feature" and not tentative)
    if column.problem and used:
        raise InputError(column.problem)
    if convert and column.role in ("feature", "protected"):
        column.values, note = screening.as_feature(values, kind)
        column.notes += [note] if note else []
    if column.role == "feature" and kind == "number" and np.isinf(numbers(values)).any():
        row = np.isinf(numbers(values)).argmax() + 1
        raise InputError(
            f"Column {values.name!r} is infinite in data row {row}. "
            "Correct it, make it blank, or drop the column."
        )


def _flag(column: _Column, how: str) -> str:
    column.notes.append(f"gives the target away: {how}")
    outcome = "It was kept, as asked, so the results may say little about the other features."
    if not column.required:
        column.role = "left out"
        outcome = "It was left out; list it under `features` to keep it."
    return f"Column {column.values.name!r} gives the target away: {how}. {outcome}"


def _features(
    table: pd.DataFrame, columns: Mapping[str, _Column], tentative: bool
) -> tuple[str, ...]:
    features = tuple(name for name in table.columns if columns[name].role == "feature")
    if tentative and not features:  # A model may take what would be left out, such as free text.
        features = tuple(name for name in table.columns if columns[name].role == "left out")
    if not features:
        reasons = [f" {n!r}: {c.notes[-1]}." for n, c in columns.items() if c.role == "left out"]
        raise InputError(
            f"No column is left to use as a feature.{''.join(reasons[:5])} "
            "Add columns, or name the ones to use under `features`."
        )
    return features


def _hints(columns: list[_Column]) -> list[str]:
    remarks = []
    for column in columns:
        if hint := screening.hint(column.values, column.kind, column.distinct):
            column.notes.append(hint)
            remarks.append(f"Column {column.values.name!r} {hint}.")
    return remarks


def _held_out(table: pd.DataFrame, option: PerRow) -> Bools | None:
    if option is None or isinstance(option, bool):
        return np.ones(len(table), bool) if option else None
    column = per_row(table, option, "Held-out")
    codes, levels = level_codes(column)
    words = ["".join(filter(str.isalnum, label(level).casefold())) for level in levels]
    unknown = [
        repr(level) for level, word in zip(levels, words, strict=True) if word not in _HELD_OUT
    ]
    if unknown or (codes < 0).any():
        raise InputError(
            f"Held-out column {column.name!r} has {unknown[0] if unknown else 'blank cells'}. "
            "Mark every row with 1 or 0, yes or no, true or false, or test or train."
        )
    held = np.array([_HELD_OUT[word] for word in words])[codes]
    if not held.any():
        raise InputError(
            f"Held-out column {column.name!r} marks no row as held out. Mark the rows that the "
            "model never saw with 1, yes, true or test, or leave the option out."
        )
    return held


def _record(column: _Column) -> dict[str, Any]:
    private = column.role in ("dropped", "left out", "groups")
    return {
        "column": column.values.name,
        "role": column.role,
        "type": column.kind,
        "missing": int(column.values.isna().sum()),
        "distinct": column.distinct,
        "note": "; ".join([*([] if private else column.quotes), *column.notes]),
    }
