"""What a table's cell means: a name, or a count."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from dpfm import _core
from dpfm._counts import as_names
from dpfm._data.matching import folded, trimmed
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note, quoted

BLANK, NOT_A_COUNT = -1, -2

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}([ ',.])\d{3}(\1\d{3})*([.,]\d+)?", re.ASCII)
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


def as_text(cell: Any) -> str:
    """A typed file's 12.0 is the code 12: a column of integers with a gap turns into floats."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating) and (cell != cell or float(cell).is_integer()):
        return "" if cell != cell else str(int(cell))
    return "" if cell is None else str(cell)


def is_blank(cell: Any) -> bool:
    return not trimmed(as_text(cell))


def parse_count(cell: Any, thousands: str | None = None) -> int:
    """`BLANK` for an empty cell. The error completes a sentence that starts with the cell."""
    text = unicodedata.normalize("NFKC", trimmed(as_text(cell))).lower()
    if text in ("", "true", "false"):
        return int(text == "true") if text else BLANK
    if type(cell) is str:  # and not a typed number, which has no mark between thousands
        if thousands is None and _AMBIGUOUS.fullmatch(text):
            raise ValueError(
                'may be thousands or a decimal. Set thousands="," or thousands="." to name the '
                "mark between thousands"
            )
        if (grouped := _GROUPED.fullmatch(text)) and (
            grouped[1] in (" ", "'", thousands) or grouped[2] or grouped[3]
        ):
            text = text.replace(grouped[1], "")
    if not _NUMBER.fullmatch(text := text.replace(",", ".")):
        raise ValueError("is not a number")
    value = Decimal(text)
    if value < 0:
        raise ValueError("is negative, but counts cannot be")
    if value > _core.MAX_TOTAL:
        raise ValueError(f"is past the limit of {_core.MAX_TOTAL:.0e}")
    if value != int(value):
        raise ValueError("is not a whole number. Use raw counts, not tf-idf or normalised values")
    return int(value)


def is_numeric(cell: Any) -> bool:
    """Whether the cell is meant as a number, even if it is no count."""
    text = folded(as_text(cell))
    return text in ("true", "false") or bool(_NUMBER.fullmatch(re.sub("[ ',.]", "", text)))


class Coder(dict[Any, int]):
    """Turns cells into numbers by a function, which sees each distinct cell once."""

    def __init__(self, code: Callable[[Any], int]) -> None:
        self._code = code

    def __missing__(self, cell: Any) -> int:
        self[cell] = code = self._code(cell)
        return code

    def codes(self, cells: Iterable[Any]) -> Array:
        try:
            return np.fromiter(map(self.__getitem__, cells), np.int64)
        except TypeError as error:
            raise ValueError(
                f"A name or a count cannot be a list or an object ({error})."
            ) from None


class CountCoder(Coder):
    def __init__(self, thousands: str | None) -> None:
        super().__init__(self._parse)
        self._thousands = thousands

    def _parse(self, cell: Any) -> int:
        try:
            return parse_count(cell, self._thousands)
        except ValueError:
            return NOT_A_COUNT

    def fault(self, cell: Any) -> str:
        try:
            parse_count(cell, self._thousands)
        except ValueError as error:
            return f"{quoted(as_text(cell))} {error}."
        return "the count is missing."


class NameCoder(Coder):
    """Numbers names in the order in which they appear. A blank cell is `BLANK`."""

    def __init__(self, trim: bool = True) -> None:
        super().__init__(self._number)
        self._trim = trim
        self.numbers: dict[str, int] = {}

    def _number(self, cell: Any) -> int:
        if not (name := trimmed(text := as_text(cell))):
            return BLANK
        return self.numbers.setdefault(name if self._trim else text, len(self.numbers))

    def names(self) -> Array:
        return as_names(self.numbers)


def unify_spellings(spellings: Array, uses: Array, merge: bool, what: str) -> tuple[Array, Array]:
    """Sorted names, each in its most used spelling, and each spelling's place among them."""
    groups: dict[tuple[str, str], list[int]] = {}
    for at in sorted(range(len(spellings)), key=lambda at: (-uses[at], spellings[at])):
        exact = "" if merge else unicodedata.normalize("NFC", spellings[at])
        groups.setdefault((folded(spellings[at]), exact), []).append(at)
    members = [groups[key] for key in sorted(groups)]
    places = np.zeros(len(spellings), np.int64)
    for place, group in enumerate(members):
        places[group] = place
    if merge and len(members) < len(spellings):
        example = spellings[max(members, key=len)]
        note(
            f"{len(spellings):,} spellings of {what} are merged into {len(members):,} names, since "
            f"they differ only in case or outer spaces ({listed(example)}). To keep them apart, "
            "set merge_spellings=False."
        )
    names = spellings[[group[0] for group in members]]
    return as_names(map(trimmed, names) if merge else names), places


def as_labels(cells: Array, merge: bool) -> Array:
    """Text is tidied as items are, and blanks become None. Typed labels stay as they are."""
    if not any(isinstance(cell, str) for cell in cells):
        return np.array(cells.tolist())
    coder = NameCoder()
    codes = coder.codes(cells)
    uses = np.bincount(codes[codes >= 0], minlength=len(coder.numbers))
    names, places = unify_spellings(coder.names(), uses, merge, "the labels")
    return np.append(names[places], np.array([None]))[codes]
