"""Labels, kinds, keywords and lists of words, as people save them."""

import numpy as np
import pandas as pd
import pytest

from dpfm import read
from dpfm._rows.keywords import keyword_columns
from dpfm._tools.read.keywords import read_keywords
from tests.read.helpers import read_noting, saved

TEXTS = pd.Series(["owls", "wrens", "larks", "owls"], pd.Index(list("wxyz"), name="id"))
LABELS = ["b", None, "a, c", "b"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "b\n\na, c\nb\n"),
        ("l.txt", "b\r\nNA\r\na, c\r\nb\r\n\r\n\r\n"),
        ("l.csv", 'b\n""\n"a, c"\nb\n'),
        ("l.csv", 'label\nb\n""\n"a, c"\nb\n'),
        ("l.csv", 'arm\n\nb\n\n#N/A\n\n"a, c"\n\nb\n'),
        ("l.csv", ',b\n""\n,"a, c"\n,b\n'),
        ("l.csv", 'b,\nNA,\n"a, c",\nb,\n'),
        ("l.csv", ',arm\n0,b\n1,\n2,"a, c"\n3,b\n'),
        ("l.csv", '0,b\n1,\n2,"a, c"\n3,b\n'),
        ("l.csv", '"","x"\n"1","b"\n"2",NA\n"3","a, c"\n"4","b"\n'),
        ("l.csv", "arm;ID\nb;z\na, c;y\n;\n;x\nb;w\n"),
        ("l.tsv", "z\tb\ny\ta, c\nx\t\nw\tb\n"),
        ("l.csv", "note;Label;doc\n1;b;z\n1;a, c;y\n1;;x\n1;b;w\n"),
        ("l.json", '["b", null, "a, c", "b"]'),
    ],
)
def test_a_file_of_labels(tmp_path, name, text):
    assert list(read_noting(TEXTS, labels=saved(tmp_path / name, text))[0].labels) == LABELS


@pytest.mark.parametrize("has_header", [False, True])
def test_labels_in_a_workbook(tmp_path, has_header):
    pd.Series(LABELS, name="label").to_excel(tmp_path / "l.xlsx", index=False, header=has_header)
    assert list(read(TEXTS, labels=tmp_path / "l.xlsx").labels) == LABELS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label\na\nb\na\n", "It has 3 values"),
        ("arm\n1\n2\n1\n", "It has 3 values"),
        ("a\nb\na\nb\na\n", "It has 5 values"),
        ("arm\na\nb\na\n\n", "may or may not have a header"),
        ("0,5\n1,5\n0,5\n2,5\n", 'Call one of them "label"'),
        ("id,arm,ward\nw,a,b\nx,a,b\ny,a,b\nz,a,b\n", 'Call one of them "label"'),
    ],
)
def test_labels_are_never_shifted(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(TEXTS, labels=saved(tmp_path / "l.csv", text))


def test_spellings_of_a_class_are_one():
    counts = read_noting(TEXTS, labels=["1", "1.0", "New  York", "new york"])[0]
    assert len(set(counts.labels)) == 2


def test_lists_of_columns_may_have_a_header_and_quotes(tmp_path):
    vocab = saved(tmp_path / "v.csv", '"","term"\n"1","owl"\n"2","a, b"\n')
    counts = read(np.eye(2), vocab=vocab, groups=saved(tmp_path / "g.csv", 'kind\n"x"\n"y"\n'))
    assert (list(counts.feature_names), list(counts.feature_groups)) == (
        ["owl", "a, b"],
        ["x", "y"],
    )


@pytest.mark.parametrize(
    "text",
    [
        "topic,words\nmoney,tax,budget,debt\ncare,nurse\n",
        "topic,word1,word2,word3\nmoney,tax,budget,debt\ncare,nurse,NA,#N/A\n",
        "topic,word\nmoney,tax,budget,debt\ncare,nurse\n",
        "Our codebook;;;\n\nTopic;Keywords;;\nmoney;tax;budget;debt\n;;;\ncare;nurse;;\n",
        "topic,word 1,word 2,word 3,note\nmoney,tax,budget,debt,x\ncare,nurse,,,y\n",
        'topic\twords\nmoney\t"tax\nbudget; debt"\ntopic\twords\ncare\tnurse\n',
    ],
)
def test_a_codebook_may_have_its_keywords_across_a_line(tmp_path, text):
    found = read_keywords(saved(tmp_path / "k.csv", text))
    assert found == {"money": ["tax", "budget", "debt"], "care": ["nurse"]}


def test_keywords_that_run_into_another_column_are_refused(tmp_path):
    with pytest.raises(ValueError, match="too many fields"):
        read_keywords(saved(tmp_path / "k.csv", "words,topic\ntax,budget,money\n"))


def test_wildcards():
    counts = read([["tax", "Taxes", "syntax", "tax cut", "women", "woman", "a*1", "a*12"]])
    codebook = [("a", ["TAX*"]), ("b", ["*tax", "wom?n"]), ("c", ["a*1", "owl*"])]
    with pytest.warns(UserWarning, match=r"1 keyword: 'owl\*'"):
        columns = keyword_columns(codebook, counts._columns)
    found = [set(counts.feature_names[places]) for places in columns.values()]
    assert found == [{"tax", "Taxes"}, {"tax", "syntax", "women", "woman"}, {"a*1"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.txt", " | Some common words\nthe | article\nwe | subject\n"),
        ("s.txt", "# common words\nthe  # article\n\nwe\n// subject\n"),
        ("s.txt", "the we"),
        ("s.txt", '"the", "we"'),
        ("s.txt", "the\nwe\nrare subject\n"),
        ("s.csv", 'word,lexicon\n"the",common\n"we",common\n'),
    ],
)
def test_a_stop_list_stops_only_what_it_lists(tmp_path, name, text):
    counts = read(
        ["We word the common article, the subject"], stop_words=saved(tmp_path / name, text)
    )
    assert list(counts.feature_names) == ["article", "common", "subject", "word"]


def test_a_table_of_batches_goes_by_its_own_column(tmp_path):
    text = "id,type,batch\nw,a,p\nx,a,q\ny,b,p\nz,b,q\n"
    counts = read(TEXTS, labels=(path := saved(tmp_path / "t.csv", text)), batches=path)
    assert (list(counts.labels), list(counts.metadata.batch)) == ([*"aabb"], [*"pqpq"])
    with pytest.raises(ValueError, match='Call one of them "batch"'):
        read(TEXTS, batches=saved(path, text.replace("batch", "donor")))


@pytest.mark.parametrize("name", ["s.txt", "s.csv"])
def test_a_list_of_blank_lines_lists_nothing(tmp_path, name):
    assert read(["the owl"], stop_words=saved(tmp_path / name, "\n\n")).shape == (1, 2)
