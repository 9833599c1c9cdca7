"""What is needed to check that a pack belongs to its inputs, and to make it again."""

import hashlib
import os
import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.models.declared import Declared

_LIBRARIES = {
    **{name: name for name in ("shapaudit", "numpy", "pandas", "scipy", "numba", "lightgbm")},
    "sklearn": "scikit-learn",
}
_MODEL_LIBRARIES = ("xgboost", "catboost", "statsmodels", "glum")


def files(options: Mapping[str, Any]) -> dict[str, Path]:
    """Return the files and folders among the arguments of `audit`."""
    given = {name: options.get(name) for name in ("data", "model", "compare_model", "graph")}
    given = {name: v.model if isinstance(v, Declared) else v for name, v in given.items()}
    paths = {name: v for name, v in given.items() if isinstance(v, str | os.PathLike)}
    return {name: Path(os.path.abspath(v)) for name, v in paths.items() if os.path.exists(v)}


def record(
    options: Mapping[str, Any], command: str | None, sample: Sample, prediction: Floats
) -> dict[str, str]:
    """Describe a run. `options` are the arguments of `audit` that differ from their defaults."""
    found = {"Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
    paths = files(options)
    for name, path in paths.items():
        if path.is_file():
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            found[f"SHA-256 of the {name.replace('_', ' ')} file, {path.name}"] = digest
    rows = hashlib.sha256(pd.util.hash_pandas_object(sample.frame, index=False).to_numpy())
    for values in (sample.response, sample.mass):
        rows.update(values.tobytes())
    found["SHA-256 of the features, outcome and weights as read"] = rows.hexdigest()
    found["SHA-256 of the model's predictions"] = hashlib.sha256(prediction.tobytes()).hexdigest()
    found["Seed"] = str(options.get("seed", 0))
    versions = [f"{name} {version(name)}" for name in _LIBRARIES.values()]
    versions += [f"{n} {sys.modules[n].__version__}" for n in _MODEL_LIBRARIES if n in sys.modules]
    found["Versions"] = ", ".join([f"Python {platform.python_version()}", *versions])
    call = ", ".join(f"{n}={_written(n, value, paths.get(n))}" for n, value in options.items())
    found["To run it again"] = command or f"shapaudit.audit({call})"
    return found


def _written(name: str, value: Any, path: Path | None) -> str:
    """Write an argument as code, or by its name if it is an object or a column of data.

    A file is written without its folders, which can name a person or a client.
    """
    if isinstance(value, Declared):
        words = [_written(name, value.model, path)]
        words += [f"{option}={_written(option, v, None)}" for option, v in value.options.items()]
        return f"shapaudit.as_model({', '.join(words)})"
    if path is not None:
        return repr(path.name)
    value = value.item() if isinstance(value, np.generic) else value
    names = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    short = name in ("base_levels", "read_options", "feature_groups", "bands") or (
        names and name in ("features", "drop", "categorical", "protected", "treatments")
    )
    return repr(value) if short or isinstance(value, str | int | float) else name
