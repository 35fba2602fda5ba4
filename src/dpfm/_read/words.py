"""Cutting text into words. Whatever lists words passes through the same rules as the texts."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dpfm._counts import Columns, as_names
from dpfm._data.matching import match_names
from dpfm._read.files import read_lines
from dpfm._recipe import Recipe
from dpfm._utils.checks import one_of
from dpfm._utils.extras import require
from dpfm._utils.native import Array
from dpfm._utils.notes import listed

VERSION = 2  # 0.2.0 neither cut its stop words nor took the dot off a small İ

# scikit-learn's list lacks these, and what is left of "doesn't" or "we've" ...
_ALSO_STOPPED = "aren couldn did didn does doesn doing don hadn hasn haven having isn just ll"
_ALSO_STOPPED += " mustn shall shouldn ve wasn weren wouldn"
# ... and has these, which can be a topic's subject.
_NOT_STOPPED = "bill cry detail fire front interest mill system thick thin"

# Thai, Lao, kana and Han, which are written without spaces.
_UNSPACED = "\u0e01-\u0eff\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_ASCII_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]+")  # the rule of `_word_pattern`, but faster
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\u00ad\u200c\u200d\u2060\ufeff]")  # colour codes too


@cache
def _word_pattern() -> re.Pattern[str]:
    r"""A letter, then letters, digits or marks. \w alone would cut Hindi at every vowel sign."""
    codes = range(0x300, 0xFFFF)
    marks = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
    return re.compile(rf"[^\W\d_](?:[^\W_]|[{marks}])+")


def stop_list(given: Any) -> tuple[set[str], bool]:
    """The entries, and whether the user listed them."""
    name = str(given).lower() if isinstance(given, str | bool) else None
    if name in ("none", "false"):
        return set(), False
    if name in ("english", "true"):
        return {*ENGLISH_STOP_WORDS, *_ALSO_STOPPED.split()} - {*_NOT_STOPPED.split()}, False
    if not isinstance(given, str | os.PathLike):
        return set(as_names(given)), True
    if not (name and name.isalpha()) or Path(given).is_file():
        return set(re.findall(r"[^\s,;]+", " ".join(read_lines(Path(given))))), True
    lists = require("stop_words", "text", f"A list of {name} stop words")
    if name not in lists.AVAILABLE_LANGUAGES:
        known = listed(sorted(lists.AVAILABLE_LANGUAGES), 99)
        raise FileNotFoundError(f"There is no file {given}, nor is it one of {known} or 'none'.")
    return set(lists.get_stop_words(name)), False


class WordRules:
    """The rules in a recipe. A change to what they give needs a new `VERSION`."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, pattern = recipe, recipe.token_pattern
        try:
            self._pattern = None if pattern is None else re.compile(pattern)
        except re.error as error:
            raise ValueError(f"token_pattern= is not a regular expression: {error}.") from None
        if self._pattern and self._pattern.groups > 1:
            raise ValueError("token_pattern= may have one group at most; write others as (?:...).")
        self._stem: Callable[[str], str] = str
        if recipe.stemmer is not None:
            snowball = require("snowballstemmer", "text", "Stemming")
            language = one_of("stemmer", recipe.stemmer, *snowball.algorithms())
            self._stem = cache(snowball.stemmer(language).stemWord)
        self._stopped = {self._normalised(own, True) for own in recipe.stop_words or ()}
        stopped = [self.cut(own) for own in recipe.stop_words or () if recipe.word_rules]
        self._stopped |= {self._normalised(own[0], True) for own in stopped if len(own) == 1}
        # Runs of words that are taken together, and whether they are then kept.
        phrases = [self.cut(own) for own in recipe.phrases or ()]
        self._runs = {self._keys(own): False for own in stopped if len(own) > 1}
        self._runs |= {self._keys(own): True for own in phrases if len(own) > 1}
        self._firsts = {run[0] for run in self._runs}
        self._lengths = sorted({len(run) for run in self._runs}, reverse=True)

    def _normalised(self, text: str, lowercase: bool) -> str:
        if "\x1b" in text or not text.isascii():
            text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        text = text.lower() if lowercase else text
        return text.replace("i\u0307", "i") if self._recipe.word_rules else text

    def _keys(self, words: list[str]) -> tuple[str, ...]:
        return tuple(map(self._stem, map(str.lower, words)))

    def stem(self, term: str) -> str:
        return " ".join(map(self._stem, term.split(" ")))

    def cut(self, text: str) -> list[str]:
        """Unspaced scripts give overlapping pairs of characters."""
        text = self._normalised(text, self._recipe.lowercase is not False)
        if self._pattern or text.isascii():
            return (self._pattern or _ASCII_WORD).findall(text)
        words: list[str] = []
        for turn, own in enumerate(UNSPACED_RUN.split(text)):
            pairs = (own[at : at + 2] for at in range(max(1, len(own) - 1)))
            words += pairs if turn % 2 else _word_pattern().findall(own)
        return words

    def terms(self, text: str) -> list[str]:
        """Words and phrases, the longest first. Single stop words are still in."""
        if not self._runs:
            return self.cut(text)
        terms = []
        for words in map(self.cut, re.split(r"[.,;:!?]\s", text)):
            keys, at = self._keys(words), 0
            while at < len(words):
                runs = (keys[at : at + size] for size in self._lengths if keys[at] in self._firsts)
                run = next((own for own in runs if own in self._runs), keys[at : at + 1])
                terms += [" ".join(words[at : (at := at + len(run))])] * self._runs.get(run, True)
        return terms

    def is_stopped(self, word: str) -> bool:
        return self._normalised(word, True) in self._stopped

    def key(self, entry: str) -> str:
        """What a listed entry is counted as; or "" if a text never gives it."""
        # A pattern's group may match only in a context, which an entry lacks.
        terms = self.terms(entry) or [entry] * bool(self._pattern and self._pattern.groups)
        return self.stem(terms[0]) if len(terms) == 1 and not self.is_stopped(terms[0]) else ""


def as_columns(entries: Iterable[str], columns: Columns) -> Array:
    """Each entry's position among named columns, or -1. Words pass through the columns' rules."""
    given, wanted = as_names(entries), as_names(() if columns.names is None else columns.names)
    recipe, (distinct, turns) = columns.recipe, np.unique(given, return_inverse=True)
    places = match_names(distinct, wanted, recipe.merge_spellings is not False)
    if recipe.kind == "words" or recipe.stemmer:
        rules = WordRules(recipe)
        key = rules.key if recipe.kind == "words" else rules.stem
        known = {name: at for at, name in enumerate(wanted)}  # a vocabulary may list stems
        known |= {key(name): at for at, name in reversed([*enumerate(wanted)])} | {"": -1}
        for at in np.flatnonzero((places < 0) | bool(recipe.stemmer)):
            places[at] = known.get(key(distinct[at]), places[at])
    return places[turns]
