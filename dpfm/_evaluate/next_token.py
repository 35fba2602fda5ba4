"""The chance of each column being a row's next token, averaged over the draws."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from dpfm._evaluate.prediction import Predictor
from dpfm._model.draws import Draw
from dpfm._model.native import add_dense_rates, add_sparse_rates, used_columns
from dpfm._rows.matching import move_columns
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array
from dpfm._support.limits import require_memory


def distribution(predictor: Predictor, rows: Rows, columns: Array) -> Array:
    """Rows by ``columns``: the chance of each being the row's next token of its kind."""
    require_memory(
        8 * rows.size * len(columns),
        f"A result of {rows.size:,} rows by {len(columns):,} columns",
        "Pass fewer rows at once, or choose columns with columns=.",
    )
    result = np.zeros((rows.size, len(columns)))
    for kind, block in enumerate(predictor.posterior.structure.data_blocks):
        places = np.flatnonzero(np.isin(columns, block.inputs))
        if len(places) == 0:
            continue
        for chunk in predictor.chunks(rows):
            result[chunk, places] = _Mixture(predictor, rows[chunk], kind).chances(columns[places])
    return result


def log_probability(
    predictor: Predictor, observed: Rows, held_out: csr_array, unseen_only: bool = False
) -> float:
    """The sum, over the tokens of ``held_out``, of the log chance of being its row's next.

    With ``unseen_only``, that is given that it is in none of the row's observed columns.
    """
    is_scored = np.diff(held_out.indptr) > 0
    if not is_scored.all():  # the others need no sweeps
        observed, held_out = observed[is_scored], held_out[is_scored]
    total = 0.0
    for chunk in predictor.chunks(observed):
        for kind in range(len(predictor.posterior.structure.data_blocks)):
            mixture = _Mixture(predictor, observed[chunk], kind)
            total += mixture.log_probability(held_out[chunk], unseen_only)
    return total


class _Mixture:
    """The next token of some rows, over all draws: column m has weight rates . Psi_m + repeats.

    It is the next of one kind, where there are kinds of columns. It serves for one result.
    """

    def __init__(self, predictor: Predictor, rows: Rows, kind: int) -> None:
        self.predictor = predictor
        self.rows = rows.with_present_batches()
        self.kind = kind
        self.block = predictor.posterior.structure.blocks[kind]
        self.observed = self._of_kind(rows.matrix)
        # For each row, summed over the draws so far: all columns' weight, and that of one repeat.
        self.totals = np.zeros(rows.size)
        self.repeat_weights = np.zeros(rows.size)

    def chances(self, columns: Array) -> Array:
        """Rows by these columns."""
        rows, threads = self.rows, self.predictor.threads
        weights = np.zeros((rows.size, len(columns)))
        for draw, rates in self._draws():
            add_dense_rates(rates, draw.loadings[0].mean(columns, threads), weights, threads)
        if rows.batches is not None and rows.multipliers is not None:
            weights *= rows.multipliers[np.ix_(rows.batches, columns)]
        if self.block.has_repeats:
            weights += self._repeats()[:, columns]
        return weights / self.totals[:, None]

    def log_probability(self, held_out: csr_array, unseen_only: bool) -> float:
        """That of the held-out tokens of this kind, as the function of this name describes it."""
        scored = self._of_kind(held_out)
        if scored.nnz == 0:
            return 0.0
        weights = self._weights_at(self.observed + scored if unseen_only else scored)
        scored_weights = weights * (scored > 0)
        totals = self.totals
        if unseen_only:  # the maximum is against rounding
            of_seen_columns = (weights * (self.observed > 0)).sum(axis=1)
            totals = np.maximum(totals - of_seen_columns, scored_weights.sum(axis=1))
        chances = scored_weights.data / np.repeat(totals, np.diff(scored_weights.indptr))
        return float((scored.data * np.log(chances)).sum())

    def _weights_at(self, pattern: csr_array) -> csr_array:
        """The weights of the cells that this matrix has, and of the repeats."""
        rows, threads = self.rows, self.predictor.threads
        columns, narrow = used_columns(pattern)
        weights = np.zeros(narrow.nnz)
        for draw, rates in self._draws():
            add_sparse_rates(
                rates, draw.loadings[0].mean(columns, threads), narrow, weights, threads
            )
        if rows.batches is not None and rows.multipliers is not None:
            weights *= rows.multipliers[rows.batches[pattern.tocoo().row], pattern.indices]
        return (
            csr_array((weights, pattern.indices, pattern.indptr), pattern.shape) + self._repeats()
        )

    def _of_kind(self, matrix: csr_array) -> csr_array:
        """The matrix with only this kind's counts."""
        if self.block.size == matrix.shape[1]:
            return matrix
        places = np.full(matrix.shape[1], -1)
        places[self.block.inputs] = self.block.inputs
        return move_columns(matrix, places, len(places))

    def _draws(self) -> Iterator[tuple[Draw, Array]]:
        """Each draw, with the rows' rates under it.

        Under the negative binomial, a draw gives (x_m + rate_m) / (sum x + sum rate).
        """
        predictor, rows, has_repeats = self.predictor, self.rows, self.block.has_repeats
        lengths = self.observed.sum(axis=1)
        for draw, sums in predictor.visit(rows, 0, predictor.pooled_chains, has_scale=has_repeats):
            rates = sums.rates
            total_rates = rates.sum(axis=1, dtype=np.float64)
            if has_repeats:
                scales = 1 / (total_rates + predictor.sweeps * lengths)
                rates *= scales[:, None].astype(np.float32)
                self.repeat_weights += predictor.sweeps * scales
                self.totals += 1
            else:
                self.totals += total_rates
            if rows.multipliers is not None:
                norms = draw.norms(rows.multipliers)[:, self.kind]
                rates[:, : norms.shape[1]] /= norms[rows.batches]
            yield draw, rates

    def _repeats(self) -> csr_array:
        return csr_array(self.observed * self.repeat_weights[:, None])
