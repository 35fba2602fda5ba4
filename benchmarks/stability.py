"""Which topics come back from other rows, and how coherent and pure they are, beside the peers."""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfTransformer

import dpfm
from benchmarks.gibbs_peers import documents, in_column_order, new_tomotopy, train_tomotopy
from benchmarks.labelled import purity, read_labelled
from benchmarks.reporting import Table
from dpfm._evaluate.stability import STABLE

TOP, SHARED = 20, 12  # a factor comes back if its partner shares so many of its top columns
CORPORA = ["20news_full", "wos", "poliblog", "bbc", "bill_titles"]


class Fit(NamedTuple):
    """What a method has made of nine tenths of the rows."""

    seconds: float
    topics: np.ndarray  # by columns
    largest: np.ndarray  # the topic of each row that was left out
    is_stable: np.ndarray | None = None
    meta_topics: np.ndarray | None = None


class Task(NamedTuple):
    train: csr_array
    left_out: csr_array
    n_topics: int
    seed: int
    arguments: argparse.Namespace


def fit_dpfm(task: Task) -> Fit:
    settings = {"n_jobs": task.arguments.threads, "random_state": task.seed, "verbose": False}
    model = dpfm.DPFM((task.n_topics, task.n_topics // 2), **settings | task.arguments.settings)
    started = time.perf_counter()
    model.fit(task.train)
    seconds = time.perf_counter() - started
    topics, above = model.layers_
    return Fit(
        seconds,
        model.components_[topics.active],
        model.transform(task.left_out).argmax(axis=1),
        model.stability().to_numpy() >= STABLE,
        model._posterior.projected(1)[above.active],
    )


def fit_tomotopy(task: Task) -> Fit:
    model = new_tomotopy(task.train, task.n_topics, seed=task.seed)
    seconds = train_tomotopy(model, task.arguments.sweeps, task.arguments.threads)
    topics = np.array([model.get_topic_word_dist(topic) for topic in range(task.n_topics)])
    topics = in_column_order(topics, list(model.used_vocabs), task.train.shape[1])
    return Fit(seconds, topics, largest_topics(topics, task.left_out))


def fit_topica(task: Task) -> Fit:
    """Its correlated topic model from a spectral start, as in stm."""
    import topica

    model, rows = topica.CTM(task.n_topics, seed=task.seed), documents(task.train)
    started = time.perf_counter()
    model.fit(rows, iters=40)
    seconds = time.perf_counter() - started
    topics = in_column_order(np.asarray(model.topic_word), model.vocabulary, task.train.shape[1])
    return Fit(seconds, topics, largest_topics(topics, task.left_out))


def fit_nmf(task: Task) -> Fit:
    started = time.perf_counter()
    scaling = TfidfTransformer().fit(task.train)
    model = NMF(task.n_topics, init="nndsvda", random_state=task.seed)
    model.fit(scaling.transform(task.train))
    seconds = time.perf_counter() - started
    weights = model.transform(scaling.transform(task.left_out)) * model.components_.sum(axis=1)
    return Fit(seconds, model.components_, weights.argmax(axis=1))


METHODS = {"dpfm": fit_dpfm, "tomotopy": fit_tomotopy, "nmf": fit_nmf, "topica": fit_topica}


def largest_topics(topics: np.ndarray, rows: csr_array) -> np.ndarray:
    """By 50 steps of EM under fixed topics."""
    topics = topics + 1e-12
    shares, ratios = np.ones((rows.shape[0], len(topics))), rows.astype(float)
    owners = rows.tocoo().row
    for _ in range(50):
        ratios.data = rows.data / (shares @ topics)[owners, rows.indices]
        shares = shares * (ratios @ topics.T) + 1e-9
    return shares.argmax(axis=1)


def come_back(topics: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of the topics, with partners chosen one to one."""
    ours, theirs = (np.argsort(-own, kind="stable")[:, :TOP] for own in (topics, others))
    shared = np.array([np.isin(theirs, top).sum(axis=1) for top in ours])
    rows, partners = linear_sum_assignment(shared, maximize=True)
    return np.isin(np.arange(len(ours)), rows[shared[rows, partners] >= SHARED])


def npmi(topics: np.ndarray, task: Task) -> float:
    """Of each topic's ten most relevant columns, in the rows that were left out.

    These are few, so two columns that share none of them score 0, and not -1.
    """
    frequencies = task.train.sum(axis=0) + 1
    present = (task.left_out > 0).astype(float).tocsc()
    scores, pairs = [], np.triu_indices(10, 1)
    for relevance in topics / np.sqrt(frequencies):
        rows = present[:, np.argsort(-relevance, kind="stable")[:10]]
        together = (rows.T @ rows).toarray() / rows.shape[0]
        joint, apart = together[pairs], np.outer(*[together.diagonal()] * 2)[pairs]
        is_data = (joint > 0) & (joint < 1)
        logs = np.log(joint[is_data])
        scores.append(np.sum((np.log(apart[is_data]) - logs) / logs) / len(joint))
    return float(np.mean(scores))


def measure(method: str, folder: Path, n_topics: int, arguments: argparse.Namespace) -> pd.Series:
    """Means over two fits, with different seeds, that leave out different tenths of the rows."""
    matrix, classes = read_labelled(folder)
    tenths = np.random.default_rng(arguments.seed).permutation(len(classes)) % 10
    tasks = [
        Task(matrix[tenths != at], matrix[tenths == at], n_topics, arguments.seed + at, arguments)
        for at in (0, 1)
    ]
    with warnings.catch_warnings(action="ignore"):
        fits = [METHODS[method](task) for task in tasks]
    pairs = list(zip(fits, reversed(fits), strict=True))
    is_back = np.concatenate([come_back(fit.topics, other.topics) for fit, other in pairs])
    scores = {
        "back": is_back.mean(),
        "npmi": np.mean([npmi(fits[at].topics, tasks[at]) for at in (0, 1)]),
        "purity": np.mean([purity(fits[at].largest, classes[tenths == at]) for at in (0, 1)]),
        "seconds": np.mean([fit.seconds for fit in fits]),
    }
    if method == "dpfm":
        is_stable = np.concatenate([fit.is_stable for fit in fits])
        above = [come_back(fit.meta_topics, other.meta_topics) for fit, other in pairs]
        scores["stable"] = is_stable.mean()
        scores["stable_back"] = pd.Series(is_back[is_stable]).mean()
        scores["others_back"] = pd.Series(is_back[~is_stable]).mean()
        scores["meta_back"] = np.concatenate(above).mean()
    return pd.Series(scores)


COLUMNS = {
    "back": ("Back", ".0%"),
    "npmi": ("NPMI", ".3f"),
    "purity": ("Purity", ".3f"),
    "seconds": ("Seconds", ".1f"),
    "stable": ("Called stable", ".0%"),
    "stable_back": ("Of those, back", ".0%"),
    "others_back": ("Of the others", ".0%"),
    "meta_back": ("Meta-topics back", ".0%"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a folder of corpora")
    parser.add_argument("--corpora", nargs="+", default=CORPORA)
    parser.add_argument("--topics", type=int, nargs="+", default=[50, 128])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seed", type=int, default=0, help="of the tenths, and of the fits")
    parser.add_argument("--sweeps", type=int, default=1000, help="tomotopy's")
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")


def run(arguments: argparse.Namespace) -> None:
    table = Table("Topics", "Method", "Corpus", *(title for title, _ in COLUMNS.values()))

    def add_line(scores: pd.Series, *titles: object) -> None:
        cells = (
            format(scores[key], form) if key in scores else "" for key, (_, form) in COLUMNS.items()
        )
        table.add(*titles, *cells)

    for n_topics in arguments.topics:
        for method in arguments.methods:
            lines = []
            for name in arguments.corpora:
                lines.append(measure(method, arguments.folder / name, n_topics, arguments))
                add_line(lines[-1], n_topics, method, name)
            add_line(pd.DataFrame(lines).mean(), n_topics, method, "mean")
