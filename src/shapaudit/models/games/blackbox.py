"""Any callable or predictor, explained through its predictions alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats, Ints
from shapaudit.data.players import Players
from shapaudit.data.sample import Sample
from shapaudit.data.tally import stack
from shapaudit.errors import ModelError
from shapaudit.limits import check_limit
from shapaudit.models.games import sampling
from shapaudit.models.games.calling import Feed, Predictor, as_trained, feeder
from shapaudit.models.games.coalitions import places
from shapaudit.models.games.enumeration import enumerate_within
from shapaudit.models.games.mixing import Game, picked, rows_per_call
from shapaudit.models.links import IDENTITY, RAW, Link
from shapaudit.models.model import Model
from shapaudit.models.parts import Attribution, Part, Prepared, Scaled
from shapaudit.models.wrappers import labels_of
from shapaudit.runtime.threads import spans
from shapaudit.trees.rules import Rule

EXACT_BUDGET = 20_000_000
"""The most rows predicted for an exact answer, unless sampling would take more still."""

_PROBE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Reference:
    """A background kept as it is, in one piece for each batch."""

    frames: tuple[pd.DataFrame, ...]
    weights: tuple[Floats, ...]
    players: Players

    def __add__(self, other: "Reference") -> "Reference":
        frames = self.frames + other.frames
        check_limit(
            "rows",
            sum(map(len, frames)),
            "The background of a model that can only be called",
            "Pass a smaller table as `background`.",
        )
        return Reference(frames, self.weights + other.weights, self.players)


@dataclass(frozen=True, eq=False)
class BlackBox(Part):
    """A function that takes a frame, which it may change, and returns a number for each row."""

    function: Callable[[pd.DataFrame], Floats]

    def encode(self, inputs: pd.DataFrame) -> pd.DataFrame:
        return inputs

    def predict(self, rows: pd.DataFrame) -> Floats:
        blocks = spans(len(rows), rows_per_call(rows.shape[1]))
        pieces = (rows.iloc[start:stop].reset_index(drop=True).copy() for start, stop in blocks)
        return np.concatenate([self.function(piece) for piece in pieces])

    def change(self, rows: pd.DataFrame, moved: Ints, donors: pd.DataFrame, index: Ints) -> Floats:
        found = np.zeros((len(index), len(rows)))
        if len(moved) == 0:
            return found
        index = np.broadcast_to(index, found.shape)
        for start, stop in spans(found.size, rows_per_call(rows.shape[1])):
            variant, row = np.divmod(np.arange(start, stop), len(rows))
            donor = index[variant, row]
            columns = {
                name: picked(donors[name], donor) if j in moved else picked(column, row)
                for j, (name, column) in enumerate(rows.items())
            }
            found[variant, row] = self.function(pd.DataFrame(columns, copy=False))
        found -= self.predict(rows)
        return found

    def summarise(self, rows: pd.DataFrame, weights: Floats, players: Players) -> Reference:
        return Reference((rows,), (weights.reshape(len(rows), -1),), players)

    def attribute(
        self, rows: pd.DataFrame, summary: Reference, rule: Rule, seed: int
    ) -> Attribution:
        playing, owner = np.unique(summary.players.owner, return_inverse=True)
        weights = np.concatenate(summary.weights)
        weights = weights[:, playing] if weights.shape[1] > 1 else weights
        counted = weights.any(axis=1)
        values = np.zeros((len(rows), rule.width(len(summary.players))))
        if len(playing) < rule.order or not counted.any():
            return Attribution(values)
        pool = stack([rows, *summary.frames])[np.r_[np.ones(len(rows), bool), counted]]
        game = Game(self.function, pool, owner, weights[counted])
        at = places(rule, playing, len(summary.players))

        draws, cost = sampling.plan(game, rule)
        exact = enumerate_within(game, rule, max(EXACT_BUDGET, len(rows) * draws * cost))
        if exact is not None:
            values[:, at] = exact
            return Attribution(values)
        sampled, se = sampling.sample(game, rule, seed), np.zeros_like(values)
        values[:, at], se[:, at] = sampled.values, sampled.se
        return Attribution(values, se)


def has_black_box(model: Model) -> bool:
    """Tell whether any part of `model` can only be called, so that values may be sampled."""

    def is_called(part: Part) -> bool:
        return (
            is_called(part.part)
            if isinstance(part, Prepared | Scaled)
            else isinstance(part, BlackBox)
        )

    return any(is_called(part) for parts in model.outputs.values() for part in parts)


def from_function(
    function: Callable[[pd.DataFrame], Floats],
    features: Sequence[str],
    outputs: Sequence[str],
    link: Link,
    description: str,
) -> Model:
    """Make a model of a function from a frame of `features` to (rows,) or (rows, outputs)."""
    parts: dict[str, tuple[Part, ...]] = {
        name: (BlackBox(partial(_output, function, k - len(outputs))),)
        for k, name in enumerate(outputs)
    }
    return Model(tuple(features), parts, link, description)


def _output(function: Callable[[pd.DataFrame], Floats], k: int, frame: pd.DataFrame) -> Floats:
    return np.asarray(function(frame), np.float64).reshape(len(frame), -1)[:, k]


def read(
    model: Any,
    sample: Sample,
    inner: Model | None = None,
    feeding: tuple[tuple[str, ...], Feed] | None = None,
) -> Model:
    """Read a callable, or an object with `predict_proba`, `decision_function` or `predict`.

    `inner` is a model that it passes its input to. `feeding` gives its inputs, if they are known.
    """
    method, name = _method(model)
    owner = getattr(method, "__self__", model)
    if inner is not None and not hasattr(owner, "feature_names_in_"):
        feeding = inner.features, sample.restore
    features, feed = feeding or feeder(owner, sample)
    levels = {n: known for n, known in (inner.levels if inner else {}).items() if n in features}
    predictor = Predictor(method, partial(as_trained, levels, feed) if levels else feed)
    probe = sample.table.iloc[:_PROBE_ROWS][list(features)]
    width = require_row_by_row(predictor, probe).shape[1]

    classes = labels_of(owner)
    outputs = [str(k) for k in range(width)] if width > 1 else ["prediction"]
    if name != "predict" and len(classes) == width:
        outputs = classes
    what, family = name, None
    if name == "predict_proba" and width == 2:
        # Outputs are counted from the last, so this keeps the positive class.
        outputs, what = outputs[1:], f"probability of class {outputs[1]}"
        family = "binomial"
    if hasattr(owner, "__name__"):
        description = f"Function {owner.__name__}"
    else:
        description = type(owner).__name__ + (f", {what}" if what else "")
    link = RAW if name == "decision_function" else IDENTITY
    found = from_function(predictor, features, outputs, link, description)
    return replace(found, family=family, levels=levels, open_link=link == IDENTITY)


def _method(model: Any) -> tuple[Callable[[Any], Any], str]:
    """Return what to call, and its name."""
    if isinstance(model, type):
        raise ModelError(
            f"The model is the class {model.__name__}, not a fitted model. Create one and fit it."
        )
    names = ("predict_proba", "decision_function", "predict")
    method = next((getattr(model, name) for name in names if hasattr(model, name)), model)
    if not callable(method):
        raise ModelError(
            f"The model is a {type(model).__name__}, which cannot be called and has no predict "
            "method. Pass a fitted model, or a function from a table to one number per row."
        )
    name, owner = getattr(method, "__name__", ""), getattr(method, "__self__", None)
    if name == "predict" and (labels_of(owner) or hasattr(owner, "labels_")):
        raise ModelError(
            f"{type(owner).__name__}.predict returns labels, which cannot be shared out among "
            "features. Pass a function that returns a probability or a score."
        )
    return method, name


def require_row_by_row(predictor: Callable[[pd.DataFrame], Floats], frame: pd.DataFrame) -> Floats:
    """Predict for `frame`, checking that a row's prediction depends on that row alone."""
    scores = predictor(frame.copy())
    some = np.arange(len(frame))[::-2]
    again = predictor(frame.take(some).reset_index(drop=True))
    # Single precision, summed in another order, stays well inside this.
    if again.shape != scores[some].shape or (
        np.abs(again - scores[some]).max() > 1e-4 * np.abs(scores).max()
    ):
        raise ModelError(
            "The model gave different predictions for the same rows in two calls, so it is random "
            "or depends on the other rows. Pass a function of each row alone."
        )
    return scores
