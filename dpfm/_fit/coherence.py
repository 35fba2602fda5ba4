"""How much each topic's leading columns occur together, by a measure that suits any counts.

A row *has* a column if it has more of it than its length would give it. For a rare
word, that is mere presence; for a gene that every cell has, it is a high count.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array, csr_array

from dpfm._support.arrays import Array

_LEADING = 10  # columns of each topic
_LARGEST_TOPIC = 0.15  # of the tokens; by a larger one's lower bar, filler would pass
# In standard deviations. A gene may mark a topic by being above its mean, or only by being far
# above it, so a topic gets the better of two scores.
_MARGINS = 0, 1
_PRIOR_ROWS = 0.3  # added to those that have a pair, and to those that would by chance


def coherence(counts: csr_array, sample: csr_array) -> Array:
    """For each topic, from about 0.1 if its columns meet by chance, to 1. An empty one has NaN.

    ``counts`` is columns by topics. The result is the mean NPMI of two of a topic's most relevant
    columns, each drawn by its relevance, p / sqrt(q). The same column twice scores 1, since a topic
    of short rows may be little more than one word.
    """
    totals = counts.sum(axis=1)
    relevance = csc_array(counts / np.sqrt(totals.clip(1e-30))[:, None])
    sizes = counts.sum(axis=0) / max(totals.sum(), 1e-30)
    residuals = _standard_residuals(sample)
    crowdings = [_crowding(residuals, margin) for margin in _MARGINS]
    scores = np.full(len(sizes), np.nan)
    for topic, (begin, end) in enumerate(pairwise(relevance.indptr)):
        if sizes[topic] == 0:
            continue
        leading = begin + np.argsort(-relevance.data[begin:end], kind="stable")[:_LEADING]
        weights = relevance.data[leading] / relevance.data[leading].sum()
        of_leading = residuals[relevance.indices[leading]].toarray()
        tables = [
            _npmi(of_leading > margin, crowding, sizes[topic])
            for margin, crowding in zip(_MARGINS, crowdings, strict=True)
        ]
        scores[topic] = np.einsum("i,wij,j->w", weights, tables, weights).max()
    return scores


def _crowding(residuals: csr_array, margin: float) -> float:
    """How much oftener any two columns meet because long rows have more of them all."""
    loads = np.bincount(residuals.indices, residuals.data > margin, residuals.shape[1])
    return max(1, np.mean(loads * (loads - 1)) / max(loads.mean() ** 2, 1e-30))


def _npmi(is_in_row: Array, crowding: float, size: float) -> Array:
    """Each pair of columns' PMI, over the most that a pair can have in a topic of this size."""
    n_rows = is_in_row.shape[1]
    marks = is_in_row.astype(np.float32)  # whose sums are exact in any order
    together = (marks @ marks.T).astype(float)
    by_chance = crowding * np.outer(together.diagonal(), together.diagonal()) / n_rows
    most = -np.log(np.clip(together / n_rows, min(size, _LARGEST_TOPIC), 0.5))
    table = np.log((together + _PRIOR_ROWS) / (by_chance + _PRIOR_ROWS)) / most
    np.fill_diagonal(table, 1)
    return table.clip(max=1)


def _standard_residuals(sample: csr_array) -> csr_array:
    """Columns by rows: each non-zero's Pearson residual, in its column's standard deviations."""
    totals, columns = sample.sum(axis=0), sample.indices
    lengths = np.repeat(sample.sum(axis=1), np.diff(sample.indptr))
    expected = (lengths * (totals / max(totals.sum(), 1e-30))[columns]).clip(1e-30)
    # The sum of (x - e)^2 / e over all rows is that of x^2 / e, less the total.
    squares = np.bincount(columns, sample.data / expected * sample.data, len(totals)) - totals
    deviations = np.sqrt(expected * (squares.clip(1e-9) / sample.shape[0])[columns])
    residuals = ((sample.data - expected) / deviations).astype(np.float32)
    return csr_array((residuals, columns, sample.indptr), sample.shape).T.tocsr()
