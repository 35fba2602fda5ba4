"""When two names are the same, and matching new data to a model's columns by name."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._counts import Columns, Counts, as_names
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note


def as_text(cell: Any) -> str:
    """A typed file's 12.0 is the code 12: a column of integers with a gap turns into floats."""
    if isinstance(cell, str | bytes):
        return cell if isinstance(cell, str) else cell.decode(errors="backslashreplace")
    if cell is np.ma.masked or pd.isna(cell) is True:
        return ""
    return str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell)


def trimmed(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().strip("\0").strip())


def folded(name: str) -> str:
    """The same for names that differ only in case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", trimmed(name)).casefold()


def group_key(name: str) -> str:
    """Like `folded`, for groups, classes and ids: spare spaces and a closing .0 go too."""
    name = " ".join(folded(name).split())
    return name[:-2] if name.endswith(".0") and re.fullmatch(r"-?\d+", name[:-2]) else name


def _numbered(names: Array) -> list[tuple[str, int]]:
    """A repeated name is matched by its turn."""
    seen: Counter[str] = Counter()
    turns = []
    for name in names:
        turns.append((name, seen[name]))
        seen[name] += 1
    return turns


def match_names(given: Array, wanted: Array, fold: bool) -> Array:
    """Each given name's place among the wanted, or -1. An exact match goes before a folded one."""
    exact = {key: at for at, key in enumerate(_numbered(wanted))}
    places = np.array([exact.get(key, -1) for key in _numbered(given)], np.int64)
    if fold and (places < 0).any():
        keys = [folded(name) for name in wanted]
        repeats = Counter(keys)
        loose = {key: at for at, key in enumerate(keys) if repeats[key] == 1}
        places[places < 0] = [loose.get(folded(name), -1) for name in given[places < 0]]
    return places


def report_mismatch(
    name: str, given: Array, wanted: Array, places: Array, totals: Array, kind: str
) -> None:
    """``totals`` are the given columns' counts. Only fixed "columns" are missed when absent."""
    unknown = np.flatnonzero((places < 0) & (totals > 0))
    if kind == "columns" and (places < 0).all():
        raise ValueError(
            f"No column of {name} is known: it has {listed(given)}, in place of {listed(wanted)}."
        )
    if len(unknown):
        unknown = unknown[np.argsort(-totals[unknown], kind="stable")]
        note(
            f"{name} has {counted(len(unknown), 'unknown ' + kind[:-1])} "
            f"({listed(given[unknown])}), so {int(totals[unknown].sum()):,} of its "
            f"{int(totals.sum()):,} counts are left out."
        )
    if kind == "columns" and len(absent := np.setdiff1d(np.arange(len(wanted)), places)):
        note(
            f"{name} lacks {counted(len(absent), 'column')} ({listed(wanted[absent])}), taken as 0."
        )


def move_columns(matrix: csr_array, places: Array, width: int) -> csr_array:
    """Column j is added to column ``places[j]``, or dropped if that is -1."""
    columns = places.astype(np.int32)[matrix.indices]
    entries = matrix.data * (columns >= 0), columns.clip(0, out=columns), matrix.indptr.copy()
    moved = csr_array(entries, shape=(matrix.shape[0], width))
    moved.eliminate_zeros()
    moved.sum_duplicates()
    return moved


def match_columns(given: Columns, wanted: Columns) -> Array:
    """By name; and within each kind, if both sides have kinds."""
    assert given.names is not None and wanted.names is not None
    fold = wanted.recipe.merge_spellings is not False
    if given.groups is None or wanted.groups is None:
        return match_names(given.names, wanted.names, fold)
    places, kinds = np.full(given.size, -1), as_names(dict.fromkeys(wanted.groups))
    codes, own_kinds = pd.factorize(given.groups)
    codes = match_names(own_kinds, kinds, fold)[codes]
    for code, kind in enumerate(kinds):
        own, theirs = codes == code, np.flatnonzero(wanted.groups == kind)
        places[own] = np.append(theirs, -1)[
            match_names(given.names[own], wanted.names[theirs], fold)
        ]
    return places


def are_alike(given: Columns, wanted: Columns) -> bool:
    has_kinds = given.groups is not None and wanted.groups is not None
    pairs: list[Any] = [(given.names, wanted.names)] + [(given.groups, wanted.groups)] * has_kinds
    return all(np.array_equal(*pair) for pair in pairs)


def in_columns(table: Counts, name: str, wanted: Columns) -> Counts:
    """The table in the wanted columns, if both sides have names."""
    given = table._columns
    if given.names is None or wanted.names is None or are_alike(given, wanted):
        return table
    places, kind = match_columns(given, wanted), table._recipe.kind or "columns"
    report_mismatch(name, given.names, wanted.names, places, table.matrix.sum(axis=0), kind)
    moved = move_columns(table.matrix, places, wanted.size)
    return table._with(moved, replace(wanted, recipe=given.recipe))
