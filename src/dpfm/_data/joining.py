"""Lining a table or a Series up with the rows: by a key that both sides have, or else in order."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import Counts, as_pandas, is_anndata
from dpfm._data.inputs import new_parts
from dpfm._data.matching import as_text, folded, group_key
from dpfm._data.passages import PLACE, TEXT, first_passages, text_numbers
from dpfm._data.sources import is_dask_array, is_streamed
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note, quoted

UNNAMED = r"|unnamed: 0(\.\d)?|\.\.\.1|__index_level_0__"  # as libraries call a saved index
UNTITLED = re.compile(f"{UNNAMED}|index|level_0|x", re.IGNORECASE)  # and once it is read again


def row_details(X: Any) -> Iterator[pd.DataFrame]:
    """Part by part, what is known of the rows, under their names. Labels go by their column."""
    for part in new_parts(None, X) if is_streamed(X) else [as_pandas(X)]:
        if isinstance(part, Counts):
            frame, name = part.metadata, str(part._recipe.label_column or "label")
            is_whole = part.labels is None or name in frame
            yield frame if is_whole else frame.assign(**{name: part.labels})
        elif is_anndata(part):
            yield part.obs
        else:
            is_named = isinstance(part, pd.DataFrame)
            yield pd.DataFrame(index=part.index if is_named else range(np.shape(part)[0]))


class _Column:
    """A column or an index, which may be a key."""

    def __init__(self, cells: pd.Index, is_index: bool) -> None:
        self.cells, self.is_index, title = cells, is_index, folded(as_text(cells.name))
        self.is_first = False  # among its table's possible keys
        self.title = "" if UNTITLED.fullmatch(title) else re.sub(r"[\s_.-]", "", title)
        # Untitled integers may be ids, or only the row numbers that a filter has left.
        self.is_bare = not self.title and cells.dtype.kind == "i"

    @cached_property
    def keys(self) -> pd.Index:
        return _keys(self.cells)

    @cached_property
    def is_distinct(self) -> bool:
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
        starts = (0,) if self.is_bare and self.is_index else (0, 1)
        return any(np.array_equal(numbers, np.arange(len(numbers)) + own) for own in starts)


def _keys(cells: pd.Index) -> pd.Index:
    return pd.Index([group_key(as_text(cell)) for cell in cells], object)


def _columns(frame: pd.DataFrame) -> list[_Column]:
    """The index and the columns, but for the row numbers of pandas and R, which are no key."""
    levels = [_Column(frame.index.get_level_values(at), True) for at in range(frame.index.nlevels)]
    columns = levels + [_Column(pd.Index(own), False) for _, own in frame.items()]
    columns = [own for own in columns if own.title or not own.is_numbering]
    for own in columns[:1]:
        own.is_first = True
    return columns


def _places(rows: pd.Index, lines: pd.Index, what: str) -> Array:
    """Each row's line, or -1."""
    if rows.equals(lines):
        return np.arange(len(rows))
    known = np.flatnonzero(lines != "")
    for twice in lines[known][lines[known].duplicated()][:1]:
        raise ValueError(f"The {what} name the row {quoted(twice)} twice.")
    return np.append(known, -1)[lines[known].get_indexer(rows)]


def _match(own: _Column, theirs: _Column, what: str) -> Array:
    if theirs.is_distinct and theirs.keys.drop("", errors="ignore").has_duplicates:
        return _places(own.cells.map(as_text), theirs.cells.map(as_text), what)  # as "aB" and "Ab"
    return _places(own.keys, theirs.keys, what)


def _evidence(own: _Column, theirs: _Column) -> int:
    """How sure it is that two columns are one key: 0 for not at all, and 3 for the most."""
    if own.title and own.title == theirs.title:
        return 3 if own.is_index else 2 * theirs.is_distinct
    if own.is_index and theirs.is_index and not own.is_bare and not theirs.is_bare:
        return 1
    # Otherwise only the values can show it. Any two rankings would have the same values.
    if not theirs.is_distinct or not (own.is_distinct or (own.is_index and not own.is_bare)):
        return 0
    if not (own.is_index and theirs.is_first) and (own.is_numbering or theirs.is_numbering):
        return 0
    return int(_keys(own.cells[:200]).isin(theirs.keys).mean() > 0.5)


def _by_key(ours: list[_Column], others: list[_Column], what: str, is_series: bool) -> Array | None:
    rated = [(_evidence(a, b), a, b) for a in ours for b in others]
    rated = sorted((entry for entry in rated if entry[0]), key=lambda entry: -entry[0])
    found = [(rank, own, theirs, _match(own, theirs, what)) for rank, own, theirs in rated]
    whole = [entry for entry in found if (entry[3] >= 0).all()]
    for rank, _, theirs, places in whole:
        if rank == whole[0][0] and (places != whole[0][3]).any():
            names = listed([whole[0][2].cells.name, theirs.cells.name])
            raise ValueError(f"The {what} have two keys that disagree, {names}. Leave one out.")
    if whole:
        return whole[0][3]
    for _, own, theirs, places in found:
        # Cross-validation slices a Series, whose row numbers then look like some of the ids.
        if (own.is_index or (places >= 0).any()) and not (is_series and theirs.is_bare):
            raise ValueError(
                f"The {what} have no line for {counted((places < 0).sum(), 'row')} of "
                f"{len(places):,}: {listed(own.cells[places < 0])}. They name "
                f"{listed(theirs.cells)}."
            )
    return None


def line_up(
    rows: pd.DataFrame, given: pd.DataFrame, what: str, used: Collection[str] = ()
) -> Array:
    """The line of ``given`` for each of the ``rows``, which are as `row_details` gives them.

    A column that is ``used`` for its values, such as a rank, is a key only by its title.
    """
    is_by_text = len(given) != len(rows) and not {TEXT, PLACE} & {*given}
    if is_by_text and (texts := text_numbers(rows)) is not None:
        whole = rows.iloc[first_passages(texts)].drop(columns=[TEXT, PLACE], errors="ignore")
        return line_up(whole, given, what, used)[texts]
    ours, others, is_series = _columns(rows), _columns(given), given.columns.empty
    shared = [(a, b) for a in ours for b in others if a.title and a.title == b.title]
    titles = {own.title for own, _ in shared}
    others = [own for own in others if own.title in titles or str(own.cells.name) not in used]
    if len(shared) > 1:  # a patient and a visit may be a key only together
        own, theirs = (
            pd.Index(map(", ".join, zip(*(column.keys for column in side), strict=True)), object)
            for side in zip(*shared, strict=True)
        )
        if theirs.is_unique and own.isin(theirs).all():
            return _places(own, theirs, what)
    if (places := _by_key(ours, others, what, is_series)) is not None:
        return places
    if len(given) != len(rows):
        raise ValueError(
            f"The {what} have {counted(len(given), 'line')}, but there are "
            f"{counted(len(rows), 'row')}. Give a line for each row, in order, or a column of the "
            "rows' names."
        )
    is_shuffled = [
        own.dtype.kind == "i" and not own.is_monotonic_increasing
        for own in (rows.index, given.index)
    ]
    doubts = [(a.keys, b.keys, a.is_distinct, quoted(b.cells.name)) for a, b in shared]
    numberings = ([own for own in side if own.is_numbering] for side in (ours, others))
    doubts += [(a.keys, b.keys, False, quoted(b.cells.name)) for a, b in product(*numberings)]
    if all(is_shuffled):
        doubts.append((rows.index, given.index, False, "the index"))
    for own, theirs, is_key, name in doubts:
        if not own.equals(theirs) and (is_key or sorted(own) == sorted(theirs)):
            raise ValueError(
                f"The {what} cannot be joined by {name}, nor in order: they have {listed(theirs)} "
                f"where the rows have {listed(own)}. Give the key one title on both sides, "
                "or leave it out."
            )
    has_names = any(own.is_index and not own.is_bare for own in ours)
    if not is_series and (has_names or any(is_shuffled)) and not rows.index.equals(given.index):
        note(f"The {what} do not hold the rows' names, so they are matched by their order.")
    return np.arange(len(rows))


def key_columns(rows: pd.DataFrame, given: pd.DataFrame) -> set[Any]:
    """The names of those columns of ``given`` that tell which row a line is for."""
    ours, others = _columns(rows), _columns(given)
    return {b.cells.name for a in ours for b in others if _evidence(a, b)}


def in_row_order(X: Any, values: Any, what: str) -> Any:
    """What pandas holds is joined by its index. Anything else is taken to be in order."""
    is_indexed = isinstance(values, pd.Series | pd.DataFrame)
    if not is_indexed or isinstance(X, Iterator) or is_dask_array(X):
        return values
    if not _columns(index := pd.DataFrame(index=values.index)) and is_streamed(X):
        return values  # it has no key, so the rows need not be read
    return values.iloc[line_up(pd.concat(row_details(X)), index, what)]
