"""Where readers put (row, column, count) entries, in any order: in memory, or on disk."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from dpfm._model.native import MAX_TOTAL
from dpfm._support.arrays import Array, narrowed
from dpfm._support.limits import require_memory

MAX_COLUMNS = 50_000_000

_ENTRY = np.dtype([("row", np.int64), ("column", np.int32), ("count", np.int64)])
_CHUNK_ENTRIES = 1 << 20  # how many are in memory at once, when they are kept on disk


def _joined(chunks: list[Array], largest: float) -> Array:
    """The chunks as one array, of 32-bit integers if those can hold the ``largest`` value."""
    return np.concatenate(chunks, dtype=np.int32 if largest < 2**31 else np.int64)


class Entries:
    """A matrix's entries, collected in memory. Those of one cell add up."""

    def __init__(self) -> None:
        self.transposed = False  # whether `add` swaps rows and columns
        self.size = 0
        self._total = 0.0
        self._rows: list[Array] = [np.zeros(0, np.uint8)]
        self._columns: list[Array] = [np.zeros(0, np.uint8)]
        self._counts: list[Array] = [np.zeros(0, np.uint8)]
        self._matrix: csr_array | None = None

    def add(self, rows: Array, columns: Array, counts: Array | int) -> None:
        """Add some entries, without those whose count is 0."""
        if self.transposed:
            rows, columns = columns, rows
        chunk = np.empty(len(rows), _ENTRY)
        chunk["row"] = rows
        chunk["column"] = columns
        chunk["count"] = counts
        if not chunk["count"].all():
            chunk = chunk[chunk["count"] > 0]
        self.size += len(chunk)
        self._total += chunk["count"].sum(dtype=float)
        if self._total > MAX_TOTAL:
            raise ValueError(f"The counts sum to more than the limit of {MAX_TOTAL:.0e}.")
        self._keep(chunk)

    def add_matrix(self, matrix: csr_array, first_row: int = 0) -> None:
        rows = np.repeat(np.arange(matrix.shape[0]) + first_row, np.diff(matrix.indptr))
        self.add(rows, matrix.indices, matrix.data)

    def _keep(self, chunk: Array) -> None:
        require_memory(60 * self.size, "This input", "Turn it into shards with `dpfm convert`.")
        self._rows.append(narrowed(chunk["row"]))
        self._columns.append(narrowed(chunk["column"]))
        self._counts.append(narrowed(chunk["count"]))

    def parts(self, n_rows: int, n_columns: int) -> Iterator[csr_array]:
        """Yield the matrix in parts of consecutive rows. This may be called more than once."""
        if self._matrix is None:
            rows = _joined(self._rows, n_rows)
            columns = _joined(self._columns, n_columns)
            counts = _joined(self._counts, self._total)
            for chunks in (self._rows, self._columns, self._counts):
                chunks.clear()
            self._matrix = csr_array((counts, (rows, columns)), (n_rows, n_columns))
        yield self._matrix


class SpilledEntries(Entries):
    """A matrix's entries, collected in ``folder``, and sorted into parts of about ``part_size``."""

    def __init__(self, folder: Path, part_size: int) -> None:
        super().__init__()
        self._folder = folder
        self._part_size = part_size
        self._unsorted = folder / "entries"
        self._unsorted.touch()
        self._bounds: Array | None = None

    def _keep(self, chunk: Array) -> None:
        with self._unsorted.open("ab") as file:
            file.write(chunk.tobytes())

    def _unsorted_chunks(self) -> Iterator[Array]:
        with self._unsorted.open("rb") as file:
            while len(chunk := np.fromfile(file, _ENTRY, _CHUNK_ENTRIES)):
                yield chunk

    def _sort_into_parts(self, n_rows: int) -> Array:
        """Move the entries to a file for each part. Returns the rows at which parts are cut."""
        row_sizes = np.ones(n_rows, np.int64)
        for chunk in self._unsorted_chunks():
            np.add.at(row_sizes, chunk["row"], 1)
        part_of_row = (row_sizes.cumsum() - row_sizes) // self._part_size
        bounds = np.append(np.flatnonzero(np.diff(part_of_row, prepend=-1)), n_rows)
        for chunk in self._unsorted_chunks():
            chunk = chunk[np.argsort(chunk["row"], kind="stable")]
            cuts = np.searchsorted(chunk["row"], bounds)
            for part, (start, stop) in enumerate(pairwise(cuts)):
                if stop > start:
                    with (self._folder / str(part)).open("ab") as file:
                        file.write(chunk[start:stop].tobytes())
        self._unsorted.unlink()
        return bounds

    def parts(self, n_rows: int, n_columns: int) -> Iterator[csr_array]:
        if self._bounds is None:
            self._bounds = self._sort_into_parts(n_rows)
        for part, (start, stop) in enumerate(pairwise(self._bounds)):
            path = self._folder / str(part)
            entries = np.fromfile(path, _ENTRY) if path.exists() else np.empty(0, _ENTRY)
            rows = (entries["row"] - start).astype(np.int32)
            shape = (stop - start, n_columns)
            yield csr_array((entries["count"], (rows, entries["column"])), shape)


def require_plausible(n_rows: int, n_columns: int, n_entries: int, where: str) -> None:
    """Refuse a claimed size far beyond the entries. Hashed columns are many, and mostly empty."""
    room = 100 * n_entries
    if n_rows > 10**6 + room or n_columns > min(2**24 + room, MAX_COLUMNS):
        raise ValueError(
            f"{where}: it claims {n_rows:,} rows and {n_columns:,} columns, which is too many for "
            f"{n_entries:,} entries or past the limit of {MAX_COLUMNS:,} columns."
        )
