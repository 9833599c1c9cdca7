"""The part of a price gap that exists only because features stand in for a protected attribute.

Let m(x, d) be the mean outcome given features x and protected group d. The most accurate price that
ignores d averages m(x, d) over the groups that are likely *given x*, so it infers d from x. The
discrimination-free price of Lindholm, Richman, Tsanakas and Wüthrich (ASTIN Bulletin, 2022)
averages over the groups' shares of the whole portfolio instead. The gap under the second is due to
the features' own risk, and what the first adds to it runs through proxies.

Here a group shifts m by a constant on the link scale. Each estimate is corrected by the residuals,
so that errors in the cross-fitted predictions have no first-order effect on it.
"""

from dataclasses import dataclass, replace

import numpy as np

from shapaudit.arrays import Bools, Floats
from shapaudit.data.sample import Sample
from shapaudit.inference.estimates import Estimate, mean_of, quotient
from shapaudit.models.links import LOG
from shapaudit.pricing.scales import slope_of
from shapaudit.regression.design import Design
from shapaudit.regression.families import FAMILIES, Family
from shapaudit.regression.solver import Likelihood, fit_glm, influence

_MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class Split:
    """For each group: its shift from the reference, and its mean under each of the two prices."""

    shift: list[Estimate]
    unaware: list[Estimate]
    free: list[Estimate]


def group_mean(values: Floats, member: Floats, share: Floats) -> Estimate:
    """Estimate the mean of `values` over the rows where `member` is 1."""
    return quotient(mean_of(member * values, share), mean_of(member, share))


def split_prices(
    sample: Sample, family: Family, mean: Floats, member: Floats, chance: Floats, shifted: Bools
) -> Split:
    """Estimate both prices by group.

    `mean` predicts the response from the features, out of fold. `member` and `chance` are (groups,
    rows): the indicator of each group and its out-of-fold probability. Only groups marked `shifted`
    may differ from the reference.
    """
    y, share = sample.response, sample.mass / sample.mass.sum()
    # Where the shift is not constant, only a canonical link's equations still balance each group's
    # total. Any other weighting would put the imbalance down to proxies.
    family = FAMILIES["poisson"] if family.link == LOG else family
    mean, shift = family.inside(mean), np.zeros(len(member))
    plain = replace(sample, offset=None)  # The means hold the offset already.
    for _ in range(_MOST_STEPS):
        means = _means_by_group(family, mean, chance, shift)
        own = (member * means).sum(axis=0)
        # Membership, less the part of it that the features predict.
        likely = chance * family.information(means)
        surprise = (member - likely / likely.sum(axis=0))[shifted]
        if not len(scores := surprise):
            break
        step, fit = fit_glm(Design(dense=surprise), Likelihood(plain, family, family.to_link(own)))
        scores = influence(surprise, fit)[0].T
        if (np.abs(step) <= 1e-3 * np.linalg.norm(scores, axis=1)).all():
            break
        shift[shifted] += step
    shift_scores = np.zeros(member.shape)
    shift_scores[shifted] = scores

    portfolio, slopes = member @ share, slope_of(family.link, means)
    slope = portfolio @ slopes
    free_price = portfolio @ means + slope / (member * slopes).sum(axis=0) * (y - own)
    by_shift = portfolio[:, None] * slopes - member * slope
    unaware, free = [], []
    for inside, probability in zip(member, chance, strict=True):
        size = mean_of(inside, share)
        unaware.append(quotient(mean_of(inside * mean + probability * (y - mean), share), size))
        value, errors = group_mean(free_price, inside, share)
        free.append((value, errors + by_shift @ (share * inside / size[0]) @ shift_scores))
    return Split(list(zip(shift, shift_scores, strict=True)), unaware, free)


def _means_by_group(family: Family, mean: Floats, chance: Floats, shift: Floats) -> Floats:
    """Return m(x, d) for every group d, such that its average under `chance` is `mean`."""
    start = aim = family.to_link(mean)
    # One step is exact for the identity and log links. For the logit each step comes closer.
    for _ in range(_MOST_STEPS):
        means = family.inside(family.mean(start + shift[:, None]))
        miss = aim - family.to_link((chance * means).sum(axis=0))
        if np.abs(miss).max() <= 1e-7 * np.abs(aim).max():
            break
        start = start + miss
    return means
