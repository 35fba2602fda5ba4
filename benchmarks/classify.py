"""Accuracy, log loss and calibration error, beside naive Bayes and two logistic regressions."""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import MultinomialNB

import dpfm
from benchmarks.corpora import Corpus, add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import tomotopy_states
from benchmarks.reporting import Table, layers_name, widths
from benchmarks.scoring import lda_predictor

CASES = ["bayes", "regression", "lda", "dpfm", "shares", "alone", "stream", "sorted"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--labelled", type=float, nargs="+", default=[1, 0.05], help="shares kept")
    parser.add_argument("--layers", type=widths, nargs="+", default=[(128,), (128, 64)])
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")
    parser.add_argument("--lda-sweeps", type=int, default=1000)
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=CASES[:-2],
        help='"shares" is the paper\'s decision on the fit of "dpfm", "alone" leaves out '
        'unlabelled rows, "stream" is partial_fit, and "sorted" is that class by class',
    )
    parser.add_argument("--passes", type=int, default=5, help="of partial_fit")
    parser.add_argument("--cut", type=int, help="also score test rows cut to about so many tokens")


def calibration_error(chances: np.ndarray, right: np.ndarray) -> float:
    """The gap between confidence and accuracy, over 15 equal bins of confidence."""
    confidence = chances.max(axis=1)
    gaps = np.bincount((confidence * 15).astype(int).clip(max=14), confidence - right)
    return np.abs(gaps).sum() / len(right)


def tuned(model: Any, grid: dict[str, list[Any]], n_rows: int) -> GridSearchCV:
    """On a fifth of the labelled rows, drawn up to five times if that is under 1,000 rows."""
    splits = ShuffleSplit(min(5, -(-5000 // n_rows)), test_size=0.2, random_state=0)
    return GridSearchCV(model, grid, cv=splits)


def lda_features(corpus: Corpus, sweeps: int, threads: int) -> list[np.ndarray]:
    lda = lda_predictor([tomotopy_states(corpus.train, 128, [sweeps], threads)[0][1]], threads)
    lda.sweeps = 1
    return [np.sqrt(lda.describe(rows, 0)) for rows in (corpus.train, corpus.test)]


def baselines(corpus: Corpus, arguments: argparse.Namespace) -> Iterator[tuple[Any, ...]]:
    """Each one's name, model, grid of settings, training rows and test rows."""
    rows, regression = (corpus.train, corpus.test), LogisticRegression(max_iter=500, tol=1e-5)
    penalties = {"C": [1, 3, 10, 30, 100, 1000, 10_000]}
    if "bayes" in arguments.cases:
        yield "naive Bayes", MultinomialNB(), {"alpha": [0.01, 0.1, 1]}, *rows
    for damping in ("log", "raw") if "regression" in arguments.cases else ():
        tf_idf = TfidfTransformer(sublinear_tf=damping == "log").fit(corpus.train)
        name = f"tf-idf of {damping} counts, logistic regression"
        yield name, regression, penalties, *map(tf_idf.transform, rows)
    if "lda" in arguments.cases:
        shares = lda_features(corpus, arguments.lda_sweeps, arguments.threads)
        yield "LDA 128, logistic regression", regression, penalties, *shares


def own_fits(
    model: dpfm.DPFMClassifier, corpus: Corpus, kept: np.ndarray, arguments: argparse.Namespace
) -> Iterator[tuple[str, dpfm.DPFMClassifier]]:
    train, y, cases = corpus.train, np.where(kept, corpus.train_labels, np.nan), arguments.cases
    if "dpfm" in cases or ("shares" in cases and kept.all()):
        yield "", (fitted := clone(model).fit(train, y))
        if "shares" in cases and kept.all():
            yield ', decision="shares"', fitted.set_params(decision="shares")
    if "alone" in cases and not kept.all():
        yield ", labelled rows alone", clone(model).fit(train[kept], y[kept])
    for case in sorted({"stream", "sorted"}.intersection(cases)):
        fitted, rng = clone(model), np.random.default_rng(0)
        for _ in range(arguments.passes):
            order = rng.permutation(len(y))
            order = order[np.argsort(y[order], kind="stable")] if case == "sorted" else order
            for rows in np.array_split(order, -(-len(y) // 256)):
                fitted.partial_fit(train[rows], y[rows], np.unique(y[kept]))
        yield f", {arguments.passes} passes of partial_fit ({case})", fitted


def cut(matrix: csr_array, length: int) -> csr_array:
    shares = np.repeat(length / matrix.sum(axis=1).clip(length), np.diff(matrix.indptr))
    kept = np.random.default_rng(0).binomial(matrix.data, shares)
    return csr_array((kept, matrix.indices, matrix.indptr), matrix.shape)


def run(arguments: argparse.Namespace) -> None:
    corpus = corpus_from(arguments)
    if (y := corpus.train_labels) is None:
        raise FileNotFoundError(f"{corpus.name} has no labels")
    peers = list(baselines(corpus, arguments))
    table = Table("Labels kept", "Method", "Accuracy", "Log loss", "Calibration error", "Seconds")
    started = time.perf_counter()

    def report(share: float, name: str, model: Any, rows: Any) -> None:
        nonlocal started
        chances = model.predict_proba(rows)
        right = model.classes_[chances.argmax(axis=1)] == corpus.test_labels
        own = (chances * (model.classes_ == corpus.test_labels[:, None])).sum(axis=1)
        loss = -np.log(own.clip(1e-15)).mean()
        scores = f"{right.mean():.1%}", f"{loss:.3f}", f"{calibration_error(chances, right):.3f}"
        table.add(f"{share:.0%}", name, *scores, f"{time.perf_counter() - started:.0f}")
        started = time.perf_counter()

    for share in arguments.labelled:
        kept = np.random.default_rng(0).permutation(len(y)) < share * len(y)
        for name, model, grid, known, unknown in peers:
            search = tuned(model, grid, int(kept.sum())).fit(known[kept], y[kept])
            report(share, name, search, unknown)
        for layers in arguments.layers:
            model = dpfm.DPFMClassifier(layers, n_jobs=arguments.threads, **arguments.settings)
            for ending, fitted in own_fits(model, corpus, kept, arguments):
                report(share, f"dpfm {layers_name(layers)}{ending}", fitted, corpus.test)
                if arguments.cut:
                    report(share, "the same, rows cut", fitted, cut(corpus.test, arguments.cut))
