"""The word rules that the options ask for, with their stop words and phrases."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.columns import as_names
from dpfm._model.recipe import Recipe
from dpfm._rows.matching import folded
from dpfm._support.notes import listed, note
from dpfm._tools.read.languages import built_in_lists, find_languages
from dpfm._tools.read.request import Request
from dpfm._tools.read.side_files import read_list
from dpfm._tools.read.vocabularies import load_vocabulary
from dpfm._tools.read.words import RULES, WordRules

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 400, 1000  # in which the languages are looked for
_COMMENT = re.compile(r"(^|\s)(#|//).*|\|.*")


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


def _named_languages(stop_words: Any) -> list[str]:
    """The languages that ``stop_words=`` names, if that is what it does."""
    if isinstance(stop_words, os.PathLike) or (
        isinstance(stop_words, str) and Path(stop_words).is_file()
    ):
        is_name = isinstance(stop_words, str) and stop_words.lower() in built_in_lists()
        return [str(stop_words).lower()] if is_name else []
    is_text = isinstance(stop_words, str)
    entries = re.split(r"\s*[,+\s]\s*", stop_words.strip()) if is_text else as_names(stop_words)
    names = [folded(entry) for entry in entries]
    unknown = [name for name in names if name not in built_in_lists()]
    if not unknown:
        return names
    known = listed(built_in_lists(), 99)
    if is_text and all(map(str.isalpha, names)):
        raise FileNotFoundError(
            f"There is no file {stop_words}, nor is it one of the languages {known}, or 'none'."
        )
    if 2 * len(unknown) <= len(names):
        raise ValueError(
            f"stop_words= has languages, and {listed(unknown)}. Give words beside languages with "
            f"extra_stop_words=. The languages are {known}."
        )
    return []


def _stop_list(stop_words: Any) -> tuple[set[str], bool]:
    """The words that ``stop_words=`` stands for, and whether the user listed them."""
    name = str(stop_words).lower() if isinstance(stop_words, str | bool) else ""
    if name in ("none", "false"):
        return set(), False
    languages = ["english"] if name == "true" else _named_languages(stop_words)
    if languages:
        return _stop_words_of(languages), False
    return _listed_words(stop_words), True


def _stop_words_of(languages: list[str]) -> set[str]:
    return {word for language in languages for word in built_in_lists()[language]}


def _found_stop_words(texts: list[str], recipe: Recipe) -> set[str]:
    """The stop words of the languages that a sample of the texts is in."""
    rules = WordRules(recipe)
    chosen = np.random.default_rng(0).permutation(len(texts))[:_SAMPLE_TEXTS]
    sample = [rules.terms(texts[row][:_SAMPLE_CHARACTERS]) for row in chosen]
    if not recipe.lowercase:
        sample = [list(map(str.lower, words)) for words in sample]
    languages = find_languages(sample)
    if languages != ["english"]:
        names = " and ".join(map(str.title, languages))
        note(f"The stop words of {names} suit the texts best. For others, set stop_words=.")
    return _stop_words_of(languages)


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
        stop_words, is_listed = _found_stop_words(first_texts, recipe), False
    elif options.stop_words is None:  # the model's own
        stop_words, is_listed = set(choice), False
    else:
        stop_words, is_listed = _stop_list(choice)
    extra = set() if options.extra_stop_words is None else _listed_words(options.extra_stop_words)
    stop_words |= extra
    user_stop_words = stop_words if is_listed else extra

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
