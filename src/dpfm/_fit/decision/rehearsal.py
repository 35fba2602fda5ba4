"""Simulated rows of the classes that a stream has lately lacked, lest the rule forget them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model import as_shares
from dpfm._utils.native import Array

_MOST_REHEARSED = 3  # for each real row


def lacking(class_rows: Array, recent: Array) -> Array:
    """How many rows of each class to simulate for each real one: about none in a mixed stream."""
    expected = recent.sum() * as_shares(class_rows + 1e-9)
    surplus = (recent - expected - 2 * np.sqrt(expected) - 1).clip(0).sum() / recent.sum()
    return _MOST_REHEARSED * surplus * as_shares((expected - recent).clip(1e-9))


def rehearsed(
    class_columns: Array, numbers: Array, lengths: Array, rng: np.random.Generator
) -> csr_array:
    """So many rows of each class in turn, drawn from its columns' frequencies."""
    parts = [csr_array((0, len(class_columns)), dtype=np.int64)]
    for code in np.flatnonzero(numbers):
        columns = np.flatnonzero(class_columns[:, code])
        rates = as_shares(class_columns[columns, code].astype(float))
        drawn = csr_array(rng.multinomial(rng.choice(lengths, numbers[code]), rates))
        entries = drawn.data, columns[drawn.indices], drawn.indptr
        parts.append(csr_array(entries, (numbers[code], len(class_columns))))
    return sparse.vstack(parts, format="csr")
