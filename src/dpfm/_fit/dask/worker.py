"""What runs on a Dask worker, under Gibbs sampling and under SVI alike."""

import pickle
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize
from scipy import sparse

from dpfm._counts import Counts
from dpfm._data.row_summary import RowSummary
from dpfm._data.sources import RowBatch
from dpfm._model import Structure
from dpfm._native import Statistics, instruction_set
from dpfm._utils.native import aligned
from dpfm._version import __version__


class WorkerLostError(Exception):
    pass


@dataclass
class Pinned:
    """An object that dies with its worker.

    Dask moves the values of a retiring worker to others. This one arrives there empty.
    """

    content: Any = None

    def get(self) -> Any:
        if self.content is None:
            raise WorkerLostError("a worker has retired")
        return self.content


def _leave_behind(pinned: Pinned, context: Any = None) -> tuple[dict[str, Any], list[bytes]]:
    if not context:  # it has no recipient, but is being spilled to disk, and has to stay whole
        raise NotImplementedError
    return {}, []


dask_serialize.register(Pinned, _leave_behind)
dask_deserialize.register(Pinned, lambda header, frames: Pinned())


@dataclass
class Partition:
    """Its place in the corpus, and its rows' side data."""

    index: int
    name: str
    first_row: int
    n_rows: int
    digest: int
    side: list[sparse.csr_array]


class Assignment(NamedTuple):
    """What a worker is given beside its rows."""

    partitions: list[Partition]
    threads: int
    structure: Structure


def assemble(parts: list[Counts], partitions: list[Partition]) -> RowBatch:
    matrices, numbers = [], []
    for part, own in zip(parts, partitions, strict=True):
        if RowSummary.of(part.matrix).digest != own.digest:
            raise ValueError(f"{own.name} has changed since the fit began.")
        matrices.append(sparse.hstack([part.matrix, *own.side], format="csr"))
        numbers.append(own.first_row + np.arange(own.n_rows))
    return RowBatch(sparse.vstack(matrices, format="csr"), np.concatenate(numbers))


def create(kind: Any, parts: list[Counts], assignment: Assignment, *arguments: Any) -> Pinned:
    return Pinned(kind(assemble(parts, assignment.partitions), assignment, *arguments))


def call(method: Callable[..., Any], worker: Pinned, *arguments: Any) -> Any:
    return method(worker.get(), *aligned(arguments))


def answer(method: Callable[..., Any], worker: Pinned, packed: bytes) -> Any:
    return method(worker.get(), pickle.loads(packed))


def build_name() -> str:
    """All that decides which Psi a worker draws from a key."""
    return f"dpfm {__version__} ({platform.system()} {platform.machine()} {instruction_set()})"


def add_up(structure: Structure, *parts: dict[str, Any]) -> dict[str, Any]:
    total = Statistics(structure)
    total.replace(*parts)
    return total.tree()
