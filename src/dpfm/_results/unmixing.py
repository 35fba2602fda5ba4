"""Shares as a linear function of a row's frequencies: noisy, but not shrunk toward the mean.

With Psi as topics by columns, a row's expected frequencies are f = s Psi. So with
W = diag(1 / the corpus's frequencies), s = f W Psi' (Psi W Psi')^-1 is unbiased however short the
row. Idle topics are left out. W also weighs each kind of column by its part of the counts.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model import as_shares
from dpfm._posterior import Posterior
from dpfm._results.corpus import BATCH_ROWS, Corpus
from dpfm._utils.native import Array
from dpfm._utils.notes import note

_ALIKE = 1000  # the inflation of a topic's variance at which the others all but make it up
_DENSE_LINES = 128


class Unmixing:
    """`frequencies` times ``matrix`` are shares of ``factors``, the active ones of a layer."""

    def __init__(self, posterior: Posterior, layer: int, corpus: Corpus) -> None:
        bottom, blocks = posterior.fitted_layers[0], posterior.structure.seen
        self._posterior, self._corpus = posterior, corpus
        self._kinds = [block.inputs for block in blocks]
        self._numbers = np.flatnonzero(bottom.active)
        self._topics = bottom.components[self._numbers]
        self._prevalence = as_shares(bottom.prevalence[self._numbers])
        self._weights = 1 / (self._prevalence @ self._topics)
        for block in blocks:
            self._weights[block.inputs] *= block.share
        self._weighted = np.ascontiguousarray((self._topics * self._weights).T)
        self._products = np.array([self._topics[:, at] @ self._weighted[at] for at in self._kinds])
        self._inverse, self._is_alike = _inverted(self._products.sum(axis=0))
        curation = posterior.curation
        is_alone = curation.is_shown & (curation.merged(bottom.active) == 1)
        if layer == 0 and len(alike := self._numbers[self._is_alike & is_alone[self._numbers]]):
            note(
                f"Topics {alike[:8].tolist()} are nearly mixtures of "
                "others, so their effects are hard to tell apart. Fit fewer topics."
            )
        self._to_topics = self._weighted @ self._inverse
        self._ascent = _ascent(posterior, layer)
        self.factors = np.flatnonzero(posterior.layers[layer].active)
        self.matrix: Array = self._extended(self._to_topics @ self._ascent)

    def _solver(self, pattern: Any) -> tuple[Array, Array]:
        return _inverted(self._products[pattern & self._corpus.bits > 0].sum(axis=0))

    def is_blind(self) -> Array:
        """Whether each row lacks the kinds of columns that tell some topics apart."""
        patterns, places = np.unique(self._corpus.patterns, return_inverse=True)
        return np.array([(self._solver(own)[1] > self._is_alike).any() for own in patterns])[places]

    def frequencies(
        self, is_kept: Array, size: int = BATCH_ROWS
    ) -> Iterator[tuple[slice, csr_array]]:
        """Batches of the kept rows, with their places among those.

        A kind that a row lacks is taken to be as its other kinds predict. To keep the row sparse,
        it is given as shares, in further columns: one for each kind and topic.
        """
        done, bits = 0, self._corpus.bits
        for batch, patterns in self._corpus.frequencies(is_kept, size):
            if len(bits) > 1:
                shares = batch @ self._weighted
                for pattern in np.unique(patterns):
                    shares[patterns == pattern] @= self._solver(pattern)[0]
                lacking = (csr_array(shares * (patterns & bit == 0)[:, None]) for bit in bits)
                batch = sparse.hstack([batch, *lacking], format="csr")
            yield slice(done, done := done + batch.shape[0]), batch

    def _extended(self, table: Array) -> Array:
        """A line for each column, and then for each of the further ones of `frequencies`."""
        if len(self._kinds) == 1:
            return table
        return np.vstack([table, *(self._topics[:, at] @ table[at] for at in self._kinds)])

    def doubts(self, frequencies: Any) -> Array:
        """Moves of ``frequencies @ matrix`` whose squares sum to the variance that Psi causes.

        To first order, a change D in Psi moves the shares s by
        ((f - s Psi) W D' - s D W Psi') (Psi W Psi')^-1. D varies between the stored draws, and
        within each as a Dirichlet.
        """
        if frequencies.shape[0] > _DENSE_LINES:
            starts = range(0, frequencies.shape[0], _DENSE_LINES)
            return np.hstack([self.doubts(frequencies[at : at + _DENSE_LINES]) for at in starts])
        dense = frequencies.toarray() if sparse.issparse(frequencies) else frequencies
        whole, further = np.split(dense.copy(), [len(self._weights)], axis=1)
        for at, own in zip(self._kinds, np.split(further, len(self._kinds), axis=1), strict=True):
            whole[:, at] += own @ self._topics[:, at] if own.size else 0
        shares, matrix = whole @ self._to_topics, self.matrix[: len(self._weights)]
        left_over, moves = (whole - shares @ self._topics) * self._weights, []
        draws = [draw.loadings[0] for draw in self._posterior.chains[0]]
        for draw in draws:
            drawn = draw.mean()[:, self._numbers].astype(float)
            moves.append(
                left_over @ drawn @ self._inverse @ self._ascent - shares @ drawn.T @ matrix
            )
        between = (moves - np.mean(moves, axis=0)) / np.sqrt(max(1, len(draws) - 1))
        sizes = np.mean([draw.sizes()[:, self._numbers] for draw in draws], axis=0)
        # Within a draw, the two terms' covariance is left out. It is small, and dear to compute.
        within = self._variances(left_over.T, sizes).T @ (self._inverse @ self._ascent) ** 2
        within += shares**2 @ self._variances(matrix, sizes)
        return np.concatenate([between, np.sqrt(within)[None]])

    def _variances(self, values: Array, sizes: Array) -> Array:
        """Of ``Psi @ values``, if each kind of each topic is a Dirichlet with one of ``sizes``."""
        variances = sum(
            (self._topics[:, at] @ values[at] ** 2 - (self._topics[:, at] @ values[at]) ** 2)
            / (size[:, None] + 1)
            for at, size in zip(self._kinds, sizes, strict=True)
        )
        return np.abs(variances)

    def leaks(self, heaviest: Array, totals: Array) -> Array:
        """The most that a classifier's labels can add to weighted sums of rows' shares.

        A label draws its row's tokens into its class's topics, which then resemble that row. The
        model keeps neither rows nor labels, so this is the worst case: that each topic was made of
        the rows with the ``heaviest`` weight, until the ``totals`` of one sign are used up.
        """
        if all(block.labels is None for block in self._posterior.structure.blocks):
            return np.zeros((len(heaviest), len(self.factors)))
        n_rows = self._posterior.n_rows * self._prevalence
        weights = np.minimum(heaviest[:, None], totals[:, None] / n_rows)
        return weights * self._likeness @ np.abs(self._inverse @ self._ascent)

    @cached_property
    def _likeness(self) -> Array:
        """What a topic's token adds to (f - s Psi) W D' of its row, times the topic's size."""
        n_columns, to_topics = len(self._weights), self._extended(self._to_topics)
        sums, excess = np.zeros((2, n_columns))
        for _, batch in self.frequencies(self._corpus.patterns > 0):
            own = batch[:, :n_columns]
            expected = (own.T @ (batch @ to_topics) * self._topics.T).sum(axis=1)
            sums, excess = sums + own.sum(axis=0), excess + own.power(2).sum(axis=0) - expected
        return excess.clip(0) / sums.clip(1e-300) @ self._weighted


def _inverted(products: Array) -> tuple[Array, Array]:
    """The inverse, and which topics are nearly mixtures of the others."""
    inverse = np.linalg.pinv(products, 1e-10, hermitian=True)
    is_lost = np.diag(inverse @ products) < 0.999
    return inverse, is_lost | (np.diag(inverse) * np.diag(products) > _ALIKE)


def _ascent(posterior: Posterior, layer: int) -> Array:
    """Fitted topics by a layer's factors, if active: the part of each one's use that is theirs."""
    result = np.equal.outer(
        posterior.curation.targets[posterior.fitted_layers[0].active],
        np.flatnonzero(posterior.layers[0].active),
    ).astype(float)
    for below, above in zip(posterior.layers, posterior.layers[1 : layer + 1], strict=False):
        uses = above.components[np.ix_(above.active, below.active)].T
        result = result @ as_shares(uses * above.prevalence[above.active])
    return result
