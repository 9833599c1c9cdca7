"""What a topic gives the pack, and the wording that topics share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import pandas as pd

from shapaudit.auditing.analysis import Analysis
from shapaudit.report.blocks import Section
from shapaudit.report.pack import Sheet
from shapaudit.result import Result

Named = Iterator[tuple[str, Sheet]]

_NAMED = 8


@dataclass(frozen=True)
class Topic:
    """Each function gives nothing for an audit that lacks the topic's results."""

    findings: Mapping[str, Callable[[Analysis], str | None]] = field(default_factory=dict)
    """Sentences for the summary, by heading."""
    cautions: Callable[[Analysis], Iterable[str]] = lambda _: ()
    sheets: Callable[[Analysis], Iterable[tuple[str, Sheet]]] = lambda _: ()
    """Tables for the workbook and the JSON, by a short name."""
    section: Callable[[Analysis], Section | None] = lambda _: None


def sheet(name: str, result: Result | None, view: str = "table", title: str = "") -> Named:
    """Yield the table that the method `view` of `result` returns, if there is a result."""
    if result is not None:
        table = getattr(result, view)()
        yield name, Sheet(title or result.title, result.about, result.varies, table)


def listed(names: Iterable[object], most: int = _NAMED, joint: str = ", ") -> str:
    """Join names as prose, cutting a long list short."""
    words = [str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    last = " and " if joint == ", " else joint
    return last.join(filter(None, [joint.join(words[:-1]), *words[-1:]]))


def by_kind(table: pd.DataFrame, names: pd.Series, column: str, order: Iterable[str] = ()) -> str:
    """List `names` under each kind in `column`."""
    kinds = [kind for kind in dict.fromkeys([*order, *table[column]]) if kind in set(table[column])]
    return " ".join(f"{k.capitalize()}: {listed(names[table[column] == k])}." for k in kinds)


def with_interval(row: pd.Series, style: str) -> str:
    return f"{row['estimate']:{style}} ({row['lower']:{style}} to {row['upper']:{style}})"
