"""Intervals of default fits, on topics that the model's priors do not suit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from dpfm import DPFM, Counts
from dpfm._evaluate.moments import beta_quantiles
from tests.corpora import cosines, mixtures


def matched_intervals(model, topics, columns):
    """The intervals of the kept topics' weights, each with the `truth` of its planted partner."""
    kept = np.flatnonzero(model.layers_[0].active)
    planted, partners = linear_sum_assignment(cosines(topics, model.components_[kept]), True)
    table = pd.concat([model.feature_intervals(own, columns=columns) for own in kept[partners]])
    return table.assign(truth=topics[planted][:, columns].ravel())


def assert_level(table):
    """At least 80% are covered, and less than 90% would be at half the width."""
    assert table.truth.between(table.lower, table.upper).mean() >= 0.8
    halves = [(table[end] + table.weight) / 2 for end in ("lower", "upper")]
    assert table.truth.between(*halves).mean() < 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The fit has not settled")  # the short rows leave it drifting
@pytest.mark.parametrize("length", [100, 3000, 100_000])
def test_the_weights_of_overlapping_topics_are_covered(length):
    corpus = mixtures(300, 8, 96, length, eta=4, seed=2)
    assert_level(matched_intervals(DPFM().fit(corpus.matrix), corpus.topics, range(96)))


def test_overlapping_topics_of_long_rows_are_as_sharp_as_their_counts_allow():
    corpus = mixtures(300, 5, 60, 100_000, eta=4)
    table = matched_intervals(DPFM(5, max_iter=40).fit(corpus.matrix), corpus.topics, range(60))
    # The standard error if each token's topic were known. Topics that are set too far apart have
    # fifty times that.
    errors = np.sqrt(table.truth / (300 * 100_000 / 5))
    assert (abs(table.weight - table.truth) / errors).mean() < 5


def test_topics_stay_apart_where_every_row_has_some_of_each():
    rng = np.random.default_rng(0)
    topics = np.kron(np.eye(4), rng.dirichlet(np.full(20, 3)))
    X = rng.multinomial(5000, rng.dirichlet(np.full(4, 1.5), 300) @ topics)
    found = DPFM(4, max_iter=40).fit(X).components_
    own_parts = (found @ (topics > 0).T).max(axis=1)
    assert own_parts.min() > 0.9  # with the floors folded in, it is about 0.7


@pytest.mark.slow
def test_the_weights_in_a_kind_of_pure_noise_are_covered():
    corpus, rng = mixtures(600, 6, 200, 200), np.random.default_rng(0)
    noise = rng.dirichlet(np.full(40, 5))
    matrix = np.c_[corpus.matrix.toarray(), rng.multinomial(5, noise, 600)]
    model = DPFM().fit(Counts(matrix, feature_groups=["word"] * 200 + ["noise"] * 40))
    topics = np.c_[corpus.topics, np.tile(noise, (6, 1))]
    assert_level(matched_intervals(model, topics, range(200, 240)))


def test_a_short_row_rules_out_no_topic():
    corpus = mixtures(400, 10, 200, 60)
    model = DPFM(10, max_iter=60).fit(corpus.matrix)
    short = np.random.default_rng(0).multinomial(3, corpus.topics[:1].repeat(20, axis=0))
    lower, upper = model.share_intervals(short)
    assert (lower == 0).to_numpy().mean() > 0.8
    assert upper.to_numpy().min() > 0.01


def test_beta_quantiles_are_right_at_any_size():
    rng = np.random.default_rng(0)
    means, sizes = 10 ** rng.uniform(-6, -0.01, 2000), 10 ** rng.uniform(-2, 10, 2000)
    variances = means * (1 - means) / (sizes + 1)
    for chance in (0.05, 0.95):
        exact = stats.beta.ppf(chance, means * sizes, (1 - means) * sizes)
        assert (abs(beta_quantiles(means, variances, chance) - exact) < 0.01 * variances**0.5).all()


def test_distinct_topics_of_short_rows_are_not_drawn_together(monkeypatch):
    rng = np.random.default_rng(0)
    shares = softmax(rng.normal(0, 1, (2000, 8)), axis=1)
    X = rng.multinomial(100, shares @ rng.dirichlet(np.full(500, 0.1), 8))
    # Topics that have been widened are never narrowed, so that step is left out.
    monkeypatch.setattr("dpfm._fit.start.topics.widen", lambda expected: None)
    found = DPFM(8, max_iter=10).fit(X).components_
    monkeypatch.setattr("dpfm._fit.start.topics.narrow", lambda expected: None)
    assert np.array_equal(found, DPFM(8, max_iter=10).fit(X).components_)
