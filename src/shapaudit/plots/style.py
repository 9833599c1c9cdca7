"""The look that every plot shares."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE = "#1f5fa8"
ORANGE = "#d9730d"
GREEN = "#2b8a5c"
RED = "#c23b3b"
GREY = "#6b7280"
PALE = "#d9dde3"

_LONGEST_LABEL = 32


def axes(ax: "Axes | None" = None, *, width: float = 6.4, height: float = 3.6) -> "Axes":
    """Return `ax`, or new pyplot axes of the given size in inches, in the house style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def footnote(ax: "Axes", text: str) -> None:
    """Write a small note under the label of the horizontal axis."""
    corner = ("axes fraction", ax.xaxis.label)
    ax.annotate(plain(text), (1, 0), (0, -4), corner, "offset points", ha="right", va="top", size=8)


def bar_height(bars: int) -> float:
    """Return the height in inches of a chart with one line per feature."""
    return 1.1 + 0.28 * bars


def plain(text: object) -> str:
    """Make a user's text safe to draw: matplotlib would read what is between two $ as maths."""
    return str(text).replace("$", r"\$")


def tick(text: object) -> str:
    """Like `plain`, with the middle of a long name left out so that it fits beside an axis."""
    name = str(text)
    if len(name) > _LONGEST_LABEL:
        name = f"{name[: _LONGEST_LABEL - 11]}…{name[-10:]}"
    return plain(name)
