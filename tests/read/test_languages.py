"""Texts in several languages, and as pages and printed matter have them."""

from dataclasses import replace
from itertools import permutations

import pandas as pd
import pytest

from dpfm import read
from tests.read.helpers import read_noting

FRAMES = {
    "english": "The {} and the {} are not in the plan, but they have been with us for a year.",
    "german": "Der {} und die {} sind nicht mit dem Plan von uns.",
    "spanish": "El {} y la {} no son del plan, pero están con nosotros.",
    "portuguese": "O {} e a {} não são do plano, mas estão com você também.",
}
MARKS = {"english": "the", "german": "und", "spanish": "pero", "portuguese": "não"}
NOUNS = list(permutations(["harbour", "bridge", "tunnel", "market", "castle"], 2))


def texts_in(**numbers):
    return [
        FRAMES[language].format(*NOUNS[row % len(NOUNS)])
        for language, n_texts in numbers.items()
        for row in range(n_texts)
    ]


@pytest.mark.parametrize(
    "numbers",
    [
        {"english": 40, "german": 20},
        {"english": 950, "german": 50},
        {"german": 500, "spanish": 100, "english": 100},
        {"spanish": 60, "portuguese": 40},
        {"spanish": 60},
    ],
)
def test_each_language_loses_its_function_words(numbers):
    counts, said = read_noting(iter(texts_in(**numbers)))
    assert "harbour" in counts.feature_names
    assert not set(MARKS.values()) & set(counts.feature_names)
    assert {language for language in FRAMES if language.title() in said} == set(numbers)


@pytest.mark.parametrize("named", [["english", "German"], "english,german", "german+english"])
def test_several_languages_can_be_named(named):
    words = set(read(texts_in(english=9, german=9, spanish=9), stop_words=named).feature_names)
    assert words & set(MARKS.values()) == {"pero"}


def test_languages_beside_words_are_refused_unless_they_are_a_few_of_a_list():
    with pytest.raises(ValueError, match="languages, and 'germen'"):
        read(["English owls"], stop_words=["english", "germen"])
    counts = read(["the English owls"], stop_words=["english", "and", "of"])
    assert list(counts.feature_names) == ["owls", "the"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("govern-\nment", ["government"]),
        ("GOVERN- \r\n  MENT", ["government"]),
        ("Regie\u00ad\nrung", ["regierung"]),
        ("govern-<br>\nment", ["government"]),
        ("Anglo-\nSaxon", ["anglo", "saxon"]),
        ("owls -\nwrens", ["owls", "wrens"]),
        ("covid-\n19th", ["19th", "covid"]),
    ],
)
def test_a_word_that_is_broken_at_a_lines_end_is_one(text, words):
    assert list(read([text]).feature_names) == words


def test_passages_have_the_words_of_their_text():
    rules = " ".join(f".box{number} {{ margin: auto; color: black }}" for number in range(60))
    page = f"<html><style>{rules}</style><body><p>Owls nest in oaks.</p> "
    page += "har-\nbour " * 99
    whole, passages = read([page]), read([page], passages=7, min_df=1)
    assert list(passages.feature_names) == list(whole.feature_names)
    assert list(passages.matrix.sum(axis=0)) == list(whole.matrix.sum(axis=0))
    assert "margin" not in whole.feature_names


def test_an_earlier_model_goes_on_with_broken_words():
    earlier = read(["govern ment government"])
    earlier._recipe = replace(earlier._recipe, word_rules=earlier._recipe.word_rules[:5])
    assert read(["govern-\nment"], like=earlier).matrix.toarray().tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("text", ["Owls and wrens nest by the old river.", "Owls nest."])
def test_a_column_called_text_goes_before_wordy_ids(text):
    ids = [f"{year} the annual speech to both houses" for year in range(1980, 1990)]
    assert "owls" in read(pd.DataFrame({"id": ids, "text": text, "year": 1980})).feature_names
