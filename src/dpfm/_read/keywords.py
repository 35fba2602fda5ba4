"""A file of keywords: JSON, or a table with a line for each topic and word."""

import json
import re
from pathlib import Path
from typing import Any

from dpfm._data.matching import folded, trimmed
from dpfm._read import read_frame
from dpfm._read.files import read_lines
from dpfm._utils.notes import listed, quoted

_TOPIC_NAMES = ("topic", "theme", "name", "category", "label", "code")
_WORD_NAMES = ("word", "keyword", "term", "token", "feature", "item", "seed")
_FORMS = 'Give JSON such as {"space": ["nasa", "orbit"]}, or a table with the header topic,word.'


def read_keywords(path: Path) -> dict[str, Any]:
    """Topics come in the order of their first lines."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file of keywords at {path}.")
    found = None if path.suffix.lower() in (".xlsx", ".ods", ".parquet") else _from_json(path)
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


def _from_table(path: Path) -> dict[str, Any]:
    table = read_frame(path)
    heads = [folded(name).removesuffix("s") for name in table.columns]
    places = [
        [heads.index(own) for own in names if own in heads] for names in (_TOPIC_NAMES, _WORD_NAMES)
    ]
    if not all(places):
        raise ValueError(f"The first line of {path} has {listed(table.columns)}. {_FORMS}")
    # An item's name may hold a comma, so only a column called "words" or the like holds lists.
    are_lists = folded(table.columns[places[1][0]]).endswith("s")
    names: dict[str, str] = {}
    found: dict[str, list[str]] = {}
    for topic, cell in table.iloc[:, [own[0] for own in places]].to_numpy():
        if not (
            words := [*filter(None, map(trimmed, re.split("[,;]", cell) if are_lists else [cell]))]
        ):
            continue
        if not trimmed(topic):
            raise ValueError(f"In {path}, the keyword {quoted(words[0])} has no topic.")
        found.setdefault(names.setdefault(folded(topic), trimmed(topic)), []).extend(words)
    return found
