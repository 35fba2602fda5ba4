"""Phrases that are found in the texts."""

import numpy as np
import pytest

import dpfm

pytestmark = pytest.mark.filterwarnings("ignore:The limits", "ignore:.* unknown word")


def speeches():
    """Only the last few speak of al Qaida, and only one, but often, of a Yellow Submarine."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"word{at}" for at in rng.integers(50, size=60)) for _ in range(400)]
    for place in range(0, 400, 4):
        texts[place] += ". The United States of the future. Goodbye. Everyone"
    for place in range(394, 400):
        texts[place] += " and al Qaida"
    texts[0] += ", the Yellow Submarine" * 30
    return texts


def phrases_of(counts):
    return {name for name in counts.feature_names if " " in name}


def test_pairs_that_several_texts_have_are_found_anywhere_in_the_input():
    counts = dpfm.read(iter(speeches()), phrases="auto")
    assert phrases_of(counts) == {"united states", "al qaida"}
    assert "united" not in counts.feature_names


def test_a_saved_model_keeps_its_phrases_and_gains_none(tmp_path):
    for phrases, expected in ("auto", {"united states"}), (None, {"united", "states"}):
        counts = dpfm.read(speeches()[:100], phrases=phrases)
        dpfm.DPFM(2, max_iter=10, merge_duplicates=False).fit(counts).save(tmp_path / "model")
        new = dpfm.read(["United States"] * 9, like=dpfm.load(tmp_path / "model"), phrases="auto")
        assert set(new.feature_names[new.matrix.indices]) == expected


def test_pairs_of_characters_make_no_phrases():
    assert not phrases_of(dpfm.read(["中华人民共和国", "股票市场"] * 10, phrases="auto"))
