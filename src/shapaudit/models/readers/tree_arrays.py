"""Steps that the tree readers share in laying a library's trees out as flat arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shapaudit.arrays import Array, Bools, Ints
from shapaudit.errors import InputError, ModelError
from shapaudit.limits import check_limit
from shapaudit.trees.ensemble import Ensemble

_MOST_SET_WORDS = 1 << 27


@contextmanager
def parsing(library: str) -> Iterator[None]:
    """Report missing, mistyped or inconsistent fields as a malformed model."""
    try:
        with np.errstate(all="ignore"):  # The engine refuses values that are not finite.
            yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"The {library} model is malformed ({type(error).__name__}: {error}). "
            "Save it again from the library that fitted it."
        ) from error


def unfitted(model: Any) -> ModelError:
    """Return the error for a model with no trees yet."""
    return ModelError(f"This {type(model).__name__} has not been fitted. Fit it first.")


def first_nodes(sizes: Ints) -> Ints:
    """Return where each tree starts when trees of these sizes are laid end to end."""
    check_limit("tree nodes", int(sizes.sum()), "The model", "Fit fewer or smaller trees.")
    if (sizes < 1).any():
        raise ValueError("a tree has no nodes")
    return np.cumsum(sizes) - sizes


def children(local: Ints, leaf: Bools, sizes: Ints) -> Ints:
    """Turn positions within each tree into positions in the joined arrays, with -1 at leaves."""
    if not (leaf | ((local > 0) & (local < np.repeat(sizes, sizes)))).all():
        raise ValueError("a child lies outside its tree")
    # Arithmetic, since a choice that alternates at random takes several times as long.
    return (local + np.repeat(first_nodes(sizes) + 1, sizes)) * ~leaf - 1


def category_sets(count: int, nodes: Ints, words: Array) -> dict[str, Any]:
    """Return an ensemble's set fields, given a row of 32-bit `words` for each of `nodes`."""
    category_set = np.full(count, -1)
    category_set[nodes] = np.arange(len(nodes))
    return {
        "category_set": category_set,
        "set_starts": np.arange(len(nodes) + 1) * words.shape[1],
        "set_words": words.ravel(),
    }


def empty_sets(count: int, levels: int) -> Array:
    """Return `count` rows of 32-bit words, all zero, with room for `levels` codes."""
    width = -(-levels // 32)
    if count * width > _MOST_SET_WORDS:
        raise ModelError(
            f"The model has {count:,} splits on categories with up to {levels:,} levels, which is "
            "too many to hold. Merge rare levels, or fit smaller trees."
        )
    return np.zeros((count, width), np.uint32)


def pack_sets(count: int, owner: Ints, codes: Ints) -> Array:
    """Return `count` rows of 32-bit words, with the bit of each code on in its owner's row."""
    if codes.min(initial=0) < 0:
        raise ValueError("a category code is negative")
    words = empty_sets(count, int(codes.max(initial=0)) + 1)
    np.bitwise_or.at(words, (owner, codes >> 5), (1 << (codes & 31)).astype(np.uint32))
    return words


def rounding_bound(ensembles: list[Ensemble], precision: type[np.floating]) -> float:
    """Return the most by which two ways of adding up the same leaves can differ."""
    bound = 0.0
    for trees in ensembles:
        leaves = np.where(trees.left < 0, np.abs(trees.value), 0)
        largest = abs(trees.intercept) + np.maximum.reduceat(leaves, trees.roots).sum()
        # Each addition errs by at most half a unit in the last place of the largest sum.
        bound = max(bound, (len(trees.roots) + 4) * float(np.finfo(precision).eps) * largest)
    return bound
