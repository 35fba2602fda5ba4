"""Shares as a linear function of a row's frequencies: noisy, but not shrunk toward the mean.

With Psi as topics by columns, a row's expected frequencies are f = s Psi. So with
W = diag(1 / the corpus's frequencies), s = f W Psi' (Psi W Psi')^-1 is unbiased however short the
row. Idle topics are left out. W also weighs each kind of column by its part of the counts.

Divided by its batch's multipliers, a row has the expected frequencies (s / Z) Psi, where Z are the
batch's norms in that kind of column. A kind that the row lacks has 0 in place of 1 / Z. Either way
s follows from a linear system, and what the row lacks of s Psi is added to it.
"""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model.posterior import Posterior
from dpfm._model.structure import as_shares
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array
from dpfm._support.notes import note
from dpfm._tools.effects.corpus import CHUNK_ROWS, Corpus

_ALIKE = 1000  # the inflation of a topic's variance at which the others all but make it up
_DENSE_LINES = 128


class Unmixing:
    """`frequencies` times ``matrix`` are shares of ``factors``, the active ones of a layer."""

    def __init__(self, posterior: Posterior, layer: int, corpus: Corpus) -> None:
        fitted, blocks = posterior.fitted_layers[0], posterior.structure.data_blocks
        self._posterior = posterior
        self._corpus = corpus
        self._kinds: list[Any] = [block.inputs for block in blocks]
        if len(blocks) == 1:  # so that no table is copied for its columns
            self._kinds = [slice(posterior.columns.size)]
        self._adds_shares = len(blocks) > 1 or posterior.batches is not None
        self._numbers = np.flatnonzero(fitted.active)
        self._topics = fitted.components[self._numbers]
        self._prevalence = as_shares(fitted.prevalence[self._numbers])
        self._weights = 1 / (self._prevalence @ self._topics)
        for block in blocks:
            self._weights[block.inputs] *= block.share
        self._weighted = np.ascontiguousarray((self._topics * self._weights).T)  # W Psi'
        self._products = np.array(  # Psi W Psi' of each kind
            [self._topics[:, columns] @ self._weighted[columns] for columns in self._kinds]
        )
        self._inverse, self._is_alike = _inverted(self._products.sum(axis=0))
        if layer == 0:
            self._report_alike()
        self._to_topics = self._weighted @ self._inverse
        self.is_whole = not posterior.dropped  # whether a row's shares of the factors add up to 1
        self._aim_at(layer)

    def _aim_at(self, layer: int) -> None:
        self._ascent = _ascent(self._posterior, layer)
        self.factors = np.flatnonzero(self._posterior.layers[layer].active)
        self.matrix: Array = self._extended(self._to_topics @ self._ascent)

    def for_layer(self, layer: int) -> Self:
        """The unmixing into another layer's shares, which has the same tables of the topics."""
        other = copy.copy(self)
        other._aim_at(layer)
        return other

    def _report_alike(self) -> None:
        curation = self._posterior.curation
        n_parts = curation.merged(self._posterior.fitted_layers[0].active)
        is_alone = curation.is_shown & (n_parts == 1)
        alike = self._numbers[self._is_alike & is_alone[self._numbers]]
        if len(alike):
            note(
                f"Topics {alike[:8].tolist()} are nearly mixtures of "
                "others, so their effects are hard to tell apart. Fit fewer topics."
            )

    def _has_kinds(self, pattern: Any) -> Array:
        """Whether a row with this pattern has each kind of column."""
        return pattern & self._corpus.bits > 0

    def is_blind(self) -> Array:
        """Whether each row lacks the kinds of columns that tell some topics apart."""
        patterns, places = np.unique(self._corpus.patterns, return_inverse=True)
        is_blind = []
        for pattern in patterns:
            _, is_alike = _inverted(self._products[self._has_kinds(pattern)].sum(axis=0))
            is_blind.append((is_alike & ~self._is_alike).any())
        return np.array(is_blind)[places]

    def frequencies(
        self, is_kept: Array, chunk_rows: int = CHUNK_ROWS
    ) -> Iterator[tuple[slice, csr_array]]:
        """Chunks of the kept rows, with their places among those.

        To keep a row sparse, what it lacks is given as shares, in further columns: one for each
        kind and topic.
        """
        n_done = 0
        for rows, patterns in self._corpus.frequencies(is_kept, chunk_rows):
            matrix = rows.levelled()
            if self._adds_shares:
                lacking = self._lacking_shares(matrix, rows.with_present_batches(), patterns)
                matrix = sparse.hstack([matrix, csr_array(lacking)], format="csr")
            yield slice(n_done, n_done + rows.size), matrix
            n_done += rows.size

    def _lacking_shares(self, levelled: csr_array, rows: Rows, patterns: Array) -> Array:
        """Rows by kinds and topics: s (1 - 1 / Z) where the row has the kind, and else s."""
        projections = levelled @ self._weighted
        batches = np.zeros(rows.size, int) if rows.batches is None else rows.batches
        scales = self._inverse_norms(rows.multipliers)
        lacking = np.zeros((rows.size, *scales.shape[1:]))
        for pattern in np.unique(patterns):
            has_kinds = self._has_kinds(pattern)
            products = self._products[has_kinds]
            inverse, _ = _inverted(products.sum(axis=0))
            has_pattern = patterns == pattern
            for batch in np.unique(batches[has_pattern]):
                chosen = has_pattern & (batches == batch)
                # What the batch changes in Psi W Psi'. The system is the identity without that.
                change = np.einsum("gk,gkl->kl", scales[batch, has_kinds] - 1, products)
                system = np.eye(len(inverse)) + change @ inverse
                shares = np.linalg.solve(system.T, (projections[chosen] @ inverse).T).T
                lacking[chosen] = shares[:, None] * (1 - scales[batch] * has_kinds[:, None])
        return lacking.reshape(rows.size, -1)

    def _inverse_norms(self, multipliers: Array | None) -> Array:
        """1 / Z, as batches by kinds by topics. Rows without batches are one with Z = 1."""
        if multipliers is None:
            return np.ones((1, len(self._kinds), len(self._topics)))
        norms = [multipliers[:, columns] @ self._topics[:, columns].T for columns in self._kinds]
        return 1 / np.stack(norms, axis=1)

    def _extended(self, table: Array) -> Array:
        """A table with a line for each column, and then for each further one of `frequencies`."""
        if not self._adds_shares:
            return table
        further = [self._topics[:, columns] @ table[columns] for columns in self._kinds]
        return np.vstack([table, *further])

    def _in_columns(self, frequencies: Any) -> Array:
        """Dense frequencies of the columns alone, to which the further ones have been added."""
        dense = frequencies.toarray() if sparse.issparse(frequencies) else frequencies
        whole, further = np.split(dense.copy(), [len(self._weights)], axis=1)
        if self._adds_shares:
            by_kind = np.split(further, len(self._kinds), axis=1)
            for columns, shares in zip(self._kinds, by_kind, strict=True):
                whole[:, columns] += shares @ self._topics[:, columns]
        return whole

    def doubts(self, frequencies: Any) -> Array:
        """Moves of ``frequencies @ matrix`` whose squares sum to the variance that Psi causes.

        To first order, a change D in Psi moves the shares s by
        ((f - s Psi) W D' - s D W Psi') (Psi W Psi')^-1. D varies between the stored draws, and
        within each as a Dirichlet.
        """
        n_lines = frequencies.shape[0]
        if n_lines > _DENSE_LINES:
            chunks = (slice(line, line + _DENSE_LINES) for line in range(0, n_lines, _DENSE_LINES))
            return np.hstack([self.doubts(frequencies[chunk]) for chunk in chunks])
        whole = self._in_columns(frequencies)
        shares = whole @ self._to_topics
        matrix = self.matrix[: len(self._weights)]
        residuals = (whole - shares @ self._topics) * self._weights
        draws = [draw.loadings[0] for draw in self._posterior.chains[0]]
        moves = []
        # In the draws' own precision and width, so that they need not be copied
        short_residuals, short_matrix = residuals.astype(np.float32), matrix.astype(np.float32)
        all_shares = np.zeros((n_lines, len(draws[0].totals)), np.float32)
        all_shares[:, self._numbers] = shares
        for draw in draws:
            drawn = draw.mean()[:, : len(draw.totals)]
            by_residuals = (
                (short_residuals @ drawn)[:, self._numbers] @ self._inverse @ self._ascent
            )
            moves.append(by_residuals - all_shares @ drawn.T @ short_matrix)
        between = (moves - np.mean(moves, axis=0)) / np.sqrt(max(1, len(draws) - 1))
        sizes = np.mean([draw.sizes()[:, self._numbers] for draw in draws], axis=0)
        # Within a draw, the two terms' covariance is left out. It is small, and dear to compute.
        within = self._variances(residuals.T, sizes).T @ (self._inverse @ self._ascent) ** 2
        within += shares**2 @ self._variances(matrix, sizes)
        return np.concatenate([between, np.sqrt(within)[None]])

    def _variances(self, values: Array, sizes: Array) -> Array:
        """The variances of ``Psi @ values``, if each kind of each topic is a Dirichlet.

        ``sizes`` has the sums of those Dirichlets' parameters, as kinds by topics.
        """
        variances = np.zeros((len(self._topics), values.shape[1]))
        for columns, kind_sizes in zip(self._kinds, sizes, strict=True):
            topics, of_kind = self._topics[:, columns], values[columns]
            spreads = topics @ of_kind**2 - (topics @ of_kind) ** 2
            variances += spreads / (kind_sizes[:, None] + 1)
        return np.abs(variances)

    def leaks(self, heaviest: Array, totals: Array) -> Array:
        """The most that a classifier's labels can add to weighted sums of rows' shares.

        A label draws its row's tokens into its class's topics, which then resemble that row. The
        model keeps neither rows nor labels, so this is the worst case: that each topic was made of
        the rows with the ``heaviest`` weight, until the ``totals`` of one sign are used up.
        """
        if self._posterior.structure.label_block is None:
            return np.zeros((len(heaviest), len(self.factors)))
        n_rows = self._posterior.n_rows * self._prevalence
        weights = np.minimum(heaviest[:, None], totals[:, None] / n_rows)
        return weights * self._likeness @ np.abs(self._inverse @ self._ascent)

    @cached_property
    def _likeness(self) -> Array:
        """What a topic's token adds to (f - s Psi) W D' of its row, times the topic's size."""
        n_columns = len(self._weights)
        to_topics = self._extended(self._to_topics)
        sums, excess = np.zeros((2, n_columns))
        for _, frequencies in self.frequencies(self._corpus.patterns > 0):
            seen = frequencies[:, :n_columns]
            expected = (seen.T @ (frequencies @ to_topics) * self._topics.T).sum(axis=1)
            sums += seen.sum(axis=0)
            excess += seen.power(2).sum(axis=0) - expected
        return excess.clip(0) / sums.clip(1e-300) @ self._weighted


def _inverted(products: Array) -> tuple[Array, Array]:
    """The inverse, and which topics are nearly mixtures of the others."""
    inverse = np.linalg.pinv(products, 1e-10, hermitian=True)
    is_lost = np.diag(inverse @ products) < 0.999
    return inverse, is_lost | (np.diag(inverse) * np.diag(products) > _ALIKE)


def _ascent(posterior: Posterior, layer: int) -> Array:
    """Fitted topics by a layer's factors, if active: their parts of each one's tokens."""
    result = np.equal.outer(
        posterior.curation.targets[posterior.fitted_layers[0].active],
        np.flatnonzero(posterior.layers[0].active),
    ).astype(float)
    for below, above in zip(posterior.layers, posterior.by_tokens[1 : layer + 1], strict=False):
        uses = above.components[np.ix_(above.active, below.active)].T
        result = result @ as_shares(uses * above.prevalence[above.active])
    return result
