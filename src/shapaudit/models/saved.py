"""Loading a saved model. The format is recognised by content, never by the file's name."""

import json
import os
import re
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from shapaudit.errors import ModelError

_SIGNATURES = {
    "JSON": rb'\{\s*"',
    "XGBoost UBJSON": rb"\{[Li]",
    "LightGBM text": rb"tree\r?\nversion=",
    "CatBoost binary": rb"CBM1",
    "old XGBoost": rb"(?s)binf|.{136,148}\x00{7}(reg|binary|count|multi|rank|survival):",
    "zip": rb"PK\x03\x04",
    # Plain, then the compressions that joblib writes: zlib, gzip, bzip2, xz, LZMA and LZ4.
    "pickle or joblib": (
        rb'\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04"M\x18'
    ),
}
_JSON_KEYS = {"learner": "XGBoost JSON", "features_info": "CatBoost JSON"}
_OPT_IN = "If you trust its author, pass allow_pickle=True (--allow-pickle on the command line)."
OTHER_VERSION = "_shapaudit_other_version"
"""The attribute that says which other version of its library pickled a model."""
_TRIAL = "import sys; from shapaudit.models.saved import _trial; _trial(*sys.argv[1:])"


def load_model(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> Any:
    """Load a model from a file in its library's own format.

    Parameters
    ----------
    path : str or path
        A LightGBM text file, an XGBoost JSON or UBJSON file, a CatBoost binary or JSON file, a
        skops file, or a pickle or joblib file. Its name does not matter.
    allow_pickle : bool, default=False
        Load pickle and joblib files, and skops files with types that skops does not trust.
        Such a file can run any code as it loads.

    Returns
    -------
    object
        The library's own model, ready for any function that takes one.

    Raises
    ------
    ModelError
        If the file is missing, damaged or not a model, or needs `allow_pickle`.
    """
    file = Path(path)
    try:
        kind = _recognise(file)
    except OSError as error:
        raise ModelError(
            f"The model file {file} cannot be read ({error.strerror}). Check the path."
        ) from None
    if kind == "old XGBoost":
        raise ModelError(
            f"{file} is in XGBoost's old binary format, which it dropped in version 3.1. Load it "
            "with the version that wrote it, and save it again under a name that ends in .json."
        )
    try:
        if kind in _NATIVE:
            _survive_trial(kind, file)
            return _NATIVE[kind](file)
        model = (_skops if kind == "skops" else _pickle)(file, allow_pickle)
    except ModelError:
        raise
    except ImportError as error:
        raise ModelError(
            f"The {kind} file {file} needs a package that is missing here ({error}). Install it."
        ) from error
    except Exception as error:  # Each library has its own error types.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise _damaged(kind, file, cause) from error
    if not (callable(model) or hasattr(model, "predict")):
        raise ModelError(
            f"{file} holds a {type(model).__name__}, which is not a model: it has no predict "
            "method. Save the fitted model on its own."
        )
    return model


def _damaged(kind: str, file: Path, cause: str) -> ModelError:
    return ModelError(
        f"{file} starts like a {kind} file but cannot be loaded ({cause}). It may be cut short or "
        "damaged. Copy it or save the model again."
    )


def _recognise(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(256)
    kind = next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start)), None)
    try:
        if kind == "JSON":
            keys = json.loads(file.read_bytes())
            kind = next((name for key, name in _JSON_KEYS.items() if key in keys), None)
        elif kind == "zip":
            with zipfile.ZipFile(file) as archive:
                kind = "skops" if "schema.json" in archive.namelist() else None
    except (RecursionError, ValueError, zipfile.BadZipFile) as error:
        raise _damaged(str(kind), file, str(error)) from None
    if kind is None:
        raise ModelError(
            f"{file} is not a model file of a known format. Save the model with the save_model "
            "method of LightGBM, XGBoost or CatBoost, or with skops, joblib or pickle."
        )
    return kind


def _survive_trial(kind: str, file: Path) -> None:
    """Load the file in another process first: on a damaged one, these libraries can abort."""
    command = [sys.executable, "-P", "-c", _TRIAL, kind, str(file)]
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    seconds = 120 + file.stat().st_size / 1e6
    try:
        trial = subprocess.run(command, capture_output=True, env=paths, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise _damaged(kind, file, "the library hangs on it") from None
    if trial.returncode != 0:
        last = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _damaged(kind, file, last.strip()[:200] or "it crashes the library")


def _trial(kind: str, file: str) -> None:
    """Load a model and use it as its reader will. Exit with the cause on failure."""
    try:
        if kind.startswith("CatBoost"):
            from shapaudit.models.readers.catboost.levels import export

            model = _NATIVE[kind](Path(file))
            export(model)
            if not (model.get_text_feature_indices() or model.get_embedding_feature_indices()):
                model.predict([[0] * len(model.feature_names_)], thread_count=1)
            return
        # The other two start several times faster without these optional imports.
        sys.modules.update(dict.fromkeys(("sklearn", "pandas")))  # type: ignore[arg-type]
        if kind.startswith("LightGBM"):
            _lightgbm(Path(file)).model_to_string()
        else:
            _xgboost_booster(Path(file)).save_raw("ubj")
    except (ImportError, ModelError):
        pass  # Loading again in the caller's process raises these with their own messages.
    except Exception as error:
        sys.exit(str(error).strip().partition("\n")[0] or type(error).__name__)


def _lightgbm(file: Path) -> Any:
    import lightgbm

    text = file.read_text(encoding="utf-8")
    # LightGBM accepts a file cut after its trees, and then codes category columns differently.
    if "\nend of parameters" not in text and "\npandas_categorical:" not in text:
        raise ValueError("its last section is missing")
    return lightgbm.Booster(model_str=text)


def _xgboost_booster(file: Path) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(file.read_bytes()))


def _xgboost(file: Path) -> Any:
    import xgboost

    booster = _xgboost_booster(file)
    saved_by = booster.attr("scikit_learn")
    if saved_by is None:
        return booster
    # The wrapper that saved it stops at the best round, which a Booster does not.
    wrappers = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    model = wrappers.get(json.loads(saved_by).get("_estimator_type"), xgboost.XGBRanker)()
    model.load_model(booster.save_raw("ubj"))
    return model


def _catboost(file: Path) -> Any:
    import catboost

    return catboost.CatBoost().load_model(str(file))


def _catboost_json(file: Path) -> Any:
    import catboost

    from shapaudit.models.readers.catboost.reader import is_faithful

    if not is_faithful(json.loads(file.read_bytes())):
        raise ModelError(
            f"CatBoost's JSON format does not keep all the target statistics of {file}, so it "
            "would not predict as the fitted model does. Save the model in the cbm format."
        )
    return catboost.CatBoost().load_model(str(file), format="json")


def _skops(file: Path, allowed: bool) -> Any:
    import skops.io

    untrusted = skops.io.get_untrusted_types(file=file)
    if untrusted and not allowed:
        raise ModelError(
            f"{file} holds types that skops does not trust: {', '.join(untrusted)}. {_OPT_IN}"
        )
    return skops.io.load(file, trusted=untrusted)


def _pickle(file: Path, allowed: bool) -> Any:
    if not allowed:
        raise ModelError(
            f"{file} looks like a pickle or joblib file, which can run any code as it loads. "
            f"{_OPT_IN}"
        )
    import joblib

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = joblib.load(file)
        except ModuleNotFoundError as error:
            package = str(error.name).partition(".")[0]
            if find_spec(package) is None:
                raise
            raise _other_version(file, f"{package} has no module {error.name}") from error
        except Exception as error:
            if "'__main__'" in str(error):
                raise ModelError(
                    f"{file} refers to code in the script that saved it ({error}). Move that code "
                    "to a module that can be imported here, and save the model again."
                ) from error
            moved = isinstance(error, AttributeError | TypeError | ImportError)
            if moved or _versions(caught) or re.search("incompatible|BitGenerator", str(error)):
                cause = _versions(caught) or str(error).strip().partition("\n")[0][:200]
                raise _other_version(file, cause) from error
            raise
    if versions := _versions(caught):
        with suppress(AttributeError):
            setattr(model, OTHER_VERSION, versions)
    for each in caught:
        warnings.warn(each.message, stacklevel=3)
    return model


def _versions(caught: list[warnings.WarningMessage]) -> str | None:
    """Name the two versions of scikit-learn, if a pickle comes from another release series."""
    for each in caught:
        saved = getattr(each.message, "original_sklearn_version", None)
        here = getattr(each.message, "current_sklearn_version", "")
        if saved and saved.split(".")[:2] != here.split(".")[:2]:
            return f"scikit-learn {saved} saved it, and this is {here}"
    return None


def _other_version(file: Path, cause: str) -> ModelError:
    return ModelError(
        f"{file} was pickled under other versions of its libraries ({cause}). Install the "
        "versions used in training, or save the model in its library's own format."
    )


_NATIVE: dict[str, Callable[[Path], Any]] = {
    "LightGBM text": _lightgbm,
    "XGBoost JSON": _xgboost,
    "XGBoost UBJSON": _xgboost,
    "CatBoost binary": _catboost,
    "CatBoost JSON": _catboost_json,
}
