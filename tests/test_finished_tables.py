"""The table of topics, each row's largest topic, and names in the place of numbers."""

import copy

import numpy as np
import pandas as pd
import pytest

import dpfm
from dpfm import DPFM
from dpfm._evaluate.largest import leaders
from dpfm._tools.cli import main
from tests.corpora import SHORT_FITS, terms_of_office

pytestmark = SHORT_FITS


@pytest.fixture(scope="module")
def X():
    return terms_of_office()


@pytest.fixture(scope="module")
def fitted(X):
    return DPFM((3, 2)).fit(X)


@pytest.fixture
def model(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return copy.copy(fitted)


def test_the_summary_agrees_with_the_rows(model, X):
    table = model.name_factors({1: "second"}).summary(X).set_index("topic")
    assert table.share.is_monotonic_decreasing and table.name[1] == "second"
    assert table.rows.to_dict() == model.largest_topics(X).topic.value_counts().to_dict()
    assert table.rows.sum() == len(X)
    for line in table.itertuples():
        assert line.quote.strip("… ")[:3] == line.words[:3] or "levy" in line.words + line.quote
    assert list(model.summary().columns.drop(table.columns, errors="ignore")) == ["topic"]


def test_nothing_leads_in_a_tie_or_among_small_shares():
    shares = np.array([[0.2, 0.8, 0], [0.49, 0.5, 0.01], [0.09, 0.01, 0], [0, 0, 0]])
    assert leaders(shares).tolist() == [1, -1, -1, -1]
    assert leaders(np.ones((1, 1))).tolist() == [0]


def test_a_shell_gives_the_largest_topic_beside_the_users_ids(model, X, capsys):
    farms = model.summary().query("words.str.contains('farm')").topic.item()
    model.name_factors({farms: "farms"}).save("model")
    new = {"id": ["007", "008"], "text": ["farm1 farm2 farm3 farm4", "the"]}
    pd.DataFrame(new).to_csv("new.csv", index=False)
    command = "transform model new.csv --row-column id --values largest -o out.csv"
    assert main(command.split()) == 0
    table = pd.read_csv("out.csv", dtype=str).fillna("")
    assert table.to_numpy()[:, :3].tolist() == [["007", str(farms), "farms"], ["008", "", ""]]
    X.metadata.to_csv("posts.csv", index=False)
    assert main(["summary", "model", "posts.csv", "--quotes", "-o", "topics.csv"]) == 0
    assert pd.read_csv("topics.csv").quote.notna().all()


def test_a_name_stands_for_its_topic_everywhere(model, X):
    model.name_factors({0: "first", 1: "second"})
    by_name = model.fold_changes(X, "first", against="second")
    assert by_name.equals(model.fold_changes(X, 0, against=1))
    assert model.feature_intervals("first").equals(model.feature_intervals(0))
    assert model.name_factors({"first": "new"}).shares(X[:1]).columns[0] == "new"


def test_a_name_that_is_a_number_goes_before_that_number(model, X, capsys):
    model.name_factors({0: "1", 1: "2", 2: "3"}).save("model")
    assert main(["edit", "model", "--drop", "2"]) == 0
    assert "dropped: 2\n" in capsys.readouterr().out
    assert main(["name", "model", "1=one"]) == 0
    assert list(dpfm.load("model").shares(X[:1])) == ["one", "3"]
    with pytest.raises(ValueError, match="No topic is named '0'"):
        model.drop_topics(["0"])


@pytest.mark.parametrize("options", [{}, {"max_features": 20}, {"vocab": ["tax1", "farm1"]}])
def test_the_training_texts_draw_no_warning_of_unknown_words(X, options):
    texts = [*X.metadata.text[:100], "farm1 aardvark"]
    with pytest.warns(UserWarning, match="drop|unknown"):
        counts = dpfm.read(texts, **options)
    dpfm.read(texts, like=counts)
    with pytest.warns(UserWarning, match="unknown word"):
        dpfm.read([*texts, "zebra"], like=counts)
