"""What lives on a worker during a fit, and the statistics that it sends back."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Counts
from dpfm._data.labels import with_label_tokens
from dpfm._data.row_summary import RowSummary
from dpfm._model import Statistics
from dpfm._utils.native import Array, narrowed


def aligned(value: Any) -> Any:
    """Dask delivers arrays as views of a message, at addresses that the core does not take."""
    return copy.deepcopy(value)


@dataclass
class Assignment:
    """One partition's place in the corpus."""

    index: int
    name: str
    first_row: int
    n_rows: int
    digest: int
    labels: tuple[Array, int, int] | None  # the rows' classes, their number, and a label's weight


def assemble(parts: list[Counts], assignments: list[Assignment]) -> tuple[csr_array, Array]:
    """A worker's partitions as one matrix, and each row's number in the corpus."""
    matrices, numbers = [], []
    for part, own in zip(parts, assignments, strict=True):
        if RowSummary.of(part.matrix).digest != own.digest:
            raise ValueError(f"{own.name} has changed since the fit began.")
        matrices.append(with_label_tokens(part.matrix, *own.labels) if own.labels else part.matrix)
        numbers.append(own.first_row + np.arange(own.n_rows))
    return sparse.vstack(matrices, format="csr"), np.concatenate(numbers)


@dataclass
class SparseStatistics:
    """Integers, so that the order of a sum does not matter; the log likelihood is in 256ths."""

    cells: list[Array]
    counts: list[Array]
    sizes: list[int]
    sums: list[Array]
    log_likelihood: float
    n_tokens: int

    @classmethod
    def of(cls, statistics: Statistics, n_tokens: int) -> Self:
        sizes, sums = [t.size for t in statistics.counts], [s.copy() for s in statistics.raw_sums]
        return cls(*statistics.sparse_counts(), sizes, sums, statistics.log_likelihood, n_tokens)

    def _row(self, layer: int) -> csr_array:
        cells, counts = (own[layer].astype(np.int64) for own in (self.cells, self.counts))
        return csr_array((counts, cells, [0, len(cells)]), shape=(1, self.sizes[layer]))

    def copy_to(self, statistics: Statistics) -> None:
        statistics.replace(self.cells, self.counts, self.sums)
        statistics.log_likelihood = self.log_likelihood


def add_up(*parts: SparseStatistics) -> SparseStatistics:
    first, rest = parts[0], parts[1:]
    layers = range(len(first.sizes))
    rows: list[Any] = [sum((part._row(at) for part in rest), first._row(at)) for at in layers]
    return SparseStatistics(
        [narrowed(row.indices) for row in rows],
        [narrowed(row.data) for row in rows],
        first.sizes,
        [np.sum([part.sums[at] for part in parts], axis=0) for at in layers],
        sum(part.log_likelihood for part in parts),
        sum(part.n_tokens for part in parts),
    )
