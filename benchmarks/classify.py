"""Accuracy, log loss and calibration error, beside naive Bayes and two logistic regressions."""

import argparse
import json

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import MultinomialNB

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import tomotopy_states
from benchmarks.reporting import Table, layers_name, widths
from benchmarks.scoring import lda_predictor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--labelled", type=float, nargs="+", default=[1, 0.05], help="shares kept")
    parser.add_argument("--layers", type=widths, nargs="+", default=[(128,), (128, 64)])
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")
    parser.add_argument("--lda-sweeps", type=int, default=1000)


def calibration_error(chances: np.ndarray, right: np.ndarray) -> float:
    """The gap between confidence and accuracy, over 15 equal bins of confidence."""
    confidence = chances.max(axis=1)
    gaps = np.bincount((confidence * 15).astype(int).clip(max=14), confidence - right)
    return np.abs(gaps).sum() / len(right)


def tuned(model, name: str, values: list[float]) -> GridSearchCV:
    return GridSearchCV(model, {name: values}, cv=ShuffleSplit(1, test_size=0.2, random_state=0))


def run(arguments: argparse.Namespace) -> None:
    corpus, threads = corpus_from(arguments), arguments.threads
    if corpus.train_labels is None:
        raise FileNotFoundError(f"{corpus.name} has no labels")
    train, test, y = corpus.train, corpus.test, corpus.train_labels
    table = Table("Labels kept", "Method", "Accuracy", "Log loss", "Calibration error")

    def report(share: float, name: str, model, rows) -> None:
        chances = model.predict_proba(rows)
        right = model.classes_[chances.argmax(axis=1)] == corpus.test_labels
        loss = log_loss(corpus.test_labels, chances, labels=model.classes_)
        error = calibration_error(chances, right)
        table.add(f"{share:.0%}", name, f"{right.mean():.1%}", f"{loss:.2f}", f"{error:.3f}")

    tfidf = TfidfTransformer(sublinear_tf=True).fit(train)
    lda = lda_predictor(tomotopy_states(train, 128, [arguments.lda_sweeps], threads)[0][1], threads)
    lda.sweeps = 1
    regression = tuned(LogisticRegression(max_iter=300, tol=1e-3), "C", [3, 30, 300])
    baselines = {
        "naive Bayes": (tuned(MultinomialNB(), "alpha", [0.01, 0.1, 1]), train, test),
        "tf-idf, logistic regression": (regression, tfidf.transform(train), tfidf.transform(test)),
        "LDA 128, logistic regression": (
            regression,
            *(np.sqrt(lda.describe(rows, 0)[0]) for rows in (train, test)),
        ),
    }
    for share in arguments.labelled:
        kept = np.random.default_rng(0).permutation(len(y)) < share * len(y)
        for name, (model, known, unknown) in baselines.items():
            report(share, name, model.fit(known[kept], y[kept]), unknown)
        for layers in arguments.layers:
            name = f"dpfm {layers_name(layers)}"
            model = dpfm.DPFMClassifier(layers, n_jobs=threads, **arguments.settings)
            report(share, name, model.fit(train, np.where(kept, y, np.nan)), test)
        if share < 1:
            report(share, f"{name}, labelled rows alone", model.fit(train[kept], y[kept]), test)
        else:
            report(share, f'{name}, decision="shares"', model.set_params(decision="shares"), test)
