"""The measures that `dpfm.quality` offers."""

from typing import Any

import numpy as np

from dpfm._model.structure import as_shares
from dpfm._rows.counts import as_counts
from dpfm._support.arrays import Array
from dpfm._support.checks import one_of, whole_number

_TINY = 1e-12  # added to a joint frequency, as in gensim


def _top_columns(components: Any, n: int) -> tuple[Array, Array]:
    """The topics as distributions, and each one's heaviest columns, heaviest first."""
    weights = np.asarray(components, dtype=float)
    if weights.ndim != 2 or not weights.size or not np.isfinite(weights).all() or weights.min() < 0:
        raise ValueError("components must be finite, non-negative weights of topics by columns.")
    n = whole_number("n", n, 1)
    top = np.array([np.argsort(-topic, kind="stable")[:n] for topic in weights])
    return as_shares(weights), top


def coherence(components: Any, X: Any, measure: str = "npmi", n: int = 10) -> Array:
    """How often each topic's ``n`` top columns occur in the same rows of ``X``; higher is better.

    With p the share of rows, each is a mean over pairs in which column j ranks above column i:
    "npmi" of log(p_ij / (p_i p_j)) / -log p_ij, from -1 to 1, and "umass" of log(p_ij / p_j).
    A column that never occurs counts as occurring once, alone.

    Parameters
    ----------
    components : array of shape (topics, columns)
        Non-negative weights.
    X : counts
        The rows in which columns are seen to occur together.
    measure : {"npmi", "umass"}, default="npmi"
        Which of the two.
    n : int, default=10
        How many of each topic's heaviest columns count.

    Returns
    -------
    ndarray of shape (topics,)
    """
    one_of("measure", measure, "npmi", "umass")
    weights, top = _top_columns(components, n)
    matrix = as_counts(X)
    n_rows, n_columns = matrix.shape
    if n_columns != weights.shape[1]:
        raise ValueError(f"X has {n_columns} columns, but the topics have {weights.shape[1]}.")
    if top.shape[1] < 2:
        return np.zeros(len(top))
    used, positions = np.unique(top, return_inverse=True)
    present = (matrix[:, used] > 0).astype(np.int64).tocsc()
    lower, higher = np.tril_indices(top.shape[1], -1)
    scores = []
    for topic_columns in positions.reshape(top.shape):
        rows = present[:, topic_columns]
        together = (rows.T @ rows).toarray() / n_rows
        alone = np.maximum(together.diagonal(), 1 / n_rows)
        joint = together[lower, higher] + _TINY
        if measure == "umass":
            scores.append(np.log(joint / alone[higher]))
        else:
            npmi = np.log(joint / (alone[lower] * alone[higher])) / -np.log(joint)
            scores.append(np.where(joint >= 1, 1, npmi.clip(-1, 1)))
    return np.mean(scores, axis=1)


def diversity(components: Any, n: int = 25) -> float:
    """The share of distinct columns among all topics' ``n`` top ones; 1 means no overlap.

    Parameters
    ----------
    components, n
        As for `coherence`.

    Returns
    -------
    float
    """
    top = _top_columns(components, n)[1]
    return len(np.unique(top)) / top.size


def exclusivity(components: Any, n: int = 10) -> Array:
    """For each topic, its mean share of all topics' weight on its ``n`` top columns.

    Parameters
    ----------
    components, n
        As for `coherence`.

    Returns
    -------
    ndarray of shape (topics,)
    """
    weights, top = _top_columns(components, n)
    return np.take_along_axis(weights / weights.sum(axis=0), top, axis=1).mean(axis=1)
