"""Corpora that are read in parts: a matrix, a folder of shards, or an iterable of parts."""

import hashlib
import itertools
import math
import os
import zipfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model.columns import Columns
from dpfm._model.native import sparse_arrays
from dpfm._rows.annotations import Annotations
from dpfm._rows.counts import Counts, as_table
from dpfm._rows.exact_copies import find_copies
from dpfm._rows.row_summary import RowSummary
from dpfm._rows.rows import Rows
from dpfm._rows.shards import Shards, require_width
from dpfm._rows.suppliers import has_enough_texts
from dpfm._support.arrays import GOLDEN, Array
from dpfm._support.files import reporting_damage

# Non-zeros that are shuffled together. It bounds memory, and how far apart rows can be mixed.
WINDOW = 1 << 22
_SHARDS_PER_WINDOW = 16
_SAMPLE_ENTRIES, _LONGEST_ENTRIES = 2_000_000, 500_000  # non-zeros
_MOST_SAMPLE_ROWS = 100_000  # the start holds several tables of rows by topics
_MOST_READS = 8  # of one shard in one epoch


class Source(ABC):
    """A corpus to fit. Its rows come with their counts alone; `annotations` has the rest."""

    n_rows: int
    columns: Columns
    digest: str  # tells this corpus from another, in a checkpoint
    annotations = Annotations()
    summary: RowSummary | None = None  # known if the rows are at hand, here or on a cluster
    is_distributed = False

    @abstractmethod
    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[Rows]]:
        """One epoch, as groups of parts to shuffle together; in order if there is no ``rng``."""

    @abstractmethod
    def map_parts(self, function: Callable[[Counts], Any]) -> Iterable[Any]:
        """The function's result for each part in order, with the part's metadata."""

    def parts(self) -> Iterator[Rows]:
        """All rows, in order."""
        return itertools.chain.from_iterable(self.windows(None))

    def parts_to_sample(self, n_entries: int) -> Iterator[Rows]:
        """The rows to take a sample of this size from: all, if they can be read again."""
        return self.parts()

    @cached_property
    def sample(self) -> Rows:
        """Rows from all over the corpus, on which a fit starts and grades its topics.

        Multiples of the golden ratio rank them, so the first few are evenly spread too.
        """
        rows = self._lowest(lambda rows: rows.numbers * GOLDEN % 1, _SAMPLE_ENTRIES)
        return rows.head(_MOST_SAMPLE_ROWS)

    @cached_property
    def longest_rows(self) -> Rows:
        """The longest rows, or the passages of the longest texts. Only those can fill a topic."""
        texts = self.annotations.texts
        if texts is None or not has_enough_texts(texts):
            return self._lowest(lambda rows: -rows.matrix.sum(axis=1), _LONGEST_ENTRIES)
        lengths = np.zeros(texts.max() + 1)
        for part in self.parts_to_sample(_LONGEST_ENTRIES):
            np.add.at(lengths, texts[part.numbers], part.matrix.sum(axis=1))
        return self._lowest(lambda rows: -lengths[texts[rows.numbers]], _LONGEST_ENTRIES)

    @cached_property
    def copies(self) -> pd.Series | None:
        """The copies among `longest_rows`. A few texts' passages are not searched."""
        rows, texts = self.longest_rows, self.annotations.texts
        if texts is None:
            return find_copies(rows, self.n_rows)
        if has_enough_texts(texts):
            return find_copies(replace(rows, texts=texts[rows.numbers]), self.n_rows)
        return None

    def _lowest(self, ranks_of: Callable[[Rows], Array], n_entries: int) -> Rows:
        """The rows of the lowest ranks, in that order, with about so many non-zeros."""
        kept = []
        highest_rank = np.inf
        for part in self.parts_to_sample(n_entries):
            kept.append(_lowest_ranks(part, ranks_of, n_entries, highest_rank))
            if sum(rows.matrix.nnz for rows in kept) > 2 * n_entries:
                kept = [_lowest_ranks(Rows.stacked(kept), ranks_of, n_entries)]
                highest_rank = ranks_of(kept[0])[-1]
        if len(kept) == 1:
            return kept[0]
        return _lowest_ranks(Rows.stacked(kept), ranks_of, n_entries)

    def row_names(self, numbers: Array) -> Iterable[object]:
        """What a message calls the rows with these numbers."""
        return numbers


def first_rows(matrix: csr_array, n_entries: float) -> csr_array:
    """As many of the first rows as it takes to hold this many non-zeros."""
    return Rows.numbered(matrix).head_of_entries(n_entries).matrix


def _lowest_ranks(
    rows: Rows, ranks_of: Callable[[Rows], Array], n_entries: int, highest_rank: float = np.inf
) -> Rows:
    """The rows of the lowest ranks, up to that limit, that are not empty."""
    ranks = ranks_of(rows)
    sizes = np.diff(rows.matrix.indptr)
    order = np.flatnonzero((ranks <= highest_rank) & (sizes > 0))
    order = order[np.argsort(ranks[order], kind="stable")]
    return rows[order[: 1 + np.searchsorted(sizes[order].cumsum(), n_entries)]]


def is_dask_array(X: Any) -> bool:
    return hasattr(type(X), "to_delayed") and hasattr(type(X), "numblocks")


def is_streamed(X: Any) -> bool:
    """Whether ``X`` comes in parts, and not as one matrix."""
    if isinstance(X, str | os.PathLike) or is_dask_array(X):
        return True
    if isinstance(X, list | tuple):
        return bool(X) and len(getattr(X[0], "shape", ())) == 2
    return isinstance(X, Iterable) and not hasattr(X, "shape") and not isinstance(X, dict)


def numbered_parts(parts: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """Each part with its name for messages."""
    return ((f"part {index}", part) for index, part in enumerate(parts))


def has_rows(part: Any) -> bool:
    return getattr(part, "shape", (1,))[0] > 0


def _digest(matrix: csr_array) -> str:
    digest = hashlib.sha256(str(tuple(map(int, matrix.shape))).encode())
    for array in sparse_arrays(matrix):
        digest.update(array.data)
    return digest.hexdigest()


class InMemory(Source):
    """One matrix. Its summary is worked out only if it is asked for."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.matrix = counts.matrix
        self.n_rows = len(counts)
        self.columns = counts._columns

    @cached_property
    def summary(self) -> RowSummary:  # type: ignore[override]
        return RowSummary.of(self.matrix)

    @cached_property
    def digest(self) -> str:  # type: ignore[override]
        return _digest(self.matrix)

    def row_names(self, numbers: Array) -> Iterable[object]:
        return numbers if self.counts.row_names is None else self.counts.row_names[numbers]

    def annotated(self) -> Rows:
        """All rows, with all that is known of them."""
        return self.annotations.attach(Rows.numbered(self.matrix))

    def map_parts(self, function: Callable[[Counts], Any]) -> Iterable[Any]:
        return [function(self.counts)]

    def parts_to_sample(self, n_entries: int) -> Iterator[Rows]:
        yield Rows.numbered(self.matrix)

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[Rows]]:
        order = np.arange(self.n_rows) if rng is None else rng.permutation(self.n_rows)
        for numbers in np.array_split(order, min(self.n_rows, 1 + self.matrix.nnz // WINDOW)):
            yield [Rows(self.matrix[numbers], numbers)]


class ShardFolder(Source):
    """A folder of shards. They may be sorted by subject, so every window takes from all over it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.shards = Shards.open(Path(folder))
        paths = self.shards.paths
        self.shapes, self.sizes, checksums = zip(*map(self._inspect, paths), strict=True)
        self.columns = replace(self.shards.columns, size=self.shapes[0][1])
        for path, (_, width) in zip(paths, self.shapes, strict=True):
            require_width(str(path), width, paths[0].name, self.columns.size)
        self.digest = hashlib.sha256("".join(map(str, checksums)).encode()).hexdigest()
        self.first_rows = np.cumsum([0] + [n_rows for n_rows, _ in self.shapes])
        self.n_rows = int(self.first_rows[-1])
        if not any(self.sizes):
            raise ValueError(f"The shards in {folder} are all zeros, so there is nothing to fit.")

    @staticmethod
    def _inspect(path: Path) -> tuple[tuple[int, int], int, list[int]]:
        """A shard's shape, number of non-zeros and checksums, from its headers alone."""
        with reporting_damage(path), zipfile.ZipFile(path) as archive:
            if {"shape.npy", "data.npy"} <= set(archive.namelist()):
                with archive.open("shape.npy") as member:
                    n_rows, n_columns = map(int, np.load(member))
                with archive.open("data.npy") as member:
                    np.lib.format.read_magic(member)
                    size = int(np.prod(np.lib.format.read_array_header_1_0(member)[0]))
                return (n_rows, n_columns), size, sorted(info.CRC for info in archive.infolist())
        raise ValueError(f"{path} is not a sparse matrix saved by scipy.sparse.save_npz.")

    def _filled_shards(self) -> list[int]:
        return [index for index, (n_rows, _) in enumerate(self.shapes) if n_rows]

    def map_parts(self, function: Callable[[Counts], Any]) -> Iterable[Any]:
        return (function(self.shards.read(index)) for index in self._filled_shards())

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[Rows]]:
        shards = self._filled_shards()
        if rng is None:
            yield from ([self._slice(index, 0, 1)] for index in shards)
            return
        # Large shards are cut into interleaved slices, and read once for each.
        n_windows = math.ceil(sum(self.sizes) / max(WINDOW, max(self.sizes)))
        wanted = math.ceil(_SHARDS_PER_WINDOW * n_windows / len(shards))
        n_slices = min(wanted, _MOST_READS, n_windows)
        slices = [(index, int(offset)) for index in shards for offset in rng.permutation(n_slices)]
        # Dealt like cards: a window gets one slice from each run of n_windows neighbours.
        dealt: list[list[tuple[int, int]]] = [[] for _ in range(n_windows)]
        for start in range(0, len(slices), n_windows):
            for window, card in zip(rng.permutation(n_windows), slices[start:], strict=False):
                dealt[window].append(card)
        for cards in dealt:
            yield (self._slice(index, offset, n_slices) for index, offset in cards)

    def _slice(self, index: int, offset: int, n_slices: int) -> Rows:
        """Every so many rows of a shard, from this one on."""
        matrix = self.shards.read(index).matrix
        if matrix.shape != self.shapes[index]:
            raise ValueError(f"{self.shards.paths[index]} has changed since the fit began.")
        rows = np.arange(offset, matrix.shape[0], n_slices)
        return Rows(matrix[rows], self.first_rows[index] + rows)


class IteratedParts(Source):
    """An iterable of parts. It can be read only in its own order, so rows mix within a window."""

    def __init__(self, parts: Iterable[Any], total_samples: int | None) -> None:
        self.iterable = parts
        self.name = f"The {type(parts).__name__} of parts"
        if total_samples is None and isinstance(parts, Iterator):
            raise ValueError(self._spent())
        iterator = iter(parts)
        head = next(iterator, None)
        if head is None:
            raise ValueError(f"{self.name} is empty, or was spent before the fit.")
        first = as_table(head, "part 0")
        if first.embeddings is not None and not isinstance(parts, list | tuple):
            raise ValueError(f"{self.name} has embeddings. Pass a list, or a folder of shards.")
        self.begun_pass: Iterator[Any] | None = itertools.chain([head], iterator)
        self.columns = first._columns
        self.rows_per_pass: int | None = None
        self.n_rows = total_samples or sum(self.map_parts(len))
        self.digest = f"{_digest(first.matrix)} of {self.n_rows}"

    def parts_to_sample(self, n_entries: int) -> Iterator[Rows]:
        """The first parts, which stay for the fit, also if they can be read only once."""
        # Not itertools.tee, which goes on holding dozens of parts that both sides have passed.
        rest = iter(self.begun_pass or self.iterable)
        kept = deque[Any]()

        def keep(part: Any) -> Any:
            kept.append(part)
            return part

        self.begun_pass = map(keep, rest)
        for rows in self._numbered():
            yield rows
            n_entries -= rows.matrix.nnz
            if n_entries <= 0:
                break
        self.begun_pass = itertools.chain((kept.popleft() for _ in range(len(kept))), rest)

    def _spent(self) -> str:
        return (
            f"{self.name} is spent after one pass, but the fit needs more. Pass a list, or an "
            "object whose __iter__ starts afresh; or give total_samples and a max_iter that one "
            "pass covers."
        )

    def _checked_parts(self) -> Iterator[Counts]:
        """One pass, which goes on with any that has been begun."""
        parts = self.begun_pass or self.iterable
        self.begun_pass = None
        n_rows = 0
        for name, part in numbered_parts(parts):
            if not has_rows(part):
                continue
            counts = as_table(part, name)
            require_width(name, counts.matrix.shape[1], "part 0", self.columns.size)
            if not np.array_equal(counts.feature_names, self.columns.names):  # type: ignore[arg-type]
                raise ValueError(f"{name} names its columns differently from part 0.")
            yield counts
            n_rows += len(counts)
        if not n_rows:
            raise ValueError(self._spent())
        if self.rows_per_pass not in (None, n_rows):
            raise ValueError(f"{self.name} gave {self.rows_per_pass:,} rows, and then {n_rows:,}.")
        self.rows_per_pass = n_rows

    def _numbered(self) -> Iterator[Rows]:
        first_row = 0
        for counts in self._checked_parts():
            yield Rows.numbered(counts.matrix, first_row)
            first_row += len(counts)

    def map_parts(self, function: Callable[[Counts], Any]) -> Iterable[Any]:
        return map(function, self._checked_parts())

    def windows(self, rng: np.random.Generator | None) -> Iterator[Iterable[Rows]]:
        parts = self._numbered()

        def window_from(part: Rows | None) -> Iterator[Rows]:
            size = 0
            while part is not None:
                yield part
                size += part.matrix.nnz + part.size
                part = next(parts, None) if size < WINDOW else None

        for part in parts:
            yield window_from(part)
