"""Whether a column can serve as a feature, and in what form."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from shapaudit.data.bins import LEAST_SHOWN_ROWS
from shapaudit.data.columns import is_categorical, numbers
from shapaudit.limits import LIMITS

_ID_WORDS = {"id", "uuid", "guid", "unnamed"}
_ID_ENDINGS = {"no", "nr", "num", "number", "ref", "key", "code", "index", "policy", "customer"}
_CODE_WORDS = {"id", "code", "postcode", "zip", "zipcode", "plz", "region", "zone", "territory"}
_PERSON_WORDS = {
    *("name", "surname", "forename", "firstname", "lastname", "fullname", "username", "email"),
    *("phone", "telephone", "mobile", "address", "customer", "client", "policyholder", "holder"),
    *("insured", "driver", "claimant", "applicant", "patient", "employee", "member", "user"),
    *("person", "owner", "borrower", "student"),
}
_UNIT_WORDS = {
    *("customer", "cust", "client", "policy", "account", "household", "patient", "subject"),
    *("participant", "member", "user", "person", "employee", "student", "borrower"),
}
_JOINED_ID = "(cust|er|ent|ount|cy|pol|row)id$"
_QUALIFIERS = {"first", "last", "full", "given", "family", "middle", "main", "named", "home", "of"}
_EMAIL = r"[^@\s]+@[^@\s]+\.\w+"
_MANY_LEVELS = 20
_DAYS_PER_YEAR = 365.2425


def kind_of(column: pd.Series) -> str:
    """Name what the column holds: number, date, duration, labels, or nested values."""
    held = types.infer_dtype(column)
    if column.dtype.kind == "M" or held in ("date", "datetime", "period"):
        return "date"
    if column.dtype.kind == "m":
        return "duration"
    if column.dtype.type in (list, dict):
        return "nested"
    if held in ("mixed", "mixed-integer", "unknown-array") and any(map(types.is_list_like, column)):
        return "nested"
    return "labels" if is_categorical(column) else "number"


def unusable(column: pd.Series, kind: str, distinct: int) -> str | None:
    """Say why no method could use the column, if none could."""
    if kind == "nested":
        return "holds lists or records"
    if distinct == 0:
        return "empty"
    if distinct == 1 and not column.hasnans:
        return "the same in every row"
    return None


def identifies(column: pd.Series, kind: str, distinct: int) -> str | None:
    """Say why the column names or describes rows and does not measure them, if so."""
    filled = column.count()
    if kind == "labels":
        if _names_people(column, distinct):
            return _identifier(distinct, filled)
        many = distinct > min(LIMITS["levels"], max(_MANY_LEVELS, filled / 2))
        if many or distinct == filled > 9 or _all_thin(column, distinct):
            spaces = column.dropna().head(200).astype(str).str.count(" ").mean()
            return "free text" if spaces >= 2 else _identifier(distinct, filled)
    elif kind != "number" or not _is_whole(column):
        return None
    if _ID_WORDS & set(_words(column)) and distinct > min(filled / 2, max(100, filled / 20)):
        return _identifier(distinct, filled)
    if kind == "number" and distinct == len(column):
        if named_as_identifier(column):
            return "an identifier"
        # Measurements this dense would tie somewhere; a counter never does.
        values = numbers(column)
        expected_ties = distinct**2 / (2 * np.ptp(values))
        counter = values[0] in (0, 1) and np.ptp(values) == distinct - 1
        if (counter or (distinct >= 200 and expected_ties > 20)) and (np.diff(values) > 0).all():
            return "an identifier: it counts the rows"
    return None


def _names_people(column: pd.Series, distinct: int) -> bool:
    """Tell whether labels are e-mail addresses, or many under a name such as driver or surname."""
    words = set(_words(column)) - _QUALIFIERS
    if distinct > _MANY_LEVELS and words and words <= _PERSON_WORDS:
        return True
    return bool(column.dropna().head(200).astype(str).str.fullmatch(_EMAIL).mean() > 0.5)


def _all_thin(column: pd.Series, distinct: int) -> bool:
    """Tell whether there are many labels, and nearly every row has one that repeats only a little.

    A real factor with many levels has some common ones.
    """
    if distinct < 50:
        return False
    rows = column.value_counts()
    return bool(rows[rows < LEAST_SHOWN_ROWS].sum() > 0.9 * rows.sum())


def _identifier(distinct: int, filled: int) -> str:
    return "an identifier" + " that repeats" * bool(distinct < filled)


def named_as_identifier(column: pd.Series) -> bool:
    """Tell whether the name is like id, customerid or policy_no, and unlike paid or bid."""
    words = _words(column) or [""]
    ending = words[-1] in _ID_ENDINGS or re.search(_JOINED_ID, words[-1])
    return bool(_ID_WORDS & set(words) or ending)


def names_units(column: pd.Series, kind: str) -> bool:
    """Tell whether the column says whose a row is, as branch_id, patient and policy_no do."""
    if kind != "labels" and (kind != "number" or not _is_whole(column)):
        return False
    words = _words(column) or [""]
    if _ID_WORDS & set(words) or re.search(_JOINED_ID, words[-1]):
        return True
    return words[0] in _UNIT_WORDS and set(words[1:]) <= _ID_ENDINGS


def hint(column: pd.Series, kind: str, distinct: int) -> str | None:
    """Point out whole numbers that may not be quantities."""
    if kind != "number" or distinct <= 2 or not _is_whole(column):
        return None
    words = set(_words(column))
    if words & _CODE_WORDS:
        return (
            "looks like a code but is used as a quantity; if it is one, list it under `categorical`"
        )
    if "date" in words:
        return "looks like dates stored as numbers, and is used as those numbers"
    return None


def as_feature(column: pd.Series, kind: str) -> tuple[pd.Series, str | None]:
    """Return dates as years with a fraction and durations as days, with a note if changed."""
    if kind == "date":
        dates = column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column
        years = 1970 + numbers(pd.to_datetime(dates, utc=True)) / _DAYS_PER_YEAR
        return pd.Series(years, name=column.name), "used as years: 2024.5 is the middle of 2024"
    if kind == "duration":
        return pd.Series(numbers(column), name=column.name), "used as a number of days"
    return column, None


def as_labels(column: pd.Series) -> pd.Series:
    """Return the column as a categorical. Whole numbers keep their order and lose their ".0"."""
    if column.dtype.kind == "f" and _is_whole(column):
        codes, levels = pd.factorize(column, sort=True)
        whole = pd.Categorical.from_codes(codes, np.asarray(levels, np.int64))
        return pd.Series(whole, name=column.name)
    return column.astype("category")


def _is_whole(column: pd.Series) -> bool:
    values = numbers(column.dropna())
    return bool(((values == np.floor(values)) & (np.abs(values) < 2**63)).all())


def _words(column: pd.Series) -> list[str]:
    """Split names such as customerID, IDpol and policy_no."""
    return [w.lower() for w in re.findall(r"ID(?![A-Z]{2})|[A-Z]?[a-z]+|[A-Z]+", str(column.name))]
