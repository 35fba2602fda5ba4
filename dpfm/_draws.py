"""Stored posterior draws. Psi is kept as the sparse counts behind it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._model import Parameters, Structure, Sum, as_shares
from dpfm._utils.native import Array, factor_table


@dataclass
class SparseLoadings:
    """Counts of inputs by factors; Psi's column k is Dirichlet(prior + counts[:, k])."""

    offsets: Array
    units: Array
    values: Array
    totals: Array
    prior: float

    @classmethod
    def from_counts(cls, counts: Array, prior: float, smallest: float = 0) -> Self:
        """Keep the cells above ``smallest``."""
        n_inputs, width = counts.shape
        cells = np.flatnonzero(counts > smallest)
        inputs, units = np.divmod(cells, width)
        values = counts[inputs, units].astype(np.float32)
        offsets = np.searchsorted(inputs, np.arange(n_inputs + 1)).astype(np.int64)
        totals = np.bincount(units, values, width).astype(np.float64)
        return cls(offsets, units.astype(np.uint16), values, totals, float(prior))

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
        _core.expand_loadings(
            self.offsets, self.units, self.values, self.totals, self.prior, inputs, table, threads
        )
        return table


@dataclass
class Draw:
    """One state of the globals, and the statistics that it came from."""

    loadings: list[SparseLoadings]
    parameters: Parameters
    row_means: list[Array]  # per layer, indexed by `Sum` and factor
    labels: SparseLoadings | None = None  # B

    @classmethod
    def from_blocks(
        cls, blocks: list[SparseLoadings], parameters: Parameters, row_means: list[Array]
    ) -> Self:
        return cls(blocks[: len(row_means)], parameters, row_means, *blocks[len(row_means) :])

    def blocks(self) -> list[SparseLoadings]:
        """In the order of `Structure.blocks`."""
        return [*self.loadings, self.labels] if self.labels else self.loadings

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        """Rebuild a stored draw, and check that it fits the structure."""
        loadings = [SparseLoadings(**layer) for layer in tree["loadings"]]
        draw = cls(
            loadings,
            Parameters(**tree["parameters"]),
            tree["row_means"],
            tree["labels"] and SparseLoadings(**tree["labels"]),
        )
        for stored, means, shape in zip(loadings, draw.row_means, structure.shapes, strict=True):
            counts = stored.counts()
            counts.check_format(full_check=True)
            numbers = stored.values, stored.totals, means
            if counts.shape != shape or means.shape != (len(Sum), shape[1]):
                raise ValueError("a draw has the wrong shape")
            if not all(np.isfinite(array).all() and (array >= 0).all() for array in numbers):
                raise ValueError("a draw holds impossible numbers")
        return draw

    def mean_shares(self, layer: int) -> Array:
        return as_shares(self.row_means[layer][Sum.SHARE])
