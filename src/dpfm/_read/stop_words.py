"""Lists of words to leave out: a language's, the user's, or the one that suits some texts."""

import os
import re
import tomllib
from collections import Counter
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from dpfm._counts import as_names
from dpfm._read.side_files import read_list
from dpfm._read.words import UNSPACED_RUN
from dpfm._utils.notes import listed, note

_COMMENT = re.compile(r"(^|\s)(#|//).*|\|.*")


@cache
def _languages() -> dict[str, frozenset[str]]:
    lists = tomllib.loads(
        (resources.files("dpfm._read") / "assets/stop_words.toml").read_text("utf-8")
    )
    return {name: frozenset(text.split()) for name, text in lists.items()}


def listed_words(given: Any) -> set[str]:
    """A sequence, or a file. Spaces part a file's words only if most of its entries have some."""
    if not isinstance(given, str | os.PathLike):
        return set(as_names(given))
    text = "\n".join(_COMMENT.sub("", line) for line in read_list(Path(given)))
    entries = {own.strip() for own in re.split(r"[,;\t\n]", text)} - {""}
    is_running = 2 * sum(" " in own for own in entries) > len(entries)
    return set(" ".join(entries).split()) if is_running else entries


def stop_list(given: Any) -> tuple[set[str], bool]:
    """The entries, and whether the user listed them."""
    name = str(given).lower() if isinstance(given, str | bool) else ""
    if name in ("none", "false"):
        return set(), False
    if (name := "english" if name == "true" else name) in _languages():
        return set(_languages()[name]), False
    if name.isalpha() and not Path(given).is_file():
        known = listed(_languages(), 99)
        raise FileNotFoundError(f"There is no file {given}, nor is it one of {known} or 'none'.")
    return listed_words(given), True


def find_language(words: list[str]) -> str:
    """The language whose list holds most of the words. English needs no evidence."""
    tally = Counter(map(str.lower, words))
    hits = {name: own & tally.keys() for name, own in _languages().items()}
    for name in ("chinese", "japanese"):  # a word of one character lies inside the pairs
        singles = {own for own in _languages()[name] if UNSPACED_RUN.fullmatch(own) and not own[1:]}
        hits[name] |= {own for own in tally if own[0] in singles}
    sizes = {name: sum(map(tally.__getitem__, own)) for name, own in hits.items()}
    best = max(sizes, key=lambda name: (sizes[name], name == "english"))
    # A few names or codes, such as "de" and "la", are not a language.
    if best == "english" or len(hits[best]) < 3 or sizes[best] < len(words) / 20:
        return "english"
    note(f"The stop words of {best.title()} suit the texts best. For others, set stop_words=.")
    return best
