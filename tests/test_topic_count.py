"""How many topics a fit keeps, and the test of structure that tells it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse import csr_array

from benchmarks import topic_counts
from dpfm import DPFM, Counts, load
from dpfm._fit.signal import find_signal
from dpfm._fit.survey.samples import Survey
from dpfm._fit.survey.structure import structure_for
from dpfm._rows.distinct_rows import distinct_rows
from dpfm._rows.near_copies import without_copies
from dpfm._rows.rows import Rows
from dpfm._rows.sources import InMemory
from tests.corpora import SHORT_FITS, cosines, mixtures, planted, shuffled


def count(matrix, kinds=None, n_entries=10**6):
    kinds = np.zeros(matrix.shape[1], int) if kinds is None else kinds
    sample = distinct_rows([Rows.numbered(csr_array(matrix))], n_entries)
    return find_signal(sample.matrix, kinds, 48, 1).n_topics


@pytest.mark.parametrize("mass", [None, 100])
@pytest.mark.parametrize(
    ("n_rows", "n_topics", "length"),
    [(400, 1, 60), (300, 1, 5000), (3000, 3, 5), (300, 10, 5000), (1000, 30, 50)],
)
def test_planted_topics_are_counted(n_rows, n_topics, length, mass):
    found = count(mixtures(n_rows, n_topics, 600, length, mass=mass).matrix)
    assert abs(found - n_topics) <= 0.2 * n_topics + (n_topics > 1)


@pytest.mark.parametrize("n_entries", [5000, 50_000, 10**6])
@pytest.mark.parametrize("copies", [1, 2, 10])
def test_noise_has_one_topic_at_any_size_and_with_any_copies(n_entries, copies):
    noise = mixtures(1500, 1, 200, 40, eta=2).matrix
    assert count(sparse.vstack([noise] * copies + [noise[:100]]), n_entries=n_entries) == 1


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 5), st.sampled_from([2, 30]))
def test_the_sample_depends_on_neither_order_nor_copies_nor_parts(seed, copies, n_parts, length):
    X = mixtures(200, 3, 40, length).matrix
    order = np.random.default_rng(seed).permutation(200 * copies) % 200
    again = distinct_rows((Rows(X[rows], rows) for rows in np.array_split(order, n_parts)), 600)
    assert_array_equal(
        again.matrix.toarray(), distinct_rows([Rows.numbered(X)], 600).matrix.toarray()
    )


def test_a_kind_with_a_fixed_total_is_no_structure():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.multinomial(n, rng.dirichlet([3] * 8), 20_000) for n in (1, 3, 20)])
    assert count(X, np.arange(24) // 8) == 1


def test_structure_between_two_kinds_is_found():
    """Each visit has one diagnosis and one drug, and the diagnosis tells the drug's class."""
    rng, rows = np.random.default_rng(0), np.arange(1000)
    classes, X = rng.integers(0, 6, 1000), np.zeros((1000, 36), int)
    for start in (0, 18):
        X[rows, start + 3 * classes + rng.integers(0, 3, 1000)] = 1
    model = DPFM(16).fit(X, feature_groups=["diagnosis"] * 18 + ["drug"] * 18)
    predicted = model.predictive_distribution(X[:200], columns="drug").argmax(axis=1) // 3
    assert (predicted == classes[:200]).mean() > 0.9


def test_the_likelihood_does_not_depend_on_the_order_of_the_rows():
    tags = mixtures(4500, 8, 600, 25, eta=0.3).matrix  # more than the pilot's sample
    texts = mixtures(2000, 8, 600, 150, mass=100, eta=0.3).matrix
    for parts in ([texts, tags], [tags, texts]):
        own = Survey(InMemory(Counts(sparse.vstack(parts))), 1)
        assert structure_for(DPFM()._check(), own, {}, False).has_repeats


def test_a_rare_topic_is_kept_and_shown():
    corpus, rng = mixtures(2000, 7, 500, 50), np.random.default_rng(0)
    shares = np.c_[rng.dirichlet(np.full(6, 0.1), 2000), np.zeros(2000)]
    shares[:20] = 0.2 * shares[:20] + 0.8 * np.eye(7)[6]
    model = DPFM(8).fit(rng.multinomial(50, shares @ corpus.topics))
    alike = cosines(corpus.topics[6:], model.components_)[0]
    assert alike.max() > 0.95
    assert alike.argmax() in set(model.hierarchy().factor)


@SHORT_FITS
@pytest.mark.parametrize("inference", ["gibbs", "svi"])
def test_a_fit_says_what_it_kept_and_whether_there_is_more(inference, capsys):
    X = planted(n_rows=400).matrix
    for width, kept, has_more in (4, 4, True), (40, 12, False):
        model = DPFM(width, inference=inference, max_iter=60, verbose=True).fit(X)
        said = capsys.readouterr().err
        assert (f"Kept {kept} topics." in said, "a wider" in said) == (True, has_more)
        assert (model.n_supported_topics_ > width) == has_more
        assert list(model.shares(X[:2])) == [f"topic{at}" for at in range(kept)]
        assert model.transform(X[:2]).shape == (2, width)


def test_a_fit_of_noise_warns():
    with pytest.warns(UserWarning, match="no structure"):
        model = DPFM(max_iter=20).fit(shuffled(planted(n_rows=300).matrix))
    assert [layer.active.sum() for layer in model.layers_] == [1, 1]


def bulk_samples(seed):
    """Sixty overdispersed samples of three tissues, with about 200,000 counts in 1,000 genes."""
    rng = np.random.default_rng(seed)
    changes = rng.normal(0, 1.5, (3, 1000)) * (rng.random((3, 1000)) < 0.1)
    tissues = np.exp(rng.normal(0, 1.5, 1000) + changes)
    tissues /= tissues.sum(axis=1, keepdims=True)
    depths = 200_000 * np.exp(rng.normal(0, 0.4, (60, 1)))
    return rng.poisson(depths * tissues[np.arange(60) % 3] * rng.gamma(10, 0.1, (60, 1000)))


@SHORT_FITS
@pytest.mark.parametrize("likelihood", ["auto", "poisson"])
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_overdispersion_is_noticed_and_not_counted_as_topics(seed, likelihood):
    model = DPFM(likelihood=likelihood, max_iter=5).fit(bulk_samples(seed))
    assert model.n_supported_topics_ == model.layers_[0].active.sum() == 3
    largest = model.transform(bulk_samples(seed)).argmax(axis=1)
    assert len(set(largest)) == 3 and (largest == np.tile(largest[:3], 20)).all()
    assert model.likelihood_ == ("poisson" if likelihood == "poisson" else "negative_binomial")


@pytest.mark.slow
@SHORT_FITS
@pytest.mark.parametrize("length", [50, 3000])
@pytest.mark.parametrize("shape", topic_counts.SHAPES)
def test_every_shape_of_corpus_is_counted_rightly(shape, length):
    model = DPFM(max_iter=5).fit(topic_counts.planted(shape, 6, 600, length, seed=1))
    assert topic_counts.is_near(model.layers_[0].active.sum(), 6)


@SHORT_FITS
def test_embeddings_that_are_made_of_word_vectors_add_no_topics():
    counts = topic_counts.planted("embeddings", 6, 1500, 8, seed=0)
    assert DPFM(max_iter=5).fit(counts).n_supported_topics_ == 6


def test_rows_of_narrow_topics_are_not_taken_for_copies():
    themes = np.kron(np.eye(30), np.full(10, 0.1))
    X = np.random.default_rng(0).multinomial(20, themes[np.arange(900) % 30])
    assert without_copies(Rows.numbered(csr_array(X)))[0].size > 0.95 * 900


@SHORT_FITS
@pytest.mark.parametrize("length", [40, 2000])
@pytest.mark.slow
def test_a_model_keeps_the_scores_that_chose_its_size(length, tmp_path):
    DPFM(max_iter=5).fit(mixtures(400, 5, 300, length).matrix).save(tmp_path / "model")
    record = load(tmp_path / "model")._posterior.size_scores
    scores = dict(zip(record.sizes, record.scores, strict=True))
    error = record.errors[record.sizes == 5]
    assert scores[4] + error < scores[5] > max(scores.values()) - error


@SHORT_FITS
@pytest.mark.slow
def test_a_wider_layer_is_advised_only_where_it_finds_more():
    for length in (40, 2000):
        X = mixtures(400, 5, 300, length).matrix
        advice = [DPFM(width, max_iter=5).fit(X)._posterior.describe_size() for width in (4, 5)]
        assert ["wider" in text for text in advice] == [True, False]
