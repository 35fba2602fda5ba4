"""The text formats for counts: UCI bag of words, Matrix Market, LDA-C and svmlight."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from dpfm._model.native import MAX_TOTAL
from dpfm._support.arrays import Array
from dpfm._support.notes import note, quoted
from dpfm._tools.read._parsers import scan
from dpfm._tools.read.cells import FAULTS, as_count
from dpfm._tools.read.entries import MAX_COLUMNS, require_plausible
from dpfm._tools.read.files import open_text
from dpfm._tools.read.request import ReadResult, Request
from dpfm._tools.read.vocabularies import find_vocabulary

CHUNK_CHARACTERS = 1 << 18
_BANNER = re.compile(
    "%%matrixmarket matrix (coordinate pattern|(coordinate|array) "
    "(unsigned-integer|integer|real|double)) (general|symmetric)"
)


def _is_whole_within(values: Array, lowest: int, highest: float) -> Array:
    return (values >= lowest) & (values <= highest) & (values == np.floor(values))


class _Scanner:
    """Splits a file into fields, a chunk of lines at a time.

    A field is a number, or a pair index:number. The attributes describe the fields of the present
    chunk, and the methods take positions among those. A field without an index has the index -1.
    """

    def __init__(self, path: Path, file: IO[str], n_lines_read: int = 0) -> None:
        self._path = path
        self._file = file
        self._n_lines_read = n_lines_read

    def where(self, lines_ahead: int = 0) -> str:
        """The path and a line's number, for a message."""
        return f"{self._path}, line {self._n_lines_read + lines_ahead}"

    def header(self, size: int) -> list[int]:
        """Read ``size`` whole numbers, which may be on one line or on several."""
        fields: list[str] = []
        while len(fields) < size:
            line = self._file.readline(1 << 16)
            self._n_lines_read += 1
            fields += re.split("[#%]", line)[0].split()
            if not line or len(fields) > size or not re.fullmatch("[0-9]{0,90}", "".join(fields)):
                fault = "stands where the numbers of rows, columns and entries belong"
                raise ValueError(f"{self.where()}: {quoted(line.strip())} {fault}.")
        return [int(field) for field in fields]

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """Scan chunk after chunk, and yield each line's first field and number of fields."""
        while text := self._file.read(CHUNK_CHARACTERS) + self._file.readline():
            self._data = text.encode()
            places, numbers = scan(self._data)
            self._lines, self._starts, self._stops = places
            self.indices, self.values = numbers
            firsts = np.flatnonzero(np.diff(self._lines, prepend=-1))
            yield firsts, np.diff(firsts, append=len(self.values))
            self._n_lines_read += text.count("\n")
            if not text.endswith("\n"):
                self._n_lines_read += 1

    def texts(self, fields: Array) -> list[str]:
        """These fields as they are written."""
        spans = zip(self._starts[fields].tolist(), self._stops[fields].tolist(), strict=True)
        return [self._data[start:stop].decode() for start, stop in spans]

    def require(self, fields: Array, is_sound: Array, fault: str) -> None:
        """Raise an error that quotes the first of these fields that is not sound, if any."""
        faulty = fields[~is_sound]
        if len(faulty):
            where = self.where(1 + self._lines[faulty[0]])
            raise ValueError(f"{where}: {quoted(self.texts(faulty[:1])[0])} {fault}.")

    def counts(self, fields: Array) -> Array:
        """The values of these fields, which must be counts."""
        values = self.values[fields]
        is_sound = _is_whole_within(values, 0, MAX_TOTAL)
        if not is_sound.all():
            self.require(fields, is_sound, FAULTS[as_count(values[is_sound.argmin()])])
        return values

    def positions(self, fields: Array, size: int, what: str) -> Array:
        """The values of these fields, which must run from 1 to ``size``, counted from 0."""
        fault = f"is outside the header's {what}, 1 to {size:,}"
        self.require(fields, _is_whole_within(self.values[fields], 1, size), fault)
        return self.values[fields].astype(np.int64) - 1


def _read_sizes(scanner: _Scanner, is_dense: bool, is_symmetric: bool) -> tuple[int, int, int]:
    """The numbers of rows, columns and entries. A dense file's header only implies the last."""
    n_rows, n_columns, *stated = scanner.header(2 if is_dense else 3)
    if is_symmetric and n_rows != n_columns:
        raise ValueError(f"{scanner.where()}: a symmetric matrix must be square.")
    if stated:
        return n_rows, n_columns, stated[0]
    if is_symmetric:
        return n_rows, n_columns, n_rows * (n_columns + 1) // 2
    return n_rows, n_columns, n_rows * n_columns


def _read_entries(
    scanner: _Scanner, request: Request, n_fields: int, is_symmetric: bool
) -> ReadResult:
    """Read a header of sizes, and then an entry from each line.

    With three fields, a line has a row, a column and a count; with two, the count is 1. With one,
    it has only the count, and the lines go through a dense matrix column by column.
    """
    is_dense = n_fields == 1
    n_rows, n_columns, n_entries = _read_sizes(scanner, is_dense, is_symmetric)
    shape = (n_columns, n_rows) if request.entries.transposed else (n_rows, n_columns)
    require_plausible(*shape, min(n_entries, 10**13), scanner.where())
    n_read = 0
    for firsts, sizes in scanner.chunks():
        has_no_pairs = np.logical_and.reduceat(scanner.indices == -1, firsts)
        fault = f"starts a truncated line, or one not of {n_fields} numbers"
        scanner.require(firsts, (sizes == n_fields) & has_no_pairs, fault)
        counts = np.ones(len(firsts)) if n_fields == 2 else scanner.counts(firsts + n_fields - 1)
        entry_numbers = np.arange(n_read, n_read + len(firsts))
        n_read += len(firsts)
        fault = f"is past the header's {n_entries:,} entries"
        scanner.require(firsts, entry_numbers < n_entries, fault)
        if not is_dense:
            rows = scanner.positions(firsts, n_rows, "rows")
            columns = scanner.positions(firsts + 1, n_columns, "columns")
        elif is_symmetric:  # each column starts on the diagonal
            column_ends = np.arange(n_rows, max(0, n_rows - n_read), -1).cumsum()
            columns = np.searchsorted(column_ends, entry_numbers, "right")
            rows = n_rows - (column_ends[columns] - entry_numbers)
        else:
            columns, rows = np.divmod(entry_numbers, n_rows)
        request.entries.add(rows, columns, counts)
        if is_symmetric:
            request.entries.add(columns, rows, counts * (rows != columns))
    if n_read < n_entries:
        fault = f"the file ends after {n_read:,} entries of {n_entries:,}; it is truncated"
        raise ValueError(f"{scanner.where()}: {fault}.")
    return ReadResult((n_rows, n_columns))


def read_uci(path: Path, request: Request) -> ReadResult:
    with open_text(path, request.encoding_of(path), "replace") as file:
        return _read_entries(_Scanner(path, file), request, n_fields=3, is_symmetric=False)


def read_matrix_market(path: Path, request: Request) -> ReadResult:
    with open_text(path, request.encoding_of(path), "replace") as file:
        banner = file.readline(1 << 16).lower().split()
        if not _BANNER.fullmatch(" ".join(banner)):
            raise ValueError(f"{path}, line 1: this does not start a Matrix Market file of counts.")
        if "array" in banner:
            n_fields = 1
        elif "pattern" in banner:
            n_fields = 2
        else:
            n_fields = 3
        scanner = _Scanner(path, file, n_lines_read=1)
        return _read_entries(scanner, request, n_fields, "symmetric" in banner)


def read_pairs(path: Path, request: Request, is_ldac: bool = False) -> ReadResult:
    """Read LDA-C or svmlight, whose lines are "head index:count ...".

    LDA-C's head is the number of pairs; svmlight's, a label.
    """
    zero_based = True if is_ldac else _stated_zero_based(path, request)
    names, _ = find_vocabulary(path, request.options.vocab)
    if names is not None:
        width: int | None = len(names)
        limit_name = "the vocabulary's"
    else:
        width = request.expected_width
        limit_name = "the model's" if width else "the limit of"
    limit = width or MAX_COLUMNS
    last_index = limit - 1 if zero_based else limit
    too_high = f"has an index past {limit_name} {limit:,} columns"
    heads, lowest, highest = _add_pairs(path, request, is_ldac, last_index, too_high)

    if names is not None and request.expected_width is None and highest + 1 < len(names):
        note(f"The vocabulary has {width:,} names, but no index in {path} is past {highest:,}.")
    first_index = _first_index(path, zero_based, lowest, highest, width)
    if highest - first_index >= limit:
        raise ValueError(f"{path} has indices from 0 to {highest:,}, but only {limit:,} columns.")
    if width is None:
        width = highest + 1 - first_index
        require_plausible(0, width, request.entries.size, str(path))
    return ReadResult(
        (len(heads), width),
        labels=_as_labels(path, heads),
        targets=np.arange(-1, width) if first_index == 1 else None,
        recipe={} if is_ldac else {"zero_based": first_index == 0},
    )


def _stated_zero_based(path: Path, request: Request) -> bool | None:
    """Whether the user, the model or a comment in the file says that its indices start at 0."""
    with open_text(path, request.encoding_of(path), "replace") as file:
        comment = re.search(r"^#.*indices are (zero|one)-based", file.read(4096), re.MULTILINE)
    return request.setting("zero_based", comment[1] == "zero" if comment else None)


def _first_index(
    path: Path, zero_based: bool | None, lowest: int, highest: int, width: int | None
) -> int:
    """The index of the first column: svmlight counts from 1, but scikit-learn writes it from 0."""
    if zero_based is None:
        if lowest == 0:
            return 0
        if highest < (width or 0):
            cure = "Set zero_based=True or zero_based=False"
            raise ValueError(f"{path} may count from 0 or 1. {cure}.")
        return 1
    if zero_based:
        return 0
    if lowest == 0:
        raise ValueError(f"{path} has an index 0, so it cannot count from 1. Set zero_based=True.")
    return 1


def _add_pairs(
    path: Path, request: Request, is_ldac: bool, last_index: int, too_high: str
) -> tuple[list[str], int, int]:
    """Add a file's pairs to the entries, under their indices as they are written.

    Returns each line's label (or ""), the lowest index and the highest. An index past
    ``last_index`` is refused with the message ``too_high``.
    """
    heads: list[str] = []
    lowest = MAX_COLUMNS
    highest = -1
    with open_text(path, request.encoding_of(path), "replace") as file:
        scanner = _Scanner(path, file)
        for firsts, sizes in scanner.chunks():
            is_pair = _which_are_pairs(scanner, firsts)
            pairs = np.flatnonzero(is_pair)
            indices = scanner.indices[pairs]
            fault = "is not index:count; the file may be truncated"
            scanner.require(pairs, _is_whole_within(indices, 0, 1e300), fault)
            scanner.require(pairs, indices <= last_index, too_high)
            if is_ldac:
                is_size = (scanner.values[firsts] == sizes - 1) & ~is_pair[firsts]
                fault = "is not the number of pairs that follow; the file may be truncated"
                scanner.require(firsts, is_size, fault)
            rows = np.repeat(len(heads) + np.arange(len(firsts)), sizes)[pairs]
            request.entries.add(rows, indices, scanner.counts(pairs))
            if is_ldac:
                heads += [""] * len(firsts)
            else:
                heads += ["" if ":" in head else head for head in scanner.texts(firsts)]
            lowest = int(indices.min(initial=lowest))
            highest = int(indices.max(initial=highest))
    return heads, lowest, highest


def _which_are_pairs(scanner: _Scanner, firsts: Array) -> Array:
    """Which fields should be index:count: all but the lines' heads and svmlight's query ids."""
    is_pair = np.ones(len(scanner.values), bool)
    is_pair[firsts] = scanner.indices[firsts] != -1  # svmlight may lack its labels
    unparsed = np.flatnonzero(np.isnan(scanner.indices))
    is_pair[unparsed] &= ~np.char.startswith(np.array(scanner.texts(unparsed), str), "qid:")
    return is_pair


def _as_labels(path: Path, heads: list[str]) -> Array | None:
    """The labels in svmlight's heads: integers, floats or text, whichever holds them all."""
    several = next((head for head in heads if "," in head), None)
    if several:
        note(f"{path} has rows with several labels ({quoted(several)}), so no labels are read.")
        return None
    if not any(heads):
        return None
    numbers = pd.to_numeric(pd.Series(heads, dtype=object), errors="coerce").to_numpy(float)
    if (abs(numbers) < 2**53).all():
        return numbers if (numbers % 1).any() else numbers.astype(np.int64)
    return np.array([head or None for head in heads], object)
