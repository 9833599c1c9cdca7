"""What a model does not record about itself, as its user declares it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from shapaudit.errors import InputError
from shapaudit.models.links import NAMED


@dataclass(frozen=True, eq=False)
class Declared:
    """A model, a function or the path of a saved model, with what `as_model` was told."""

    model: Any
    link: str | None = None
    intercept: bool | None = None
    missing: float | None = None
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    new_levels: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The options that were given."""
        given = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        given |= {"levels": self.levels or None, "new_levels": self.new_levels or None}
        return {name: value for name, value in given.items() if value is not None}


def as_model(
    model: Any,
    *,
    link: str | None = None,
    intercept: bool | None = None,
    missing: float | None = None,
    levels: Mapping[Any, Sequence[Any]] | None = None,
    new_levels: bool = False,
) -> Declared:
    """State what a model does not record about itself.

    Parameters
    ----------
    model : fitted model, callable, or path of a saved model
    link : {"identity", "log", "logit"}, optional
        The scale on which the model is explained. A function, or a model that is only called,
        returns predictions in the outcome's units. For trees and linear models this is the scale
        that their score is already on: "log" for a custom Poisson objective, or a fit to log(cost).
    intercept : bool, optional
        For XGBoost: False if it was trained with `base_margin`, which replaces the intercept that
        it stores, and True if not.
    missing : float, optional
        The number that stands for a missing value, such as -999. NaN says that none does.
    levels : mapping of columns to lists, optional
        For a model trained on codes: each column's labels, in the order of the codes 0, 1, 2...
    new_levels : bool, default=False
        Accept any share of rows with levels that the model does not know.

    Returns
    -------
    Declared
        It goes wherever a model does.
    """
    if link is not None and (not isinstance(link, str) or link not in NAMED):
        raise InputError(f"Unknown link {link!r}. Choose from {', '.join(NAMED)}.")
    if not isinstance(intercept, bool | None):
        raise InputError(f"`intercept` is {intercept!r}. Give True or False.")
    if not isinstance(missing, Real | None):
        raise InputError(f"`missing` is {missing!r}. Give one number, such as -999, or NaN.")
    if not isinstance(levels, Mapping | None):
        raise InputError(
            "`levels` must map each column to its labels, in the order of their codes."
        )
    named = {str(name): _labels(name, known) for name, known in (levels or {}).items()}
    found = Declared(model, link, intercept, missing, named, new_levels)
    if isinstance(model, Declared):
        return Declared(model.model, **(model.options | found.options))
    return found


def _labels(name: Any, known: Any) -> list[Any]:
    ordered = hasattr(known, "__len__") and not isinstance(known, str | set | Mapping)
    if not ordered or len(known) == 0 or len(set(known)) < len(known):
        raise InputError(
            f"`levels` of {name!r} must be a list of different labels, in the order of their codes."
        )
    return list(known)


def declared(model: Any) -> Declared:
    """Return `model` with its declarations, which may be none."""
    return model if isinstance(model, Declared) else Declared(model)
