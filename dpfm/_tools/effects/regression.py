"""Least squares of the unmixed shares on a design, in two passes over the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._support.arrays import Array
from dpfm._support.limits import require_memory
from dpfm._tools.effects.corpus import CHUNK_ROWS
from dpfm._tools.effects.design import Design
from dpfm._tools.effects.estimates import Estimates
from dpfm._tools.effects.unmixing import Unmixing

_CHUNK_CELLS = 1 << 21  # in a chunk of rows: rows x lines, and with clusters x factors
_ROUNDING = 1e-8


class Regression:
    """Weighted sums of the terms' coefficients, one for each line of ``contrasts``.

    Each is also a weighted sum of the rows' shares, and its errors follow from those weights.
    ``clusters`` numbers each kept row's cluster, from 0 and without gaps.
    """

    def __init__(
        self,
        unmixing: Unmixing,
        is_kept: Array,
        design: Design,
        clusters: Array | None,
        contrasts: Array,
    ) -> None:
        contrasts = contrasts @ design.basis  # from here on, of the orthonormal terms
        self._is_whole = unmixing.is_whole
        n_lines, n_terms = contrasts.shape
        n_columns, n_factors = unmixing.matrix.shape
        n_clusters = 0 if clusters is None else int(clusters.max()) + 1
        n_bytes = 32 * (n_terms + n_lines) * (n_columns + n_clusters)
        require_memory(n_bytes, f"A regression on {n_terms:,} terms", "Use fewer terms.")

        # The first pass gives the coefficients.
        column_coefficients = np.zeros((n_columns, n_terms))
        for rows, frequencies in unmixing.frequencies(is_kept):
            column_coefficients += frequencies.T @ design.rows(rows)
        coefficients = column_coefficients.T @ unmixing.matrix

        # The second pass sums what their errors need.
        sums = _RowSums()
        cluster_sums = None if clusters is None else _ClusterSums(clusters, design, contrasts)
        cells_per_row = n_lines if clusters is None else n_lines * n_factors
        chunk_rows = np.clip(_CHUNK_CELLS // cells_per_row, 1, CHUNK_ROWS)
        for rows, frequencies in unmixing.frequencies(is_kept, chunk_rows):
            terms = design.rows(rows)
            weights = terms @ contrasts.T
            fitted = terms @ coefficients
            residuals = frequencies @ unmixing.matrix - fitted
            slack = (1 - (terms**2).sum(axis=1)).clip(_ROUNDING)  # 1 less the leverage
            sums.add(terms, weights, fitted, residuals, slack)
            if cluster_sums is not None:
                cluster_sums.add(rows, weights, residuals, 1 - slack)

        squared_norms = (contrasts**2).sum(axis=1, keepdims=True).clip(1e-300)
        if cluster_sums is None:
            variances = sums.sandwich
            freedom = squared_norms**2 / sums.unevenness[:, None].clip(1e-300)
            inflation = np.ones(1)
            lone_weights = sums.lone_weights
        else:
            variances = cluster_sums.sandwich
            freedom, inflation = cluster_sums.freedom_and_inflation()
            lone_weights = cluster_sums.lone_weights(design, contrasts)
        topic_variances = (unmixing.doubts(contrasts @ column_coefficients.T) ** 2).sum(axis=0)
        is_lone = lone_weights[:, None] > _ROUNDING * squared_norms
        variances = np.where(is_lone, np.nan, variances + topic_variances)
        total_weights = np.maximum(sums.positive_weights, sums.negative_weights)
        leaks = unmixing.leaks(sums.heaviest_weights, total_weights)
        self._estimates = Estimates(contrasts @ coefficients, variances, freedom.clip(1), leaks)

        # Without an effect, the squared residuals follow the design less that line's direction.
        along_line = sums.cubed_weights[:, None] * contrasts / squared_norms
        null_variances = ((sums.influence_by_term - along_line) @ sums.squares_by_term).clip(0)
        self._null_variances = inflation * null_variances + topic_variances
        # No share varies more than one that is always 0 or 1.
        dispersions = (sums.squares / sums.binomial_variances.clip(1e-150)).clip(max=1)
        self._dispersions = inflation * squared_norms * dispersions

    def effects(self, level: float) -> dict[str, Array]:
        """The estimates as effects, with tests and with intervals at this confidence level."""
        return self._estimates.as_effects(self._null_variances, level)

    def shares(self, level: float) -> dict[str, Array]:
        """The estimates as mean shares, with intervals at this confidence level."""
        return self._estimates.as_shares(self._dispersions, level, self._is_whole)


@dataclass
class _RowSums:
    """The sums over the rows that the errors need. Each is an array once rows have been added.

    A row's influence on a line is the square of its weight in it. Its square for a factor is the
    squared residual over the slack, which is 1 less the row's leverage.
    """

    sandwich: Any = 0.0  # lines by factors: the variances, if the rows are independent
    squares_by_term: Any = 0.0  # terms by factors
    influence_by_term: Any = 0.0  # lines by terms

    # For each factor.
    squares: Any = 0.0
    binomial_variances: Any = 0.0

    # For each line.
    unevenness: Any = 0.0  # the denominator of Satterthwaite's degrees of freedom
    lone_weights: Any = 0.0  # the influence of rows that decide a direction alone
    cubed_weights: Any = 0.0
    positive_weights: Any = 0.0
    negative_weights: Any = 0.0
    heaviest_weights: Any = 0.0  # a maximum, not a sum

    def add(
        self, terms: Array, weights: Array, fitted: Array, residuals: Array, slack: Array
    ) -> None:
        """Add a chunk of rows."""
        squares = residuals**2 / slack[:, None]
        influence = weights**2
        self.sandwich += influence.T @ squares
        self.squares_by_term += terms.T @ squares
        self.influence_by_term += influence.T @ terms
        self.squares += squares.sum(axis=0)
        self.binomial_variances += (fitted * (1 - fitted)).clip(0).sum(axis=0)
        self.unevenness += 1 / slack @ influence**2
        self.lone_weights += (slack == _ROUNDING) @ influence
        self.cubed_weights += (influence * weights).sum(axis=0)
        self.positive_weights += weights.clip(0).sum(axis=0)
        self.negative_weights += (-weights).clip(0).sum(axis=0)
        self.heaviest_weights = np.maximum(self.heaviest_weights, np.abs(weights).max(axis=0))


class _ClusterSums:
    """Errors from the sums of whole clusters. Each is held only until its last row has passed."""

    def __init__(self, row_clusters: Array, design: Design, contrasts: Array) -> None:
        self._row_clusters = row_clusters
        self._sizes = np.bincount(row_clusters)
        n_clusters = len(self._sizes)
        rows = np.arange(len(row_clusters))
        self._last_rows = np.zeros(n_clusters, np.int64)
        np.maximum.at(self._last_rows, row_clusters, rows)

        shape = (n_clusters, len(contrasts))
        self._squared_weights = np.zeros(shape)
        self._paired_weights = np.zeros(shape)  # the products of the weights of two different rows
        self._slack = np.zeros(shape)  # 1 less the leverage
        for line, contrast in enumerate(contrasts):
            weights = design.matrix @ (design.basis @ contrast)
            term_sums = csr_array((weights, (row_clusters, rows))) @ design.matrix @ design.basis
            squares = np.bincount(row_clusters, weights**2).clip(1e-150)
            self._squared_weights[:, line] = squares
            self._paired_weights[:, line] = np.bincount(row_clusters, weights) ** 2 - squares
            self._slack[:, line] = (1 - (term_sums**2).sum(axis=1) / squares).clip(_ROUNDING)

        self._unfinished: dict[int, Array] = {}  # the sums of clusters with rows still to come
        self._leverages = np.zeros(n_clusters)
        self.sandwich: Any = 0.0
        self._residual_products: Any = 0.0  # of different rows in the same cluster
        self._residual_squares: Any = 1e-300

    def add(self, rows: slice, weights: Array, residuals: Array, leverages: Array) -> None:
        """Add a chunk of rows."""
        n_rows = len(weights)
        clusters, cluster_indices = np.unique(self._row_clusters[rows], return_inverse=True)
        members = csr_array((np.ones(n_rows), (cluster_indices, np.arange(n_rows))))
        self._leverages[clusters] += members @ leverages

        # Rows by lines by factors, with a last line for the residuals without weights.
        weighted = np.c_[weights, np.ones(n_rows)][:, :, None] * residuals[:, None]
        sums = (members @ weighted.reshape(n_rows, -1)).reshape(-1, *weighted.shape[1:])
        is_finished = self._last_rows[clusters] < rows.stop
        for index, cluster in enumerate(clusters.tolist()):
            if cluster in self._unfinished:
                sums[index] += self._unfinished.pop(cluster)
            if not is_finished[index]:
                self._unfinished[cluster] = sums[index].copy()

        squared_sums = sums[is_finished] ** 2
        slack = self._slack[clusters[is_finished]]
        self.sandwich += np.einsum("clk,cl->lk", squared_sums[:, :-1], 1 / slack)
        n_others = self._sizes[clusters] - 1
        per_other = np.where(n_others > 0, 1 / n_others.clip(1), 0)
        self._residual_products += (
            per_other[is_finished] @ squared_sums[:, -1] - per_other[cluster_indices] @ residuals**2
        )
        self._residual_squares += (n_others > 0)[cluster_indices] @ residuals**2

    def freedom_and_inflation(self) -> tuple[Array, Array]:
        """Satterthwaite's degrees of freedom, and how much the clusters inflate the variance.

        Both take the rows of a cluster to be equally correlated.
        """
        correlations = (self._residual_products / self._residual_squares).clip(0, 1)
        squares = self._squared_weights
        pairs = self._paired_weights
        independent = squares.sum(axis=0)[:, None]
        variances = independent + np.outer(pairs.sum(axis=0), correlations)
        # The sum over clusters of (squares + pairs * correlation)^2 / slack, power by power.
        unevenness = np.zeros_like(variances)
        for power, coefficients in enumerate([squares**2, 2 * squares * pairs, pairs**2]):
            unevenness += np.outer((coefficients / self._slack).sum(axis=0), correlations**power)
        freedom = variances**2 / np.maximum(unevenness, 1e-300)
        return freedom, variances.clip(0) / independent

    def lone_weights(self, design: Design, contrasts: Array) -> Array:
        """How much of each line lies in directions that a single cluster decides."""
        weights = np.zeros(len(contrasts))
        for cluster in np.flatnonzero(self._leverages > 0.5):
            rows = np.flatnonzero(self._row_clusters == cluster)
            triangle = design.triangle(rows) @ design.basis
            _, singular_values, directions = np.linalg.svd(triangle, full_matrices=False)
            lone_directions = directions[singular_values > 1 - _ROUNDING]
            weights += ((contrasts @ lone_directions.T) ** 2).sum(axis=1)
        return weights
