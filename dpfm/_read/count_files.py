"""The text formats for counts: UCI bag of words, Matrix Market, LDA-C and svmlight."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
import pandas as pd
from scipy import io

from dpfm._read import _parsers
from dpfm._read.entries import MAX_SIZE, require_plausible
from dpfm._read.files import marked_encoding, open_bytes, open_text, read_blocks
from dpfm._read.found import Found, Request
from dpfm._read.matrices import add_matrix
from dpfm._read.vocabularies import find_vocabulary, load_vocabulary, partner_vocabulary
from dpfm._utils.files import reporting_damage
from dpfm._utils.native import Array
from dpfm._utils.notes import note, quoted

BLOCK = 1 << 21  # characters
_LONGEST_HEADER = 1 << 16
_BANNER = re.compile(
    "%%matrixmarket matrix (coordinate pattern|(coordinate|array) "
    "(unsigned-integer|integer|real|double)) (general|symmetric)"
)

Parsed = TypeVar("Parsed")


class _Lines:
    def __init__(self, path: Path, file: IO[str]) -> None:
        self.path, self.file = path, file
        self.done = 0

    def where(self) -> str:
        return f"{self.path}, line {self.done}"

    def numbers(self, size: int) -> list[int]:
        """A header of this many whole numbers, on one line or on several."""
        found: list[int] = []
        while len(found) < size:
            line = self.file.readline(_LONGEST_HEADER)
            self.done += 1
            if not line:
                raise ValueError(f"{self.where()}: the file ends inside its header.")
            fields = re.split("[#%]", line)[0].split()
            if len(found + [0] * len(fields)) > size or not all(map(_is_size, fields)):
                raise ValueError(
                    f"{self.where()}: {quoted(line.strip())} stands where the numbers of rows, "
                    "columns and entries belong."
                )
            found += map(int, fields)
        return found

    def parsed(self, parse: Callable[[bytes], Parsed]) -> Iterator[Parsed]:
        for text in read_blocks(self.file, BLOCK):
            ending = "" if text.endswith("\n") else "\n"
            try:
                yield parse(f"\n{text}{ending}".encode())
            except _parsers.LineError as error:
                line, fault = error.args
                raise ValueError(f"{self.path}, line {self.done + line + 1}: {fault}") from None
            self.done += text.count("\n") + len(ending)


def _is_size(field: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,30}", field))


def _read_triples(lines: _Lines, request: Request) -> Found:
    n_rows, n_columns, n_entries = lines.numbers(3)
    shape = (n_columns, n_rows) if request.entries.transposed else (n_rows, n_columns)
    require_plausible(*shape, n_entries, lines.where())
    if n_entries > min(n_rows * n_columns, 10**13) * 2:
        raise ValueError(f"{lines.where()}: {n_entries:,} entries cannot fit in the stated size.")
    size = 0
    for part in lines.parsed(lambda text: _parsers.parse_triples(text, n_rows, n_columns)):
        request.entries.add(*part)
        size += len(part[0])
    if size != n_entries:
        raise ValueError(
            f"{lines.where()}: the file ends after {size:,} entries, but its header has "
            f"{n_entries:,}{'; it is truncated' if size < n_entries else ''}."
        )
    return Found((n_rows, n_columns))


def read_uci(path: Path, request: Request) -> Found:
    with open_text(path, marked_encoding(path), "replace") as file:
        found = _read_triples(_Lines(path, file), request)
    vocab = request.options.vocab if request.options.vocab is not None else partner_vocabulary(path)
    if isinstance(vocab, str | os.PathLike) and not request.options.transpose:
        found.feature_names = _without_stray_line(Path(vocab), found.shape[1])
        found.vocabulary_file = None if found.feature_names is None else str(vocab)
    return found


def _without_stray_line(path: Path, width: int) -> Array | None:
    """The vocabulary, if it ends as that of UCI's own KOS corpus does.

    That is one name too many, on an unfinished line, after names in alphabetical order.
    """
    names = load_vocabulary(path)
    with open_bytes(path) as file:
        is_finished = file.read().endswith((b"\n", b"\r"))
    if is_finished or len(names) != width + 1 or width < 100:
        return None
    if (names[:-2] < names[1:-1]).mean() < 0.99 or names[-1] >= names[-2]:
        return None
    note(f"{path}, line {len(names)}: {quoted(names[-1])} is one name too many, and is left out.")
    return names[:-1]


def read_matrix_market(path: Path, request: Request) -> Found:
    """SciPy reads the rare kinds. It cannot stream, or name the line of a fractional value."""
    with open_text(path, marked_encoding(path), "replace") as file:
        lines = _Lines(path, file)
        banner, lines.done = file.readline(_LONGEST_HEADER).lower().split(), 1
        if not _BANNER.fullmatch(" ".join(banner)):
            raise ValueError(
                f"{lines.where()}: this is not the first line of a Matrix Market file."
            )
        if banner[2::2] == ["coordinate", "general"] and banner[3] != "pattern":
            return _read_triples(lines, request)
        sizes = lines.numbers(2 if "array" in banner else 3)
        body = file.read()
    n_lines = body.count("\n") + 1
    if (sizes[2] if sizes[2:] else sizes[0] * sizes[1] // 3) > n_lines:
        raise ValueError(f"{lines.where()}: the file is too short for this size.")
    require_plausible(sizes[0], sizes[1], n_lines, lines.where())
    if banner[4] == "symmetric" and sizes[0] != sizes[1]:
        raise ValueError(f"{lines.where()}: a symmetric matrix must be square.")
    # SciPy's reader can abort the process on a bad header, so it is given a checked one.
    header = " ".join(["%%MatrixMarket", *banner[1:]]) + "\n%" * (lines.done - 2)
    text = f"{header}\n{' '.join(map(str, sizes))}\n{body}\n"
    # Newer SciPy warns that its result will change from a sparse matrix to an array; both do.
    quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with reporting_damage(path, OverflowError), quiet:
        matrix = io.mmread(BytesIO(text.encode()))
    return add_matrix(matrix, str(path), request)


def _read_pairs(
    path: Path, request: Request, is_ldac: bool, base: int | None
) -> tuple[list[str], int, int, Array | None]:
    """Each row's head, the lowest and highest index, and the columns' names."""
    names = find_vocabulary(path, request.options.vocab)
    width = request.expected_width if names is None else len(names)
    owner = "the model's" if names is None else "the vocabulary's"
    limit = f"the limit of {MAX_SIZE:,} columns" if width is None else f"{owner} {width:,} columns"
    last = (width or MAX_SIZE) - (base == 0)
    heads: list[str] = []
    lowest, highest = MAX_SIZE, -1
    with open_text(path, marked_encoding(path), "replace") as file:
        parts = _Lines(path, file).parsed(
            lambda text: _parsers.parse_pairs(text, is_ldac, last, limit)
        )
        for rows, indices, counts, own in parts:
            request.entries.add(rows + len(heads), indices, counts)
            heads += [""] * len(own) if is_ldac else own
            lowest, highest = indices.min(initial=lowest), indices.max(initial=highest)
    if names is not None and request.expected_width is None and highest + 1 < len(names):
        note(
            f"The vocabulary has {len(names):,} names, but no index in {path} is past {highest:,}."
        )
    return heads, int(lowest), int(highest), names


def read_ldac(path: Path, request: Request) -> Found:
    heads, _, highest, names = _read_pairs(path, request, True, 0)
    width = request.expected_width or highest + 1 if names is None else len(names)
    return Found((len(heads), width), feature_names=names)


def read_svmlight(path: Path, request: Request) -> Found:
    """The format counts from 1, but scikit-learn writes it from 0."""
    zero_based = request.setting("zero_based")
    if zero_based is None:
        with open_text(path, marked_encoding(path), "replace") as file:
            stated = re.search(r"^#.*indices are (zero|one)-based", file.read(4096), re.MULTILINE)
        zero_based = stated and stated[1] == "zero"
    base = None if zero_based is None else int(not zero_based)
    heads, lowest, highest, names = _read_pairs(path, request, False, base)
    width = request.expected_width if names is None else len(names)
    if base is None and lowest > 0 and width is not None and highest < width:
        raise ValueError(
            f"The indices of {path} may start at 0 or 1. Set zero_based=True or zero_based=False."
        )
    if base is None:
        base = int(lowest > 0)
    if lowest < base:
        raise ValueError(f"{path} has an index 0, so it cannot count from 1. Set zero_based=True.")
    if width is not None and highest - base >= width:
        raise ValueError(f"{path} has indices from 0 to {highest:,}, but only {width:,} columns.")
    width = highest + 1 - base if width is None else width
    return Found(
        (len(heads), width),
        feature_names=names,
        labels=_as_labels(heads),
        targets=np.arange(-1, width) if base else None,
        recipe={"zero_based": not base},
    )


def _as_labels(heads: list[str]) -> Array | None:
    numbers = pd.to_numeric(pd.Series(heads, dtype=object), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).all() and (abs(numbers) < 2**53).all():
        return numbers if (numbers % 1).any() else numbers.astype(np.int64)
    return np.array([head or None for head in heads], object) if any(heads) else None
