"""scikit-learn pipelines and searches, with the user's original columns as the players."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shapaudit.arrays import Floats, Ints
from shapaudit.data.frames import as_frame
from shapaudit.data.sample import Sample, as_sample
from shapaudit.limits import LIMITS
from shapaudit.models.declared import Declared
from shapaudit.models.games import blackbox
from shapaudit.models.games.calling import Feed, Predictor, feeder, model_errors
from shapaudit.models.levels import Labels, Vocabulary
from shapaudit.models.matching import match_columns
from shapaudit.models.model import Model
from shapaudit.models.parts import Part, Prepared
from shapaudit.models.polynomial import Matrix, Polynomial
from shapaudit.models.read import take_apart
from shapaudit.models.readers.design import number_matrix, with_tolerance
from shapaudit.models.readers.sklearn.linear import is_linear, linear_form
from shapaudit.models.readers.sklearn.tracing import (
    Origin,
    Route,
    Stage,
    Tracer,
    combined,
    used_branches,
)
from shapaudit.models.selfcheck import telling_rows
from shapaudit.models.wrappers import is_xgboost, kind_of, steps_of

# Multiplying out a projection can give far more products than the pipeline itself ever holds.
_SPARE_PRODUCTS = 500


def read(model: Any, sample: Sample, told: Declared) -> Model | None:
    """Read a pipeline or a search whose last estimator has a reader, or else return None."""
    *steps, last = steps_of(model)
    if not steps:
        return None if last is model else take_apart(last, sample, told)
    features, feed, origins = _inputs(steps[0], sample)
    some = sample.take(telling_rows(sample.table[list(features)]))
    probe = some.table[list(features)]
    tracer = Tracer()
    with model_errors():
        stage = Stage((feed,), feed(probe.copy()), origins)
        for step in steps:
            stage = tracer.through(step, stage)
    levels: dict[str, Vocabulary] = {}
    for encoder, before in tracer.encoders:
        levels |= _of_inputs(dict(enumerate(map(Labels.of, encoder.categories_))), before, probe)
    if is_linear(last):
        found = _into_linear(last, tracer, stage, probe)
    else:
        found = _into_other(last, stage, some, probe, told) or blackbox.read(
            model, sample, feeding=(features, feed)
        )
    return replace(found, levels={**levels, **found.levels})


def _of_inputs(
    levels: Mapping[int, Vocabulary], stage: Stage, probe: pd.DataFrame
) -> dict[str, Vocabulary]:
    """Name the levels of the stage's columns that are inputs, unchanged but for filled gaps."""
    if not levels or sparse.issparse(stage.table):
        return {}
    table, found = as_frame(stage.table), {}
    for j, known in levels.items():
        if isinstance(origin := stage.origins[j], int):
            given = probe.iloc[:, origin].dropna()
            if given.tolist() == table.iloc[given.index, j].tolist():
                found[str(given.name)] = known
    return found


def _inputs(first: Any, sample: Sample) -> tuple[tuple[str, ...], Feed, list[Origin]]:
    """Match the first step's inputs. The data need not hold those that it drops."""
    names = getattr(first, "feature_names_in_", None)
    if hasattr(first, "build_analyzer"):  # A vectoriser takes one column of text, not a table.
        return match_columns(sample, None, 1), _only_column, [0]
    if kind_of(first) != "ColumnTransformer" or names is None or not sample.named:
        features, feed = feeder(first, sample)
        return features, feed, list(range(len(features)))
    used = sorted({j for *_, places in used_branches(first) for j in places})
    refill = partial(pd.DataFrame.reindex, columns=list(names))
    rename = partial(pd.DataFrame.set_axis, labels=list(names[used]), axis="columns")
    features = match_columns(sample, list(names[used]), len(used))
    origins: list[Origin] = [used.index(j) if j in used else None for j in range(len(names))]
    return features, partial(_follow, (rename, refill, sample.restore)), origins


def _only_column(frame: pd.DataFrame) -> pd.Series:
    return frame.iloc[:, 0]


def _follow(route: Route, frame: pd.DataFrame) -> Any:
    with model_errors():
        # A step may be set to work in place.
        return reduce(lambda table, call: call(table), route, frame.copy())


def _into_linear(last: Any, tracer: Tracer, stage: Stage, probe: pd.DataFrame) -> Model:
    linear = linear_form(last, stage.table)
    native = Predictor(linear.score, partial(_follow, stage.route))
    columns = tracer.as_terms(stage)
    prepare, source = partial(_tapped, tracer.taps), np.array(tracer.sources, dtype=np.int64)
    most_terms = len(source) + 2 * len(columns) + _SPARE_PRODUCTS
    outputs: dict[str, tuple[Part, ...]] = {}
    for k, name in enumerate(linear.outputs):
        terms = combined(columns, linear.coefficients[k], linear.intercepts[k])
        exact = terms is not None and len(terms) <= most_terms
        outputs[name] = (Prepared(Polynomial(terms or {}), prepare, source),) if exact else ()
    description = f"scikit-learn pipeline into {type(last).__name__}"
    features = tuple(probe.columns)
    found = Model(
        features,
        outputs,
        linear.link,
        description,
        native,
        family=linear.family,
        power=linear.power,
    )
    if all(outputs.values()) and _sources_hold(prepare, source, probe):
        return with_tolerance(found, probe, linear.single)
    return _called(found, probe)


def _tapped(taps: list[tuple[Route, list[int]]], frame: pd.DataFrame) -> Matrix:
    blocks = [np.empty((len(frame), 0))]
    for route, columns in taps:
        table = _follow(route, frame)
        if sparse.issparse(table):
            blocks.append(sparse.csc_array(table)[:, columns])
        elif isinstance(table, np.ndarray):
            blocks.append(table[:, columns].astype(np.float64, copy=False))
        else:
            blocks.append(number_matrix(as_frame(table).iloc[:, columns]))
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csc_array(block) for block in blocks], format="csc")
    return np.hstack(blocks)


def _into_other(
    last: Any, stage: Stage, some: Sample, probe: pd.DataFrame, told: Declared
) -> Model | None:
    if len(np.shape(stage.table)) != 2 or len(stage.origins) > LIMITS["columns"]:
        return None
    densify = partial(_dense, np.nan if is_xgboost(last) else 0.0)
    inner_sample = as_sample(densify(stage.table), name="The pipeline's last input")
    inner_sample = replace(inner_sample, exposure=some.exposure, offset=some.offset)
    inner = take_apart(last, inner_sample, told)
    if inner is None:
        return None
    pick = partial(pd.DataFrame.reindex, columns=list(inner.features))
    prepare = partial(_follow, (*stage.route, densify, as_frame, pick))
    score: Callable[[pd.DataFrame], Floats]
    if is_xgboost(last) and sparse.issparse(stage.table) and inner.native:
        score = Predictor(partial(inner.native, prepared=True), partial(_follow, stage.route))  # type: ignore[call-arg]
    else:
        score = Predictor(inner.native or partial(_predictions, inner), prepare)
    description = f"scikit-learn pipeline into {inner.description}"
    origins = [stage.origins[j] for j in inner_sample.table.columns.get_indexer(inner.features)]
    source = np.array([origin if isinstance(origin, int) else -1 for origin in origins])
    outputs: dict[str, tuple[Part, ...]] = {
        name: tuple(Prepared(part, prepare, source) for part in parts)
        for name, parts in inner.outputs.items()
    }
    features = tuple(probe.columns)
    known = {list(inner_sample.table).index(name): each for name, each in inner.levels.items()}
    levels = _of_inputs(known, stage, probe)
    found = replace(
        inner,
        features=features,
        outputs=outputs,
        description=description,
        native=score,
        levels=levels,
    )
    if (source >= 0).all() and _sources_hold(prepare, source, probe):
        return found
    return _called(found, probe)


def _dense(absent: float, table: Any) -> Any:
    """Fill in a sparse matrix. XGBoost reads absent entries as missing, and the others as zero."""
    if not sparse.issparse(table):
        return table
    entries = table.tocoo()
    found = np.full(table.shape, absent, order="F")
    found[entries.row, entries.col] = entries.data
    return found


def _predictions(model: Model, frame: pd.DataFrame) -> Floats:
    return np.column_stack([model.select(name).on(frame).prediction for name in model.outputs])


def _called(model: Model, probe: pd.DataFrame) -> Model:
    """Replace the parts of `model` by calls to its library."""
    assert model.native is not None
    blackbox.require_row_by_row(model.native, probe)
    names = list(model.outputs)
    box = blackbox.from_function(model.native, model.features, names, model.link, model.description)
    return box.like(model)


def _sources_hold(
    prepare: Callable[[pd.DataFrame], Any], source: Ints, probe: pd.DataFrame
) -> bool:
    """Check on data that no prepared column moves unless its source does.

    Predictions cannot show a wrong source. Half of the rows take a set of inputs from the other
    half. The sets follow the binary digits of the inputs' positions, so any two inputs are parted.
    """
    own = np.arange((len(probe) + 1) // 2)
    donors = probe.take(len(probe) - 1 - own).reset_index(drop=True)
    before = _comparable(prepare(probe))[own]
    inputs = np.arange(probe.shape[1])
    for digit in range(len(inputs).bit_length()):
        for moved in (inputs >> digit & 1 == 0, inputs >> digit & 1 == 1):
            mixed = probe.take(own).assign(**donors.loc[:, moved])
            after = _comparable(prepare(mixed))
            if (after[:, ~moved[source]] != before[:, ~moved[source]]).sum():
                return False
    return True


def _comparable(table: Any) -> Matrix:
    """Return a matrix whose cells are equal where the table's are, missing values included."""
    if isinstance(table, pd.DataFrame):
        return table.astype(object).where(table.notna(), None).to_numpy()
    return table
