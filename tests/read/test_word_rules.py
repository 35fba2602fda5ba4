"""Stems, phrases and stop lists, and how a model keeps them."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from dpfm import DPFM, Counts, load, read
from dpfm._model.recipe import Recipe
from dpfm._tools.read.words import find_columns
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
    places = find_columns(["TAXING", "Health-Care", "the", "owl", "taxes", "taxes"], model._columns)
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


def words(*texts, **options):
    return set(read_noting(texts, **options)[0].feature_names)


def test_phrases_that_differ_by_a_digit_or_a_letter_stay_apart():
    phrases = ["type 1 diabetes", "type 2 diabetes", "vitamin d"]
    texts = ["Type 1 diabetes", "type-2 diabetes, 3 x vitamin D or vitamin C"]
    assert words(*texts, phrases=phrases) == {*phrases, "vitamin"}
    with pytest.raises(ValueError, match="cut into the same words"):
        words(*texts, phrases=phrases, token_pattern="[a-z]+")


@pytest.mark.parametrize("accent", ["", " é"])
def test_a_number_may_start_a_word(accent):
    found = words(f"the 4th 401k, 5G and 2FA: 3.5mm, 1,000th, 12 or 3.14, 2019,owls{accent}")
    assert found == {"4th", "401k", "5g", "2fa", "3.5mm", "1,000th", "owls"}


@pytest.mark.parametrize(
    "markup",
    [
        *("&amp;", "&amp;amp;", "&#x27;", "&nbsp;", "<br>", "<BR />", "&lt;br&gt;"),
        *("<!-- hidden -->", '<a href="/x" class=big download>', "<style>p {color: red}</style>"),
        *("HTTPS://example.org/a1?b=cc", " www.example.org", " pic.example.com/a1b2"),
        *(" example.com", " example.de/vögel", " someone@example.net"),
    ],
)
def test_markup_is_not_words(markup):
    assert words(f"trains{markup} buses") == {"trains", "buses"}


def test_what_only_looks_like_markup_stays():
    found = words("dose<limit and cost>gain, caf&eacute; input/output, owls&copying")
    assert found == {"dose", "limit", "cost", "gain", "café", "input", "output", "owls", "copying"}


@pytest.mark.parametrize(
    ("language", "stopped", "kept"),
    [
        ("english", "the and of we", "top amount back bill fire system interest call"),
        ("german", "der die und nicht mit dass", "hund bank"),
        ("greek", "και το να της του την είναι με για που", "βιβλίο"),  # noqa: RUF001
        ("turkish", "şey şu nasıl bazı", "kitap"),  # noqa: RUF001
        ("romanian", "și în că să după", "carte"),
        ("hungarian", "ők őket előtt", "könyv"),
        ("spanish", "el del los", "empleo estado trabajo"),
        ("french", "la et les dont", "droite état"),
        ("italian", "il lo della", "lavoro"),
        ("chinese", "我们的猫 他们的狗 这里是", "猫 狗"),
    ],
)
def test_a_stop_list_holds_function_words_and_is_chosen_from_the_texts(language, stopped, kept):
    assert words(f"{stopped} {kept}", stop_words=language) == set(kept.split())
    counts, notes = read_noting([f"{stopped} {kept}"])
    assert set(counts.feature_names) == set(kept.split())
    assert (language.title() in notes) == (language != "english")


def test_a_few_foreign_words_are_not_a_language():
    assert words("die cast, die cut") == {"die", "cast", "cut"}
    assert "die" in words("die der das " + "owl " * 58)
    assert "die" not in words("die der das " + "owl " * 57)


def test_users_can_add_to_a_list(tmp_path):
    assert words("The owl said", extra_stop_words=["Said"]) == {"owl"}
    first = read(
        ["Der Hund sagt"], stop_words="german", extra_stop_words=saved(tmp_path / "s", "sagt")
    )
    (tmp_path / "s").unlink()
    assert cells(read(["sagt der Hund"], like=first)) == {(0, "hund"): 1}


def test_long_texts_keep_the_words_that_all_of_them_use():
    assert words(*["war tax " + "war " * 9, "war tax " + "tax " * 9] * 60) == {"war", "tax"}


def test_counts_of_an_earlier_release_keep_its_rules():
    names = ["amp", "br", "fa", "type diabetes", "们的", "的猫"]
    old = Counts(np.ones((1, 6)), names)
    recipe = Recipe("words", stop_words=("我们",), phrases=("type 1 diabetes",), word_rules=2)
    old.__setstate__(vars(old) | {"_recipe": recipe})
    new = read(["2FA &amp; <br> type 2 diabetes 我们的猫"], like=pickle.loads(pickle.dumps(old)))
    assert new.matrix.toarray().tolist() == [[1] * 6]


@pytest.mark.parametrize("name", ["v2/model.dpfm", "v3/model.dpfm"])
def test_a_model_of_an_earlier_release_keeps_its_rules(name):
    model, text = load(Path(__file__).parents[1] / "files" / name), ["2cat <dog> fur"]
    assert cells(read(text, like=model)) == {(0, "cat"): 1, (0, "dog"): 1, (0, "fur"): 1}
    assert words(*text) == {"2cat", "fur"}


def test_speeches_keep_their_subjects(data_folder):
    counts = read_noting(data_folder / "sotu" / "speeches.csv.gz")[0]
    assert {"war", "peace", "tax"} <= set(counts.feature_names)


def test_german_news_lose_their_function_words(data_folder):
    counts, notes = read_noting(data_folder / "gnad" / "articles.csv.gz")
    assert "German" in notes and not {"der", "und", "dass"} & set(counts.feature_names)
