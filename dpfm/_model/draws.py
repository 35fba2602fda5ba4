"""Stored posterior draws. Psi is kept as the sparse counts behind it."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.multipliers import counts_without_batches
from dpfm._model.native import expand_loadings, factor_table, padded_table
from dpfm._model.prior import prior_counts_added, remove_prior_counts
from dpfm._model.state import State, copied
from dpfm._model.structure import Dirichlet, Parameters, Structure, Sum, as_shares
from dpfm._support.arrays import Array


def _mean(parts: Sequence[Any], name: str) -> Any:
    """The mean of a field that is a number, an array, or a list of an array for each layer."""
    values = [getattr(part, name) for part in parts]
    if isinstance(values[0], list):
        return [np.mean(layer, axis=0) for layer in zip(*values, strict=True)]
    return np.mean(values, axis=0)


def kinds_of(structure: Structure, dirichlet: Dirichlet) -> Array | None:
    """The number of each input's kind, if the Dirichlet's inputs have kinds."""
    return structure.block_numbers()[dirichlet.inputs] if dirichlet.kinds else None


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
        counts = reduce(operator.add, (part.counts() for part in parts))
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
        n_inputs = np.bincount(self.kinds)
        width = len(self.totals)
        cells = np.repeat(self.kinds.astype(np.int64), np.diff(self.offsets)) * width + self.units
        totals = np.bincount(cells, self.values, len(n_inputs) * width).reshape(-1, width)
        return totals + self.prior * n_inputs[:, None]


@dataclass
class Draw:
    """A `State`, packed for storage. Its counts include the priors', and are free of batches."""

    loadings: list[SparseLoadings]  # in the order of `Structure.dirichlets`
    parameters: Parameters
    row_means: list[Array]  # the state's sums, divided by the number of rows
    alive: list[Array]
    links: list[Array]

    @classmethod
    def of(cls, state: State, structure: Structure, smallest: float = 0) -> Self:
        """Keep the counts above ``smallest`` times their prior, or times 1 if that is less."""
        counts = list(state.counts)
        if state.batches is not None:
            counts[0] = counts_without_batches(counts[0], state.batches, structure)
        loadings = []
        with prior_counts_added(counts[0], structure.priors, state.n_rows):
            for dirichlet in structure.dirichlets(state.eta):
                stored = SparseLoadings.from_counts(
                    counts[dirichlet.layer][dirichlet.inputs],
                    dirichlet.prior,
                    smallest * min(dirichlet.prior, 1),
                    kinds_of(structure, dirichlet),
                )
                loadings.append(stored)
        return cls(
            loadings=loadings,
            parameters=state.parameters.within(state.alive),
            row_means=[sums / state.n_rows for sums in state.sums],
            alive=copied(state.alive),
            links=copied(state.links),
        )

    def state(self, structure: Structure, n_rows: int) -> State:
        """Unpack it. ``n_rows`` is the size of the corpus that it was drawn from."""
        eta = [stored.prior for stored in self.loadings[: structure.depth]]
        counts = [np.zeros(shape, np.float32) for shape in structure.shapes]
        for dirichlet, stored in zip(structure.dirichlets(eta), self.loadings, strict=True):
            counts[dirichlet.layer][dirichlet.inputs] = stored.counts().toarray()
        sums = [means * n_rows for means in self.row_means]
        remove_prior_counts(counts[0], structure.priors, n_rows, sums[0][Sum.ASSIGNED])
        parameters = self.parameters.within(self.alive)
        return State(counts, sums, parameters, eta, n_rows, copied(self.alive), copied(self.links))

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        """Rebuild a stored draw, and check that it fits the structure."""
        loadings = [SparseLoadings(**layer) for layer in tree["loadings"]]
        parameters = Parameters(**tree["parameters"])
        draw = cls(loadings, parameters, tree["row_means"], tree["alive"], tree["links"])
        for stored, dirichlet in zip(loadings, structure.dirichlets(structure.eta), strict=True):
            counts = stored.counts()
            counts.check_format(full_check=True)
            means = draw.row_means[dirichlet.layer]
            width = structure.widths[dirichlet.layer]
            if counts.shape != (dirichlet.size, width) or means.shape != (len(Sum), width):
                raise ValueError("a draw has the wrong shape")
            if not np.array_equal(stored.kinds, kinds_of(structure, dirichlet)):  # type: ignore[arg-type]
                raise ValueError("a draw has other kinds of columns")
            numbers = stored.values, stored.totals, means
            if not all(np.isfinite(array).all() and (array >= 0).all() for array in numbers):
                raise ValueError("a draw holds impossible numbers")
        return draw

    @classmethod
    def average(cls, draws: Sequence[Self]) -> Self:
        """The mean of some draws. Pooling the counts weighs each by what it knows of a factor."""
        by_dirichlet = zip(*(draw.loadings for draw in draws), strict=True)
        parameters = [draw.parameters for draw in draws]
        mean_parameters = {name: _mean(parameters, name) for name in vars(parameters[0])}
        return replace(
            draws[-1],
            loadings=[SparseLoadings.average(stored) for stored in by_dirichlet],
            parameters=Parameters(**mean_parameters),
            row_means=_mean(draws, "row_means"),
        )

    @property
    def topic_loadings(self) -> list[SparseLoadings]:
        """Layer 0's loadings: those of the data's columns, and then of each further block."""
        depth = len(self.alive)
        return [self.loadings[0], *self.loadings[depth:]]

    def topics(self, inputs: Array, threads: int = 1) -> Array:
        """E[Psi] of layer 0 at these sorted inputs, as a padded table."""
        parts: list[Array] = []
        first_input = 0
        for stored in self.topic_loadings:
            begin, end = np.searchsorted(inputs, [first_input, first_input + stored.n_inputs])
            if end > begin or not parts:
                parts.append(stored.mean(inputs[begin:end] - first_input, threads))
            first_input += stored.n_inputs
        return parts[0] if len(parts) == 1 else padded_table(np.vstack(parts))

    def all_topics(self) -> Array:
        """E[Psi] of layer 0, as all inputs by topics."""
        topics = np.vstack([stored.mean() for stored in self.topic_loadings])
        return topics[:, : len(self.alive[0])]

    def norms(self, multipliers: Array) -> Array:
        """Batches by blocks by topics: the sum of E[Psi] times each batch's multipliers."""
        norms = []
        first_input = 0
        for stored in self.topic_loadings:
            weights = multipliers[:, first_input : first_input + stored.n_inputs]
            for kind, sizes in enumerate(stored.sizes()):
                within = weights if stored.kinds is None else weights * (stored.kinds == kind)
                prior_part = stored.prior * within.sum(axis=1)[:, None]
                norms.append((within @ stored.counts() + prior_part) / sizes)
            first_input += stored.n_inputs
        return np.stack(norms, axis=1)

    def mean_shares(self, layer: int) -> Array:
        """The mean of the training rows' shares of a layer's factors."""
        return as_shares(self.row_means[layer][Sum.SHARE])
