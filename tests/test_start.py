"""The start: what it finds, what a start from a model keeps, and what siblings are shown."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from dpfm import DPFM, Counts
from dpfm._evaluate.stability import STABLE
from dpfm._fit.start.chains import ChainStarter, Needs
from dpfm._rows.rows import Rows
from tests.core.joint import structure_of
from tests.corpora import SHORT_FITS, mixtures


def likenesses(topics, others):
    """Bhattacharyya coefficients: 1 for equal topics, and about 0.2 for unrelated ones."""
    return np.sqrt(topics) @ np.sqrt(others).T


def n_found(truth, model):
    kept = model.components_[model.layers_[0].active]
    return int((likenesses(truth, kept).max(axis=1) > 0.9).sum())


def equal_themes(n_themes, n_rows, length):
    """Each row has one theme, of ten columns that no other has."""
    themes = np.kron(np.eye(n_themes), np.full(10, 0.1))
    return np.random.default_rng(0).multinomial(length, themes[np.arange(n_rows) % n_themes])


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"inference": "svi", "max_iter": 20}])
def test_rare_topics_survive_beside_a_dominant_one(settings):
    rng = np.random.default_rng(1)
    truth = rng.dirichlet(np.full(2000, 0.02), 11)
    X = rng.multinomial(60, truth[rng.choice(11, 3000, p=np.r_[40, np.ones(10)] / 50)])
    assert n_found(truth, DPFM(**settings).fit(X)) == 11


@pytest.mark.slow
def test_most_topics_of_zipf_sizes_are_found():
    rng = np.random.default_rng(1)
    truth, sizes = rng.dirichlet(np.full(2000, 0.02), 40), 1 / np.arange(1, 41)
    X = rng.multinomial(60, truth[rng.choice(40, 3000, p=sizes / sizes.sum())])
    assert n_found(truth, DPFM(40).fit(X)) >= 37


@pytest.mark.parametrize("inference", ["gibbs", pytest.param("svi", marks=pytest.mark.slow)])
@pytest.mark.parametrize("length", [200, 1000])
def test_topics_stay_apart_although_every_row_has_some_of_each(length, inference):
    rng = np.random.default_rng(length)
    truth = rng.dirichlet(np.full(300, 0.05), 6)
    X = rng.multinomial(length, rng.dirichlet(np.ones(6), 1000) @ truth)
    model = DPFM(inference=inference).fit(X)
    kept = model.components_[model.layers_[0].active]
    parts = np.linalg.lstsq(truth.T, kept.T, rcond=None)[0]  # of the true topics in the kept ones
    assert len(kept) == 6
    # Under a prior of few topics to a row, each would keep only about 0.85 of its own.
    assert parts.max(axis=0).mean() == pytest.approx(1, abs=0.07)


def test_the_noise_of_a_dominant_column_gets_no_topic():
    """Two of the four themes differ far less than that column varies."""
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(300, 0.3), 4)
    truth[3] = 0.75 * truth[2] + 0.25 * truth[3]
    themes = np.arange(1200) % 4
    X = np.c_[rng.multinomial(300, truth[themes]), rng.poisson(rng.gamma(2, 200, 1200))]
    model = DPFM(4, likelihood="poisson", merge_duplicates=False).fit(X)
    assert model.components_[:, -1].max() < 0.8  # it has 0.57 of all counts
    # With the two alike themes in one topic, the score would be 0.71 at best.
    assert adjusted_rand_score(themes, model.transform(X).argmax(axis=1)) > 0.75


def test_the_first_batch_of_a_stream_finds_the_topics():
    corpus = mixtures(600, 8, 500, 60)
    assert n_found(corpus.topics, DPFM(8).partial_fit(corpus.matrix)) == 8


@pytest.mark.slow
@pytest.mark.parametrize("other_rows", [False, True])
def test_a_start_from_a_model_keeps_the_topics_their_numbers_and_their_names(other_rows):
    corpus = mixtures(600, 12, 1000, 60)
    first = DPFM().fit(corpus.matrix[:300]).name_factors({3: "mine"})
    second = DPFM().fit(corpus.matrix[300:] if other_rows else corpus.matrix[:300], start=first)
    active = first.layers_[0].active
    assert_array_equal(second.layers_[0].active, active)
    assert np.diag(likenesses(first.components_[active], second.components_[active])).min() > 0.85
    assert n_found(corpus.topics, second) == 12
    assert second.get_feature_names_out()[3] == "mine"


def test_other_keywords_beside_a_start_are_refused():
    X = Counts(equal_themes(4, 200, 30), [f"w{at}" for at in range(40)])
    first = DPFM(6).fit(X)
    with pytest.raises(ValueError, match="same keywords"):
        DPFM(6, keywords={"wanted": ["w0", "w1"]}).fit(X, start=first)


@SHORT_FITS
@pytest.mark.slow
def test_topics_that_could_be_cut_in_many_ways_are_not_stable():
    """Thirty equal themes fit into eight topics in countless ways."""
    X = equal_themes(30, 900, 20)
    fresh = DPFM(8).fit(X)
    continued = DPFM(8).fit(X, start=DPFM(8, max_iter=100).fit(X))
    assert max(fresh.stability().median(), continued.stability().median()) < STABLE
    assert DPFM(30).fit(X).stability().min() > STABLE


@pytest.mark.parametrize("texts", [None, np.arange(200) // 10])
def test_a_pair_of_siblings_shares_no_row_and_no_text(texts):
    rows = Rows(csr_array(np.eye(200, dtype=np.int64)), np.arange(200), texts=texts)
    structure = structure_of(200, (4,), (0.1,), (0.0,))
    starter = ChainStarter(structure, rows, Needs(None, False, False), seed=0)
    used = [starter._start_of(chain, None, 1).sample.rows.matrix.sum(axis=0) for chain in range(4)]
    assert used[0].all() and used[1].sum() == 100
    assert_array_equal(used[1] + used[2], 1)
    assert 0 < used[1] @ used[3] < 100
    if texts is not None:
        assert set(np.bincount(texts, used[1])) == {0, 10}
