"""Applying a report's marks, and `dpfm edit`."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

from dpfm import DPFM, load
from dpfm._evaluate.edit_file import fingerprint
from dpfm._tools.cli import main
from tests.corpora import SHORT_FITS

pytestmark = SHORT_FITS


@pytest.fixture(scope="module")
def fitted(X):
    return DPFM((6, 2), max_iter=20, n_draws=2, merge_duplicates=False).fit(X)


@pytest.fixture
def own(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.save("m.dpfm")
    return deepcopy(fitted)


def write(model, **marks):
    Path("e.json").write_text(json.dumps({"model": fingerprint(model._posterior)} | marks))
    return "e.json"


def test_a_file_and_flags(own, X, capsys):
    write(own, merge=[[3, 1]], drop=[5], names=[{"3": "cars"}, {"0": "all"}])
    before = Path("m.dpfm").read_bytes()
    assert main(["edit", "m.dpfm", "e.json", "--merge", "cars", "0", "-o", "new.dpfm"]) == 0
    said = "model: new.dpfm\nmerged: 0 into 3,1 into 3\ndropped: 5\nnamed: 2\ntopics: 3\n"
    assert capsys.readouterr().out == said and Path("m.dpfm").read_bytes() == before
    own.merge_topics([3, 1, 0], "cars").drop_topics([5]).name_factors({0: "all"}, 1)
    for layer in (0, 1):
        assert load("new.dpfm").shares(X, layer).equals(own.shares(X, layer))
    assert main(["edit", "new.dpfm", "--restore", "5"]) == 0
    assert "restored: 5" in capsys.readouterr().out and "topic5" in load("new.dpfm").shares(X)


def test_a_file_outlives_names_but_not_other_topics(own, X):
    path = write(own, drop=[0], names=[{"1": "cars"}])
    refit = DPFM(**own.get_params() | {"random_state": 1}).fit(X)
    for other in (refit, load("m.dpfm").merge_topics([2, 3])):
        with pytest.raises(ValueError, match="made for other topics"):
            other.apply_edits(path)
    assert load("m.dpfm").name_factors({0: "cars"}).apply_edits(path).shares(X).columns[0] == "cars"


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        *((text, "not a file of edits") for text in (b"", b"[]", b"{}", b"\xff", b"[" * 99_999)),
        ({"merges": [[0, 1]]}, "not a file of edits"),
        ({"drop": 1}, "not a file of edits"),
        ({"names": {"0": "a"}}, "not a file of edits"),
        ({"names": [{"a": "a"}]}, "not a file of edits"),
        ({"merge": [0, 1]}, "at least two"),
        ({"merge": [[0, 1]], "drop": [1]}, "merged into topic 0"),
        ({"merge": [[0, 1]], "drop": [[2]]}, "whole number"),
        ({"drop": [0], "names": [{"1": "a", "2": "a"}]}, "both be named"),
        ({"drop": [0], "names": [{}, {}, {"0": "a"}]}, "layer must"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_file_changes_nothing(own, capsys, marks, cause):
    Path("e.json").write_bytes(marks) if isinstance(marks, bytes) else write(own, **marks)
    before = Path("m.dpfm").read_bytes()
    assert main(["edit", "m.dpfm", "e.json"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "e.json" in line and Path("m.dpfm").read_bytes() == before
    with pytest.raises(ValueError, match=cause):
        own.apply_edits("e.json")
    assert own.layers_[0].active.all()


def test_faulty_commands(own, X, capsys):
    DPFM(3, max_iter=4).fit(X, checkpoint="m.ckpt")
    before = Path("m.dpfm").read_bytes()
    for flags, cause in [
        ("m.dpfm", "nothing to do"),
        ("m.dpfm --merge 0 1 --drop 9", "0 to 5"),
        ("m.ckpt --drop 0", "is a checkpoint"),
    ]:
        assert main(["edit", *flags.split()]) == 2
        assert cause in capsys.readouterr().err
    assert Path("m.dpfm").read_bytes() == before
