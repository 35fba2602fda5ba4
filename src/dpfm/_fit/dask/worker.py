"""What the workers of Gibbs sampling and of SVI have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Counts
from dpfm._data.row_summary import RowSummary
from dpfm._data.sources import RowBatch
from dpfm._model import Structure
from dpfm._native import Statistics


@dataclass
class Partition:
    """Its place in the corpus, and its rows' side data."""

    index: int
    name: str
    first_row: int
    n_rows: int
    digest: int
    side: list[csr_array]


def assemble(parts: list[Counts], partitions: list[Partition]) -> RowBatch:
    matrices, numbers = [], []
    for part, own in zip(parts, partitions, strict=True):
        if RowSummary.of(part.matrix).digest != own.digest:
            raise ValueError(f"{own.name} has changed since the fit began.")
        matrices.append(sparse.hstack([part.matrix, *own.side], format="csr"))
        numbers.append(own.first_row + np.arange(own.n_rows))
    return RowBatch(sparse.vstack(matrices, format="csr"), np.concatenate(numbers))


def add_up(structure: Structure, *parts: dict[str, Any]) -> dict[str, Any]:
    total = Statistics(structure)
    total.replace(*parts)
    return total.tree()
