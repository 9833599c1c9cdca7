"""Writing files so that a failure leaves nothing half-written."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from shapaudit.errors import InputError


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    target = Path(path)
    try:
        with TemporaryDirectory(prefix=".shapaudit-", dir=target.parent) as folder:
            scratch = Path(folder) / target.name
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(target)!r}: {error.strerror or error}. Nothing was changed. "
            "Check that the folder exists, is writable and has space."
        ) from error


def check_destination(path: Path, suffixes: Collection[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input."""
    if path.suffix.lower() not in suffixes:
        problem = f"the extension chooses the format, and must be one of {', '.join(suffixes)}"
    elif not path.parent.is_dir():
        problem = f"the folder {str(path.parent)!r} does not exist"
    elif path.is_dir():
        problem = "it is a folder"
    elif not os.access(path.parent, os.W_OK | os.X_OK):
        problem = f"the folder {str(path.parent)!r} is read-only"
    elif path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        problem = "it is one of the input files"
    else:
        return
    raise InputError(f"Cannot write {str(path)!r}: {problem}. Choose another path.")
