"""Reading a user's keywords, from JSON or from a table."""

import json
import re
from pathlib import Path
from typing import Any

from dpfm._rows.column_types import BARE_NA, is_missing
from dpfm._rows.matching import folded, group_key, trimmed
from dpfm._support.notes import listed, quoted
from dpfm._tools.read.cells import as_name
from dpfm._tools.read.files import read_lines
from dpfm._tools.read.side_files import is_text, read_rows

_TOPIC_NAMES = ("topic", "theme", "name", "category", "label", "code")
_WORD_NAMES = ("word", "keyword", "term", "token", "feature", "item", "seed")
_FORMS = 'Give JSON such as {"space": ["nasa", "orbit"]}, or a table with the header topic,word.'


def read_keywords(path: Path) -> dict[str, Any]:
    """Each topic's keywords. The topics come in the order of their first lines."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file of keywords at {path}.")
    keywords = _from_json(path) if is_text(path) else None
    if keywords is None:
        keywords = _from_table(path)
    if not keywords:
        raise ValueError(f"{path} holds no keywords. {_FORMS}")
    return keywords


def _from_json(path: Path) -> dict[str, Any] | None:
    """The file's JSON object; None if it is a table, which may be a list of JSON records."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{path} has the topic {quoted(name)} twice.")
        return dict(pairs)

    text = "\n".join(read_lines(path)).strip()
    if not text:
        return {}
    if not text.startswith("{"):
        return None
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}. {_FORMS}") from None


def _places(row: list[str], names: tuple[str, ...]) -> list[int]:
    """The columns with the first of these names that occurs, as in "Words" or "word 2"."""
    titles = [re.sub(r"s?[\s_.]*\d*$", "", folded(cell)) for cell in row]
    first = next((name for name in names if name in titles), None)
    return [place for place, title in enumerate(titles) if title == first]


def _from_table(path: Path) -> dict[str, Any]:
    rows = [[as_name(cell) for cell in row] for row in read_rows(path)]
    rows = [row for row in rows if any(row)]
    headers = (row for row in rows if _places(row, _TOPIC_NAMES) and _places(row, _WORD_NAMES))
    header = next(headers, None)
    if header is None:
        first = listed(rows[0] if rows else ())
        raise ValueError(f"The first line of {path} has {first}. {_FORMS}")
    topic_place = _places(header, _TOPIC_NAMES)[0]
    spellings: dict[str, str] = {}  # the first of each topic's name
    keywords: dict[str, list[str]] = {}
    for row in rows[rows.index(header) :]:
        words = [] if row == header else _words_of(row, header, path)
        if not words:
            continue
        topic = row[topic_place] if topic_place < len(row) else ""
        if not topic:
            raise ValueError(f"In {path}, the keyword {quoted(words[0])} has no topic.")
        topic = spellings.setdefault(group_key(topic), topic)
        keywords.setdefault(topic, []).extend(words)
    return keywords


def _words_of(row: list[str], header: list[str], path: Path) -> list[str]:
    """The keywords on one line. If their columns are the last, they may run on across the line."""
    places = _places(header, _WORD_NAMES)
    cells = [row[place] for place in places if place < len(row)]
    if not any(header[places[-1] + 1 :]):
        cells += row[places[-1] + 1 :]
    elif any(row[len(header) :]):
        cure = "Put quotes around a list of keywords"
        raise ValueError(f"In {path}, the line {listed(row)} has too many fields. {cure}.")
    cells[1:] = [cell for cell in cells[1:] if cell != BARE_NA and not is_missing(cell)]  # padding
    # An item's name may hold a comma, so only a column called "words" or the like holds lists.
    separators = "[,;|\n]" if folded(header[places[0]]).endswith("s") else "\n"
    words = map(trimmed, re.split(separators, "\n".join(cells)))
    return [word for word in words if word]
