"""What runs on a Dask worker, under Gibbs sampling and under SVI alike."""

import pickle
import platform
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from distributed.protocol import dask_deserialize, dask_serialize

from dpfm._model.native import Statistics, instruction_set
from dpfm._model.structure import Structure
from dpfm._rows.counts import Counts
from dpfm._rows.row_summary import RowSummary
from dpfm._rows.rows import Rows
from dpfm._support.arrays import aligned
from dpfm._version import __version__


class WorkerLostError(Exception):
    """A worker is gone, or no longer holds its rows as the fit expects."""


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
    """A partition's place in the corpus, and what is known of its rows."""

    index: int
    name: str
    digest: int
    known: Rows  # with all but the data's columns

    @property
    def n_rows(self) -> int:
        return self.known.size


class Assignment(NamedTuple):
    """What a worker is given beside its rows."""

    partitions: list[Partition]
    threads: int
    structure: Structure


def assemble(parts: list[Counts], partitions: list[Partition]) -> Rows:
    """Join the counts that a worker has loaded with what the client knows of their rows."""
    rows = []
    for part, partition in zip(parts, partitions, strict=True):
        if RowSummary.of(part.matrix).digest != partition.digest:
            raise ValueError(f"{partition.name} has changed since the fit began.")
        rows.append(partition.known.after(part.matrix))
    return Rows.stacked(rows)


def create(kind: Any, parts: list[Counts], assignment: Assignment, *arguments: Any) -> Pinned:
    """Make the object that holds a worker's rows."""
    return Pinned(kind(assemble(parts, assignment.partitions), assignment, *arguments))


def call(method: Callable[..., Any], worker: Pinned, *arguments: Any) -> Any:
    """Call a method of that object."""
    return method(worker.get(), *aligned(arguments))


def answer(method: Callable[..., Any], worker: Pinned, packed: bytes) -> Any:
    """Call a method of that object with a pickled message."""
    return method(worker.get(), pickle.loads(packed))


def build_name() -> str:
    """All that decides which Psi a worker draws from a key."""
    return f"dpfm {__version__} ({platform.system()} {platform.machine()} {instruction_set()})"


def add_up(structure: Structure, *parts: dict[str, Any]) -> dict[str, Any]:
    """The sum of some workers' statistics."""
    total = Statistics(structure)
    total.replace(*parts)
    return total.tree()
