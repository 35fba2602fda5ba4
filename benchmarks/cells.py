"""Sorted single cells: how often a cell's largest topic names its type."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import dpfm
from benchmarks.reporting import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="with counts.npz, cells.csv and genes.csv")
    parser.add_argument("--topics", type=int, default=6)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--type-column", default="subpop", help="of cells.csv")
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")
    parser.add_argument("--markers", type=int, default=0, help="genes to list for each topic")


def run(arguments: argparse.Namespace) -> None:
    X = sparse.load_npz(arguments.folder / "counts.npz")
    types = pd.read_csv(arguments.folder / "cells.csv")[arguments.type_column]
    symbols = pd.read_csv(arguments.folder / "genes.csv").symbol
    table, scores = Table("Seed", "Right", "Seconds", "Each topic's commonest type"), []
    for seed in arguments.seeds:
        settings = {"n_jobs": arguments.threads, "random_state": seed} | arguments.settings
        model, started = dpfm.DPFM(arguments.topics, **settings), time.perf_counter()
        model.fit(X)
        seconds = time.perf_counter() - started
        cells = pd.crosstab(model.transform(X).argmax(axis=1), types)
        scores.append(cells.max(axis=1).sum() / len(types))
        homes = {
            topic: f"{own.idxmax()} {own.max()}/{own.sum()}" for topic, own in cells.iterrows()
        }
        if arguments.markers:
            markers = model.fold_changes(X, n=arguments.markers, against="highest")
            for topic, own in markers[markers.topic.isin(homes)].groupby("topic"):
                homes[topic] += f" ({' '.join(symbols[own.feature.str[1:].astype(int)])})"
        table.add(seed, f"{scores[-1]:.1%}", f"{seconds:.0f}", "; ".join(homes.values()))
    table.add("median", f"{np.median(scores):.1%}", "", "")
