"""How a model's raw score becomes the mean of the outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from shapaudit.arrays import Floats


@dataclass(frozen=True)
class Link:
    """A named link. `inverse` is None if one output alone does not give a mean, as in softmax."""

    name: str
    inverse: Callable[[Floats], Floats] | None


def expit(score: Floats) -> Floats:
    """The logistic function, without overflow."""
    small = np.exp(-np.abs(score))
    return np.where(score >= 0, 1.0, small) / (1 + small)


IDENTITY = Link("identity", np.asarray)
LOG = Link("log", np.exp)
LOGIT = Link("logit", expit)
SOFTMAX = Link("softmax", None)
RAW = Link("raw score", None)
NAMED = {link.name: link for link in (IDENTITY, LOG, LOGIT)}


def opposite(link: Link) -> Link:
    """Return the link of one class's chance, whose score is minus that of the other's `link`."""
    if link.inverse is None or link == LOGIT:
        return link
    symmetric = np.isclose(link.inverse(np.array([-0.7, 0.7])).sum(), 1)
    return link if symmetric else Link(f"reversed {link.name}", partial(_rest, link.inverse))


def _rest(inverse: Callable[[Floats], Floats], score: Floats) -> Floats:
    return 1 - inverse(-score)
