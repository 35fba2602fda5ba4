"""The negative binomial likelihood, and the choice between it and the Poisson."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from dpfm import DPFM, DPFMClassifier, convert, load
from dpfm._rows.counts import split_tokens
from tests.corpora import assert_same_model, bursty, cosines, interrupt_at, planted

CORPUS = bursty(n_rows=900)
TRAIN, (SEEN, HIDDEN) = CORPUS.matrix[:700], split_tokens(CORPUS.matrix[700:], 0.2, 0)
SHORT = {"layers": (16, 4), "max_iter": 150, "n_draws": 5}


@pytest.fixture(scope="module")
def model():
    return DPFM(**SHORT).fit(TRAIN)


@pytest.fixture(scope="module")
def poisson_perplexity():
    return DPFM(**SHORT, likelihood="poisson").fit(TRAIN).perplexity(SEEN, HIDDEN)


def chosen(X, **settings):
    return DPFM(2, max_iter=1, **settings).fit(X).likelihood_


@pytest.mark.parametrize("sizes", [(600, 300, 80), (100, 100, 10**7), (3000, 500, 8)])
def test_poisson_data_get_the_poisson_however_much_they_repeat(sizes):
    assert chosen(planted(*sizes).matrix) == "poisson"


def test_repeats_get_the_negative_binomial_from_every_source(tmp_path):
    convert(TRAIN, tmp_path / "shards", shard_size=3000)
    once = iter([TRAIN[:300], TRAIN[300:]])
    assert chosen(TRAIN, random_state=5, n_jobs=1) == "negative_binomial"
    assert chosen(tmp_path / "shards", inference="svi") == "negative_binomial"
    assert chosen(once, inference="svi", total_samples=700) == "negative_binomial"
    assert DPFM(2).partial_fit(TRAIN).likelihood_ == "negative_binomial"
    assert chosen(TRAIN, b=0.5) == "poisson"
    assert chosen(TRAIN, b=0.5, likelihood="negative_binomial") == "negative_binomial"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"link": "gamma"},
        {"kernel": "blocked", "max_iter": 300},
        {"inference": "svi", "batch_size": 64},
    ],
)
def test_repeats_are_predicted_and_the_topics_found(settings, poisson_perplexity):
    model = DPFM(**SHORT | settings).fit(TRAIN)
    assert model.perplexity(SEEN, HIDDEN) < 0.85 * poisson_perplexity
    assert np.median(cosines(CORPUS.topics, model.components_).max(axis=1)) > 0.95


def test_perplexities_follow_from_the_distribution(model):
    chances, seen, hidden = model.predictive_distribution(SEEN), SEEN.toarray(), HIDDEN.toarray()
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(
        model.predictive_distribution(SEEN, [7, 3, 7]), chances[:, [7, 3, 7]], rtol=1e-9
    )
    expected = np.exp(-(hidden * np.log(chances)).sum() / hidden.sum())
    assert_allclose(model.perplexity(SEEN, HIDDEN), expected, rtol=1e-6)
    new, rest = hidden * (seen == 0), (chances * (seen == 0)).sum(axis=1, keepdims=True)
    expected = np.exp(-(new * np.log(chances / rest)).sum() / new.sum())
    assert_allclose(model.perplexity(SEEN, HIDDEN, unseen_only=True), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="no held-out tokens"):
        model.perplexity(SEEN, SEEN, unseen_only=True)


def test_counts_are_tokens_and_not_tables(model):
    assert_allclose(model.shares(SEEN, normalize=False).sum(axis=1), SEEN.sum(axis=1), rtol=1e-9)


def test_samples_repeat_more_like_the_data_than_topics_alone_do(model):
    def distinct(matrix):
        return np.diff(matrix.indptr).mean()

    topics_alone = csr_array(
        np.random.default_rng(0).multinomial(80, CORPUS.shares @ CORPUS.topics)
    )
    gap = distinct(topics_alone) - distinct(TRAIN)
    assert abs(distinct(model.sample(1000)) - distinct(TRAIN)) < gap / 2


def test_threads_a_resume_and_a_file_change_nothing(model, tmp_path):
    resuming = {"checkpoint": tmp_path / "run.ckpt", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        DPFM(**SHORT, n_jobs=1).fit(TRAIN, **resuming, callback=interrupt_at(70))
    with pytest.raises(ValueError, match="likelihood='auto', not 'poisson'"):
        DPFM(**SHORT, likelihood="poisson").fit(TRAIN, **resuming)
    DPFM(**SHORT, n_jobs=3).fit(TRAIN, **resuming).save(tmp_path / "model")
    assert_same_model(load(tmp_path / "model"), model, SEEN)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["exact", "poisson"])
def test_labels_are_not_taken_for_repeats(form):
    groups = CORPUS.row_groups
    model = DPFMClassifier(**SHORT, label_form=form, decision="shares").fit(TRAIN, groups[:700])
    assert model.likelihood_ == "negative_binomial"
    assert model._posterior.chains[0][0].loadings[-1].totals.sum() == 700 * model.label_weight
    assert model.score(SEEN, groups[700:]) > 0.95
