"""A corpus as consecutive partitions that the workers load: Dask blocks, shards or a matrix."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, as_counts, as_table
from dpfm._data.row_summary import RowSummary
from dpfm._data.shards import Shards, require_width
from dpfm._data.sources import RowBatch, Source, is_dask_array, is_streamed
from dpfm._recipe import Recipe
from dpfm._utils.extras import require

distributed, dask = (
    require(name, "dask", "Running on a cluster") for name in ("distributed", "dask")
)

_PARTITIONS_PER_WORKER = 4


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


def _join_blocks(blocks: Sequence[Any], name: str) -> Counts:
    """One row of a Dask array's blocks: SciPy's, NumPy's or the sparse package's."""
    if not blocks[0].shape[0]:
        return Counts(csr_array((0, sum(block.shape[1] for block in blocks)), dtype=np.int64))
    plain = (b.to_scipy_sparse() if hasattr(b, "to_scipy_sparse") else b for b in blocks)
    return Counts(sparse.hstack([as_counts(block, name) for block in plain], format="csr"))


def delayed_blocks(X: Any) -> dict[str, Any]:
    if X.ndim != 2:
        raise ValueError(f"X must be rows by columns, but has {X.ndim} dimensions.")
    rows = {f"block {at} of X": list(row) for at, row in enumerate(X.to_delayed())}
    return {name: dask.delayed(_join_blocks)(row, name) for name, row in rows.items()}


def _read_shard(path: Path) -> Counts:
    return Shards([path]).read(0)


@dataclass
class Partitions:
    """Each part is a delayed `Counts`, or one in memory."""

    client: Any
    parts: list[Any]
    names: list[str]  # for messages
    feature_names: Any = None
    recipe: Recipe = field(default_factory=Recipe)

    @classmethod
    def of(cls, X: Any, client: Any) -> Self:
        client = find_client(client)
        if is_dask_array(X):
            blocks = delayed_blocks(X)
            return cls(client, list(blocks.values()), list(blocks))
        if isinstance(X, str | os.PathLike):
            shards = Shards.open(Path(X).resolve())
            parts = list(map(dask.delayed(_read_shard), shards.paths))
            return cls(
                client, parts, list(map(str, shards.paths)), shards.feature_names, shards.recipe
            )
        if is_streamed(X):
            raise ValueError("A cluster takes a Dask array, a folder of shards or one matrix.")
        counts = as_table(X)
        size = min(len(counts), _PARTITIONS_PER_WORKER * max(1, len(client.nthreads())))
        cuts = np.linspace(0, len(counts), size + 1).astype(int)
        parts = [counts[start:stop] for start, stop in pairwise(cuts)]
        return cls(client, parts, ["X"] * size, counts.feature_names, counts._recipe)

    def load(self, indices: Iterable[int], worker: str | None = None) -> list[Any]:
        """Futures of these parts. Those in memory are sent to ``worker``."""
        parts, workers = [self.parts[at] for at in indices], worker and [worker]
        if isinstance(self.parts[0], Counts):
            return self.client.scatter(parts, workers=workers, hash=False)
        # Even a loose tie to a worker can strand a task, once the cluster has been without any.
        return self.client.compute(parts)

    def map(self, function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
        """``function(part, *arguments)`` for each part in order, with a few under way at once."""
        ahead = 2 * max(1, sum(self.client.nthreads().values()))
        running: list[Any] = []
        for index in range(len(self.parts)):
            running.append(
                self.client.submit(function, *self.load([index]), *arguments, pure=False)
            )
            if len(running) > ahead:
                yield running.pop(0).result()
        while running:
            yield running.pop(0).result()


class ClusterSource(Source):
    """The client knows a few numbers for each partition, and no rows."""

    summary: RowSummary
    is_distributed = True

    def __init__(self, partitions: Partitions) -> None:
        self.partitions = partitions
        self.sizes: list[tuple[int, int, int]] = []  # rows, tokens and digest
        total, summaries = None, partitions.map(lambda part: RowSummary.of(part.matrix))
        for name, own in zip(partitions.names, summaries, strict=True):
            require_width(name, own.n_columns, partitions.names[0], (total or own).n_columns)
            total = own if total is None else total.followed_by(own)
            self.sizes.append((own.n_rows, own.n_tokens, own.digest))
        assert total is not None
        total.require_tokens()
        self.summary, self.n_rows, self.digest = total, total.n_rows, total.fingerprint
        self.columns = Columns(total.n_columns, partitions.feature_names, partitions.recipe)
        self.starts = np.cumsum([0] + [size[0] for size in self.sizes])

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[RowBatch]]:
        """In order, through the client. Only a classifier's last step needs this."""
        matrices = self.partitions.map(attrgetter("matrix"))
        for start, matrix in zip(self.starts, matrices, strict=False):
            yield [RowBatch(matrix, start + np.arange(matrix.shape[0]))]
