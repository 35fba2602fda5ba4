"""What a table is (texts, a long table or a wide one), and which column has which role."""

import re
from functools import cache
from typing import Any

import numpy as np

from dpfm._rows.joining import IDENTIFIER, UNNAMED
from dpfm._rows.matching import folded
from dpfm._support.notes import listed, note, quoted
from dpfm._tools.read import orientation
from dpfm._tools.read.cells import as_count, is_numeric
from dpfm._tools.read.options import ROLES
from dpfm._tools.read.request import Request
from dpfm._tools.read.table import Table
from dpfm._tools.read.words import UNSPACED_RUN

_TEXT_NAMES = ("text", "texts", "body", "content", "abstract", "tokens")
_COUNT_NAMES = ("count", "counts", "n", "freq", "frequency")
_ITEM_NAMES = ("item", "word", "term", "token", "feature", "drug", "gene", "code", "product")
PROSE = 5  # a column is prose if its typical cell has this many words


def has_telling_names(columns: list[str]) -> bool:
    """Whether the names in a table of numbers suggest a long table, or a first column of ids."""
    if len(columns) <= 3 and any(folded(name) in _COUNT_NAMES + _ITEM_NAMES for name in columns):
        return True
    return bool(columns) and IDENTIFIER.fullmatch(columns[0]) is not None


def n_words(cells: list[str]) -> float:
    """The number of words in a typical cell. Without spaces, a word is about two characters."""
    sizes = []
    for cell in cells:
        start = cell[:1000]  # enough to tell prose
        n_unspaced = sum(map(len, UNSPACED_RUN.findall(start)))
        sizes.append(len(start.split()) + n_unspaced // 2)
    return float(np.median(sizes or [0]))


class Layout:
    """The roles of a table's columns, as they are stated or guessed.

    ``roles`` maps an option, such as "text_column", to a column's position, and ``metadata`` lists
    the columns that are kept uncounted. A table with neither texts nor items is wide.
    """

    def __init__(self, table: Table, request: Request) -> None:
        self.table = table
        self._request = request
        self._is_textual = cache(self._holds_text)
        self.roles: dict[str, int] = {}
        self._take_named_roles()
        self.metadata = self._named_metadata()

        if self.is_wide and not request.options.transpose and not self._guess_long():
            self._guess_texts()
        if self.is_wide and orientation.is_open(request):
            self._check_names_of_lines()
        if "item_column" in self.roles:
            self._complete_long()
        elif "count_column" in self.roles:
            raise self._unclear("count_column= needs row_column= and item_column=.")
        elif "group_column" in self.roles:
            cure = "For a table of counts, list its columns' kinds with groups=."
            raise self._unclear(f"group_column= needs row_column= and item_column=. {cure}")
        elif "row_column" not in self.roles and request.setting("row_column") is not False:
            if self.is_wide:
                self._guess_names_of_wide_rows()
            else:
                self._guess_names_of_texts()

    def _take_named_roles(self) -> None:
        """Give roles to the columns that the user named, and to the model's that are here."""
        roles = self.roles
        for role in ROLES:
            name = self._request.setting(role)
            if name is None or name is False:
                continue
            is_stated = getattr(self._request.options, role) is not None
            if is_stated or (self.table.matches(name) and self._may_inherit(role)):
                roles[role] = self.table.find(name)
        if "group_column" in roles and list(roles.values()).count(roles["group_column"]) > 1:
            raise ValueError("group_column= must be a column of its own.")
        if "item_column" in roles and roles["item_column"] == roles.get("row_column"):
            raise ValueError("row_column= and item_column= must be different columns.")

    def _may_inherit(self, role: str) -> bool:
        """Whether a role in the model's input applies to this table, given its roles so far."""
        options = self._request.options
        if role in ("text_column", "item_column"):  # the user's choice of one overrules both
            return options.text_column is None and options.item_column is None
        if role in ("count_column", "group_column"):
            return "item_column" in self.roles
        return True

    def _named_metadata(self) -> list[int]:
        """The columns without a role that the user, or else the model, keeps as metadata."""
        options = self._request.options
        if options.metadata_columns is None:
            saved = self._request.recipe.metadata_columns or ()
            names = [name for name in saved if self.table.matches(name)]
        elif isinstance(options.metadata_columns, str):
            names = [options.metadata_columns]
        else:
            names = list(options.metadata_columns)
        if options.batch_column is not None:
            names.append(options.batch_column)
        for title in options.embeddings, self._request.recipe.embedding_column:
            if isinstance(title, str) and self.table.matches(title):
                names.append(title)
        columns = dict.fromkeys(map(self.table.find, names))
        return [column for column in columns if column not in self.roles.values()]

    @property
    def is_wide(self) -> bool:
        return "text_column" not in self.roles and "item_column" not in self.roles

    def recipe(self) -> dict[str, Any]:
        """The fields of a recipe that record this layout, by the columns' names."""
        refused = {role: False for role in ROLES if self._request.setting(role) is False}
        names = {role: self.table.columns[column] for role, column in self.roles.items()}
        metadata = [self.table.columns[column] for column in self.metadata]
        return {**refused, **names, "metadata_columns": metadata}

    def free(self) -> list[int]:
        """The columns that have no use yet, except those with neither a name nor a cell."""
        taken = {*self.roles.values(), *self.metadata}
        return [
            column
            for column, name in enumerate(self.table.columns)
            if column not in taken and (name or self.table.sample(column, 1))
        ]

    def _holds_text(self, column: int) -> bool:
        """Whether a column holds text or categories, and not numbers.

        Most cells decide, so that a stray word among counts is reported with its line.
        """
        cells = self.table.sample(column, 40)
        if self.table.category(column) is not None:
            return True
        return 2 * sum(map(is_numeric, cells)) < len(cells)

    def _holds_vectors(self, column: int) -> bool:
        """Whether a column holds lists of numbers, which are written out as if they were prose."""
        cells = self.table.head[:, column]
        lists = [cell for cell in cells if isinstance(cell, list | np.ndarray) and len(cell)]
        return bool(lists) and all(is_numeric(str(cell[0])) for cell in lists)

    def _repeats(self, column: int) -> bool:
        """Whether a value comes twice in a column's first cells."""
        cells = self.table.sample(column)
        return len(set(cells)) < len(cells)

    def _is_named_as_id(self, column: int) -> bool:
        return IDENTIFIER.fullmatch(self.table.columns[column]) is not None

    def _is_row_numbers(self, column: int) -> bool:
        """Whether a column holds the row numbers that pandas and R save beside a table."""
        name = self.table.columns[column]
        if column < 2 and re.fullmatch(UNNAMED, name.lower()):
            return not self._is_textual(column) and (column == 0 or bool(name))
        if name != "X" and not self._is_named_as_id(column):
            return False
        numbers = [as_count(cell) for cell in self.table.sample(column)]
        return len(numbers) > 2 and numbers[0] in (0, 1) and set(np.diff(numbers)) == {1}

    def _unclear(self, message: str | None = None) -> ValueError:
        """An error that lists the table's columns. By default, it asks what the table holds."""
        if not message:
            message = (
                f"It is unclear what {self.table.name} holds. Set text_column= for texts; "
                "row_column= and item_column= for a long table; or row_column= and "
                "metadata_columns= for counts."
            )
            if ".txt" in self.table.name.lower():
                message += ' If each line is one text, set format="lines".'
        return ValueError(f"{message} {self.table.describe()}")

    def _named_as_counts(self) -> list[int]:
        """The free columns with a name such as "count"."""
        return [column for column in self.table.matches(*_COUNT_NAMES) if column in self.free()]

    def _guess_long(self) -> bool:
        """Whether the columns are just rows, items and counts. If so, they get those roles."""
        roles = self.roles
        counts = [roles["count_column"]] if "count_column" in roles else self._named_as_counts()
        rest = [column for column in self.free() if column not in counts]
        n_needed = 1 if "row_column" in roles else 2
        while len(rest) > n_needed and self._is_row_numbers(rest[0]):
            del rest[0]
        names = self.table.columns
        items = [column for column in rest if folded(names[column]).rstrip("s") in _ITEM_NAMES]
        if len(counts) != 1 or len(rest) != n_needed or len(items) != 1:
            return False
        roles["item_column"] = items[0]
        rest.remove(items[0])
        if rest:
            roles["row_column"] = rest[0]
        if self._request.options.count_column is not False:
            roles["count_column"] = counts[0]
        return True

    def _complete_long(self) -> None:
        """Require a long table's column of rows, and look for its counts if none are named."""
        table = self.table
        if "row_column" not in self.roles:
            raise self._unclear("A long table needs row_column= too.")
        expected = self._request.setting("count_column")
        if "count_column" in self.roles or expected is False:
            return
        cure = "To count each line once, set count_column=False."
        counts = self._named_as_counts()
        if counts:
            self.roles["count_column"] = counts[0]
            note(f"{table.name}: the counts are in {quoted(table.columns[counts[0]])}. {cure}")
        elif expected:
            raise self._unclear(f"{table.name} has no column {quoted(expected)} of counts. {cure}")

    def _guess_texts(self) -> None:
        """Give a column of texts its role, if there is one. A doubtful case is refused."""
        table = self.table
        free = self.free()
        textual = [column for column in free if self._is_textual(column)]
        textual = [column for column in textual if not self._holds_vectors(column)]
        lengths = {column: n_words(table.sample(column)) for column in textual}
        named = [column for column in textual if folded(table.columns[column]) in _TEXT_NAMES]
        prose = [column for column in textual if lengths[column] >= PROSE]
        numeric = [
            column for column in free if column not in lengths and not self._is_named_as_id(column)
        ]
        lacks_row_names = "row_column" not in self.roles
        most_numeric_beside_texts = 2 if lacks_row_names else 1
        other_prose = [column for column in prose if not self._is_named_as_id(column)]

        if len(named) == 1 and (named[0] in prose or not other_prose):
            self.roles["text_column"] = named[0]
        elif named or len(prose) > 1:
            raise self._unclear()
        elif prose and len(numeric) <= most_numeric_beside_texts:
            name = table.columns[prose[0]]
            starts_with_number = is_numeric(table.columns[0]) and table.columns[0] != "0"
            self.require_header(may_be_data=n_words([name]) >= PROSE - 1 or starts_with_number)
            self.roles["text_column"] = prose[0]
            note(f"{table.name}: the texts are in {quoted(name)}. If wrong, set text_column=.")
        elif lacks_row_names:
            if prose and (lengths[prose[0]] >= 2 * PROSE or numeric[0] < prose[0]):
                raise self._unclear()  # prose names the rows only if it is short and comes first
            if len(numeric) == 1 and max(lengths.values(), default=0) >= 2:
                raise self._unclear()  # these may be short texts with a rating

    def require_header(self, may_be_data: bool) -> None:
        """Refuse a first line that may be data, unless it is known to be the header."""
        if may_be_data and self.table.header_is_guessed:
            cure = "Set header=True or header=False"
            raise ValueError(f"The first line of {self.table.name} may be names or data. {cure}.")

    def _guess_names_of_texts(self) -> None:
        """Name the texts by the first column of ids without repeats, if there is one."""
        for column in self.free():
            if self._is_named_as_id(column) and not self._repeats(column):
                self.roles["row_column"] = column
                return

    def _check_names_of_lines(self) -> None:
        """Ask which way round a table of counts is, if its first columns seem to name features."""
        table, free = self.table, self.free()
        if not free or self._is_textual(free[-1]):
            return  # it may be no table of counts at all
        for column in free[:2]:
            if self._is_textual(column) or (column == free[0] and not self._repeats(column)):
                title, names = table.columns[column], table.sample(column)
                # Genes' symbols may repeat, but far less than the names in a long table do.
                if len(set(names)) > len(names) / 2:
                    orientation.require_rows_by_names(table.name, title, names, table.columns)

    def _guess_names_of_wide_rows(self) -> None:
        """Name a wide table's rows by its one column of ids or text. A doubtful case is refused."""
        table = self.table
        free = self.free()
        ids = [column for column in free if self._is_named_as_id(column)]
        if len(ids) > 1 and self._is_row_numbers(ids[0]):
            free.remove(ids.pop(0))
        candidates = sorted({*ids, *filter(self._is_textual, free)})
        if not candidates and table.has_index and 0 in free:
            candidates = [0]
        if len(ids) == 1 and len(free) > 2 * len(candidates):
            candidates = ids  # a few columns of text among many of counts are metadata
        if len(candidates) > 1 or len(candidates) == len(free):
            raise self._unclear()
        if not candidates:
            self._require_counts(free)
            return

        chosen = candidates[0]
        if self._repeats(chosen):
            raise self._unclear()
        self.roles["row_column"] = chosen
        if self._is_row_numbers(chosen) and not table.columns[chosen].lower().endswith("id"):
            free.remove(chosen)
            # The next column may hold the real ids. Beside row numbers, only enough rows, a
            # telling name or large values raise that doubt.
            names = [table.columns[column] for column in free]
            least = min(map(as_count, table.sample(free[0])), default=0)
            if len(table.head) >= 10 or has_telling_names(names) or least >= 100:
                self._require_counts(free)

    def _require_counts(self, free: list[int]) -> None:
        """Refuse a table of numbers whose first column may hold the rows' ids, and not counts."""
        table = self.table
        first = free[0]
        if self._is_textual(first):
            return
        # A long table's last column, which holds its counts, has hardly any zeros.
        n_nonzero = sum(bool(cell.strip("0. ")) for cell in table.sample(free[-1]))
        n_zeros = len(table.head) - n_nonzero
        if len(free) in (2, 3) and self._repeats(first) and n_zeros < len(table.head) / 20:
            cure = "Set row_column= and item_column=, or row_column=False"
            raise self._unclear(f"{table.name} may be a long table or one of counts. {cure}.")
        if len(table.sample(first)) > 2 and not self._repeats(first):
            name = quoted(table.columns[first])
            cure = f"Set row_column={name} or row_column=False"
            raise ValueError(f"In {table.name}, {name} may name the rows or hold counts. {cure}.")

    def count_columns(self) -> list[int]:
        """A wide table's columns of counts. Those of text join the metadata."""
        table = self.table
        numberings = [column for column in self.free() if self._is_row_numbers(column)]
        if self._request.setting("row_column") is False:  # then "id" is a word's column
            numberings = [column for column in numberings if not table.columns[column].isalpha()]
        free = [column for column in self.free() if column not in numberings]
        textual = [column for column in free if self._is_textual(column)]
        if len(textual) == len(free):
            raise self._unclear()
        if textual and ("row_column" not in self.roles or self._repeats(self.roles["row_column"])):
            raise self._unclear()
        left_out = [
            table.columns[column] for column in numberings + textual if table.columns[column]
        ]
        if left_out:
            note(f"{table.name}: text and row numbers ({listed(left_out)}) are not counted.")
        self.metadata += textual
        return [column for column in free if column not in textual]
