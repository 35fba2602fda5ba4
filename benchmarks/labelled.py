"""Whole corpora with a class for each row, for measures that choose their own held-out rows."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import dpfm

_MOST_WORDS = 8000
_CLASS_COLUMNS = "label", "section", "category", "tag", "subpop", "cell_type", "rating"


def read_labelled(folder: Path) -> tuple[csr_array, np.ndarray]:
    """The counts, and each row's number of its class."""
    if (folder / "train.npz").exists():
        matrix = csr_array(sparse.load_npz(folder / "train.npz"))
        classes = np.loadtxt(folder / "train_labels.txt", dtype=int)
        return _common_content_words(matrix, folder / "vocab.txt"), classes
    for file in sorted(folder.glob("*.csv*")):
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        for column in _CLASS_COLUMNS:
            if column in table:
                return _counts_of(file, table), pd.factorize(table[column], sort=True)[0]
    raise FileNotFoundError(f"There is no labelled corpus in {folder}")


def _counts_of(file: Path, table: pd.DataFrame) -> csr_array:
    if "text" in table:
        with warnings.catch_warnings(action="ignore"):  # that rare words are left out
            return dpfm.read(file, text_column="text").matrix
    return csr_array(sparse.load_npz(file.with_name("counts.npz")))


def _common_content_words(matrix: csr_array, vocabulary: Path) -> csr_array:
    """A vocabulary that is over the limit loses its stop words, and then its rarest words."""
    if matrix.shape[1] <= _MOST_WORDS:
        return matrix
    n_rows = np.bincount(matrix.indices, minlength=matrix.shape[1])
    n_rows[np.isin(vocabulary.read_text().split(), list(ENGLISH_STOP_WORDS))] = 0
    return matrix[:, np.sort(np.argsort(-n_rows, kind="stable")[:_MOST_WORDS])]


def purity(largest: np.ndarray, classes: np.ndarray) -> float:
    """The part of the rows whose class is the commonest among those with their largest topic."""
    return float(pd.crosstab(largest, classes).max(axis=1).sum() / len(classes))
