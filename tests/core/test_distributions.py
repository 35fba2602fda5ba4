import numpy as np
import pytest
from scipy import special, stats

from dpfm import _core
from dpfm._model.native import factor_table
from tests.core.laws import QUANTILES, assert_follows, whole_edges

N = 300_000


def many(value, size=N):
    return np.full(size, float(value))


@pytest.mark.parametrize("shape", [0.02, 0.3, 0.999, 1, 2.5, 80, 1e6, 1e13])
def test_gamma(shape):
    law = stats.gamma(shape) if shape < 1e9 else stats.norm(shape, shape**0.5)
    assert_follows(_core.draw_gamma(many(shape), 1), law.cdf, law.ppf(QUANTILES))


@pytest.mark.parametrize("shape", [1e-9, 1e-3, 1 / 128, 0.5, 30])
def test_log_gamma_does_not_underflow(shape):
    def cdf(logs):  # near 0, P(X < x) = x^shape / Gamma(shape + 1)
        tail = np.exp(shape * np.minimum(logs, -40) - special.gammaln(shape + 1))
        return np.where(logs < -40, tail, special.gammainc(shape, np.exp(logs)))

    edges = np.concatenate([np.log(QUANTILES) / shape, np.linspace(-5, 5, 100)])
    assert_follows(_core.draw_log_gamma(many(shape), 2), cdf, edges)


@pytest.mark.parametrize("mean", [1e-9, 0.01, 1, 23.9, 24.1, 300, 1e6, 1e12])
def test_poisson_and_its_truncation(mean):
    law = stats.poisson(mean) if mean < 1e9 else stats.norm(mean, mean**0.5)
    edges = whole_edges(mean, mean**0.5)
    assert_follows(_core.draw_poisson(many(mean), 3), law.cdf, edges)
    positive = _core.draw_positive_poisson(many(mean), 4)
    assert positive.min() >= 1
    assert_follows(positive, lambda at: 1 - law.sf(at) / law.sf(0), edges)


@pytest.mark.parametrize(
    ("trials", "chance"),
    [(1, 0.3), (7, 0.9), (48, 0.5), (50, 0.5), (1000, 0.03), (1e9, 1e-9), (1e9, 0.7), (1e13, 0.2)],
)
def test_binomial(trials, chance):
    exact = stats.binom(int(trials), chance)
    law = exact if trials < 1e10 else stats.norm(exact.mean(), exact.std())
    draws = _core.draw_binomial(many(trials), chance, 5)
    assert_follows(draws, law.cdf, whole_edges(law.mean(), law.std()))


def table_law(customers, r, most=1500):
    """Exact for the first 20,000 customers; later ones add a Poisson count, to within 1e-3."""
    mass = np.zeros(most)
    mass[0] = 1
    direct = min(customers, 20_000)
    for seated in range(direct):
        chance = r / (r + seated)
        mass = mass * (1 - chance) + np.roll(mass, 1) * chance
    rest = r * (special.digamma(r + customers) - special.digamma(r + direct))
    return np.convolve(mass, stats.poisson(rest).pmf(np.arange(most)))[:most]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("customers", "r"),
    [
        *[(1, 0.5), (2, 1), (9, 1e-12), (30, 0.2), (500, 3), (10**9, 0.05), (10**12, 2)],
        *[(399, 400), (400, 400), (401, 400), (1000, 1e4), (1400, 1e7), (5000, 450.5)],
    ],
)
def test_tables(customers, r):
    cumulative = table_law(customers, r).cumsum()
    draws = _core.draw_tables(many(customers, 50_000), r, 6)
    assert_follows(draws, lambda at: cumulative[at], np.arange(len(cumulative)))


@pytest.mark.parametrize(
    ("customers", "r"), [(10**5, 300), (10**7, 5000), (10**9, 2e8), (10**9, 1e12)]
)
def test_many_tables_are_normal(customers, r):
    mean = r * (special.digamma(r + customers) - special.digamma(r))
    squares = r**2 * (special.polygamma(1, r) - special.polygamma(1, r + customers))
    law = stats.norm(mean, np.sqrt(mean - squares))
    draws = _core.draw_tables(many(customers, 5000), r, 6)
    assert_follows(draws, lambda at: law.cdf(at + 0.5), whole_edges(mean, law.std()))


def test_zero_parameters_give_zero():
    zeros = many(0, 3)
    assert not _core.draw_gamma(zeros, 0).any()
    assert not _core.draw_poisson(zeros, 0).any()
    assert not _core.draw_tables(zeros, 1.0, 0).any()


@pytest.mark.parametrize("prior", [1e-3, 1 / 128, 0.05, 0.6, 1, 7.5])
@pytest.mark.parametrize("counts", [(0, 0, 0), (0, 1, 4), (3, 0, 10**4), (10**9, 0, 3 * 10**9)])
def test_dirichlet_has_beta_marginals(instruction_set, prior, counts):
    width = 60_001
    table = np.repeat(np.array(counts)[:, None], width, axis=1)
    out = factor_table(3, width)
    _core.draw_loadings(table, prior, 7, out, 2)
    np.testing.assert_allclose(out[:, :width].sum(axis=0), 1, rtol=1e-6)
    assert not out[:, width:].any()
    for row in range(2):
        law = stats.beta(prior + counts[row], 2 * prior + sum(counts) - counts[row])
        edges = np.concatenate([law.ppf(QUANTILES), [1e-13, 1e-6]])
        # Loadings are floored at 1e-15, and bins must be far wider than float32's steps.
        edges = np.array([float(f"{edge:.4e}") for edge in edges])
        edges = edges[(edges > 1e-14) & (edges < 1 - 1e-4)]
        if law.sf(edges.min()) * width > 100:
            assert_follows(out[row, :width], law.cdf, edges)
