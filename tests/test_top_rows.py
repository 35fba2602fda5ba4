"""A topic's typical rows, and their quotes."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dpfm
from dpfm._tools.cli import main
from dpfm._tools.show.quotes import LENGTH, find_words, quote

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
BIRDS, BOATS = "owls wrens larks rooks swifts terns", "keels masts sails oars hulls decks"
FILLER = "And so it was that they had been there. "


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(own.split(), 20)) for own in [BIRDS, BOATS] * 20]
    model = dpfm.DPFM((2, 1), max_iter=40).fit(dpfm.read(texts, stop_words="english"))
    birds = int(model.transform(dpfm.read([BIRDS], like=model)).argmax())
    return model.name_factors({birds: "birds", 1 - birds: "boats"})


def quoted(text, words, **options):
    columns = dpfm.read([text], **options)._columns
    assert {*words} <= {*columns.names}
    text, spans = quote(*find_words(columns, {0: text})[0], 1.0 * np.isin(columns.names, words))
    return text, [text[start:end] for start, end in spans]


def test_length_alone_wins_nothing(fitted):
    texts = {
        "tiny": "owls",
        "empty": "",
        "huge": f"{BIRDS} {BOATS} " * 50,
        "typical": f"{BIRDS} " * 3 + "oars",
        "copy": f"{BIRDS} " * 3 + "oars",
        "other": f"{BOATS} " * 3,
    }
    X = dpfm.read(texts, like=fitted)
    best = fitted.top_rows(X, "birds", n=9)
    assert best.row.tolist()[:1] == ["typical"] and {*best.row} == {*texts} - {"empty", "copy"}
    assert best.share.tolist() == fitted.shares(X).birds[best.row].tolist()
    assert (best.position[0], best.tokens[0]) == (3, 19)
    assert {*best.words[0][:6]} == {*BIRDS.split()} and "quote" not in best


def test_each_topic_gets_its_own_stretch(fitted):
    text = f"{FILLER * 3}Keels, masts and oars! {FILLER * 80}Then OWLS met wrens. {FILLER * 8}"
    best = fitted.top_rows(dpfm.read([text], like=fitted, keep_text=True), ["birds", "boats"])
    assert best.words.tolist() == [["OWLS", "wrens"], ["Keels", "masts", "oars"]]
    assert best.quote[0].startswith("Then OWLS") and best.quote[1].startswith("Keels")


def test_several_words_beat_one_repeated():
    text = f"{'Owls, ' * 30}. {FILLER * 9}Wrens and larks. {FILLER * 9}"
    assert quoted(text, ["owls", "wrens", "larks"])[1] == ["Wrens", "larks"]


def test_a_long_sentence_is_cut_between_words():
    text, words = quoted(f"{'before ' * 60}owls {'after ' * 60}", ["owls"], stop_words="none")
    assert text.startswith("…owls after") and text.endswith(" after…") and words == ["owls"]


@pytest.mark.parametrize(
    ("text", "word", "options", "expected"),
    [
        ("Taxes, taxes, taxis; TAXING", "taxes", {"stemmer": "english"}, "Taxes|taxes|TAXING"),
        ("In York, New\n York, new. York", "new york", {"phrases": ["new york"]}, "New York"),
        ("a bush, Bush", "Bush", {"lowercase": False}, "Bush"),
        ("owls or #Owls", "#owls", {"token_pattern": r"#\w+"}, "#Owls"),
        ("İİ Straße Gro\u0308ße, Grö\xadße", "größe", {}, "Gro\u0308ße|Grö\xadße"),
        ("ﬁne ﬁsh, selfish", "fish", {}, "ﬁsh"),
        ("<a href='cafés'>Caf&eacute;s</a> http://a.org/cafés", "cafés", {}, "Cafés"),
        ("我们的主题模型", "主题", {}, "主题"),
    ],
)
def test_words_are_found_by_the_models_rules(text, word, options, expected):
    if "stemmer" in options:
        pytest.importorskip("snowballstemmer")
    assert quoted(text, [word], stop_words="none", **options)[1] == expected.split("|")


@given(st.lists(st.text(max_size=9) | st.sampled_from([". A", "主题模型", "x" * 300]), max_size=60))
def test_any_text_gives_a_short_quote_with_ordered_spans(parts):
    columns = dpfm.read([text := " ".join(["owls", *parts])], stop_words="none")._columns
    text, spans = quote(*find_words(columns, {0: text})[0], np.ones(columns.size))
    assert len(text) <= LENGTH + 2 and (np.diff([0, *np.ravel(spans), len(text)]) >= 0).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"topic": "cars"}, "named 'cars'"), ({"topic": 2}, "0 to 1"), ({"n": 0}, "n must")],
)
def test_faults(fitted, options, cause):
    with pytest.raises(ValueError, match=cause):
        fitted.top_rows(np.ones((1, 12)), **options)


def test_the_command(fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fitted.save("m.dpfm")
    pd.DataFrame({"text": ["=Owls\x07 and wrens", "The oars"]}).to_csv("t.csv", index=False)

    def run(flags):
        assert main(f"rows m.dpfm t.csv -n 1 {flags}".split()) == 0
        return capsys.readouterr().out

    assert "=**Owls**\\x07 and **wrens**" in run("") and "The **oars**" in run("")
    assert "oars" not in run("--topic birds").split("\n", 1)[1]
    assert json.loads(run("--topic boats --json"))[0]["spans"] == [[4, 8]]
    assert run("--layer 1").startswith("meta-topic 0")
    run("--topic birds -o rows.csv")
    assert pd.read_csv("rows.csv").quote[0].startswith("'=Owls")
