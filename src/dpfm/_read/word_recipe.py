"""The word rules that the options ask for, with their stop words and phrases."""

import os
import re
import tomllib
from collections import Counter
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._counts import as_names
from dpfm._data.matching import folded
from dpfm._read.request import Request
from dpfm._read.side_files import read_list
from dpfm._read.vocabularies import load_vocabulary
from dpfm._read.words import RULES, UNSPACED_RUN, WordRules
from dpfm._recipe import Recipe
from dpfm._utils.notes import listed, note

_START = 1000  # characters of each text that show its language
_COMMENT = re.compile(r"(^|\s)(#|//).*|\|.*")


@cache
def _languages() -> dict[str, frozenset[str]]:
    text = (resources.files("dpfm._read") / "assets/stop_words.toml").read_text("utf-8")
    return {name: frozenset(words.split()) for name, words in tomllib.loads(text).items()}


def _listed_words(given: Any) -> set[str]:
    """A sequence, or a file. Spaces part a file's words only if most of its entries have some."""
    if not isinstance(given, str | os.PathLike):
        return set(as_names(given))
    text = "\n".join(_COMMENT.sub("", line) for line in read_list(Path(given)))
    entries = {own.strip() for own in re.split(r"[,;\t\n]", text)} - {""}
    is_running = 2 * sum(" " in own for own in entries) > len(entries)
    return set(" ".join(entries).split()) if is_running else entries


def _stop_list(given: Any) -> tuple[set[str], bool]:
    """The entries, and whether the user listed them."""
    name = str(given).lower() if isinstance(given, str | bool) else ""
    if name in ("none", "false"):
        return set(), False
    if (name := "english" if name == "true" else name) in _languages():
        return set(_languages()[name]), False
    if name.isalpha() and not Path(given).is_file():
        known = listed(_languages(), 99)
        raise FileNotFoundError(f"There is no file {given}, nor is it one of {known} or 'none'.")
    return _listed_words(given), True


def _find_language(words: list[str]) -> str:
    """The language whose list holds most of the words. English needs no evidence."""
    tally = Counter(map(str.lower, words))
    hits = {name: own & tally.keys() for name, own in _languages().items()}
    for name in ("chinese", "japanese"):  # their words of one character were cut into pairs
        singles = {own for own in _languages()[name] if UNSPACED_RUN.fullmatch(own) and not own[1:]}
        hits[name] |= {own for own in tally if own[0] in singles}
    sizes = {name: sum(map(tally.__getitem__, own)) for name, own in hits.items()}
    best = max(sizes, key=lambda name: (sizes[name], name == "english"))
    # A few names or codes, such as "de" and "la", are not a language.
    if best == "english" or len(hits[best]) < 3 or sizes[best] < len(words) / 20:
        return "english"
    note(f"The stop words of {best.title()} suit the texts best. For others, set stop_words=.")
    return best


def word_recipe(request: Request, first: list[str]) -> tuple[Recipe, list[str]]:
    """The rules for texts like the ``first``, and the user's entries that no text can give."""
    options, saved = request.options, request.recipe
    recipe = Recipe(
        token_pattern=request.setting("token_pattern"),
        lowercase=bool(request.setting("lowercase", True)),
        stemmer=request.setting("stemmer"),
        word_rules=RULES if saved.word_rules is None else saved.word_rules,
    )
    plain = WordRules(recipe)
    if (named := request.setting("stop_words")) is None:
        named = _find_language([word for text in first for word in plain.terms(text[:_START])])
    stopped, is_listed = _stop_list(named)
    extra = set() if options.extra_stop_words is None else _listed_words(options.extra_stop_words)
    vocab = [] if options.vocab is None else list(load_vocabulary(options.vocab))
    if isinstance(given := () if options.phrases is None else options.phrases, str | os.PathLike):
        given = [line for line in read_list(Path(given)) if line]
    entries = (*given, *vocab, *(saved.phrases or ()))
    phrases = tuple(sorted({own for own in entries if len(plain.pieces(own)) > 1}))
    recipe = replace(recipe, stop_words=tuple(sorted(stopped | extra)), phrases=phrases or None)
    rules, spellings = WordRules(recipe), dict[str, str]()
    for phrase in set(given) & set(phrases):
        other = spellings.setdefault(" ".join(plain.pieces(phrase)), phrase)
        if len({re.sub(r"[\s'\u2019./-]", "", folded(own)) for own in (phrase, other)}) > 1:
            both = f"{listed(sorted([phrase, other]))} are cut into the same words"
            raise ValueError(f"The phrases {both}. Set a token_pattern= that tells them apart.")
    listed_now = sorted(extra | stopped if is_listed and options.stop_words is not None else extra)
    idle = [own for own in listed_now if not (plain.cut(own) or plain.key(own))]
    idle += [own for own in given if " " not in rules.key(own)]
    keys = pd.Series([rules.key(own) for own in vocab], vocab, object)
    return recipe, idle + list(keys.index[(keys == "") | keys.duplicated()])
