"""All that a pack holds, whichever format it is written in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from shapaudit.report.blocks import Section, Table


class Sheet(NamedTuple):
    """A table, with what it shows and what its intervals allow to vary."""

    title: str
    about: str
    varies: str
    table: pd.DataFrame


class Summary(NamedTuple):
    """What was analysed, the findings by topic, and what should give a reader pause."""

    scope: str
    findings: dict[str, str]
    cautions: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Pack:
    """The content. Tables and sections are made only for a format that shows them."""

    title: str
    facts: Mapping[str, str | float | None]
    """What was analysed, under the keys of the JSON."""
    notes: str
    """Sentences that hold for every table."""
    story: Sequence[str]
    summary: Summary
    verdicts: Sheet
    opening: Table
    """The table on the first page."""
    remarks: Sequence[str]
    omitted: Mapping[str, str]
    sheets: Callable[[], Mapping[str, Sheet]]
    sections: Callable[[], Iterable[Section]]
    provenance: Mapping[str, str]
