"""Command-line options from a TOML file."""

import csv
import difflib
import io
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from shapaudit.errors import InputError

# What TOML must give for an option of each type, and how to ask for it.
_ACCEPTED: dict[type, tuple[tuple[type, ...], str]] = {
    str: ((str, int), "text in quotes"),
    Path: ((str,), "a path in quotes"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    bool: ((bool,), "true or false"),
}
_PLURALS = {"features": "feature", "base_levels": "base_level", "treatments": "treatment"}
_PLURALS["feature_groups"] = "feature_group"


def read_config(path: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings in a TOML file, given each option's name and type annotation."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{str(path)!r} is not valid TOML: {error}.") from None
    found: dict[str, Any] = {}
    for key, value in settings.items():
        name = key.replace("-", "_")
        name = _PLURALS.get(name, name)
        where = f"In {str(path)!r}, {key!r}"
        if name not in options:
            near = difflib.get_close_matches(name.lower(), options, n=1)
            remedy = f"Did you mean {near[0]!r}?" if near else "Keys are the names in --help."
            raise InputError(f"{where} is not an option. {remedy}")
        if name == "allow_pickle":
            # A file that arrives with a model must not be able to vouch for it.
            raise InputError(f"{where} cannot be set. Pass `allow_pickle` on the command line.")
        if name in found:
            raise InputError(f"{where} sets an option that is already set. Keep one of the two.")
        if name == "base_level" and isinstance(value, dict):
            value = [f"{feature}={level}" for feature, level in value.items()]
        if name in ("levels", "feature_group") and isinstance(value, dict):
            value = [f"{column}={_csv_line(known, where)}" for column, known in value.items()]
        if name == "bands" and isinstance(value, dict):
            # The last comma tells a single start from a number of bands.
            value = [
                f"{feature}={_csv_line(cut, where) + ',' if isinstance(cut, list) else cut}"
                for feature, cut in value.items()
            ]
        if name == "positive" and isinstance(value, bool | float):
            value = str(value)
        kind = options[name]
        kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        if get_origin(kind) is list:
            values = value if isinstance(value, list) else [value]
            found[name] = [_convert(one, get_args(kind)[0], path.parent, where) for one in values]
        else:
            found[name] = _convert(value, kind, path.parent, where)
    return found


def _csv_line(levels: Any, where: str) -> str:
    if not isinstance(levels, list):
        raise InputError(f"{where} has {levels!r}, but must give each name a list.")
    csv.writer(line := io.StringIO(), lineterminator="").writerow(levels)
    return line.getvalue()


def _convert(value: Any, kind: type, folder: Path, where: str) -> Any:
    types, expected = _ACCEPTED[kind]
    if type(value) not in types:
        raise InputError(f"{where} is {value!r}, but must be {expected}.")
    return str(folder / Path(value).expanduser()) if kind is Path else kind(value)
