import gzip

import numpy as np
import pandas as pd
import pytest

from dpfm import read
from tests.read.helpers import cells, read_noting, saved


def words(text, **options):
    return list(read([text], **options).feature_names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat doesn't chase 12 dogs_or B12!", ["b12", "cat", "chase", "dogs"]),
        ("The cat doesn\u2019t chase 12 dogs_or B12!", ["b12", "cat", "chase", "dogs"]),
        ("Cafe\u0301 CAFÉ \ufb01sh hy\u00adphen", ["café", "fish", "hyphen"]),
        ("\x1b[32mgreen\x1b[0m", ["green"]),
        ("हिन्दी भाषा", ["भाषा", "हिन्दी"]),
        ("مرحبا Привет", ["привет", "مرحبا"]),
        ("主题模型 model", ["model", "主题", "模型", "题模"]),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


def test_the_rules_can_be_changed(tmp_path):
    assert words("The Cat", stop_words="none", lowercase=False) == ["Cat", "The"]
    assert words("The cat sat", stop_words=["SAT"]) == ["cat", "the"]
    assert words("der Hund", stop_words=saved(tmp_path / "stop.txt", "Der\r\ndie\r\n")) == ["hund"]
    assert words("a-b 12", token_pattern=r"\S+") == ["12", "a-b"]
    assert words("cats dogs", vocab=["dogs", "owls", "Cats"]) == ["dogs", "owls", "Cats"]


def test_the_user_is_told_what_the_limits_drop():
    notes = read_noting(["owls owls larks", "owls", "wrens", ""], min_df=2)[1]
    assert "drop 2 of 3 words, with 40.0% of the tokens, and so empty 1 row." in notes
    assert "The commonest are 'larks', 'wrens'." in notes


@pytest.mark.filterwarnings("ignore:The limits")
def test_frequency_limits():
    texts = [f"common w{at % 4} {'lone' * (at == 0)} {'rare' * (at < 3)}" for at in range(100)]
    assert list(read(texts).feature_names) == ["common", "rare", "w0", "w1", "w2", "w3"]
    assert "common" not in read(texts, max_df=0.5).feature_names
    assert list(read(texts, min_df=0.1, max_df=1.0, max_features=2).feature_names) == [
        "common",
        "w0",
    ]
    assert list(read(texts, min_df=1, max_df=3).feature_names) == ["lone", "rare"]
    with pytest.raises(ValueError, match="min_df=90"):
        read(texts, min_df=90, max_df=0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_blank_lines_keep_their_places(tmp_path, encoding):
    text = "Cats, café\r\n\r\nDogs, cats\x0cpurr\r\n\r\n".encode(encoding)
    counts = read_noting(saved(tmp_path / "t.txt.gz", gzip.compress(text)))[0]
    assert counts.matrix.sum(axis=1).tolist() == [2, 0, 3]
    assert "café" in counts.feature_names


def test_a_folders_subfolders_are_labels(tmp_path):
    files = {
        "pets/10.txt": "cats",
        "pets/9.txt": "",
        "loose": "café".encode("latin-1"),
        "zoo/a/b.md": "owls".encode("utf-16"),
    }
    for name, text in (
        files | {".git/x": "hidden", "zoo/photo": b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\1\0"}
    ).items():
        saved(tmp_path / name, text)
    counts, notes = read_noting(tmp_path)
    assert list(counts.row_names) == ["loose", "pets/9.txt", "pets/10.txt", "zoo/a/b.md"]
    assert list(counts.labels) == [None, "pets", "pets", "zoo"]
    assert cells(counts) == {
        ("loose", "café"): 1,
        ("pets/10.txt", "cats"): 1,
        ("zoo/a/b.md", "owls"): 1,
    }
    assert "zoo/photo" in notes and "Latin-1" in notes


def test_a_folder_of_tables_is_not_taken_for_texts(tmp_path):
    saved(tmp_path / "orders.csv", "patient,drug\n")
    with pytest.raises(ValueError, match='format="texts"'):
        read(tmp_path)
    assert read(tmp_path, format="texts").shape == (1, 2)


def test_python_sources():
    assert cells(read(pd.Series([np.nan, "Cats"], ["a", "b"]))) == {("b", "cats"): 1}
    assert cells(read(text for text in ["", "Cats"])) == {(1, "cats"): 1}
    assert cells(read({"a": [], "b": ["The", "007", "The"]})) == {("b", "The"): 2, ("b", "007"): 1}
    corpus = [[], [(2, 3), (0, 1.0)]]
    assert cells(read(corpus, vocab={0: "x", 2: "z", 1: "y"})) == {(1, "z"): 3, (1, "x"): 1}
    assert read(corpus).shape == (2, 3)
    with pytest.raises(ValueError, match=r"Row 1 .*tf-idf"):
        read([[(0, 1)], [(0, 0.3)]])
    with pytest.raises(ValueError, match="Row 1 has a column outside 0 to 1"):
        read(corpus, vocab=["x", "y"])
    with pytest.raises(TypeError, match="no option 'text_col'"):
        read(["cats"], text_col="a")


def test_pairs_take_their_names_from_a_path(tmp_path):
    counts = read([[(0, 2)], [(1, 1)]], vocab=saved(tmp_path / "names.txt", "cat\ndog\n"))
    assert cells(counts) == {(0, "cat"): 2, (1, "dog"): 1}


@pytest.mark.parametrize(
    ("text", "stop_words", "expected"),
    [
        ("Jusqu\u2019alors, alors", ["jusqu'alors"], ["alors"]),
        ("İLE ile İzmir", ["İle"], ["izmir"]),
        ("\uff2f\uff37\uff2c hy\u00adphen wren", ["owl", "hyphen"], ["wren"]),
        ("为什么 模型", ["为什么"], ["模型"]),
        ("New York is new", ["new york", "is"], ["new"]),
    ],
)
def test_stop_words_are_cut_as_texts_are(text, stop_words, expected):
    assert words(text, stop_words=stop_words) == expected


def test_a_vocabulary_is_cut_as_texts_are():
    vocab = ["İzmir", "barn owl", "owl", "主题模", "Co\u00adop"]
    counts = read(["izmir's Barn-Owl, an owl. 主题模 coop"], vocab=vocab)
    assert counts.matrix.toarray().tolist() == [[1] * 5]


def test_entries_that_can_never_match_are_reported():
    notes = read_noting(["owls"], stop_words=["the", "42"], vocab=["owls", "c++", "the", "Owls"])[1]
    assert "4 listed words can never match" in notes and "'42', 'c++', 'the', 'Owls'" in notes
