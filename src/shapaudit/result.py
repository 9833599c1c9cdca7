"""What every result has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import wraps
from html import escape
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast

import numpy as np
import pandas as pd

from shapaudit.arrays import frozen
from shapaudit.plots.style import footnote

if TYPE_CHECKING:
    from matplotlib.axes import Axes

About = Literal["model", "population", "world"]

_Plot = TypeVar("_Plot", bound=Callable[..., Any])

_SHOWN_ROWS = 12


class Result(ABC):
    """Base of the frozen dataclasses that public functions return.

    Declare subclasses with `@dataclass(frozen=True, eq=False, repr=False)`. Array fields are made
    read-only; a subclass that stores a DataFrame returns a copy of it from `table`.
    """

    positive: str | None = None
    """The label coded 1, if the outcome or the model's output is one of two labels."""
    unknown_share: float | None = None
    """The share of rows with a level that the model does not know. None without a user's model."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                object.__setattr__(self, name, frozen(value))

    @property
    @abstractmethod
    def title(self) -> str:
        """What was computed, in a few words."""

    @property
    @abstractmethod
    def about(self) -> About:
        """Whether the result describes the model, the population or the world."""

    @property
    @abstractmethod
    def varies(self) -> str:
        """A sentence on what the intervals allow to vary."""

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Return the numbers."""

    @abstractmethod
    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the result and return the axes."""

    def stating(self, positive: str | None, unknown_share: float | None = None) -> Self:
        """Return a copy whose caption and plots state these facts about its inputs."""
        stated = copy(self)
        vars(stated).update(positive=positive, unknown_share=unknown_share)
        return stated

    @property
    def notes(self) -> str:
        """Sentences on the label coded 1, and on rows with levels that the model does not know."""
        notes = [] if self.positive in (None, "1") else [f"{self.positive!r} is coded 1."]
        if self.unknown_share:
            share = f"{100 * self.unknown_share:.3g}%"
            notes.append(f"{share} of rows have a level that the model does not know.")
        return " ".join(notes)

    def _caption(self) -> str:
        return f"{self.title}. About the {self.about}. {self.varies} {self.notes}".rstrip()

    def __repr__(self) -> str:
        rows = self.table().to_string(
            index=False, max_rows=_SHOWN_ROWS, max_cols=12, float_format="{:.4g}".format
        )
        return f"{self._caption()}\n{rows}"

    def _repr_html_(self) -> str:
        rows = self.table().to_html(index=False, max_rows=30, float_format="{:.4g}".format)
        return f"<p>{escape(self._caption())}</p>{rows}"


def with_notes(plot: _Plot) -> _Plot:
    """Make a result's plotting method write the result's notes under the axes that it returns."""

    @wraps(plot)
    def noted(result: Result, *args: Any, **options: Any) -> Any:
        drawn = plot(result, *args, **options)
        if result.notes:
            footnote(np.ravel(drawn)[-1], result.notes)
        return drawn

    return cast(_Plot, noted)
