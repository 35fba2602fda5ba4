"""CSV and its kin, which Arrow splits into fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from dpfm._data.column_types import BARE_NA
from dpfm._read.files import open_text
from dpfm._read.grid import Chunk, GridTable, Numbered, find_header
from dpfm._read.request import Request
from dpfm._read.table import HEAD_ROWS, Cells
from dpfm._utils.native import Array

SEPARATORS = ",;\t|"
BLOCK = 6 << 20  # characters
SAMPLE = 1 << 19
_LONGEST_FIELD = 1 << 26
# R's write.table, and bare numbers
SPACED = re.compile(r'"[^"\n]*"(( "[^"\n]*")+\n|\n"1" )|[^,;\t|\n]*\n[\d .eE+\n-]+$')


class Fit(NamedTuple):
    """How well a dialect suits a file. The greater is the better."""

    is_named: bool  # whether a line has the wanted names
    is_table: bool
    regularity: float  # the share of records that have the header's width
    width: int


class Dialect(NamedTuple):
    separator: str
    quoting: bool

    def whole_records(self, text: str) -> tuple[str, str]:
        """The text up to the first record whose quotes are not in order, and the rest.

        Arrow would accept a stray quote, and miss one after a space, so such spaces are removed.
        """
        mark = re.escape(self.separator)
        field = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{mark}\n][^{mark}\n]*)?)'
        records = rf"^(?:{field}(?:{mark}{field})*\n)*"

        def rest_of(own: str) -> str:
            has_quotes = self.quoting and '"' in own
            return compute.replace_substring_regex(own, records, "").as_py() if has_quotes else ""

        is_aligned = self.separator == " " and re.search("(?m)^ |  ", text)
        if rest := text if is_aligned else rest_of(text):
            closing = "" if self.separator == " " else f"(?: *(?=[{mark}\n]))?"
            padded = rf'(?<![^{mark}\n]) *+(?:("(?:[^"]++|"")*+"?){closing}|([^{mark}\n]*))'
            text = text[: -len(rest)] + (rest := re.sub(padded, r"\1\2", rest))
            rest = rest_of(rest)
        return text[: len(text) - len(rest)], rest

    def _is_unfinished(self, rest: str) -> bool:
        return not self.whole_records(f'{rest}"\n')[1]

    def _table(self, text: str, width: int) -> tuple[Array, Array, list[Any]]:
        """The places and values of the records of this width; and the other records, unsplit."""
        mark = self.separator if self.separator.isascii() else "\x1f"  # Arrow takes one byte
        data = (text if mark == self.separator else text.replace(self.separator, mark)).encode()
        names, others = [str(at) for at in range(width)], list[Any]()

        def set_aside(record: Any) -> str:
            others.append(record)
            return "skip"

        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=mark,
                quote_char=self.quoting and '"',
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[BARE_NA],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        fields = pa.chunked_array([part for own in table for part in own.chunks], pa.string())
        coded = fields.dictionary_encode().combine_chunks()
        values = compute.ascii_ltrim(coded.dictionary, " ")
        if mark != self.separator:
            values = compute.replace_substring(values, mark, self.separator)
        places = np.asarray(coded.indices.fill_null(len(values))).reshape(width, -1).T
        return places, np.append(np.asarray(values), np.array([BARE_NA], object)), others

    def split(self, text: str, first: int, width: int) -> Chunk | list[Numbered]:
        """Whole records, from line ``first``: as cells if all have this width, else one by one."""
        places, values, others = self._table(text, width)
        # Arrow fills a blank line with empty fields, and does not count a field's line breaks.
        is_even = not others and (values != "")[places].any(axis=1).all()
        if is_even and (not self.quoting or '"' not in text or len(places) == text.count("\n")):
            lines = first + np.arange(len(places))
            return Cells(lines, places, values), np.full(len(places), width)
        widths = np.full(len(places) + len(others), width)
        widths[[own.number - 1 for own in others]] = [own.actual_columns for own in others]
        by_width = {width: iter(values[places].tolist())}
        for size in {own.actual_columns for own in others}:
            alike = "".join(f"{own.text}\n" for own in others if own.actual_columns == size)
            places, values, _ = self._table(alike, size)
            by_width[size] = iter(values[places].tolist())
        numbered, texts, line = list[Numbered](), text.split("\n"), first
        for size in widths.tolist():
            record = tuple(next(by_width[size]))
            numbered.append((line, record if texts[line - first].strip(" ") else ()))
            line += 1 + "".join(record).count("\n")
        return numbered

    def blocks(
        self, path: Path, file: IO[str], take: Callable[[], str]
    ) -> Iterator[tuple[str, int]]:
        """Whole records, as much at a time as ``take`` reads, with the number of their line."""
        rest, line = "", 1
        while text := take() + file.read(len(rest)) + file.readline():
            text, rest = self.whole_records(rest + text + "\n" * (not text.endswith("\n")))
            if text:
                yield text, line
            line += text.count("\n")
            if rest and (len(rest) > _LONGEST_FIELD or not self._is_unfinished(rest)):
                break
        if rest:
            raise ValueError(
                f"{path}, line {line}: a quoted field is not closed properly. The file is "
                "truncated; or, if its quotes are plain text, set quoting=False."
            )

    def records(self, text: str, first: int = 1) -> list[Numbered]:
        found = self.split(text, first, 1) if text else []
        if isinstance(found, list):
            return found
        return list(zip(found[0].lines.tolist(), found[0].objects().tolist(), strict=True))

    def fit(self, sample: str, wanted: Sequence[str]) -> Fit:
        lines = sample.removesuffix("\n").split("\n", HEAD_ROWS)
        text, rest = self.whole_records("\n".join(lines[:HEAD_ROWS]) + "\n")
        records = [record for _, record in self.records(text)]
        # A sample may end inside quotes; any other fault counts against the dialect.
        is_cut = (len(lines) > HEAD_ROWS or len(sample) >= SAMPLE) and self._is_unfinished(rest)
        n_faults = 1 + len(records) // 2 if rest and not is_cut else 0
        start, is_named = find_header(records, wanted)
        if start is None:
            return Fit(False, False, 0, 0)
        width, widths = len(records[start]), [len(own) for own in records if "".join(own).strip()]
        share = max(widths.count(width), widths.count(width + 1) + 1) / (len(widths) + n_faults)
        return Fit(is_named, width > 1 and share >= 0.5, share, width)


class DelimitedTable(GridTable):
    def __init__(self, path: Path, request: Request) -> None:
        self._path, options, wanted = path, request.options, request.wanted_names()
        self._encoding = request.encoding_of(path)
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
            if bare.is_table and bare.regularity == 1 > fits[Dialect("\t", True)].regularity:
                fits[Dialect("\t", False)] = bare
        self._dialect = best = max(fits, key=fits.__getitem__)
        rivals = [repr(own.separator) for own in fits if fits[own] == fits[best]]
        if len(rivals) > 1 and fits[best].is_table:
            raise ValueError(f"{path} may be separated by {' or '.join(rivals)}. Set separator=.")
        super().__init__(str(path), request)
        self.thousands = self.thousands or ("either" if best.separator == ";" else None)

    def _checked(self, records: list[Numbered]) -> list[Numbered]:
        """Refuse a quoted field that looks like whole rows: its quotes may be two stray ones."""
        is_doubtful = self._dialect == ("\t", True) and self._options.quoting is None
        for line, record in records if is_doubtful else ():
            if any(own.count("\t") == own.count("\n") * (len(record) - 1) > 0 for own in record):
                cure = "Set quoting=False if its quotes are plain text, or else quoting=True"
                raise self.fault(line, f"a quoted field holds whole rows. {cure}.")
        return records

    def records(self) -> Iterator[Numbered]:
        with open_text(self._path, self._encoding) as file:
            for block in self._dialect.blocks(
                self._path, file, lambda: "".join(islice(file, HEAD_ROWS))
            ):
                yield from self._checked(self._dialect.records(*block))

    def _chunks(self) -> Iterator[Chunk]:
        with open_text(self._path, self._encoding) as file:
            for block in self._dialect.blocks(self._path, file, lambda: file.read(BLOCK)):
                found = self._dialect.split(*block, len(self.columns))
                yield self._chunk(self._checked(found)) if isinstance(found, list) else found
        pa.default_memory_pool().release_unused()
