"""Fitted patsy and formulaic formulas, taken apart into their factors."""

import ast
import re
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.models.levels import Labels, Vocabulary
from shapaudit.models.readers.design import Column, Factor


def formula_variables(columns: list[Column]) -> list[str]:
    """Return the variables that `columns` use, in order of appearance."""
    factors = dict.fromkeys(factor for column in columns for factor, _ in column.picks)
    return list(dict.fromkeys(name for factor in factors for name in factor.variables))


def formula_levels(
    design: Any, columns: Mapping[str, str], kind: type[Labels] = Labels
) -> dict[str, Vocabulary]:
    """Return the levels of each variable that a formula codes as it is, by its name in the data."""
    if hasattr(design, "factor_infos"):
        coded = {source.code: info.categories for source, info in design.factor_infos.items()}
    else:
        coded = {code: state.get("categories") for code, (_, state) in design.encoder_state.items()}
    found: dict[str, Vocabulary] = {}
    for code, levels in coded.items():
        plain = re.fullmatch(
            r"""(?:C\(\s*)?(?:Q\(['"](.*?)['"]\)|`(.*?)`|([^(),]+))\s*([,)].*)?""", code
        )
        name = plain and (plain[1] or plain[2] or plain[3])
        if name in columns and levels is not None:
            found[columns[str(name)]] = kind.of(levels)
    return found


def _names_in(code: str) -> list[str]:
    """Return the names in a Python expression, with those that it quotes."""
    nodes = ast.walk(ast.parse(code.strip(), mode="eval"))
    names = [node.id for node in nodes if isinstance(node, ast.Name)]
    return list(dict.fromkeys([*names, *_quoted(code)]))


def _quoted(code: str) -> list[str]:
    """Return the names written as Q("name")."""
    return [name for _, name in re.findall(r"""\bQ\(\s*(['"])(.*?)\1\s*\)""", code)]


def patsy_columns(design: Callable[[], Any], known: Collection[str]) -> list[Column]:
    """Take apart a patsy design, whose variables are among the `known` columns.

    Patsy's objects cannot be pickled, so `design` fetches the DesignInfo whenever it is needed.
    """
    factors: dict[tuple[str, tuple[str, ...] | None], Factor] = {}
    columns = []
    for t, subterms in enumerate(design().term_codings.values()):
        for s, subterm in enumerate(subterms):
            choices = []
            for f, source in enumerate(subterm.factors):
                contrast = subterm.contrast_matrices.get(source)
                key = (source.code, contrast and tuple(contrast.column_suffixes))
                if key not in factors:
                    variables = tuple(name for name in _names_in(source.code) if name in known)
                    width = _patsy_factor(design, t, s, f).column_names
                    evaluate = partial(_evaluate_patsy, design, t, s, f)
                    factors[key] = Factor(variables, len(width), evaluate)
                choices.append([(factors[key], k) for k in range(factors[key].width)])
            # The first factor varies fastest.
            columns += [Column(picks) for picks in product(*reversed(choices))]
    return columns


def _patsy_factor(design: Callable[[], Any], term: int, subterm: int, position: int) -> Any:
    """Return the DesignInfo of one factor alone, coded as it is in one subterm."""
    from patsy import DesignInfo, SubtermInfo, Term

    whole = design()
    coding = list(whole.term_codings.values())[term][subterm]
    source = coding.factors[position]
    info = whole.factor_infos[source]
    contrasts = {f: matrix for f, matrix in coding.contrast_matrices.items() if f == source}
    width = contrasts[source].matrix.shape[1] if contrasts else info.num_columns
    alone = OrderedDict({Term([source]): [SubtermInfo([source], contrasts, width)]})
    return DesignInfo([str(k) for k in range(width)], {source: info}, alone)


def _evaluate_patsy(
    design: Callable[[], Any], term: int, subterm: int, position: int, frame: pd.DataFrame
) -> Floats:
    from patsy import build_design_matrices

    alone = _patsy_factor(design, term, subterm, position)
    frame = with_patsy_levels(alone, frame)
    return np.asarray(build_design_matrices([alone], frame, NA_action="raise")[0])


def with_patsy_levels(design: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """Give categorical columns the levels of training. Patsy refuses fewer, or another order."""
    frame = frame.copy(deep=False)
    for source, info in design.factor_infos.items():
        for name in filter(frame.__contains__, _names_in(source.code) if info.categories else ()):
            column = frame[name]
            if column.dtype == "category" and set(column.unique()) <= set(info.categories):
                frame[name] = column.cat.set_categories(info.categories)
    return frame


def formulaic_variables(spec: Any) -> dict[str, tuple[str, ...]]:
    """Return the data columns that each factor of a formulaic ModelSpec reads."""
    found = {}
    for factor, variables in spec.factor_variables.items():
        names = {str(variable.root) for variable in variables if variable.source == "data"}
        found[factor.expr] = tuple(sorted({*names, *_quoted(factor.expr)}))
    return found


def formulaic_columns(spec: Any, frame: pd.DataFrame) -> list[Column]:
    """Take apart a formulaic ModelSpec. `frame` holds a few rows of its variables."""
    variables = formulaic_variables(spec)
    separator = (spec.materializer_params or {}).get("interaction_separator", ":")
    picks: dict[tuple[str, bool], dict[str, tuple[Factor, int]]] = {}
    columns = []
    for _, scoped_terms, names in spec.structure:
        # The order of a term's columns differs between back ends, but their names do not.
        by_name = {}
        for scoped in scoped_terms:
            keys = [(piece.factor.expr, piece.reduced) for piece in scoped.factors]
            for key, piece in zip(keys, scoped.factors, strict=True):
                if key not in picks:
                    picks[key] = _formulaic_factor(spec, piece, frame[list(variables[key[0]])])
            for choice in product(*(picks[key].items() for key in keys)):
                name = separator.join(name for name, _ in choice) or "Intercept"
                by_name[name] = Column(tuple(pick for _, pick in choice), scoped.scale)
        columns += [by_name[name] for name in names]
    return columns


def _formulaic_factor(spec: Any, piece: Any, frame: pd.DataFrame) -> dict[str, tuple[Factor, int]]:
    """Return the columns, by name, of one factor alone with its fitted state."""
    from formulaic import Formula
    from formulaic.parser.types import Term

    # An intercept makes formulaic drop a level, as it did if the factor is reduced.
    terms = [*(Formula("1") if piece.reduced else []), Term([piece.factor.factor])]
    alone = spec.update(
        formula=Formula(terms),
        structure=None,
        ensure_full_rank=True,
        na_action="raise" if spec.na_action.value == "drop" else spec.na_action,
    )
    alone = alone.get_model_matrix(frame).model_spec
    names = alone.column_names
    factor = Factor(tuple(frame.columns), len(names), partial(_evaluate_formulaic, alone))
    return {name: (factor, k) for k, name in enumerate(names)}


def _evaluate_formulaic(spec: Any, frame: pd.DataFrame) -> Floats:
    matrix = spec.get_model_matrix(frame)
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)
