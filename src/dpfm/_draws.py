"""Stored posterior draws. Psi is kept as the sparse counts behind it."""

import operator
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._model import Dirichlet, Parameters, Structure, Sum, as_shares
from dpfm._multipliers import without_batches
from dpfm._native import expand_loadings, factor_table
from dpfm._state import State
from dpfm._utils.native import Array

CERTAIN = 1e14  # the counts that a known topic is stored with, beside which its prior is nothing


def _mean(parts: Sequence[Any], name: str) -> Any:
    """Of a field that is a number, an array, or a list of an array for each layer."""
    values = [getattr(own, name) for own in parts]
    if isinstance(values[0], list):
        return [np.mean(layer, axis=0) for layer in zip(*values, strict=True)]
    return np.mean(values, axis=0)


def kinds_of(structure: Structure, dirichlet: Dirichlet) -> Array | None:
    return structure.block_numbers()[dirichlet.inputs] if dirichlet.parts else None


@dataclass
class SparseLoadings:
    """Counts of inputs by factors; Psi's column k is Dirichlet(prior + counts[:, k])."""

    offsets: Array
    units: Array
    values: Array
    totals: Array
    prior: float
    kinds: Array | None = None  # of each input; then each kind has such a Dirichlet

    @classmethod
    def from_counts(
        cls, counts: Array, prior: float, smallest: float = 0, kinds: Array | None = None
    ) -> Self:
        """Keep the cells above ``smallest``."""
        n_inputs, width = counts.shape
        cells = np.flatnonzero(counts > smallest)
        inputs, units = np.divmod(cells, width)
        values = counts[inputs, units].astype(np.float32)
        offsets = np.searchsorted(inputs, np.arange(n_inputs + 1)).astype(np.int64)
        totals = np.bincount(units, values, width).astype(np.float64)
        return cls(offsets, units.astype(np.uint16), values, totals, float(prior), kinds)

    @classmethod
    def of(cls, counts: csr_array, prior: float, kinds: Array | None) -> Self:
        values = counts.data.astype(np.float32)
        totals = np.bincount(counts.indices, values, counts.shape[1]).astype(np.float64)
        places = counts.indptr.astype(np.int64), counts.indices.astype(np.uint16)
        return cls(*places, values, totals, float(prior), kinds)

    @classmethod
    def average(cls, parts: Sequence[Self]) -> Self:
        counts = reduce(operator.add, (own.counts() for own in parts))
        total = cls.of(counts, _mean(parts, "prior"), parts[0].kinds)
        values = total.values / np.float32(len(parts))
        return replace(total, values=values, totals=_mean(parts, "totals"))

    @property
    def n_inputs(self) -> int:
        return len(self.offsets) - 1

    def counts(self) -> csr_array:
        shape = (self.n_inputs, len(self.totals))
        return csr_array((self.values, self.units.astype(np.int32), self.offsets), shape=shape)

    def mean(self, inputs: Array | None = None, threads: int = 1) -> Array:
        """E[Psi] as a padded table, for all inputs or only those given."""
        if inputs is None:
            inputs = np.arange(self.n_inputs, dtype=np.int32)
        table = factor_table(len(inputs), len(self.totals))
        expand_loadings(
            self.offsets, self.units, self.values, self.totals, self.prior, inputs, table, threads
        )
        if self.kinds is not None:
            whole = self.totals + self.prior * self.n_inputs
            table[:, : len(whole)] *= (whole / self.sizes()).astype(np.float32)[self.kinds[inputs]]
        return table

    def sizes(self) -> Array:
        """Kinds by factors: the sum of each Dirichlet's parameters."""
        if self.kinds is None:
            return self.totals[None] + self.prior * self.n_inputs
        n_inputs, width = np.bincount(self.kinds), len(self.totals)
        cells = np.repeat(self.kinds.astype(np.int64), np.diff(self.offsets)) * width + self.units
        totals = np.bincount(cells, self.values, len(n_inputs) * width).reshape(-1, width)
        return totals + self.prior * n_inputs[:, None]


@dataclass
class Draw:
    """A `State`, packed for storage. Its counts include the blocks' pulls."""

    loadings: list[SparseLoadings]  # in the order of `Structure.dirichlets`
    parameters: Parameters
    row_means: list[Array]  # the state's sums, divided by the number of rows
    alive: list[Array]
    links: list[Array]

    @classmethod
    def of(cls, state: State, structure: Structure, smallest: float = 0) -> Self:
        """Keep the counts above ``smallest`` times their prior, or times 1 if that is less."""
        counts = list(state.counts)
        if state.batches:
            counts[0] = without_batches(counts[0], state.batches, state.eta[0])
        if (fixed := structure.fixed) is not None:
            counts[0] = counts[0].astype(np.float32)
            counts[0][: len(fixed), : structure.n_fixed] = CERTAIN * fixed
        with structure.pulls(state.n_rows).added_to(counts[0]):
            loadings = [
                SparseLoadings.from_counts(
                    counts[own.layer][own.inputs],
                    own.prior,
                    smallest * min(own.prior, 1),
                    kinds_of(structure, own),
                )
                for own in structure.dirichlets(state.eta)
            ]
        means = [own / state.n_rows for own in state.sums]
        alive, links = deepcopy((state.alive, state.links))
        return cls(loadings, state.parameters.within(alive), means, alive, links)

    def state(self, structure: Structure, n_rows: int) -> State:
        """Unpack it. ``n_rows`` is the size of the corpus that it was drawn from."""
        eta = [own.prior for own in self.loadings[: structure.depth]]
        counts = [np.zeros(shape, np.float32) for shape in structure.shapes]
        for own, stored in zip(structure.dirichlets(eta), self.loadings, strict=True):
            counts[own.layer][own.inputs] = stored.counts().toarray()
        inputs, topics, pulls = structure.pulls(n_rows)
        counts[0][inputs, topics] = (counts[0][inputs, topics] - pulls).clip(0)
        sums = [means * n_rows for means in self.row_means]
        if (fixed := structure.fixed) is not None:
            sizes = sums[0][Sum.ASSIGNED, : structure.n_fixed]
            counts[0][: len(fixed), : len(sizes)] = fixed * sizes / fixed.sum(axis=0)
        alive, links = deepcopy((self.alive, self.links))
        return State(counts, sums, self.parameters.within(alive), eta, n_rows, alive, links)

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        """Rebuild a stored draw, and check that it fits the structure."""
        loadings = [SparseLoadings(**layer) for layer in tree["loadings"]]
        parameters = Parameters(**tree["parameters"])
        draw = cls(loadings, parameters, tree["row_means"], tree["alive"], tree["links"])
        for stored, own in zip(loadings, structure.dirichlets(structure.eta), strict=True):
            counts, means = stored.counts(), draw.row_means[own.layer]
            counts.check_format(full_check=True)
            size, width = own.inputs.stop - (own.inputs.start or 0), structure.widths[own.layer]
            if counts.shape != (size, width) or means.shape != (len(Sum), width):
                raise ValueError("a draw has the wrong shape")
            if not np.array_equal(stored.kinds, kinds_of(structure, own)):  # type: ignore[arg-type]
                raise ValueError("a draw has other kinds of columns")
            numbers = stored.values, stored.totals, means
            if not all(np.isfinite(array).all() and (array >= 0).all() for array in numbers):
                raise ValueError("a draw holds impossible numbers")
        return draw

    @classmethod
    def average(cls, draws: Sequence[Self]) -> Self:
        """Pooling the counts weighs a draw by how much it knows of a factor."""
        loadings = zip(*(draw.loadings for draw in draws), strict=True)
        each = [draw.parameters for draw in draws]
        parameters = Parameters(**{name: _mean(each, name) for name in vars(each[0])})
        pooled, means = list(map(SparseLoadings.average, loadings)), _mean(draws, "row_means")
        return replace(draws[-1], loadings=pooled, parameters=parameters, row_means=means)

    def topics(self, inputs: Array, threads: int) -> Array:
        """E[Psi] of layer 0 at these sorted inputs, of the data's columns and the next block."""
        first, further = self.loadings[0], inputs[inputs >= self.loadings[0].n_inputs]
        if not len(further):
            return first.mean(inputs, threads)
        table, size = factor_table(len(inputs), len(first.totals)), len(inputs) - len(further)
        table[:size] = first.mean(inputs[:size], threads)
        table[size:] = self.loadings[len(self.alive)].mean(further - first.n_inputs, threads)
        return table

    def mean_shares(self, layer: int) -> Array:
        return as_shares(self.row_means[layer][Sum.SHARE])
