"""The pack as an Excel workbook. Every text is written as text, never as a formula or a link."""

import io
import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from xlsxwriter import Workbook

from shapaudit.report.pack import Pack, Sheet

_HEADER_ROW = 3
_WIDEST = 90


def render(pack: Pack) -> bytes:
    """Return a workbook with the summary, the verdicts, a sheet per table, and the provenance."""
    summary = pack.summary
    lines = [("Scope", summary.scope), *summary.findings.items()]
    lines += [("Caution", text) for text in summary.cautions]
    lines += [("Data", text) for text in pack.remarks]
    lines += [(f"Not done: {name}", why) for name, why in pack.omitted.items()]
    sheets = {
        "summary": Sheet(pack.title, "", "", pd.DataFrame(lines, columns=["topic", "finding"])),
        "verdicts": pack.verdicts,
        **pack.sheets(),
        "provenance": Sheet(
            "Provenance", "", "", pd.DataFrame(pack.provenance.items(), columns=["item", "value"])
        ),
    }
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        for name, sheet in sheets.items():
            _add_sheet(book, name.replace("_", " ").capitalize(), sheet, pack.notes)
    return file.getvalue()


def _add_sheet(book: Workbook, name: str, sheet: Sheet, notes: str) -> None:
    page = book.add_worksheet(name)
    heading = book.add_format({"bold": True, "bottom": 1})
    text = book.add_format({"text_wrap": True, "valign": "top", "num_format": "@"})
    number = book.add_format({"valign": "top"})
    page.write_string(0, 0, sheet.title, book.add_format({"bold": True, "font_size": 13}))
    if sheet.about:
        about = filter(None, [f"About the {sheet.about}.", sheet.varies, notes])
        page.write_string(1, 0, " ".join(about))
    for j, (header, column) in enumerate(sheet.table.items()):
        page.write_string(_HEADER_ROW, j, str(header), heading)
        width = max(12, len(str(header)) + 2)
        for i, value in enumerate(column.tolist(), _HEADER_ROW + 1):
            if isinstance(value, bool | np.bool_):
                page.write_boolean(i, j, bool(value), number)
            elif isinstance(value, Real) and math.isfinite(value):
                page.write_number(i, j, float(value), number)
            elif not _blank(value):
                page.write_string(i, j, str(value), text)
                width = max(width, len(str(value)) + 2)
        page.set_column(j, j, min(width, _WIDEST))
    page.freeze_panes(_HEADER_ROW + 1, 0)


def _blank(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))
