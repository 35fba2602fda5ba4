"""Lining a table or a Series up with the rows: by a key that both sides have, or else in order."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpfm._rows.counts import Counts, as_pandas, is_anndata
from dpfm._rows.inputs import new_parts
from dpfm._rows.matching import as_text, folded, group_key
from dpfm._rows.passages import PLACE, TEXT, first_passages, text_numbers
from dpfm._rows.sources import is_dask_array, is_streamed
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note, quoted

# The titles that libraries give to a saved index; and those it may have once it is read again
UNNAMED = r"|unnamed: 0(\.\d)?|\.\.\.1|__index_level_0__"
UNTITLED = re.compile(f"{UNNAMED}|index|level_0|x", re.IGNORECASE)
IDENTIFIER = re.compile(rf"(?i:{UNNAMED}|id|index|row|level_0|.*[ _.-]id)|.*[a-z](Id|ID)")

# How sure it is that a column of the rows and a column of a table are one key
_NO_EVIDENCE, _LIKELY, _SAME_TITLE, _TITLE_OF_INDEX = range(4)


def row_details(X: Any) -> Iterator[pd.DataFrame]:
    """Yield, part by part, what is known of the rows, under their names.

    Labels are a column too, with the name of the one that they were read from.
    """
    parts = new_parts(None, X) if is_streamed(X) else [as_pandas(X)]
    for part in parts:
        if isinstance(part, Counts):
            metadata = part.metadata
            label_column = str(part._recipe.label_column or "label")
            if part.labels is None or label_column in metadata:
                yield metadata
            else:
                yield metadata.assign(**{label_column: part.labels})
        elif is_anndata(part):
            yield part.obs
        elif isinstance(part, pd.DataFrame):
            yield pd.DataFrame(index=part.index)
        else:
            yield pd.DataFrame(index=range(np.shape(part)[0]))


class _Column:
    """A column or an index, which may be a key."""

    def __init__(self, cells: pd.Index, is_index: bool) -> None:
        self.cells = cells
        self.is_index = is_index
        self.is_first = False  # whether it is the first of its table's possible keys
        title = folded(as_text(cells.name))
        self.title = "" if UNTITLED.fullmatch(title) else re.sub(r"[\s_.-]", "", title)
        # Untitled integers may be ids, or only the row numbers that a filter has left.
        self.is_untitled_integers = not self.title and cells.dtype.kind == "i"
        self.is_index_of_names = is_index and not self.is_untitled_integers

    @cached_property
    def keys(self) -> pd.Index:
        return _keys(self.cells)

    @cached_property
    def is_distinct(self) -> bool:
        """Whether the cells that are not missing all differ. Fractions are never taken as ids."""
        known = self.cells[self.cells.notna()]
        if known.dtype.kind == "f" and (known.to_numpy(float) % 1).any():
            return False
        return known.astype(str).drop("", errors="ignore").is_unique

    @cached_property
    def is_numbering(self) -> bool:
        """Whether it numbers the lines, in any order. In memory, row numbers start from 0."""
        if not self.is_distinct:
            return False
        numbers = np.sort(pd.to_numeric(self.cells.astype(str), errors="coerce"))
        starts = (0,) if self.is_untitled_integers and self.is_index else (0, 1)
        return any(np.array_equal(numbers, np.arange(len(numbers)) + start) for start in starts)


_Pair = tuple[_Column, _Column]  # a column of the rows, and one of the table that is joined to them


class _Join(NamedTuple):
    """The outcome of joining by one pair of columns."""

    evidence: int
    row_column: _Column
    table_column: _Column
    lines: Array  # each row's line in the table, or -1


def _numbers_its_lines(cells: pd.Series) -> bool:
    """Whether a column has only the row numbers that pandas and R save."""
    column = _Column(pd.Index(cells), is_index=False)
    return not column.title and column.is_numbering


def _keys(cells: pd.Index) -> pd.Index:
    """The cells in the form in which they are compared. A missing one is empty."""
    return pd.Index([group_key(as_text(cell)) for cell in cells], object)


def _possible_keys(frame: pd.DataFrame) -> list[_Column]:
    """The index and the columns, except for the row numbers of pandas and R, which are no key."""
    index = frame.index
    columns = [
        _Column(index.get_level_values(level), is_index=True) for level in range(index.nlevels)
    ]
    columns += [_Column(pd.Index(cells), is_index=False) for _, cells in frame.items()]
    columns = [column for column in columns if column.title or not column.is_numbering]
    if columns:
        columns[0].is_first = True
    return columns


def _find_lines(row_keys: pd.Index, line_keys: pd.Index, what: str) -> Array:
    """For each row, the line that has its key, or -1."""
    if row_keys.equals(line_keys):
        return np.arange(len(row_keys))
    keyed_lines = np.flatnonzero(line_keys != "")
    keys = line_keys[keyed_lines]
    repeated = keys[keys.duplicated()]
    if len(repeated):
        raise ValueError(f"The {what} name the row {quoted(repeated[0])} twice.")
    return np.append(keyed_lines, -1)[keys.get_indexer(row_keys)]  # -1 stays -1


def _lines_by_pair(row_column: _Column, table_column: _Column, what: str) -> Array:
    """For each row, its line in the table by these two columns, or -1."""
    if table_column.is_distinct and table_column.keys.drop("", errors="ignore").has_duplicates:
        # Only exact spellings keep ids such as "aB" and "Ab" apart.
        return _find_lines(row_column.cells.map(as_text), table_column.cells.map(as_text), what)
    return _find_lines(row_column.keys, table_column.keys, what)


def _evidence(row_column: _Column, table_column: _Column) -> int:
    """How sure it is that two columns are one key, from `_NO_EVIDENCE` upwards."""
    if row_column.title and row_column.title == table_column.title:
        if row_column.is_index:
            return _TITLE_OF_INDEX
        return _SAME_TITLE if table_column.is_distinct else _NO_EVIDENCE
    if row_column.is_index_of_names and table_column.is_index_of_names:
        return _LIKELY

    # Otherwise only the values can show it.
    if not table_column.is_distinct or not (row_column.is_distinct or row_column.is_index_of_names):
        return _NO_EVIDENCE
    # Any two rankings would have the same values.
    are_placed_as_keys = row_column.is_index and table_column.is_first
    if not are_placed_as_keys and (row_column.is_numbering or table_column.is_numbering):
        return _NO_EVIDENCE
    share_found = _keys(row_column.cells[:200]).isin(table_column.keys).mean()
    return _LIKELY if share_found > 0.5 else _NO_EVIDENCE


def _possible_joins(
    row_columns: list[_Column], table_columns: list[_Column], what: str
) -> list[_Join]:
    """The join by each pair of columns that may be one key, the surest first."""
    evidence = {pair: _evidence(*pair) for pair in product(row_columns, table_columns)}
    pairs = [pair for pair in evidence if evidence[pair] != _NO_EVIDENCE]
    pairs.sort(key=lambda pair: -evidence[pair])
    return [_Join(evidence[pair], *pair, _lines_by_pair(*pair, what)) for pair in pairs]


def _lines_by_one_key(
    row_columns: list[_Column], table_columns: list[_Column], what: str, is_series: bool
) -> Array | None:
    """Each row's line by the surest key that finds them all, or None if there is no key."""
    joins = _possible_joins(row_columns, table_columns, what)
    complete = [join for join in joins if (join.lines >= 0).all()]
    if complete:
        best = complete[0]
        for rival in complete[1:]:
            if rival.evidence == best.evidence and (rival.lines != best.lines).any():
                names = listed([best.table_column.cells.name, rival.table_column.cells.name])
                raise ValueError(f"The {what} have two keys that disagree, {names}. Leave one out.")
        return best.lines
    for _, row_column, table_column, lines in joins:
        # Cross-validation slices a Series, whose row numbers then look like some of the ids.
        if is_series and table_column.is_untitled_integers:
            continue
        if row_column.is_index or (lines >= 0).any():
            raise ValueError(
                f"The {what} have no line for {counted((lines < 0).sum(), 'row')} of "
                f"{len(lines):,}: {listed(row_column.cells[lines < 0])}. They name "
                f"{listed(table_column.cells)}."
            )
    return None


def _joint_keys(columns: list[_Column]) -> pd.Index:
    """For each line, the keys in these columns as one text."""
    keys_by_line = zip(*(column.keys for column in columns), strict=True)
    return pd.Index(map(", ".join, keys_by_line), object)


def _lines_by_joint_key(same_titles: list[_Pair], what: str) -> Array | None:
    """Each row's line by all these pairs of columns together, or None if they are no key."""
    row_keys = _joint_keys([row_column for row_column, _ in same_titles])
    line_keys = _joint_keys([table_column for _, table_column in same_titles])
    if line_keys.is_unique and row_keys.isin(line_keys).all():
        return _find_lines(row_keys, line_keys, what)
    return None


def _is_shuffled(index: pd.Index) -> bool:
    """Whether an index holds integers that are out of order."""
    return index.dtype.kind == "i" and not index.is_monotonic_increasing


def _lines_by_default_names(rows: pd.DataFrame, given: pd.DataFrame) -> Array | None:
    """Each row's line, if both indexes have numbers as text, by which AnnData names its rows.

    Unlike row numbers, such names stay with a row. If nothing shows that the two sides go by the
    same ones, the result is None.
    """
    if not rows.index.inferred_type == given.index.inferred_type == "string":
        return None
    if not given.index.is_unique or not rows.index.isin(given.index).all():
        return None
    return given.index.get_indexer(rows.index)


def _require_same_numbering(rows: pd.DataFrame, given: pd.DataFrame, what: str) -> None:
    """Refuse rows that have been reordered, by their own row numbers, unless the table has too."""
    own = _Column(rows.index.get_level_values(0), is_index=True)
    if own.title or not own.is_numbering:
        return
    numbers = pd.to_numeric(own.keys)
    if numbers.is_monotonic_increasing:
        return
    saved = [cells for _, cells in given.items() if _numbers_its_lines(cells)]
    others = _keys(pd.Index(saved[0]) if saved else given.index.get_level_values(0))
    if not own.keys.equals(others) and sorted(own.keys) == sorted(others):
        raise ValueError(
            f"The {what} cannot be joined by the index, nor in order: the rows are numbered "
            f"{listed(own.keys)}, and they {listed(others)}. Put both in one order, with one index."
        )


def _require_same_order(
    row_keys: pd.Index, line_keys: pd.Index, name: str, what: str, must_be_equal: bool = False
) -> None:
    """Refuse two sides that hold the same values in different orders.

    With ``must_be_equal``, any other difference is refused too.
    """
    if row_keys.equals(line_keys):
        return
    if must_be_equal or sorted(row_keys) == sorted(line_keys):
        raise ValueError(
            f"The {what} cannot be joined by {name}, nor in order: they have {listed(line_keys)} "
            f"where the rows have {listed(row_keys)}. Give the key one title on both sides, "
            "or leave it out."
        )


def _require_columns_in_order(
    row_columns: list[_Column], table_columns: list[_Column], same_titles: list[_Pair], what: str
) -> None:
    """Refuse to join in order where a shared title, or a numbering, speaks against that."""
    for row_column, table_column in same_titles:
        name = quoted(table_column.cells.name)
        _require_same_order(row_column.keys, table_column.keys, name, what, row_column.is_distinct)
    row_numberings = [column for column in row_columns if column.is_numbering]
    table_numberings = [column for column in table_columns if column.is_numbering]
    for row_column, table_column in product(row_numberings, table_numberings):
        name = quoted(table_column.cells.name)
        _require_same_order(row_column.keys, table_column.keys, name, what)


def lines_for_rows(
    rows: pd.DataFrame, given: pd.DataFrame, what: str, used: Collection[str] = ()
) -> Array:
    """The line of ``given`` for each of the ``rows``, which are as `row_details` gives them.

    A column that is ``used`` for its values, such as a rank, is a key only by its title.
    """
    may_describe_texts = len(given) != len(rows) and not {TEXT, PLACE} & {*given}
    texts = text_numbers(rows) if may_describe_texts else None
    if texts is not None:  # the rows are passages, each of which gets its text's line
        text_rows = rows.iloc[first_passages(texts)].drop(columns=[TEXT, PLACE], errors="ignore")
        return lines_for_rows(text_rows, given, what, used)[texts]

    row_columns = _possible_keys(rows)
    table_columns = _possible_keys(given)
    same_titles = [
        (row_column, table_column)
        for row_column, table_column in product(row_columns, table_columns)
        if row_column.title and row_column.title == table_column.title
    ]
    shared_titles = {row_column.title for row_column, _ in same_titles}
    table_columns = [
        column
        for column in table_columns
        if column.title in shared_titles or str(column.cells.name) not in used
    ]
    if len(same_titles) > 1:  # a patient and a visit may be a key only together
        lines = _lines_by_joint_key(same_titles, what)
        if lines is not None:
            return lines
    is_series = given.columns.empty
    lines = _lines_by_one_key(row_columns, table_columns, what, is_series)
    if lines is None:
        lines = _lines_by_default_names(rows, given)
    if lines is not None:
        return lines

    # Without a key, the lines are taken in order, unless something speaks against that.
    if len(given) != len(rows):
        raise ValueError(
            f"The {what} have {counted(len(given), 'line')}, but there are "
            f"{counted(len(rows), 'row')}. Give a line for each row, in order, or a column of the "
            "rows' names."
        )
    _require_columns_in_order(row_columns, table_columns, same_titles, what)
    _require_same_numbering(rows, given, what)
    has_names = any(column.is_index_of_names for column in row_columns)
    is_any_shuffled = _is_shuffled(rows.index) or _is_shuffled(given.index)
    if not is_series and (has_names or is_any_shuffled) and not rows.index.equals(given.index):
        note(f"The {what} do not hold the rows' names, so they are matched by their order.")
    return np.arange(len(rows))


def key_columns(rows: pd.DataFrame, given: pd.DataFrame) -> set[Any]:
    """The names of those columns of ``given`` that tell which row a line is for."""
    return {
        table_column.cells.name
        for row_column, table_column in product(_possible_keys(rows), _possible_keys(given))
        if _evidence(row_column, table_column) != _NO_EVIDENCE
    }


def in_row_order(X: Any, values: Any, what: str) -> Any:
    """The values in the order of the rows of ``X``.

    A Series or a DataFrame is joined by its index. Anything else is taken to be in order.
    """
    is_indexed = isinstance(values, pd.Series | pd.DataFrame)
    if not is_indexed or isinstance(X, Iterator) or is_dask_array(X):
        return values
    index_only = pd.DataFrame(index=values.index)
    if not _possible_keys(index_only) and is_streamed(X):
        return values  # it has no key, so the rows need not be read
    return values.iloc[lines_for_rows(pd.concat(row_details(X)), index_only, what)]
