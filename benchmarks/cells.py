"""Single cells of known types: how often a cell's largest topic names its type."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

import dpfm
from benchmarks.labelled import purity, read_labelled
from benchmarks.reporting import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, help="with counts.npz, and a table of the cells' types"
    )
    parser.add_argument("--topics", type=int, default=6)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")


def run(arguments: argparse.Namespace) -> None:
    X, types = read_labelled(arguments.folder)
    table, lines = Table("Seed", "Purity", "NMI", "Seconds"), []
    for seed in arguments.seeds:
        settings = {"n_jobs": arguments.threads, "random_state": seed} | arguments.settings
        model, started = dpfm.DPFM(arguments.topics, verbose=False, **settings), time.perf_counter()
        model.fit(X)
        seconds, largest = time.perf_counter() - started, model.transform(X).argmax(axis=1)
        lines.append(
            [purity(largest, types), normalized_mutual_info_score(types, largest), seconds]
        )
        table.add(seed, *(f"{value:.3f}" for value in lines[-1]))
    for summary in np.min, np.median:
        table.add(summary.__name__, *(f"{value:.3f}" for value in summary(lines, axis=0)))
