"""Least squares of the unmixed shares on a design, in two passes over the rows."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse import csr_array

from dpfm._counts import Columns
from dpfm._data.inputs import new_parts
from dpfm._data.sources import is_streamed
from dpfm._results.design import Design
from dpfm._results.unmixing import Unmixing
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array
from dpfm._utils.notes import note

_BATCH_CELLS = 1 << 21  # of rows x factors x terms
_FEW_CLUSTERS = 20


class Corpus:
    """Rows in a model's columns, which can be read again and again."""

    def __init__(self, columns: Columns, X: Any) -> None:
        self.X, self._columns = list(X) if isinstance(X, Iterator) else X, columns
        parts = (part.matrix for part in new_parts(columns, self.X))
        self._held = None if is_streamed(self.X) else list(parts)
        self.is_filled: Array = np.concatenate(
            [np.diff(matrix.indptr) > 0 for matrix in self._held or parts]
        )

    def _matrices(self) -> Iterator[csr_array]:
        parts = new_parts(self._columns, self.X)
        while True:
            with warnings.catch_warnings(action="ignore"):  # the first pass has said it all
                part = next(parts, None)
            if part is None:
                return
            yield part.matrix

    def frequencies(self, is_kept: Array) -> Iterator[tuple[slice, csr_array]]:
        """The kept rows, each scaled to sum to 1, with their places among those."""
        seen = done = 0
        for matrix in self._held or self._matrices():
            own, seen = is_kept[seen : seen + matrix.shape[0]], seen + matrix.shape[0]
            if seen > len(is_kept):
                break
            rows = np.flatnonzero(own)
            for start in range(0, len(rows), 1 << 13):
                batch = matrix[rows[start : start + (1 << 13)]].astype(float)
                batch.data /= np.repeat(batch.sum(axis=1), np.diff(batch.indptr))
                yield slice(done, done := done + batch.shape[0]), batch
        if seen != len(is_kept):
            raise ValueError("X gave different rows when it was read again. Pass a list.")


@dataclass
class Regression:
    design: Design
    factors: Array
    coefficients: Array  # the design's orthonormal columns by factors
    covariances: Array  # factors by those columns by those columns
    freedom: int

    def estimate(self, contrasts: Array, level: float) -> pd.DataFrame:
        """Weighted sums of the terms' coefficients: all for the first factor, then the next."""
        turned = contrasts @ self.design.basis
        values = (turned @ self.coefficients).T.ravel()
        errors = np.sqrt(
            [((turned @ own) * turned).sum(axis=1).clip(0) for own in self.covariances]
        )
        reach = stats.t.ppf((1 + level) / 2, self.freedom) * errors.ravel()
        columns = {"estimate": values, "std_error": errors.ravel()}
        return pd.DataFrame(columns | {"lower": values - reach, "upper": values + reach})


def regress(
    corpus: Corpus, is_kept: Array, design: Design, unmixing: Unmixing, clusters: Array | None
) -> Regression:
    """``clusters`` numbers each kept row's cluster, from 0 and without gaps."""
    n_rows, width = len(design.frame), design.basis.shape[1]
    n_columns, n_factors = unmixing.matrix.shape
    n_bytes = 32 * width * (n_columns + n_factors * width)
    require_memory(n_bytes, f"A regression on {width:,} terms", "Use fewer terms.")
    means = np.zeros((n_columns, width))
    for rows, frequencies in corpus.frequencies(is_kept):
        means += frequencies.T @ design.rows(rows)
    coefficients = means.T @ unmixing.matrix

    def scores() -> Iterator[tuple[slice, Array]]:
        """Each row's pull on the coefficients: rows by factors by columns."""
        step, heaviest = max(1, _BATCH_CELLS // (width * n_factors)), 0
        for rows, frequencies in corpus.frequencies(is_kept):
            terms = design.rows(rows)
            residuals = frequencies @ unmixing.matrix - terms @ coefficients
            leverages = (terms**2).sum(axis=1, keepdims=True)
            heaviest = max(heaviest, leverages.max())
            if clusters is None:  # HC2
                residuals /= np.sqrt(np.maximum(1 - leverages, 1e-6))
            for start in range(0, len(terms), step):
                part = residuals[start : start + step, :, None] * terms[start : start + step, None]
                yield slice(rows.start + start, rows.start + start + len(part)), part
        if heaviest > 0.99:
            note("Some estimates rest on a single row, and their intervals are too narrow.")

    if clusters is None:
        freedom, sampling = n_rows - width, _squares(part for _, part in scores())
    else:
        freedom = _cluster_freedom(clusters)
        scale = (freedom + 1) / freedom * (n_rows - 1) / (n_rows - width)
        sampling = scale * _squares(_by_cluster(scores(), clusters))
    covariances = sampling + unmixing.covariances(means.T)
    return Regression(design, unmixing.factors, coefficients, covariances, freedom)


def _squares(parts: Iterable[Array]) -> Any:
    by_factor = (np.ascontiguousarray(part.transpose(1, 0, 2)) for part in parts)
    return sum(own.transpose(0, 2, 1) @ own for own in by_factor)


def _cluster_freedom(clusters: Array) -> int:
    if (n_clusters := int(clusters.max()) + 1) < 2:
        raise ValueError("All rows are in one cluster, so no error can be estimated.")
    if n_clusters < _FEW_CLUSTERS:
        note(f"There are only {n_clusters} clusters, so the intervals may be too narrow.")
    return n_clusters - 1


def _by_cluster(scores: Iterable[tuple[slice, Array]], clusters: Array) -> Iterator[Array]:
    """Each cluster's sum, which is held only until its last row has passed."""
    last_rows = np.zeros(clusters.max() + 1, np.int64)
    np.maximum.at(last_rows, clusters, np.arange(len(clusters)))
    unfinished: dict[int, Array] = {}
    for rows, part in scores:
        own, places = np.unique(clusters[rows], return_inverse=True)
        members = csr_array((np.ones(len(part)), (places, np.arange(len(part)))))
        sums = (members @ part.reshape(len(part), -1)).reshape(-1, *part.shape[1:])
        is_finished = last_rows[own] < rows.stop
        for at, cluster in enumerate(own.tolist()):
            if cluster in unfinished:
                sums[at] += unfinished.pop(cluster)
            if not is_finished[at]:
                unfinished[cluster] = sums[at].copy()
        yield sums[is_finished]
