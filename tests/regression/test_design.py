import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from shapaudit.data.bins import Bands
from shapaudit.data.sample import as_sample
from shapaudit.errors import InputError
from shapaudit.regression.bands import band_design, fit_bands
from shapaudit.regression.design import Design
from shapaudit.regression.families import FAMILIES
from shapaudit.regression.scores import Residuals, ScoreRegression
from shapaudit.regression.solver import Likelihood, fit_glm, influence
from shapaudit.regression.terms import Surfaces, as_term


def spelt_out(term, column):
    if not len(term.knots):
        return np.eye(term.width)[term.index]
    peaks = [np.nan_to_num(np.interp(column, term.knots, peak)) for peak in np.eye(len(term.knots))]
    return np.column_stack([*peaks, np.isnan(column)])[:, : term.width]


@pytest.mark.parametrize("rows", [300, 70_000])
@pytest.mark.parametrize("kinds", ["d", "l", "ls", "dls", "ps"])
def test_every_sum_equals_that_of_the_full_matrix(rows, kinds):
    rng = np.random.default_rng(rows)
    x = np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(size=rows))
    columns = {
        "l": [rng.choice(["a", "b", "c", None], rows), np.full(rows, "z")],
        "s": [x, rng.random(rows)],
    }
    chosen = [pd.Series(column) for kind in kinds for column in columns.get(kind, [])]
    weights, values = rng.random(rows), rng.normal(size=(2, rows))
    terms = [as_term(column, weights, 5) for column in chosen]
    blocks = [spelt_out(term, column) for term, column in zip(terms, chosen, strict=True)]
    dense = rng.normal(size=(3 * ("d" in kinds), rows)).astype(np.float32)
    design = Design(terms, dense)
    if "p" in kinds:
        dense = np.array([a * b for a in blocks[0].T[1:] for b in blocks[1].T[1:]])
        design = Design(terms, Surfaces([tuple(terms)]))
    B = np.hstack([dense.T.astype(float), *blocks])
    groups, c = rng.permutation(rows) // 7, rng.normal(size=(B.shape[1], 2))
    M, sums = c @ c.T, pd.DataFrame(B * values[:1].T).groupby(groups).sum().to_numpy()

    def close(found, expected):
        assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())

    close(design.gram(weights), B.T * weights @ B)
    close(design.totals(values), values @ B)
    close(design.totals(weights), weights @ B)
    close(design.times(c), (B @ c).T)
    close(design.times(c[:, 0]), B @ c[:, 0])
    close(design.quadratic(M), (B @ M * B).sum(axis=1))
    close(design.quadratic(M, values[0], groups), (sums @ M * sums).sum(axis=1))
    close(design.score_sums(values[0], groups, weights).products, sums.T @ sums)
    close(design.score_sums(values[0], None, weights).products, B.T * values[0] ** 2 @ B)
    close(design.take(np.array([7, 3])).full(), B[[7, 3]].T)
    if kinds == "ls":
        totals = pd.DataFrame(B * weights[:, None]).groupby(groups).sum().to_numpy()
        close(design.between(groups, weights), totals.T / np.bincount(groups, weights) @ totals)


def test_the_sums_of_batches_add_up_to_those_of_the_whole():
    rng = np.random.default_rng(0)
    weights, scores, groups = rng.random(600), rng.normal(size=600), np.arange(600) // 50
    design = Design([as_term(pd.Series(rng.random(600)), weights, 4)], rng.normal(size=(2, 600)))
    halves = [slice(0, 200), slice(200, 600)]
    first, second = (
        design.take(rows).score_sums(scores[rows], groups[rows] - groups[rows][0], weights[rows])
        for rows in halves
    )
    whole = design.score_sums(scores, groups, weights)
    assert_allclose((first + second).covariance, whole.covariance)
    assert_allclose((first + second).sizes.dof, whole.sizes.dof)
    assert_allclose(sum(design.take(r).gram(weights[r]) for r in halves), design.gram(weights))


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("gaussian", sm.families.Gaussian()),
        ("binomial", sm.families.Binomial()),
        ("poisson", sm.families.Poisson()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie", sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_the_solver_and_its_sandwich_equal_statsmodels(name, theirs):
    rng, n, family = np.random.default_rng(0), 2000, FAMILIES[name]
    columns = np.vstack([np.ones(n), rng.normal(size=n), 1e6 * rng.random(n)])
    offset, weights = rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)
    mean = family.mean(np.array([-1, 1.5, 1e-6]) @ columns + offset)
    y = rng.binomial(1, mean) if name == "binomial" else np.abs(mean) * rng.gamma(2, 0.5, n)
    sample = as_sample(columns.T, y, weights=weights, offset=offset)
    found, fit = fit_glm(Design(dense=columns), Likelihood(sample, family, np.zeros(n)))
    glm = sm.GLM(y, columns.T, theirs, offset=offset, var_weights=weights).fit(cov_type="HC0")
    assert_allclose((found - glm.params) / glm.bse, 0, atol=0.01)
    if name not in ("gamma", "tweedie"):  # statsmodels takes their observed information.
        assert_allclose(np.linalg.norm(influence(columns, fit)[0], axis=0), glm.bse, rtol=1e-3)


def test_a_step_after_other_terms_equals_a_multiple_regression():
    rng, n = np.random.default_rng(0), 900
    columns = np.vstack([rng.normal(size=(3, n)) + rng.normal(size=n), np.ones(n)])
    y, groups = 0.2 * columns[0] + columns[1] + rng.normal(size=n), np.arange(n) // 30
    sample = as_sample(columns.T, y, groups=groups)
    theirs = sm.OLS(y, columns.T).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    residuals = Residuals.of(Likelihood(sample, FAMILIES["gaussian"], theirs.fittedvalues))
    regression = ScoreRegression(Design(dense=columns), residuals)
    contrasts = regression.contrasts(np.array([0]))
    step = regression.step(contrasts, columns @ y / n).combine(contrasts[:1])
    assert_allclose(step.estimate, theirs.params[0])
    assert_allclose(step.se, theirs.bse[0], rtol=0.003)  # They also allow for the four columns.
    assert step.dof == pytest.approx(29)


def random_bands(rng, n, count):
    return Bands(rng.integers(0, count, n), tuple(map(str, range(count))))


def test_a_fit_on_bands_matches_a_glm_from_a_poor_start():
    rng, n = np.random.default_rng(1), 20_000
    cuts, exposure = [random_bands(rng, n, 3), random_bands(rng, n, 4)], rng.uniform(0.2, 1, n)
    y = rng.poisson(exposure * np.exp(0.8 * cuts[0].index - 0.3 * cuts[1].index))
    sample, design = as_sample(pd.DataFrame({"x": y}), y, exposure=exposure), band_design(cuts)
    found = fit_bands(design, Likelihood(sample, FAMILIES["poisson"], np.zeros(n)))
    full = np.column_stack([design.full()[[1, 2, 4, 5, 6]].T, np.ones(n)])
    glm = sm.GLM(y, full, sm.families.Poisson(), exposure=exposure).fit(cov_type="HC0")
    contrast = np.array([-1.0, 0, 1, 0, 0, 0, 0])
    assert contrast @ found.coefficients == pytest.approx(glm.params[1], abs=0.1 * glm.bse[1])
    variance = found.covariance(sparse.csr_array([contrast]), np.inf).item()
    assert np.sqrt(variance) == pytest.approx(glm.bse[1], rel=0.02)


def test_too_many_bands_are_refused():
    with pytest.raises(InputError, match="bands; the limit"):
        band_design([random_bands(np.random.default_rng(0), 10, 1000)] * 7)
