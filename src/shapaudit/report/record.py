"""The pack as JSON, for other programs."""

from typing import Any

import orjson
import pandas as pd

from shapaudit.report.pack import Pack

FORMAT_VERSION = 1


def render(pack: Pack) -> bytes:
    """Return the JSON document. A number that is missing or infinite is null."""
    document = {
        "format": "shapaudit-pack",
        "format_version": FORMAT_VERSION,
        "title": pack.title,
        **pack.facts,
        "summary": pack.summary._asdict(),
        "verdicts": pack.verdicts.table.to_dict("records"),
        "remarks": pack.remarks,
        "omitted": dict(pack.omitted),
        "tables": {
            name: {
                "title": title,
                "about": about,
                "varies": varies,
                "rows": table.to_dict("records"),
            }
            for name, (title, about, varies, table) in pack.sheets().items()
        },
        "provenance": dict(pack.provenance),
    }
    return orjson.dumps(document, _plain, orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: Any) -> str | None:
    return None if value is pd.NA or value is pd.NaT else str(value)
