"""Counting the words of texts: in a list, on the lines of a file, or in a folder of files."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._data.matching import trimmed
from dpfm._data.shards import natural_order
from dpfm._read.cells import BLANK, Coder, as_text
from dpfm._read.files import WESTERN, find_encoding, open_text, read_lines, suffix
from dpfm._read.found import Found, Request
from dpfm._read.words import Tokeniser
from dpfm._utils.notes import counted, listed, note

_PART_WORDS = 1 << 18
_KEPT = 1000  # characters
_NOT_TEXT = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".xls", ".xlsx", ".zip", ".png", ".jpg"}


def count_texts(texts: Iterable[Any], request: Request) -> Found:
    """A text may also be a list of tokens, which are taken as they are."""
    rules = {"stop_words": "english", "token_pattern": None, "lowercase": True}
    tokenise = Tokeniser(**{name: request.setting(name, usual) for name, usual in rules.items()})
    numbers: dict[str, int] = {}

    def coder(stop_words: set[str]) -> Coder:
        def number(token: Any) -> int:
            word = as_text(token)
            is_dropped = not word or word.lower() in stop_words
            return BLANK if is_dropped else numbers.setdefault(word, len(numbers))

        return Coder(number)

    words = coder(tokenise.stop_words)
    tokens = words if request.options.stop_words is not None else coder(set())
    n_rows, has_prose, starts = 0, False, []
    rows: list[int] = []
    columns: list[int] = []
    counts: list[int] = []

    def flush() -> None:
        kept = np.array(columns, np.int64) != BLANK
        request.entries.add(*(np.array(part, np.int64)[kept] for part in (rows, columns, counts)))
        del rows[:], columns[:], counts[:]

    for n_rows, text in enumerate(texts, start=1):
        is_cut = isinstance(text, list | tuple | np.ndarray)
        has_prose |= not is_cut and bool(as_text(text))
        tally = Counter(map(as_text, text) if is_cut else tokenise(as_text(text)))
        if request.options.keep_text:
            starts.append((" ".join(tally) if is_cut else as_text(text))[:_KEPT])
        rows += [n_rows - 1] * len(tally)
        columns += map((tokens if is_cut else words).__getitem__, tally)
        counts += tally.values()
        if len(rows) >= _PART_WORDS:
            flush()
    flush()
    names = as_names(numbers)
    order = np.argsort(names, kind="stable")
    return Found(
        (n_rows, len(names)),
        "words" if has_prose else "items",
        names[order],
        metadata=pd.DataFrame({"text": starts}) if starts else None,
        targets=np.argsort(order),
        recipe=tokenise.recipe(),
    )


def read_text_lines(path: Path, request: Request) -> Found:
    return count_texts(read_lines(path, request.options.encoding), request)


def _files_under(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link back to itself
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    files_only = (path for path in found if path.is_file())
    return sorted(files_only, key=lambda path: [natural_order(part) for part in path.parts])


def read_text_folder(folder: Path, request: Request) -> Found:
    """Each file is a row, and the subfolder that it is in its label."""
    kept: list[Path] = []
    skipped: list[str] = []
    western: list[str] = []

    def texts() -> Iterator[str]:
        for path in _files_under(folder):
            name = path.relative_to(folder)
            if suffix(path) in _NOT_TEXT or path.name.lower() in ("thumbs.db", "desktop.ini"):
                skipped.append(str(name))
                continue
            encoding = find_encoding(path, request.options.encoding, quiet=True)
            with open_text(path, encoding, "replace" if encoding == WESTERN else "strict") as file:
                start = file.read(4096)
                if start.count("\0") > 2 and start.count("\0") > len(start) / 1000:
                    skipped.append(str(name))
                    continue
                text = start + file.read()
            if encoding == WESTERN and request.options.encoding is None:
                western.append(str(name))
            kept.append(name)
            yield text

    found = count_texts(texts(), request)
    if skipped:
        note(
            f"{folder}: {counted(len(skipped), 'file')} left out as not plain text "
            f"({listed(skipped)})."
        )
    if western:
        note(
            f"{folder}: {counted(len(western), 'file')} read as Latin-1, not UTF-8 "
            f"({listed(western)}). If that is wrong, set encoding=."
        )
    found.row_names = pd.Index([trimmed(path.as_posix()) for path in kept], name="file")
    labels = [trimmed(path.parts[0]) if len(path.parts) > 1 else None for path in kept]
    found.labels = np.array(labels, object) if any(labels) else None
    return found
