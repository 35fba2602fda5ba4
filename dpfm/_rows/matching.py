"""When two names are the same, and matching new data to a model's columns by name."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._model.columns import Columns, as_names
from dpfm._rows.counts import Counts
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note


def as_text(cell: Any) -> str:
    """A cell as text, which is empty if the cell is missing.

    The float 12.0 becomes "12", since a column of integers with a gap turns into floats.
    """
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if cell is np.ma.masked or pd.isna(cell) is True:
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def trimmed(name: str) -> str:
    """A name without outer spaces or null characters, in Unicode's composed form."""
    return unicodedata.normalize("NFC", name.strip().strip("\0").strip())


def folded(name: str) -> str:
    """A key that is equal for names that differ only in case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", trimmed(name)).casefold()


def group_key(name: str) -> str:
    """A key for a group, a class or an id: `folded`, without spare spaces or a closing .0."""
    name = " ".join(folded(name).split())
    return name[:-2] if name.endswith(".0") and re.fullmatch(r"-?\d+", name[:-2]) else name


def unused_title(title: str, frame: pd.DataFrame) -> str:
    """The title, with as many underscores after it as make it new to the table."""
    while title in frame:
        title = f"{title}_"
    return title


def _with_occurrences(names: Array) -> list[tuple[str, int]]:
    """Each name with how often it came before, so that repeats are matched in their order."""
    n_seen: Counter[str] = Counter()
    pairs = []
    for name in names:
        pairs.append((name, n_seen[name]))
        n_seen[name] += 1
    return pairs


def match_names(given: Array, wanted: Array, fold: bool) -> Array:
    """Each given name's place among the wanted, or -1. An exact match goes before a folded one."""
    exact = {key: place for place, key in enumerate(_with_occurrences(wanted))}
    places = np.array([exact.get(key, -1) for key in _with_occurrences(given)], np.int64)
    is_unmatched = places < 0
    if fold and is_unmatched.any():
        keys = [folded(name) for name in wanted]
        uses = Counter(keys)
        loose = {key: place for place, key in enumerate(keys) if uses[key] == 1}
        places[is_unmatched] = [loose.get(folded(name), -1) for name in given[is_unmatched]]
    return places


def report_mismatch(
    name: str, given: Array, columns: Columns, places: Array, totals: Array, kind: str
) -> None:
    """Tell the user of given columns that are unknown, and of wanted ones that are absent.

    ``totals`` are the given columns' counts. Absence is reported only if ``kind`` is "columns",
    since an input's words or items are whatever occurs in it. Of the input from which the
    ``columns`` were chosen, nothing is said again.
    """
    wanted = columns.names
    assert wanted is not None
    if columns.recipe.left_out == (totals[places < 0].sum(), totals.sum()):
        return
    if kind == "columns" and (places < 0).all():
        raise ValueError(
            f"No column of {name} is known: it has {listed(given)}, in place of {listed(wanted)}. "
            "If it is the other way round, read it with transpose=True or transpose=False."
        )
    unknown = np.flatnonzero((places < 0) & (totals > 0))
    if len(unknown):
        unknown = unknown[np.argsort(-totals[unknown], kind="stable")]
        note(
            f"{name} has {counted(len(unknown), 'unknown ' + kind[:-1])} "
            f"({listed(given[unknown])}), so {int(totals[unknown].sum()):,} of its "
            f"{int(totals.sum()):,} counts are left out."
        )
    if kind != "columns":
        return
    absent = np.setdiff1d(np.arange(len(wanted)), places)
    if len(absent):
        note(
            f"{name} lacks {counted(len(absent), 'column')} ({listed(wanted[absent])}), taken as 0."
        )


def move_columns(matrix: csr_array, places: Array, width: int) -> csr_array:
    """A matrix in which column j is added to column ``places[j]``, or dropped if that is -1."""
    columns = places.astype(np.int32)[matrix.indices]
    # The entries of a dropped column become zeros in column 0, which are then eliminated.
    counts = matrix.data * (columns >= 0)
    columns.clip(0, out=columns)
    moved = csr_array((counts, columns, matrix.indptr.copy()), shape=(matrix.shape[0], width))
    moved.eliminate_zeros()
    moved.sum_duplicates()
    return moved


def match_columns(given: Columns, wanted: Columns) -> Array:
    """Each given column's place among the wanted, or -1.

    Columns are matched by name; and within each kind, if both sides have kinds.
    """
    assert given.names is not None and wanted.names is not None
    fold = wanted.recipe.merge_spellings is not False
    if given.groups is None or wanted.groups is None:
        return match_names(given.names, wanted.names, fold)
    wanted_kinds = as_names(dict.fromkeys(wanted.groups))
    codes, given_kinds = pd.factorize(given.groups)
    kind_of_column = match_names(given_kinds, wanted_kinds, fold)[codes]
    places = np.full(given.size, -1)
    for number, kind in enumerate(wanted_kinds):
        is_of_kind = kind_of_column == number
        candidates = np.flatnonzero(wanted.groups == kind)
        matches = match_names(given.names[is_of_kind], wanted.names[candidates], fold)
        places[is_of_kind] = np.append(candidates, -1)[matches]  # -1 stays -1
    return places


def _are_equal(first: Any, second: Any) -> bool:
    """Whether two arrays, either of which may be None, are equal."""
    return np.array_equal(first, second)


def have_same_columns(given: Columns, wanted: Columns) -> bool:
    """Whether two sets of columns have the same names in order, and kinds if both have any."""
    if not _are_equal(given.names, wanted.names):
        return False
    return given.groups is None or wanted.groups is None or _are_equal(given.groups, wanted.groups)


def in_columns(table: Counts, name: str, wanted: Columns) -> Counts:
    """The table in the wanted columns, if both sides have names; or else as it is."""
    given = table._columns
    if given.names is None or wanted.names is None or have_same_columns(given, wanted):
        return table
    places = match_columns(given, wanted)
    kind = table._recipe.kind or "columns"
    report_mismatch(name, given.names, wanted, places, table.matrix.sum(axis=0), kind)
    moved = move_columns(table.matrix, places, wanted.size)
    return table._with(moved, replace(wanted, recipe=given.recipe))
