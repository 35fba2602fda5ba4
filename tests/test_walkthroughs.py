"""The walk-throughs' commands, run as they are written."""

import re
import runpy
import shlex
import warnings
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from dpfm import load
from dpfm._tools.cli import main
from tests.processes import dpfm

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
REAL_DATA = "## With real data"


def follow(page, by_script=(), until=None):
    """The commands in ``by_script`` get a process of their own, which takes seconds to start."""
    text = (ROOT / "docs" / page).read_text()
    text = text.partition(until)[0] if until else text
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        with warnings.catch_warnings(action="ignore"):
            if language == "python":
                exec(block, {})
                continue
            for program, *arguments in map(shlex.split, block.splitlines()):
                if program == "python":
                    runpy.run_path(str(ROOT / arguments[0]))
                elif arguments[0] in by_script:
                    dpfm(shlex.join(arguments))
                else:
                    assert (program, main(arguments)) == ("dpfm", 0), arguments


def test_texts(tmp_path, monkeypatch):
    pytest.importorskip("formulaic")
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    follow("walkthrough-texts.md")
    pytest.importorskip("matplotlib.pyplot").close("all")
    shares, labels = pd.read_csv("shares.csv"), pd.read_csv("labels.csv")
    assert list(shares.columns[:3]) == ["file", "my first topic", "topic1"]
    assert len(shares) == len(list(Path("new_texts").rglob("*.txt")))
    assert pd.read_csv("by_text.csv").file.equals(shares.file)
    assert len(pd.read_csv("by_passage.csv")) > len(shares)
    assert load("meanings.dpfm")._posterior.structure.blocks[1].centres is not None
    subjects = labels.file.str.partition("/")[0]
    always_commonest = subjects.value_counts(normalize=True).max()
    error = (always_commonest * (1 - always_commonest) / len(labels)) ** 0.5
    assert (labels.label == subjects).mean() > always_commonest + 5 * error


def test_cells(tmp_path, monkeypatch):
    anndata = pytest.importorskip("anndata")
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    follow("walkthrough-cells.md")
    pytest.importorskip("matplotlib.pyplot").close("all")
    cells, markers = anndata.read_h5ad("cells_with_topics.h5ad"), pd.read_csv("markers.csv")
    largest = cells.obsm["X_dpfm"].argmax(axis=1)
    homes = pd.crosstab(largest, cells.obs.subpop.to_numpy()).idxmax()
    assert (homes[cells.obs.subpop].to_numpy() == largest).mean() > 0.95
    assert set(markers.feature[markers.topic == homes["NK cell"]]) == {"GNLY", "NKG7", "GZMB"}
    assert Path("structure.png").stat().st_size
    largest = pd.read_csv("shared.csv", index_col=0).idxmax(axis=1).to_numpy()
    homes = pd.crosstab(largest, cells.obs.subpop.to_numpy()).idxmax()
    assert homes.is_unique
    assert (homes[cells.obs.subpop].to_numpy() == largest).mean() > 0.95
    shares = load("extended.dpfm").shares(cells)
    assert shares.shape[1] == 4
    assert ((shares.topic3 > 0.5) == (cells.obs.subpop == "NK cell")).mean() > 0.95


def test_comparing(tmp_path, monkeypatch):
    pytest.importorskip("formulaic")
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    follow("walkthrough-comparing.md", until=REAL_DATA)
    pytest.importorskip("matplotlib.pyplot").close("all")
    effects = pd.read_csv("parties.csv").sort_values("estimate")
    assert list(effects.name.iloc[[0, -1]]) == ["Taxes", "Climate"]
    assert (effects.q_value.iloc[[0, -1]] < 0.05).all()
    favoured = pd.read_csv("wording.csv").query("q_value < 0.05 and ratio > 1")
    assert favoured[["group", "feature"]].to_numpy().tolist() == [
        ["Blue", "warming"],
        ["Green", "crisis"],
    ]
    topics, largest = pd.read_csv("topics.csv"), pd.read_csv("largest.csv")
    assert set(topics.grade) == {"stable"} and topics.quote.notna().all()
    assert topics.set_index("name").rows.to_dict() == largest.name.value_counts().to_dict()


def patients_in(path):
    numbers = re.findall(r"(?<![\w.#+/])\d{5}(?![\w.+/])", Path(path).read_text())
    return set(numbers) & set(pd.read_csv("orders.csv", dtype=str).patient)


def test_medications(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    follow("walkthrough-medications.md", by_script=("evaluate", "report", "convert"))
    pytest.importorskip("matplotlib.pyplot").close("all")
    groups = [{name for name, _ in top} for top in load("drugs.dpfm").top_features(4)]
    assert [layer.active.sum() for layer in load("drugs.dpfm").layers_] == [7, 3]
    assert {"Warfarin", "Digoxin", "Amiodarone", "Diltiazem"} in groups
    assert pd.read_csv("conditions.csv", dtype=str).patient[0] == "02000"
    assert patients_in("drugs.html") == set()
    with zipfile.ZipFile("drugs.dpfm") as model:
        assert patients_in(model.extract("dpfm.json")) == set()
    assert main(["report", "drugs.dpfm", "orders.csv", "--row-names", "-o", "named.html"]) == 0
    assert patients_in("named.html")  # so the search would find a leak
