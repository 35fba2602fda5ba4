import numpy as np
import pytest

from dpfm import DPFM
from tests.corpora import LONE_ROWS, cosines, planted

pytestmark = pytest.mark.slow


def test_planted_hierarchy_is_found_and_surplus_falls_idle():
    corpus = planted()
    topics, meta_topics = DPFM((32, 8), max_iter=500).fit(corpus.matrix).layers_
    similarity = cosines(corpus.topics, topics.components[topics.active])
    assert similarity.max(axis=1).min() > 0.95
    assert 12 <= topics.active.sum() <= 18
    assert 3 <= meta_topics.active.sum() <= 4

    groups = corpus.topic_groups[similarity.argmax(axis=0)]
    weights = meta_topics.components[meta_topics.active][:, topics.active] @ np.eye(3)[groups]
    assert weights.max(axis=1).min() > 0.9
    assert set(weights.argmax(axis=1)) == {0, 1, 2}


@pytest.mark.parametrize(("huge", "link"), [(10**9, "gamma"), (5 * 10**9, "bernoulli")])
@pytest.mark.parametrize("likelihood", ["poisson", "negative_binomial"])
@LONE_ROWS
def test_topics_survive_one_huge_count(huge, link, likelihood):
    corpus = planted(n_rows=1000)
    matrix = corpus.matrix.tolil()
    matrix[5, 17] = huge
    model = DPFM((32, 8), link=link, likelihood=likelihood, max_iter=250).fit(matrix)
    topics = model.layers_[0]
    assert cosines(corpus.topics, topics.components[topics.active]).max(axis=1).min() > 0.95
    assert topics.components[topics.active, 17].max() < 0.5


def test_rows_of_large_counts_give_the_same_topics():
    corpus = planted(n_rows=300, n_columns=100, length=10**7)
    assert corpus.matrix.sum() > 2**31
    model = DPFM((24, 4), max_iter=200).fit(corpus.matrix)
    observed = corpus.matrix[:30].toarray()
    truth = observed / observed.sum(axis=1, keepdims=True)
    assert abs(model.predictive_distribution(observed) - truth).sum(axis=1).mean() < 0.1


def test_shares_and_perplexity_approach_the_truth():
    corpus = planted(n_rows=1300)
    model = DPFM((20, 6), max_iter=300).fit(corpus.matrix[:1000])
    observed, truth = corpus.matrix[1000:], corpus.shares[1000:]
    nearest = cosines(model.components_, corpus.topics).argmax(axis=1)
    found = model.transform(observed) @ np.eye(12)[nearest]
    assert abs(found - truth).sum(axis=1).mean() < 0.25

    chances = truth @ corpus.topics
    held_out = np.random.default_rng(0).multinomial(40, chances)
    best = np.exp(-np.log(chances[held_out > 0]) @ held_out[held_out > 0] / held_out.sum())
    assert best < model.perplexity(observed, held_out) < 1.08 * best
