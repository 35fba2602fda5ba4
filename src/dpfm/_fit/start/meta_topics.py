"""Starting the upper layers, from the way in which rows use the topics together.

From noise, meta-topics grow into copies of each other, and each keeps a part of every common topic.
The start's rotation instead gives a common topic a factor of its own, and sampling stays in that
arrangement.
"""

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.signal import find_signal
from dpfm._fit.start.topics import Sample, Start
from dpfm._model import as_shares
from dpfm._utils.native import Array

_MOST_CELLS = 1_500_000  # rows by factors, of the rows that are looked at
_LEAST_SHARE = 0.01  # of a row; a smaller one is no sign that the row has the factor
_ETA = 0.05


def _first_rows(by_row: Array) -> Array:
    return by_row[: _MOST_CELLS // max(128, by_row.shape[1])]


def count_groups(by_row: Array, most: int, threads: int) -> int:
    """The number of groups that rows show among some factors, by the survey's test."""
    counts = csr_array(np.floor(_first_rows(by_row) + 0.5))
    return min(most, find_signal(counts, np.zeros(counts.shape[1], int), most, threads).n_topics)


def find_groups(by_row: Array, n_groups: int, key: int, threads: int) -> tuple[Array, Array]:
    """Each factor's part in each of at most so many groups, and the rows' counts of the groups."""
    by_row = _first_rows(by_row[by_row.any(axis=1)])
    shares = as_shares(by_row)
    roots = csr_array(np.sqrt(shares) * (shares > _LEAST_SHARE * shares.max(axis=1, keepdims=True)))
    start = Start(Sample.plain(roots, _ETA), n_groups, key, threads)
    expected = start.rough_topics(n_groups)
    parts = as_shares(expected.by_column)
    return parts, np.einsum("nk,kg->ng", by_row, parts.astype(np.float32))
