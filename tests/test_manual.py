"""The Python examples of the README and the manual, run as they are written.

They guard the released interface. The walk-throughs have tests of their own.
"""

import re
import runpy
import warnings
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest

import dpfm
from tests.corpora import planted
from tests.processes import LOCAL_CLUSTER

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(block, id=f"{page.stem}-{at}")
    for page in PAGES
    if not page.name.startswith("walkthrough")
    for at, block in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]
NAMED = ["nasa", "orbit", "engine", "dealer"]


@pytest.fixture(scope="module")
def given():
    """What the examples take for granted."""
    X, rng = planted(n_rows=200, n_columns=100, length=40).matrix, np.random.default_rng(0)
    words = NAMED + [f"w{chr(97 + at // 26)}{chr(97 + at % 26)}x" for at in range(96)]
    y = rng.choice(["ham", "spam"], 200)
    return {
        "dpfm": dpfm,
        "DPFM": dpfm.DPFM,
        "pandas": pd,
        "X": X,
        "X_new": X[:5],
        "y": y,
        "words": words,
        "counts": dpfm.Counts(X, words),
        "covariates": pd.DataFrame({"rating": y, "day": rng.integers(365, size=200)}),
        "callback": lambda model, record: None,
    }


def write_inputs(counts):
    cells, words = counts.matrix.tocoo(), counts.feature_names
    orders = pd.DataFrame({"patient": cells.row, "drug": words[cells.col]})
    texts = [" ".join(np.repeat(words, row)) for row in counts.matrix[:60].toarray()]
    pd.DataFrame({"text": texts, "paper": ["a", "b"] * 30}).to_csv("articles.csv", index=False)
    known = pd.DataFrame(planted(n_columns=100).topics[:3], list("xyz"), words)
    known.to_csv("signatures.csv")
    for prefix in ("", "new_"):
        orders.to_csv(f"{prefix}orders.csv", index=False)
        Path(f"{prefix}texts").mkdir()
        for at, text in enumerate(texts):
            Path(f"{prefix}texts/{at}.txt").write_text(text)


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_runs(example, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, X = dict(given), given["X"]
    write_inputs(names["counts"])
    if "posts.csv" in example:
        runpy.run_path(str(ROOT / "examples/write_posts.py"))
    names["parts"] = [(X, names["y"])] if "clf" in example else [X]
    names["clf"] = dpfm.DPFMClassifier(8)
    with warnings.catch_warnings(action="ignore"):
        names["model"] = dpfm.DPFM((16, 4), max_iter=20).fit(names["counts"])
        if "Client(" not in example:
            return exec(example, names)
        dpfm.convert(names["counts"], "shards")
        with (
            distributed.LocalCluster(
                n_workers=1, **LOCAL_CLUSTER | {"processes": False, "protocol": "tcp://"}
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            exec(example.replace("Client()", "client"), names | {"client": client})


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("C*.md"), ROOT / "benchmarks/README.md"], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and not anchor.startswith("dpfm."):  # `make docs` checks the generated ones
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings
            ], f"{path}#{anchor}"
