"""The rise in a loss under shuffles, with an error that counts rows as well as shuffles."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any

import numpy as np

from shapaudit.arrays import Floats, Ints
from shapaudit.data.sample import Sample
from shapaudit.errors import InputError
from shapaudit.inference.covariance import jackknife, jackknife_parts, score_sums
from shapaudit.inference.intervals import Inference
from shapaudit.models.model import Model
from shapaudit.regression.families import FAMILIES, Family

LossOption = str | Callable[..., Any] | None

_SECTIONS = 20


@dataclass(frozen=True, eq=False)
class Loss:
    """A loss of a model's link-scale predictions on a sample."""

    name: str
    function: Callable[..., Any]
    """Of the response and the predicted mean: one loss per row, or one number for all."""
    family: Family
    model: Model
    sample: Sample
    prediction: Floats

    def mean(self, change: Floats | float) -> Floats:
        mean = self.model.mean(self.sample.with_offset(self.prediction + change))
        if self._bounded:
            # Rounding can carry a forest's probability of 0 or 1 just past the end.
            nearest = np.clip(mean, 0, 1 if self.family.name == "binomial" else None)
            return np.where(np.abs(mean - nearest) < 1e-9, nearest, mean)
        return mean

    @property
    def _bounded(self) -> bool:
        """Whether the loss needs means in a range that the model's link does not ensure."""
        limited = self.name != "RMSE" and self.family.name != "gaussian"
        return limited and self.model.link != self.family.link

    @cached_property
    def unshuffled(self) -> Floats:
        """The loss of each row, or of all rows as one number."""
        return self._checked(self.function(self.sample.response, self.mean(0.0)))

    @cached_property
    def average(self) -> float:
        """The loss over all rows, before any square root is taken."""
        if self.unshuffled.ndim:
            return float(np.average(self.unshuffled, weights=self.sample.mass))
        return self._overall(self.mean(0.0), np.flatnonzero(self.sample.mass > 0))

    @property
    def baseline(self) -> float:
        """The loss with nothing shuffled."""
        return self.average**0.5 if self.name == "RMSE" else self.average

    def reported(self, rise: Floats) -> Floats:
        """Restate rises of the average in the units of the named loss."""
        if self.name != "RMSE":
            return rise
        return np.sqrt(np.maximum(self.average + rise, 0)) - np.sqrt(self.average)

    def corrected(self, change: Floats, correction: Floats) -> Floats:
        """Add `correction` to `change`, except where a mean would reach the edge of its range."""
        both = change + correction
        if not self._bounded:
            return both
        before, after = self.mean(change), self.mean(both)
        safe = (self.family.inside(before) == before) & (self.family.inside(after) == after)
        return np.where(safe, both, change)

    def rise(
        self, changes: Floats, donors: Ints, block: Ints, seed: int
    ) -> tuple[Floats, Inference]:
        """Return the rise in the average under each shuffle, and their mean with its error."""
        if self.unshuffled.ndim == 0:
            return self._jackknife(changes, donors, seed)
        sample, count = self.sample, len(self.sample)
        share = sample.mass / sample.mass.sum()
        rises = np.array(
            [self._checked(self.function(sample.response, self.mean(c))) for c in changes]
        )
        rises -= self.unshuffled
        per_shuffle, per_row = np.einsum("vi,i->v", rises, share), rises.mean(axis=0)
        # Each term belongs to two rows, the one scored and its donor. Both rows' totals count
        # it, so its square is taken off once.
        size = np.bincount(block, share)
        rises -= (np.bincount(block, share * per_row) / np.where(size > 0, size, 1))[block]
        rises *= share / len(rises)
        own = share * (per_row - per_shuffle.mean())
        given = np.bincount(donors.ravel(), rises.ravel(), count)
        both, alone = (score_sums(each, sample.groups, share) for each in (own + given, own))
        both = replace(both, products=both.products - np.einsum("vi,vi->", rises, rises))
        # With few informative rows that difference is noisy, and must not come out near zero.
        return per_shuffle, both.inference(per_shuffle.mean(), 0.95, alone.covariance / 2)

    def _jackknife(self, changes: Floats, donors: Ints, seed: int) -> tuple[Floats, Inference]:
        """Leave out a section of rows at a time, both as scored rows and as donors."""
        sample = self.sample
        section, count = jackknife_parts(len(sample), sample.groups, _SECTIONS, seed)
        before = self.mean(0.0)
        found = np.empty((len(changes), count + 1))
        for rises, change, donor in zip(found, changes, donors, strict=True):
            after, given = self.mean(change), section[donor]
            for out in range(count + 1):  # The last leaves nothing out.
                rows = np.flatnonzero((section != out) & (given != out) & (sample.mass > 0))
                rises[out] = self._overall(after, rows) - self._overall(before, rows)
        return found[:, -1], jackknife(found[:, -1].mean(), found[:, :-1].mean(axis=0), 0.95)

    def _overall(self, mean: Floats, rows: Ints) -> float:
        mass, options = self.sample.mass[rows], {}
        if mass.min() != mass.max():
            if "sample_weight" not in inspect.signature(self.function).parameters:
                raise InputError(
                    "The loss returns one number and has no `sample_weight` argument, so it cannot "
                    "honour weights or exposure. Return one loss per row, or add that argument."
                )
            options["sample_weight"] = mass
        found = self.function(self.sample.response[rows], mean[rows], **options)
        return float(self._checked(found))

    def _checked(self, found: Any) -> Floats:
        values = np.asarray(found, np.float64)
        if values.shape not in ((), (len(self.sample),)) or not np.isfinite(values).all():
            raise InputError(
                f"The loss ({self.name}) must give one finite number per row or one in all, but "
                f"gave shape {values.shape} with {np.sum(~np.isfinite(values)):,} missing or "
                "infinite. Check the loss and the model's predictions."
            )
        return values


def choose_loss(
    loss: LossOption, family: Family, model: Model, sample: Sample, prediction: Floats
) -> Loss:
    """Return the named loss. By default that is RMSE without a link, and the deviance with one."""
    if loss is None:
        loss = "rmse" if model.link.name == "identity" or family.name == "gaussian" else "deviance"
    if callable(loss):
        name, function = getattr(loss, "__name__", "loss").replace("<lambda>", "loss"), loss
        if _is_score(loss, sample.response):
            name, function = (
                f"minus {name}",
                wraps(loss)(lambda *a, **k: -np.asarray(loss(*a, **k))),
            )
    elif str(loss).lower() == "rmse":
        name, function = "RMSE", FAMILIES["gaussian"].deviance
    elif str(loss).lower() == "deviance":
        name, function = f"{family.name} deviance", family.deviance
    else:
        raise InputError(
            f"Unknown loss {loss!r}. Choose 'rmse' or 'deviance', or pass a function of the "
            "outcome and the predicted mean."
        )
    return Loss(name, function, family, model, sample, prediction)


def _is_score(function: Callable[..., Any], y: Floats) -> bool:
    """Tell whether `function` rises as predictions improve, as AUC and R² do."""
    good = (y + y.mean()) / 2
    bad = np.random.default_rng(0).permutation(good)
    try:
        return bool(np.mean(function(y, good)) > np.mean(function(y, bad)))
    except ValueError as error:
        raise InputError(
            f"The loss cannot score predicted means ({error}). Pass a function of the outcome and "
            "a predicted mean or probability, not a label."
        ) from error
