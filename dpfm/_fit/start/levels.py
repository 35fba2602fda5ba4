"""Batches in the start: multipliers that are fitted in turn with the topics, and divided out."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._fit.start.expected_counts import ExpectedCounts
from dpfm._model.multipliers import PRIOR
from dpfm._model.native import SparseMatrix, product
from dpfm._model.posterior import Posterior
from dpfm._model.prior import OVERWHELMING
from dpfm._model.structure import Structure
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_MOST_ROUNDS, _PASSES = 20, 50
_SETTLED = 0.005  # a token's mean change of its log multiplier


@dataclass(frozen=True, eq=False)
class Levels:
    """Each batch's multiplier for each column, by which its rows are divided."""

    batches: Array  # each row's
    members: csr_array  # batches by rows
    biased_blocks: list[Array]  # the columns of each block that has multipliers other than 1
    totals: Array  # batches by columns, as are the multipliers
    multipliers: Array

    @classmethod
    def even(cls, counts: SparseMatrix, rows: Rows, biased_blocks: list[Array]) -> Self:
        """Multipliers of 1. ``counts`` are those of the ``rows``, perhaps weighted."""
        batches, n_columns = rows.batches, counts.shape[1]
        assert batches is not None
        entries = np.ones(rows.size, np.float32), (batches, np.arange(rows.size))
        members = csr_array(entries, (rows.n_batches, rows.size))
        cells = batches[counts.rows] * np.int64(n_columns) + counts.columns
        totals = np.bincount(cells, counts.values, rows.n_batches * n_columns)
        totals = totals.reshape(rows.n_batches, n_columns)
        return cls(batches, members, biased_blocks, totals, np.ones(totals.shape, np.float32))

    def of_margins(self) -> Self:
        """A first guess, which takes all batches to have the same mixture of topics."""
        return self._fitted_to(self.totals.sum(axis=0, keepdims=True))

    def refitted(self, topics: Array, by_row: Array) -> Self:
        """The multipliers that go with these topics, and with the levelled rows' counts of them."""
        return self._fitted_to(product(self.members @ by_row, topics.T))

    def _fitted_to(self, profiles: Array) -> Self:
        """``profiles`` has what each batch would hold without its bias, on any scale."""
        multipliers = np.ones_like(self.multipliers)
        for columns in self.biased_blocks:
            totals, profile = self.totals[:, columns], profiles[:, columns]
            sizes = (totals / self.multipliers[:, columns]).sum(axis=1, keepdims=True)
            expected = profile * (sizes / profile.sum(axis=1, keepdims=True).clip(1e-30))
            multipliers[:, columns] = (PRIOR + totals) / (PRIOR + expected)
        return replace(self, multipliers=multipliers)

    def change_from(self, earlier: Self) -> float:
        """A token's mean change of its log multiplier."""
        changes = abs(np.log(self.multipliers / earlier.multipliers))
        return float(np.average(changes, weights=self.totals))

    def levelled(self, counts: SparseMatrix) -> SparseMatrix:
        """The counts as they would be if all multipliers were 1."""
        multipliers = self.multipliers[self.batches[counts.rows], counts.columns]
        return counts.with_values(counts.values / multipliers)


def biased_blocks(structure: Structure, n_inputs: int) -> list[Array]:
    """The inputs of each block that has multipliers, and lies within the first so many."""
    blocks = [block for block in structure.blocks if block.is_content]
    return [block.inputs for block in blocks if block.inputs.max() < n_inputs]


def marginal_multipliers(rows: Rows, structure: Structure, threads: int) -> Array:
    """Batches by inputs: how much commoner each input is in a batch than in all these rows."""
    counts = SparseMatrix(rows.matrix, threads)
    levels = Levels.even(counts, rows, biased_blocks(structure, counts.shape[1]))
    return levels.of_margins().multipliers


def _relax_with_levels(expected: ExpectedCounts, counts: SparseMatrix, levels: Levels) -> Levels:
    """Fit the rows' shares and the multipliers in turn. ``counts`` are not yet levelled.

    The rows' shares come first, since multipliers would else explain what the topics can.
    """
    unchanged = np.ones(counts.shape[1], np.float32)
    for _ in range(_MOST_ROUNDS):
        expected.relax(_PASSES, holds_topics=True, discounts=False)
        earlier, levels = levels, levels.refitted(expected.topics(), expected.by_row)
        if levels.change_from(earlier) < _SETTLED:
            break
        expected.replace_matrix(levels.levelled(counts), unchanged)
    return levels


def with_multipliers(
    rows: Rows, known: Array, topics: Array, structure: Structure, threads: int
) -> Rows:
    """Give rows the ``known`` multipliers of the first batches, and estimate those of the others.

    ``topics`` is inputs by topics, and is free of batches.
    """
    assert rows.batches is not None
    multipliers = np.ones((rows.n_batches, structure.n_inputs), np.float32)
    multipliers[: len(known)] = known
    is_new = (rows.batches >= len(known)) & (np.diff(rows.matrix.indptr) > 0)
    if is_new.any():
        n_inputs = rows.matrix.shape[1]
        new_rows = replace(
            rows[is_new],
            batches=rows.batches[is_new] - len(known),
            n_batches=rows.n_batches - len(known),
        )
        counts = SparseMatrix(new_rows.matrix, threads)
        blocks = structure.block_numbers()[:n_inputs]
        expected = ExpectedCounts(counts, blocks, 1, OVERWHELMING * topics[:n_inputs])
        levels = Levels.even(counts, new_rows, biased_blocks(structure, n_inputs))
        levels = _relax_with_levels(expected, counts, levels)
        multipliers[len(known) :, :n_inputs] = levels.multipliers
    return replace(rows, multipliers=multipliers)


def with_multipliers_of(posterior: Posterior, rows: Rows, threads: int) -> Rows:
    """Give rows a fitted model's multipliers, and estimate those of the batches that it lacks."""
    if posterior.batches is None:
        return rows
    structure = posterior.structure
    topics = posterior.content_topics(0)[:, posterior.fitted_layers[0].active]
    content = rows.with_matrix(rows.matrix[:, : min(len(topics), rows.matrix.shape[1])])
    content = with_multipliers(content, posterior.batches.multipliers, topics, structure, threads)
    return replace(rows, multipliers=content.multipliers)
