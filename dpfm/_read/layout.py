"""What a table is (texts, a long table or a wide one), and which column plays which part."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dpfm._data.matching import folded
from dpfm._read.cells import as_text, is_blank, is_numeric
from dpfm._read.found import Request
from dpfm._read.options import LAYOUT
from dpfm._read.table import Table
from dpfm._utils.notes import listed, note, quoted

_TEXT_NAMES = ("text", "texts", "body", "content", "abstract", "tokens")
_COUNT_NAMES = ("count", "counts", "n", "freq", "frequency")
_ITEM_NAMES = ("item", "word", "term", "token", "feature", "drug", "gene", "code", "product")
_IDENTIFIER = re.compile(r"(?i:|id|index|row|unnamed: 0|.*[ _.-]id)|.*[a-z](Id|ID)")
_PROSE = 5  # words in a typical cell


@dataclass
class Layout:
    """Positions of columns. With neither texts nor items, the table is wide."""

    text_column: int | None = None
    row_column: int | None = None
    item_column: int | None = None
    count_column: int | None = None
    label_column: int | None = None
    metadata: list[int] = field(default_factory=list)

    def taken(self) -> list[int]:
        return [at for name in LAYOUT if (at := getattr(self, name)) is not None] + self.metadata

    def recipe(self, table: Table, request: Request) -> dict[str, Any]:
        names: dict[str, Any] = {
            name: table.columns[at] for name in LAYOUT if (at := getattr(self, name)) is not None
        }
        refused = {name: False for name in LAYOUT if request.setting(name) is False}
        return refused | names | {"metadata_columns": [table.columns[at] for at in self.metadata]}


def wanted_names(request: Request) -> list[str]:
    """Names that the header must hold, which tell it from a title."""
    given = [getattr(request.options, name) for name in LAYOUT]
    saved = [request.recipe.text_column, request.recipe.item_column]
    for names in (given, saved):
        if found := [str(name) for name in names if name is not None and name is not False]:
            return found
    return []


def choose_layout(table: Table, request: Request) -> Layout:
    layout = _named_layout(table, request)
    if layout.text_column is None and layout.item_column is None and not request.options.transpose:
        _guess_long(table, layout, request) or _guess_texts(table, layout)
    if layout.item_column is not None:
        _complete_long(table, layout, request)
    elif layout.count_column is not None:
        raise ValueError(f"count_column= needs row_column= and item_column=. {table.describe()}")
    elif layout.row_column is None and request.setting("row_column") is not False:
        layout.row_column = _guess_row_names(table, layout)
    return layout


def _named_layout(table: Table, request: Request) -> Layout:
    """The user's columns, and those of the model's that this table has."""
    options, layout = request.options, Layout()
    is_stated = options.text_column is not None or options.item_column is not None
    overruled = ("text_column", "item_column") if is_stated else ()
    for name in LAYOUT:
        given, saved = getattr(options, name), getattr(request.recipe, name)
        if given is not None and given is not False:
            setattr(layout, name, table.find(given))
        elif (
            given is None
            and saved not in (None, False)
            and name not in overruled
            and table.matches(saved)
        ):
            setattr(layout, name, table.find(saved))
    if layout.item_column is None and options.count_column is None:
        layout.count_column = None
    extra = options.metadata_columns
    if extra is None:
        extra = [name for name in request.recipe.metadata_columns or () if table.matches(name)]
    found = [table.find(name) for name in ([extra] if isinstance(extra, str) else extra)]
    layout.metadata = [at for at in found if at not in layout.taken()]
    if layout.item_column is not None and layout.item_column == layout.row_column:
        raise ValueError("row_column= and item_column= must be different columns.")
    return layout


def _cells(table: Table, column: int) -> list[Any]:
    return [cell for cell in table.head[:, column] if not is_blank(cell)]


def _free(table: Table, layout: Layout) -> list[int]:
    """Columns without a part yet, but for those with neither a name nor a cell."""
    taken = set(layout.taken())
    return [
        at
        for at, name in enumerate(table.columns)
        if at not in taken and (name or _cells(table, at))
    ]


def _is_textual(table: Table, column: int) -> bool:
    """By most cells, so that a stray word among counts is reported with its line."""
    cells = _cells(table, column)[:40]
    return 2 * sum(map(is_numeric, cells)) < len(cells)


def _repeats(table: Table, column: int) -> bool:
    cells = [as_text(cell) for cell in _cells(table, column)]
    return len(set(cells)) < len(cells)


def _guess_long(table: Table, layout: Layout, request: Request) -> bool:
    """Rows, items and a column that is called a count."""
    free = _free(table, layout)
    counts = [at for at in free if folded(table.columns[at]) in _COUNT_NAMES]
    counts = counts if layout.count_column is None else [layout.count_column]
    rest = [at for at in free if at not in counts]
    if len(counts) != 1 or len(rest) != 1 + (layout.row_column is None):
        return False
    items = [at for at in rest if folded(table.columns[at]).removesuffix("s") in _ITEM_NAMES]
    if len(items) != 1:
        return False
    layout.item_column = items[0]
    if layout.row_column is None:
        layout.row_column = next(at for at in rest if at != items[0])
    if request.options.count_column is not False:
        layout.count_column = counts[0]
    return True


def _guess_texts(table: Table, layout: Layout) -> bool:
    textual = [at for at in _free(table, layout) if _is_textual(table, at)]
    named = [at for at in textual if folded(table.columns[at]) in _TEXT_NAMES]
    prose = [
        at
        for at in textual
        if np.median([len(as_text(cell).split()) for cell in _cells(table, at)]) >= _PROSE
    ]
    if len(named) == 1 and set(prose) <= set(named):
        layout.text_column = named[0]
    elif len(prose) == 1 and not named and len(_free(table, layout)) - len(textual) <= 1:
        name = table.columns[prose[0]]
        if table.header_is_guessed and len(name.split()) >= _PROSE - 1:
            raise ValueError(
                f"{table.name} may start with a text. Set header=False or header=True."
            )
        layout.text_column = prose[0]
        note(f"{table.name}: the texts are taken from {quoted(name)}. If wrong, set text_column=.")
    elif named or len(prose) > 1:
        raise unclear(table)
    return layout.text_column is not None


def _complete_long(table: Table, layout: Layout, request: Request) -> None:
    if layout.row_column is None:
        raise ValueError(f"A long table needs row_column= too. {table.describe()}")
    if layout.count_column is not None or request.setting("count_column") is False:
        return
    if counts := [at for at in table.matches(*_COUNT_NAMES) if at not in layout.taken()]:
        layout.count_column = counts[0]
        note(
            f"{table.name}: the counts are taken from {quoted(table.columns[counts[0]])}. To count "
            "each line once, set count_column=False."
        )
    elif saved := request.recipe.count_column:
        raise ValueError(
            f"{table.name} has no column {quoted(saved)}, which the model was fitted with. Set "
            f"count_column=, or count_column=False to count each line once. {table.describe()}"
        )


def _guess_row_names(table: Table, layout: Layout) -> int | None:
    free = _free(table, layout)
    identifiers = [at for at in free if _IDENTIFIER.fullmatch(table.columns[at])]
    if layout.text_column is not None:
        return next((at for at in identifiers if not _repeats(table, at)), None)
    named = sorted({*identifiers, *(at for at in free if _is_textual(table, at))})
    if len(identifiers) == 1 and len(free) > 2 * len(named):
        named = identifiers
    if len(named) > 1 or (named and _repeats(table, named[0])) or not free:
        raise unclear(table)
    if named:
        return named[0]
    # Rows, items and perhaps counts, all of them numbers, would pass for a narrow table of counts.
    zeros = [cell for cell in table.head[:, free[-1]] if not as_text(cell).strip("0. ")]
    if len(free) in (2, 3) and _repeats(table, free[0]) and len(zeros) < len(table.head) / 20:
        raise ValueError(
            f"{table.name} may be a long table or one of counts. Set row_column= and "
            f"item_column=, or row_column=False. {table.describe()}"
        )
    if len(table.head) > 2 and len(_cells(table, free[0])) > 2 and not _repeats(table, free[0]):
        name = quoted(table.columns[free[0]])
        raise ValueError(
            f"In {table.name}, column {name} may name the rows or hold counts. Set "
            f"row_column={name} or row_column=False."
        )
    return None


def has_telling_names(columns: list[str]) -> bool:
    """Whether a table of numbers may still be a long one, or have a column of identifiers."""
    is_long = len(columns) <= 3 and any(folded(c) in _COUNT_NAMES + _ITEM_NAMES for c in columns)
    return is_long or any(map(_IDENTIFIER.fullmatch, columns[:1]))


def unclear(table: Table) -> ValueError:
    lines = ' If each line is one text, set format="lines".' * (".txt" in table.name.lower())
    return ValueError(
        f"It is unclear what {table.name} holds. Set text_column= for texts; row_column= and "
        "item_column= for a long table; or row_column= and metadata_columns= for a table of "
        f"counts.{lines} {table.describe()}"
    )


def count_columns(table: Table, layout: Layout) -> list[int]:
    """A wide table's columns of counts. Those of text join the layout's metadata."""
    free = _free(table, layout)
    textual = [at for at in free if _is_textual(table, at)]
    may_be_long = layout.row_column is None or _repeats(table, layout.row_column)
    if len(textual) == len(free) or (textual and may_be_long):
        raise unclear(table)
    if textual:
        names = listed(table.columns[at] for at in textual)
        note(f"{table.name}: columns of text ({names}) are not counted.")
        layout.metadata += textual
    return [at for at in free if at not in textual]
