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

from dpfm._model.columns import as_names
from dpfm._model.recipe import Recipe
from dpfm._rows.matching import folded
from dpfm._support.notes import listed, note
from dpfm._tools.read.request import Request
from dpfm._tools.read.side_files import read_list
from dpfm._tools.read.vocabularies import load_vocabulary
from dpfm._tools.read.words import RULES, UNSPACED_RUN, WordRules

_SAMPLE_CHARACTERS = 1000  # how much of each text is looked at to find the language
_COMMENT = re.compile(r"(^|\s)(#|//).*|\|.*")


@cache
def _built_in_lists() -> dict[str, frozenset[str]]:
    """The stop words that come with the package, by language."""
    text = (resources.files("dpfm._tools.read") / "assets/stop_words.toml").read_text("utf-8")
    return {language: frozenset(words.split()) for language, words in tomllib.loads(text).items()}


def _listed_words(source: Any) -> set[str]:
    """The words in a sequence or a file.

    Spaces separate a file's words only if most of its entries have some.
    """
    if not isinstance(source, str | os.PathLike):
        return set(as_names(source))
    text = "\n".join(_COMMENT.sub("", line) for line in read_list(Path(source)))
    entries = {entry.strip() for entry in re.split(r"[,;\t\n]", text)} - {""}
    n_with_spaces = sum(" " in entry for entry in entries)
    if 2 * n_with_spaces > len(entries):
        return set(" ".join(entries).split())
    return entries


def _stop_list(stop_words: Any) -> tuple[set[str], bool]:
    """The words that ``stop_words=`` stands for, and whether the user listed them."""
    name = str(stop_words).lower() if isinstance(stop_words, str | bool) else ""
    if name in ("none", "false"):
        return set(), False
    if name == "true":
        name = "english"
    if name in _built_in_lists():
        return set(_built_in_lists()[name]), False
    if name.isalpha() and not Path(stop_words).is_file():
        known = listed(_built_in_lists(), 99)
        raise FileNotFoundError(
            f"There is no file {stop_words}, nor is it one of {known} or 'none'."
        )
    return _listed_words(stop_words), True


def _find_language(words: list[str]) -> str:
    """The language whose list holds most of the words. English needs no evidence."""
    tally = Counter(map(str.lower, words))
    lists = _built_in_lists()
    hits = {language: stop_words & tally.keys() for language, stop_words in lists.items()}
    for language in ("chinese", "japanese"):  # their words of one character were cut into pairs
        characters = {
            word for word in lists[language] if len(word) == 1 and UNSPACED_RUN.fullmatch(word)
        }
        hits[language] |= {word for word in tally if word[0] in characters}
    n_tokens = {language: sum(tally[word] for word in hits[language]) for language in hits}
    best = max(n_tokens, key=lambda language: (n_tokens[language], language == "english"))
    # A few names or codes, such as "de" and "la", are not a language.
    if best == "english" or len(hits[best]) < 3 or n_tokens[best] < len(words) / 20:
        return "english"
    note(f"The stop words of {best.title()} suit the texts best. For others, set stop_words=.")
    return best


def is_automatic(phrases: Any) -> bool:
    """Whether ``phrases=`` asks for them to be found."""
    return isinstance(phrases, str) and phrases == "auto"


def _listed_phrases(phrases: Any) -> Any:
    """The entries of ``phrases=``, which may be a file or a sequence."""
    if phrases is None or is_automatic(phrases):
        return ()
    if isinstance(phrases, str | os.PathLike):
        return [line for line in read_list(Path(phrases)) if line]
    return phrases


def _require_distinct(phrases: set[str], rules: WordRules) -> None:
    """Refuse two phrases that are cut alike, unless they differ only in case or in separators."""

    def bare(phrase: str) -> str:
        return re.sub(r"[\s'\u2019./-]", "", folded(phrase))

    first_by_words: dict[str, str] = {}
    for phrase in phrases:
        first = first_by_words.setdefault(" ".join(rules.pieces(phrase)), phrase)
        if bare(phrase) != bare(first):
            both = f"{listed(sorted([phrase, first]))} are cut into the same words"
            raise ValueError(f"The phrases {both}. Set a token_pattern= that tells them apart.")


def word_recipe(request: Request, first_texts: list[str]) -> tuple[Recipe, list[str]]:
    """The rules for an input that starts with these texts, and the entries that can never match.

    Those are the user's stop words, phrases and names of a vocabulary that no text can give.
    """
    options = request.options
    saved = request.recipe
    recipe = Recipe(
        token_pattern=request.setting("token_pattern"),
        lowercase=bool(request.setting("lowercase", True)),
        stemmer=request.setting("stemmer"),
        word_rules=RULES if saved.word_rules is None else saved.word_rules,
    )
    plain_rules = WordRules(recipe)  # without stop words or phrases

    choice = request.setting("stop_words")
    if choice is None:
        samples = (text[:_SAMPLE_CHARACTERS] for text in first_texts)
        choice = _find_language([word for text in samples for word in plain_rules.terms(text)])
    stop_words, is_listed = _stop_list(choice)
    extra = set() if options.extra_stop_words is None else _listed_words(options.extra_stop_words)
    stop_words |= extra
    user_stop_words = stop_words if is_listed and options.stop_words is not None else extra

    vocab = [] if options.vocab is None else list(load_vocabulary(options.vocab))
    user_phrases = _listed_phrases(options.phrases)
    candidates = (*user_phrases, *vocab, *(saved.phrases or ()))
    phrases = tuple(sorted({entry for entry in candidates if len(plain_rules.pieces(entry)) > 1}))
    recipe = replace(recipe, stop_words=tuple(sorted(stop_words)), phrases=phrases or None)
    rules = WordRules(recipe)
    _require_distinct(set(user_phrases) & set(phrases), plain_rules)

    unmatchable = [
        word
        for word in sorted(user_stop_words)
        if not (plain_rules.cut(word) or plain_rules.key(word))
    ]
    unmatchable += [phrase for phrase in user_phrases if " " not in rules.key(phrase)]
    keys = pd.Series([rules.key(name) for name in vocab], vocab, object)
    unmatchable += list(keys.index[(keys == "") | keys.duplicated()])
    return recipe, unmatchable
