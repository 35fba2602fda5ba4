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

    loadings: list[SparseLoadings]  # in the order of `Structure.dirichlets`
    parameters: Parameters
    row_means: list[Array]  # per layer, indexed by `Sum` and factor

    @classmethod
    def from_tree(cls, tree: dict[str, Any], structure: Structure) -> Self:
        """Rebuild a stored draw, and check that it fits the structure."""
        loadings = [SparseLoadings(**layer) for layer in tree["loadings"]]
        draw = cls(loadings, Parameters(**tree["parameters"]), tree["row_means"])
        pairs = zip(loadings, structure.dirichlets(structure.eta), strict=True)
        for stored, (layer, inputs, _) in pairs:
            counts, means, width = stored.counts(), draw.row_means[layer], structure.widths[layer]
            counts.check_format(full_check=True)
            numbers, size = (stored.values, stored.totals, means), inputs.stop - (inputs.start or 0)
            if counts.shape != (size, width) or means.shape != (len(Sum), width):
                raise ValueError("a draw has the wrong shape")
            if not all(np.isfinite(array).all() and (array >= 0).all() for array in numbers):
                raise ValueError("a draw holds impossible numbers")
        return draw

    def mean_shares(self, layer: int) -> Array:
        return as_shares(self.row_means[layer][Sum.SHARE])
