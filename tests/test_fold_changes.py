import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import ndtri

from dpfm import DPFM
from tests.corpora import cosines

N_GENES = 400


def sorted_cells(mass=None, seed=0):
    """Three pure types that share most of their genes. ``mass`` makes cells of a type differ."""
    rng = np.random.default_rng(seed)
    changes = rng.normal(0, 2, (3, N_GENES)) * (rng.random((3, N_GENES)) < 0.25)
    topics = rng.lognormal(0, 0.7, N_GENES) * 2**changes
    topics /= topics.sum(axis=1, keepdims=True)
    own = topics[np.arange(600) % 3]
    own = rng.gamma(mass * own) if mass else own
    return csr_array(rng.multinomial(300, own / own.sum(axis=1, keepdims=True))), topics


@pytest.fixture(scope="module")
def fitted():
    X, topics = sorted_cells()
    model = DPFM(3, max_iter=150, n_draws=3, likelihood="poisson", n_jobs=1).fit(X[:150])
    return model, X, topics[cosines(model.components_, topics).argmax(axis=1)]


@pytest.mark.parametrize(
    ("mass", "against", "level"), [(None, "rest", 0.9), (None, 1, 0.5), (200, 1, 0.9)]
)
def test_intervals_cover_the_planted_changes(fitted, mass, against, level):
    model, _, topics = fitted
    X, genes = sorted_cells(mass)[0], np.arange(N_GENES)
    lines = model.fold_changes(X, 0, against=against, level=level, columns=genes)
    truth = np.log2(topics[0] / (topics[1:].mean(axis=0) if against == "rest" else topics[1]))
    covered = ((lines.lower < truth) & (truth < lines.upper)).mean()
    assert abs(covered - level) < 4 * np.sqrt(level * (1 - level) / N_GENES)


def test_the_leading_genes_are_each_topics_own(fitted):
    model, X, topics = fitted
    lines = model.fold_changes(X, n=5, against="highest")
    assert list(lines.topic) == [0] * 5 + [1] * 5 + [2] * 5
    weights = topics[:, lines.feature.str[1:].astype(int)]
    assert list(weights.argmax(axis=0)) == list(lines.topic)
    second, first = np.sort(weights, axis=0)[-2:]
    errors = (lines.upper - lines.lower) / 2 / -ndtri(0.05 * 5 / N_GENES)
    assert (abs(lines.log2_fold_change - np.log2(first / second)) < 4 * errors).all()
    assert (lines.groupby("topic").lower.diff().dropna() <= 0).all()


def test_rows_that_are_all_alike_have_no_changes(fitted):
    """Had the same tokens chosen the rows, each topic's genes would seem to be raised in them."""
    model, _, topics = fitted
    X = np.random.default_rng(0).multinomial(300, topics.mean(axis=0), 600)
    lines = model.fold_changes(X, 0, against=1, columns=np.arange(N_GENES))
    scores = lines.log2_fold_change / (lines.upper - lines.lower) * 2 * 1.645
    direction = (topics[0] - topics[1]) / np.sqrt(topics.mean(axis=0))
    assert abs(scores @ direction / np.linalg.norm(direction)) < 4


def test_the_leaders_among_rows_that_are_all_alike_seldom_exclude_0(fitted):
    model, _, topics = fitted
    lines = model.fold_changes(np.random.default_rng(1).multinomial(300, topics.mean(axis=0), 600))
    assert (lines.lower > 0).mean() < 0.05 + 4 * np.sqrt(0.05 * 0.95 / len(lines))


def test_each_kind_has_its_own_frequencies(fitted):
    X, kinds = fitted[1][:60], ["gene"] * 300 + ["protein"] * 100
    model = DPFM(3, max_iter=10, likelihood="poisson", merge_duplicates=False)
    model.fit(X, feature_groups=kinds)
    lines = model.fold_changes(X, 0, columns=np.arange(N_GENES))
    assert_allclose(lines.frequency.groupby(np.array(kinds)).sum(), 1, rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"topic": 3}, "from 0 to 2; got 3"),
        ({"topic": 1, "against": 1}, "with itself"),
        ({"against": "null"}, "'rest' or 'highest'"),
        ({}, "too few rows"),
    ],
)
def test_what_cannot_be_compared_is_named(fitted, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fitted[0].fold_changes(fitted[1][:5], **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("n_samples", [12, 16])
@pytest.mark.filterwarnings("ignore:.* give it back", "ignore:The fit has not settled")
def test_the_intervals_of_a_dozen_samples_hold_their_level(n_samples):
    """Two kinds of sample differ in 20 columns, and the other 600 only vary."""
    misses = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        means = np.full((2, 620), 50.0)
        means[0, :10] = means[1, 10:20] = 3000
        noise = np.c_[np.ones((n_samples, 20)), rng.gamma(10, 0.1, (n_samples, 600))]
        X = rng.poisson(means[np.arange(n_samples) % 2] * noise)
        found = DPFM(2).fit(X).fold_changes(X, 0, level=0.99, columns=list(range(20, 620)))
        misses += list((found.lower > 0) | (found.upper < 0))
    assert np.mean(misses) < 0.01 + 3 * np.sqrt(0.01 * 0.99 / len(misses))
