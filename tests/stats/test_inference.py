import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

from shapaudit import InputError
from shapaudit.inference.intervals import adjust, critical_value, infer_mean


def test_a_weighted_clustered_mean_equals_statsmodels():
    rng = np.random.default_rng(0)
    y, mass, groups = rng.normal(0.1, 1, 300), rng.random(300), rng.integers(0, 60, 300)
    options = {"groups": groups, "use_correction": False}
    fit = sm.WLS(y, np.ones(300), mass).fit(cov_type="cluster", cov_kwds=options)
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


def test_intervals_cover_with_only_six_clusters():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    values = rng.normal(size=(6, 1500))[groups] + rng.normal(size=(120, 1500))
    found = infer_mean(values, np.ones(120), groups=groups)
    assert np.mean((found.lower < 0) & (found.upper > 0)) == pytest.approx(0.95, abs=0.02)
