"""What a table is (texts, a long table or a wide one), and which column plays which part."""

import re
from functools import cache
from typing import Any

import numpy as np

from dpfm._data.joining import UNNAMED
from dpfm._data.matching import folded
from dpfm._read.cells import as_count, is_numeric
from dpfm._read.options import LAYOUT
from dpfm._read.request import Request
from dpfm._read.table import Table
from dpfm._read.words import UNSPACED_RUN
from dpfm._utils.notes import listed, note, quoted

_TEXT_NAMES = ("text", "texts", "body", "content", "abstract", "tokens")
_COUNT_NAMES = ("count", "counts", "n", "freq", "frequency")
_ITEM_NAMES = ("item", "word", "term", "token", "feature", "drug", "gene", "code", "product")
_IDENTIFIER = re.compile(rf"(?i:{UNNAMED}|id|index|row|level_0|.*[ _.-]id)|.*[a-z](Id|ID)")
PROSE = 5  # words in a typical cell


def has_telling_names(columns: list[str]) -> bool:
    """Whether a table of numbers may still be a long one, or have a column of identifiers."""
    is_long = len(columns) <= 3 and any(folded(c) in _COUNT_NAMES + _ITEM_NAMES for c in columns)
    return is_long or any(map(_IDENTIFIER.fullmatch, columns[:1]))


def n_words(cells: list[str]) -> float:
    """The words in a typical cell. Without spaces, a word is about two characters."""
    cells = [cell[:1000] for cell in cells]  # enough to tell prose
    unspaced = (sum(map(len, UNSPACED_RUN.findall(cell))) // 2 for cell in cells)
    sizes = [len(cell.split()) + more for cell, more in zip(cells, unspaced, strict=True)]
    return float(np.median(sizes or [0]))


class Layout:
    """``roles`` has a column's position by its option. Without texts or items, a table is wide."""

    def __init__(self, table: Table, request: Request) -> None:
        self.table, self._request, options = table, request, request.options
        is_stated = options.text_column is not None or options.item_column is not None
        self.roles: dict[str, int] = {}
        self._is_textual = cache(self._holds_text)
        for role in LAYOUT:  # the user's columns, and those of the model's that this table has
            name, is_given = request.setting(role), getattr(options, role) is not None
            is_overruled = is_stated and role in ("text_column", "item_column")
            is_idle = role in ("count_column", "group_column") and "item_column" not in self.roles
            if name is None or name is False:
                continue
            if is_given or (table.matches(name) and not is_overruled and not is_idle):
                self.roles[role] = table.find(name)
        if list(self.roles.values()).count(self.roles.get("group_column", -1)) > 1:
            raise ValueError("group_column= must be a column of its own.")
        if self.roles.get("item_column", -1) == self.roles.get("row_column"):
            raise ValueError("row_column= and item_column= must be different columns.")
        if (extra := options.metadata_columns) is None:
            extra = [name for name in request.recipe.metadata_columns or () if table.matches(name)]
        extra = [extra] if isinstance(extra, str) else [*extra]
        extra += [] if options.batch_column is None else [options.batch_column]
        found = dict.fromkeys(map(table.find, extra))
        self.metadata = [at for at in found if at not in self.roles.values()]
        if self.is_wide and not options.transpose and not self._guess_long():
            self._guess_texts()
        if "item_column" in self.roles:
            self._complete_long()
        elif "count_column" in self.roles:
            raise self._unclear("count_column= needs row_column= and item_column=.")
        elif "group_column" in self.roles:
            cure = "For a table of counts, list its columns' kinds with groups=."
            raise self._unclear(f"group_column= needs row_column= and item_column=. {cure}")
        elif "row_column" not in self.roles and request.setting("row_column") is not False:
            self._guess_row_names()

    @property
    def is_wide(self) -> bool:
        return "text_column" not in self.roles and "item_column" not in self.roles

    def recipe(self) -> dict[str, Any]:
        refused = {role: False for role in LAYOUT if self._request.setting(role) is False}
        names = {role: self.table.columns[at] for role, at in self.roles.items()}
        metadata = [self.table.columns[at] for at in self.metadata]
        return {**refused, **names, "metadata_columns": metadata}

    def free(self) -> list[int]:
        """Columns without a part yet, but for those with neither a name nor a cell."""
        taken, names = {*self.roles.values(), *self.metadata}, enumerate(self.table.columns)
        return [at for at, name in names if at not in taken and (name or self.table.sample(at, 1))]

    def _holds_text(self, column: int) -> bool:
        """Most cells decide, so that a stray word among counts is reported with its line."""
        cells, is_category = self.table.sample(column, 40), self.table.category(column) is not None
        return is_category or 2 * sum(map(is_numeric, cells)) < len(cells)

    def _repeats(self, column: int) -> bool:
        return len(set(cells := self.table.sample(column))) < len(cells)

    def _is_index(self, column: int) -> bool:
        """Whether it holds the row numbers that pandas and R save beside a table."""
        name = self.table.columns[column]
        if column < 2 and re.fullmatch(UNNAMED, name.lower()):
            return not self._is_textual(column) and (column == 0 or bool(name))
        if name != "X" and not _IDENTIFIER.fullmatch(name):
            return False
        numbers = [as_count(cell) for cell in self.table.sample(column)]
        return len(numbers) > 2 and numbers[0] in (0, 1) and set(np.diff(numbers)) == {1}

    def _unclear(self, message: str | None = None) -> ValueError:
        message = message or (
            f"It is unclear what {self.table.name} holds. Set text_column= for texts; row_column= "
            "and item_column= for a long table; or row_column= and metadata_columns= for counts."
        ) + ' If each line is one text, set format="lines".' * (".txt" in self.table.name.lower())
        return ValueError(f"{message} {self.table.describe()}")

    def _guess_long(self) -> bool:
        """Whether the columns are just rows, items and counts. If so, they get those roles."""
        roles, free, n_needed = self.roles, self.free(), 2 - ("row_column" in self.roles)
        counts = [at for at in self.table.matches(*_COUNT_NAMES) if at in free]
        counts = [roles["count_column"]] if "count_column" in roles else counts
        rest = [at for at in free if at not in counts]
        while len(rest) > n_needed and self._is_index(rest[0]):
            del rest[0]
        items = [at for at in rest if folded(self.table.columns[at]).rstrip("s") in _ITEM_NAMES]
        if len(counts) != 1 or len(rest) != n_needed or len(items) != 1:
            return False
        roles["item_column"] = rest.pop(rest.index(items[0]))
        if rest:
            roles["row_column"] = rest[0]
        if self._request.options.count_column is not False:
            roles["count_column"] = counts[0]
        return True

    def _complete_long(self) -> None:
        table, saved = self.table, self._request.setting("count_column")
        if "row_column" not in self.roles:
            raise self._unclear("A long table needs row_column= too.")
        if "count_column" in self.roles or saved is False:
            return
        cure = "To count each line once, set count_column=False."
        if counts := [at for at in table.matches(*_COUNT_NAMES) if at in self.free()]:
            self.roles["count_column"] = counts[0]
            note(f"{table.name}: the counts are in {quoted(table.columns[counts[0]])}. {cure}")
        elif saved:
            raise self._unclear(f"{table.name} has no column {quoted(saved)} of counts. {cure}")

    def _guess_texts(self) -> None:
        table, free = self.table, self.free()
        words = {at: n_words(table.sample(at)) for at in free if self._is_textual(at)}
        named = [at for at in words if folded(table.columns[at]) in _TEXT_NAMES]
        prose = [at for at in words if words[at] >= PROSE]
        numbers = [at for at in free if at not in words]
        numbers = [at for at in numbers if not _IDENTIFIER.fullmatch(table.columns[at])]
        may_be_names = "row_column" not in self.roles
        if len(named) == 1 and set(prose) <= set(named):
            self.roles["text_column"] = named[0]
        elif named or len(prose) > 1:
            raise self._unclear()
        elif prose and len(numbers) <= 1 + may_be_names:
            name = table.columns[prose[0]]
            has_numbers = any(is_numeric(own) and own != "0" for own in table.columns[:1])
            self.require_header(n_words([name]) >= PROSE - 1 or has_numbers)
            self.roles["text_column"] = prose[0]
            note(f"{table.name}: the texts are in {quoted(name)}. If wrong, set text_column=.")
        elif prose and may_be_names and (words[prose[0]] >= 2 * PROSE or numbers[0] < prose[0]):
            raise self._unclear()  # prose names the rows only if it is short and comes first
        elif may_be_names and len(numbers) == 1 and max(words.values(), default=0) >= 2:
            raise self._unclear()  # short texts with a rating

    def require_header(self, may_be_data: bool) -> None:
        if may_be_data and self.table.header_is_guessed:
            cure = "Set header=True or header=False"
            raise ValueError(f"The first line of {self.table.name} may be names or data. {cure}.")

    def _guess_row_names(self) -> None:
        free = self.free()
        identifiers = [at for at in free if _IDENTIFIER.fullmatch(self.table.columns[at])]
        if not self.is_wide:
            if distinct := [at for at in identifiers if not self._repeats(at)]:
                self.roles["row_column"] = distinct[0]
            return
        if len(identifiers) > 1 and self._is_index(identifiers[0]):
            free.remove(identifiers.pop(0))
        named = sorted({*identifiers, *filter(self._is_textual, free)})
        named = [0] if not named and self.table.has_index and 0 in free else named
        named = identifiers if len(identifiers) == 1 and len(free) > 2 * len(named) else named
        if len(named) > 1 or (named and self._repeats(named[0])) or len(free) == len(named):
            raise self._unclear()
        if not named:
            return self._require_counts(free)
        self.roles["row_column"] = named[0]
        if self._is_index(named[0]) and not self.table.columns[named[0]].lower().endswith("id"):
            free.remove(named[0])
            # Beside row numbers, only more rows or a telling name make other numbers doubtful.
            names = [self.table.columns[at] for at in free]
            least = min(map(as_count, self.table.sample(free[0])), default=0)
            if len(self.table.head) >= 10 or has_telling_names(names) or least >= 100:
                self._require_counts(free)

    def _require_counts(self, free: list[int]) -> None:
        """Refuse a table of numbers whose first column may hold the rows' ids, and not counts."""
        table, first, last = self.table, self.table.sample(free[0]), self.table.sample(free[-1])
        if self._is_textual(free[0]):
            return
        n_zeros = len(table.head) - sum(bool(cell.strip("0. ")) for cell in last)
        if len(free) in (2, 3) and self._repeats(free[0]) and n_zeros < len(table.head) / 20:
            cure = "Set row_column= and item_column=, or row_column=False"
            raise self._unclear(f"{table.name} may be a long table or one of counts. {cure}.")
        if len(first) > 2 and not self._repeats(free[0]):
            name = quoted(table.columns[free[0]])
            cure = f"Set row_column={name} or row_column=False"
            raise ValueError(f"In {table.name}, {name} may name the rows or hold counts. {cure}.")

    def count_columns(self) -> list[int]:
        """A wide table's columns of counts. Those of text join the metadata."""
        table, names = self.table, self.roles.get("row_column")
        is_refused = self._request.setting("row_column") is False  # then "id" is a word's column
        indices = [at for at in self.free() if self._is_index(at)]
        indices = [at for at in indices if not (is_refused and table.columns[at].isalpha())]
        free = [at for at in self.free() if at not in indices]
        textual = [at for at in free if self._is_textual(at)]
        if len(textual) == len(free) or (textual and (names is None or self._repeats(names))):
            raise self._unclear()
        if left_out := [table.columns[at] for at in indices + textual if table.columns[at]]:
            note(f"{table.name}: text and row numbers ({listed(left_out)}) are not counted.")
        self.metadata += textual
        return [at for at in free if at not in textual]
