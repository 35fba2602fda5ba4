"""CSV and its kin, which Arrow splits into fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from dpfm._rows.column_types import BARE_NA
from dpfm._support.arrays import Array
from dpfm._tools.read.files import open_text
from dpfm._tools.read.grid import GridChunk, GridTable, NumberedRecord, find_header
from dpfm._tools.read.request import Request
from dpfm._tools.read.table import HEAD_ROWS, Cells

SEPARATORS = ",;\t|"
CHUNK_CHARACTERS = 6 << 20
SAMPLE_CHARACTERS = 1 << 19
_LONGEST_FIELD = 1 << 26
# The start of a table whose fields are separated by spaces: R's write.table, or bare numbers
SPACED = re.compile(r'"[^"\n]*"(( "[^"\n]*")+\n|\n"1" )|[^,;\t|\n]*\n[\d .eE+\n-]+$')


def read_sample(file: IO[str]) -> str:
    """The start of a file, up to the end of a line unless that line is very long."""
    return file.read(SAMPLE_CHARACTERS) + file.readline(16 * SAMPLE_CHARACTERS)


class Suitability(NamedTuple):
    """How well a dialect suits a file. Of two, the greater is the better."""

    is_named: bool  # whether a line has the wanted names
    is_table: bool
    regularity: float  # the share of records that have the header's width
    width: int


class Dialect(NamedTuple):
    """A way to split text into records and fields."""

    separator: str
    quoting: bool  # whether quotation marks enclose fields

    def whole_records(self, text: str) -> tuple[str, str]:
        """The text up to the first record whose quotes are not in order, and the rest.

        Arrow would accept a stray quote, and miss one after a space, so such spaces are removed.
        """
        is_aligned = self.separator == " " and re.search("(?m)^ |  ", text)
        rest = text if is_aligned else self._from_first_fault(text)
        if not rest:
            return text, ""
        unpadded = self._without_padding(rest)
        text = text[: -len(rest)] + unpadded
        rest = self._from_first_fault(unpadded)
        return text[: len(text) - len(rest)], rest

    def _from_first_fault(self, text: str) -> str:
        """The text from the first record whose quotes are not in order, or "" if there is none."""
        if not self.quoting or '"' not in text:
            return ""
        mark = re.escape(self.separator)
        field = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{mark}\n][^{mark}\n]*)?)'
        sound_records = rf"^(?:{field}(?:{mark}{field})*\n)*"
        return compute.replace_substring_regex(text, sound_records, "").as_py()

    def _without_padding(self, text: str) -> str:
        """The text without the spaces before each field, and those after a quoted one."""
        mark = re.escape(self.separator)
        closing = "" if self.separator == " " else f"(?: *(?=[{mark}\n]))?"
        padded = rf'(?<![^{mark}\n]) *+(?:("(?:[^"]++|"")*+"?){closing}|([^{mark}\n]*))'
        return re.sub(padded, r"\1\2", text)

    def _is_unfinished(self, rest: str) -> bool:
        """Whether all that the ``rest`` of `whole_records` lacks is a closing quote."""
        _, still_faulty = self.whole_records(f'{rest}"\n')
        return not still_faulty

    def _parse(self, text: str, width: int) -> tuple[Array, Array, list[Any]]:
        """Split the records that have this width, with Arrow.

        Returns their codes and values, as `Cells` holds them, and the other records, unsplit.
        """
        mark = self.separator
        if not mark.isascii():  # Arrow takes a separator of one byte
            mark = "\x1f"
            text = text.replace(self.separator, mark)
        data = text.encode()
        names = [str(column) for column in range(width)]
        others: list[Any] = []

        def set_aside(record: Any) -> str:
            others.append(record)
            return "skip"

        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=mark,
                quote_char='"' if self.quoting else False,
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
        arrays = [array for column in table for array in column.chunks]
        coded = pa.chunked_array(arrays, pa.string()).dictionary_encode().combine_chunks()
        values = compute.ascii_ltrim(coded.dictionary, " ")
        if mark != self.separator:
            values = compute.replace_substring(values, mark, self.separator)
        # Arrow's nulls are the bare NAs, which get one more value at the end.
        codes = np.asarray(coded.indices.fill_null(len(values))).reshape(width, -1).T
        return codes, np.append(np.asarray(values), np.array([BARE_NA], object)), others

    def split(self, text: str, first_line: int, width: int) -> GridChunk | list[NumberedRecord]:
        """Split whole records: as one chunk if each is a line of this width, else one by one."""
        codes, values, others = self._parse(text, width)
        # Arrow fills a blank line with empty fields, and does not count a field's line breaks.
        is_even = not others and (values != "")[codes].any(axis=1).all()
        if is_even and (not self.quoting or '"' not in text or len(codes) == text.count("\n")):
            lines = first_line + np.arange(len(codes))
            return Cells(lines, codes, values), np.full(len(codes), width)

        widths = np.full(len(codes) + len(others), width)
        widths[[other.number - 1 for other in others]] = [other.actual_columns for other in others]
        by_width = {width: iter(values[codes].tolist())}
        for size in {other.actual_columns for other in others}:
            alike = "".join(f"{other.text}\n" for other in others if other.actual_columns == size)
            codes, values, _ = self._parse(alike, size)
            by_width[size] = iter(values[codes].tolist())

        records: list[NumberedRecord] = []
        line_texts = text.split("\n")
        line = first_line
        for size in widths.tolist():
            record = tuple(next(by_width[size]))
            is_blank = not line_texts[line - first_line].strip(" ")
            records.append((line, () if is_blank else record))
            line += 1 + "".join(record).count("\n")
        return records

    def text_chunks(
        self, path: Path, file: IO[str], read_some: Callable[[], str]
    ) -> Iterator[tuple[str, int]]:
        """Yield the text of whole records and its first line, as much as ``read_some`` reads."""
        rest = ""
        line = 1
        while text := read_some() + file.read(len(rest)) + file.readline():
            if not text.endswith("\n"):
                text += "\n"
            text, rest = self.whole_records(rest + text)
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

    def records(self, text: str, first_line: int = 1) -> list[NumberedRecord]:
        """Split the text of whole records, whatever their widths."""
        if not text:
            return []
        split = self.split(text, first_line, 1)
        if isinstance(split, list):
            return split
        cells, _ = split
        return list(zip(cells.lines.tolist(), cells.objects().tolist(), strict=True))

    def suitability(self, sample: str, wanted_names: Sequence[str]) -> Suitability:
        """How well this dialect splits the first lines of a file."""
        lines = sample.removesuffix("\n").split("\n", HEAD_ROWS)
        text, rest = self.whole_records("\n".join(lines[:HEAD_ROWS]) + "\n")
        records = [record for _, record in self.records(text)]
        # A sample may end inside quotes; any other fault counts against the dialect.
        file_goes_on = len(lines) > HEAD_ROWS or len(sample) >= SAMPLE_CHARACTERS
        ends_in_quotes = file_goes_on and self._is_unfinished(rest)
        n_faults = 1 + len(records) // 2 if rest and not ends_in_quotes else 0
        header, is_named = find_header(records, wanted_names)
        if header is None:
            return Suitability(is_named=False, is_table=False, regularity=0, width=0)
        width = len(records[header])
        widths = [len(record) for record in records if "".join(record).strip()]
        # A header may be one field short, if it leaves out the corner above the rows' names.
        n_regular = max(widths.count(width), widths.count(width + 1) + 1)
        regularity = n_regular / (len(widths) + n_faults)
        return Suitability(is_named, width > 1 and regularity >= 0.5, regularity, width)


_QUOTED_TABS = Dialect("\t", quoting=True)
_UNQUOTED_TABS = Dialect("\t", quoting=False)


def _likely_separators(sample: str) -> str:
    """The characters that may separate a file's fields. Its first line may declare one."""
    declared = re.match(r'"?sep=(.)"?\n', sample, re.IGNORECASE)
    if declared:
        return declared[1]
    return " " if SPACED.match(sample) else SEPARATORS


def _choose_dialect(path: Path, sample: str, request: Request) -> Dialect:
    """The dialect that suits a file best. A tie is refused."""
    options = request.options
    wanted_names = request.wanted_names()
    scores = {}
    for separator in options.separator or _likely_separators(sample):
        dialect = Dialect(separator, quoting=options.quoting is not False)
        scores[dialect] = dialect.suitability(sample, wanted_names)
    # Tab-separated files are often written without quoting, though their texts hold quotes.
    if options.quoting is None and _QUOTED_TABS in scores:
        unquoted = _UNQUOTED_TABS.suitability(sample, wanted_names)
        if unquoted.is_table and unquoted.regularity == 1 and scores[_QUOTED_TABS].regularity < 1:
            scores[_UNQUOTED_TABS] = unquoted
    best = max(scores, key=scores.__getitem__)
    tied = [repr(dialect.separator) for dialect, score in scores.items() if score == scores[best]]
    if len(tied) > 1 and scores[best].is_table:
        raise ValueError(f"{path} may be separated by {' or '.join(tied)}. Set separator=.")
    return best


class DelimitedTable(GridTable):
    """The table in a CSV file or the like."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path = path
        self._encoding = request.encoding_of(path)
        with open_text(path, self._encoding) as file:
            sample = read_sample(file)
        self._dialect = _choose_dialect(path, sample, request)
        super().__init__(str(path), request)
        if not self.thousands and self._dialect.separator == ";":
            self.thousands = "either"

    def _refuse_quoted_rows(self, records: list[NumberedRecord]) -> None:
        """Refuse a quoted field that looks like whole rows: its quotes may be two stray ones."""
        if self._dialect != _QUOTED_TABS or self._options.quoting is not None:
            return
        for line, record in records:
            tabs_per_row = len(record) - 1
            if any(field.count("\t") == field.count("\n") * tabs_per_row > 0 for field in record):
                cure = "Set quoting=False if its quotes are plain text, or else quoting=True"
                raise self.fault(line, f"a quoted field holds whole rows. {cure}.")

    def records(self) -> Iterator[NumberedRecord]:
        with open_text(self._path, self._encoding) as file:

            def read_some() -> str:
                return "".join(islice(file, HEAD_ROWS))

            for text, first_line in self._dialect.text_chunks(self._path, file, read_some):
                records = self._dialect.records(text, first_line)
                self._refuse_quoted_rows(records)
                yield from records

    def _grid_chunks(self) -> Iterator[GridChunk]:
        with open_text(self._path, self._encoding) as file:

            def read_some() -> str:
                return file.read(CHUNK_CHARACTERS)

            for text, first_line in self._dialect.text_chunks(self._path, file, read_some):
                split = self._dialect.split(text, first_line, len(self.columns))
                if isinstance(split, list):
                    self._refuse_quoted_rows(split)
                    yield self._as_chunk(split)
                else:
                    yield split
        pa.default_memory_pool().release_unused()
