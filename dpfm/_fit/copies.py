"""Finding factors that are copies. Gibbs sampling alone would keep every surplus one in use."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import entr, gammaln

from dpfm._support.arrays import Array

# The evidence that two factors need, as a share of the cost of naming a side for each row or count.
_PRICE_BY_ROW = 0.4
_PRICE_BY_COUNT = 0.1
_CANDIDATES = 3  # each factor is compared only with this many others: those that overlap it most
_LEAST_OVERLAP = 0.2

Pairs = Iterable[tuple[int, int]]


def joining(pairs: Pairs, width: int) -> Array:
    """An edit's targets: the second of a pair joins the first, if no earlier pair has either."""
    targets = np.arange(width)
    touched: set[int] = set()
    for kept, copy in pairs:
        if touched.isdisjoint((kept, copy)):
            touched.update((kept, copy))
            targets[copy] = kept
    return targets


def copies(counts: Array, n_rows: Array, eta: float, kinds: Sequence[Array] = ()) -> Pairs:
    """The pairs of factors with too little evidence that they are two, the weakest first.

    ``counts`` is inputs by factors. The evidence is the log Bayes factor of two
    Dirichlet-multinomials against one. The sampler has chosen the two sides, so the evidence has to
    reach a share of the cost of naming a side for each row, or else a smaller share of that cost
    for each count, which is the limit where rows are short. Enough evidence in one of the ``kinds``
    of inputs will do, however short that kind is.
    """
    cells = np.divmod(np.flatnonzero(counts >= 0.5), counts.shape[1])  # inputs, and their factors
    values = counts[cells].astype(np.float64)
    table = csc_array((values, cells), shape=counts.shape)
    roots = csr_array((np.sqrt(values / table.sum(axis=0)[cells[1]]), cells), shape=counts.shape)
    pairs = _overlapping_pairs(roots)
    if not len(pairs):
        return []
    tables = [table[inputs] for inputs in kinds] if kinds else [table]
    ratios_by_kind = [_evidence_over_price(kind_table, pairs, n_rows, eta) for kind_table in tables]
    ratios = np.max(ratios_by_kind, axis=0)
    order = np.argsort(ratios, kind="stable")
    return pairs[order[ratios[order] < 1]].tolist()


def _overlapping_pairs(roots: csr_array) -> Array:
    """The pairs that are worth comparing, given the square roots of the factors' frequencies."""
    # SciPy's sparse product is serial, so its rounding does not depend on a thread count.
    overlap = (roots.T @ roots).toarray()
    np.fill_diagonal(overlap, 0)
    nearest = np.argsort(-overlap, axis=1, kind="stable")[:, :_CANDIDATES]
    factors = np.repeat(np.arange(len(nearest)), nearest.shape[1])
    pairs = np.column_stack([factors, nearest.ravel()])
    return np.unique(np.sort(pairs[overlap[*pairs.T] > _LEAST_OVERLAP]), axis=0)


def _evidence_over_price(table: csc_array, pairs: Array, n_rows: Array, eta: float) -> Array:
    """For each pair, the evidence that its factors are two, over the evidence that is needed."""
    apart = _log_evidence(table, eta)[pairs].sum(axis=1)
    together = _log_evidence(table[:, pairs[:, 0]] + table[:, pairs[:, 1]], eta)
    price_by_row = _PRICE_BY_ROW * _cost_of_naming_sides(n_rows[pairs].astype(float))
    price_by_count = _PRICE_BY_COUNT * _cost_of_naming_sides(table.sum(axis=0)[pairs])
    return (apart - together) / np.minimum(price_by_row, price_by_count).clip(0.1)


def _log_evidence(table: csc_array, eta: float) -> Array:
    """The Dirichlet-multinomial log likelihood of each factor's counts."""
    prior_mass = eta * table.shape[0]
    logs = table.copy()
    logs.data = gammaln(eta + table.data) - gammaln(eta)
    return logs.sum(axis=0) + gammaln(prior_mass) - gammaln(prior_mass + table.sum(axis=0))


def _cost_of_naming_sides(sizes: Array) -> Array:
    """The nats that it takes to say which side each item is on, for each pair of sides' sizes."""
    return entr(sizes).sum(axis=1) - entr(sizes.sum(axis=1))
