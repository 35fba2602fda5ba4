"""A sample of a corpus that depends neither on the order of its rows nor on copies of them."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from dpfm._model.native import row_hashes
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_DOUBT = 1000  # a row keeps at most this many times the copies that chance would give it
_BATCH_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # by which each further batch moves a row's hash


def distinct_rows(parts: Iterable[Rows], n_entries: int) -> Rows:
    """The rows with the lowest hashes, in that order, until they hold this many non-zeros.

    A row is taken once, unless it is so short that other rows may well be the same by chance.
    The same counts in another batch are another row.
    """
    kept: list[Rows] = []  # one part, once there is any
    hashes: Array = np.zeros(0, np.uint64)
    copies: Array = np.zeros(0)
    n_rows = 0
    for part in parts:
        sizes = np.diff(part.matrix.indptr)
        filled = np.flatnonzero(sizes)
        n_rows += len(filled)
        chosen, new_hashes, new_copies = _lowest(
            _hashes(part)[filled], np.ones(len(filled)), sizes[filled], n_entries
        )
        rows = Rows.stacked([*kept, part[filled[chosen]]])
        chosen, hashes, copies = _lowest(
            np.append(hashes, new_hashes),
            np.append(copies, new_copies),
            np.diff(rows.matrix.indptr),
            n_entries,
        )
        kept = [rows[chosen]]
    (rows,) = kept
    n_repeats = np.gcd.reduce(copies.astype(np.int64), initial=0) or 1  # of the whole corpus
    copies = np.minimum(copies, _DOUBT * n_rows * _chances(rows.matrix, copies)) / n_repeats
    copies *= min(1, n_entries / max(1, copies @ np.diff(rows.matrix.indptr)))
    return rows[np.repeat(np.arange(len(copies)), copies.round().clip(1).astype(int))]


def _hashes(rows: Rows) -> Array:
    hashes = row_hashes(rows.matrix)
    if rows.batches is not None:
        hashes += rows.batches.astype(np.uint64) * _BATCH_STRIDE
    return hashes


def _lowest(hashes: Array, copies: Array, sizes: Array, n_entries: int) -> tuple[Array, ...]:
    """The last row with each of the lowest hashes, those hashes, and each one's sum of copies."""
    distinct, places = np.unique(hashes, return_inverse=True)
    lasts = np.zeros(len(distinct), np.int64)
    np.maximum.at(lasts, places, np.arange(len(hashes)))
    n_kept = 1 + np.searchsorted(sizes[lasts].cumsum(), n_entries)
    return lasts[:n_kept], distinct[:n_kept], np.bincount(places, copies)[:n_kept]


def _chances(matrix: csr_array, copies: Array) -> Array:
    """Each row's probability, given its length, if tokens fell on columns independently."""
    totals = copies @ matrix
    logs = matrix.astype(float)
    logs.data = logs.data * np.log(totals[logs.indices] / totals.sum()) - gammaln(logs.data + 1)
    return np.exp(gammaln(matrix.sum(axis=1) + 1) + logs.sum(axis=1))
