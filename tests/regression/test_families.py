import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_tweedie_deviance

from shapaudit import InputError
from shapaudit.data.sample import as_sample
from shapaudit.models.links import LOG
from shapaudit.models.model import Model
from shapaudit.regression.families import FAMILIES, choose_family, family_remarks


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


def test_one_odd_cell_does_not_change_the_family():
    rng, n = np.random.default_rng(1), 1500
    severity = rng.lognormal(7, 1, n)
    cases = [
        ("tweedie", severity * (rng.random(n) < 0.2), -50.0),
        ("gamma", severity, 0.0),
        ("gamma", severity, -50.0),
        ("poisson", rng.poisson(0.4, n), 0.5),
        ("poisson", rng.poisson(0.4, n), -1.0),
        ("gaussian", rng.normal(50, 5, n), 9999.0),
        ("gaussian", rng.integers(5, 20, n), 0.0),
    ]
    for name, y, cell in cases:
        clean, odd = sample_of(y), sample_of(np.append(y, cell))
        family = choose_family(odd)
        assert choose_family(clean).name == family.name == name
        assert family_remarks(clean, family) == []
        outside = family.outside(np.array([cell]))[0]
        assert [f"data row {n + 1}" in r for r in family_remarks(odd, family)] == [True] * int(
            outside
        )


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_a_refund_pulls_on_the_deviance_as_it_does_on_the_score(name):
    family, y, eta = FAMILIES[name], np.array([-2.0, 0.0, 3.0]), np.full(3, 0.4)
    above, below = (family.deviance(y, np.exp(eta + step)) for step in (1e-6, -1e-6))
    assert_allclose((below - above) / 4e-6, family.score(y, np.exp(eta)), atol=1e-6)


def test_codes_of_classes_are_not_taken_for_counts():
    rng = np.random.default_rng(2)
    for classes in (3, 4, 10):
        with pytest.raises(InputError, match="codes of classes"):
            choose_family(sample_of(rng.integers(0, classes, 200)))
    for mean in (0.05, 0.5, 1, 2, 3):
        for rows in (100, 1000, 50_000):
            assert choose_family(sample_of(np.append(rng.poisson(mean, rows), 2))).name == "poisson"


def test_a_tweedie_power_comes_from_the_option_or_the_model():
    sample = sample_of(np.array([0, 0, 1500.5, 20.0]))
    model = Model(("x0",), {}, LOG, "", family="tweedie", power=1.8)
    assert choose_family(sample).power == 1.5
    assert choose_family(sample, None, model).power == 1.8
    assert choose_family(sample, "tweedie", model).power == 1.8
    assert str(choose_family(sample, "Tweedie:1.25", model)) == "tweedie:1.25"
    for wrong in ("tweedie:2", "tweedie:1.0", "gamma:1.5", "tweedie:x"):
        with pytest.raises(InputError, match="power between 1 and 2"):
            choose_family(sample, wrong)
