"""Simulated rows of the classes that a stream has lately lacked, lest the rule forget them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model import as_shares
from dpfm._utils.native import Array

_MOST_REHEARSED = 3  # for each real row
_RECENT_ROWS = 100  # over which a stream's mix of classes is judged


def _surplus(found: Array, usual: Array) -> float:
    """The share of ``found`` rows that is beyond what chance gives classes of the usual sizes."""
    expected = found.sum() * as_shares(usual)
    return float((found - expected - 2 * np.sqrt(expected) - 1).clip(0).sum() / found.sum())


def updated_mix(recent: Array, present: Array) -> Array:
    """The classes' rows of late. A batch that is unlike the earlier ones replaces them."""
    kept = np.exp(-present.sum() / _RECENT_ROWS) * (1 - _surplus(present, recent))
    return kept * recent + present


def lacking(class_rows: Array, recent: Array) -> Array:
    """How many rows of each class to simulate for each real one: about none in a mixed stream."""
    missing = (as_shares(class_rows) - as_shares(recent)).clip(0)
    return _MOST_REHEARSED * _surplus(recent, class_rows) * as_shares(missing)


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
