"""Moving topics from where they are too many to where they are too few.

The directions follow the rows' sizes, so a large theme gets several topics, while rare ones share
one. Passes cannot mend that, but cutting the mixed topics and joining the alike ones does.
"""

import numpy as np

from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._support.arrays import Array
from dpfm._support.blas import one_blas_thread

ALIKE = 0.6  # a likeness; distinct topics of texts stay below it
_MARGIN = 0.2  # by which two topics must be more alike than a cut's halves, to make room for it
_EMPTY = 0.01  # of the median topic's counts
_MOST_ROUNDS, _PASSES = 2, 8
_POWER_STEPS = 6
_ROW_DAMPING, _COLUMN_DAMPING = 5, 0.3  # counts, so that no small row or rare column makes a cut


def departures(counts: Array, corpus: Array) -> Array:
    """Topics by columns: unit vectors whose products are likenesses, whatever the topics' sizes.

    ``counts`` is columns by topics, and ``corpus`` has each column's count.
    """
    away = np.sqrt(counts / (counts.sum(axis=0) + np.float32(1e-20))).T
    away -= np.sqrt(corpus / corpus.sum())
    return away / (np.linalg.norm(away, axis=1, keepdims=True) + np.float32(1e-20))


def likenesses_of(left: Array, right: Array, corpus: Array) -> Array:
    """The likeness of each topic in one table of counts to each in another."""
    with one_blas_thread():
        return departures(left, corpus) @ departures(right, corpus).T


class _Likenesses:
    """For each pair of topics (kept, given up), how much reason there is to join them.

    Two topics are only as alike as in the block of columns where they differ most.
    """

    def __init__(self, expected: ExpectedCounts, n_seeded: int) -> None:
        self.expected, self.corpus = expected, expected.by_column.sum(axis=1)
        used_blocks = np.unique(expected.blocks[self.corpus > 0])
        self.blocks = [expected.blocks == block for block in used_blocks]
        self.vectors = self._departures(expected.with_prior_counts())
        with one_blas_thread():
            self.likenesses = np.min([vectors @ vectors.T for vectors in self.vectors], axis=0)
        sizes = expected.by_column.sum(axis=0)
        self.bonuses = np.zeros_like(self.likenesses)
        self.bonuses[:, sizes < _EMPTY * np.median(sizes)] = 2  # an empty topic goes first
        # A later topic joins an earlier one, and a seeded topic is never given up.
        self.bonuses[np.tril_indices(len(sizes))] = -np.inf
        self.bonuses[:, :n_seeded] = -np.inf

    def _departures(self, counts: Array) -> list[Array]:
        return [departures(counts[block], self.corpus[block]) for block in self.blocks]

    def table(self) -> Array:
        return self.likenesses + self.bonuses

    def join_best(self) -> int:
        """Join the pair that has most reason, and return the topic that is given up."""
        expected = self.expected
        kept, given_up = divmod(int(self.table().argmax()), expected.n_topics)
        expected.join(kept, given_up)
        counts: Array = expected.by_column[:, [kept]]
        if kept < expected.prior_counts.shape[1]:
            counts = counts + expected.prior_counts[:, [kept]]
        for vectors, new in zip(self.vectors, self._departures(counts), strict=True):
            vectors[kept] = new[0]
        by_block = [np.einsum("km,m->k", vectors, vectors[kept]) for vectors in self.vectors]
        self.likenesses[kept] = self.likenesses[:, kept] = np.min(by_block, axis=0)
        self.bonuses[given_up] = self.bonuses[:, given_up] = -np.inf
        return given_up


def _join_to(expected: ExpectedCounts, n_topics: int, n_seeded: int, parents: Array) -> int:
    """Join the most alike until so many topics are left, and return the number of cuts that last.

    The last topics are halves that have just been cut from ``parents``.
    """
    likenesses, is_kept = _Likenesses(expected, n_seeded), np.ones(expected.n_topics, bool)
    halves = np.arange(expected.n_topics - len(parents), expected.n_topics)
    likenesses.bonuses[parents, halves] += _MARGIN
    while is_kept.sum() > n_topics:
        is_kept[likenesses.join_best()] = False
    expected.keep(is_kept)
    return int(is_kept[halves].sum())


def _best_cuts(expected: ExpectedCounts, rng: np.random.Generator) -> tuple[Array, Array]:
    """For each topic, the strength of its best cut, and each column's side in standard deviations.

    With x_nmk the part of an entry that topic k has, a cut is the leading eigenvector u_k of the
    products x_nmk x_nm'k over different columns of a row. As x_nmk = ratio_nm theta_nk psi_mk,
    a power iteration in all topics at once needs only products with the sparse ratios.
    """
    matrix, counts = expected.matrix, expected.by_column
    theta, psi = expected.shares(), expected.topics()
    ratios = matrix.with_values(matrix.values / matrix.rates(theta, psi).clip(1e-15))
    row_weights = theta**2 / (theta * ratios.times(psi) + _ROW_DAMPING)
    diagonal = psi**2 * ratios.squared().transposed_times(row_weights)
    sizes, damped_counts = counts.sum(axis=0) + np.float32(1e-9), counts + _COLUMN_DAMPING

    def standardised(sides: Array) -> Array:
        sides -= np.einsum("mk,mk->k", sides, counts) / sizes
        sides /= np.sqrt(np.einsum("mk,mk,mk->k", sides, sides, damped_counts) + 1e-20)
        return sides

    sides = rng.standard_normal(counts.shape, np.float32)
    for _ in range(_POWER_STEPS):
        sides = standardised(sides)
        images = psi * ratios.transposed_times(row_weights * ratios.times(psi * sides))
        images -= diagonal * sides
        strengths, sides = np.einsum("mk,mk->k", images, sides), images / damped_counts
    return strengths, standardised(sides) * np.sqrt(sizes)


def cut(expected: ExpectedCounts, n_cuts: int, rng: np.random.Generator) -> Array:
    """Halve the topics with the strongest cuts, and return them. Their other halves come last."""
    strengths, sides = _best_cuts(expected, rng)
    parents = np.argsort(-strengths, kind="stable")[:n_cuts]
    halves = expected.by_column[:, parents] / (1 + np.exp(-np.clip(2 * sides[:, parents], -4, 4)))
    expected.by_column[:, parents] -= halves
    expected.by_row[:, parents] /= 2
    expected.by_column = np.hstack([expected.by_column, halves])
    expected.by_row = np.hstack([expected.by_row, expected.by_row[:, parents]])
    return parents


def recut(expected: ExpectedCounts, n_seeded: int, rng: np.random.Generator) -> None:
    """While some topics are alike, cut as many others, relax, and join the most alike."""
    n_topics = expected.n_topics
    for n_done in range(_MOST_ROUNDS):
        n_alike = int((_Likenesses(expected, n_seeded).table().max(axis=0) > ALIKE).sum())
        if not n_alike:
            return
        if n_done > 0:
            expected.relax(_PASSES // 2)
        parents = cut(expected, min(n_alike, max(3, n_topics // 3)), rng)
        expected.relax(_PASSES)
        if not _join_to(expected, n_topics, n_seeded, parents):
            return
