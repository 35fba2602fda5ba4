"""Choosing the likelihood: do the rows repeat their columns more than topics explain?

Counting repeats cannot tell, since narrow topics make them too. So a small Poisson model is fitted
to most tokens of a sample, and is offered the help of each row's own tokens to predict the rest.
That takes long rows thinned, which hides a mild overdispersion of large counts. So those rows are
also tested whole, by their variance about such a model.

The models have a fixed size and seed, so the choice follows from the counts alone.
"""

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.start.topics import Sample, Start
from dpfm._fit.start.weights import spreads
from dpfm._model.native import used_columns
from dpfm._rows.counts import split_tokens
from dpfm._rows.sources import first_rows
from dpfm._support.arrays import Array

# Non-zeros and topics. Topics that a pilot misses look like repeats, so a doubt gets a larger one.
_PILOTS = (100_000, 64), (400_000, 128)
_LONGEST = 1000  # tokens; longer rows are thinned, or they would show the pilot's own errors
_ETA = 0.05
# In log probability per token. Poisson data mostly gain under 0.01, and texts over 0.1.
_LEAST_GAIN, _PLAIN_GAIN = 0.02, 0.08
_STANDARD_ERRORS = 3
_LEAST_SPREAD = 2  # the median column's variance over its mean; Poisson counts have at most 1
_MOST_OF_RANK = 0.25  # that a pilot's topics may take, or it would fit the noise


def thinned(matrix: csr_array, longest: float) -> csr_array:
    """The rows, with tokens left out at random from those that are longer than this."""
    lengths = np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
    kept = np.random.default_rng(0).binomial(matrix.data, np.minimum(1, longest / lengths))
    matrix = csr_array((kept, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    matrix.eliminate_zeros()
    return matrix


def has_repeats(sample: csr_array, threads: int) -> bool:
    """Whether the rows repeat their columns more than topics explain."""
    return _is_overdispersed(sample, threads) or _gains_from_repeats(sample, threads)


def _is_overdispersed(sample: csr_array, threads: int) -> bool:
    """Whether the counts of long rows vary far more about a Poisson model than they should."""
    if np.median(sample.sum(axis=1)) <= _LONGEST:
        return False
    for n_entries, most_topics in _PILOTS:
        head = first_rows(sample, n_entries)
        _, matrix = used_columns(head)
        n_topics = int(np.clip(_MOST_OF_RANK * min(matrix.shape), 1, most_topics))
        pilot = Start(Sample.plain(matrix, _ETA), n_topics, 0, threads).rough_topics(n_topics)
        pilot.relax(discounts=False)
        if np.median(spreads(pilot)) <= _LEAST_SPREAD:
            return False
        if head.nnz < n_entries:
            break
    return True


def _gains_from_repeats(sample: csr_array, threads: int) -> bool:
    """Whether a row's own tokens clearly help to predict its others."""
    for n_entries, n_topics in _PILOTS:
        head = first_rows(sample, n_entries)
        gain, error = gain_from_repeats(head, n_topics, threads)
        if gain <= max(_LEAST_GAIN, _STANDARD_ERRORS * error):
            return False
        if gain > _PLAIN_GAIN or head.nnz < n_entries:
            break
    return True


def gain_from_repeats(matrix: csr_array, n_topics: int, threads: int) -> tuple[float, float]:
    """The best gain from mixing in each row's own frequencies, and its standard error."""
    seen, hidden = split_tokens(used_columns(thinned(matrix, _LONGEST))[1], 0.2, 0)
    rows = np.repeat(np.arange(seen.shape[0]), np.diff(hidden.indptr))
    if not (seen * hidden).nnz:
        return 0.0, 0.0
    frequencies = seen[rows, hidden.indices] / np.maximum(seen.sum(axis=1), 1)[rows]
    ratios = frequencies / _pilot_probabilities(seen, hidden, n_topics, threads)
    candidates = (hidden.data * np.log1p(share * (ratios - 1)) for share in 0.7 ** np.arange(1, 16))
    gains = np.bincount(rows, max(candidates, key=np.sum), seen.shape[0])
    lengths = hidden.sum(axis=1)
    mean = gains.sum() / hidden.sum()
    return float(mean), float(np.sqrt(np.square(gains - mean * lengths).sum()) / lengths.sum())


def _pilot_probabilities(seen: csr_array, hidden: csr_array, n_topics: int, threads: int) -> Array:
    """The chance of each entry of ``hidden``, by a Poisson model of the ``seen`` tokens."""
    pilot = Start(Sample.plain(seen, _ETA), n_topics, 0, threads).rough_topics(n_topics)
    pilot.relax(discounts=False)
    return pilot.probabilities(hidden)
