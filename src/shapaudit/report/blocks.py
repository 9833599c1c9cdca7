"""The pieces that the page is made of, and how numbers and figures are written into them."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Style = Callable[[float], str]

_DOTS_PER_INCH = 160


def number(value: float) -> str:
    """Write a number to three significant figures, or whole if it is larger."""
    if not np.isfinite(value):
        return "" if np.isnan(value) else "no limit"
    if abs(value) >= 100 or value == round(value):
        return f"{value + 0:,.0f}"
    return f"{value:#.3g}".rstrip(".")


def percent(value: float) -> str:
    return f"{value:.1%}" if np.isfinite(value) else number(value)


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.2g}" if np.isfinite(value) else ""


def styled(values: pd.Series, styles: Sequence[Style]) -> list[str]:
    """Write each value in its own style."""
    return [style(value) for style, value in zip(styles, values, strict=True)]


def between(lower: Iterable[Any], upper: Iterable[Any], style: Style = number) -> list[str]:
    """Write intervals."""
    ends = zip(map(style, lower), map(style, upper), strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in ends]


def caption(result: Result, lead: str = "") -> str:
    """Say what a result is about, and what its intervals allow to vary."""
    return f"{lead or result.title + '.'} About the {result.about}. {result.varies}"


@dataclass(frozen=True)
class Text:
    text: str
    kind: str = "text"
    """"text", "heading", "note" or "code"."""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    kind: str = "bullets"


@dataclass(frozen=True)
class Table:
    """Cells as text. Each column has a class: "text", "prose", "number" or "badge"."""

    headers: Sequence[str]
    classes: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str
    kind: str = "table"


def table(
    columns: Mapping[str, Any],
    caption: str = "",
    *,
    words: Sequence[str] = (),
    badges: Sequence[str] = (),
    most: int = 200,
) -> Table:
    """Lay out columns. The first and those in `words` are text; the others hold numbers."""
    cells = [[_cell(value) for value in column] for column in columns.values()]
    classes = [
        "badge" if header in badges
        else "number" if j and header not in words
        else "prose" if max(map(len, cells[j]), default=0) > 60 or header == "Note"
        else "text"
        for j, header in enumerate(columns)
    ]  # fmt: skip
    rows = list(zip(*cells, strict=True))
    if len(rows) > most:
        caption += f" The first {most} of {len(rows):,} rows; the workbook and the JSON have all."
    return Table(list(columns), classes, rows[:most], caption.strip())


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        return number(float(value))
    return "" if value is None or value is pd.NA else str(value)


@dataclass(frozen=True)
class Figure:
    draw: Callable[["Axes"], Any]
    caption: str
    height: float = 3.6
    """In inches, as is the width."""
    width: float = 5.8

    def picture(self) -> str:
        """Draw the figure, and return it as a PNG in base64."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure as Canvas
        from PIL import Image

        canvas = FigureCanvasAgg(
            Canvas((self.width, self.height), _DOTS_PER_INCH, layout="constrained")
        )
        self.draw(canvas.figure.add_subplot())
        with warnings.catch_warnings():
            # The tables beside a figure spell out any name that its font cannot.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        file = io.BytesIO()
        image = image.quantize(128, Image.Quantize.FASTOCTREE)
        # Fewer colours make the file a third of the size, but leave the background off-white.
        image.putpalette([255 if shade > 250 else shade for shade in image.getpalette() or ()])
        image.save(file, "png")
        return base64.b64encode(file.getvalue()).decode("ascii")


@dataclass(frozen=True)
class Figures:
    """Figures side by side, as far as they fit."""

    figures: Sequence[Figure]
    kind: str = "figures"


Block = Text | Bullets | Table | Figures


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
    badge: str = ""
    parts: Sequence["Section"] = field(default_factory=tuple)
