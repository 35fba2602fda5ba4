"""Updates with a new class, with nothing new, and ten in a row, beside one fit of all rows."""

import argparse
import copy
import time

import numpy as np

import dpfm
from benchmarks.corpora import Corpus, add_corpus_arguments, corpus_from
from benchmarks.reporting import Table

N_UPDATES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--classes", type=int, nargs="*", default=[], help="to hold out, in turn")
    parser.add_argument(
        "--first", type=float, nargs="*", default=[], help="parts of the rows to fit before updates"
    )


def named(matrix) -> dpfm.Counts:
    """With only the columns that these rows have, so that an update brings new ones."""
    used = np.flatnonzero(matrix.sum(axis=0))
    return dpfm.Counts(matrix[:, used], used)


def timed(call, X) -> tuple[dpfm.DPFM, float]:
    started = time.perf_counter()
    return call(X), time.perf_counter() - started


def new_classes(corpus: Corpus, labels: list[int], settings: dict) -> None:
    """The update has the class, and a tenth as many other rows as the fit had."""
    X = corpus.train
    table = Table(
        "Class",
        "Topics added",
        "Its rows to those",
        "To its own in a refit",
        "Old rows that stay",
        "Seconds",
        "Of a refit's",
        "Added by the other rows alone",
    )
    refitted, refit = timed(dpfm.DPFM(**settings).fit, named(X))
    refitted_shares = refitted.transform(named(X))
    for label in labels:
        own = np.flatnonzero(corpus.train_labels == label)
        rest = np.random.default_rng(label).permutation(
            np.flatnonzero(corpus.train_labels != label)
        )
        others, old = np.split(rest, [len(rest) // 11])
        first = dpfm.DPFM(**settings).fit(old := named(X[old]))
        model, seconds = timed(copy.copy(first).update, named(X[np.append(others, own)]))
        topics, largest = model.added_["topics"], model.transform(named(X[own])).argmax(axis=1)
        stays = model.transform(old).argmax(axis=1) == first.transform(old).argmax(axis=1)
        is_its_own = refitted_shares[own].sum(axis=0) > refitted_shares.sum(axis=0) / 2
        in_a_refit = is_its_own[refitted_shares[own].argmax(axis=1)]
        parts = (f"{part.mean():.0%}" for part in (np.isin(largest, topics), in_a_refit, stays))
        spurious = len(first.update(named(X[others])).added_["topics"])
        table.add(label, len(topics), *parts, f"{seconds:.1f}", f"{seconds / refit:.2f}", spurious)


def in_a_row(corpus: Corpus, parts: list[float], settings: dict) -> None:
    """All columns are there from the start, so that the same tokens are scored."""
    X = corpus.train[np.random.default_rng(0).permutation(corpus.train.shape[0])]
    test = corpus.observed[::4], corpus.scored[::4]
    whole = dpfm.DPFM(**settings).fit(X).perplexity(*test)
    table = Table("Rows fitted first", "Before", "After ten updates", "One fit", "Topics added")
    for part in parts:
        model = dpfm.DPFM(**settings).fit(X[: (size := round(part * X.shape[0]))])
        before, batches = (
            model.perplexity(*test),
            np.array_split(range(size, X.shape[0]), N_UPDATES),
        )
        n_added = sum(len(model.update(X[rows]).added_["topics"]) for rows in batches)
        scores = (f"{own:.1f}" for own in (before, model.perplexity(*test), whole))
        table.add(f"{part:.0%}", *scores, n_added)


def run(arguments: argparse.Namespace) -> None:
    corpus, settings = corpus_from(arguments), {"n_jobs": arguments.threads, "verbose": False}
    if arguments.classes:
        new_classes(corpus, arguments.classes, settings)
    if arguments.first:
        in_a_row(corpus, arguments.first, settings)
