"""A sample, a model, their options, and the fits that methods share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from shapaudit.arrays import Floats
from shapaudit.data.batches import Batches, Whole
from shapaudit.data.bins import Banding, Bands, Choices
from shapaudit.data.players import FeatureGroups, Players, as_players
from shapaudit.data.sample import Sample
from shapaudit.inference.intervals import critical_value
from shapaudit.models.model import Model, Scored
from shapaudit.models.parts import Attribution
from shapaudit.models.read import read_model
from shapaudit.regression.families import Family, choose_family, family_on
from shapaudit.result import Result
from shapaudit.runtime.threads import cached

if TYPE_CHECKING:
    from shapaudit.learning.conditional import Conditionals
    from shapaudit.learning.crossfit import CrossFit

T = TypeVar("T")
R = TypeVar("R", bound=Result)
Pair = tuple[Sample, Scored]

_FREE_OF_FAMILY = ("model", "pairs", "players", "shap", "banding", "bands", "conditionals")


@dataclass(frozen=True, eq=False)
class Study:
    """What a method needs. Each fit is made on first use, and then shared."""

    data: Sample | Batches[Sample]
    given: Any = None
    """The user's model: as it came, as a `Model`, or already `Scored` on the sample."""
    output: str | int | None = None
    named_family: str | Family | None = None
    _: KW_ONLY
    level: float = 0.95
    seed: int = 0
    learner: Any = None
    """A scikit-learn-style estimator to cross-fit in place of the default."""
    n_folds: int = 5
    fit_own: bool = False
    """Whether the model is the learner itself, fitted to all rows."""
    feature_groups: FeatureGroups | None = None
    band_choices: Choices = None
    base_levels: Mapping[str, Any] | None = None
    least_rows: int = 1
    """Levels and bands with fewer rows are pooled."""
    _results: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        critical_value(self.level)
        if self.given is not None:
            _ = self.model  # Reading it settles how a file's cells are spelt, for every fit.

    @property
    def batches(self) -> Batches[Sample]:
        return self.data if isinstance(self.data, Batches) else Whole(self.data)

    @cached
    def sample(self) -> Sample:
        """All the rows or, if they are streamed, the first batch."""
        return self.batches.first

    @cached
    def model(self) -> Model:
        if self.fit_own or isinstance(self.given, Scored):
            return self.scored.model
        return self.read(self.given)

    def read(self, model: Any) -> Model:
        """Read the chosen output of any model as a function of the sample's features."""
        return read_model(model, self.sample).select(self.output)

    @cached
    def pairs(self) -> Batches[Pair]:
        """Each batch, with the model scored on it."""
        if self.fit_own or isinstance(self.given, Scored):
            scored: Any = self.given or self.fit.whole
            return Whole((self.sample, scored))
        model = self.model  # The task must not carry `self` to a worker.
        pairs = self.batches.derive(lambda sample: (sample, model.on(sample.table)))
        return pairs if isinstance(pairs, Whole) else _Counted(pairs)

    @property
    def scored(self) -> Scored:
        return self.pairs.first[1]

    @cached
    def family(self) -> Family:
        return choose_family(
            self.sample, self.named_family, None if self.given is None else self.model
        )

    @cached
    def players(self) -> Players:
        features = self.sample.features if self.given is None else self.model.features
        return as_players(features, self.feature_groups)

    @cached
    def shap(self) -> Attribution:
        """The model's SHAP values on a table in memory, against all its rows."""
        return self.scored.own_attribution(self.sample.mass, players=self.players, seed=self.seed)

    @cached
    def banding(self) -> Banding:
        options = (self.band_choices, self.base_levels, self.least_rows)
        return Banding.of(self.batches, self.sample.features, *options)

    @cached
    def bands(self) -> dict[str, Bands]:
        return self.banding(self.sample.table)

    # The learners are imported late, so that explaining a model does not wait for their libraries.

    @cached
    def fit(self) -> "CrossFit":
        from shapaudit.learning.crossfit import cross_fit

        options = {"n_folds": self.n_folds, "learner": self.learner, "whole": self.fit_own}
        return cross_fit(self.sample, self.family, self.seed, **options)

    @cached
    def conditionals(self) -> "Conditionals":
        from shapaudit.learning.conditional import Conditionals

        return Conditionals(self.sample, self.seed)

    @cached
    def matched(self) -> "Study | None":
        """This study on the model's own link scale, or None if the outcome fits no such family."""
        if self.family.link.name == self.model.link.name:
            return self
        # An offset is on the family's scale, and has no meaning on another.
        family = family_on(self.model.link, self.sample, self.model)
        return self.in_family(family) if family and self.sample.offset is None else None

    def in_family(self, family: Family) -> "Study":
        """Return the same study under another family."""
        if family == self.family:
            return self
        shared = {name: vars(self)[name] for name in _FREE_OF_FAMILY if name in vars(self)}
        return replace(self, named_family=family).knowing(**shared)

    def on(self, sample: Sample) -> "Study":
        """Return a study of other rows or columns, with the same options and no model."""
        family = self.named_family if self.sample.y is None else self.family
        return replace(self, data=sample, given=None, fit_own=False, named_family=family)

    def knowing(self, **fits: Any) -> "Study":
        """Take some of the fits as given."""
        vars(self).update(fits)
        return self

    def once(self, method: Callable[["Study"], T]) -> T:
        """Return `method(self)`, computed only the first time."""
        if method not in self._results:
            self._results[method] = method(self)
        return self._results[method]

    def stating(self, result: R) -> R:
        """Make `result` name the label coded 1, and the share of levels unknown to the model."""
        if self.given is None:
            return result.stating(self.sample.positive)
        pairs = self.pairs
        unknown, rows = pairs.counts if isinstance(pairs, _Counted) else _count(pairs.first)
        return result.stating(self.sample.positive or self.model.positive, float(unknown / rows))


def _count(pair: Pair) -> Floats:
    return np.array([np.count_nonzero(pair[1].unknown), len(pair[1])], np.float64)


@dataclass(eq=False)
class _Counted(Batches[Pair]):
    """Counts rows with unknown levels during each pass, which saves reading them once more."""

    pairs: Batches[Pair]
    counts: Floats = field(init=False)

    @property
    def first(self) -> Pair:
        return self.pairs.first

    def map(self, function: Callable[[Pair], T], label: str | None = None) -> Iterator[T]:
        self.counts = np.zeros(2)
        for found, counts in self.pairs.map(lambda pair: (function(pair), _count(pair)), label):
            self.counts += counts
            yield found
