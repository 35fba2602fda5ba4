"""Drawing the counts of rows whose shares of the topics are known."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from dpfm._model.structure import as_shares
from dpfm._support.arrays import Array

_TOKEN_COST = 4  # the time to draw a token, as a multiple of that for a column's count


def draw_counts(
    theta: Array, topics: Array, totals: Array | None, lengths: Array, rng: np.random.Generator
) -> csr_array:
    """Draw rows of these lengths, from the mixtures of ``topics`` that ``theta`` gives.

    With ``totals``, each row has frequencies of its own, as if from so many tokens of its mixture.
    Rows are drawn by tokens or by columns, whichever is quicker. The distribution is the same.
    """
    if _TOKEN_COST * lengths.mean() < topics.shape[1]:
        return _by_tokens(theta, topics, totals, lengths, rng)
    return _by_columns(theta, topics, totals, lengths, rng)


def _by_columns(
    theta: Array, topics: Array, totals: Array | None, lengths: Array, rng: np.random.Generator
) -> csr_array:
    chances = as_shares(theta @ topics)
    if totals is not None:
        # A Dirichlet, drawn in logarithms, since a gamma of a small shape underflows.
        shapes = chances * totals[:, None]
        logs = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
        chances = as_shares(softmax(logs, axis=1))
    return csr_array(rng.multinomial(lengths, chances))


def _by_tokens(
    theta: Array, topics: Array, totals: Array | None, lengths: Array, rng: np.random.Generator
) -> csr_array:
    rows = np.repeat(np.arange(len(lengths)), lengths)
    token_topics = _pick(theta, rows, rng)
    columns = _pick(topics, token_topics, rng)
    if totals is not None:
        columns = columns[_originals(rows, lengths, totals, rng)]
    counts = np.ones(len(rows), np.int64)
    cells = rows.astype(np.int32), columns.astype(np.int32)
    return csr_array((counts, cells), (len(lengths), topics.shape[1]))


def _pick(weights: Array, lines: Array, rng: np.random.Generator) -> Array:
    """Draw a position from each of these ``lines`` of a table, in proportion to its weights."""
    n_lines, width = weights.shape
    ends = np.array(weights, float, order="C")
    np.cumsum(ends, axis=1, out=ends)
    ends /= ends[:, [-1]]
    ends += np.arange(n_lines)[:, None]  # so that one search serves all lines
    places = np.searchsorted(ends.ravel(), lines + rng.random(len(lines)), "right")
    return (places - lines * width).clip(0, width - 1)


def _originals(rows: Array, lengths: Array, totals: Array, rng: np.random.Generator) -> Array:
    """The token that each one is a copy of, by Polya's urn. A fresh token is its own.

    After n tokens of a row with the total T, the next copies one of them with the chance
    n / (n + T).
    """
    tokens = np.arange(len(rows))
    row_starts = (lengths.cumsum() - lengths)[rows]
    n_earlier = tokens - row_starts
    drawn = rng.random(len(rows)) * (n_earlier + totals[rows])
    originals = np.where(drawn < n_earlier, row_starts + drawn.astype(np.int64), tokens)
    while not np.array_equal(earlier := originals[originals], originals):  # copies of copies
        originals = earlier
    return originals
