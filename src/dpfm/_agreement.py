"""How alike the factors of different chains are."""

from collections.abc import Sequence
from functools import reduce
from operator import add, matmul
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dpfm._draws import CERTAIN, Draw
from dpfm._model import Sum, as_shares, is_active
from dpfm._utils.native import Array

_LEAST_DEPARTURE = 1e-3  # a lone factor has none
_SAME = 0.9  # a cosine
_TOP = 20  # columns, by which a reader knows a factor


class Profiles(NamedTuple):
    """Factors by columns. The prior is left out, since it makes all small factors look alike."""

    weights: csr_array
    departures: csr_array  # sqrt(weights) - sqrt(the corpus's) where that is above 0, of length 1


def profiles(draws: Sequence[Draw], layer: int, mixing: csr_array | None = None) -> Profiles:
    """With ``mixing``, they are those of these mixtures of the factors."""
    counts = [
        csr_array(reduce(add, (draw.loadings[level].counts() for draw in draws)).T).astype(float)
        for level in range(layer + 1)
    ]
    shares = (csr_array(own / own.sum(axis=1).clip(1e-9)[:, None]) for own in reversed(counts))
    weights = csr_array(reduce(matmul, shares))
    if (sizes := counts[-1].sum(axis=1)).max() > CERTAIN / 2:  # which is not a known topic's use
        sizes = draws[-1].row_means[layer][Sum.ASSIGNED]
    corpus = as_shares(sizes) @ weights
    weights = weights if mixing is None else csr_array(mixing @ weights)
    roots = weights.sqrt()
    roots.data = (roots.data - np.sqrt(corpus[roots.indices])).clip(0)
    lengths = np.sqrt((roots**2).sum(axis=1))
    lengths[lengths < _LEAST_DEPARTURE] = np.inf
    return Profiles(weights, csr_array(roots / lengths[:, None]))


def agreement(own: Profiles, others: Sequence[Profiles]) -> Array:
    """From 0 to 1 for each factor, as a mean over the other chains.

    It is the squared cosine with the best match, times the mean part of its weight that
    each of the factor's top columns keeps there.
    """
    weights, rows = own.weights, np.arange(own.weights.shape[0])
    owners = np.repeat(rows, np.diff(weights.indptr))
    order = np.lexsort((-weights.data, owners))
    top = order[np.arange(len(order)) - weights.indptr[owners] < _TOP]
    owners, columns, values = owners[top], weights.indices[top], weights.data[top]
    result = np.zeros(len(rows))
    for other in others if len(top) else ():
        cosines = (own.departures @ other.departures.T).toarray()
        kept = np.minimum(other.weights[cosines.argmax(axis=1)[owners], columns] / values, 1)
        sizes = np.bincount(owners, minlength=len(rows)).clip(1)
        result += cosines.max(axis=1) ** 2 * np.bincount(owners, kept, len(rows)) / sizes
    return (result / len(others)).clip(0, 1)


def twins(chains: Sequence[Sequence[Draw]]) -> list[Array]:
    """For each other chain, its number for each of the first's topics; -1 if none is the same."""
    own, *others = (profiles(draws, 0).departures for draws in chains)
    cosines = ((own @ other.T).toarray() for other in others)
    return [np.where(table.max(axis=1) > _SAME, table.argmax(axis=1), -1) for table in cosines]


def most_typical(chains: Sequence[Sequence[Draw]]) -> int:
    """The chain whose topics the others find best."""
    each = [profiles(draws, 0) for draws in chains]
    scores = [
        agreement(own, each[:at] + each[at + 1 :])[is_active(chains[at][-1].row_means[0])].mean()
        for at, own in enumerate(each)
    ]
    return int(np.argmax(scores))
