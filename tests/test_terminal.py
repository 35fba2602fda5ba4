"""Names cannot steer a terminal, by any command or format."""

import os
import pty
import sys
from itertools import takewhile

import numpy as np
import pandas as pd
import pytest

import dpfm
from dpfm._tools.cli import main

CODES = "\x1b[2J\x9b\x07"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("terminal"), np.arange(80) // 4
    items = 4 * (rows % 2) + np.arange(80) % 4
    cells = pd.DataFrame({"row": rows, "item": items, "label": rows % 2}).map(
        lambda n: CODES + f"{n}"
    )
    cells.rename(columns={"row": CODES}).to_csv(folder / "t.csv", index=False)
    X = dpfm.read(folder / "t.csv", row_column=CODES, item_column="item", label_column="label")
    model = dpfm.DPFMClassifier(2, max_iter=30, n_jobs=1).fit(X)
    model.name_factors({0: CODES}).save(folder / "m.dpfm")
    return folder


@pytest.mark.parametrize("connect", [pty.openpty, os.pipe])
@pytest.mark.parametrize(
    "command",
    [
        *(f"topics m.dpfm --format {form}" for form in ("text", "csv", "dot", "json")),
        "rows m.dpfm t.csv",
        "transform m.dpfm t.csv",
        "predict m.dpfm t.csv --probabilities",
        "effects m.dpfm t.csv --by label",
    ],
)
def test_control_characters_are_spelt_out(folder, monkeypatch, connect, command):
    pytest.importorskip("formulaic")
    monkeypatch.chdir(folder)
    ours, theirs = connect()
    with open(ours, "rb") as screen, open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stdout", terminal)
        assert main(command.split()) == 0
        print("\nTHE END", file=terminal, flush=True)  # a terminal passes its text on in pieces
        shown = b"".join(takewhile(lambda line: b"THE END" not in line, screen)).decode()
    assert "[2J" in shown.upper() and not set(shown) & set("\x1b\x9b\x07")


def test_a_file_keeps_names_exactly(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert main(["transform", "m.dpfm", "t.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv").iloc[0, 0] == f"{CODES}0"
