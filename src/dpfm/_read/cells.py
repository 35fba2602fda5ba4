"""What a table's cell means: a name, or a count."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._data.column_types import is_missing
from dpfm._data.matching import as_text, folded, group_key, trimmed
from dpfm._native import MAX_TOTAL
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note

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
_GROUPED = re.compile(r"[1-9]\d{0,2}([ ',.])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII)


def as_name(cell: Any) -> str:
    is_plain = type(cell) is str and cell.isalnum() and cell.isascii()  # the usual cell, at speed
    return cell if is_plain else trimmed(as_text(cell))


def as_count(cell: Any, thousands: str | None = None) -> int:
    """The count, or a key of `FAULTS`."""
    text = unicodedata.normalize("NFKC", as_name(cell)).lower()
    if text in ("", "true", "false"):
        return int(text == "true") if text else BLANK
    if type(cell) is str and (grouped := _GROUPED.fullmatch(text)):  # only text has such marks
        if grouped[1] in (" ", "'", thousands) or grouped[2] or grouped[3]:
            text = text.replace(grouped[1], "")
        elif thousands is None:
            return _UNCLEAR
    if not _NUMBER.fullmatch(text := text.replace(",", ".")):
        return _NO_NUMBER
    if not 0 <= (value := Decimal(text)) <= MAX_TOTAL:
        return _NEGATIVE if value < 0 else _HUGE
    return int(value) if value == int(value) else _FRACTION


@lru_cache(1024)
def is_numeric(text: str) -> bool:
    """Whether it is meant as a number, even if it is no count."""
    text = folded(text[:100])
    return text in ("true", "false") or bool(_NUMBER.fullmatch(re.sub("[ ',.]", "", text)))


def numbering(name_of: Callable[[Any], str]) -> tuple[dict[str, int], Callable[[Any], int]]:
    """The names so far, and a function that numbers a cell. An empty cell gets `BLANK`."""
    numbers: dict[str, int] = {}

    def number(cell: Any) -> int:
        return numbers.setdefault(name, len(numbers)) if (name := name_of(cell)) else BLANK

    return numbers, cache(number)


def unify(spellings: Array, uses: Array, key: Callable[[str], Any]) -> tuple[Array, Array]:
    """Each key's most used spelling, in the keys' order; and each spelling's place among them."""
    keys = [key(spelling) for spelling in spellings]
    ranked = sorted(zip(-uses, spellings, keys, strict=True), reverse=True)
    names = {own: spelling for _, spelling, own in ranked}
    places = {own: place for place, own in enumerate(sorted(names))}
    return as_names(map(names.get, places)), np.array([places[own] for own in keys], np.int64)


def unify_spellings(
    spellings: Array, uses: Array, merge: bool, what: str, key: Callable[[str], str] = folded
) -> tuple[Array, Array]:
    if not merge:
        return unify(spellings, uses, lambda own: (folded(own), unicodedata.normalize("NFC", own)))
    names, places = unify(spellings, uses, key)
    if len(names) < len(spellings):
        example = spellings[places == np.bincount(places).argmax()]
        note(
            f"{len(spellings):,} spellings of {what} are merged into {len(names):,} names, since "
            f"they differ only in case, spaces or form ({listed(example)}). To keep them apart, "
            "set merge_spellings=False."
        )
    return as_names(map(trimmed, names)), places


def as_labels(cells: Array, merge: bool) -> Array:
    """Text is tidied as items are, and missing cells become None. Typed labels stay as they are."""
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells.tolist())
    texts = [None if is_missing(cell) else as_name(cell) for cell in cells]
    codes, spellings = pd.factorize(np.array(texts, object))
    uses = np.bincount(codes[codes >= 0])
    names, places = unify_spellings(spellings, uses, merge, "the labels", group_key)
    return np.append(names[places], np.array([None]))[codes]
