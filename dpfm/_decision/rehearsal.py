"""Simulated rows of the classes that a stream has lately lacked, lest the rule forget them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model.structure import as_shares
from dpfm._support.arrays import Array

_MOST_REHEARSED = 3  # for each real row
_RECENT_ROWS = 100  # over which a stream's mix of classes is judged


def _surplus(observed: Array, usual: Array) -> float:
    """The share of ``observed`` rows beyond what chance gives to classes of the ``usual`` sizes."""
    expected = observed.sum() * as_shares(usual)
    excess = (observed - expected - 2 * np.sqrt(expected) - 1).clip(0)
    return float(excess.sum() / observed.sum())


def updated_mix(recent: Array, present: Array) -> Array:
    """Each class's number of recent rows, after a part of the stream with ``present`` rows of each.

    A part that is unlike the earlier ones replaces them.
    """
    kept = np.exp(-present.sum() / _RECENT_ROWS) * (1 - _surplus(present, recent))
    return kept * recent + present


def lacking(class_rows: Array, recent: Array) -> Array:
    """How many rows of each class to simulate for each real one: about none in a mixed stream."""
    missing = (as_shares(class_rows) - as_shares(recent)).clip(0)
    return _MOST_REHEARSED * _surplus(recent, class_rows) * as_shares(missing)


def rehearsed(
    class_columns: Array, numbers: Array, lengths: Array, rng: np.random.Generator
) -> csr_array:
    """Draw ``numbers[code]`` rows of each class in turn, from its columns' frequencies."""
    n_columns = len(class_columns)
    rows_by_class = [csr_array((0, n_columns), dtype=np.int64)]
    for code in np.flatnonzero(numbers):
        columns = np.flatnonzero(class_columns[:, code])
        frequencies = as_shares(class_columns[columns, code].astype(float))
        row_lengths = rng.choice(lengths, numbers[code])
        drawn = csr_array(rng.multinomial(row_lengths, frequencies))
        entries = (drawn.data, columns[drawn.indices], drawn.indptr)
        rows_by_class.append(csr_array(entries, (numbers[code], n_columns)))
    return sparse.vstack(rows_by_class, format="csr")
