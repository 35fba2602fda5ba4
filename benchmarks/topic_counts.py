"""The number of topics that a default fit keeps, on a grid of planted corpora."""

import argparse
import itertools
import json
import time
import warnings

import numpy as np
import pandas as pd
from scipy import sparse

import dpfm
from benchmarks.reporting import Table

N_COLUMNS = 1000
SHAPES = {
    "plain": "topics are Dirichlet(0.05), and shares Dirichlet(0.1)",
    "repeats": "each row has frequencies of its own, as if from 100 tokens",
    "overdispersed": "each rate is multiplied by a gamma with a variation of 0.3",
    "copies": "a fifth of the rows are near copies, five each of some others",
    "passages": "ten rows make a text, which gives a tenth of its tokens to 15 words of its own",
    "embeddings": "each row has the sum of its words' noisy vectors",
    "batches": "each of four batches lacks a quarter of the topics, and has a bias of 0.3",
    "unequal": "the topics' sizes follow Zipf's law",
    "mixed": "every row has some of each topic: shares are Dirichlet(0.5)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topics", type=int, nargs="+", default=[1, 3, 10, 30])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000])
    parser.add_argument("--lengths", type=int, nargs="+", default=[50, 500, 5000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")


def planted(shape: str, n_topics: int, n_rows: int, length: int, seed: int) -> dpfm.Counts:
    """A corpus with one of the `SHAPES`."""
    rng = np.random.default_rng([n_topics, n_rows, length, seed])
    topics = rng.dirichlet(np.full(N_COLUMNS, 0.05), n_topics)
    sizes = 1 / np.arange(1, n_topics + 1) if shape == "unequal" else np.ones(n_topics)
    evenness = 0.5 if shape == "mixed" else 0.1
    shares = rng.dirichlet(evenness * sizes / sizes.mean(), n_rows)
    batches, texts = np.arange(n_rows) % 4, np.arange(n_rows) // 10
    if shape == "batches" and n_topics > 1:
        shares = (shares + 1e-12) * (np.arange(n_topics) % 4 != batches[:, None])
    rates = shares / shares.sum(axis=1, keepdims=True) @ topics
    if shape == "repeats":
        rates = rng.gamma(100 * rates) + 1e-300
    elif shape == "overdispersed":
        rates *= rng.gamma(0.3**-2, size=rates.shape)
    elif shape == "passages":
        favourites = rng.integers(N_COLUMNS, size=(texts[-1] + 1, 15))
        np.add.at(rates, (np.arange(n_rows)[:, None], favourites[texts]), 1 / 9 / 15)
    elif shape == "batches":
        rates *= rng.lognormal(0, 0.3, (4, N_COLUMNS))[batches]
    matrix = rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True))
    if shape == "copies":
        originals = matrix[np.arange(n_rows // 5) // 5 + n_rows // 5]
        added = rng.poisson(0.03 * length * topics.mean(axis=0), originals.shape)
        matrix[: len(originals)] = rng.binomial(originals, 0.95) + added
    counts = dpfm.Counts(sparse.csr_array(matrix))
    if shape == "passages":
        metadata = pd.DataFrame({"passage_of": texts})
        return dpfm.Counts(counts.matrix, row_names=texts, metadata=metadata)
    if shape == "embeddings":
        meanings = (topics / topics.sum(axis=0).clip(1e-300)).T @ rng.normal(size=(n_topics, 32))
        vectors = meanings + rng.normal(size=meanings.shape)
        return dpfm.Counts(counts.matrix, embeddings=counts.matrix @ vectors)
    return dpfm.read(counts, batches=batches) if shape == "batches" else counts


def is_near(found: int, planted: int) -> bool:
    return abs(found - planted) <= 0.2 * planted + 1


def run(arguments: argparse.Namespace) -> None:
    table = Table("Rows", "Counts a row", "Shape", *map(str, arguments.topics), "Seconds")
    settings = {"n_jobs": arguments.threads, "verbose": False} | arguments.settings
    hits = []
    grid = itertools.product(arguments.rows, arguments.lengths, arguments.shapes)
    for n_rows, length, shape in grid:
        cells = []
        started = time.perf_counter()
        for n_topics in arguments.topics:
            counts = planted(shape, n_topics, n_rows, length, arguments.seed)
            with warnings.catch_warnings(action="ignore"):
                model = dpfm.DPFM(**settings).fit(counts)
            n_kept = int(model.layers_[0].active.sum())
            hits.append(is_near(n_kept, n_topics))
            cells.append(n_kept if hits[-1] else f"**{n_kept}**")
        table.add(n_rows, length, shape, *cells, f"{time.perf_counter() - started:.0f}")
    print(f"\n{sum(hits)} of {len(hits)} are within 20% and one topic.")
