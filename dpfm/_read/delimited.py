"""CSV and its kin. The standard parser is used because it reports each line's own fields."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dpfm._read.files import find_encoding, open_text, read_blocks
from dpfm._read.grid import Chunk, GridTable, Record, find_named_header, guess_header
from dpfm._read.options import Options
from dpfm._read.table import HEAD_ROWS, PART_CELLS, Table

SEPARATORS = ",;\t|"
MAX_FIELD = 1 << 26  # characters
_SAMPLE = 1 << 19


class Dialect(NamedTuple):
    separator: str
    quoting: bool

    def reader(self, lines: Iterable[str]) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )


class Fit(NamedTuple):
    """How well a dialect explains a file's start; a larger tuple is better."""

    has_wanted: bool
    is_table: bool
    regularity: float
    width: int


def measure(sample: str, dialect: Dialect, wanted: Sequence[str]) -> Fit:
    records: list[Record] = []
    try:
        records.extend(islice(dialect.reader(io.StringIO(sample)), HEAD_ROWS))
    except csv.Error as error:
        # A sample may end inside quotes; any other fault counts against the dialect.
        if len(sample) < _SAMPLE or "end of data" not in str(error):
            records += [("fault",) * 999] * (1 + len(records) // 2)
    named = find_named_header(records, wanted)
    start = guess_header(records) if named is None else named
    if start is None:
        return Fit(False, False, 0, 0)
    widths = [len(record) for record in records if "".join(record).strip()]
    width = len(records[start])
    if width == 999:
        return Fit(False, False, 0, 0)
    usual = max(widths.count(width), widths.count(width + 1) + 1)
    regularity = usual / len(widths)
    return Fit(named is not None, width > 1 and regularity >= 0.5, regularity, width)


def sample_of(path: Path, encoding: str, errors: str = "strict") -> str:
    """The file's start, in whole lines unless they are huge."""
    with open_text(path, encoding, errors) as file:
        return file.read(_SAMPLE) + file.readline(_SAMPLE * 16)


def _choose_dialect(name: str, sample: str, wanted: Sequence[str], options: Options) -> Dialect:
    declared = re.match(r'"?sep=(.)"?\n', sample, re.IGNORECASE)
    separators = options.separator or (declared[1] if declared else SEPARATORS)
    if len(separators) > 1 and not any(mark in sample for mark in separators):
        numbers_only = re.fullmatch(r"[\d\s.eE+-]+", sample.partition("\n")[2])
        separators = " " if numbers_only else ","
    # Tab-separated files are often written without quoting, though their texts hold quotes.
    dialects = [Dialect(mark, options.quoting is not False) for mark in separators]
    fits = {dialect: measure(sample, dialect, wanted) for dialect in dialects}
    if options.quoting is None and "\t" in separators and fits[Dialect("\t", True)].regularity < 1:
        bare = Dialect("\t", False)
        if (fit := measure(sample, bare, wanted)).is_table and fit.regularity == 1:
            fits[bare] = fit
    best = max(fits, key=fits.__getitem__)
    rivals = [d.separator for d in fits if fits[d] == fits[best] and d.quoting == best.quoting]
    if len(rivals) > 1 and fits[best].is_table:
        raise ValueError(
            f"{name} may be separated by {rivals[0]!r} or by {rivals[1]!r}. Set separator=."
        )
    return best


def _chunks(name: str, reader: Any) -> Iterator[Chunk]:
    size = 2 * HEAD_ROWS
    while True:
        before = reader.line_num
        records: list[Record] = []
        fault = None
        try:
            # Tuples of strings, unlike lists, cost the garbage collector nothing.
            records.extend(map(tuple, islice(reader, size)))
        except csv.Error as error:
            fault = error
        heights = np.ones(len(records), np.int64)
        if reader.line_num - before != len(records):
            heights = np.array([1 + "".join(record).count("\n") for record in records], np.int64)
        if fault:
            raise ValueError(
                f"{name}, line {before + 1 + heights.sum()}: a quoted field is not closed properly "
                f"({fault}). The file is truncated; or, if its quotes are plain text, set "
                "quoting=False."
            )
        if not records:
            return
        yield before + 1 + heights.cumsum() - heights, records
        size = 1 + min(
            PART_CELLS // max(1, *map(len, records[:HEAD_ROWS])), 1 << 11
        )  # stays in cache


@contextmanager
def open_delimited(path: Path, wanted: Sequence[str], options: Options) -> Iterator[Table]:
    encoding = find_encoding(path, options.encoding)
    dialect = _choose_dialect(str(path), sample_of(path, encoding), wanted, options)
    with open_text(path, encoding) as file:
        lines = chain.from_iterable(map(io.StringIO, read_blocks(file, _SAMPLE)))
        yield GridTable(
            str(path), _chunks(str(path), dialect.reader(lines)), wanted, options.header
        )
