"""Updates of a model of short texts with new intents, with and without embeddings."""

import argparse
import copy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import dpfm
from benchmarks.reporting import Table

N_OLD, N_NEW = 30, 3  # intents
FITTED_TEXTS, NEW_TEXTS = 60, 40  # of each; an old intent's other texts go to the update


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="with the columns text and label")
    parser.add_argument("--embed", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="choose intents")


def read(texts: pd.DataFrame, vectors: np.ndarray | None, **options) -> dpfm.Counts:
    if vectors is not None:
        options["embeddings"] = vectors[texts.index]
    return dpfm.read(list(texts.text), **options)


def deal(texts: pd.DataFrame, seed: int) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Masks of the old intents' texts, of the new ones', and of the old ones' that come later."""
    intents = np.random.default_rng(seed).permutation(texts.label.unique())
    places = texts.sample(frac=1, random_state=seed).groupby("label").cumcount().sort_index()
    is_old = texts.label.isin(intents[:N_OLD])
    is_new = texts.label.isin(intents[N_OLD : N_OLD + N_NEW]) & (places < NEW_TEXTS)
    return is_old, is_new, is_old & (places >= FITTED_TEXTS)


def with_labels(texts: pd.DataFrame, seed: int) -> tuple[pd.Series, float]:
    """The first two results of a trial, by a regression on the words that is told the intents."""
    is_old, is_new, is_more = deal(texts, seed)
    used = texts[is_old | is_new]
    words = TfidfTransformer().fit_transform(read(used, None).matrix)
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=300)
    guesses = pd.Series(cross_val_predict(regression, words, used.label, cv=10), used.index)
    goes_to_new = guesses.isin(texts.label[is_new])
    return goes_to_new[is_new].groupby(texts.label).mean(), 1 - goes_to_new[is_more].mean()


def trial(
    texts: pd.DataFrame, vectors: np.ndarray | None, seed: int, threads: int
) -> tuple[pd.Series, float, int, int]:
    """The parts that go rightly: of each new intent, and of the old. Then the topics added.

    The last number is that of an update with the old intents alone.
    """
    is_old, is_new, is_more = deal(texts, seed)
    first = dpfm.DPFM(n_jobs=threads, verbose=False).fit(read(texts[is_old & ~is_more], vectors))
    later = texts[is_more | is_new]
    counts = read(later, vectors, like=first)
    model = copy.copy(first).update(counts)
    largest = pd.Series(model.transform(counts).argmax(axis=1), later.index)
    goes_to_new = largest.isin(model.added_["topics"])
    first.update(read(texts[is_more], vectors, like=first))
    return (
        goes_to_new[is_new].groupby(texts.label).mean(),
        1 - goes_to_new[is_more].mean(),
        len(model.added_["topics"]),
        len(first.added_["topics"]),
    )


def run(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")  # of unknown words and empty rows
    texts = pd.read_csv(arguments.file)
    all_vectors = dpfm.read(list(texts.text), embeddings=arguments.embed).embeddings
    table = Table(
        "Input",
        "New intents' texts to new topics",
        "Intents with 85%",
        "Old intents' texts to old topics, at worst",
        "Topics added",
        "Updates without new intents that add any",
    )
    for name, vectors in ("Words", None), ("With embeddings", all_vectors):
        trials = [trial(texts, vectors, seed, arguments.threads) for seed in arguments.seeds]
        of_new, of_old, n_added, n_spurious = zip(*trials, strict=True)
        table.add(
            name,
            *rightly_placed(of_new, of_old),
            f"{np.mean(n_added):.1f}",
            f"{np.count_nonzero(n_spurious)} of {len(trials)}",
        )
    of_new, of_old = zip(*(with_labels(texts, seed) for seed in arguments.seeds), strict=True)
    table.add("Words, by a classifier that has the labels", *rightly_placed(of_new, of_old), "", "")


def rightly_placed(of_new: tuple[pd.Series, ...], of_old: tuple[float, ...]) -> list[str]:
    parts = pd.concat(of_new)
    return [f"{parts.mean():.0%}", f"{(parts >= 0.85).sum()} of {len(parts)}", f"{min(of_old):.1%}"]
