"""CSV and its kin.

Arrow splits the stretches that have one whole record on each line. It cannot refuse a misplaced
quote or say on which line a ragged record starts, so the standard library splits the others.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from dpfm._read.files import choose_encoding, open_text
from dpfm._read.grid import Chunk, GridTable, Numbered, find_header
from dpfm._read.request import Request
from dpfm._read.table import HEAD_ROWS, Cells

SEPARATORS = ",;\t|"
BLOCK = 6 << 20  # characters
SAMPLE = 1 << 19
# R's write.table, and bare numbers
SPACED = re.compile(r'"[^"\n]*"(( "[^"\n]*")+\n|\n"1" )|[^,;\t|\n]*\n[\d .eE+\n-]+$')


class Dialect(NamedTuple):
    separator: str
    quoting: bool

    def records(self, lines: Iterable[str], first: int = 1, end: int = 2**63) -> Iterator[Numbered]:
        """Those that start before line ``end``. An error's arguments are a message and a line."""
        csv.field_size_limit(max(csv.field_size_limit(), 1 << 26))
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE
        reader = csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True
        )
        try:
            while (line := first + reader.line_num) < end:
                yield line, tuple(next(reader))  # unlike lists, tuples cost the collector nothing
        except StopIteration:
            return
        except csv.Error as error:
            raise csv.Error(str(error), line) from None

    def fit(self, sample: str, wanted: Sequence[str]) -> tuple[bool, bool, float, int]:
        """Whether it finds the wanted names, and a table; how regular that is, and how wide."""
        records: list[Sequence[str]] = []
        n_faults = 0
        try:
            records.extend(own for _, own in islice(self.records(io.StringIO(sample)), HEAD_ROWS))
        except csv.Error as error:
            # A sample may end inside quotes; any other fault counts against the dialect.
            if len(sample) < SAMPLE or "end of data" not in str(error):
                n_faults = 1 + len(records) // 2
        start, is_named = find_header(records, wanted)
        if start is None:
            return False, False, 0, 0
        width, widths = len(records[start]), [len(own) for own in records if "".join(own).strip()]
        share = max(widths.count(width), widths.count(width + 1) + 1) / (len(widths) + n_faults)
        return is_named, width > 1 and share >= 0.5, share, width

    def split(self, text: str, first: int, width: int) -> Chunk:
        """Raises ValueError unless each line is a record of this width."""
        mark, data = re.escape(self.separator), text.encode()
        field = f'(?:"(?:[^"\n]|"")*"|[^"{mark}\n][^{mark}\n]*)?'
        pattern = f"^(?:{field}[{mark}\n])*$"
        if b'"' in data and not compute.match_substring_regex(data, pattern).as_py():
            raise ValueError("a field has misplaced quotes or a line break")
        names = [str(at) for at in range(width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            arrow_csv.ParseOptions(delimiter=self.separator, quote_char=self.quoting and '"'),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        coded = pa.chunked_array(part for own in table for part in own.chunks).dictionary_encode()
        coded = coded.combine_chunks()
        is_spaced = compute.any(compute.starts_with(coded.dictionary, " ")).as_py()
        if is_spaced or len(table) != data.count(b"\n"):
            raise ValueError("a line is empty, or a field starts with a space")
        places, values = np.asarray(coded.indices).reshape(width, -1), np.asarray(coded.dictionary)
        return Cells(first + np.arange(len(table)), places.T, values), np.full(len(table), width)


class DelimitedTable(GridTable):
    def __init__(self, path: Path, request: Request) -> None:
        self._path, options, wanted = path, request.options, request.wanted_names()
        self._encoding = choose_encoding(path, options.encoding)
        with open_text(path, self._encoding) as file:
            sample = file.read(SAMPLE) + file.readline(SAMPLE * 16)
        declared = re.match(r'"?sep=(.)"?\n', sample, re.IGNORECASE)
        usual = declared[1] if declared else " " if SPACED.match(sample) else SEPARATORS
        quoting = options.quoting is not False
        dialects = [Dialect(mark, quoting) for mark in options.separator or usual]
        fits = {dialect: dialect.fit(sample, wanted) for dialect in dialects}
        # Tab-separated files are often written without quoting, though their texts hold quotes.
        if options.quoting is None and Dialect("\t", True) in fits:
            bare = Dialect("\t", False).fit(sample, wanted)
            if bare[1] and bare[2] == 1 > fits[Dialect("\t", True)][2]:
                fits[Dialect("\t", False)] = bare
        self._dialect = best = max(fits, key=fits.__getitem__)
        rivals = [repr(own.separator) for own in fits if fits[own] == fits[best]]
        if len(rivals) > 1 and fits[best][1]:
            raise ValueError(f"{path} may be separated by {' or '.join(rivals)}. Set separator=.")
        super().__init__(str(path), request)

    def _checked(self, records: Iterator[Numbered]) -> Iterator[Numbered]:
        is_doubtful = self._dialect == ("\t", True) and self._options.quoting is None
        try:
            for line, record in records:
                # Quotes around what would be whole records may be two stray ones.
                for cell in record if is_doubtful and len(record) > 1 else ():
                    if cell.count("\t") == cell.count("\n") * (len(record) - 1) > 0:
                        raise csv.Error("it holds whole rows, which needs quoting=True", line)
                yield line, record
        except csv.Error as error:
            fault = f"a quoted field is not closed properly ({error.args[0]})"
            cure = "The file is truncated; or, if its quotes are plain text, set quoting=False"
            raise self.fault(error.args[1], f"{fault}. {cure}.") from None

    def _records(self) -> Iterator[Numbered]:
        with open_text(self._path, self._encoding) as file:
            yield from self._checked(self._dialect.records(file))

    def _chunks(self) -> Iterator[Chunk]:
        with open_text(self._path, self._encoding) as file:
            line = 1
            while text := file.read(BLOCK) + file.readline():
                text += "\n" * (not text.endswith("\n"))
                try:
                    chunk = self._dialect.split(text, line, len(self.columns))
                    line += len(chunk[1])
                except ValueError:
                    lines, end = chain(io.StringIO(text), file), line + text.count("\n")
                    records = list(self._checked(self._dialect.records(lines, line, end)))
                    chunk = self._chunk(records)
                    line = records[-1][0] + 1 + "".join(records[-1][1]).count("\n")
                yield chunk
        pa.default_memory_pool().release_unused()
