"""Counting a table, by its layout."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._data.matching import folded, trimmed
from dpfm._read.cells import (
    BLANK,
    NOT_A_COUNT,
    CountCoder,
    NameCoder,
    as_labels,
    as_text,
    is_numeric,
    unify_spellings,
)
from dpfm._read.found import Found, Request
from dpfm._read.grid import TOTALS
from dpfm._read.layout import Layout, choose_layout, count_columns
from dpfm._read.table import Part, Table
from dpfm._read.texts import count_texts
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, note, quoted


def count_table(table: Table, request: Request) -> Found:
    layout = choose_layout(table, request)
    is_wide = layout.text_column is None and layout.item_column is None
    if request.options.transpose and not is_wide:
        raise ValueError("transpose=True applies only to a table of counts.")
    count = _count_wide if is_wide else _count_long if layout.text_column is None else _count_texts
    found = count(table, layout, request)
    found.recipe |= layout.recipe(table, request)
    return found


class _RowDetails:
    """The cells that describe each row: its name, its label and its metadata."""

    def __init__(self, table: Table, layout: Layout, metadata: list[int]) -> None:
        self.table, self.layout, self.metadata = table, layout, metadata
        named = [at for at in (layout.row_column, layout.label_column) if at is not None]
        self.columns = [*named, *metadata]
        self.kept: list[Array] = [np.empty((0, len(self.columns)), object)]

    def parts(self, columns: list[int]) -> Iterator[Part]:
        """The cells of other columns, for a table with a line for each row."""
        for numbers, cells in self.table.parts([*columns, *self.columns]):
            self.kept.append(cells[:, len(columns) :].copy())
            yield numbers, cells[:, : len(columns)]

    def added_to(self, found: Found, request: Request) -> Found:
        cells = dict(zip(self.columns, np.vstack(self.kept).T, strict=True))
        names, layout = self.table.columns, self.layout
        if layout.row_column is not None:
            own = cells[layout.row_column].tolist()
            if not all(isinstance(cell, int) for cell in own):
                own = [trimmed(as_text(cell)) for cell in own]
            found.row_names = pd.Index(own, name=names[layout.row_column] or None)
        if layout.label_column is not None:
            merge = request.setting("merge_spellings", True)
            found.labels = as_labels(cells[layout.label_column], merge)
        if self.metadata:
            columns = {names[at]: cells[at].tolist() for at in self.metadata}
            kept_text = {} if found.metadata is None else dict(found.metadata)
            found.metadata = pd.DataFrame(columns | kept_text)
        return found


def _count_texts(table: Table, layout: Layout, request: Request) -> Found:
    assert layout.text_column is not None
    others = [at for at, name in enumerate(table.columns) if name and at not in layout.taken()]
    keeps_all = request.options.metadata_columns is None and request.entries.keeps_metadata
    details = _RowDetails(table, layout, others if keeps_all else layout.metadata)
    texts = (text for _, cells in details.parts([layout.text_column]) for text in cells[:, 0])
    return details.added_to(count_texts(texts, request), request)


def _count_long(table: Table, layout: Layout, request: Request) -> Found:
    assert layout.row_column is not None and layout.item_column is not None
    details = _RowDetails(table, layout, layout.metadata)
    rows, items, labels = NameCoder(), NameCoder(trim=False), NameCoder()
    amounts, uses = CountCoder(request.options.thousands), np.zeros(0, np.int64)
    row_labels: dict[int, Any] = {}
    gaps: dict[int, list[int]] = {}  # for each column, its first blank line and their number
    counts_column = [] if layout.count_column is None else [layout.count_column]
    for numbers, cells in table.parts([*details.columns, layout.item_column, *counts_column]):
        n_known = len(rows.numbers)
        row, item = rows.codes(cells[:, 0]), items.codes(cells[:, len(details.columns)])
        for column, codes in ((layout.row_column, row), (layout.item_column, item)):
            if len(blank := numbers[codes == BLANK]):
                gaps.setdefault(column, [blank[0], 0])[1] += len(blank)
        usable = (row != BLANK) & (item != BLANK)
        counts = amounts.codes(cells[:, -1]) if counts_column else np.ones(len(row), np.int64)
        if len(faulty := np.flatnonzero((counts == NOT_A_COUNT) | ((counts == BLANK) & usable))):
            fault = amounts.fault(cells[faulty[0], -1])
            raise table.fault(numbers[faulty[0]], fault, layout.count_column)
        request.entries.add(row[usable], item[usable], counts[usable])
        used = np.bincount(item[usable], minlength=len(items.numbers))
        uses = used + np.pad(uses, (0, len(used) - len(uses)))
        new = np.flatnonzero(row >= n_known)
        details.kept.append(
            cells[new[np.unique(row[new], return_index=True)[1]], : len(details.columns)]
        )
        if layout.label_column is not None:
            pairs = np.column_stack([row, labels.codes(cells[:, 1])])
            for at in np.sort(np.unique(pairs, axis=0, return_index=True)[1]):
                if (pairs[at] != BLANK).all():
                    earlier = row_labels.setdefault(row[at], cells[at, 1])
                    if folded(as_text(earlier)) != folded(as_text(cells[at, 1])):
                        raise table.fault(
                            numbers[at],
                            f"row {quoted(cells[at, 0])} has two labels, {quoted(earlier)} and "
                            f"{quoted(cells[at, 1])}.",
                        )
    for column, (first, number) in gaps.items():
        note(
            f"{table.name}: {quoted(table.columns[column])} is empty on "
            f"{counted(number, table.unit)}, which cannot be counted; the first is {first}."
        )
    if layout.label_column is not None:
        details.kept = [np.vstack(details.kept)]
        details.kept[0][list(row_labels), 1] = list(row_labels.values())
    merge, spellings = request.setting("merge_spellings", True), items.names()
    what = quoted(table.columns[layout.item_column])
    names, places = unify_spellings(spellings, uses, merge, what)
    shape = len(rows.numbers), len(names)
    found = Found(shape, "items", names, targets=places, recipe={"merge_spellings": merge})
    return details.added_to(found, request)


def _require_header(table: Table, layout: Layout, names: list[str]) -> None:
    """Numbers in the header may be the columns' codes, or a first row of counts."""
    has_corner = layout.row_column is not None and not table.columns[layout.row_column]
    is_numbering = names == [str(at) for at in range(len(names))] and len(names) > 3
    if table.header_is_guessed and all(map(is_numeric, names)) and not (has_corner or is_numbering):
        raise ValueError(
            f"The first line of {table.name} may name the columns or hold counts. Set header=True "
            "or header=False."
        )


def _count_wide(table: Table, layout: Layout, request: Request) -> Found:
    table.find_late_columns()
    columns = count_columns(table, layout)
    names = [table.columns[at] for at in columns]
    _require_header(table, layout, names)
    if "" in names:
        raise ValueError(f"In {table.name}, column {columns[names.index('')] + 1} has no name.")
    if len(names) > 2 and folded(names[-1]) in TOTALS and _ends_in_totals(table, columns):
        note(f"{table.name}: column {quoted(names[-1])} holds totals, and is left out.")
        del columns[-1], names[-1]
    details, amounts = (
        _RowDetails(table, layout, layout.metadata),
        CountCoder(request.options.thousands),
    )
    n_rows = n_blank = 0
    for numbers, cells in details.parts(columns):
        counts = amounts.codes(cells.ravel()).reshape(cells.shape)
        if len(faulty := np.argwhere(counts == NOT_A_COUNT)):
            row, column = faulty[0]
            raise table.fault(numbers[row], amounts.fault(cells[row, column]), columns[column])
        rows, places = np.nonzero(counts > 0)
        request.entries.add(rows + n_rows, places, counts[rows, places])
        n_rows, n_blank = n_rows + len(cells), n_blank + int((counts == BLANK).sum())
    if n_blank:
        note(f"{table.name} has {counted(n_blank, 'empty cell')}, taken as 0.")
    found = details.added_to(Found((n_rows, len(names)), "columns", as_names(names)), request)
    return found if request.options.header is not False else replace(found, feature_names=None)


def _ends_in_totals(table: Table, columns: list[int]) -> bool:
    counts = CountCoder(",").codes(table.head[:, columns].ravel()).reshape(-1, len(columns)).clip(0)
    return bool((counts[:, :-1].sum(axis=1) == counts[:, -1]).mean() > 0.9)
