"""Writing the pack in the format that its extension names."""

import os
from importlib import import_module
from pathlib import Path

from shapaudit.auditing.result import Audit
from shapaudit.io.output import atomic, check_destination

# Each module's `render(audit)` returns the whole file.
_FORMATS = {".html": "page", ".xlsx": "workbook", ".json": "record"}


def save(audit: Audit, path: str | os.PathLike[str]) -> None:
    """Write `audit` to `path`, whole or not at all."""
    target = Path(path)
    check_destination(target, _FORMATS)
    content = import_module(f"shapaudit.report.{_FORMATS[target.suffix.lower()]}").render(audit)
    with atomic(target) as scratch:
        scratch.write_bytes(content)
