"""Weighted means within bands, with their sampling errors."""

from scipy import sparse

from shapaudit.arrays import Floats, Ints
from shapaudit.data.bins import Bands
from shapaudit.inference.intervals import Inference


def band_products(
    left: Floats, right: Floats, bands: Bands, groups: Ints | None
) -> sparse.csr_array:
    """Total `left` and `right` by cluster and band, and add up their products over the clusters.

    With centred scores on both sides, that is the covariance of the bands' totals.
    """
    if groups is None:
        return sparse.diags_array(bands.totals(left * right), format="csr")
    shape = (int(groups.max()) + 1, len(bands.labels))
    first, second = (sparse.csr_array((v, (groups, bands.index)), shape) for v in (left, right))
    return (first.T @ second).tocsr()


def band_means(
    values: Floats, bands: Bands, mass: Floats, *, groups: Ints | None = None, level: float = 0.95
) -> Inference:
    """Infer the weighted mean of `values` within each band."""
    weight = bands.totals(mass)
    mean = bands.totals(mass * values) / weight
    scores = mass * (values - mean[bands.index]) / weight[bands.index]
    return Inference(mean, band_products(scores, scores, bands, groups).toarray(), level)


def centre(bands: Inference, weight: Floats) -> Inference:
    """Subtract from each estimate their weighted mean. With one weight, that is a base level."""
    share = weight / weight.sum()
    shared = bands.covariance @ share
    covariance = bands.covariance - shared - shared[:, None] + share @ shared
    return Inference(bands.estimate - share @ bands.estimate, covariance, bands.level)
