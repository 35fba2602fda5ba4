"""How alike the factors of different chains are."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.draws import Draw
from dpfm._model.structure import Sum, as_shares
from dpfm._support.arrays import Array

_LEAST_DEPARTURE = 1e-3  # a lone factor has none
_SAME = 0.9  # a cosine
_TOP = 20  # columns, by which a reader knows a factor
_LEAST_TOP_WEIGHT = 0.02  # of the largest; a narrow factor has fewer top columns
_NEAR_TIE = 0.95  # of the last top weight; the order of such columns is chance


class Profiles(NamedTuple):
    """Factors by columns. The prior is left out, since it makes all small factors look alike."""

    weights: csr_array
    departures: csr_array  # sqrt(weights) - sqrt(the corpus's) where that is above 0, of length 1


def _as_distributions(counts: csr_array) -> csr_array:
    return csr_array(counts / counts.sum(axis=1).clip(1e-12)[:, None])


def profiles(mean: Draw, layer: int, mixing: csr_array | None = None) -> Profiles:
    """The profiles of a layer's factors in a chain's mean draw; with ``mixing``, of mixtures."""
    counts = [csr_array(stored.counts().T, dtype=float) for stored in mean.loadings[: layer + 1]]
    weights = _as_distributions(counts[0])
    sizes = as_shares(mean.row_means[0][Sum.ASSIGNED])
    corpus = sizes @ weights
    for uses in counts[1:]:  # each factor's tokens go to its parents
        tokens = csr_array(uses * (sizes / uses.sum(axis=0).clip(1e-9)))
        weights, sizes = csr_array(_as_distributions(tokens) @ weights), tokens.sum(axis=1)
    if mixing is not None:
        weights = csr_array(mixing @ weights)
    roots = weights.sqrt()
    roots.data = (roots.data - np.sqrt(corpus[roots.indices])).clip(0)
    roots.eliminate_zeros()
    lengths = np.sqrt((roots**2).sum(axis=1))
    lengths[lengths < _LEAST_DEPARTURE] = np.inf
    return Profiles(weights, csr_array(roots / lengths[:, None]))


def cosines_between(first: csr_array, other: csr_array) -> Array:
    """The cosine of each factor in one table of departures with each in another."""
    return first @ other.T.toarray(order="C")  # quicker than a product of two sparse tables


def _top_columns(weights: csr_array, part_of_last: float, part_of_first: float) -> csr_array:
    """A table of factors by columns, with a 1 for each of a factor's top columns.

    Such a column's weight reaches the given parts of the 20th largest weight and of the largest.
    """
    marks = weights.copy()
    for begin, end in pairwise(weights.indptr):
        values = weights.data[begin:end]
        largest = np.sort(values)[-_TOP:].tolist()
        if largest:
            limit = max(part_of_last * largest[0], part_of_first * largest[-1])
            marks.data[begin:end] = values >= limit
    marks.eliminate_zeros()
    return marks


def agreement(first: Profiles, others: Sequence[Profiles]) -> Array:
    """From 0 to 1 for each factor: its likeness to its best match, as a mean over the other chains.

    A likeness is the part of the factor's top columns that are at the top of the match too. Common
    columns are at the top of any factor, so it is at most the cosine of the two departures.
    """
    top = _top_columns(first.weights, 1, _LEAST_TOP_WEIGHT)
    sizes = top.sum(axis=1).clip(1)
    scores = []
    for other in others:
        shared = (top @ _top_columns(other.weights, _NEAR_TIE, 0).T).toarray() / sizes[:, None]
        cosines = cosines_between(first.departures, other.departures)
        scores.append(np.minimum(shared, cosines).max(axis=1))
    return np.mean(scores, axis=0).clip(0, 1)


class Nearest(NamedTuple):
    """For each topic of the first chain, the one of another chain that is most like it."""

    numbers: Array
    is_twin: Array  # whether the two are the same topic
    noise: Array  # 1 / n, if two samples of n tokens from one topic would differ as much


def nearest_topics(first: Profiles, other: Profiles) -> Nearest:
    cosines = cosines_between(first.departures, other.departures)
    numbers, largest = cosines.argmax(axis=1), cosines.max(axis=1)
    # A topic that is like the whole corpus has no departures to go by.
    is_plain = largest == 0
    overlaps = first.weights[is_plain].sqrt() @ other.weights.sqrt().T
    numbers[is_plain] = overlaps.toarray().argmax(axis=1)
    # The root of a frequency in n tokens has the variance 1 / 4n.
    gaps = first.weights.sqrt() - other.weights[numbers].sqrt()
    noise = 2 * gaps.power(2).sum(axis=1) / np.diff(gaps.indptr).clip(1)
    return Nearest(numbers, largest > _SAME, noise)
