"""Every public method and command, as a multiple of `transform`'s time, with its peak memory."""

import argparse
import copy
import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from scipy import sparse

import dpfm
from benchmarks.reporting import Table

SOURCES = {
    "bbc": "bbc/texts.csv.gz",
    "wos": "wos/train.npz",
    "ifnb": "ifnb/counts.npz",
    "onek1k": "onek1k/counts.npz",
    "mimic4_demo": "mimic4_demo/prescriptions.csv.gz",
    "diabetes130": "diabetes130/patient_items.csv.gz",
}
OPTIONS = {"mimic4_demo": {"row_column": "hadm_id", "item_column": "drug"}}
COMMANDS = [
    "transform MODEL ROWS -o OUT.csv",
    "evaluate MODEL ROWS",
    "topics MODEL",
    "summary MODEL ROWS -o OUT.csv",
    "rows MODEL ROWS",
    "report MODEL ROWS --by group -o OUT.html",
    "effects MODEL ROWS --formula group -o OUT.csv",
    "wording MODEL ROWS --topic TOPIC --by group -o OUT.csv",
    "match MODEL MODEL -o OUT.csv",
    "name MODEL TOPIC=first",
    "edit MODEL --drop TOPIC -o OUT.dpfm",
    "update MODEL ROWS -o OUT.dpfm",
    "convert ROWS -o OUT",
    "--help",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="of corpora")
    parser.add_argument("--corpora", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--times", type=int, default=1, help="apply each model to so many copies")
    parser.add_argument("--only", default="", help="a pattern of the calls to time")
    parser.add_argument("--shell", action="store_true", help="time the commands, not the methods")


def drawn(figure: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    result = figure(*arguments, **options)
    axes = np.ravel(result)[0]
    axes.figure.savefig(io.BytesIO(), format="png")
    mpl.pyplot.close("all")


def methods(model: dpfm.DPFM, X: dpfm.Counts, topic: int, out: Path) -> dict[str, Callable]:
    plot = dpfm.plot
    return {
        "transform": lambda: model.transform(X),
        "shares, layer 1": lambda: model.shares(X, 1),
        "largest_topics": lambda: model.largest_topics(X),
        "activations": lambda: model.activations(X),
        "perplexity": lambda: model.perplexity(X),
        "predictive_distribution": lambda: model.predictive_distribution(X, range(20)),
        "share_intervals": lambda: model.share_intervals(X),
        "share_intervals, layer 1": lambda: model.share_intervals(X, 1),
        "feature_intervals": lambda: model.feature_intervals(topic),
        "fold_changes": lambda: model.fold_changes(X),
        "effects": lambda: model.effects(X, "group"),
        "expected_shares": lambda: model.expected_shares(X, "day"),
        "wording": lambda: model.wording(X, topic, "group"),
        "summary": lambda: model.summary(X),
        "top_rows": lambda: model.top_rows(X),
        "topic_quality": lambda: model.topic_quality(X),
        "top_features": model.top_features,
        "stability": model.stability,
        "diagnostics": model.diagnostics,
        "hierarchy, to_text": lambda: (model.hierarchy(), model.to_text()),
        "to_dot, to_json": lambda: (model.to_dot(), model.to_json()),
        "to_pyldavis": lambda: model.to_pyldavis(X),
        "match": lambda: model.match(model),
        "edits": lambda: copy.copy(model).drop_topics([topic]).restore_topics().layers_,
        "sample": lambda: model.sample(len(X)),
        "report": lambda: model.report(out / "page.html", X),
        "report, compared": lambda: model.report(out / "page.html", X, by="group"),
        "save, load": lambda: (model.save(out / "model"), dpfm.load(out / "model")),
        "plot.graph": lambda: drawn(plot.graph, model),
        "plot.structure": lambda: drawn(plot.structure, model, X),
        "update": lambda: copy.copy(model).update(X),
        "partial_fit": lambda: copy.copy(model).partial_fit(X),
    }


def peak_megabytes() -> float:
    """This process's peak since the last call, where the system can tell; or else NaN."""
    with suppress(OSError):
        status = Path("/proc/self/status").read_text()
        Path("/proc/self/clear_refs").write_text("5")
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    return np.nan


def in_python(call: Callable[[], Any]) -> tuple[float, float]:
    peak_megabytes()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started, peak_megabytes()


def in_shell(arguments: list[str]) -> tuple[float, float]:
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], **quiet) as process:
        peak = np.nan
        while process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
            time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed.")
    return time.perf_counter() - started, peak


def with_covariates(counts: dpfm.Counts, times: int) -> dpfm.Counts:
    """Copies of the rows, each of which lacks other tokens, with a random group and day."""
    rng = np.random.default_rng(0)
    matrix = sparse.vstack([counts.matrix] * times, format="csr")
    matrix.data[counts.matrix.nnz :] = rng.binomial(matrix.data[counts.matrix.nnz :], 0.95)
    matrix.eliminate_zeros()
    n_rows = matrix.shape[0]
    covariates = {"group": rng.choice(list("abc"), n_rows), "day": rng.integers(365, size=n_rows)}
    return dpfm.Counts(matrix, counts.feature_names, metadata=pd.DataFrame(covariates))


def measure(name: str, arguments: argparse.Namespace, out: Path) -> dict[str, tuple[float, float]]:
    """The seconds and the peak MB of each call."""
    counts = dpfm.read(arguments.folder / SOURCES[name], **OPTIONS.get(name, {}))
    model = dpfm.DPFM(n_jobs=arguments.threads, verbose=False)
    results = {"fit": in_python(lambda: model.fit(counts))}
    X, topic = with_covariates(counts, arguments.times), int(model.layers_[0].prevalence.argmax())
    wanted = re.compile(f"^transform|{arguments.only}")
    if arguments.shell:
        model.save(out / "model")
        dpfm.convert(X, out / "rows")
        words = {"MODEL": out / "model", "ROWS": out / "rows", "OUT": out / "out", "TOPIC": topic}
        for command in filter(wanted.search, COMMANDS):
            line = re.sub("|".join(words), lambda found: str(words[found[0]]), command)
            results[command.split()[0]] = in_shell(["-m", "dpfm", *line.split()])
        return results | {"import numpy": in_shell(["-c", "import numpy"])}
    saved = pickle.dumps(model)
    for call in filter(wanted.search, methods(model, X, topic, out)):
        # A fresh model has nothing cached. The best of two leaves out imports, if that is cheap.
        turns = [in_python(methods(pickle.loads(saved), X, topic, out)[call])]
        if turns[0][0] < 1.5 or call == "transform":
            turns.append(in_python(methods(pickle.loads(saved), X, topic, out)[call]))
        results[call] = min(turns)
    return results


def run(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    mpl.use("agg")
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)  # for the commands
    by_corpus = {}
    for name in arguments.corpora:
        with tempfile.TemporaryDirectory() as folder:
            by_corpus[name] = measure(name, arguments, Path(folder))
    table = Table("Call", *by_corpus)
    table.add(
        "Seconds of transform", *(f"{each['transform'][0]:.2f}" for each in by_corpus.values())
    )
    for call in next(iter(by_corpus.values())):
        cells = [
            f"{each[call][0] / each['transform'][0]:.2g}, {each[call][1]:.0f}"
            for each in by_corpus.values()
        ]
        table.add(call, *cells)
