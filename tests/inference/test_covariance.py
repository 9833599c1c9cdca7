import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from shapaudit import InputError
from shapaudit.data.bins import Bands
from shapaudit.inference.covariance import jackknife, jackknife_parts
from shapaudit.inference.intervals import adjust, critical_value
from shapaudit.inference.means import band_means, band_totals, infer_mean


@pytest.mark.parametrize("clusters", [4, 60])
def test_a_clustered_mean_equals_statsmodels(clusters):
    rng = np.random.default_rng(0)
    y, groups = rng.normal(0.1, 1, 300), np.arange(300) % clusters
    mass = rng.random(300)
    mass /= np.bincount(groups, mass)[groups]
    fit = sm.WLS(y, np.ones(300), mass).fit("pinv", "cluster", {"groups": groups}, use_t=True)
    found = infer_mean(y, mass, groups=groups, level=0.9)
    assert_allclose([found.estimate, found.se, found.p_value], [fit.params, fit.bse, fit.pvalues])
    assert_allclose([found.lower, found.upper], fit.conf_int(0.1).T)


def test_intervals_cover_clustered_rows_only_when_told_of_the_clusters():
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(5)
    runs = rng.normal(size=(200, 1000))[groups] + rng.normal(size=(1000, 1000))
    mass = rng.uniform(0.2, 1, 1000)
    clustered, plain = infer_mean(runs, mass, groups=groups), infer_mean(runs, mass)
    assert 0.925 < np.mean((clustered.lower < 0) & (clustered.upper > 0)) < 0.975
    assert np.mean((plain.lower < 0) & (plain.upper > 0)) < 0.85


def test_a_contrast_equals_inference_on_the_differences():
    rng = np.random.default_rng(0)
    values, mass = rng.normal(size=(100, 2)) + rng.normal(size=(100, 1)), rng.random(100)
    contrast = infer_mean(values, mass).combine(np.array([[1.0, -1.0]]))
    direct = infer_mean(values[:, 0] - values[:, 1], mass)
    assert_allclose([contrast.estimate, contrast.se], [direct.estimate, direct.se])


def test_an_exact_zero_is_not_significant():
    assert infer_mean(np.zeros(10), np.ones(10)).p_value.tolist() == [1]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("holm", "holm"), ("bonferroni", "b"), ("bh", "fdr_bh")]
)
def test_adjusted_p_values_equal_statsmodels(ours, theirs):
    p_values = (np.random.default_rng(0).random(30) ** 4).round(3)
    assert_allclose(adjust(p_values, ours), multipletests(p_values, method=theirs)[1])


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="level is 95"):
        critical_value(95)
    with pytest.raises(InputError, match="Unknown adjustment 'sidak'"):
        adjust(np.ones(2), "sidak")


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
def test_intervals_cover_at_any_level_with_only_six_clusters(level):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    values = rng.normal(size=(6, 3000))[groups] + rng.normal(size=(120, 3000))
    found = infer_mean(values, np.ones(120), groups=groups, level=level)
    error = 3 * np.sqrt(level * (1 - level) / 3000)
    assert np.mean((found.lower < 0) & (found.upper > 0)) == pytest.approx(level, abs=error)


def test_a_band_has_the_degrees_of_freedom_of_its_own_clusters():
    rng, groups = np.random.default_rng(2), np.arange(600) // 10
    cut, mass = Bands((groups >= 6).astype(int), ("few", "many")), np.ones(600)
    values = rng.normal(size=60)[groups] + rng.normal(size=600)
    found = band_means(values, cut, mass, groups, 0.9)
    alone = infer_mean(values[:60], mass[:60], groups=groups[:60], level=0.9)
    assert_allclose(found.dof, [5, 53])
    assert_allclose([found.lower[0], found.upper[0]], [alone.lower[0], alone.upper[0]])
    assert 5 < found.centred(np.array([0.0, 1.0])).dof[0] < 53


@pytest.mark.parametrize("clustered", [False, True])
def test_band_totals_of_batches_give_the_means_of_the_whole(clustered):
    rng = np.random.default_rng(3)
    cut, mass, values = Bands(rng.integers(0, 3, 400), tuple("abc")), *rng.random((2, 400))
    groups = np.arange(400) // 20 if clustered else None
    first, second = (
        band_totals(
            cut.index[r], 3, mass[r], values[r], values[r], groups[:200] if clustered else None
        )
        for r in (slice(200), slice(200, None))
    )
    found, whole = (first + second).means(0.9), band_means(values, cut, mass, groups, 0.9)
    assert_allclose(found.covariance, whole.covariance, atol=1e-12)
    assert_allclose(found.lower, whole.lower)


def test_the_jackknife_of_a_mean_equals_its_scores():
    values, groups = np.random.default_rng(4).normal(size=60), np.arange(60) // 10
    part, count = jackknife_parts(60, groups, 100, 0)
    found = jackknife(values.mean(), [values[part != k].mean() for k in range(count)], 0.9)
    assert_allclose(found.lower, infer_mean(values, np.ones(60), groups=groups, level=0.9).lower)
