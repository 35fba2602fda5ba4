"""A sample of a corpus that depends neither on the order of its rows nor on copies of them."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.special import gammaln

from dpfm._native import row_hashes
from dpfm._utils.native import Array

_DOUBT = 1000  # a row keeps at most this many times the copies that chance would give it


def distinct_rows(parts: Iterable[csr_array], n_entries: int) -> csr_array:
    """The rows with the lowest hashes, in that order, until they hold this many non-zeros.

    A row is taken once, unless it is so short that other rows may well be the same by chance.
    """
    kept: list[csr_array] = []
    copies: Array = np.zeros(0)
    hashes, n_rows = np.zeros(0, np.uint64), 0
    for part in parts:
        sizes = np.diff(part.indptr)
        filled = np.flatnonzero(sizes)
        n_rows += len(filled)
        chosen, own_hashes, own_copies = _lowest(
            row_hashes(part)[filled], np.ones(len(filled)), sizes[filled], n_entries
        )
        matrix = sparse.vstack([*kept, part[filled[chosen]]], format="csr")
        hashes, copies = np.append(hashes, own_hashes), np.append(copies, own_copies)
        chosen, hashes, copies = _lowest(hashes, copies, np.diff(matrix.indptr), n_entries)
        kept = [matrix[chosen]]
    repeats = np.gcd.reduce(copies.astype(np.int64), initial=0) or 1  # if all of it is repeated
    copies = np.minimum(copies, _DOUBT * n_rows * _chances(kept[0], copies)) / repeats
    copies *= min(1, n_entries / max(1, copies @ np.diff(kept[0].indptr)))
    return kept[0][np.repeat(np.arange(len(copies)), copies.round().clip(1).astype(int))]


def _lowest(hashes: Array, copies: Array, sizes: Array, n_entries: int) -> tuple[Array, ...]:
    """One row for each of the lowest hashes; those hashes; and each one's sum of copies."""
    hashes, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    size = 1 + np.searchsorted(sizes[firsts].cumsum(), n_entries)
    return firsts[:size], hashes[:size], np.bincount(places, copies)[:size]


def _chances(matrix: csr_array, copies: Array) -> Array:
    """Each row's probability, given its length, if tokens fell on columns independently."""
    totals, logs = copies @ matrix, matrix.astype(float)
    logs.data = logs.data * np.log(totals[logs.indices] / totals.sum()) - gammaln(logs.data + 1)
    return np.exp(gammaln(matrix.sum(axis=1) + 1) + logs.sum(axis=1))
