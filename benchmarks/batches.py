"""Cells of several batches: whether shares follow the cell type, and mix the batches."""

import argparse
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import dpfm
from benchmarks.reporting import Table

NEIGHBOURS, MANY = 15, 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="with counts.npz, and rows.csv: batch,cell_type")
    parser.add_argument("--topics", type=int, nargs="+", default=[3, 4, 5, 6])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--harmony", type=int, nargs="*", default=[], help="numbers of components")


def scores(places: np.ndarray, rows: pd.DataFrame, are_shares: bool = True) -> list[str]:
    clusters = KMeans(rows.cell_type.nunique(), n_init=10, random_state=0).fit_predict(places)
    largest, by_clusters = (
        normalized_mutual_info_score(rows.cell_type, own)
        for own in (places.argmax(axis=1), clusters)
    )
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(places).kneighbors(return_distance=False)
    batches = pd.factorize(rows.batch)[0]
    mixed = (batches[near] != batches[:, None]).mean()
    return [f"{largest:.2f}" * are_shares, f"{by_clusters:.2f}", f"{mixed:.0%}"]


def run(arguments: argparse.Namespace) -> None:
    X = sparse.load_npz(arguments.folder / "counts.npz")
    rows = pd.read_csv(arguments.folder / "rows.csv")
    table = Table("Method", "Size", "Seed", "NMI, largest", "NMI, k-means", "Mixed", "Seconds")
    inputs = {"plain": dpfm.read(X), "batches": dpfm.read(X, batches=rows.batch.to_numpy())}
    dealt = np.random.default_rng(0).permutation(len(rows)) % MANY  # for its cost alone
    inputs[f"{MANY} random batches"] = dpfm.read(X, batches=dealt)
    for size in arguments.topics:
        for name, counts in inputs.items():
            for seed in arguments.seeds:
                started = time.perf_counter()
                model = dpfm.DPFM(size, n_jobs=arguments.threads, random_state=seed).fit(counts)
                seconds = f"{time.perf_counter() - started:.1f}"
                table.add(name, size, seed, *scores(model.transform(counts), rows), seconds)
    for size, theta in product(arguments.harmony, (2, 8)):  # its default, and its best here
        import harmonypy

        started, dense = time.perf_counter(), X.toarray()
        logs = np.log1p(1e4 * dense / dense.sum(axis=1, keepdims=True))
        components = PCA(size, random_state=0).fit_transform(scale(logs).clip(max=10))
        places = np.asarray(
            harmonypy.run_harmony(components, rows, "batch", theta=theta, verbose=False).Z_corr
        )
        places = places if len(places) == len(rows) else places.T
        seconds = f"{time.perf_counter() - started:.1f}"
        table.add(f"harmonypy, theta {theta}", size, 0, *scores(places, rows, False), seconds)
