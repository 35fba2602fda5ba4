"""Lists of names that come apart from the counts."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dpfm._counts import as_names
from dpfm._data.matching import trimmed
from dpfm._read.files import open_bytes, read_lines, suffix
from dpfm._read.side_files import read_list
from dpfm._utils.files import reporting_damage
from dpfm._utils.native import Array
from dpfm._utils.notes import note, quoted

_NUMBER_FIRST = re.compile(r"(?P<at>\d+)[\t ,](?P<name>[^\t]+)(\t\d+)?")
_NUMBER_LAST = re.compile(r"(?P<name>[^\t]+?)([\t ]+|(?<!\d),)(?P<at>\d+)")


def _from_file(path: Path) -> Any:
    """Names; names with their counts; or names with their positions, as gensim saves them."""
    if suffix(path) == ".json":
        with reporting_damage(path):
            return json.loads("\n".join(read_lines(path)))
    lines = [trimmed(line) for line in read_list(path)]
    if len(lines) > 1 and lines[0].isdecimal() and lines[1].count("\t") == 2:
        del lines[0]  # gensim's number of documents
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        pairs = [*filter(None, map(pattern.fullmatch, lines))]
        names, numbers = [own["name"] for own in pairs], [int(own["at"]) for own in pairs]
        # If a name comes twice, as in "item 1" and "item 2", the numbers belong to the names.
        if not pairs or len(set(names)) < len(lines):
            continue
        ranks = sorted(numbers)
        # Numbers from 1 may be no positions, but counts in falling order, or as in "1 mg".
        is_doubtful = numbers == ranks[::-1] if pattern == _NUMBER_LAST else "\t" not in lines[0]
        first = 0 if is_doubtful else min(ranks[0], 1)
        if ranks == list(range(first, first + len(ranks))):
            return [name for _, name in sorted(zip(numbers, names, strict=True))]
        if pattern == _NUMBER_LAST and ("\t" in lines[0] or " " not in "".join(names)):
            return names
    return lines


def load_vocabulary(vocab: Any) -> Array:
    """A file, a sequence, or a mapping to or from positions."""
    vocab = _from_file(Path(vocab)) if isinstance(vocab, str | os.PathLike) else vocab
    if not isinstance(vocab, Mapping):
        return as_names(sorted(vocab) if isinstance(vocab, set | frozenset) else vocab)
    names = dict(pair[::-1] if isinstance(pair[0], str) else pair for pair in vocab.items())
    if set(names) != set(range(len(vocab))):
        raise ValueError(f"The positions in vocab= must run from 0 to {len(vocab) - 1}.")
    return as_names(names[at] for at in range(len(vocab)))


def find_vocabulary(path: Path | None, vocab: Any, width: int = 0) -> tuple[Array | None, str]:
    """The names given, or those that UCI or gensim would put beside ``path``; and their origin."""
    if vocab is None and path is not None:
        name = re.sub(r"\.(gz|bz2|xz)$", "", path.name)
        uci = name.replace("docword", "vocab", 1)
        partners = [f"{path.name}.vocab", f"{name}.vocab"] + [uci, f"{uci}.gz"] * (uci != name)
        vocab = next((found for own in partners if (found := path.parent / own).is_file()), None)
    if not isinstance(vocab, str | os.PathLike):
        return None if vocab is None else load_vocabulary(vocab), "The vocabulary"
    names = load_vocabulary(vocab)
    # The vocabulary of UCI's KOS corpus has a stray last name, out of order and unfinished.
    if len(names) == width + 1 > 100 and names[-1] < names[-2]:
        with open_bytes(Path(vocab)) as file:
            if file.read()[-1] not in b"\r\n" and (names[:-2] < names[1:-1]).mean() >= 0.99:
                note(f"{vocab}: {quoted(names[-1])} is one name too many, and is left out.")
                names = names[:-1]
    return names, str(vocab)
