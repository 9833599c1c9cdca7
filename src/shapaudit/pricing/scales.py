"""Moving effects between the identity, log and logit scales."""

from dataclasses import replace

import numpy as np
from scipy import special

from shapaudit.arrays import Floats
from shapaudit.inference.intervals import Inference
from shapaudit.models.links import LOG, LOGIT, Link


def to_mean(link: Link, score: Floats) -> Floats:
    """Undo `link`. A score that is not the link of a mean stays as it is."""
    return score if link.inverse is None else link.inverse(score)


def to_link(link: Link, mean: Floats) -> Floats:
    """Apply `link`. Means outside its range give values that are not finite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(mean) if link == LOG else special.logit(mean) if link == LOGIT else mean


def slope_of(link: Link, mean: Floats) -> Floats:
    """Return the change in the mean for a unit change on the link scale."""
    return mean if link == LOG else mean * (1 - mean) if link == LOGIT else np.ones_like(mean)


def rescale(scores: Inference, source: Link, target: Link) -> Inference:
    """Restate link-scale values on another link's scale, by the delta method."""
    if source == target:
        return scores
    mean = to_mean(source, scores.estimate)
    with np.errstate(divide="ignore", invalid="ignore"):
        stretch = slope_of(source, mean) / slope_of(target, mean)
        covariance = scores.covariance * np.outer(stretch, stretch)
    return replace(scores, estimate=to_link(target, mean), covariance=covariance)
