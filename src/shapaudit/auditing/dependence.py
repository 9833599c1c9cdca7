"""Rows that are not independent draws: finding them along time, and cutting time into blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats, Ints, ratio
from shapaudit.auditing.roles import Roles
from shapaudit.auditing.unread import as_read
from shapaudit.data import screening
from shapaudit.data.columns import is_categorical, level_codes, numbers
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.inference.constants import FEWEST_BLOCKS
from shapaudit.inference.serial import Serial
from shapaudit.learning.default import DefaultLearner
from shapaudit.regression.design import Design
from shapaudit.regression.solver import Likelihood, least_squares
from shapaudit.regression.terms import as_term
from shapaudit.study import Study

_FEWEST_GIVEN_BLOCKS = 18  # The default learner can be cross-fitted on no fewer groups.
_HELD_OUT_BLOCKS = 5  # A short held-out period still needs a variance of its own.
_FEWEST_ROWS = 4 * FEWEST_BLOCKS
_ASTRAY = 0.2
"""Groups go whole into blocks of time, unless more of their rows than this belong to others."""
_ROW_ORDER = "the order of the rows"
_GATHERED = 200
"""A run of events this many times as long as is usual was put together, as in freMTPL2."""
_KNOTS = 10
_SLOW = 0.1
"""A column that changes between fewer neighbouring rows than this may be a key of the sort."""


@dataclass(frozen=True, eq=False)
class _Order:
    """One way to line up the rows."""

    name: str
    rows: Ints
    starts: Ints
    """For each place in line, the first place with the same time. Ties stay in one block."""

    @classmethod
    def by(cls, name: str, times: Floats, seed: int) -> "_Order":
        # Ties are shuffled, since the table may be sorted by the outcome within each date.
        rows = np.random.default_rng(seed).permutation(len(times))
        rows = rows[np.argsort(times[rows], kind="stable")]
        is_new = np.append(True, times[rows][1:] != times[rows][:-1])
        return cls(name, rows, np.maximum.accumulate(np.arange(len(rows)) * is_new))

    def blocks(self, length: float, groups: Ints | None, held: Bools | None) -> Ints | None:
        """Return each row's block, or None if the groups run through several."""
        count = len(self.rows)
        wanted = max(int(count / max(length, count ** (1 / 3))), FEWEST_BLOCKS)
        cuts = np.arange(1, wanted) * count / wanted
        if held is not None:
            places = self.starts[held[self.rows]]
            if len(np.unique(np.searchsorted(cuts, places, "right"))) < _HELD_OUT_BLOCKS:
                cuts = np.union1d(
                    cuts, np.quantile(places, np.linspace(0, 1, _HELD_OUT_BLOCKS + 1)[:-1])
                )
        block = np.empty(count, np.int64)
        block[self.rows] = np.searchsorted(cuts, self.starts, "right")
        if groups is not None:
            middle = np.rint(np.bincount(groups, block) / np.bincount(groups))[groups]
            if np.mean(middle != block) > _ASTRAY:
                return None
            block = middle.astype(np.int64)
        block = pd.factorize(block)[0]
        return block if block.max() + 1 >= _FEWEST_GIVEN_BLOCKS else None


def allow_for_time(study: Study, roles: Roles) -> tuple[Study, tuple[str, ...]]:
    """Return the study with blocks of time as its groups, if it needs them, and what to say."""
    said = roles.dependence
    if roles.time is not None:
        return _along_given(study, roles, roles.time)
    if roles.independent or len(study.sample) < _FEWEST_ROWS:
        return study, said
    for order in _orders(study, roles):
        if not (serial := _dependence(study, order)):
            continue
        found = f"Residuals move together along {order.name}, so the rows are not independent."
        groups = study.sample.groups
        if not roles.groups_given and (blocked := _blocked(study, roles, order, groups, serial)):
            return blocked[0], (*said, f"{found} {blocked[1]} To turn this off, set `independent`.")
        remedy = (
            "That is not allowed for, so intervals may be too narrow for features that also change "
            "with time. To allow for it, set `time` in place of `groups`, or group by period."
        )
        return study, (*said, f"{found} {remedy}")
    return study, said


def _along_given(study: Study, roles: Roles, time: pd.Series) -> tuple[Study, tuple[str, ...]]:
    order, said = _Order.by(str(time.name), _times(time), study.seed), roles.dependence
    blocked = _blocked(study, roles, order, study.sample.groups)
    if blocked is None and study.sample.groups is not None and not roles.groups_given:
        blocked = _blocked(study, roles, order, None)
        said = (
            "An identifier repeats across the blocks of time. That is not allowed for, so "
            "intervals may be too narrow for features that are constant within it.",
        )
    if blocked is None:
        raise InputError(
            f"Time column {time.name!r} cannot be cut into {_FEWEST_GIVEN_BLOCKS} blocks"
            + " that keep each of `groups` whole" * roles.groups_given
            + ". Give a column with more distinct times, or leave out `time` or `groups`."
        )
    return blocked[0], (*said, f"Rows are in order of {order.name}. {blocked[1]}")


def _times(column: pd.Series) -> Floats:
    kind = screening.kind_of(column)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        column, kind = column.cat.codes.where(column.notna()), "number"
    if kind not in ("date", "duration", "number") or column.hasnans:
        raise InputError(
            f"Time column {column.name!r} must hold a date or a number in every row. "
            "Correct it, or choose another column."
        )
    return numbers(screening.as_feature(column, kind)[0])


def _orders(study: Study, roles: Roles) -> Iterator[_Order]:
    """Yield the order of each date, and then the table's own unless that follows the outcome."""
    sample, columns = study.sample, roles.columns
    dated = (columns["type"] == "date") & (columns["distinct"] >= FEWEST_BLOCKS)
    for name in columns["column"][dated & (columns["missing"] < len(sample) / 2)]:
        if name not in roles.leaks:
            values = sample.table[name]
            times = numbers(screening.as_feature(values, screening.kind_of(values))[0])
            yield _Order.by(name, times, study.seed)
    keys = list(columns["column"][(columns["type"] != "nested") & (columns["role"] != "target")])
    if not (roles.counted or roles.groups_given or _follows_outcome(sample, keys)):
        yield _Order(_ROW_ORDER, places := np.arange(len(sample)), places)


def _of_curves(study: Study) -> Likelihood:
    """Fit curves alone. Trees can learn the noise that related rows share, and so hide it."""
    sample = study.once(as_read).sample
    learner = replace(DefaultLearner.of(sample, study.family, study.seed), curves_only=True)
    fitted = learner.fit(np.arange(len(sample))).on(sample.table)
    return Likelihood(sample, study.family, fitted.prediction)


def _of_learner(study: Study) -> Likelihood:
    return study.once(as_read).fit.likelihood


def _dependence(study: Study, order: _Order) -> Serial | None:
    """Return the dependence of the residuals along `order`, if there is any."""
    sample = study.sample
    for residuals in (_of_curves, _of_learner):
        fit = study.once(residuals)
        if not (serial := Serial.of(fit.scores[order.rows])).dependent:
            continue
        # Along a feature, what the fit missed of that feature would pass for dependence.
        keys = [name for name in sample.features if _is_sorted(sample.table[name].take(order.rows))]
        if residuals is _of_curves and order.name == _ROW_ORDER and keys:
            continue
        scores = _after(fit, keys)
        left = Serial.of(scores[order.rows])
        if (groups := sample.groups) is not None:
            # Turning whole groups' signs at random leaves only the dependence that they allow for.
            signs = np.random.default_rng(study.seed).choice([-1, 1], groups.max() + 1)[groups]
            left = left.beyond(Serial.of((signs * scores)[order.rows]))
        if left.dependent:
            return serial
    return None


def _after(fit: Likelihood, features: list[str]) -> Floats:
    """Return the scores, less what curves of `features` explain."""
    if not features:
        return fit.scores
    design = Design([as_term(fit.sample.table[name], fit.sample.mass, _KNOTS) for name in features])
    curves = least_squares(design, ratio(fit.scores, fit.weights), fit.weights)
    return fit.scores - fit.weights * design.times(curves)


def _is_sorted(column: pd.Series) -> bool:
    if is_categorical(column):
        codes = level_codes(column)[0]
        return bool(np.count_nonzero(np.diff(codes)) < len(np.unique(codes)))
    return _one_way(np.diff(numbers(column.dropna())))


def _one_way(steps: Floats) -> bool:
    """Tell whether steps go one way, but for a few, as where sorted files were stacked."""
    fewer, more = sorted([np.sum(steps > 0), np.sum(steps < 0)])
    return bool(more and fewer <= 0.02 * more + 1)


def _follows_outcome(sample: Sample, keys: list[str]) -> bool:
    """Tell whether rows are sorted by the outcome, if only among those that agree in `keys`."""
    assert sample.y is not None
    events = sample.y > sample.y.min()
    runs = np.diff(np.flatnonzero(np.diff(events, prepend=False, append=False)))[::2]
    if events.mean() < 0.5 and runs.max() >= _GATHERED * np.median(runs):
        return True
    same = np.ones(len(sample) - 1, bool)
    for name in keys:
        changes = np.diff(pd.factorize(sample.table[name])[0]) != 0
        if changes.mean() < _SLOW:
            same &= ~changes
    outcomes = (sample.y, sample.response, np.sign(sample.y))
    steps = [np.diff(values) for values in outcomes]
    return any(_one_way(each) or _one_way(each[same]) for each in steps)


def _blocked(
    study: Study, roles: Roles, order: _Order, groups: Ints | None, *found: Serial
) -> tuple[Study, str] | None:
    """Return the study in blocks that are long enough and keep `groups` whole, and a sentence."""
    serials = (Serial.of(study.once(_of_curves).scores[order.rows]), *found)
    length = max(serial.block_length for serial in serials)
    if (blocks := order.blocks(length, groups, roles.held_out)) is None:
        return None
    blocked = replace(study, data=replace(study.sample, groups=blocks))
    if not study.fit_own:
        blocked.knowing(shap=study.shap)
    made = int(blocks.max()) + 1
    words = f"Folds and intervals use {made:,} blocks of about {len(blocks) / made:,.0f} rows."
    if length > 4 * len(blocks) / made:
        words += " The dependence is long for so few blocks, so intervals may still be too narrow."
    return blocked, words
