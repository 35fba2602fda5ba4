"""Lists of names that come apart from the counts."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dpfm._model.columns import as_names
from dpfm._rows.matching import trimmed
from dpfm._support.arrays import Array
from dpfm._support.files import reporting_damage
from dpfm._support.notes import note, quoted
from dpfm._tools.read.files import open_bytes, read_lines, suffix
from dpfm._tools.read.side_files import read_list

_NUMBER_FIRST = re.compile(r"(?P<number>\d+)[\t ,](?P<name>[^\t]+)(\t\d+)?")
_NUMBER_LAST = re.compile(r"(?P<name>[^\t]+?)([\t ]+|(?<!\d),)(?P<number>\d+)")


def _from_file(path: Path) -> Any:
    """The names in a file, or whatever a JSON file holds.

    A line may have a name alone, with its count, or with its position as gensim saves it.
    """
    if suffix(path) == ".json":
        with reporting_damage(path):
            return json.loads("\n".join(read_lines(path)))
    lines = [trimmed(line) for line in read_list(path)]
    if len(lines) > 1 and lines[0].isdecimal() and lines[1].count("\t") == 2:
        del lines[0]  # gensim's number of documents
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        names = _without_numbers(lines, pattern)
        if names is not None:
            return names
    return lines


def _without_numbers(lines: list[str], pattern: re.Pattern[str]) -> list[str] | None:
    """The names in their order, if each line has a position or a count where the pattern says."""
    matches = list(filter(None, map(pattern.fullmatch, lines)))
    names = [match["name"] for match in matches]
    numbers = [int(match["number"]) for match in matches]
    # If a name comes twice, as in "item 1" and "item 2", the numbers belong to the names.
    if not matches or len(set(names)) < len(lines):
        return None
    ascending = sorted(numbers)
    # Numbers from 1 may be no positions, but counts in falling order, or as in "1 mg".
    if pattern == _NUMBER_LAST:
        must_start_at_zero = numbers == ascending[::-1]
    else:
        must_start_at_zero = "\t" not in lines[0]
    first = 0 if must_start_at_zero else min(ascending[0], 1)
    if ascending == list(range(first, first + len(ascending))):  # they are positions
        return [name for _, name in sorted(zip(numbers, names, strict=True))]
    if pattern == _NUMBER_LAST and ("\t" in lines[0] or " " not in "".join(names)):  # counts
        return names
    return None


def load_vocabulary(vocab: Any) -> Array:
    """The names in a file, a sequence, a set, or a mapping to or from positions."""
    if isinstance(vocab, str | os.PathLike):
        vocab = _from_file(Path(vocab))
    if not isinstance(vocab, Mapping):
        return as_names(sorted(vocab) if isinstance(vocab, set | frozenset) else vocab)
    by_position = {}
    for key, value in vocab.items():
        if isinstance(key, str):
            by_position[value] = key
        else:
            by_position[key] = value
    if set(by_position) != set(range(len(vocab))):
        raise ValueError(f"The positions in vocab= must run from 0 to {len(vocab) - 1}.")
    return as_names(by_position[position] for position in range(len(vocab)))


def _vocabulary_beside(path: Path) -> Path | None:
    """The file in which gensim or UCI would keep the vocabulary for this one, if it exists."""
    name = re.sub(r"\.(gz|bz2|xz)$", "", path.name)
    candidates = [f"{path.name}.vocab", f"{name}.vocab"]
    if "docword" in name:
        uci_name = name.replace("docword", "vocab", 1)
        candidates += [uci_name, f"{uci_name}.gz"]
    for candidate in candidates:
        if (path.parent / candidate).is_file():
            return path.parent / candidate
    return None


def _has_stray_last_name(path: Path, names: Array, width: int) -> bool:
    """Whether a sorted list has one name too many, out of order and on an unfinished line.

    The vocabulary of UCI's KOS corpus does.
    """
    if not (len(names) == width + 1 > 100 and names[-1] < names[-2]):
        return False
    with open_bytes(path) as file:
        is_unfinished = file.read()[-1] not in b"\r\n"
    return is_unfinished and (names[:-2] < names[1:-1]).mean() >= 0.99


def find_vocabulary(path: Path | None, vocab: Any, width: int = 0) -> tuple[Array | None, str]:
    """The names in ``vocab``, or else in a file beside ``path``; and what messages call them."""
    if vocab is None and path is not None:
        vocab = _vocabulary_beside(path)
    names = None if vocab is None else load_vocabulary(vocab)
    if names is None or not isinstance(vocab, str | os.PathLike):
        return names, "The vocabulary"
    if _has_stray_last_name(Path(vocab), names, width):
        note(f"{vocab}: {quoted(names[-1])} is one name too many, and is left out.")
        names = names[:-1]
    return names, str(vocab)
