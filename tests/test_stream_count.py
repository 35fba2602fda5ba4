"""The topics that `partial_fit` begins with, and the spares that later rows fill."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csr_array

from dpfm import DPFM, load
from dpfm._fit.survey.counting import count_first_part
from dpfm._fit.survey.samples import Survey
from dpfm._fit.survey.structure import structure_for
from dpfm._rows.counts import Counts
from dpfm._rows.sources import InMemory
from tests.corpora import LONE_ROWS, assert_same_model, cosines, mixtures, planted


def streamed(matrix, part_size, model=None):
    model = model or DPFM(random_state=0)
    for first in range(0, matrix.shape[0], part_size):
        model.partial_fit(matrix[first : first + part_size])
    return model


def shown_topics(model):
    return model.components_[model.layers_[0].active]


def first_count(matrix):
    survey = Survey(InMemory(Counts(matrix)), 1)
    return count_first_part(survey, structure_for(DPFM()._check(), survey, {}, False))


@pytest.mark.parametrize("part_size", [300, 3000])
def test_a_few_themes_are_not_cut_up_to_fill_the_layer(part_size):
    corpus = mixtures(3000, 6, 500, 80)
    topics = shown_topics(streamed(corpus.matrix, part_size))
    assert len(topics) == 6
    assert cosines(corpus.topics, topics).max(axis=1).min() > 0.98


def test_new_topics_beside_known_ones_are_not_cut_up():
    corpus = mixtures(2000, 6, 500, 80)
    known = pd.DataFrame(corpus.topics[:4], index=list("abcd"))
    topics = shown_topics(streamed(corpus.matrix, 1000, DPFM(fixed_topics=known)))
    assert len(topics) == 6
    assert cosines(corpus.topics[4:], topics[4:]).max(axis=1).min() > 0.98


def test_each_group_of_rows_goes_to_one_meta_topic():
    corpus = planted(3000)
    largest = streamed(corpus.matrix, 1000).shares(corpus.matrix, layer=1).to_numpy().argmax(axis=1)
    counts = [np.bincount(largest[corpus.row_groups == group]) for group in range(3)]
    assert len({of_group.argmax() for of_group in counts}) == 3
    assert all(of_group.max() > 0.9 * of_group.sum() for of_group in counts)


@LONE_ROWS
def test_a_later_theme_fills_a_spare_topic_also_after_saving(tmp_path):
    early, late = mixtures(3000, 6, 500, 80), mixtures(500, 1, 500, 80, seed=1)
    order = np.random.default_rng(0).permutation(2500)
    later_rows = csr_array(sparse.vstack([early.matrix[1000:], late.matrix]))[order]
    model = streamed(early.matrix[:1000], 1000)
    assert len(shown_topics(model)) == 6
    model.save(tmp_path / "model")
    loaded = streamed(later_rows, 500, load(tmp_path / "model"))
    assert_same_model(streamed(later_rows, 500, model), loaded, later_rows[:20])
    themes = np.vstack([early.topics, late.topics])
    assert cosines(themes, shown_topics(model)).max(axis=1).min() > 0.95


def test_a_count_that_the_rows_still_limit_is_not_taken():
    matrix = mixtures(8000, 60, 1000, 25).matrix
    assert first_count(matrix[:200]).n_kept is None  # these show no structure
    assert first_count(matrix[:1000]).n_kept is None  # and these about half of the topics
    assert first_count(matrix).n_kept == pytest.approx(60, rel=0.2)


def test_a_first_part_does_not_say_how_many_topics_the_corpus_has():
    assert streamed(mixtures(500, 6, 500, 80).matrix, 500).n_supported_topics_ is None
