"""Corpora that are read in parts: a matrix, a folder of shards, or an iterable of batches."""

import hashlib
import itertools
import os
import zipfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, as_table
from dpfm._data.row_summary import RowSummary
from dpfm._data.shards import Shards, require_width
from dpfm._model import Block
from dpfm._native import sparse_arrays
from dpfm._utils.files import reporting_damage
from dpfm._utils.native import Array

# Non-zeros that are shuffled together. It bounds memory, and how far apart rows can be mixed.
WINDOW = 1 << 22
_SHARDS_PER_WINDOW = 16
_GOLDEN = (5**0.5 - 1) / 2
_MOST_READS = 8  # of one shard in one epoch


class RowBatch(NamedTuple):
    matrix: csr_array
    numbers: Array  # of its rows in the corpus

    def head(self, n_rows: int) -> "RowBatch":
        if n_rows >= len(self.numbers):
            return self
        return RowBatch(self.matrix[:n_rows], self.numbers[:n_rows])


@dataclass(frozen=True)
class SideData:
    """What rows have beside their counts: tokens in further blocks of layer 0's inputs."""

    blocks: tuple[Block, ...] = ()
    tokens: csr_array = field(default_factory=lambda: csr_array((0, 0), dtype=np.int64))
    digest: str = ""  # tells it from other side data, in a checkpoint
    # The rows whose tokens the topics are not shown.
    withheld: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    # One token of each row, for counting topics. Its tokens go together even without any topics.
    tested: csr_array | None = None

    def shown(self, rows: Array) -> csr_array:
        tokens = csr_array(self.tokens[rows] * ~np.isin(rows, self.withheld)[:, None])
        tokens.eliminate_zeros()
        return tokens

    def join(self, batch: RowBatch) -> RowBatch:
        if not self.tokens.shape[1]:
            return batch
        if batch.numbers.max(initial=0) >= self.tokens.shape[0]:
            raise ValueError(f"y has {self.tokens.shape[0]:,} labels, but X has more rows.")
        parts = [batch.matrix, self.shown(batch.numbers)]
        return RowBatch(sparse.hstack(parts, format="csr"), batch.numbers)


class Source(ABC):
    n_rows: int
    n_entries: int  # non-zeros; an iterable of batches does not know them
    columns: Columns
    digest: str  # tells this corpus from another, in a checkpoint
    side = SideData()
    keywords: Sequence[Array] = ()  # the columns of each topic that the user has named
    texts: Array | None = None  # the number of the text that each row is a passage of
    summary: RowSummary | None = None  # known if the rows are at hand, here or on a cluster
    is_distributed = False

    @abstractmethod
    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[RowBatch]]:
        """One epoch, as groups of batches to shuffle together; in order if there is no ``rng``."""

    def glance(self, n_entries: int) -> Iterator[RowBatch]:
        """The rows to take a sample of this size from: all, if they can be read again."""
        return itertools.chain.from_iterable(self.windows(None))

    def spread(self, n_entries: int) -> RowBatch:
        """Rows from all over the corpus, with about so many non-zeros.

        Multiples of the golden ratio rank them, so the first few are evenly spread too.
        """
        parts, limit = [], 1.0
        for batch in self.glance(n_entries):
            parts.append(_lowest(batch, n_entries, limit))
            if sum(part.matrix.nnz for part in parts) > 2 * n_entries:
                parts = [_lowest(_stacked(parts), n_entries)]
                limit = parts[0].numbers[-1] * _GOLDEN % 1
        return parts[0] if len(parts) == 1 else _lowest(_stacked(parts), n_entries)


def first_rows(matrix: csr_array, n_entries: float) -> csr_array:
    """As many as it takes to hold this many non-zeros."""
    return matrix[: max(1, int(np.searchsorted(matrix.indptr, n_entries)))]


def _stacked(parts: list[RowBatch]) -> RowBatch:
    matrix = sparse.vstack([part.matrix for part in parts], format="csr")
    return RowBatch(matrix, np.concatenate([part.numbers for part in parts]))


def _lowest(batch: RowBatch, n_entries: int, limit: float = 1) -> RowBatch:
    """The rows of the lowest ranks, up to that limit, that are not empty."""
    ranks, sizes = batch.numbers * _GOLDEN % 1, np.diff(batch.matrix.indptr)
    order = np.flatnonzero((ranks <= limit) & (sizes > 0))
    order = order[np.argsort(ranks[order], kind="stable")]
    order = order[: 1 + np.searchsorted(sizes[order].cumsum(), n_entries)]
    return RowBatch(batch.matrix[order], batch.numbers[order])


def is_dask_array(X: Any) -> bool:
    return hasattr(type(X), "to_delayed") and hasattr(type(X), "numblocks")


def is_streamed(X: Any) -> bool:
    if isinstance(X, str | os.PathLike) or is_dask_array(X):
        return True
    if isinstance(X, list | tuple):
        return bool(X) and len(getattr(X[0], "shape", ())) == 2
    return isinstance(X, Iterable) and not hasattr(X, "shape") and not isinstance(X, dict)


def numbered_batches(batches: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"batch {index}", batch) for index, batch in enumerate(batches))


def _digest(matrix: csr_array) -> str:
    digest = hashlib.sha256(str(tuple(map(int, matrix.shape))).encode())
    for array in sparse_arrays(matrix):
        digest.update(array.data)
    return digest.hexdigest()


class InMemory(Source):
    summary: RowSummary

    def __init__(self, counts: Counts) -> None:
        self.summary = RowSummary.of(counts.matrix)
        self.summary.require_tokens()
        self.matrix, self.n_rows, self.columns = counts.matrix, len(counts), counts._columns
        self.n_entries = counts.matrix.nnz

    @cached_property
    def digest(self) -> str:  # type: ignore[override]
        return _digest(self.matrix)

    def glance(self, n_entries: int) -> Iterator[RowBatch]:
        yield RowBatch(self.matrix, np.arange(self.n_rows))

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[RowBatch]]:
        order = np.arange(self.n_rows) if rng is None else rng.permutation(self.n_rows)
        for rows in np.array_split(order, min(self.n_rows, 1 + self.matrix.nnz // WINDOW)):
            yield [RowBatch(self.matrix[rows], rows)]


class ShardFolder(Source):
    """Every window takes rows from shards all over the folder, which may be sorted by subject."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.shards = Shards.open(Path(folder))
        paths = self.shards.paths
        self.shapes, self.sizes, checksums = zip(*map(self._inspect, paths), strict=True)
        self.columns = replace(self.shards.columns, size=self.shapes[0][1])
        for path, (_, width) in zip(paths, self.shapes, strict=True):
            require_width(str(path), width, paths[0].name, self.columns.size)
        self.digest = hashlib.sha256("".join(map(str, checksums)).encode()).hexdigest()
        self.starts = np.cumsum([0] + [n_rows for n_rows, _ in self.shapes])
        self.n_rows, self.n_entries = int(self.starts[-1]), sum(self.sizes)
        if not self.n_entries:
            raise ValueError(f"The shards in {folder} are all zeros, so there is nothing to fit.")

    @staticmethod
    def _inspect(path: Path) -> tuple[tuple[int, int], int, list[int]]:
        """Shape, non-zeros and checksums, from the headers alone."""
        with reporting_damage(path), zipfile.ZipFile(path) as archive:
            if {"shape.npy", "data.npy"} <= set(archive.namelist()):
                with archive.open("shape.npy") as member:
                    n_rows, n_columns = map(int, np.load(member))
                with archive.open("data.npy") as member:
                    np.lib.format.read_magic(member)
                    size = int(np.prod(np.lib.format.read_array_header_1_0(member)[0]))
                return (n_rows, n_columns), size, sorted(info.CRC for info in archive.infolist())
        raise ValueError(f"{path} is not a sparse matrix saved by scipy.sparse.save_npz.")

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[RowBatch]]:
        shards = [index for index, (n_rows, _) in enumerate(self.shapes) if n_rows]
        if rng is None:
            yield from ([self._piece(index, 0, 1)] for index in shards)
            return
        # Large shards are cut into interleaved slices, and read once for each.
        n_windows = -(-self.n_entries // max(WINDOW, max(self.sizes)))
        wanted = -(-_SHARDS_PER_WINDOW * n_windows // len(shards))
        n_slices = min(wanted, _MOST_READS, n_windows)
        slices = [(index, int(part)) for index in shards for part in rng.permutation(n_slices)]
        # Dealt like cards: a window gets one slice from each run of n_windows neighbours.
        dealt: list[list[tuple[int, int]]] = [[] for _ in range(n_windows)]
        for start in range(0, len(slices), n_windows):
            for window, card in zip(rng.permutation(n_windows), slices[start:], strict=False):
                dealt[window].append(card)
        for cards in dealt:
            yield (self._piece(index, part, n_slices) for index, part in cards)

    def _piece(self, index: int, part: int, n_slices: int) -> RowBatch:
        matrix = self.shards.read(index).matrix
        if matrix.shape != self.shapes[index]:
            raise ValueError(f"{self.shards.paths[index]} has changed since the fit began.")
        rows = np.arange(part, matrix.shape[0], n_slices)
        return RowBatch(matrix[rows], self.starts[index] + rows)


class Batches(Source):
    """An iterable can only be read in its own order, so rows mix only within a window."""

    def __init__(self, batches: Iterable[Any], total_samples: int | None) -> None:
        self.batches = batches
        self.name = f"The {type(batches).__name__} of batches"
        if total_samples is None and isinstance(batches, Iterator):
            raise ValueError(self._spent())
        self.first_pass: Iterator[Any] | None = iter(batches)
        head = next(self.first_pass, None)
        if head is None:
            raise ValueError(f"{self.name} is empty, or was spent before the fit.")
        first = as_table(head, "batch 0")
        if first.embeddings is not None and not isinstance(batches, list | tuple):
            raise ValueError(f"{self.name} has embeddings. Pass a list, or a folder of shards.")
        self.first_pass = itertools.chain([head], self.first_pass)
        self.columns = first._columns
        self.rows_per_pass: int | None = None
        self.n_rows = total_samples or sum(len(rows) for _, rows in self._pieces())
        self.digest = f"{_digest(first.matrix)} of {self.n_rows}"

    def glance(self, n_entries: int) -> Iterator[RowBatch]:
        """The first batches, which stay for the fit, also if they can be read only once."""
        # Not itertools.tee, which goes on holding dozens of batches that both sides have passed.
        rest, kept = iter(self.first_pass or self.batches), deque[Any]()

        def keep(batch: Any) -> Any:
            kept.append(batch)
            return batch

        self.first_pass = map(keep, rest)
        for piece in self._pieces():
            yield piece
            if (n_entries := n_entries - piece.matrix.nnz) <= 0:
                break
        self.first_pass = itertools.chain((kept.popleft() for _ in range(len(kept))), rest)

    def _spent(self) -> str:
        return (
            f"{self.name} is spent after one pass, but the fit needs more. Pass a list, or an "
            "object whose __iter__ starts afresh; or give total_samples and a max_iter that one "
            "pass covers."
        )

    def _pieces(self) -> Iterator[RowBatch]:
        batches, self.first_pass = self.first_pass or self.batches, None
        start = 0
        for name, batch in numbered_batches(batches):
            if getattr(batch, "shape", (1,))[0] == 0:
                continue
            counts = as_table(batch, name)
            require_width(name, counts.matrix.shape[1], "batch 0", self.columns.size)
            if not np.array_equal(counts.feature_names, self.columns.names):  # type: ignore[arg-type]
                raise ValueError(f"{name} names its columns differently from batch 0.")
            yield RowBatch(counts.matrix, np.arange(start, start + counts.matrix.shape[0]))
            start += counts.matrix.shape[0]
        if not start:
            raise ValueError(self._spent())
        if self.rows_per_pass not in (None, start):
            raise ValueError(f"{self.name} gave {self.rows_per_pass:,} rows, and then {start:,}.")
        self.rows_per_pass = start

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[RowBatch]]:
        pieces = self._pieces()

        def fill(piece: RowBatch | None) -> Iterator[RowBatch]:
            size = 0
            while piece is not None:
                yield piece
                size += piece.matrix.nnz + len(piece.numbers)
                piece = next(pieces, None) if size < WINDOW else None

        for piece in pieces:
            yield fill(piece)
