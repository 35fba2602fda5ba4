"""Cells and mutations: time and deviance of a whole fit, beside scikit-learn's KL-NMF."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy
from sklearn.decomposition import NMF

import dpfm
from benchmarks.labelled import purity
from benchmarks.reporting import Table, coverages
from tests.corpora import cosines, mixtures

TOPICS = {"breast": 12, "rna_mixtures": 3, "mixology": 6, "pcawg": 20, "pbmc_facs": 6}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="of corpora")
    parser.add_argument("--cases", nargs="+", choices=TOPICS, default=list(TOPICS))


def load(folder: Path, case: str) -> tuple[sparse.csr_array, pd.DataFrame]:
    folder /= "pcawg" if case == "breast" else case
    X = sparse.csr_array(sparse.load_npz(folder / "counts.npz"))
    rows = pd.read_csv(folder / ("cells.csv" if case == "pbmc_facs" else "rows.csv"))
    return X[np.flatnonzero(rows.cancer_type == "Breast-AdenoCA")] if case == "breast" else X, rows


def deviance(X: sparse.csr_array, shares: np.ndarray, topics: np.ndarray) -> float:
    """Poisson, for each cell."""
    entries = X.tocoo()
    chances = np.einsum("ek,ke->e", shares[entries.row], topics[:, entries.col])
    rates = X.sum(axis=1)[entries.row] * chances.clip(1e-30)
    return 2 * xlogy(entries.data, entries.data / rates).sum() / np.prod(X.shape)


def against_truth(case: str, shares: np.ndarray, rows: pd.DataFrame) -> str:
    if case == "pbmc_facs":
        return f"{purity(shares.argmax(axis=1), rows.subpop.to_numpy()):.1%} sorted rightly"
    if case != "rna_mixtures":
        return ""
    truth = rows.drop(columns="batch").to_numpy()
    errors = abs(shares[:, :, None] - truth[:, None]).mean(axis=0)
    return f"proportions off by {errors[linear_sum_assignment(errors)].sum() / 2:.3f}"


def by_nmf(X: sparse.csr_array, n_topics: int) -> tuple[np.ndarray, np.ndarray]:
    """To its own tolerance, from its own start, on dense counts where that is faster."""
    model = NMF(n_topics, solver="mu", beta_loss="kullback-leibler", max_iter=10_000)
    counts = X.astype(np.float32)
    weights = model.fit_transform(counts.toarray() if X.nnz > 0.2 * np.prod(X.shape) else counts)
    sizes = model.components_.sum(axis=1)
    shares = weights * sizes
    return shares / shares.sum(axis=1, keepdims=True), model.components_ / sizes[:, None]


def coverage(eta: float, length: int, threads: int) -> str:
    """Of 90% intervals, and at half their width, for the kept topics of 8 planted in 300 rows."""
    corpus = mixtures(300, 8, 96, length, eta=eta)
    model = dpfm.DPFM(n_jobs=threads, verbose=False).fit(corpus.matrix)
    kept = np.flatnonzero(model.layers_[0].active)
    own, partners = linear_sum_assignment(cosines(corpus.topics, model.components_[kept]), True)
    ends = pd.concat([model.feature_intervals(at, columns=range(96)) for at in kept[partners]])
    truth = corpus.topics[own].ravel()
    whole, halved = coverages(truth, ends.lower, ends.upper, ends.weight)
    return f"{whole:.0%} ({halved:.0%}), {len(kept)} kept"


def run(arguments: argparse.Namespace) -> None:
    table = Table("Corpus", "Topics", "Method", "Seconds", "Deviance", "")
    for case in arguments.cases:
        (X, rows), n_topics = load(arguments.folder, case), TOPICS[case]
        for method in ("dpfm", "KL-NMF"):
            started = time.perf_counter()
            if method == "dpfm":
                model = dpfm.DPFM(n_topics, n_jobs=arguments.threads, verbose=False).fit(X)
                seconds = time.perf_counter() - started
                shares, topics = model.transform(X), model.components_
            else:
                with warnings.catch_warnings(action="ignore"):
                    shares, topics = by_nmf(X, n_topics)
                seconds = time.perf_counter() - started
            scores = f"{deviance(X, shares, topics):.4f}", against_truth(case, shares, rows)
            table.add(case, n_topics, method, f"{seconds:.2f}", *scores)
    print()
    table = Table("Planted topics", "100 counts a row", "3,000", "100,000")
    for name, eta in ("Distinct", 0.2), ("Overlapping", 4):
        table.add(name, *(coverage(eta, n, arguments.threads) for n in (100, 3000, 10**5)))
