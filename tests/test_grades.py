"""Stable, variable and weak topics."""

import copy
from dataclasses import replace

import numpy as np
import pytest

import dpfm
from dpfm import DPFM
from dpfm._tools.cli import main
from tests.corpora import LONE_ROWS, SHORT_FITS, with_filler

pytestmark = [SHORT_FITS, LONE_ROWS]


@pytest.fixture(scope="module")
def fitted():
    return DPFM((7, 3), merge_duplicates=False, verbose=False).fit(with_filler())


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def topics_of(model):
    return model.summary().set_index("topic")


def weak_topics(model):
    return sorted(topics_of(model).query("grade == 'weak'").index)


def test_the_topic_of_words_that_all_rows_have_is_weak(model):
    topics = topics_of(model)
    is_filler = topics.words.str.startswith("filler")
    assert is_filler.any() and (topics.grade == "weak").equals(is_filler)
    assert set(topics.grade[~is_filler]) == {"stable"}


@pytest.mark.parametrize(("n_topics", "length"), [(2, 8), (2, 2000), (10, 5), (10, 20_000)])
def test_real_topics_are_not_weak_in_rows_of_any_length(n_topics, length):
    """In the long rows, each column is in nearly every row, as many genes are."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(100, 0.1 if length < 10 else 5), n_topics)
    X = rng.multinomial(length, rng.dirichlet(np.full(n_topics, 0.05), 2000) @ topics)
    assert not weak_topics(DPFM(n_topics, likelihood="poisson").fit(X))


def test_the_tree_folds_weak_topics_unless_they_have_names(model):
    weak = weak_topics(model)
    assert f"topic {weak[0]}: filler" not in model.to_text() and "weak topic" in model.to_text()
    assert f"topic {weak[0]}: filler" in model.to_text(show_weak=True)
    assert model.to_dot().count("dotted") >= len(weak)
    model.name_factors({weak[0]: "glue"})
    assert '"glue"' in model.to_text()
    assert "glue" in set(model.drop_topics(weak=True).summary().name)


def test_a_topic_that_was_merged_is_not_dropped_for_being_weak(model):
    weak = weak_topics(model)[0]
    smallest_sound = topics_of(model).query("grade != 'weak'").index[-1]
    posterior = model.merge_topics([weak, smallest_sound])._posterior
    posterior.coherence[[weak, smallest_sound]] = 0
    assert len({weak, smallest_sound} & set(topics_of(model.drop_topics(weak=True)).index)) == 1


def test_a_saved_model_drops_its_weak_topics_in_one_step(model, tmp_path):
    model.save(path := tmp_path / "model")
    assert main(["edit", str(path), "--drop-weak"]) == 0
    assert list(dpfm.load(path)._posterior.dropped) == weak_topics(model)


def test_grades_last_through_further_rows(model):
    weak = weak_topics(model)
    assert weak_topics(model.update(with_filler(seed=1))) == weak
    assert weak_topics(model.partial_fit(with_filler(seed=2))) == weak


def test_one_chain_tells_only_which_topics_are_weak():
    topics = topics_of(DPFM(7, max_iter=30, merge_duplicates=False).fit(with_filler()))
    assert (topics.grade == "weak").any() and topics.grade[topics.grade != "weak"].isna().all()


def test_a_model_without_coherences_says_that_it_cannot_drop_weak_topics(model):
    model._take_edits(replace(model._posterior, coherence=None))
    assert not weak_topics(model)
    with pytest.raises(ValueError, match="cannot tell which topics are weak"):
        model.drop_topics(weak=True)
