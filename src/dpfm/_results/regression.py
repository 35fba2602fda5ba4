"""Least squares of the unmixed shares on a design, in two passes over the rows."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dpfm._results.corpus import BATCH_ROWS
from dpfm._results.design import Design
from dpfm._results.estimates import Estimates
from dpfm._results.unmixing import Unmixing
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array

_BATCH_CELLS = 1 << 21  # of rows x lines, and with clusters x factors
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
        turned, (n_columns, n_factors) = contrasts @ design.basis, unmixing.matrix.shape
        n_lines, width = turned.shape
        n_clusters = 0 if clusters is None else int(clusters.max()) + 1
        n_bytes = 32 * (width + n_lines) * (n_columns + n_clusters)
        require_memory(n_bytes, f"A regression on {width:,} terms", "Use fewer terms.")
        means = np.zeros((n_columns, width))
        for rows, frequencies in unmixing.frequencies(is_kept):
            means += frequencies.T @ design.rows(rows)
        coefficients = means.T @ unmixing.matrix

        grouped = None if clusters is None else _Clusters(clusters, design, turned)
        size = np.clip(_BATCH_CELLS // (n_lines * (n_factors if grouped else 1)), 1, BATCH_ROWS)
        sums: dict[str, Any] = defaultdict(float)
        heaviest = np.zeros(n_lines)
        for rows, frequencies in unmixing.frequencies(is_kept, size):
            terms = design.rows(rows)
            weights, fitted = terms @ turned.T, terms @ coefficients
            residuals = frequencies @ unmixing.matrix - fitted
            slack = (1 - (terms**2).sum(axis=1)).clip(_ROUNDING)  # 1 less the leverage
            squares, influence = residuals**2 / slack[:, None], weights**2
            sums["sandwich"] += influence.T @ squares
            sums["unevenness"] += 1 / slack @ influence**2
            sums["lone"] += (slack == _ROUNDING) @ influence
            sums["squares by term"] += terms.T @ squares
            sums["influence by term"] += influence.T @ terms
            sums["cubes"] += (influence * weights).sum(axis=0)
            sums["squares"] += squares.sum(axis=0)
            sums["binomial"] += (fitted * (1 - fitted)).clip(0).sum(axis=0)
            sums["positive"] += weights.clip(0).sum(axis=0)
            sums["negative"] += (-weights).clip(0).sum(axis=0)
            heaviest = np.maximum(heaviest, np.abs(weights).max(axis=0))
            if grouped:
                grouped.add(rows, weights, residuals, 1 - slack)

        norms = (turned**2).sum(axis=1, keepdims=True).clip(1e-300)
        if grouped:
            variances, (freedom, inflation) = grouped.sandwich, grouped.freedom_and_inflation()
            lone = grouped.lone_parts(design, turned)
        else:
            variances, lone, inflation = sums["sandwich"], sums["lone"], np.ones(1)
            freedom = norms**2 / sums["unevenness"][:, None].clip(1e-300)
        doubts = (unmixing.doubts(turned @ means.T) ** 2).sum(axis=0)
        variances = np.where(lone[:, None] > _ROUNDING * norms, np.nan, variances + doubts)
        leaks = unmixing.leaks(heaviest, np.maximum(sums["positive"], sums["negative"]))
        self._estimates = Estimates(turned @ coefficients, variances, freedom.clip(1), leaks)
        # Without an effect, the squared residuals follow the design less that line's direction.
        lines = sums["influence by term"] - sums["cubes"][:, None] * turned / norms
        self._null_variances = inflation * (lines @ sums["squares by term"]).clip(0) + doubts
        # No share varies more than one that is always 0 or 1.
        dispersions = (sums["squares"] / sums["binomial"].clip(1e-150)).clip(max=1)
        self._dispersions = inflation * norms * dispersions

    def effects(self, level: float) -> dict[str, Array]:
        return self._estimates.as_effects(self._null_variances, level)

    def shares(self, level: float) -> dict[str, Array]:
        return self._estimates.as_shares(self._dispersions, level)


class _Clusters:
    """Errors from the sums of whole clusters. Each is held only until its last row has passed."""

    def __init__(self, numbers: Array, design: Design, turned: Array) -> None:
        self._numbers, self._sizes = numbers, np.bincount(numbers)
        self._last_rows = np.zeros(len(self._sizes), np.int64)
        np.maximum.at(self._last_rows, numbers, places := np.arange(len(numbers)))
        # Clusters by lines: the weights' squares, their products in pairs, and 1 less the leverage.
        self._own, self._pairs, self._slack = np.zeros((3, len(self._sizes), len(turned)))
        for at, line in enumerate(turned):
            weights = design.matrix @ (design.basis @ line)
            pulls = csr_array((weights, (numbers, places))) @ design.matrix @ design.basis
            self._own[:, at] = own = np.bincount(numbers, weights**2).clip(1e-150)
            self._pairs[:, at] = np.bincount(numbers, weights) ** 2 - own
            self._slack[:, at] = (1 - (pulls**2).sum(axis=1) / own).clip(_ROUNDING)
        self._unfinished: dict[int, Array] = {}
        self._leverages = np.zeros(len(self._sizes))
        self.sandwich: Any = 0.0
        self._products: Any = 0.0  # of residuals in the same cluster
        self._squares: Any = 1e-300

    def add(self, rows: slice, weights: Array, residuals: Array, leverages: Array) -> None:
        own, places = np.unique(self._numbers[rows], return_inverse=True)
        members = csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
        self._leverages[own] += members @ leverages
        part = np.c_[weights, np.ones(len(places))][:, :, None] * residuals[:, None]
        sums = (members @ part.reshape(len(part), -1)).reshape(-1, *part.shape[1:])
        is_finished = self._last_rows[own] < rows.stop
        for at, cluster in enumerate(own.tolist()):
            if cluster in self._unfinished:
                sums[at] += self._unfinished.pop(cluster)
            if not is_finished[at]:
                self._unfinished[cluster] = sums[at].copy()
        squares, others = sums[is_finished] ** 2, self._sizes[own] - 1
        self.sandwich += np.einsum("clk,cl->lk", squares[:, :-1], 1 / self._slack[own[is_finished]])
        per_other = (others > 0) / others.clip(1)
        self._products += per_other[is_finished] @ squares[:, -1] - per_other[places] @ residuals**2
        self._squares += (others > 0)[places] @ residuals**2

    def freedom_and_inflation(self) -> tuple[Array, Array]:
        """Satterthwaite's, and that of the variance, if a cluster's rows are equally correlated."""
        correlations = (self._products / self._squares).clip(0, 1)
        own, pairs = self._own, self._pairs
        variances = own.sum(axis=0)[:, None] + np.outer(pairs.sum(axis=0), correlations)
        unevenness = sum(
            np.outer((part / self._slack).sum(axis=0), correlations**power)
            for power, part in enumerate([own**2, 2 * own * pairs, pairs**2])
        )
        freedom = variances**2 / np.maximum(unevenness, 1e-300)
        return freedom, variances.clip(0) / own.sum(axis=0)[:, None]

    def lone_parts(self, design: Design, turned: Array) -> Array:
        """How much of each line lies in directions that a single cluster decides."""
        parts = np.zeros(len(turned))
        for cluster in np.flatnonzero(self._leverages > 0.5):
            rows = np.flatnonzero(self._numbers == cluster)
            own = design.triangle(rows) @ design.basis
            _, sizes, directions = np.linalg.svd(own, full_matrices=False)
            parts += ((turned @ directions[sizes > 1 - _ROUNDING].T) ** 2).sum(axis=1)
        return parts
