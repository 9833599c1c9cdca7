"""The familiar SHAP charts: beeswarm, dependence, waterfall and bars."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from shapaudit.arrays import Floats, Ints
from shapaudit.data.bins import bands, choose_cut
from shapaudit.data.columns import MISSING, is_categorical, numbers
from shapaudit.data.tally import tally
from shapaudit.plots.style import BLUE, GREY, ORANGE, PALE, axes, bar_height, plain, tick

_DOTS = 2000
_NAMED_LEVELS = 40
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [BLUE, "#b9a9b4", ORANGE])


def _drawn(values: Floats) -> Ints:
    """Return the rows to draw, in order of value: all, or evenly spaced ranks with both ends."""
    order = np.argsort(values)
    return order[np.linspace(0, len(order) - 1, min(len(order), _DOTS)).round().astype(np.int64)]


def _with_count(label: str, rows: int) -> str:
    return label if rows <= _DOTS else f"{label}\n{_DOTS:,} of {rows:,} rows drawn, evenly by rank"


def beeswarm(values: Floats, data: pd.DataFrame, label: str, ax: Axes | None = None) -> Axes:
    """Draw a swarm per column of `values`, coloured by the rank of the numbers in `data`."""
    ax = axes(ax, height=0.5 + 1.25 * bar_height(data.shape[1]))
    rng, span = np.random.default_rng(0), np.ptp(values) or 1.0
    for line, (_, column) in enumerate(data.items()):
        rows = rng.permutation(_drawn(values[:, line]))
        x, shown = values[rows, line], column.iloc[rows]
        cell = pd.Series(np.round(x / span * 120))
        crowd = cell.map(cell.value_counts()).to_numpy()
        height = 0.4 * np.sqrt((crowd - 1) / crowd.max()) * rng.uniform(-1, 1, len(x))
        rank = np.full(len(x), np.nan)
        if not is_categorical(column):
            rank = pd.Series(numbers(shown)).rank(pct=True).to_numpy()
        colours = _LOW_TO_HIGH.with_extremes(bad=GREY)(rank)
        ax.scatter(x, line + height, s=6, c=colours, linewidths=0, rasterized=True)
    ax.axvline(0, color=PALE, zorder=0)
    ax.set_yticks(range(data.shape[1]), [tick(name) for name in data.columns])
    ax.set(ylim=(data.shape[1] - 0.4, -0.6), xlabel=_with_count(plain(label), len(values)))
    bar = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=40, pad=0.02)
    bar.set_ticks([0, 1], labels=["low", "high"])
    bar.set_label("Feature value (grey: a label, or missing)", labelpad=-12, fontsize="small")
    return ax


def dependence(
    column: pd.Series,
    values: Floats,
    mass: Floats,
    label: str,
    ax: Axes | None = None,
    least_rows: int = 1,
) -> Axes:
    """Draw SHAP `values` against `column`, over a histogram of `mass`.

    Numbers stand at their own values, with missing ones to the right; labels at 0, 1, 2 and so on.
    """
    ax, rows = axes(ax), _drawn(values)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    if is_categorical(column):
        if least_rows > 1:
            levels = choose_cut(tally(column, mass), least_rows=least_rows)(column)
        else:
            levels = bands(column, mass)
        centres, heights, width = (
            np.arange(len(levels.labels), dtype=float),
            levels.totals(mass),
            1.0,
        )
        x = levels.index[rows] + jitter
        every = -(-len(centres) // _NAMED_LEVELS)
        names = [tick(name) for name in levels.labels[::every]]
        ax.set_xticks(centres[::every], names, rotation=90 if len("".join(names)) > 50 else 0)
    else:
        own = numbers(column)
        known = np.isfinite(own)
        centres, heights, width = _histogram(own[known], mass[known])
        x = own[rows]
        if not known.all():
            aside = centres[-1] + width + max(width, np.ptp(centres) / 12)
            x = np.where(known[rows], x, aside + jitter * width)
            centres, heights = np.append(centres, aside), np.append(heights, mass[~known].sum())
            place = ax.get_xaxis_transform()
            ax.text(aside, 1, MISSING, transform=place, ha="center", va="top", color=GREY)
    # The bars take the bottom quarter of the axes, whatever the range of the values.
    heights = heights / heights.max() / 4
    ax.bar(centres, heights, 0.9 * width, color=PALE, transform=ax.get_xaxis_transform(), zorder=0)
    ax.scatter(x, values[rows], s=7, color=BLUE, alpha=0.35, linewidths=0, rasterized=True)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(xlabel=_with_count(plain(column.name), len(values)), ylabel=plain(label))
    return ax


def _histogram(values: Floats, mass: Floats) -> tuple[Floats, Floats, float]:
    """Return bar centres, heights and width. Whole numbers get bars of whole widths."""
    if len(values) == 0:
        return np.zeros(1), np.zeros(1), 1.0
    low, width = values.min(), float(np.ptp(values)) / 40 or 1.0
    if (values == np.round(values)).all():
        low, width = low - 0.5, float(np.ceil(width))
    heights = np.bincount(((values - low) / width).astype(np.int64), mass).astype(np.float64)
    return low + width * (np.arange(len(heights)) + 0.5), heights, width


def waterfall(
    steps: pd.Series, base: float, label: str, top_n: int, ax: Axes | None = None
) -> Axes:
    """Draw the `top_n` largest `steps` and the sum of the rest, rising from `base`."""
    steps = steps.iloc[np.argsort(-np.abs(steps.to_numpy()), kind="stable")]
    if len(steps) > top_n + 1:
        rest = pd.Series({f"{len(steps) - top_n} other features": steps.iloc[top_n:].sum()})
        steps = pd.concat([steps.iloc[:top_n], rest])
    sizes = steps.to_numpy()[::-1]
    ends = base + np.cumsum(sizes)
    ax = axes(ax, height=0.4 + bar_height(len(steps)))
    lines = np.arange(len(sizes))
    drawn = ax.barh(lines, sizes, 0.7, ends - sizes, color=np.where(sizes > 0, ORANGE, BLUE))
    for bar in drawn:
        bar.sticky_edges.x.clear()
    ax.bar_label(drawn, [f"{size:+.3g}" for size in sizes], padding=3, fontsize="small")
    ax.vlines(ends[:-1], lines[:-1], lines[1:], color=GREY, linewidth=0.6)
    for x, y, name in ((base, -0.9, "base value"), (ends[-1], len(sizes) - 0.1, "prediction")):
        ax.axvline(x, color=PALE, zorder=0)
        ax.text(x, y, f"{name} {x:.4g}", ha="center", va="center", fontsize="small")
    ax.set_yticks(lines, [tick(name) for name in steps.index[::-1]])
    ax.set(xlabel=plain(label), ylim=(-1.3, len(sizes) + 0.3))
    ax.margins(x=0.18)
    return ax


def bars(sizes: pd.Series, label: str, ax: Axes | None = None) -> Axes:
    """Draw one bar per entry, the first at the top."""
    ax = axes(ax, height=bar_height(len(sizes)))
    ax.barh(range(len(sizes)), sizes.to_numpy(), color=BLUE)
    ax.set_yticks(range(len(sizes)), [tick(name) for name in sizes.index])
    ax.set(xlabel=plain(label), ylim=(len(sizes) - 0.4, -0.6))
    return ax
