"""A model as the methods see it, whichever library fitted it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints, frozen
from shapaudit.data.players import Players, as_players
from shapaudit.data.sample import Sample
from shapaudit.errors import ModelError
from shapaudit.limits import check_limit
from shapaudit.models.levels import Vocabulary
from shapaudit.models.links import IDENTITY, RAW, Link, opposite
from shapaudit.models.parts import Attribution, Part, Rows, Scaled, Summary
from shapaudit.trees.rules import SHAPLEY, Rule


def choose_output(names: Sequence[str], output: str | int | None) -> str:
    """Return the output with this label or else position. None needs there to be only one."""
    if output is None and len(names) == 1:
        return names[0]
    if output is not None and str(output) in names:
        return str(output)
    if isinstance(output, int | np.integer) and 0 <= output < len(names):
        return names[output]
    problem = "none was chosen" if output is None else f"{output!r} is not one of them"
    raise ModelError(
        f"The model's outputs are {', '.join(map(repr, names))}, and {problem}. "
        "Choose one with `output`."
    )


def _class_called(classes: Sequence[str], name: object) -> str | None:
    """Find a class by its label, as a file or a number may spell it: 1, 1.0 and TRUE are one."""

    def plain(label: object) -> str:
        text = str(label).strip().casefold().removesuffix(".0")
        return {"false": "0", "true": "1"}.get(text, text)

    alike = [label for label in classes if plain(label) == plain(name)]
    return str(name) if str(name) in classes else alike[0] if len(alike) == 1 else None


@dataclass(frozen=True, eq=False)
class Model:
    """A function of named features: for each output, a sum of parts on the link scale."""

    features: tuple[str, ...]
    """The parts' inputs, in order. Each part encodes a frame with exactly these columns."""
    outputs: Mapping[str, tuple[Part, ...]]
    link: Link
    description: str
    """Library, kind and size, and which function is explained where a model defines several."""
    native: Callable[[pd.DataFrame], Floats] | None = None
    """The library's own link-scale prediction, (rows,) or (rows, outputs), for the self-check."""
    tolerance: float = 0.0
    """The largest difference from `native` that rounding can explain."""
    family: str | None = None
    """The likelihood that it was trained with, if known to be one of shapaudit's families."""
    power: float | None = None
    """The variance power of a Tweedie model."""
    classes: tuple[str, str] | None = None
    """A binary classifier's labels, in its library's order."""
    flipped: bool = False
    """Whether the score is for the first of those, and not the second."""
    outcome: str | None = None
    """The class that the outcome codes 1, if it has the classifier's labels."""
    levels: Mapping[str, Vocabulary] = field(default_factory=dict)
    """The levels of training, for the features whose levels the model records."""
    new_levels: bool = False
    """Whether the user accepts any share of other levels."""
    open_link: bool = False
    """Whether it is called for predictions in the outcome's units, with no scale declared."""
    not_means: tuple[str, ...] = ()
    """Outputs that `link` does not apply to, such as a spread."""

    @property
    def positive(self) -> str | None:
        """The class that a binary classifier's score is for."""
        return None if self.classes is None else self.classes[not self.flipped]

    def select(self, output: str | int | None) -> "Model":
        """Keep one output, or either class of two, chosen by label or else by position."""
        if self.classes is not None and output is not None and output not in list(self.outputs):
            label = _class_called(self.classes, output) or choose_output(self.classes, output)
            if self.outcome not in (None, label):
                raise ModelError(
                    f"`output` asks for class {label!r}, but the outcome codes {self.outcome!r} "
                    f"as 1. Pass positive={label!r} too, or leave `output` out."
                )
            return self._for_class(label)
        name = choose_output(list(self.outputs), output)
        if len(self.outputs) == 1:
            return self
        return replace(
            self,
            outputs={name: self.outputs[name]},
            link=RAW if name in self.not_means else self.link,
            description=f"{self.description}, output {name}",
            native=None,
        )

    def like(self, other: "Model") -> "Model":
        """Return this model with what is known of how `other` was trained."""
        names = ("family", "power", "classes", "levels", "not_means")
        return replace(self, **{name: getattr(other, name) for name in names})

    def facing(self, sample: Sample) -> "Model":
        """Return a binary classifier's score for the class that the outcome codes 1."""
        if self.classes is None or sample.y is None:
            return self
        label = _class_called(self.classes, sample.positive or "1")
        if label is None or (sample.positive is None and not _class_called(self.classes, "0")):
            return self
        return replace(self._for_class(label), outcome=label)

    def _for_class(self, label: str) -> "Model":
        if label == self.positive:
            return self
        ((first, *others),) = self.outputs.values()
        chance = self.link == IDENTITY
        parts = (Scaled(first, -1.0, float(chance)), *(Scaled(part, -1.0) for part in others))
        about = re.sub(r", (probability of|for) class .*", "", self.description)
        return replace(
            self,
            outputs={label: parts},
            link=self.link if chance else opposite(self.link),
            description=f"{about}, for class {label}",
            native=None,
            flipped=not self.flipped,
        )

    def mean(self, score: Floats) -> Floats:
        """Turn link-scale predictions into the mean of the outcome."""
        if self.link.inverse is None:
            raise ModelError(
                f"This model's output ({self.link.name}) is not the mean of an outcome, so it "
                "cannot be scored against one. If it is the mean on some scale, name that with "
                "shapaudit.as_model(model, link=...) (--link). Otherwise pass a function that "
                "returns the predicted mean."
            )
        return self.link.inverse(score)

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the features' columns of `table`, in order."""
        names = list(self.features)
        return table if list(table.columns) == names else table[names]

    def on(self, table: pd.DataFrame) -> "Scored":
        """Prepare the rows of `table`, which must hold the features, for a one-output model."""
        (parts,) = self.select(None).outputs.values()
        frame = self.inputs(table)
        return Scored(self, frame, parts, tuple(part.encode(frame) for part in parts))


@dataclass(frozen=True, eq=False)
class Background:
    """Weighted reference rows, reduced for one model. Those of separate batches add up."""

    players: Players
    summaries: tuple[Summary, ...]

    def __add__(self, other: "Background") -> "Background":
        pairs = zip(self.summaries, other.summaries, strict=True)
        return Background(self.players, tuple(mine + theirs for mine, theirs in pairs))


@dataclass(frozen=True, eq=False)
class Scored:
    """One model output on fixed rows, prepared once. Everything is on the link scale."""

    model: Model
    frame: pd.DataFrame
    parts: tuple[Part, ...]
    rows: tuple[Rows, ...]

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def prediction(self) -> Floats:
        """The prediction for each row, without any offset."""
        pieces = (part.predict(rows) for part, rows in zip(self.parts, self.rows, strict=True))
        return frozen(reduce(np.add, pieces))

    @cached_property
    def unknown(self) -> Bools:
        """Marks the rows that have a level which the model does not know."""
        marks = (known.unknown(self.frame[name]) for name, known in self.model.levels.items())
        return frozen(reduce(np.logical_or, marks, np.zeros(len(self), bool)))

    def change(
        self, features: Sequence[str], index: Ints, donors: pd.DataFrame | None = None
    ) -> Floats:
        """Return (variants, rows) changes in the prediction when `features` are replaced.

        In variant v, row i takes `features` from row `index[v, i]` of `donors`, a frame that holds
        just those columns; by default, from these rows themselves. An index of shape (variants, 1)
        gives every row the same donor. Ask for many variants at once: they share most of the work.
        """
        given = self if donors is None else self.donors([donors[name] for name in features])
        moved, pieces = self._moving(features, given)
        return reduce(np.add, (part.change(rows, moved, new, index) for part, rows, new in pieces))

    def steps(self, feature: str, donors: "Scored", route: Ints, slot: Ints) -> Floats:
        """Return (steps, rows) changes as `feature` moves among the values that `donors` hold.

        In step s, row i goes from donor `route[s, slot[i]]` to donor `route[s + 1, slot[i]]`.
        This equals differences of `change`, and is quicker for trees when steps are small.
        """
        moved, pieces = self._moving([feature], donors)
        return reduce(np.add, (p.steps(rows, moved, new, route, slot) for p, rows, new in pieces))

    def donors(self, columns: Sequence[pd.Series]) -> "Scored":
        """Return rows whose k-th has the k-th value of each named column, or else its last.

        That codes every feature, so features that will move in turn should share their donors.
        """
        places = np.arange(max(map(len, columns), default=1))
        filled = self.frame.take(np.zeros_like(places)).reset_index(drop=True)
        for column in columns:
            filled[column.name] = column.array.take(np.minimum(places, len(column) - 1))
        return self.model.on(filled)

    def _moving(
        self, features: Sequence[str], donors: "Scored"
    ) -> tuple[Ints, Iterator[tuple[Part, Rows, Rows]]]:
        """Return the features' positions, and each part with its rows and its donors."""
        moved = np.array([self.model.features.index(name) for name in features])
        return moved, zip(self.parts, self.rows, donors.rows, strict=True)

    def take(self, rows: Ints) -> "Scored":
        """Return the model on some of these rows."""
        return self.model.on(self.frame.take(rows).reset_index(drop=True))

    def as_background(self, weights: Floats, players: Players | None = None) -> Background:
        """Reduce these rows to a background.

        Attributions are linear in `weights`, so weights that sum to 1 give the usual values. They
        may be negative, and a (rows, players) matrix gives each player its own weighting.
        """
        players = players or as_players(self.model.features)
        pieces = zip(self.parts, self.rows, strict=True)
        return Background(players, tuple(p.summarise(rows, weights, players) for p, rows in pieces))

    def own_attribution(
        self, mass: Floats, rule: Rule = SHAPLEY, players: Players | None = None, seed: int = 0
    ) -> Attribution:
        """Share out the predictions against these rows themselves, weighted by `mass`."""
        return self.attribute(self.as_background(mass / mass.sum(), players), rule, seed)

    def attribute(self, background: Background, rule: Rule = SHAPLEY, seed: int = 0) -> Attribution:
        """Share out each row's prediction against `background`. Only sampling uses the seed."""
        cells = len(self) * rule.width(len(background.players))
        check_limit("result cells", cells, "The result", "Explain the rows in smaller batches.")
        pieces = zip(self.parts, self.rows, background.summaries, strict=True)
        found = [part.attribute(rows, summary, rule, seed) for part, rows, summary in pieces]
        errors = [piece.se for piece in found if piece.se is not None]
        # Sampled parts may share random draws; the sum of their errors bounds any correlation.
        se = reduce(np.add, errors) if errors else None
        return Attribution(reduce(np.add, (piece.values for piece in found)), se)
