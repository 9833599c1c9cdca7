"""Calling a user's model: the table it expects goes in, and checked numbers come out."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError, ModelError
from shapaudit.models.levels import Vocabulary
from shapaudit.models.matching import match_columns

Feed = Callable[[pd.DataFrame], Any]


def feeder(model: Any, sample: Sample) -> tuple[tuple[str, ...], Feed]:
    """Return the columns that `model` takes, and how to turn a frame of them into its input."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        count = getattr(model, "n_features_in_", None) or len(sample.features)
        return match_columns(sample, None, count), sample.restore
    features = match_columns(sample, list(names), len(names))
    rename = partial(pd.DataFrame.set_axis, labels=list(names), axis="columns")
    if not sample.named:
        return features, rename
    # LightGBM reports a name with underscores for its spaces, but was given the spaces.
    if all(name in (own, own.replace(" ", "_")) for name, own in zip(names, features, strict=True)):
        return features, sample.restore
    return features, partial(_in_turn, rename, sample.restore)


def _in_turn(first: Feed, second: Feed, frame: pd.DataFrame) -> Any:
    return second(first(frame))


def as_trained(levels: Mapping[str, Vocabulary], feed: Feed, frame: pd.DataFrame) -> Any:
    """Feed a frame whose columns of levels have the types that the model's library expects."""
    return feed(frame.assign(**{n: known.as_trained(frame[n]) for n, known in levels.items()}))


@contextmanager
def model_errors() -> Iterator[None]:
    """Report whatever the user's model raises as a `ModelError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if type(error).__name__ == "NotFittedError":
            raise ModelError("The model is not fitted. Fit it first.") from error
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ModelError(
            f"The model failed on the data ({type(error).__name__}: {cause}). Pass the columns "
            "used in training, with the same types and levels."
        ) from error


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model's method, as a function from a frame to finite numbers of shape (rows, outputs)."""

    method: Callable[[Any], Any]
    feed: Feed = pd.DataFrame

    def __call__(self, frame: pd.DataFrame) -> Floats:
        rows = len(frame)
        with model_errors():
            found = np.asarray(self.method(self.feed(frame)))
        if found.ndim not in (1, 2) or len(found) != rows or found.size == 0:
            raise ModelError(
                f"The model returned shape {found.shape} for {rows:,} rows. It must return one "
                "number per row, or one column per output."
            )
        if found.dtype == object:
            found = pd.DataFrame(found).infer_objects().to_numpy()
        if found.dtype.kind not in "biuf":
            raise ModelError(
                f"The model returns labels such as {str(found.flat[0])!r}, which cannot be shared "
                "out among features. Pass a function that returns a probability or a score."
            )
        scores = found.astype(np.float64).reshape(rows, -1)
        require_finite(scores, frame)
        return scores


def require_finite(scores: Floats, frame: pd.DataFrame) -> None:
    """Refuse (rows, outputs) `scores` that are not finite, showing a row of `frame` at fault."""
    finite = np.isfinite(scores).all(axis=1)
    if not finite.all():
        row = int(np.argmin(finite))
        shown = ", ".join(f"{name}={frame[name].iloc[row]}" for name in frame.columns[:12])
        raise ModelError(
            f"The model's prediction is not a finite number at {shown}. It must be finite for "
            "every row, and for rows that mix the values of two. Fill in missing values, or put "
            "features that only make sense together in one feature group."
        )
