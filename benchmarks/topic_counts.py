"""The number of topics that a default fit keeps, on a grid of planted corpora."""

import argparse
import itertools
import json
import time
import warnings

import numpy as np
from scipy import sparse

import dpfm
from benchmarks.reporting import Table

N_COLUMNS = 1000
CONCENTRATION = 100  # of rows that repeat their columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topics", type=int, nargs="+", default=[1, 3, 10, 30, 60])
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 5000, 200_000])
    parser.add_argument("--lengths", type=int, nargs="+", default=[5, 50, 5000])
    parser.add_argument("--most-counts", type=float, default=1e7, help="skip larger corpora")
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")


def planted(n_topics: int, n_rows: int, length: int, repeats: bool) -> sparse.csr_array:
    """Topics are Dirichlet(0.05), and shares Dirichlet(0.1)."""
    rng, parts = np.random.default_rng([n_topics, n_rows, length]), []
    topics = rng.dirichlet(np.full(N_COLUMNS, 0.05), n_topics)
    for size in np.diff([*range(0, n_rows, 5000), n_rows]):
        rates = rng.dirichlet(np.full(n_topics, 0.1), size) @ topics
        rates = rng.gamma(CONCENTRATION * rates) + 1e-300 if repeats else rates
        parts.append(sparse.csr_array(rng.multinomial(length, rates / rates.sum(axis=1)[:, None])))
    return sparse.vstack(parts, format="csr")


def run(arguments: argparse.Namespace) -> None:
    table = Table("Rows", "Counts a row", "Repeats", *map(str, arguments.topics), "Seconds")
    settings, hits = {"n_jobs": arguments.threads, "verbose": False} | arguments.settings, []
    for n_rows, length, repeats in itertools.product(arguments.rows, arguments.lengths, [0, 1]):
        if n_rows * length > arguments.most_counts:
            continue
        cells, started = [], time.perf_counter()
        for n_topics in arguments.topics:
            with warnings.catch_warnings(action="ignore"):
                model = dpfm.DPFM(**settings).fit(planted(n_topics, n_rows, length, repeats))
            kept = int(model.layers_[0].active.sum())
            hits.append(abs(kept - n_topics) <= 0.2 * n_topics + 1)
            cells.append(kept if hits[-1] else f"**{kept}**")
        seconds = f"{time.perf_counter() - started:.0f}"
        table.add(n_rows, length, "yes" if repeats else "no", *cells, seconds)
    print(f"\n{sum(hits)} of {len(hits)} are within 20% and one topic.")
