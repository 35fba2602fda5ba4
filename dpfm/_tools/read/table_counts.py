"""Counting a table, by its layout."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.columns import as_names
from dpfm._rows.column_types import is_missing
from dpfm._rows.matching import as_text, folded, group_key, unused_title
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, note, quoted
from dpfm._tools.read.cells import (
    BLANK,
    FAULTS,
    as_count,
    as_labels,
    is_numeric,
    known_name,
    numbering,
    unify_spellings,
)
from dpfm._tools.read.entries import SpilledEntries
from dpfm._tools.read.grid import TOTALS
from dpfm._tools.read.layout import PROSE, Layout, n_words
from dpfm._tools.read.request import ReadResult, Request
from dpfm._tools.read.table import Cells, Table
from dpfm._tools.read.texts import count_texts

_N_ITEM_BITS = 32


def _packed(kinds: Array, items: Array) -> Array:
    """One integer for each pair of a kind's number and an item's, which sorts by kind first."""
    return kinds.astype(np.int64) << _N_ITEM_BITS | items


def _unpacked(pairs: Array) -> tuple[Array, Array]:
    """The kinds' numbers and the items' in what `_packed` gave."""
    return np.divmod(pairs, 1 << _N_ITEM_BITS)


class _ItemKinds:
    """The columns of a long table whose items have kinds. One name in two kinds is two columns."""

    def __init__(self) -> None:
        self._spellings, self.number_of_kind = numbering(known_name)
        self.pairs: dict[int, int] = {}  # each packed pair's number, in order of appearance

    def number_pairs(self, kinds: Array, items: Array) -> Array:
        """The number of each line's pair of a kind and an item."""
        codes, distinct = pd.factorize(_packed(kinds, items))
        numbers = [self.pairs.setdefault(pair, len(self.pairs)) for pair in distinct.tolist()]
        return np.array(numbers, np.int64)[codes]

    def columns(
        self, item_spellings: Array, pair_uses: Array, merge: bool, what: str
    ) -> tuple[Array, Array, Array]:
        """The final columns' names and kinds, sorted kind by kind; and each pair's column."""
        kind_of_pair, item_of_pair = _unpacked(np.array(list(self.pairs), np.int64))
        kind_spellings = as_names(self._spellings)
        kind_uses = np.bincount(kind_of_pair, pair_uses, len(kind_spellings))
        kinds, kind_places = unify_spellings(kind_spellings, kind_uses, merge, "the kinds")
        item_uses = np.bincount(item_of_pair, pair_uses, len(item_spellings))
        names, item_places = unify_spellings(item_spellings, item_uses, merge, what)
        merged_pairs = _packed(kind_places[kind_of_pair], item_places[item_of_pair])
        columns, targets = np.unique(merged_pairs, return_inverse=True)
        kind_of_column, item_of_column = _unpacked(columns)
        return names[item_of_column], kinds[kind_of_column], targets


class _Gaps:
    """The lines of a long table that lack their row or their item."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._n_lines: Counter[int] = Counter()  # by column
        self._first_line: dict[int, int] = {}

    def add(self, column: int, lines: Array) -> None:
        """Record that a column is empty on these lines."""
        if len(lines):
            self._n_lines[column] += len(lines)
            self._first_line.setdefault(column, lines[0])

    def report(self) -> None:
        table = self._table
        for column, n_lines in self._n_lines.items():
            where = f"{counted(n_lines, table.unit)} (first {self._first_line[column]})"
            name = quoted(table.columns[column])
            note(f"{table.name}: {name} is empty on {where}, left uncounted.")


def _item_spelling(cell: Any) -> str:
    """An item as it is written, with any outer spaces; or "" if the cell is blank."""
    return as_text(cell) if known_name(cell) else ""


def _label_key(cell: Any) -> str:
    """The form in which labels are compared, which is empty for a missing one."""
    return "" if is_missing(cell) else group_key(as_text(cell))


class TableCounter:
    """Adds a table's counts to a request's entries, and collects what it says of its rows."""

    def __init__(self, table: Table, request: Request) -> None:
        self.table = table
        self.request = request
        self.layout = Layout(table, request)
        self.roles = self.layout.roles
        self._merge_spellings = request.setting("merge_spellings", True)
        self._as_count = cache(partial(as_count, thousands=request.options.thousands))
        self._details: list[Array] = []  # in chunks, each row's cells in the `_detail_columns`
        self._unasked_metadata: list[int] = []  # columns beside texts, which are kept anyway

    def count(self) -> ReadResult:
        if self.layout.is_wide:
            result = self._count_wide()
        elif self.request.options.transpose:
            raise ValueError("transpose=True applies only to a table of counts.")
        elif "text_column" in self.roles:
            result = self._count_texts()
        else:
            result = self._count_long()
        result.recipe |= self.layout.recipe()
        self._describe_rows(result)
        return result

    def _detail_columns(self) -> list[int]:
        """The columns that describe the rows: their names, their labels and then the metadata."""
        named = [self.roles[role] for role in ("row_column", "label_column") if role in self.roles]
        return named + self.layout.metadata + self._unasked_metadata

    def _describe_rows(self, result: ReadResult) -> None:
        """Give the result the names, labels and metadata that were collected while counting."""
        table = self.table
        columns = self._detail_columns()
        details = np.vstack([np.empty((0, len(columns)), object), *self._details])
        cells = dict(zip(columns, details.T, strict=True))

        row_column = self.roles.get("row_column")
        if row_column is not None:
            if all(isinstance(cell, int) for cell in cells[row_column]):
                names = cells[row_column].tolist()
            else:
                names = list(map(known_name, cells[row_column]))
            result.row_names = pd.Index(names, name=table.columns[row_column] or None)

        metadata_columns = self.layout.metadata + self._unasked_metadata
        label_column = self.roles.get("label_column")
        if label_column is not None:
            result.labels = as_labels(cells[label_column], self._merge_spellings)
            if table.category(label_column):  # only the metadata can keep a category's order
                metadata_columns.append(label_column)
        if metadata_columns:
            kept_texts = {} if result.metadata is None else dict(result.metadata)
            metadata = table.frame(metadata_columns, [cells[column] for column in metadata_columns])
            # The kept texts go by their title, so another column gives it up.
            others = {title: unused_title(title, metadata) for title in kept_texts}
            result.metadata = metadata.rename(columns=others).assign(**kept_texts)

    def _chunks_of_rows(self, columns: list[int]) -> Iterator[Cells]:
        """Yield the cells of these columns, in a table with a line for each row.

        The rows' details are collected on the way.
        """
        for cells in self.table.chunks(columns + self._detail_columns()):
            self._details.append(cells.take(columns=slice(len(columns), None)).objects())
            yield cells.take(columns=slice(len(columns)))

    def _counts(self, cells: Cells, columns: list[int], may_be_blank: Any = True) -> Array:
        """The counts in the cells of these columns, with `BLANK` for an empty cell.

        ``may_be_blank`` is a mask of the cells that may be empty. Any other fault is an error.
        """
        counts = cells.coded(self._as_count, slice(None))
        faults = np.argwhere(counts < np.where(may_be_blank, BLANK, 0))
        if len(faults):
            row, place = faults[0]
            fault = f"{quoted(as_text(cells.objects()[row, place]))} {FAULTS[counts[row, place]]}."
            raise self.table.fault(cells.lines[row], fault, columns[place])
        return counts

    def _count_texts(self) -> ReadResult:
        """Count a table with a text on each line."""
        table = self.table
        if self.request.options.metadata_columns is None:
            others = [column for column in self.layout.free() if table.columns[column]]
            if isinstance(self.request.entries, SpilledEntries):
                # Metadata are held in memory, where more prose may not fit.
                others = [column for column in others if n_words(table.sample(column)) < 4 * PROSE]
            self._unasked_metadata = others
        table.keeps_blank_rows = "row_column" not in self.roles
        return count_texts(self._texts(), self.request)

    def _texts(self) -> Iterator[Any]:
        """Yield the cells of the column of texts, with None for a missing one."""
        for cells in self._chunks_of_rows([self.roles["text_column"]]):
            for cell in cells.objects().flat:
                yield None if is_missing(cell) else cell

    def _count_long(self) -> ReadResult:
        """Count a table with a row and an item on each line, and perhaps a kind and a count."""
        roles = self.roles
        details = self._detail_columns()
        # A chunk holds the row's name, its other details, the item, any kind and any count.
        columns = details + [
            roles[role] for role in ("item_column", "group_column", "count_column") if role in roles
        ]
        item_place = len(details)
        row_names, number_of_row = numbering(known_name)
        spellings, number_of_item = numbering(_item_spelling)
        kinds = _ItemKinds() if "group_column" in roles else None
        uses = np.zeros(0, np.int64)  # the number of lines for each column of the entries
        labels: dict[int, Any] = {}  # by row
        gaps = _Gaps(self.table)

        for cells in self.table.chunks(columns):
            n_rows_before = len(row_names)
            rows = cells.coded(number_of_row, 0)
            items = cells.coded(number_of_item, item_place)
            gaps.add(roles["row_column"], cells.lines[rows == BLANK])
            gaps.add(roles["item_column"], cells.lines[items == BLANK])
            is_counted = (rows != BLANK) & (items != BLANK)
            if kinds is not None:
                kind_numbers = cells.coded(kinds.number_of_kind, item_place + 1)
                self._require_kinds(cells.lines[is_counted & (kind_numbers == BLANK)])
                items[is_counted] = kinds.number_pairs(kind_numbers[is_counted], items[is_counted])
            counts = self._counts_of_lines(cells, is_counted)
            self.request.entries.add(rows[is_counted], items[is_counted], counts[is_counted])

            n_columns = len(spellings) if kinds is None else len(kinds.pairs)
            uses = np.pad(uses, (0, n_columns - len(uses)))
            uses += np.bincount(items[is_counted], minlength=n_columns)
            # Rows are numbered as they appear, so a row's first line exceeds all before it.
            highest_before = np.maximum.accumulate(np.append(n_rows_before - 1, rows))[:-1]
            self._details.append(cells.take(rows > highest_before, slice(len(details))).objects())
            if "label_column" in roles:
                self._collect_labels(cells, rows, labels)

        gaps.report()
        if labels:  # a row's first line may lack its label
            all_details = np.vstack(self._details)
            all_details[list(labels), 1] = list(labels.values())
            self._details = [all_details]
        return self._long_result(len(row_names), as_names(spellings), uses, kinds)

    def _require_kinds(self, lines_without: Array) -> None:
        """Refuse the first of the lines whose items have no kind, if there are any."""
        if len(lines_without):
            column = self.roles["group_column"]
            raise self.table.fault(lines_without[0], "the item has no kind.", column)

    def _counts_of_lines(self, cells: Cells, is_counted: Array) -> Array:
        """The count on each line of a long table, which is 1 without a column of counts."""
        if "count_column" not in self.roles:
            return np.ones(len(cells.lines))
        last_column = cells.take(columns=[-1])
        counts = self._counts(last_column, [self.roles["count_column"]], ~is_counted[:, None])
        return counts[:, 0]

    def _collect_labels(self, cells: Cells, rows: Array, labels: dict[int, Any]) -> None:
        """Add the labels in a long table's chunk to ``labels``. A row with two is refused."""
        _, number_of_label = numbering(_label_key)
        numbers = cells.coded(number_of_label, 1)
        is_first = ~pd.DataFrame({"row": rows, "label": numbers}).duplicated().to_numpy()
        is_chosen = is_first & (rows != BLANK) & (numbers != BLANK)
        chosen = cells.take(is_chosen, slice(2))
        lines = zip(chosen.lines, rows[is_chosen], chosen.objects(), strict=True)
        for line, row, (name, label) in lines:
            earlier = labels.setdefault(row, label)
            if _label_key(earlier) != _label_key(label):
                both = f"{quoted(earlier)} and {quoted(label)}"
                raise self.table.fault(line, f"row {quoted(name)} has two labels, {both}.")

    def _long_result(
        self, n_rows: int, spellings: Array, uses: Array, kinds: _ItemKinds | None
    ) -> ReadResult:
        """The result for a long table, whose final columns are made of its items' spellings."""
        merge = self._merge_spellings
        what = quoted(self.table.columns[self.roles["item_column"]])
        if kinds is None:
            names, targets = unify_spellings(spellings, uses, merge, what)
            groups = None
        else:
            names, groups, targets = kinds.columns(spellings, uses, merge, what)
        return ReadResult(
            (n_rows, len(names)),
            "items",
            names,
            targets=targets,
            recipe={"merge_spellings": merge},
            feature_groups=groups,
        )

    def _count_wide(self) -> ReadResult:
        """Count a table with a line for each row and a column for each feature."""
        table = self.table
        options = self.request.options
        table.find_late_columns()
        columns = self.layout.count_columns()
        names = [known_name(table.columns[column]) for column in columns]
        self.layout.require_header(may_be_data=self._may_be_counts(names))
        if "" in names:
            raise ValueError(f"In {table.name}, column {columns[names.index('')] + 1} has no name.")
        if self._ends_in_totals(columns):
            name_of_totals = names.pop()
            note(f"{table.name}: column {quoted(name_of_totals)} holds totals, and is left out.")

        n_rows = 0
        n_blank = 0
        for cells in self._chunks_of_rows(columns):
            # The totals have one column, or none.
            counts, totals = np.hsplit(self._counts(cells, columns), [len(names)])
            is_wrong = (totals != counts.clip(0).sum(axis=1, keepdims=True)) & (totals != BLANK)
            if is_wrong.any() and options.totals is None:
                fault = "this is not the row's sum. Set totals=True or totals=False."
                raise table.fault(cells.lines[is_wrong.argmax()], fault, columns[-1])
            rows, places = np.nonzero(counts > 0)
            self.request.entries.add(rows + n_rows, places, counts[rows, places])
            n_rows += len(counts)
            n_blank += int((counts == BLANK).sum())
        if n_blank:
            note(f"{table.name} has {counted(n_blank, 'empty cell')}, taken as 0.")
        feature_names = None if options.header is False else as_names(names)
        return ReadResult((n_rows, len(names)), "columns", feature_names, is_wide_table=True)

    def _may_be_counts(self, names: list[str]) -> bool:
        """Whether a wide table's header may be a first row of counts, not its columns' codes."""
        has_corner = "row_column" in self.roles and not self.table.columns[self.roles["row_column"]]
        is_numbering = len(names) > 3 and names == [str(number) for number in range(len(names))]
        return all(map(is_numeric, names)) and not has_corner and not is_numbering

    def _ends_in_totals(self, columns: list[int]) -> bool:
        """Whether the last of a wide table's columns of counts holds the rows' totals.

        Its name must say so. Unless the user has too, it must be the sum in most of the first rows.
        """
        if len(columns) <= 2 or folded(self.table.columns[columns[-1]]) not in TOTALS:
            return False
        if self.request.options.totals is not None:
            return self.request.options.totals
        head = np.vectorize(self._as_count)(self.table.head[:, columns]).clip(0)
        is_sum = head[:, :-1].sum(axis=1) == head[:, -1]
        return head.any() and is_sum.mean() > 0.9
