"""Planted corpora that are hard to start on: topics of unequal sizes, and huge bursty counts."""

import argparse
import time

import numpy as np

import dpfm
from benchmarks.reporting import Table

N_TOPICS, N_COLUMNS, N_ROWS, LENGTH = 40, 2000, 5000, 60
FOUND = 0.9  # a Bhattacharyya coefficient with a fitted topic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])


def zipf_corpus(exponent: float, mixing: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The topics and the rows. A row's shares are Dirichlet, with a total weight of ``mixing``."""
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(N_COLUMNS, 0.02), N_TOPICS)
    sizes = 1 / np.arange(1, N_TOPICS + 1) ** exponent
    shares = rng.dirichlet(mixing * sizes / sizes.sum(), N_ROWS)
    return topics, rng.multinomial(LENGTH, shares @ topics)


def unequal_sizes(arguments: argparse.Namespace) -> None:
    table = Table("Zipf's exponent", "Mixing", "Layers", "Found, of 40, by seed", "Topics kept")
    for exponent, mixing in (1, 0.1), (1, 1), (1.3, 0.1), (1.3, 1):
        for layers in N_TOPICS, (128, 64):
            found, kept = [], []
            for seed in arguments.seeds:
                topics, rows = zipf_corpus(exponent, mixing, seed)
                model = dpfm.DPFM(layers, n_jobs=arguments.threads, verbose=False).fit(rows)
                fitted = model.components_[model.layers_[0].active]
                found.append(int(((np.sqrt(topics) @ np.sqrt(fitted).T).max(axis=1) > FOUND).sum()))
                kept.append(len(fitted))
            table.add(exponent, mixing, layers, found, kept)


def large_counts(arguments: argparse.Namespace) -> None:
    """60 rows of 3 topics, in which each count is geometric."""
    means = 10, 1_000, 200_000
    table = Table("Likelihood", *(f"Seconds at a mean of {mean:,}" for mean in means))
    for likelihood in "poisson", "negative_binomial", "auto":
        cells = []
        for mean in means:
            rng = np.random.default_rng(arguments.seeds[0])
            rates = mean * 70 * rng.dirichlet(np.ones(70), 3)[np.arange(60) % 3]
            rows = rng.poisson(rates * rng.exponential(size=rates.shape))
            model = dpfm.DPFM(likelihood=likelihood, n_jobs=arguments.threads, verbose=False)
            started = time.perf_counter()
            model.fit(rows)
            cells.append(f"{time.perf_counter() - started:.2f}")
        table.add(likelihood, *cells)


CASES = {"unequal": unequal_sizes, "large": large_counts}


def run(arguments: argparse.Namespace) -> None:
    for name in arguments.cases:
        CASES[name](arguments)
        print()
