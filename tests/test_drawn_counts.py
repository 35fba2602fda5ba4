import numpy as np
import pytest
from scipy import stats

from dpfm._evaluate.drawn_counts import draw_counts

N_ROWS, N_COLUMNS = 20_000, 40


@pytest.mark.parametrize("total", [None, 0.5, 20])
@pytest.mark.parametrize("length", [8, 12], ids=["by tokens", "by columns"])
def test_each_count_has_its_exact_distribution(length, total):
    rng = np.random.default_rng(0)
    topics, theta = rng.dirichlet(np.ones(N_COLUMNS), 3), np.array([[5, 0, 1], [0, 2e-9, 0]])
    totals = None if total is None else np.full(2 * N_ROWS, total)
    lengths = np.tile([length, length + 1], N_ROWS)
    counts = draw_counts(np.tile(theta, (N_ROWS, 1)), topics, totals, lengths, rng).toarray()
    assert np.array_equal(counts.sum(axis=1), lengths)
    for side in 0, 1:
        chances = theta[side] @ topics / theta[side].sum()
        exact = stats.binom(lengths[side], chances)
        if total is not None:
            exact = stats.betabinom(lengths[side], total * chances, total * (1 - chances))
        values = np.arange(lengths[side])[:, None]
        found, expected = (counts[side::2, None] <= values).sum(axis=0), exact.cdf(values)
        errors = np.sqrt(N_ROWS * expected * (1 - expected) + 1)
        assert (abs(found - N_ROWS * expected) < 4.5 * errors).all()
