import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_tweedie_deviance

from shapaudit import InputError
from shapaudit.data.sample import as_sample
from shapaudit.regression.families import FAMILIES, choose_family


def draw(name, rng, mean):
    """Outcomes with the given mean and the family's variance, at dispersion 1."""
    if name == "tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
    return {
        "gaussian": rng.normal,
        "binomial": lambda mean: rng.binomial(1, mean),
        "poisson": rng.poisson,
        "gamma": rng.exponential,
    }[name](mean).astype(float)


def sample_of(y, **options):
    return as_sample(np.zeros((len(y), 1)), y, **options)


@pytest.mark.parametrize("name", FAMILIES)
def test_deviance_equals_scikit_learns(name):
    rng, family = np.random.default_rng(0), FAMILIES[name]
    mean = rng.uniform(0.1, 0.9, 100)
    y = draw(name, rng, mean)
    if name == "binomial":
        expected = 2 * log_loss(y, mean)
    else:
        expected = mean_tweedie_deviance(y, mean, power=family.power)
    assert family.deviance(y, mean).mean() == pytest.approx(expected)
    assert np.isfinite(family.deviance(y, np.zeros(100))).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_score_is_the_slope_of_the_deviance_and_its_variance_is_the_information(name):
    rng, family = np.random.default_rng(0), FAMILIES[name]
    mean = np.full(200_000, 0.3)
    y, eta, step = draw(name, rng, mean), family.to_link(mean), 1e-5
    assert_allclose(family.mean(eta), mean)
    above, below = (family.deviance(y, family.mean(eta + s)) for s in (step, -step))
    assert_allclose(family.score(y, mean), (below - above) / (4 * step), atol=1e-6)
    assert y.var() == pytest.approx(family.variance(mean)[0], rel=0.04)
    assert family.score(y, mean).var() == pytest.approx(family.information(mean)[0], rel=0.04)


def test_the_family_is_inferred_from_the_target():
    rng, n = np.random.default_rng(0), 5000
    flags, years = rng.random(n) < 0.1, rng.uniform(0.1, 1, n)
    cases = [
        ("gaussian", rng.normal(size=n), None),
        ("gaussian", rng.normal(500, 50, n).round(), None),
        ("binomial", flags, None),
        ("poisson", flags, years),
        ("poisson", rng.poisson(0.3, n), None),
        ("gamma", rng.lognormal(7, 1, n).round(), None),
        ("tweedie", flags * rng.lognormal(7, 1, n).round(), years),
    ]
    for name, y, exposure in cases:
        assert choose_family(sample_of(y, exposure=exposure)).name == name


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("normal", [0, 1], "Unknown family 'normal'. Choose from gaussian"),
        ("binomial", [0, 2], "between 0 and 1.*data row 2"),
        ("Gamma", [0, 2], "above zero.*data row 1"),
        ("poisson", [1, -1], "zero or more"),
        ("tweedie", [1, -1], "zero or more"),
    ],
)
def test_a_family_that_cannot_hold_the_target_is_refused(family, y, message):
    with pytest.raises(InputError, match=message):
        choose_family(sample_of(y), family)
