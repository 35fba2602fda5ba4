"""Cutting text into words. Whatever lists words passes through the same rules as the texts."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from dpfm._counts import Columns, as_names
from dpfm._data.matching import match_names
from dpfm._recipe import Recipe
from dpfm._utils.checks import one_of
from dpfm._utils.extras import require
from dpfm._utils.native import Array

# A model saves those that it was fitted with. A change to what any text gives is a new rule.
RULES = (
    "plain i",  # a small İ loses its dot
    "cut stop words",  # as texts are
    "leading digits",  # as in 401k
    "no markup",  # such as tags, entities and web addresses
    "whole entries",  # a listed phrase holds its lone digits and letters, and leaves no pair behind
)

# Thai, Lao, kana and Han, which are written without spaces.
_UNSPACED = "\u0e01-\u0eff\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\u00ad\u200c\u200d\u2060\ufeff]")  # colour codes too
_ENTITY = re.compile(r"&(?:amp;)*(#?\w+;)")
_VALUE = r"""=(?:"[^"<]*"|'[^'<]*'|[^\s<>]+)"""
_TAG = re.compile(
    r"<(?:!--.*?--|(script|style)\b[^<>]*>.*?</\1|(?:!doctype|\?xml) [^<>]*"
    rf"|/?[a-z][a-z\d:-]*(?:\s+[\w:-]+{_VALUE}(?:\s+[\w:-]+(?:{_VALUE})?+)*+)?\s*/?)>",
    re.DOTALL | re.IGNORECASE,
)
_ENDING = r"(?:(?:com|org|gov|edu)\b|(?:net|[a-z]{2})/)"
_DOMAIN = re.compile(rf"\.(?:(?<=www\.)|{_ENDING})", re.IGNORECASE)  # found far faster than this:
_ADDRESS = re.compile(
    rf"(?ai)(?:(?:https?|ftp)://|\bwww\.|(?<![\w.+-])[\w.+-]{{1,64}}(?:@[\w-]+\.\w|\.{_ENDING}))"
    "[!#-;=?-~\u00c0-\u1fff]*"
)


@cache
def _word_pattern(is_ascii: bool, has_digits: bool, has_scraps: bool) -> re.Pattern[str]:
    r"""A letter, then letters, digits or marks. \w alone would cut Hindi at every vowel sign.

    With ``has_digits``, a number may come first. ``has_scraps`` adds numbers and lone letters.
    """
    letter, first, more = "[A-Za-z]", "[A-Za-z0-9]", "[A-Za-z0-9]"  # the same rule, but faster
    if not is_ascii:
        codes = range(0x300, 0xFFFF)
        marks = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
        letter, first, more = r"[^\W\d]", r"\w", rf"[\w{marks}]"  # `cut` takes out each _
    number = r"(?<=\d)(?<!\d\d)(?<!\d[.,]\d)\d*+(?:[.,]\d++)*+"  # from its first digit on
    others = rf"|{number}{letter}{more}*" * has_digits + rf"|{number}|(?<={letter})" * has_scraps
    return re.compile(rf"{first}(?:(?<={letter}){more}++{others})")


def without_markup(text: str) -> str:
    text = _ENTITY.sub(lambda found: html.unescape(f"&{found[1]}"), text) if "&" in text else text
    text = _TAG.sub(" ", text) if "<" in text else text
    return _ADDRESS.sub(" ", text) if "://" in text or "@" in text or _DOMAIN.search(text) else text


class WordRules:
    """The rules in a recipe."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, pattern = recipe, recipe.token_pattern
        self._rules = recipe.word_rules or ()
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
        entries = self._stopped if "cut stop words" in self._rules else set()
        unspaced = set(
            filter(UNSPACED_RUN.fullmatch, entries if "whole entries" in self._rules else ())
        )
        self._breaks = re.compile("|".join(sorted(unspaced, key=len, reverse=True)) or "$^")
        stopped = [self.pieces(own) for own in recipe.stop_words or () if entries]
        self._stopped |= {self._normalised(own[0], True) for own in stopped if len(own) == 1}
        # Runs of words that are taken together, and whether they are then kept.
        phrases = [self.pieces(own) for own in recipe.phrases or ()]
        self._runs = {self._keys(own): False for own in stopped if len(own) > 1}
        self._runs |= {self._keys(own): True for own in phrases if len(own) > 1}
        self._is_word = cache(lambda piece: bool(self._pattern or self.cut(piece)))
        self._firsts = {run[0] for run in self._runs}
        self._lengths = sorted({len(run) for run in self._runs}, reverse=True)

    def _normalised(self, text: str, lowercase: bool) -> str:
        if "\x1b" in text or not text.isascii():
            text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
        text = text.lower() if lowercase else text
        return text.replace("i\u0307", "i") if "plain i" in self._rules else text

    def _keys(self, words: list[str]) -> tuple[str, ...]:
        return tuple(map(self._stem, map(str.lower, words)))

    def stem(self, term: str) -> str:
        return " ".join(map(self._stem, term.split(" ")))

    def cut(self, text: str, has_scraps: bool = False) -> list[str]:
        """Unspaced scripts give overlapping pairs of characters."""
        text = self._normalised(text, self._recipe.lowercase is not False)
        if self._pattern:
            return self._pattern.findall(text)
        pattern = _word_pattern(text.isascii(), "leading digits" in self._rules, has_scraps)
        if text.isascii():
            return pattern.findall(text)
        words: list[str] = []
        for turn, own in enumerate(UNSPACED_RUN.split(text.replace("_", " "))):
            for run in self._breaks.split(own) if turn % 2 else ():
                words += (run[at : at + 2] for at in range(len(run) - (len(run) > 1)))
            words += () if turn % 2 else pattern.findall(own)
        return words

    def pieces(self, text: str) -> list[str]:
        """What phrases are made of."""
        return self.cut(text, "whole entries" in self._rules)

    def terms(self, text: str) -> list[str]:
        """Words and phrases, the longest first. Single stop words are still in."""
        if "no markup" in self._rules and not self._pattern:
            text = without_markup(text)
        if not self._runs:
            return self.cut(text)
        terms = []
        for words in map(self.pieces, re.split(r"[.,;:!?]\s", text)):
            keys, at = self._keys(words), 0
            while at < len(words):
                runs = (keys[at : at + size] for size in self._lengths if keys[at] in self._firsts)
                run = next((own for own in runs if own in self._runs), keys[at : at + 1])
                term = " ".join(words[at : (at := at + len(run))])
                terms += [term] * self._runs.get(run, self._is_word(term))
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
