"""Where readers put (row, column, count) entries, in any order: in memory, or on disk."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from dpfm._native import MAX_TOTAL
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array, narrowed

MAX_COLUMNS = 50_000_000

_ENTRY = np.dtype([("row", np.int64), ("column", np.int32), ("count", np.int64)])
_PART = 1 << 20  # entries in memory at once, when they are on disk


class Entries:
    """Entries of one cell add up."""

    def __init__(self) -> None:
        self.transposed, self.size, self._total = False, 0, 0.0
        self._parts: list[list[Array]] = [[np.zeros(0, np.uint8)] * 3]
        self._matrix: csr_array | None = None

    def add(self, rows: Array, columns: Array, counts: Array | int) -> None:
        part = np.empty(len(rows), _ENTRY)
        part["row"], part["column"] = (columns, rows) if self.transposed else (rows, columns)
        part["count"] = counts
        part = part if part["count"].all() else part[part["count"] > 0]
        self.size += len(part)
        self._total += part["count"].sum(dtype=float)
        if self._total > MAX_TOTAL:
            raise ValueError(f"The counts sum to more than the limit of {MAX_TOTAL:.0e}.")
        self._keep(part)

    def add_matrix(self, matrix: csr_array, first_row: int = 0) -> None:
        rows = np.repeat(np.arange(matrix.shape[0]) + first_row, np.diff(matrix.indptr))
        self.add(rows, matrix.indices, matrix.data)

    def _keep(self, part: Array) -> None:
        require_memory(60 * self.size, "This input", "Turn it into shards with `dpfm convert`.")
        self._parts.append([narrowed(part[name]) for name in ("row", "column", "count")])

    def blocks(self, n_rows: int, n_columns: int) -> Iterator[csr_array]:
        """Consecutive rows, as matrices. It may be called again."""
        if self._matrix is None:
            tops = n_rows, n_columns, self._total
            types = [np.int32 if top < 2**31 else np.int64 for top in tops]
            fields = zip(zip(*self._parts, strict=True), types, strict=True)
            rows, columns, counts = (np.concatenate(own, dtype=kind) for own, kind in fields)
            self._parts.clear()
            self._matrix = csr_array((counts, (rows, columns)), (n_rows, n_columns))
        yield self._matrix


class SpilledEntries(Entries):
    """Blocks have about ``block_size`` entries, and are sorted out in files under ``folder``."""

    def __init__(self, folder: Path, block_size: int) -> None:
        super().__init__()
        self._folder, self._block_size, self._unsorted = folder, block_size, folder / "entries"
        self._unsorted.touch()
        self._starts: Array | None = None

    def _keep(self, part: Array) -> None:
        with self._unsorted.open("ab") as file:
            file.write(part.tobytes())

    def _read_parts(self) -> Iterator[Array]:
        with self._unsorted.open("rb") as file:
            while len(part := np.fromfile(file, _ENTRY, _PART)):
                yield part

    def _sort_into_blocks(self, n_rows: int) -> Array:
        sizes = np.ones(n_rows, np.int64)
        for part in self._read_parts():
            np.add.at(sizes, part["row"], 1)
        blocks = (sizes.cumsum() - sizes) // self._block_size
        starts = np.append(np.flatnonzero(np.diff(blocks, prepend=-1)), n_rows)
        for part in self._read_parts():
            part = part[np.argsort(part["row"], kind="stable")]
            for block, (begin, end) in enumerate(pairwise(np.searchsorted(part["row"], starts))):
                if end > begin:
                    with (self._folder / str(block)).open("ab") as file:
                        file.write(part[begin:end].tobytes())
        self._unsorted.unlink()
        return starts

    def blocks(self, n_rows: int, n_columns: int) -> Iterator[csr_array]:
        if self._starts is None:
            self._starts = self._sort_into_blocks(n_rows)
        for block, (start, stop) in enumerate(pairwise(self._starts)):
            path = self._folder / str(block)
            part = np.fromfile(path, _ENTRY) if path.exists() else np.empty(0, _ENTRY)
            places = (part["row"] - start).astype(np.int32), part["column"]
            yield csr_array((part["count"], places), (stop - start, n_columns))


def require_plausible(n_rows: int, n_columns: int, n_entries: int, where: str) -> None:
    """Refuse a claimed size far beyond the entries. Hashed columns are many, and mostly empty."""
    room = 100 * n_entries
    if n_rows > 10**6 + room or n_columns > min(2**24 + room, MAX_COLUMNS):
        raise ValueError(
            f"{where}: it claims {n_rows:,} rows and {n_columns:,} columns, which is too many for "
            f"{n_entries:,} entries or past the limit of {MAX_COLUMNS:,} columns."
        )
