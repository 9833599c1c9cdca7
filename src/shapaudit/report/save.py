"""Writing the pack in the format that its extension names."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from shapaudit.io.output import atomic, check_destination
from shapaudit.report.pack import Pack

# Each module's `render(pack)` returns the whole file.
_FORMATS = {".html": "page", ".xlsx": "workbook", ".json": "record"}


def save(pack: Pack, path: Path, inputs: Iterable[Path]) -> None:
    """Write `pack` to `path`, whole or not at all, and never over one of `inputs`."""
    check_destination(path, _FORMATS, inputs)
    content = import_module(f"shapaudit.report.{_FORMATS[path.suffix.lower()]}").render(pack)
    with atomic(path) as scratch:
        scratch.write_bytes(content)
