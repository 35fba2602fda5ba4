"""Counting a table, by its layout."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._data.column_types import is_missing
from dpfm._data.matching import as_text, folded, group_key
from dpfm._read.cells import (
    BLANK,
    FAULTS,
    as_count,
    as_labels,
    as_name,
    is_numeric,
    numbering,
    unify_spellings,
)
from dpfm._read.entries import SpilledEntries
from dpfm._read.grid import TOTALS
from dpfm._read.layout import PROSE, Layout, n_words
from dpfm._read.request import ReadResult, Request
from dpfm._read.table import Cells, Table
from dpfm._read.texts import count_texts
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, note, quoted


class _ItemKinds:
    """The columns of a long table whose items have kinds. One name in two kinds is two columns."""

    def __init__(self) -> None:
        self._kinds, self.number = numbering(as_name)
        self.pairs: dict[int, int] = {}  # keyed by kind << 32 | item, in order of appearance

    def pair(self, kinds: Array, items: Array) -> Array:
        """Each line's place among the pairs."""
        codes, keys = pd.factorize(kinds.astype(np.int64) << 32 | items)
        places = [self.pairs.setdefault(key, len(self.pairs)) for key in keys.tolist()]
        return np.array(places, np.int64)[codes]

    def columns(
        self, items: Array, uses: Array, merge: bool, what: str
    ) -> tuple[Array, Array, Array]:
        """Names and kinds, sorted kind by kind; and each pair's place among them."""
        kind, item = np.divmod(np.array(list(self.pairs), np.int64), 1 << 32)
        spellings, kind_uses = as_names(self._kinds), np.bincount(kind, uses, len(self._kinds))
        kinds, codes = unify_spellings(spellings, kind_uses, merge, "the kinds")
        names, places = unify_spellings(items, np.bincount(item, uses, len(items)), merge, what)
        keys, targets = np.unique(codes[kind] << 32 | places[item], return_inverse=True)
        return names[keys % (1 << 32)], kinds[keys >> 32], targets


class TableCounter:
    def __init__(self, table: Table, request: Request) -> None:
        self.table, self.request, self.layout = table, request, Layout(table, request)
        self.roles, self._merge = self.layout.roles, request.setting("merge_spellings", True)
        self._as_count = cache(partial(as_count, thousands=request.options.thousands))
        self._details: list[Array] = []  # each row's name, label and metadata
        self._others: list[int] = []  # metadata that were not asked for

    def count(self) -> ReadResult:
        table, roles = self.table, self.roles
        if self.request.options.transpose and not self.layout.is_wide:
            raise ValueError("transpose=True applies only to a table of counts.")
        other = self._texts if "text_column" in roles else self._long
        found = self._wide() if self.layout.is_wide else other()
        found.recipe |= self.layout.recipe()
        details = np.vstack([np.empty((0, len(self._described())), object), *self._details])
        cells = dict(zip(self._described(), details.T, strict=True))
        if (at := roles.get("row_column")) is not None:
            is_numbered = all(isinstance(cell, int) for cell in cells[at])
            names = cells[at].tolist() if is_numbered else list(map(as_name, cells[at]))
            found.row_names = pd.Index(names, name=table.columns[at] or None)
        kept = self.layout.metadata + self._others
        if (at := roles.get("label_column")) is not None:
            found.labels = as_labels(cells[at], self._merge)
            if table.category(at):  # only the metadata can keep its order
                kept.append(at)
        if kept:
            starts = {} if found.metadata is None else dict(found.metadata)
            found.metadata = table.frame(kept, [cells[at] for at in kept]).assign(**starts)
        return found

    def _described(self) -> list[int]:
        named = [self.roles[role] for role in ("row_column", "label_column") if role in self.roles]
        return named + self.layout.metadata + self._others

    def _rows(self, columns: list[int]) -> Iterator[Cells]:
        """The cells of these columns, for a table with a line for each row."""
        for cells in self.table.parts(columns + self._described()):
            self._details.append(cells.take(columns=slice(len(columns), None)).objects())
            yield cells.take(columns=slice(len(columns)))

    def _counts(self, cells: Cells, columns: list[int], may_be_blank: Any = True) -> Array:
        counts = cells.coded(self._as_count, slice(None))
        for row, at in np.argwhere(counts < np.where(may_be_blank, BLANK, 0))[:1]:
            fault = f"{quoted(as_text(cells.objects()[row, at]))} {FAULTS[counts[row, at]]}."
            raise self.table.fault(cells.lines[row], fault, columns[at])
        return counts

    def _texts(self) -> ReadResult:
        table, is_streamed = self.table, isinstance(self.request.entries, SpilledEntries)
        if self.request.options.metadata_columns is None:
            self._others = [at for at in self.layout.free() if table.columns[at]]
        if is_streamed:  # metadata are held in memory, where more prose may not fit
            self._others = [at for at in self._others if n_words(table.sample(at)) < 4 * PROSE]
        table.keeps_blank_rows = "row_column" not in self.roles
        texts = (
            own for part in self._rows([self.roles["text_column"]]) for own in part.objects().flat
        )
        return count_texts((None if is_missing(own) else own for own in texts), self.request)

    def _long(self) -> ReadResult:
        table, roles, described = self.table, self.roles, self._described()
        rows, number_row = numbering(as_name)
        items, number_item = numbering(lambda cell: as_name(cell) and as_text(cell))
        amounts = [roles["count_column"]] if "count_column" in roles else []
        kinds = _ItemKinds() if "group_column" in roles else None
        beside = [roles["group_column"]] if kinds else []
        uses, labels = np.zeros(0, np.int64), dict[int, Any]()
        gaps, first_gaps = Counter[str](), dict[str, int]()
        for cells in table.parts([*described, roles["item_column"], *beside, *amounts]):
            n_known = len(rows)
            row, item = cells.coded(number_row, 0), cells.coded(number_item, len(described))
            for role, codes in (("row_column", row), ("item_column", item)):
                if len(blank := cells.lines[codes == BLANK]):
                    gaps[role] += len(blank)
                    first_gaps.setdefault(role, blank[0])
            usable, counts = (row != BLANK) & (item != BLANK), np.ones((len(row), 1))
            if kinds:
                kind = cells.coded(kinds.number, len(described) + 1)
                for line in cells.lines[usable & (kind == BLANK)][:1]:
                    raise table.fault(line, "the item has no kind.", beside[0])
                item[usable] = kinds.pair(kind[usable], item[usable])
            if amounts:
                counts = self._counts(cells.take(columns=[-1]), amounts, ~usable[:, None])
            self.request.entries.add(row[usable], item[usable], counts[usable, 0])
            used = np.bincount(item[usable], minlength=len(kinds.pairs if kinds else items))
            uses = used + np.pad(uses, (0, len(used) - len(uses)))
            is_new = row > np.maximum.accumulate(np.append(n_known - 1, row))[:-1]
            self._details.append(cells.take(is_new, slice(len(described))).objects())
            if "label_column" in roles:
                self._take_labels(cells, row, labels)
        for role, size in gaps.items():
            where = f"{counted(size, table.unit)} (first {first_gaps[role]}), left uncounted"
            note(f"{table.name}: {quoted(table.columns[roles[role]])} is empty on {where}.")
        if labels:  # a row's first line may lack its label
            self._details = [np.vstack(self._details)]
            self._details[0][list(labels), 1] = list(labels.values())
        what = quoted(table.columns[roles["item_column"]])
        if kinds:
            names, groups, places = kinds.columns(as_names(items), uses, self._merge, what)
        else:
            names, places = unify_spellings(as_names(items), uses, self._merge, what)
        found = ReadResult((len(rows), len(names)), "items", names, targets=places)
        found.recipe = {"merge_spellings": self._merge}
        found.feature_groups = groups if kinds else None
        return found

    def _take_labels(self, cells: Cells, rows: Array, labels: dict[int, Any]) -> None:
        def key(cell: Any) -> str:
            return "" if is_missing(cell) else group_key(as_text(cell))

        keys = cells.coded(numbering(key)[1], 1)
        is_first = ~pd.DataFrame({"row": rows, "key": keys}).duplicated().to_numpy()
        own = cells.take(chosen := is_first & (rows != BLANK) & (keys != BLANK), slice(2))
        for line, row, (name, label) in zip(own.lines, rows[chosen], own.objects(), strict=True):
            if key(earlier := labels.setdefault(row, label)) != key(label):
                both = f"{quoted(earlier)} and {quoted(label)}"
                raise self.table.fault(line, f"row {quoted(name)} has two labels, {both}.")

    def _wide(self) -> ReadResult:
        table, options = self.table, self.request.options
        table.find_late_columns()
        columns = self.layout.count_columns()
        names = [table.columns[at] for at in columns]
        # Numbers in the header may be the columns' codes, or a first row of counts.
        has_corner = "row_column" in self.roles and not table.columns[self.roles["row_column"]]
        is_numbering = names == [str(at) for at in range(len(names))] and len(names) > 3
        self.layout.require_header(all(map(is_numeric, names)) and not (has_corner or is_numbering))
        if "" in names:
            raise ValueError(f"In {table.name}, column {columns[names.index('')] + 1} has no name.")
        has_totals = len(names) > 2 and folded(names[-1]) in TOTALS and options.totals is not False
        if has_totals and options.totals is None:
            head = np.vectorize(self._as_count)(table.head[:, columns]).clip(0)
            has_totals = head.any() and (head[:, :-1].sum(axis=1) == head[:, -1]).mean() > 0.9
        if has_totals:
            note(f"{table.name}: column {quoted(names.pop())} holds totals, and is left out.")
        n_rows = n_blank = 0
        for cells in self._rows(columns):
            counts, totals = np.hsplit(self._counts(cells, columns), [len(names)])
            is_off = (totals != counts.clip(0).sum(axis=1, keepdims=True)) & (totals != BLANK)
            if is_off.any() and options.totals is None:
                fault = "this is not the row's sum. Set totals=True or totals=False."
                raise table.fault(cells.lines[is_off.argmax()], fault, columns[-1])
            rows, places = np.nonzero(counts > 0)
            self.request.entries.add(rows + n_rows, places, counts[rows, places])
            n_rows, n_blank = n_rows + len(counts), n_blank + int((counts == BLANK).sum())
        if n_blank:
            note(f"{table.name} has {counted(n_blank, 'empty cell')}, taken as 0.")
        shape = n_rows, len(names)
        return ReadResult(shape, "columns", None if options.header is False else as_names(names))
