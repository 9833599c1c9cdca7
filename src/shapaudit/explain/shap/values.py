"""Interventional SHAP values and interaction values."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.batches import Batches, total_mass
from shapaudit.data.frames import Table, as_names, require_columns
from shapaudit.data.players import FeatureGroups, as_players
from shapaudit.data.sample import PerRow, Sample, counts_rows
from shapaudit.data.tally import stack
from shapaudit.errors import InputError
from shapaudit.explain.shap.result import ShapInteractions, ShapValues
from shapaudit.io.streams import as_batches, is_streamed
from shapaudit.limits import check_limit
from shapaudit.models.games.blackbox import has_black_box
from shapaudit.models.model import Background, Model, Scored
from shapaudit.models.parts import Attribution
from shapaudit.models.read import read_model
from shapaudit.runtime.threads import parallel_map, running
from shapaudit.trees.rules import SHAPLEY, SHAPLEY_PAIRS, pair_position

if TYPE_CHECKING:
    from shapaudit.explain.shap.file import ShapFile

_Batch = tuple[Sample, list[Scored]]
"""Some rows, and each of the model's outputs on them."""


def shap_values(
    model: Any,
    X: Table,
    background: Table | None = None,
    weights: PerRow = None,
    *,
    exposure: PerRow = None,
    feature_groups: FeatureGroups | None = None,
    output: str | int | None = None,
    keys: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> "ShapValues | ShapFile":
    """Share out each row's prediction among the features, by interventional SHAP.

    Parameters
    ----------
    model : fitted model or callable
        Trees, GLMs and pipelines of them are explained exactly. Anything else is enumerated if
        that is affordable, and otherwise sampled, with standard errors.
    X : table of shape (n_rows, n_features)
        The rows to explain. Columns match the model's by name; one that it lacks gets zeros.
        The path of Parquet data, or a Dask DataFrame, is read in batches, as is such a background.
    background : table, optional
        The reference rows. By default, all of `X`, which must then have more than one.
    weights, exposure : column name or array, optional
        Each background row counts in proportion to its weight times its exposure.
    feature_groups : mapping of names to lists of columns, optional
        Each group plays as one feature.
    output : label or position, optional
        Explain just this class or target. By default, all of them.
    keys : column name or list of them, optional
        Columns that label the rows in `table()` and in `out`. By default, the index of `X`.
    out : path, optional
        Write the values to this Parquet file, a batch at a time, and return a `ShapFile`.
    seed : int, default=0
        Used only if the values are sampled.
    n_jobs : int, optional
        Number of threads. By default, one per core.
    progress : bool, default=False
        Show progress bars on a terminal.

    Returns
    -------
    ShapValues
        Values on the model's link scale, of shape (n_rows, n_features), with a last axis for
        outputs if there are several. Each row adds up to its prediction less `base_value`.
    """
    path = _destination(out, model, X, background)
    with running(n_jobs, progress):
        rows, job = _set_up(model, X, background, weights, exposure, feature_groups, output, keys)
        if path is None:
            return _gathered(rows.map(lambda batch: job.values(batch, seed), "SHAP values"), job)
        pieces = rows.map(lambda batch: job.values(batch, seed, keep_data=False), "SHAP values")
        return _written(pieces, path, job)


def shap_interactions(
    model: Any,
    X: Table,
    background: Table | None = None,
    weights: PerRow = None,
    *,
    exposure: PerRow = None,
    feature_groups: FeatureGroups | None = None,
    output: str | int | None = None,
    keys: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> "ShapInteractions | ShapFile":
    """Split each SHAP value into a main effect and interactions with the other features.

    Parameters are as for `shap_values`, but `X` must be in memory.

    Returns
    -------
    ShapInteractions
        Values of shape (n_rows, n_features, n_features), with a last axis for outputs if there
        are several. Each pair's Shapley interaction index is split equally between its two cells,
        and the diagonal holds what is left of each SHAP value. With `out`, a `ShapFile` with a
        column for each main effect and one, "a:b", for both cells of each pair.
    """
    if is_streamed(X):
        raise InputError("Interaction values need X in memory. Load the rows to explain.")
    path = _destination(out, model, X, background)
    with running(n_jobs, progress):
        options = (weights, exposure, feature_groups, output, keys)
        rows, job = _set_up(model, X, background, *options, order=2)
        shap, matrices = _gathered([job.values(rows.first, seed)], job), []
        for k, (scored, held) in enumerate(zip(rows.first[1], job.backgrounds, strict=True)):
            pairs = scored.attribute(held, SHAPLEY_PAIRS, seed)
            own = shap.values if shap.values.ndim == 2 else shap.values[..., k]
            se = None if pairs.se is None else _symmetric(pairs.se, np.full_like(own, np.nan))
            matrices.append(Attribution(_symmetric(pairs.values, own), se))
        found = ShapInteractions(*_stacked(matrices), shap)
        found = found.stating(shap.positive, shap.unknown_share)
        return found if path is None else _written([found.by_pair()], path, job)


def _destination(out: str | os.PathLike[str] | None, *inputs: Any) -> Path | None:
    if out is None:
        return None
    from shapaudit.explain.shap.file import check_out

    check_out(Path(out), *inputs)
    return Path(out)


def _written(pieces: Iterable[ShapValues], path: Path, job: "_Job") -> "ShapFile":
    from shapaudit.explain.shap.file import write_values

    return write_values(pieces, path, labelled=job.labelled)


def shap_of(scored: Scored, mass: Floats, found: Attribution) -> ShapValues:
    """Return as a result the values `found` for rows against themselves, weighted by `mass`."""
    model = scored.model
    base = float(mass / mass.sum() @ scored.prediction)
    about = (model.link.name, tuple(model.outputs), len(scored))
    return ShapValues(found.values, found.se, base, model.features, scored.frame, mass, *about)


@dataclass(frozen=True, eq=False)
class _Job:
    """A model with each output's background. It holds no batch, so can be sent to workers."""

    model: Model
    backgrounds: tuple[Background, ...]
    bases: tuple[float, ...]
    background_rows: int
    labelled: bool
    """Whether the rows have labels, beyond their positions."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.backgrounds[0].players.names

    def values(self, batch: _Batch, seed: int, *, keep_data: bool = True) -> ShapValues:
        (sample, outputs), model = batch, self.model
        pairs = zip(outputs, self.backgrounds, strict=True)
        values, se = _stacked([scored.attribute(held, SHAPLEY, seed) for scored, held in pairs])
        # Of a model that is called, some batches may be enumerated and others sampled.
        se = np.zeros_like(values) if se is None and has_black_box(model) else se
        base = self.bases[0] if len(self.bases) == 1 else np.array(self.bases)
        data = sample.table.reindex(columns=list(model.features) if keep_data else [])
        about = (model.link.name, tuple(model.outputs), self.background_rows)
        data.index = sample.index if self.labelled and sample.index is not None else data.index
        found = ShapValues(values, se, base, self.names, data, sample.mass, *about)
        return found.stating(model.positive, float(outputs[0].unknown.mean()))


def _set_up(
    model: Any,
    X: Table,
    background: Table | None,
    weights: PerRow,
    exposure: PerRow,
    feature_groups: FeatureGroups | None,
    output: str | int | None,
    keys: str | Sequence[str],
    order: int = 1,
) -> tuple[Batches[_Batch], _Job]:
    """Check the inputs, and reduce the background in one pass."""
    if background is None:
        samples = reference = as_batches(X, weights=weights, exposure=exposure)
        roles: set[str] = set()
    else:
        reference = as_batches(
            background, weights=weights, exposure=exposure, name="The background"
        )
        samples, roles = (
            as_batches(X),
            set(reference.first.table) - set(reference.first.with_lists().features),
        )
    if keys := as_names(keys):
        samples = samples.derive(partial(_keyed, keys))
    first = samples.first.with_lists()
    first = replace(first, features=tuple(n for n in first.features if n not in {*roles, *keys}))
    labelled = first.index is not None and (is_streamed(X) or not counts_rows(first.index))
    # Reading the model scans the rows, so the least that the result can be is checked first.
    remedy = "Explain fewer rows at a time, or stream them from Parquet to `out`."
    fewest = len(feature_groups or first.features)
    check_limit("result cells", len(first) * fewest**order, "The result", remedy)
    read = read_model(model, first)
    read = read if output is None else read.select(output)
    players, named = as_players(read.features, feature_groups), first.named
    cells = len(first) * len(players) ** order * len(read.outputs)
    check_limit("result cells", cells, "The result", remedy)
    outputs = [read.select(name) for name in read.outputs]
    rows = others = samples.derive(lambda s: (s, [each.on(s.table) for each in outputs]))
    if background is not None:
        if named and reference.first.named:
            _aligned(reference.first, named, read.features)
            read_model(read, reference.first)  # Matches its levels to the model's, as for X.
        others = reference.derive(
            lambda s: (s, [each.on(_aligned(s, named, each.features)) for each in outputs])
        )
    mass, count = total_mass(reference)
    if background is None and count == 1:
        raise InputError(
            "X has one row, which as its own background would get a zero for every feature. Pass "
            "`background`: the rows to compare it with, such as the training data."
        )

    def summarise(batch: _Batch) -> list[tuple[Background, float]]:
        share = batch[0].mass / mass
        return [(s.as_background(share, players), np.sum(share * s.prediction)) for s in batch[1]]

    held, bases = zip(*others.total(summarise, "Reading the background"), strict=True)
    return rows, _Job(read, held, tuple(map(float, bases)), count, labelled)


def _keyed(keys: tuple[str, ...], sample: Sample) -> Sample:
    """Label the rows by their `keys`."""
    require_columns(sample.table.columns, keys, "Key")
    for key in keys:
        if sample.table[key].hasnans:
            raise InputError(f"Key column {key!r} has blanks. Choose one that labels every row.")
    return replace(sample, index=sample.table[list(keys)].set_index(list(keys)).index)


def _gathered(pieces: Iterable[ShapValues], job: _Job) -> ShapValues:
    kept, cells = [], 0
    for piece in pieces:
        kept.append(piece)
        cells += piece.values.size
        check_limit("result cells", cells, "The result", "Write it to a Parquet file with `out`.")
    errors = [piece.se for piece in kept if piece.se is not None]
    se = np.concatenate(errors) if any(each.any() for each in errors) else None
    whole = replace(kept[0], se=se)
    if len(kept) > 1:
        data = stack([piece._data for piece in kept])
        if job.labelled:
            data.index = whole._data.index.append([piece._data.index for piece in kept[1:]])
        values = np.concatenate([piece.values for piece in kept])
        weights = np.concatenate([piece.weights for piece in kept])
        whole = replace(whole, values=values, _data=data, weights=weights)
    unknown = sum(len(piece) * (piece.unknown_share or 0) for piece in kept)
    return whole.stating(job.model.positive, unknown / len(whole))


def _aligned(reference: Sample, named: bool, features: tuple[str, ...]) -> pd.DataFrame:
    """Return the background with the columns of X, matched by name or else by position."""
    reference = reference.with_lists()
    if reference.named and named:
        try:
            require_columns(reference.table.columns, features, "Feature")
        except InputError as error:
            raise InputError(f"The background lacks a column of X. {error}") from None
        return reference.table
    if len(reference.features) != len(features):
        raise InputError(
            f"The background has {len(reference.features)} columns but X has {len(features)}. "
            "Give both the same columns, in the same order."
        )
    return reference.frame.set_axis(list(features), axis=1)


def _symmetric(pairs: Floats, totals: Floats) -> Floats:
    """Put half of each pair on either side of a diagonal that makes lines add up to `totals`."""
    rows, count = totals.shape
    matrix, players = np.zeros((count, count, rows)), np.arange(count)
    interacts = np.asarray(pairs.any(axis=0))

    def fill(player: int) -> None:
        line, others = matrix[player], np.delete(players, player)
        line[player] = totals[:, player]
        for other, pair in zip(others, pair_position(others, player, count), strict=True):
            if interacts[pair]:  # In a wide model most do not, and their zeros are never touched.
                line[player] -= np.multiply(pairs[:, pair], 0.5, out=line[other])

    parallel_map(fill, range(count))
    return matrix.transpose(2, 0, 1)


def _stacked(found: list[Attribution]) -> tuple[Floats, Floats | None]:
    """Return values and standard errors, with a last axis if there are several outputs."""
    if len(found) == 1:
        return found[0].values, found[0].se
    errors = [each.se for each in found if each.se is not None]
    return np.stack([each.values for each in found], -1), np.stack(errors, -1) if errors else None
