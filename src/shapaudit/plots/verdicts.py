"""Each feature's own part against the materiality threshold."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shapaudit.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    RED,
    axes,
    bar_height,
    plain,
    tick,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIMES = "\N{MULTIPLICATION SIGN}"
COLOURS = {
    "confirmed": GREEN,
    "shared": BLUE,
    "minor": ORANGE,
    "proxy": ORANGE,
    "noise": RED,
    "missed": RED,
    "unused": GREY,
    "undecided": GREY,
}


def plot_own_parts(
    evidence: pd.DataFrame,
    threshold: float,
    label: str,
    logarithms: bool,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw own, own_lower and own_upper for each feature, with its verdict in the margin."""
    ax = axes(ax, height=bar_height(len(evidence)) + 0.2)
    places = np.arange(len(evidence))
    colours = [COLOURS[verdict] for verdict in evidence["verdict"]]
    own, lower, upper = evidence[["own", "own_lower", "own_upper"]].to_numpy().T
    edge = 1.05 * max(2 * threshold, *own, *upper[np.isfinite(upper)])
    ax.axvspan(0, threshold, color=PALE, linewidth=0, label="Below the materiality threshold")
    ax.hlines(places, lower, np.minimum(upper, edge), colors=colours, linewidth=2)
    ax.scatter(own, places, s=22, c=colours, zorder=3, clip_on=False)
    margin = ax.get_yaxis_transform()
    for place, verdict in enumerate(evidence["verdict"]):
        ax.text(1.02, place, verdict, color=colours[place], transform=margin, va="center")
    ax.set_yticks(places, [tick(name) for name in evidence["feature"]])
    ax.set(xlim=(0, edge), ylim=(len(evidence) - 0.4, -0.6), xlabel=plain(label))
    if logarithms:
        factors = _round_factors(edge)
        ax.set_xticks(np.log(factors), [f"{TIMES}{factor:g}" for factor in factors])
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0)
    return ax


def _round_factors(largest: float) -> list[float]:
    """Return a few round factors from 1, with logarithms spread about evenly up to `largest`."""
    from matplotlib.ticker import MaxNLocator

    if largest < 1:
        factors = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(1, np.exp(largest)))
    else:
        spread = np.exp(np.linspace(0, 0.9 * min(largest, 700), 5))
        factors = np.array([float(f"{f:.{2 if f < 2 else 1}g}") for f in spread])
    return sorted({float(f) for f in factors if f >= 1 and np.log(f) <= largest})
