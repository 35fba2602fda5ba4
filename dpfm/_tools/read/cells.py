"""What a table's cell means: a name, or a count."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.columns import as_names
from dpfm._model.native import MAX_TOTAL
from dpfm._rows.column_types import SHEET_ERROR, is_missing
from dpfm._rows.matching import as_text, folded, group_key, trimmed
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, note

# What `as_count` returns for a cell that is no count. All are negative, and BLANK is the greatest.
BLANK, _NO_NUMBER, _NEGATIVE, _HUGE, _FRACTION, _UNCLEAR = range(-1, -7, -1)
FAULTS = {
    BLANK: "is not a count: the number is missing, or the file is truncated",
    _NO_NUMBER: "is not a number",
    _NEGATIVE: "is negative, but counts cannot be",
    _HUGE: f"is past the limit of {MAX_TOTAL:.0e}",
    _FRACTION: "is not a whole number. Use raw counts, not tf-idf or normalised values",
    _UNCLEAR: 'may be a decimal. Set thousands="," or thousands="." for the mark between thousands',
}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
# A number whose digits are grouped in threes, such as 1,234 or 1.234.567,00
_GROUPED = re.compile(r"[1-9]\d{0,2}([ ',.])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII)


def as_name(cell: Any) -> str:
    """A cell as trimmed text, which is empty if the cell is."""
    is_plain = type(cell) is str and cell.isalnum() and cell.isascii()  # the usual cell, at speed
    return cell if is_plain else trimmed(as_text(cell))


def known_name(cell: Any) -> str:
    """As `as_name`, but empty for a spreadsheet's error too, which names nothing."""
    name = as_name(cell)
    return "" if name.startswith("#") and SHEET_ERROR.fullmatch(name) else name


def as_count(cell: Any, thousands: str | None = None) -> int:
    """The count that a cell holds, or else the key in `FAULTS` of what is wrong with it."""
    text = unicodedata.normalize("NFKC", as_name(cell)).lower()
    if not text:
        return BLANK
    if text in ("true", "false"):
        return int(text == "true")
    # Only a cell of text can have marks between thousands.
    grouped = _GROUPED.fullmatch(text) if type(cell) is str else None
    if grouped:
        mark, further_group, decimals = grouped.groups()
        if mark in (" ", "'", thousands) or further_group or decimals:
            text = text.replace(mark, "")
        elif thousands is None:
            return _UNCLEAR
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return _NO_NUMBER
    value = Decimal(text)
    if value < 0:
        return _NEGATIVE
    if value > MAX_TOTAL:
        return _HUGE
    return int(value) if value == int(value) else _FRACTION


@lru_cache(1024)
def is_numeric(text: str) -> bool:
    """Whether a text is meant as a number, even if it is no count."""
    text = folded(text[:100])
    return text in ("true", "false") or bool(_NUMBER.fullmatch(re.sub("[ ',.]", "", text)))


def is_fraction(text: str) -> bool:
    """Whether a text is a number below 1 that is not 0, as a code such as 250.01 hardly is."""
    text = text.lower().replace(",", ".")
    return bool(_NUMBER.fullmatch(text)) and 0 < abs(float(text)) < 1


def numbering(name_of: Callable[[Any], str]) -> tuple[dict[str, int], Callable[[Any], int]]:
    """A dict of names' numbers, and a function that numbers a cell and so fills the dict.

    Names are numbered in the order in which they appear. An empty cell gets `BLANK`.
    """
    numbers: dict[str, int] = {}

    def number(cell: Any) -> int:
        name = name_of(cell)
        return numbers.setdefault(name, len(numbers)) if name else BLANK

    return numbers, cache(number)


def unify(spellings: Array, uses: Array, key_of: Callable[[str], Any]) -> tuple[Array, Array]:
    """Merge the spellings that have the same key.

    Returns each key's most used spelling, sorted by key, and each spelling's position among those.
    """
    keys = list(map(key_of, spellings))
    order = np.fromiter(sorted(range(len(keys)), key=keys.__getitem__), np.int64, len(keys))
    sorted_keys = np.fromiter(keys, object, len(keys))[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
    positions = np.zeros(len(keys), np.int64)
    positions[order] = is_first.cumsum() - 1
    commonest = order[is_first]
    for rival in order[~is_first]:
        holder = commonest[positions[rival]]
        if (-uses[rival], spellings[rival]) < (-uses[holder], spellings[holder]):
            commonest[positions[rival]] = rival
    return np.asarray(spellings, object)[commonest], positions


def _exact_key(spelling: str) -> tuple[str, str]:
    """A key that keeps spellings apart, but sorts them as `folded` does."""
    return folded(spelling), unicodedata.normalize("NFC", spelling)


def unify_spellings(
    spellings: Array, uses: Array, merge: bool, what: str, key_of: Callable[[str], str] = folded
) -> tuple[Array, Array]:
    """The sorted names that spellings stand for, and each spelling's position among them.

    With ``merge``, spellings with the same key become one name, and the user is told so.
    """
    if not merge:
        return unify(spellings, uses, _exact_key)
    names, positions = unify(spellings, uses, key_of)
    if len(names) < len(spellings):
        example = spellings[positions == np.bincount(positions).argmax()]
        note(
            f"{len(spellings):,} spellings of {what} are merged into {len(names):,} names, since "
            f"they differ only in case, spaces or form ({listed(example)}). To keep them apart, "
            "set merge_spellings=False."
        )
    return as_names(map(trimmed, names)), positions


def as_labels(cells: Array, merge: bool) -> Array:
    """The labels in some cells.

    Text is tidied as items are, and missing cells become None. Typed labels stay as they are.
    """
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells.tolist())
    texts = [None if is_missing(cell) else as_name(cell) for cell in cells]
    codes, spellings = pd.factorize(np.array(texts, object))
    uses = np.bincount(codes[codes >= 0])
    names, positions = unify_spellings(spellings, uses, merge, "the labels", group_key)
    labels = np.append(names[positions], np.array([None]))  # a missing cell's code is -1
    return labels[codes]
