"""Which factors are one. Gibbs sampling alone would keep every surplus factor in use."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import entr, gammaln

from dpfm._utils.native import Array

_PRICE_BY_ROW, _PRICE_BY_COUNT = 0.4, 0.1
_CANDIDATES = 3  # of each factor: those that overlap it most, which alone are weighed
_LEAST_OVERLAP = 0.2

Pairs = Iterable[tuple[int, int]]


def joining(pairs: Pairs, width: int) -> Array:
    """An edit's targets: the second of a pair joins the first, if no earlier pair has either."""
    targets, touched = np.arange(width), set[int]()
    for kept, copy in pairs:
        if touched.isdisjoint((kept, copy)):
            touched.update((kept, copy))
            targets[copy] = kept
    return targets


def copies(counts: Array, n_rows: Array, eta: float, kinds: Sequence[Array] = ()) -> Pairs:
    """Pairs whose inputs give too little evidence that they are two, the weakest first.

    The evidence is the log Bayes factor of two Dirichlet-multinomials against one. The sampler has
    chosen the two sides, so it has to reach a part of the cost of naming a side for each row,
    or else a smaller part of that for each count, which is the limit where rows are short.
    Enough evidence in one of the ``kinds`` of inputs will do, however short that kind is.
    """
    cells = np.flatnonzero(counts >= 0.5)
    places = np.divmod(cells, counts.shape[1])
    values = counts[places].astype(np.float64)
    held = csc_array((values, places), shape=counts.shape)
    roots = csr_array((np.sqrt(values / held.sum(axis=0)[places[1]]), places), shape=counts.shape)
    # SciPy's sparse product is serial, so its rounding does not depend on a thread count.
    overlap = (roots.T @ roots).toarray()
    np.fill_diagonal(overlap, 0)
    best = np.argsort(-overlap, axis=1, kind="stable")[:, :_CANDIDATES]
    pairs = np.column_stack([np.repeat(np.arange(len(best)), best.shape[1]), best.ravel()])
    pairs = np.unique(np.sort(pairs[overlap[*pairs.T] > _LEAST_OVERLAP]), axis=0)
    if not len(pairs):
        return []
    tables = [held[own] for own in kinds] or [held]
    ratios = np.max([_evidence_over_price(own, pairs, n_rows, eta) for own in tables], axis=0)
    order = np.argsort(ratios, kind="stable")
    return pairs[order[ratios[order] < 1]].tolist()


def _evidence_over_price(held: csc_array, pairs: Array, n_rows: Array, eta: float) -> Array:
    def evidence(parts: csc_array) -> Array:
        logs, mass = parts.copy(), eta * parts.shape[0]
        logs.data = gammaln(eta + parts.data) - gammaln(eta)
        return logs.sum(axis=0) + gammaln(mass) - gammaln(mass + parts.sum(axis=0))

    gain = evidence(held)[pairs].sum(axis=1) - evidence(held[:, pairs[:, 0]] + held[:, pairs[:, 1]])
    by_row, by_count = (
        entr(own).sum(axis=1) - entr(own.sum(axis=1))
        for own in (n_rows[pairs].astype(float), held.sum(axis=0)[pairs])
    )
    return gain / np.minimum(_PRICE_BY_ROW * by_row, _PRICE_BY_COUNT * by_count).clip(0.1)
