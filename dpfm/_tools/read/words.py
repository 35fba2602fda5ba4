"""Cutting text into words. Whatever lists words passes through the same rules as the texts."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby

import numpy as np

from dpfm._model.columns import Columns, as_names
from dpfm._model.recipe import Recipe
from dpfm._rows.matching import match_names
from dpfm._support.arrays import Array
from dpfm._support.checks import one_of
from dpfm._support.extras import require
from dpfm._tools.read._scanner import CharacterSet, find_words

# A model saves the rules that it was fitted with. A change to what any text gives is a new rule.
RULES = (
    "plain i",  # a small İ loses its dot
    "cut stop words",  # stop words are cut as texts are
    "leading digits",  # as in 401k
    "no markup",  # such as tags, entities and web addresses
    "whole entries",  # a listed phrase holds its lone digits and letters, and leaves no pair behind
    "broken words",  # a word that is broken at a line's end is joined
    "plain passages",  # a text is rid of its markup and such breaks before it is cut into passages
)

# Thai, Lao, kana and Han, which are written without spaces.
_UNSPACED = "\u0e01-\u0eff\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\u00ad\u200c\u200d\u2060\ufeff]")  # colour codes too
UNSPACED_CHARACTERS = CharacterSet(UNSPACED_RUN)
_INVISIBLE_STARTS = CharacterSet(re.compile(f"\x1b|{_INVISIBLE.pattern}"))
_CLAUSE_END = re.compile(r"[.,;:!?]\s")  # which no phrase crosses
_LINE_BREAK = re.compile(r"[-\u00ad\u2010](?<=([^\W\d_]).)[ \t]*[\r\n]\s*(?=([^\W\d_]))")
_ENTITY = re.compile(r"&(?:amp;)*(#?\w+;)")
_VALUE = r"""=(?:"[^"<]*"|'[^'<]*'|[^\s<>]+)"""
_TAG = re.compile(
    r"<(?:!--.*?--|(script|style)\b[^<>]*>.*?</\1|(?:!doctype|\?xml) [^<>]*"
    rf"|/?[a-z][a-z\d:-]*(?:\s+[\w:-]+{_VALUE}(?:\s+[\w:-]+(?:{_VALUE})?+)*+)?\s*/?)>",
    re.DOTALL | re.IGNORECASE,
)
_ENDING = r"(?:(?:com|org|gov|edu)\b|(?:net|[a-z]{2})/)"
# The sign of a web address, which is found far faster than `_ADDRESS` itself
_DOMAIN = re.compile(rf"\.(?:(?<=www\.)|{_ENDING})", re.IGNORECASE)
_ADDRESS = re.compile(
    rf"(?ai)(?:(?:https?|ftp)://|\bwww\.|(?<![\w.+-])[\w.+-]{{1,64}}(?:@[\w-]+\.\w|\.{_ENDING}))"
    "[!#-;=?-~\u00c0-\u1fff]*"
)


def without_markup(text: str) -> str:
    """A text with its entities decoded, and with spaces for its tags and addresses."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "://" in text or "@" in text or _DOMAIN.search(text):
        text = _ADDRESS.sub(" ", text)
    return text


def without_breaks(text: str) -> str:
    """A text in which the words that a hyphen breaks at a line's end are whole.

    The hyphen stays before a capital that follows a small letter, as in "Anglo-Saxon".
    """
    if "\n" not in text and "\r" not in text:
        return text
    return _LINE_BREAK.sub(lambda at: "-" if at[1].islower() and at[2].isupper() else "", text)


def _user_pattern(token_pattern: str | None) -> re.Pattern[str] | None:
    """The user's pattern of a word, compiled and checked, if there is one."""
    if token_pattern is None:
        return None
    try:
        pattern = re.compile(token_pattern)
    except re.error as error:
        raise ValueError(f"token_pattern= is not a regular expression: {error}.") from None
    if pattern.groups > 1:
        raise ValueError("token_pattern= may have one group at most; write others as (?:...).")
    return pattern


def _stemmer(language: str | None) -> Callable[[str], str]:
    """A function that gives a word's stem; or, without a language, the word itself."""
    if language is None:
        return str
    snowball = require("snowballstemmer", "text", "Stemming")
    language = one_of("stemmer", language, *snowball.algorithms())
    return cache(snowball.stemmer(language).stemWord)


class WordRules:
    """Cuts texts into words and phrases, by the rules in a recipe."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._rules = recipe.word_rules or ()
        self._digits_may_lead = "leading digits" in self._rules
        self._pattern = _user_pattern(recipe.token_pattern)
        self._stem = _stemmer(recipe.stemmer)
        stop_words = recipe.stop_words or ()
        self._stopped = {self._normalised(word, lowercase=True) for word in stop_words}
        self._unspaced_stops = self._unspaced_stop_pattern()

        # Runs of words that are taken together: a phrase is kept, and a stopped run is not.
        self._is_run_kept: dict[tuple[str, ...], bool] = {}
        if "cut stop words" in self._rules:
            for pieces in map(self.pieces, stop_words):
                if len(pieces) == 1:
                    self._stopped.add(self._normalised(pieces[0], lowercase=True))
                elif pieces:
                    self._is_run_kept[self._keys(pieces)] = False
        for pieces in map(self.pieces, recipe.phrases or ()):
            if len(pieces) > 1:
                self._is_run_kept[self._keys(pieces)] = True
        self._run_starts = {run[0] for run in self._is_run_kept}
        self._run_lengths = sorted({len(run) for run in self._is_run_kept}, reverse=True)
        self._is_word = cache(lambda piece: bool(self._pattern or self.cut(piece)))
        self._may_be_in_phrase = cache(self._is_spaced_word)

    def _unspaced_stop_pattern(self) -> re.Pattern[str]:
        """A pattern of the stop words in scripts without spaces, at which a text is broken."""
        words: set[str] = set()
        if "cut stop words" in self._rules and "whole entries" in self._rules:
            words = set(filter(UNSPACED_RUN.fullmatch, self._stopped))
        longest_first = sorted(words, key=len, reverse=True)
        return re.compile("|".join(longest_first) or "$^")  # "$^" is found in no word

    def _normalised(self, text: str, lowercase: bool) -> str:
        """A text in Unicode's compatibility form, without invisible characters."""
        if text.isascii() and "\x1b" not in text:
            return text.lower() if lowercase else text
        if _INVISIBLE_STARTS.occurs_in(text):
            text = _INVISIBLE.sub("", text)
        text = unicodedata.normalize("NFKC", text)
        if lowercase:
            text = text.lower()
        if "plain i" in self._rules and "\u0307" in text:  # one character is found far faster
            text = text.replace("i\u0307", "i")
        return text

    def _keys(self, words: list[str]) -> tuple[str, ...]:
        """The words' stems in lower case, by which runs are recognised."""
        return tuple(map(self._stem, map(str.lower, words)))

    def stem(self, term: str) -> str:
        """A word's stem, or a phrase with each of its words stemmed."""
        if " " not in term:
            return self._stem(term)
        return " ".join(map(self._stem, term.split(" ")))

    def cut(self, text: str, has_scraps: bool = False) -> list[str]:
        """A text's words. A script without spaces gives overlapping pairs of characters.

        With ``has_scraps``, numbers and lone letters are words too.
        """
        text = self._normalised(text, self._recipe.lowercase is not False)
        if self._pattern:
            return self._pattern.findall(text)
        if text.isascii() or not UNSPACED_CHARACTERS.occurs_in(text):
            return find_words(text, self._digits_may_lead, has_scraps)
        words: list[str] = []
        for number, stretch in enumerate(UNSPACED_RUN.split(text)):
            if number % 2 == 0:  # the stretches with spaces and without them alternate
                words += find_words(stretch, self._digits_may_lead, has_scraps)
                continue
            for run in self._unspaced_stops.split(stretch):
                if len(run) == 1:
                    words.append(run)
                else:
                    words += (run[start : start + 2] for start in range(len(run) - 1))
        return words

    def pieces(self, text: str) -> list[str]:
        """A text cut into what phrases are made of, which may include numbers and lone letters."""
        return self.cut(text, "whole entries" in self._rules)

    def terms(self, text: str) -> list[str]:
        """A text's words and phrases. The longest phrase wins; single stop words are still in."""
        text = self._plain(text)
        if not self._is_run_kept:
            return self.cut(text)
        terms = []
        for clause in _CLAUSE_END.split(text):
            pieces = self.pieces(clause)
            keys = self._keys(pieces)
            start = 0
            while start < len(pieces):
                run = self._longest_run(keys, start) if keys[start] in self._run_starts else None
                if run is None:
                    if self._is_word(pieces[start]):
                        terms.append(pieces[start])
                    start += 1
                else:
                    if self._is_run_kept[run]:
                        terms.append(" ".join(pieces[start : start + len(run)]))
                    start += len(run)
        return terms

    def runs_of_words(self, text: str) -> Iterator[list[str]]:
        """The stretches of a text that have no punctuation or stop word, and could be phrases."""
        for clause in _CLAUSE_END.split(self._plain(text)):
            for is_usable, run in groupby(self.pieces(clause), self._may_be_in_phrase):
                if is_usable:
                    yield list(run)

    def _plain(self, text: str) -> str:
        """A text without its markup and its broken words, as far as the rules take those out."""
        if self._pattern:
            return text
        if "no markup" in self._rules:
            text = without_markup(text)
        return without_breaks(text) if "broken words" in self._rules else text

    def before_passages(self, text: str) -> str:
        """A text as it is cut into passages."""
        return self._plain(text) if "plain passages" in self._rules else text

    def _is_spaced_word(self, piece: str) -> bool:
        return self._is_word(piece) and not (self.is_stopped(piece) or UNSPACED_RUN.search(piece))

    def _longest_run(self, keys: tuple[str, ...], start: int) -> tuple[str, ...] | None:
        """The longest phrase or stopped run that begins at ``keys[start]``, if there is one."""
        for length in self._run_lengths:
            run = keys[start : start + length]
            if run in self._is_run_kept:
                return run
        return None

    def is_stopped(self, word: str) -> bool:
        return self._normalised(word, lowercase=True) in self._stopped

    def are_stopped(self, words: list[str]) -> Array:
        """Whether each word is stopped. Most lists are normal already, which one check shows."""
        together = " ".join(words)
        are_normal = self._normalised(together, lowercase=True) == together
        is_stopped = self._stopped.__contains__ if are_normal else self.is_stopped
        return np.fromiter(map(is_stopped, words), bool, len(words))

    def key(self, entry: str) -> str:
        """What a listed entry is counted as; or "" if a text never gives it."""
        terms = self.terms(entry)
        # A pattern's group may match only in a context, which an entry lacks.
        if not terms and self._pattern and self._pattern.groups:
            terms = [entry]
        if len(terms) != 1 or self.is_stopped(terms[0]):
            return ""
        return self.stem(terms[0])


def find_columns(entries: Iterable[str], columns: Columns) -> Array:
    """Each entry's position among named columns, or -1. Words pass through the columns' rules."""
    recipe = columns.recipe
    distinct, codes = np.unique(as_names(entries), return_inverse=True)
    names = as_names(() if columns.names is None else columns.names)
    places = match_names(distinct, names, recipe.merge_spellings is not False)
    if recipe.kind == "words" or recipe.stemmer:
        rules = WordRules(recipe)
        key_of = rules.key if recipe.kind == "words" else rules.stem
        # A name is its own key too, since a vocabulary may list stems.
        place_of_key = {name: place for place, name in enumerate(names)}
        for place in reversed(range(len(names))):  # so that the first of a key's names wins
            place_of_key[key_of(names[place])] = place
        place_of_key[""] = -1
        to_look_up = np.arange(len(distinct)) if recipe.stemmer else np.flatnonzero(places < 0)
        for entry in to_look_up:
            places[entry] = place_of_key.get(key_of(distinct[entry]), places[entry])
    return places[codes]
