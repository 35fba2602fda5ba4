"""The text formats for counts: UCI bag of words, Matrix Market, LDA-C and svmlight."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from dpfm._native import MAX_TOTAL
from dpfm._read._parsers import scan
from dpfm._read.cells import FAULTS, as_count
from dpfm._read.entries import MAX_COLUMNS, require_plausible
from dpfm._read.files import open_text
from dpfm._read.request import ReadResult, Request
from dpfm._read.vocabularies import find_vocabulary
from dpfm._utils.native import Array
from dpfm._utils.notes import note, quoted

BLOCK = 1 << 18  # characters
_BANNER = re.compile(
    "%%matrixmarket matrix (coordinate pattern|(coordinate|array) "
    "(unsigned-integer|integer|real|double)) (general|symmetric)"
)


def _is_within(values: Array, lowest: int, highest: float) -> Array:
    return (values >= lowest) & (values <= highest) & (values == np.floor(values))


class _Fields:
    """A file's fields, a block of lines at a time. The attributes describe the present block."""

    def __init__(self, path: Path, file: IO[str], n_lines: int = 0) -> None:
        self._path, self._file, self._n_lines = path, file, n_lines

    def where(self, line: int = 0) -> str:
        return f"{self._path}, line {self._n_lines + line}"

    def header(self, size: int) -> list[int]:
        """This many whole numbers, on one line or on several."""
        found: list[str] = []
        while len(found) < size:
            line, self._n_lines = self._file.readline(1 << 16), self._n_lines + 1
            found += re.split("[#%]", line)[0].split()
            if not line or len(found) > size or not re.fullmatch("[0-9]{0,90}", "".join(found)):
                fault = "stands where the numbers of rows, columns and entries belong"
                raise ValueError(f"{self.where()}: {quoted(line.strip())} {fault}.")
        return [int(field) for field in found]

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """Each line's first field and number of fields."""
        while text := self._file.read(BLOCK) + self._file.readline():
            self._data = text.encode()
            self._places, (self.indices, self.values) = scan(self._data)
            firsts = np.flatnonzero(np.diff(self._places[0], prepend=-1))
            yield firsts, np.diff(firsts, append=len(self.values))
            self._n_lines += text.count("\n") + (not text.endswith("\n"))

    def texts(self, fields: Array) -> list[str]:
        return [self._data[own].decode() for own in map(slice, *self._places[1:, fields].tolist())]

    def require(self, fields: Array, is_sound: Array, fault: str) -> None:
        if len(first := fields[~is_sound][:1]):
            where = self.where(1 + self._places[0, first[0]])
            raise ValueError(f"{where}: {quoted(self.texts(first)[0])} {fault}.")

    def counts(self, fields: Array) -> Array:
        values = self.values[fields]
        if not (is_sound := _is_within(values, 0, MAX_TOTAL)).all():
            self.require(fields, is_sound, FAULTS[as_count(values[is_sound.argmin()])])
        return values

    def positions(self, fields: Array, size: int, what: str) -> Array:
        fault = f"is outside the header's {what}, 1 to {size:,}"
        self.require(fields, _is_within(self.values[fields], 1, size), fault)
        return self.values[fields].astype(np.int64) - 1


def _read_entries(file: _Fields, request: Request, width: int, is_mirrored: bool) -> ReadResult:
    """Lines of a row, a column and a count; of the first two; or of the count, column by column."""
    n_rows, n_columns, *stated = file.header(2 if width == 1 else 3)
    if is_mirrored and n_rows != n_columns:
        raise ValueError(f"{file.where()}: a symmetric matrix must be square.")
    n_entries = stated[0] if stated else n_rows * (n_columns + is_mirrored) // (1 + is_mirrored)
    shape = (n_columns, n_rows) if request.entries.transposed else (n_rows, n_columns)
    require_plausible(*shape, min(n_entries, 10**13), file.where())
    size = 0
    for firsts, sizes in file.blocks():
        is_whole = (sizes == width) & np.logical_and.reduceat(file.indices == -1, firsts)
        file.require(firsts, is_whole, f"starts a truncated line, or one not of {width} numbers")
        counts = np.ones(len(firsts)) if width == 2 else file.counts(firsts + width - 1)
        turns = np.arange(size, size := size + len(firsts))
        file.require(firsts, turns < n_entries, f"is past the header's {n_entries:,} entries")
        if width > 1:
            rows = file.positions(firsts, n_rows, "rows")
            columns = file.positions(firsts + 1, n_columns, "columns")
        elif is_mirrored:  # each column starts on the diagonal
            ends = np.arange(n_rows, max(0, n_rows - size), -1).cumsum()
            columns = np.searchsorted(ends, turns, "right")
            rows = n_rows - (ends[columns] - turns)
        else:
            columns, rows = np.divmod(turns, n_rows)
        request.entries.add(rows, columns, counts)
        if is_mirrored:
            request.entries.add(columns, rows, counts * (rows != columns))
    if size < n_entries:
        fault = f"the file ends after {size:,} entries of {n_entries:,}; it is truncated"
        raise ValueError(f"{file.where()}: {fault}.")
    return ReadResult((n_rows, n_columns))


def read_uci(path: Path, request: Request) -> ReadResult:
    with open_text(path, request.encoding_of(path), "replace") as file:
        return _read_entries(_Fields(path, file), request, 3, False)


def read_matrix_market(path: Path, request: Request) -> ReadResult:
    with open_text(path, request.encoding_of(path), "replace") as file:
        if not _BANNER.fullmatch(" ".join(banner := file.readline(1 << 16).lower().split())):
            raise ValueError(f"{path}, line 1: this does not start a Matrix Market file of counts.")
        width = 1 if "array" in banner else 2 if "pattern" in banner else 3
        return _read_entries(_Fields(path, file, 1), request, width, "symmetric" in banner)


def read_pairs(path: Path, request: Request, is_ldac: bool = False) -> ReadResult:
    """Lines of "head index:count ...". LDA-C's head is the number of pairs; svmlight's, a label.

    svmlight counts from 1, but scikit-learn writes it from 0.
    """
    with open_text(path, request.encoding_of(path), "replace") as text:
        stated = re.search(r"^#.*indices are (zero|one)-based", text.read(4096), re.MULTILINE)
    zero_based = is_ldac or request.setting("zero_based", stated and stated[1] == "zero")
    names = find_vocabulary(path, request.options.vocab)[0]
    width = request.expected_width if names is None else len(names)
    owner = "the vocabulary's" if names is not None else "the model's" if width else "the limit of"
    heads: list[str] = []
    lowest, highest, limit = MAX_COLUMNS, -1, width or MAX_COLUMNS
    with open_text(path, request.encoding_of(path), "replace") as text:
        for firsts, sizes in (file := _Fields(path, text)).blocks():
            is_pair = np.ones(len(file.values), bool)
            is_pair[firsts] = file.indices[firsts] != -1  # svmlight may lack its labels
            unknown = np.flatnonzero(np.isnan(file.indices))
            is_pair[unknown] &= ~np.char.startswith(np.array(file.texts(unknown), str), "qid:")
            indices = file.indices[pairs := np.flatnonzero(is_pair)]
            fault = "is not index:count; the file may be truncated"
            file.require(pairs, _is_within(indices, 0, 1e300), fault)
            fault = f"has an index past {owner} {limit:,} columns"
            file.require(pairs, indices <= limit - bool(zero_based), fault)
            if is_ldac:
                fault = "is not the number of pairs that follow; the file may be truncated"
                file.require(firsts, (file.values[firsts] == sizes - 1) & ~is_pair[firsts], fault)
            rows = np.repeat(len(heads) + np.arange(len(firsts)), sizes)[pairs]
            request.entries.add(rows, indices, file.counts(pairs))
            own = [""] * len(firsts) if is_ldac else file.texts(firsts)
            heads += ["" if ":" in head else head for head in own]
            lowest, highest = int(indices.min(initial=lowest)), int(indices.max(initial=highest))
    if names is not None and request.expected_width is None and highest + 1 < len(names):
        note(f"The vocabulary has {width:,} names, but no index in {path} is past {highest:,}.")
    if zero_based is None and lowest > 0 and highest < (width or 0):
        raise ValueError(f"{path} may count from 0 or 1. Set zero_based=True or zero_based=False.")
    if lowest < (base := int(lowest > 0 if zero_based is None else not zero_based)):
        raise ValueError(f"{path} has an index 0, so it cannot count from 1. Set zero_based=True.")
    if highest - base >= limit:
        raise ValueError(f"{path} has indices from 0 to {highest:,}, but only {limit:,} columns.")
    if width is None:
        require_plausible(0, width := highest + 1 - base, request.entries.size, str(path))
    return ReadResult(
        (len(heads), width),
        labels=_as_labels(path, heads),
        targets=np.arange(-1, width) if base else None,
        recipe={} if is_ldac else {"zero_based": not base},
    )


def _as_labels(path: Path, heads: list[str]) -> Array | None:
    if several := next((head for head in heads if "," in head), None):
        note(f"{path} has rows with several labels ({quoted(several)}), so no labels are read.")
    if several or not any(heads):
        return None
    numbers = pd.to_numeric(pd.Series(heads, dtype=object), errors="coerce").to_numpy(float)
    if (abs(numbers) < 2**53).all():
        return numbers if (numbers % 1).any() else numbers.astype(np.int64)
    return np.array([head or None for head in heads], object)
