"""Counts in the estimators, and new data in a model's columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score, train_test_split

from dpfm import DPFM, Counts, DPFMClassifier, convert, load, read
from dpfm._tools.cli.flags import with_flag_names
from tests.corpora import SHORT_FITS
from tests.read.helpers import cells, read_noting, saved

SMALL = {"layers": (4, 2), "max_iter": 20}
TEXTS = ["Cats chase Dogs", "Banks lend money", "Dogs bite Cats", "money pays Banks"] * 5


def test_a_saved_model_reads_new_texts_as_it_read_its_own(tmp_path):
    counts = read(TEXTS, lowercase=False, stop_words=["bite"], token_pattern=r"\w+")
    DPFM(**SMALL).fit(counts).save(tmp_path / "m.dpfm")
    for model in (load(tmp_path / "m.dpfm"), pickle.loads(pickle.dumps(load(tmp_path / "m.dpfm")))):
        new, notes = read_noting(["Cats bite a owl a", "", "money"], like=model)
        assert list(new.feature_names) == list(counts.feature_names)
        assert cells(new) == {(0, "Cats"): 1, (2, "money"): 1}
        assert "2 unknown words ('a', 'owl'), so 3 of its 5 counts" in notes


def test_a_model_remembers_a_tables_columns(tmp_path):
    old = saved(tmp_path / "a.csv", "who,what,k,y\n1,Senna,2,u\n2,Aspirin,1,v\n")
    counts = read(old, row_column="who", item_column="what", count_column="k", label_column="y")
    model = DPFMClassifier(**SMALL).fit(counts)
    new = read(saved(tmp_path / "b.csv", "K;WHAT;who\n3;SENNA ;9\n"), like=model)
    assert (cells(new), new.labels) == ({("9", "Senna"): 3}, None)
    assert model.score(read(old, like=model)) == 1
    with pytest.raises(ValueError, match="no column 'k'"):
        read(saved(tmp_path / "b.csv", "what,who\nSenna,9\n"), like=model)


@SHORT_FITS
def test_estimators_match_columns_by_name(X):
    frame = pd.DataFrame(X.toarray()).add_prefix("w")
    model, shuffled = DPFM(**SMALL).fit(frame), frame.iloc[:, ::-1]
    assert_array_equal(model.transform(shuffled), model.transform(X))
    with pytest.warns(UserWarning, match=r"1 unknown column \('new'\)"):
        assert_array_equal(model.transform(shuffled.assign(new=1)), model.transform(X))
    with pytest.warns(UserWarning, match=r"lacks 1 column \('w3'\)"):
        assert_array_equal(
            model.transform(frame.drop(columns="w3")), model.transform(frame.assign(w3=0))
        )
    with pytest.raises(ValueError, match="No column of X is known"):
        model.transform(frame.add_prefix("other"))
    scores = [
        DPFM(**SMALL, evaluate_every=10).fit(frame, validation=rows).history_.validation_perplexity
        for rows in (frame, shuffled)
    ]
    assert scores[0].notna().any() and scores[0].equals(scores[1])


def test_unnamed_files_take_the_models_width_and_base(tmp_path):
    model = DPFM(**SMALL).fit(read(saved(tmp_path / "a.svm", "1 0:1 3:2\n")))
    assert read(saved(tmp_path / "b.svm", "1 1:5\n"), like=model).matrix.toarray().tolist() == [
        [0, 5, 0, 0]
    ]
    with pytest.raises(ValueError, match=r"line 1: .*the model's 4 columns"):
        read(saved(tmp_path / "b.svm", "1 4:5\n"), like=model)
    with pytest.raises(ValueError, match="no names to match words to"):
        read(["cats"], like=model)


def test_counts_can_be_split():
    frame = pd.DataFrame(
        {"id": list("abcdefghijklmnopqrst"), "text": TEXTS, "y": list("uv") * 10, "age": range(20)}
    )
    counts = read(frame, label_column="y")
    for part in train_test_split(counts, random_state=0):
        places = counts.row_names.get_indexer(part.row_names)
        assert_array_equal(part.matrix.toarray(), counts.matrix.toarray()[places])
        assert_array_equal(part.labels, counts.labels[places])
        assert_array_equal(part.metadata.age, places)
    assert counts[-1].shape == (1, counts.shape[1])
    assert list(counts[:, [1]].feature_names) == [counts.feature_names[1]]
    assert list(DPFM(**SMALL).fit(counts).shares(counts[::-1]).index) == list(frame.id[::-1])
    assert cross_val_score(DPFMClassifier(**SMALL), counts, counts.labels, cv=2).min() == 1
    with pytest.raises(ValueError, match="1 feature_names for 2 columns"):
        Counts(np.ones((2, 2)), ["a"])


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ("gene,a,b\nx,1,2\ny,0,3\n", {"transpose": True}),
        ("id,дуб\na,1\n".encode("cp1251"), {"encoding": "cp1251"}),
        ("1,2\n1,0\n", {"header": False, "row_column": False}),
        ("id:x:y\na:1:2\n", {"separator": ":"}),
        ("id;x;y\na;1.200;2\n", {"thousands": "."}),
        ('id,text\na,"owls\nb,wrens"\n', {"quoting": False}),
        ("id,x,y\na,1,2\nb,1,0\nsum,2,2\n", {"totals": False}),
        ("owls,wrens\nlarks,owls\n", {"format": "lines"}),
    ],
)
def test_a_model_keeps_every_option_that_was_set(tmp_path, contents, options):
    counts = read(path := saved(tmp_path / "a.csv", contents), **options)
    DPFM(**SMALL).fit(counts).save(tmp_path / "m.dpfm")
    convert(path, tmp_path / "shards", **options)
    for like in (load(tmp_path / "m.dpfm"), read(tmp_path / "shards")):
        for source in (path, counts, tmp_path / "shards"):
            assert cells(read(source, like=like)) == cells(counts)


def test_kept_options_yield_to_the_user_and_to_other_formats(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("owls", "wrens"):
            pd.DataFrame({"text": [name, "larks"]}).to_excel(book, sheet_name=name)
    first = read(tmp_path / "a.xlsx", sheet="wrens", format="xlsx")
    assert cells(read(tmp_path / "a.xlsx", like=first)) == cells(first)
    assert "'owls'" in read_noting(tmp_path / "a.xlsx", like=first, sheet="owls")[1]
    lines = read(saved(tmp_path / "a.txt", "larks\n"), format="lines")
    for like in (first, lines):
        assert len(read(saved(tmp_path / "b.csv", "text\nlarks\n"), like=like)) == 1


def test_what_was_recognised_is_recognised_afresh(tmp_path):
    first = read_noting(saved(tmp_path / "a.csv", "id;é;y\na;1;2\n".encode("cp1252")))[0]
    assert cells(read(saved(tmp_path / "b.csv", "id,y,é\na,2,1\n"), like=first)) == cells(first)


@pytest.mark.filterwarnings("ignore:The limits")
def test_a_vocabulary_outlives_the_limits(tmp_path):
    path = saved(tmp_path / "a.ldac", "2 0:1 2:5\n2 1:1 2:6\n")
    first = read(path, vocab=iter(["x", "y", "z"]), min_df=2)
    new = read_noting(saved(tmp_path / "b.ldac", "2 0:9 2:4\n"), like=first)[0]
    assert cells(new) == {(0, "z"): 4}


def test_the_first_releases_rules_still_find_its_columns():
    old = Counts(np.ones((1, 3)), ["i\u0307zmir", "izmir", "aujourd"])
    recipe = {"kind": "words", "stop_words": ["aujourd'hui", "hui"], "lowercase": True}
    old.__setstate__(vars(old) | {"_recipe": recipe})
    new = read(["İzmir İzmir izmir aujourd'hui"], like=old)
    assert new.matrix.toarray().tolist() == [[2, 1, 1]]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('Set format="lines", or header=False.', 'Set --format "lines", or --no-header.'),
        ("Set separator=. It has min_df=5, too", "Set --separator. It has --min-df 5, too"),
        ("format=csv/a.txt is empty.", None),
        ("There is no file in/header=True/sheet=1 or format=csv.", None),
        ("header=True.csv and min_df=5/a, line 2: 'sheet=' is no count", None),
    ],
)
def test_only_options_are_shown_as_flags(message, expected):
    assert with_flag_names(message) == (expected or message)
