"""How much of each of many quantities one column explains, by its cell means."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse, special

from shapaudit.arrays import Array, Floats, Ints, frozen, ratio
from shapaudit.regression.terms import Term
from shapaudit.runtime.jit import kernel
from shapaudit.runtime.threads import parallel_stream, spans

_BATCH_CELLS = 2_000_000
_BATCH_COLUMNS = 200
_SCORINGS = 3
_FINE, _COARSE = 64, 8  # Cells to a column.


def explained(values: Callable[[slice], Floats], columns: Sequence[Term], mass: Floats) -> Floats:
    """Return (quantities, columns) shares of variance explained, less what chance would explain.

    `values` gives the (rows, quantities) values of a span of rows. A column's cells are the
    stretches between its knots, or its levels.
    """
    rows, runs = -(-_BATCH_CELLS // len(columns)), spans(len(columns), _BATCH_COLUMNS)
    return np.hstack([_explained(values, columns[a:b], mass, rows) for a, b in runs])


def _explained(
    values: Callable[[slice], Floats], columns: Sequence[Term], mass: Floats, batch_rows: int
) -> Floats:
    starts = np.cumsum([0, *(column.width for column in columns)])
    share = mass / mass.sum()

    def add_up(span: tuple[int, int]) -> tuple[Floats, Floats]:
        rows = slice(*span)
        batch, weights = values(rows), share[rows]
        cells = (np.column_stack([column.index[rows] for column in columns]) + starts[:-1]).ravel()
        member = sparse.csc_array(
            (np.repeat(weights, len(columns)), cells, np.arange(len(batch) + 1) * len(columns)),
            (starts[-1], len(batch)),
        )
        return member @ np.column_stack([np.ones(len(batch)), weights, batch]), weights @ batch**2

    totals, squares = np.zeros(()), np.zeros(())
    for more, more_squares in parallel_stream(add_up, spans(len(mass), batch_rows)):
        totals, squares = totals + more, squares + more_squares
    size = np.maximum(totals[:, :1], np.finfo(np.float64).tiny)
    mean = totals[: starts[1], 2:].sum(axis=0)
    variance = squares - mean**2
    between = np.add.reduceat((totals[:, 2:] - size * mean) ** 2 / size, starts[:-1])
    chance = np.add.reduceat(totals[:, 1:2] / size, starts[:-1]) - share @ share
    varies = variance > 1e-12 * squares
    found = np.divide(between, variance, out=np.zeros_like(between), where=varies)
    # A column with a level for nearly every row explains everything, and so shows nothing.
    return np.where(
        chance < 0.8, np.clip((found - chance) / np.maximum(1 - chance, 0.2), 0, 1), 0
    ).T


def association(columns: Sequence[Term], mass: Floats) -> Floats:
    """Return the symmetric matrix of squared correlation ratios, with zeros on its diagonal.

    Each is the largest share of a simple scoring of either column that the other explains, so it
    is the squared correlation for a straight relation and also sees bends, levels and gaps.
    """
    scorings = [_scorings(column, mass) for column in columns]

    def values(rows: slice) -> Floats:
        return np.hstack([s[c.index[rows]] for s, c in zip(scorings, columns, strict=True)])

    each = explained(values, columns, mass).reshape(len(columns), _SCORINGS, -1)
    # Scorings of labels are averaged, so that one level in common does not make two columns one.
    labels = np.array([len(column.knots) == 0 for column in columns])
    shares = np.where(labels[:, None], each.mean(axis=1), each.max(axis=1))
    np.fill_diagonal(shares, 0.0)
    return np.maximum(shares, shares.T)


def pattern_p_value(columns: Sequence[Term], scores: Floats, variances: Floats) -> float:
    """Test whether scores differ between fine cells of a column, or coarse cells of a pair."""
    fines, coarses = np.empty((2, len(columns), len(scores)), np.uint8)
    for fine, coarse, column in zip(fines, coarses, columns, strict=True):
        # Levels have no order to coarsen, so each has a cell, and only the rarest share one.
        scale, merged = (_FINE / column.width, _FINE // _COARSE) if len(column.knots) else (1, 1)
        position = column.index + column.share if len(column.knots) else column.index
        fine[:] = np.minimum(position * np.float32(scale), _FINE - 1)
        coarse[:] = fine // merged
    sides = coarses.max(axis=1).astype(np.int64) + 1
    first, second = np.tril_indices(len(columns))
    starts = np.append(0, np.cumsum(np.where(first == second, _FINE, sides[first] * sides[second])))
    sums, squares = _cell_sums(fines, coarses, sides, starts, frozen(scores), frozen(variances)).T
    statistic = np.add.reduceat(ratio(sums**2, squares), starts[:-1])
    freedom = np.add.reduceat(np.sign(squares), starts[:-1])
    each = special.chdtrc(np.maximum(freedom, 1), statistic).min() * len(freedom)
    together = special.chdtrc(max(freedom.sum(), 1), statistic.sum())
    return float(min(each, together))


@kernel
def _cell_sums(
    fine: Array, coarse: Array, sides: Ints, starts: Ints, scores: Floats, variances: Floats
) -> Floats:
    """Return the sums of `scores` and of `variances` by cell. Table t begins at `starts[t]`."""
    sums, table = np.zeros((starts[-1], 2)), 0
    for a in range(len(fine)):
        for b in range(a + 1):
            own, side = sums[starts[table] :], sides[b]
            for row in range(len(scores)):
                cell = fine[a, row] if a == b else side * coarse[a, row] + coarse[b, row]
                own[np.uintp(cell), 0] += scores[row]
                own[np.uintp(cell), 1] += variances[row]
            table += 1
    return sums


def _scorings(column: Term, mass: Floats) -> Floats:
    """Score numbers by rank, distance from the middle and absence, and labels arbitrarily."""
    cells = np.arange(column.width)
    if len(column.knots) == 0:
        return np.column_stack([cells == 0, cells % 2, np.cos(cells**2)])
    present = cells < len(column.knots)
    size = np.bincount(column.index, mass, column.width) * present
    rank = present * ((np.cumsum(size) - size / 2) / (size.sum() or 1.0) - 0.5)
    # A handful of gaps that some column foretells do not make the two alike.
    absent = ~present & (size.sum() < 0.98 * mass.sum())
    return np.column_stack([rank, rank**2, absent])
