"""True effect curves of a simulator, by the do-operator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.causal.curves import Curve, Curves, as_scale
from shapaudit.causal.dose import common_levels, grid_of
from shapaudit.data.columns import is_categorical
from shapaudit.data.frames import Table, as_names, require_columns
from shapaudit.data.sample import as_sample
from shapaudit.errors import InputError
from shapaudit.inference.covariance import score_sums
from shapaudit.regression.families import choose_family
from shapaudit.runtime.threads import parallel_map, running


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects(Curves):
    """The true effect curves of a simulated world."""

    @property
    def title(self) -> str:
        return f"True effects on {self.outcome}, on the {self.scale} scale"

    @property
    def varies(self) -> str:
        return "The intervals allow for simulation noise only."

    @property
    def label(self) -> str:
        return "True effect"


def marginal_effects(
    generator: Callable[..., Table],
    n: int = 10_000,
    *,
    outcome: str | None = None,
    features: Sequence[str] | None = None,
    scale: str | None = None,
    exposure: str | None = None,
    positive: Any = None,
    points: int = 20,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> MarginalEffects:
    """Find each feature's true effect by setting it in a simulator.

    The feature is fixed at each of up to `points` percentiles, everything downstream is simulated
    with the same random numbers, and the mean outcome is put on `scale` and centred.

    Parameters
    ----------
    generator : Simulator or function
        Called as `generator(n, seed=seed, do={feature: value})`; returns a table.
    n : int, default=10_000
        Rows per simulation.
    outcome : str, optional
        By default the generator's `outcome`, or else the last column.
    features : list of str, optional
        By default every other column.
    scale : {"logit", "log", "identity"}, optional
        By default the link of the family that the outcome suggests.
    exposure : str, optional
        A column by which the outcome is a rate.
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    MarginalEffects
        With `table()`, `contrasts()`, `plot()` and `overlay(ax, feature)`.
    """
    if not callable(generator) or points < 4:
        raise InputError(
            "marginal_effects needs a simulator, called as generator(n, seed=0, do={name: value}), "
            "and at least 4 points. For a table of data, use dose_response."
        )
    natural = as_sample(generator(n, seed=seed, do={}), name="The generator's table").table
    outcome = outcome or getattr(generator, "outcome", None) or str(natural.columns[-1])
    sample = as_sample(natural, outcome, exposure=exposure, positive=positive)
    scale = as_scale(scale, family := choose_family(sample))
    names = as_names(features or sample.features)
    require_columns(sample.features, names, "Feature")
    shares = np.r_[0, np.linspace(0.05, 0.95, points - 2), 1]

    event = natural[outcome].iloc[sample.response.argmax()]

    def simulate(name: str, value: object) -> tuple[float, Floats]:
        world = as_sample(generator(n, seed=seed, do={name: value}), exposure=exposure)
        if not (world.table[name] == value).all():
            raise InputError(f"The generator ignores do={{{name!r}: ...}}. Make it fix the value.")
        column = world.table[outcome]
        y = (column if sample.positive is None else column == event).to_numpy(np.float64)
        mean = y.sum() / world.mass.sum()
        return mean, (y - mean * world.mass) / world.mass.sum()

    def curve(name: str) -> Curve:
        column = natural[name]
        if is_categorical(column):
            values, weight, ends = common_levels(column, sample.mass, points)
        else:
            values, weight, ends = grid_of(column, sample.mass, shares)
        means, scores = zip(*(simulate(name, value) for value in values), strict=True)
        found = score_sums(np.column_stack(scores), None, None).inference(np.array(means), level)
        return Curve.from_means(pd.Index(values), weight, ends, found, scale, family)

    with running(n_jobs, progress):
        curves = parallel_map(curve, names, "Simulating")
    return MarginalEffects(dict(zip(names, curves, strict=True)), outcome, scale).stating(
        sample.positive
    )
