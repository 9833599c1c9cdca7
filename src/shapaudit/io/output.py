"""Writing files so that a failure leaves nothing half-written."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from shapaudit.errors import InputError


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes.

    A symbolic link is written through, and a file that is replaced keeps its mode and owner.
    """
    target, real = Path(path), Path(os.path.realpath(path))
    try:
        if real.exists() and not real.is_file():
            raise OSError("it is not an ordinary file")
        with TemporaryDirectory(prefix=".shapaudit-", dir=real.parent) as folder:
            scratch = Path(folder) / target.name
            yield scratch
            if real.exists():
                _copy_access(real, scratch)
            scratch.replace(real)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(target)!r}: {error.strerror or error}. Nothing was changed. "
            "Check that the folder exists, is writable and has space."
        ) from error


def _copy_access(old: Path, new: Path) -> None:
    if hasattr(os, "chown"):
        for owner in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError):  # Only some users may give a file away.
                os.chown(new, *owner)
    shutil.copymode(old, new)


def existing_paths(*options: object) -> tuple[Path, ...]:
    """Return those of `options` that name a file or folder, as absolute paths without links."""
    paths = (path for path in options if isinstance(path, str | os.PathLike))
    return tuple(Path(path).resolve() for path in paths if os.path.exists(path))


def check_destination(
    path: Path, suffixes: Collection[str] | None, inputs: Iterable[Path] = ()
) -> None:
    """Refuse, before any long work, an output that cannot be written or would harm an input."""
    folder = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if suffixes is not None and path.suffix.lower() not in suffixes:
        problem = f"the extension chooses the format, and must be one of {', '.join(suffixes)}"
    elif not folder.is_dir():
        problem = f"the folder {str(folder)!r} does not exist"
    elif path.is_dir():
        problem = "it is a folder"
    elif any(_is_part(path, source) for source in inputs):
        problem = "it is one of the input files, or part of the data being read"
    elif not os.access(folder, os.W_OK | os.X_OK):
        problem = f"the folder {str(folder)!r} is read-only"
    else:
        return
    raise InputError(f"Cannot write {str(path)!r}: {problem}. Choose another path.")


def _is_part(path: Path, source: Path) -> bool:
    """Tell whether `path` is the file `source` or is in that folder, by any link."""
    if Path(os.path.realpath(path)).is_relative_to(source.resolve()):
        return True
    files = source.rglob("*") if source.is_dir() else [source]
    return path.exists() and any(file.exists() and path.samefile(file) for file in files)
