"""Long texts cut into passages, which go on belonging together."""

import numpy as np
import pandas as pd
import pytest

import dpfm
from dpfm._decision import tuning
from dpfm._rows.label_block import class_block, encode_labels, with_some_withheld
from dpfm._tools.cli import main
from dpfm._tools.read.passages import cut_passages
from tests.corpora import SHORT_FITS

QUICK = {"layers": 4, "max_iter": 40, "n_jobs": 1}


def sentence(rng, stem, n_words=10):
    return " ".join(f"{stem}{at}" for at in rng.integers(12, size=n_words)).capitalize() + "."


@pytest.fixture(scope="module")
def table():
    """Each text has its own mix of two themes, which its side says nothing of."""
    rng = np.random.default_rng(0)
    texts = [
        " ".join(sentence(rng, "sea" if rng.random() < share else "tax") for _ in range(16))
        for share in rng.beta(0.4, 0.4, 40)
    ]
    names, sides = [f"speech{at}" for at in range(40)], ["left", "right"] * 20
    return pd.DataFrame({"name": names, "side": sides, "text": texts})


@pytest.fixture(scope="module")
def counts(table):
    return dpfm.read(table, row_column="name", passages=20)


@pytest.fixture(scope="module")
def model(counts):
    return dpfm.DPFM(**QUICK).fit(counts)


def test_cuts_fall_at_the_ends_of_sentences_and_lose_nothing():
    rng = np.random.default_rng(0)
    parts = (f"Mr. J. {sentence(rng, 'word', size)}" for size in rng.integers(3, 20, 200))
    passages = cut_passages(text := " ".join(parts), 60)
    assert "".join(passages) == text
    assert all(own.startswith("Mr. J. ") for own in passages)
    assert max(abs(len(own.split()) - 60) for own in passages) <= 22  # the longest sentence


@pytest.mark.parametrize(
    ("text", "n_parts"),
    [("", 1), ("A short one.", 1), ("word " * 100, 5), ("今日は良い天気です。" * 20, 5)],
)
def test_texts_without_sentences_or_spaces(text, n_parts):
    passages = cut_passages(text, 20)
    assert ("".join(passages), len(passages)) == (text, n_parts)


def test_passages_keep_what_is_known_of_their_texts(table):
    options = {"row_column": "name", "labels": table.side.tolist(), "min_df": 1}
    whole, cut = (dpfm.read(table, passages=own, keep_text=True, **options) for own in (0, 20))
    assert cut.row_names.tolist() == table.name.repeat(8).tolist()
    assert cut.labels.tolist() == cut.metadata.side.tolist() == table.side.repeat(8).tolist()
    assert cut.metadata.passage_number.tolist() == list(range(8)) * 40
    assert "".join(cut.metadata.text[8:16]) == table.text[1]
    assert (cut.matrix.toarray().reshape(40, 8, -1).sum(axis=1) == whole.matrix.toarray()).all()


def test_a_model_cuts_new_texts_alike(model, table, tmp_path):
    model.save(tmp_path / "model")
    loaded = dpfm.load(tmp_path / "model")
    assert dpfm.read(table.text[:2].tolist(), like=loaded).row_names.tolist() == [0] * 8 + [1] * 8
    assert len(dpfm.read(table, like=loaded, passages=0)) == 40


def test_shares_by_text_weigh_passages_by_length(model):
    new = dpfm.read({"a": "Sea1 " * 23 + "sea2. " + "Tax1 " * 16, "b": ""}, like=model)
    lengths, each = new.matrix.sum(axis=1), model.shares(new[:2])
    with pytest.warns(UserWarning, match="1 row is empty"):
        found = model.shares(new, by_text=True)
    assert (lengths.tolist(), found.index.tolist()) == ([24, 16, 0], ["a", "b"])
    assert np.allclose(found.loc["a"], lengths[:2] @ each / 40)
    assert np.allclose(found.sum(axis=1), 1)


def test_effects_cluster_by_text(model, counts, table, tmp_path):
    pytest.importorskip("formulaic")
    found = model.effects(counts, "side")
    assert found.equals(model.effects(counts, "side", cluster=counts.row_names.to_numpy()))
    apart = model.effects(counts, "side", cluster=np.arange(len(counts)))
    assert (found.std_error > apart.std_error).all()
    assert found.equals(model.effects(counts, "side", table[["name", "side"]][::-1]))
    dpfm.convert(table, tmp_path / "shards", row_column="name", passages=20, shard_size=700)
    assert np.allclose(model.effects(tmp_path / "shards", "side").std_error, found.std_error)


@SHORT_FITS
def test_a_texts_favourite_words_are_not_structure():
    rng = np.random.default_rng(0)
    words = np.array([f"word{at}" for at in range(200)])
    texts = [" ".join(rng.choice(rng.choice(words, 15), 120)) for _ in range(40)]
    counts = dpfm.read(texts, passages=10, min_df=1)
    assert dpfm.DPFM(**QUICK).fit(counts).n_supported_topics_ == 1
    assert dpfm.DPFM(**QUICK).fit(counts.matrix).n_supported_topics_ > 1


def test_a_classifier_is_tested_on_whole_texts(counts, monkeypatch):
    seen, original = [], tuning._tune
    monkeypatch.setattr(tuning, "_tune", lambda *given: seen.append(given[0]) or original(*given))
    dpfm.DPFMClassifier(**QUICK).fit(counts, counts.metadata.side.to_numpy())
    assert len(seen[0].folds) == 5
    assert all(set(np.bincount(fold // 8)) == {0, 8} for fold in seen[0].folds)
    texts = np.arange(200).repeat(3)
    labels = encode_labels(texts < 80, texts[texts < 80] % 2, class_block([0, 1], "exact", 1, 0))
    withheld = with_some_withheld(labels, texts).withheld
    assert set(np.bincount(texts[withheld])) == {0, 3}


def test_long_texts_get_a_suggestion():
    with pytest.warns(UserWarning, match="Try passages=150"):
        dpfm.read(["long text " * 1500] * 2)
    assert len(dpfm.read(["long text " * 1500] * 2, passages=0)) == 2


@pytest.mark.parametrize(
    ("source", "size", "message"),
    [
        (["a text"], True, "passages must be"),
        (["a text"], 1, "5 words or more"),
        ([["some", "tokens"]], 50, "row 1 is not one"),
        (np.eye(3), 50, "does not apply to a matrix"),
        (pd.DataFrame({"text": ["a text"], "passage_of": ["x"]}), 50, "Rename it"),
    ],
)
def test_mistakes(source, size, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dpfm.read(source, passages=size)


def test_from_a_shell(model, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    table.to_csv("new.csv", index=False)
    command = ["transform", "model", "new.csv", "--metadata-columns", "side", "-o"]
    assert main([*command, "passages.csv"]) == main([*command, "texts.csv", "--by-text"]) == 0
    assert pd.read_csv("passages.csv").passage_number.tolist() == list(range(8)) * 40
    assert pd.read_csv("texts.csv")[["name", "side"]].equals(table[["name", "side"]])


@SHORT_FITS
def test_passages_take_their_texts_batches():
    rng = np.random.default_rng(0)
    words = np.array([f"{a}{b}x" for a in "abcdef" for b in "abcdefgh"]).reshape(6, 8)
    # Each batch uses the other's words a little. Words of one batch alone could be a topic too.
    houses = [[*np.tile(words[4 + batch], 6), *words[5 - batch]] for batch in range(2)]
    themes = [(words[rng.integers(4)], houses[at % 2]) for at in range(40) for _ in range(6)]
    sentences = [
        " ".join([*rng.choice(theme, 16), *rng.choice(house, 4)]) + "." for theme, house in themes
    ]
    texts = [" ".join(sentences[6 * at : 6 * at + 6]).upper() for at in range(40)]
    counts = dpfm.read(texts, passages=20, batches=["even", "odd"] * 20)
    model = dpfm.DPFM(8, max_iter=40).fit(counts)
    assert model.n_supported_topics_ == 4
    leaders = model.batch_features(8).groupby("batch").feature.agg(set)
    assert (leaders.even, leaders.odd) == (set(words[4]), set(words[5]))


def test_a_fit_is_resumed_saved_and_updated_in_passages(table, counts, model, tmp_path):
    path = tmp_path / "run.ckpt"
    dpfm.DPFM(**QUICK).fit(counts, checkpoint=path, callback=lambda own, _: own.n_iter_ == 3)
    dpfm.DPFM(**QUICK).fit(counts, checkpoint=path, resume=True).save(tmp_path / "model")
    loaded = dpfm.load(tmp_path / "model").set_params(verbose=False)
    np.testing.assert_array_equal(loaded.transform(counts), model.transform(counts))
    assert loaded.update(table).added_ == {"rows": len(counts), "columns": 0, "topics": []}
