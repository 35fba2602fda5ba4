"""A user's keywords: reading them from JSON or a table, and finding their columns."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dpfm._counts import Columns
from dpfm._data.column_types import BARE_NA, is_missing
from dpfm._data.matching import folded, group_key, trimmed
from dpfm._read.cells import as_name
from dpfm._read.files import read_lines
from dpfm._read.side_files import is_text, read_rows
from dpfm._read.words import as_columns
from dpfm._utils.native import Array
from dpfm._utils.notes import counted, listed, note, quoted

_TOPIC_NAMES = ("topic", "theme", "name", "category", "label", "code")
_WORD_NAMES = ("word", "keyword", "term", "token", "feature", "item", "seed")
_FORMS = 'Give JSON such as {"space": ["nasa", "orbit"]}, or a table with the header topic,word.'


def read_keywords(path: Path) -> dict[str, Any]:
    """Topics come in the order of their first lines."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file of keywords at {path}.")
    found = _from_json(path) if is_text(path) else None
    if not (found := _from_table(path) if found is None else found):
        raise ValueError(f"{path} holds no keywords. {_FORMS}")
    return found


def _from_json(path: Path) -> dict[str, Any] | None:
    """None for a table, also if that is a list of JSON records."""

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{path} has the topic {quoted(twice[0])} twice.")
        return dict(pairs)

    if not (text := "\n".join(read_lines(path)).strip()):
        return {}
    try:
        return json.loads(text, object_pairs_hook=distinct) if text[0] == "{" else None
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}. {_FORMS}") from None


def _places(row: list[str], names: tuple[str, ...]) -> list[int]:
    """The columns with the first of these names that occurs, as in "Words" or "word 2"."""
    heads = [re.sub(r"s?[\s_.]*\d*$", "", folded(cell)) for cell in row]
    first = next((name for name in names if name in heads), None)
    return [at for at, own in enumerate(heads) if own == first]


def _from_table(path: Path) -> dict[str, Any]:
    rows = [[as_name(cell) for cell in row] for row in read_rows(path)]
    rows = [row for row in rows if any(row)]
    headers = (row for row in rows if _places(row, _TOPIC_NAMES) and _places(row, _WORD_NAMES))
    if (header := next(headers, None)) is None:
        first = listed(rows[0] if rows else ())
        raise ValueError(f"The first line of {path} has {first}. {_FORMS}")
    topic_at, places = _places(header, _TOPIC_NAMES)[0], _places(header, _WORD_NAMES)
    is_last = not any(header[places[-1] + 1 :])  # so that keywords may run on across the line
    # An item's name may hold a comma, so only a column called "words" or the like holds lists.
    marks = "[,;|\n]" if folded(header[places[0]]).endswith("s") else "\n"
    names: dict[str, str] = {}
    found: dict[str, list[str]] = {}
    for row in (own for own in rows[rows.index(header) :] if own != header):
        if not is_last and any(row[len(header) :]):
            cure = "Put quotes around a list of keywords"
            raise ValueError(f"In {path}, the line {listed(row)} has too many fields. {cure}.")
        cells = [own for at, own in enumerate(row) if at in places or (is_last and at > places[-1])]
        cells[1:] = [own for own in cells[1:] if own != BARE_NA and not is_missing(own)]  # padding
        if words := [*filter(None, map(trimmed, re.split(marks, "\n".join(cells))))]:
            if not (topic := "".join(row[topic_at : topic_at + 1])):
                raise ValueError(f"In {path}, the keyword {quoted(words[0])} has no topic.")
            found.setdefault(names.setdefault(group_key(topic), topic), []).extend(words)
    return found


def keyword_columns(codebook: Sequence[tuple[str, Sequence[str]]], columns: Columns) -> list[Array]:
    """Each topic's columns. A keyword stands for all that have its name, or fit its * and ?."""
    if (names := columns.names) is None:
        raise ValueError(
            "keywords need named columns, but these have no names. Read the data with vocab=, or "
            "pass feature_names."
        )
    words = list(dict.fromkeys(word for _, own in codebook for word in own))
    texts = names.astype(str)
    found = {}
    for word, place in zip(words, as_columns(words, columns), strict=True):
        if word not in texts and re.search("[*?]", word):  # "HLA-A*02" may be a column's name
            pattern = re.escape(folded(word)).replace(r"\*", r"\S*").replace(r"\?", r"\S")
            found[word] = [at for at, own in enumerate(texts) if re.fullmatch(pattern, folded(own))]
        else:
            found[word] = np.flatnonzero((texts == texts[place]) & (place >= 0)).tolist()
    if len(missing := [word for word in words if not found[word]]) == len(words):
        raise ValueError(
            f"No keyword is a column: they are {listed(words)}, and the columns {listed(names)}."
        )
    if missing:
        note(
            f"No column matches {counted(len(missing), 'keyword')}: {listed(missing, 30)}. Stop "
            "words, words beyond min_df= or max_df=, and phrases not in phrases= are not columns."
        )
    return [
        np.array(sorted({at for word in own for at in found[word]}), int) for _, own in codebook
    ]
