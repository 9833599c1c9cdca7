"""The ways in which people write numbers and dates. Each parser returns every possible reading."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shapaudit.arrays import Array, Bools, Floats

_UNIT = r"[%$€£¥]"
_GAP = r" '’\x{a0}\x{202f}"  # noqa: RUF001
_MINUS = r"\x{2212}"
_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
NUMBER_LIKE = (
    rf"{_PLAIN}|^[-+({_MINUS}]?{_UNIT}?[{_GAP}]?-?[.,]?\d[\d.,{_GAP}]*(e[+-]?\d+)?{_UNIT}?[-)]?$"
)
"""Matches what was meant as a number, even if it is not a valid one."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_ISO = r"^\d{4}[-/.]\d\d?[-/.]\d\d?([ T]\d|$)"
_PARTS = (
    rf"(?i)^(?P<first>\d\d?|{_MONTH})[-/. ]+(?P<second>\d\d?|{_MONTH})[-/., ]+"
    r"(?P<year>\d{4}|\d\d)(?: +(?P<time>\d\d?:.*))?$"
)
_UNSPACED = rf"(?i)^(\d\d?)({_MONTH})(\d+)$"  # As SAS writes them: 31JAN2024.
DATE_LIKE = f"{_PARTS}|{_ISO}|{_UNSPACED}"
"""Matches what was meant as a date, with or without a time."""

SHORT_DATE = r"^\d\d?[-/. ]\d\d?[-/. ]\d\d( |$)"
"""Matches dates such as 24/01/31, which may even begin with the year."""

_ORDERS = {"day first": ("%d %m", "%d %b", "%d %B"), "month first": ("%m %d", "%b %d", "%B %d")}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def matches(text: pa.Array, pattern: str) -> Bools:
    """Tell which cells match the regular expression."""
    return np.asarray(pc.match_substring_regex(text, pattern))


def all_plain(text: pa.Array, which: Bools) -> bool:
    """Tell whether all the chosen cells are numbers as programs write them. This is quick."""
    try:
        return not (np.isnan(_cast(text, which)) & which).any()
    except pa.ArrowInvalid:
        return False


def parse_numbers(text: pa.Array, filled: Bools, stored: Bools) -> dict[str, Floats]:
    """Return the `filled` cells as numbers, NaN where unreadable, under each decimal mark."""
    try:
        point = _cast(text, filled)
    except pa.ArrowInvalid:
        text, scale = _without_units(text, filled)
        point, comma = (_grouped(text, *marks) / scale for marks in (".,", ",."))
    else:
        # The usual case. A comma reading is possible only if every point could set off thousands.
        dotted = np.asarray(pc.match_substring(text, ".")) & filled & ~stored
        comma = np.where(dotted, np.nan, point)
        if dotted.any() and not np.isnan(_grouped(text.filter(dotted)[:100], ",", ".")).any():
            comma = _grouped(text, ",", ".")
    return {
        ".": np.where(filled, point, np.nan),
        ",": np.where(filled, np.where(stored, point, comma), np.nan),
    }


def _cast(text: pa.Array, which: Bools) -> Floats:
    return np.asarray((text if which.all() else pc.if_else(which, text, None)).cast(pa.float64()))


def _without_units(text: pa.Array, filled: Bools) -> tuple[pa.Array, Floats]:
    """Rewrite signs, and remove a currency or percent sign that the whole column shares."""
    text = pc.replace_substring_regex(text, _MINUS, "-")
    text = pc.replace_substring_regex(text, r"^\((.*)\)$", r"-\1")
    percent = np.asarray(pc.match_substring(text, "%"))
    units = pc.extract_regex(text.filter(filled & matches(text, _UNIT)), f"(?P<unit>{_UNIT})")
    bare = filled & ~percent & matches(text, "[1-9]")
    if len(units) and not (percent.any() and bare.any()):
        unit = units.field("unit")[0].as_py()
        text = pc.replace_substring_regex(text, f"[{_GAP}]?[{unit}][{_GAP}]?", "")
    return text, np.where(percent, 100.0, 1.0)


def _grouped(text: pa.Array, decimal: str, thousands: str) -> Floats:
    between = f"[{thousands}{_GAP}]"
    grouped = matches(text, rf"^[+-]?[1-9]\d{{0,2}}({between}\d{{3}})+([{decimal}]\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, between, ""), text)
    valid = ~matches(text, between)
    text = pc.replace_substring(text, decimal, ".")
    return _cast(text, valid & matches(text, _PLAIN))


def parse_dates(text: pa.Array, filled: Bools, day_first: bool | None) -> dict[str, Array]:
    """Return the `filled` cells as dates, NaT where unreadable, under each possible order."""
    iso = matches(text, _ISO) & filled
    if 2 * iso.sum() > filled.sum():
        return {"year first": _to_dates(text.to_pandas().where(iso), "ISO8601")}
    text = pc.replace_substring_regex(text, _UNSPACED, r"\1 \2 \3")
    parts = pc.extract_regex(pc.if_else(filled, text, None), _PARTS).flatten()
    first, second, year, time = (part.to_pandas() for part in parts)
    named = matches(text, f"(?i){_MONTH}")
    short = year.str.len() == 2
    doubtful = short & year.between("40", "68")  # "55" may be 1955 or 2055.
    year = year.mask(short, year.ge("69").map({True: "19", False: "20"}) + year).mask(doubtful)
    spaced = (first + " " + second + " " + year + " " + time).str.strip()
    found = {}
    for order, formats in _ORDERS.items():
        if day_first in (None, order == "day first") or named[filled].all():
            found[order] = dates = np.full(len(text), "NaT", "datetime64[us]")
            for layout in (f"{date} %Y{time}" for time in _TIMES for date in formats):
                unread = np.isnat(dates) & spaced.notna().to_numpy()
                if not np.isnat(_to_dates(spaced[unread][:50], layout)).all():
                    dates[unread] = _to_dates(spaced[unread], layout)
    return found


def _to_dates(text: pd.Series, layout: str) -> Array:
    dates = pd.to_datetime(text, format=layout, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy("datetime64[us]")
