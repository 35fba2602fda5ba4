"""Reading corpora, and the one split of each that all methods share."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse
from scipy.sparse import csr_array

import dpfm
from dpfm._rows.counts import as_counts, split_tokens

_LABEL_COLUMNS = {"covariates.csv": "rating", "cells.csv": "subpop", "rows.csv": "cancer_type"}


@dataclass
class Corpus:
    name: str
    train: csr_array
    observed: csr_array  # the test rows' tokens that a model sees
    scored: csr_array  # and those that it has to predict
    train_labels: np.ndarray | None = None
    test_labels: np.ndarray | None = None

    @property
    def test(self) -> csr_array:
        return self.observed + self.scored


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, help="a file or folder; see benchmarks/README.md")
    parser.add_argument("--sample", type=int, help="use only this many rows, a fixed sample")
    parser.add_argument("--test-last", type=int, help="hold out this many rows from the end")
    parser.add_argument(
        "--validate", action="store_true", help="score 15%% of the training rows, not the test rows"
    )


def corpus_from(arguments: argparse.Namespace) -> Corpus:
    corpus = read_corpus(arguments.corpus, arguments.sample, arguments.test_last)
    return validation_part(corpus) if arguments.validate else corpus


def read_corpus(path: Path, sample: int | None = None, test_last: int | None = None) -> Corpus:
    if path.suffix == ".mat":
        return _read_matlab(path)
    if (path / "train.npz").exists():
        return _read_split_folder(path)
    matrix = _read_matrix(path)
    rows = np.sort(np.random.default_rng(0).permutation(matrix.shape[0])[: sample or None])
    matrix = matrix[rows]
    n_rows = matrix.shape[0]
    is_test = np.arange(n_rows) >= n_rows - test_last if test_last else _pick(n_rows, 0.1, seed=0)
    labels = _read_labels(path)
    return Corpus(
        path.name,
        matrix[~is_test],
        *split_tokens(matrix[is_test], 0.2, seed=0),
        *((None, None) if labels is None else (labels[rows][~is_test], labels[rows][is_test])),
    )


def validation_part(corpus: Corpus) -> Corpus:
    """The training rows alone, split again, for choosing settings."""
    held = _pick(corpus.train.shape[0], 0.15, seed=1)
    labels = corpus.train_labels
    return Corpus(
        corpus.name,
        corpus.train[~held],
        *split_tokens(corpus.train[held], 0.2, seed=1),
        *((None, None) if labels is None else (labels[~held], labels[held])),
    )


def _pick(n_rows: int, share: float, seed: int) -> np.ndarray:
    picked = np.zeros(n_rows, bool)
    picked[np.random.default_rng(seed).permutation(n_rows)[: round(share * n_rows)]] = True
    return picked


def _read_npz(path: Path) -> csr_array:
    return as_counts(sparse.load_npz(path))


def _read_matlab(path: Path) -> Corpus:
    """Matrices are words by documents, and "Heldout" is the part that the model sees."""
    with path.open("rb") as file:
        contents = io.loadmat(file)
    parts = (as_counts(contents[f"words{part}"].T) for part in ("Train", "Heldout", "Test"))
    labels = (contents.get(f"labels{part}") for part in ("Train", "Test"))
    return Corpus(path.stem, *parts, *(None if y is None else y.ravel() for y in labels))


def _read_split_folder(path: Path) -> Corpus:
    if (path / "test_scored20.npz").exists():
        parts = _read_npz(path / "test_observed80.npz"), _read_npz(path / "test_scored20.npz")
    else:
        parts = split_tokens(_read_npz(path / "test.npz"), 0.2, seed=0)
    files = path / "train_labels.txt", path / "test_labels.txt"
    labels = (np.loadtxt(file, dtype=int) if file.exists() else None for file in files)
    return Corpus(path.name, _read_npz(path / "train.npz"), *parts, *labels)


def _read_labels(path: Path) -> np.ndarray | None:
    """The classes in a table beside the counts, numbered from 0."""
    for name, column in _LABEL_COLUMNS.items():
        if (path / name).exists() and column in (table := pd.read_csv(path / name)):
            return pd.factorize(table[column], sort=True)[0]
    return None


def _read_matrix(path: Path) -> csr_array:
    patterns = "counts.npz", "docword.*", "*.csv*"
    found = [file for pattern in patterns for file in sorted(path.glob(pattern))]
    if not path.is_file() and not found:
        raise FileNotFoundError(f"There is no corpus at {path}")
    file = path if path.is_file() else found[0]
    if file.suffix == ".npz":
        return _read_npz(file)
    if file.name.startswith("docword."):
        rows, columns, counts = np.loadtxt(file, skiprows=3, dtype=int).T
        return as_counts(sparse.coo_array((counts, (rows - 1, columns - 1))))
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    if "drug" in table:
        return dpfm.read(file, row_column="hadm_id", item_column="drug").matrix
    for name in {"response", "text"} & set(table):
        return dpfm.read(file, text_column=name).matrix
    rows, columns = (pd.factorize(table.iloc[:, at])[0] for at in (0, 1))
    return as_counts(sparse.coo_array((table.iloc[:, 2].astype(int), (rows, columns))))
