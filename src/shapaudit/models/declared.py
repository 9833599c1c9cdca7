"""What a model does not record about itself, as its user declares it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Declared:
    """A model, a function or the path of a saved model, with what `as_model` was told."""

    model: Any
    link: str | None = None
    intercept: bool | None = None
    missing: float | None = None
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    new_levels: bool = False


def as_model(
    model: Any,
    *,
    link: str | None = None,
    intercept: bool | None = None,
    missing: float | None = None,
    levels: Mapping[Any, Sequence[Any]] | None = None,
    new_levels: bool = False,
) -> Declared:
    """State what a model does not record. The result goes wherever a model does."""
    named = {str(name): known for name, known in (levels or {}).items()}
    return Declared(model, link, intercept, missing, named, new_levels)
