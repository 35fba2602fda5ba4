"""Stems, phrases and stop lists, and how a model keeps them."""

import pytest

from dpfm import DPFM, load, read
from dpfm._read.words import as_columns
from tests.read.helpers import cells, read_noting, saved

pytest.importorskip("snowballstemmer")

TEXTS = ["Taxes, taxes and a tax on health care", "The Bill of Rights; taxing health. Care!"]
RULES = {"stemmer": "english", "phrases": ["health care", "bill of rights"]}


def test_a_stem_is_shown_by_its_commonest_spelling():
    assert cells(read(TEXTS, **RULES)) == {
        (0, "taxes"): 3,
        (0, "health care"): 1,
        (1, "bill of rights"): 1,
        (1, "taxes"): 1,
        (1, "health"): 1,
        (1, "care"): 1,
    }


def test_a_saved_model_finds_its_stems_and_phrases(tmp_path):
    DPFM((3, 2), max_iter=10).fit(read(TEXTS, **RULES)).save(tmp_path / "m.dpfm")
    model = load(tmp_path / "m.dpfm")
    new = read(["Taxed, taxed: bills of right, caring"], like=model)
    assert cells(new) == {(0, "taxes"): 2, (0, "bill of rights"): 1, (0, "care"): 1}
    assert cells(read([["taxed", "tax"]], like=model)) == {(0, "taxes"): 2}
    places = as_columns(["TAXING", "Health-Care", "the", "owl", "taxes", "taxes"], model._columns)
    names = [new.feature_names[at] if at >= 0 else None for at in places]
    assert names == ["taxes", "health care", None, None, "taxes", "taxes"]


def test_a_vocabulary_may_list_words_or_stems():
    counts = read(["agreed running runs"], stemmer="english", vocab=["agre", "runs"])
    assert counts.matrix.toarray().tolist() == [[1, 2]]


def test_the_longest_phrase_wins_and_idle_ones_are_reported(tmp_path):
    path = saved(tmp_path / "p.txt", "New York\n\nnew york times\nowls\n")
    counts, notes = read_noting(["The New York Times of New York"], phrases=path)
    assert list(counts.feature_names) == ["new york", "new york times"] and "'owls'" in notes
    with pytest.raises(ValueError, match="lists of tokens"):
        read([["new", "york"]], phrases=path)


def test_other_languages():
    counts = read(["Die Häuser und das Haus der Häuser"], stop_words="German", stemmer="german")
    assert cells(counts) == {(0, "häuser"): 3}
    with pytest.raises(FileNotFoundError, match="'german'"):
        read(TEXTS, stop_words="elvish")
    with pytest.raises(ValueError, match=r"stemmer must be .*'german'"):
        read(TEXTS, stemmer="elvish")
