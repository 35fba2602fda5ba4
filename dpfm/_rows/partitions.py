"""A corpus as consecutive partitions that the workers load: Dask blocks, shards or a matrix."""

import os
import pickle
import pkgutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model.columns import Columns
from dpfm._rows.counts import Counts, as_counts, as_table
from dpfm._rows.row_summary import RowSummary
from dpfm._rows.rows import Rows
from dpfm._rows.shards import Shards, require_width
from dpfm._rows.sources import Source, is_dask_array, is_streamed
from dpfm._support.extras import require
from dpfm._support.notes import note

distributed, dask = (
    require(name, "dask", "Running on a cluster") for name in ("distributed", "dask")
)

# How a matrix is cut. SVI's result depends on that, so the workers have no say in it.
_FEWEST_PARTITIONS, _PARTITION_SIZE = 16, 100_000  # non-zeros
_SILENT_WAIT = 30.0  # seconds
QUIET = {"distributed.admin.large-graph-warning-threshold": "1PB"}


def find_client(client: Any) -> Any:
    if client is None:
        try:
            client = distributed.get_client()
        except ValueError:
            raise ValueError(
                "A Dask array needs a cluster. Start a distributed.Client, or pass client=."
            ) from None
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise ValueError(f"client must be a synchronous distributed.Client; got {client!r}.")
    return client


def wait_for_workers(client: Any, seconds: float) -> dict[str, int]:
    """Each worker's address and threads; nothing if there is still none after ``seconds``."""
    deadline = time.monotonic() + seconds
    workers = client.nthreads()
    demand = None
    while not workers and time.monotonic() < deadline:
        if demand is None:  # an adaptive cluster starts a worker only for a task
            demand = client.submit(int, pure=False)
        time.sleep(0.2)
        workers = client.nthreads()
    return dict(sorted(workers.items()))


def share(client: Any, value: Any, **placement: Any) -> Any:
    """A future of ``value``. Unlike a scattered one, it needs no worker yet, and outlives any."""
    with dask.config.set(QUIET):
        return client.submit(pickle.loads, pickle.dumps(value), pure=False, **placement)


def _join_blocks(blocks: Sequence[Any], name: str) -> Counts:
    """Join one row of a Dask array's blocks: SciPy's, NumPy's or the sparse package's."""
    if not blocks[0].shape[0]:
        return Counts(csr_array((0, sum(block.shape[1] for block in blocks)), dtype=np.int64))
    matrices = [
        as_counts(block.to_scipy_sparse() if hasattr(block, "to_scipy_sparse") else block, name)
        for block in blocks
    ]
    return Counts(sparse.hstack(matrices, format="csr"))


def delayed_blocks(X: Any) -> dict[str, Any]:
    """A delayed `Counts` for each row of a Dask array's blocks, under its name for messages."""
    if X.ndim != 2:
        raise ValueError(f"X must be rows by columns, but has {X.ndim} dimensions.")
    rows = {f"block {index} of X": list(row) for index, row in enumerate(X.to_delayed())}
    return {name: dask.delayed(_join_blocks)(row, name) for name, row in rows.items()}


def _read_shard(path: Path) -> Counts:
    return Shards([path]).read(0)


@dataclass
class Partitions:
    """A corpus in consecutive parts, each of which is a delayed `Counts` or one in memory."""

    client: Any
    parts: list[Any]
    names: list[str]  # for messages
    columns: Columns  # without a size, if only the parts know it

    @classmethod
    def of(cls, X: Any, client: Any) -> Self:
        client = find_client(client)
        if is_dask_array(X):
            blocks = delayed_blocks(X)
            return cls(client, list(blocks.values()), list(blocks), Columns(0))
        if isinstance(X, str | os.PathLike):
            shards = Shards.open(Path(X).resolve())
            parts = list(map(dask.delayed(_read_shard), shards.paths))
            return cls(client, parts, list(map(str, shards.paths)), shards.columns)
        if is_streamed(X):
            raise ValueError("A cluster takes a Dask array, a folder of shards or one matrix.")
        counts = as_table(X)
        size = min(len(counts), max(_FEWEST_PARTITIONS, counts.matrix.nnz // _PARTITION_SIZE))
        cuts = np.linspace(0, len(counts), size + 1).astype(int)
        parts = [counts[start:stop] for start, stop in pairwise(cuts)]
        return cls(client, parts, ["X"] * size, counts._columns)

    def load(self, indices: Iterable[int], worker: str | None = None) -> list[Any]:
        """Futures of these parts. Those in memory are sent to ``worker``, if they are to stay."""
        parts = [self.parts[index] for index in indices]
        if not isinstance(self.parts[0], Counts):
            # Even a loose tie to a worker can strand a task, once the cluster has been without any.
            return self.client.compute(parts)
        if worker is None:
            return [share(self.client, part) for part in parts]
        return self.client.scatter(parts, workers=[worker], hash=False)  # the scheduler keeps none

    def map(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """``function(part, *arguments)`` for each part in order, with a few under way at once."""
        return self._map(function, [arguments] * len(self.parts))

    def map_named(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """As `map`, with each part's name before the arguments."""
        return self._map(function, [(name, *arguments) for name in self.names])

    def _map(self, function: Callable[..., Any], by_part: list[tuple[Any, ...]]) -> Iterator[Any]:
        workers = wait_for_workers(self.client, _SILENT_WAIT)
        if not workers:
            note("The cluster has no worker yet. Waiting for one.")
        # Else a new worker imports the package for a task and its data at once, and can deadlock.
        self.client.run(pkgutil.resolve_name, "dpfm:__version__", on_error="ignore")
        ahead = 2 * max(1, sum(workers.values()))
        running: list[Any] = []
        for index, arguments in enumerate(by_part):
            running.append(
                self.client.submit(function, *self.load([index]), *arguments, pure=False)
            )
            if len(running) > ahead:
                yield running.pop(0).result()
        while running:
            yield running.pop(0).result()


class ClusterSource(Source):
    """A corpus on a cluster. The client knows a few numbers for each partition, and no rows."""

    summary: RowSummary
    is_distributed = True

    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        self.sizes: list[tuple[int, int, int]] = []  # rows, tokens and digest
        total = None
        summaries = partitions.map(lambda part: RowSummary.of(part.matrix))
        for name, summary in zip(partitions.names, summaries, strict=True):
            if total is not None:
                require_width(name, summary.n_columns, partitions.names[0], total.n_columns)
            total = summary if total is None else total.followed_by(summary)
            self.sizes.append((summary.n_rows, summary.n_tokens, summary.digest))
        assert total is not None
        total.require_tokens()
        self.summary = total
        self.n_rows = total.n_rows
        self.digest = total.fingerprint
        self.columns = replace(partitions.columns, size=total.n_columns)
        self.first_rows = np.cumsum([0] + [n_rows for n_rows, _, _ in self.sizes])

    def map_parts(self, function: Callable[[Counts], Any]) -> Iterable[Any]:
        return self.partitions.map(function)

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[Rows]]:
        """Bring each partition to the client in turn, as samples and a classifier's rule need."""
        matrices = self.map_parts(attrgetter("matrix"))
        for first_row, matrix in zip(self.first_rows, matrices, strict=False):
            yield [Rows.numbered(matrix, first_row)]
