"""Short texts with their embeddings, beside k-means; and long texts in passages."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

import dpfm
from benchmarks.reporting import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="of corpora")
    parser.add_argument("case", choices=["banking77", "sotu"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--embed", help="a model to time, in place of the stored vectors")


def short_texts(arguments: argparse.Namespace) -> None:
    folder, started = arguments.folder / "banking77", time.perf_counter()
    vectors = arguments.embed or folder / "test_embeddings.npz"
    counts = dpfm.read(folder / "test.csv.gz", label_column="category", embeddings=vectors)
    print(f"Read in {time.perf_counter() - started:.1f} s.\n")
    table = Table("Method", "Topics", "NMI", "Range", "Seconds")
    for method, layers in [("k-means", 77), ("words", 77), ("both", 77), ("both", (128, 64))]:
        X = {"k-means": normalize(counts.embeddings), "words": counts.matrix}.get(method, counts)
        results = []
        for seed in range(arguments.seeds):
            model = dpfm.DPFM(layers, n_jobs=arguments.threads, random_state=seed, verbose=False)
            model = KMeans(layers, random_state=seed) if method == "k-means" else model
            started = time.perf_counter()
            model.fit(X)
            seconds = time.perf_counter() - started
            found = model.labels_ if method == "k-means" else model.transform(X).argmax(axis=1)
            score = normalized_mutual_info_score(counts.labels, found)
            results.append((len(np.unique(found)), score, seconds))
        (n_topics, score, seconds), scores = np.mean(results, axis=0), np.array(results)[:, 1]
        spread = f"{scores.min():.3f} to {scores.max():.3f}"
        table.add(
            f"{method}, {layers}", f"{n_topics:.0f}", f"{score:.3f}", spread, f"{seconds:.1f}"
        )


def long_texts(arguments: argparse.Namespace) -> None:
    table = Table("Passages", "Rows", "Topics", "Half from one president")
    for size in (0, 150):
        counts = dpfm.read(arguments.folder / "sotu" / "speeches.csv.gz", passages=size)
        model = dpfm.DPFM(n_jobs=arguments.threads, verbose=False).fit(counts)
        tokens: pd.DataFrame = model.shares(counts, normalize=False)
        tokens = tokens.groupby(counts.metadata.president.to_numpy()).sum()
        table.add(size, len(counts), tokens.shape[1], (tokens.max() >= tokens.sum() / 2).sum())


def run(arguments: argparse.Namespace) -> None:
    (short_texts if arguments.case == "banking77" else long_texts)(arguments)
