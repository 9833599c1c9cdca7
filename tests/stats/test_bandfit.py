import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from shapaudit.data.bins import Bands
from shapaudit.data.sample import as_sample
from shapaudit.errors import InputError
from shapaudit.inference.intervals import infer
from shapaudit.regression.families import FAMILIES
from shapaudit.stats.bandfit import BandDesign, fit_bands
from shapaudit.stats.bandwise import band_means


def random_bands(rng, n, count):
    return Bands(rng.integers(0, count, n), tuple(map(str, range(count))))


def spelt_out(bands, dense):
    return np.hstack([*(np.eye(len(cut.labels))[cut.index] for cut in bands), dense])


@pytest.mark.parametrize("columns", [0, 2])
def test_products_equal_those_of_the_full_matrix(columns):
    rng, n = np.random.default_rng(0), 70_000
    bands, dense = [random_bands(rng, n, k) for k in (3, 1, 7)], rng.normal(size=(n, columns))
    design, full = BandDesign.of(bands, dense), spelt_out(bands, dense)
    weights, step, groups = rng.random(n), rng.normal(size=11 + columns), np.arange(n) // 5
    assert_allclose(design.gram(weights), full.T * weights @ full, atol=1e-8)
    assert_allclose(design.times(step), full @ step, atol=1e-12)
    assert_allclose(design.totals(weights), weights @ full)
    expected = infer(step, full * weights[:, None], groups=groups).covariance
    assert_allclose(design.meat(weights, groups), expected, atol=1e-8)


def test_fit_matches_a_glm_from_a_poor_start():
    rng, n = np.random.default_rng(1), 20_000
    bands, exposure = [random_bands(rng, n, 3), random_bands(rng, n, 4)], rng.uniform(0.2, 1, n)
    y = rng.poisson(exposure * np.exp(0.8 * bands[0].index - 0.3 * bands[1].index))
    sample = as_sample(pd.DataFrame({"x": y}), y, exposure=exposure)
    found = fit_bands(BandDesign.of(bands), sample, FAMILIES["poisson"], np.zeros(n))
    full = spelt_out(bands, np.ones((n, 1)))[:, [1, 2, 4, 5, 6, 7]]
    glm = sm.GLM(y, full, sm.families.Poisson(), exposure=exposure).fit(cov_type="HC0")
    contrast = np.array([-1.0, 0, 1, 0, 0, 0, 0])
    assert contrast @ found.coefficients == pytest.approx(glm.params[1], abs=0.1 * glm.bse[1])
    assert np.sqrt(found.covariance(sparse.csr_array([contrast])).item()) == pytest.approx(
        glm.bse[1], rel=0.02
    )


def test_band_means_are_clustered():
    rng = np.random.default_rng(2)
    bands, values = random_bands(rng, 100, 3), rng.normal(size=100)
    twice = Bands(np.tile(bands.index, 2), bands.labels)
    repeated = band_means(np.tile(values, 2), twice, np.ones(200), groups=np.arange(200) % 100)
    assert_allclose(repeated.covariance, band_means(values, bands, np.ones(100)).covariance)


def test_too_many_bands_are_refused():
    with pytest.raises(InputError, match="bands; the limit"):
        BandDesign.of([random_bands(np.random.default_rng(0), 10, 1000)] * 7)
