"""Lists of names and labels that come in a file of their own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dpfm._counts import as_names
from dpfm._data.matching import trimmed
from dpfm._read.cells import as_labels
from dpfm._read.files import read_lines
from dpfm._utils.native import Array

_WITH_COUNT = re.compile(r"(\S+)[ \t]+(\d+)")


def load_vocabulary(vocab: Any) -> Array:
    """A file of names or of "name count" lines, a sequence, or a mapping to or from positions."""
    if isinstance(vocab, str | os.PathLike):
        lines = [trimmed(line) for line in read_lines(Path(vocab))]
        pairs = [found for line in lines if (found := _WITH_COUNT.fullmatch(line))]
        words = [pair[1] for pair in pairs]
        # "item 1", "item 2" are names: no word with a count comes twice.
        return as_names(words if len(set(words)) == len(lines) else lines)
    if not isinstance(vocab, Mapping):
        return as_names(vocab)
    by_position = dict(vocab.items())
    if by_position and isinstance(next(iter(by_position)), str):
        by_position = {at: name for name, at in by_position.items()}
    if set(by_position) != set(range(len(vocab))):
        raise ValueError(f"The positions in vocab= must run from 0 to {len(vocab) - 1}.")
    return as_names(by_position[at] for at in range(len(vocab)))


def partner_vocabulary(path: Path) -> Path | None:
    """The file that UCI's or gensim's naming ties to ``path``."""
    name = re.sub(r"\.(gz|bz2|xz)$", "", path.name)
    partner = name.replace("docword", "vocab", 1)
    names = [f"{path.name}.vocab", f"{name}.vocab"] + [partner, f"{partner}.gz"] * (partner != name)
    return next((found for name in names if (found := path.parent / name).is_file()), None)


def find_vocabulary(path: Path, given: Any) -> Array | None:
    vocab = partner_vocabulary(path) if given is None else given
    return None if vocab is None else load_vocabulary(vocab)


def load_labels(labels: Any, merge: bool) -> Array:
    is_file = isinstance(labels, str | os.PathLike)
    cells = np.array(list(read_lines(Path(labels)) if is_file else labels), object)
    if cells.ndim != 1:
        raise ValueError("labels= must hold one label for each row.")
    return as_labels(cells, merge)
