"""The lists of stop words that come with the package, and which of them some texts need."""

import tomllib
from collections import Counter
from functools import cache
from importlib import resources

from dpfm._tools.read.words import UNSPACED_RUN

_FEWEST_WORDS = 3  # distinct ones; a few names or codes, such as "de" and "la", are no language
_LEAST_PART_OF_CORPUS = 0.05  # of all tokens, for the main language
_LEAST_PART_OF_TEXT, _LEAST_PART_OF_TEXTS = 0.1, 0.02  # for a further one


@cache
def built_in_lists() -> dict[str, frozenset[str]]:
    """The stop words, by language."""
    text = (resources.files("dpfm._tools.read") / "assets/stop_words.toml").read_text("utf-8")
    return {language: frozenset(words.split()) for language, words in tomllib.loads(text).items()}


@cache
def _languages_by_word() -> dict[str, list[str]]:
    languages: dict[str, list[str]] = {}
    for language, words in built_in_lists().items():
        for word in words:
            languages.setdefault(word, []).append(language)
    return languages


def _languages_of(word: str) -> list[str]:
    """The languages that list a word; or, if it is a pair of characters, the first of them."""
    by_word = _languages_by_word()
    if word not in by_word and UNSPACED_RUN.match(word):
        return [each for each in by_word.get(word[0], []) if each in ("chinese", "japanese")]
    return by_word.get(word, [])


def _best_language(tally: Counter[str], found: list[str], least_part: float) -> str | None:
    """The language that lists most of the tokens that those already ``found`` do not, if enough."""
    n_tokens: Counter[str] = Counter()
    n_words: Counter[str] = Counter()
    for word, n_uses in tally.items():
        languages = _languages_of(word)
        if languages and set(found).isdisjoint(languages):
            n_words.update(languages)
            n_tokens.update(dict.fromkeys(languages, n_uses))
    if not n_tokens:
        return None
    best = max(sorted(n_tokens), key=lambda language: (n_tokens[language], language == "english"))
    is_enough = n_words[best] >= _FEWEST_WORDS and n_tokens[best] >= least_part * tally.total()
    return best if is_enough else None


def find_languages(texts: list[list[str]]) -> list[str]:
    """The languages of some texts, given their words: the main one, and any that several have.

    The main one is English unless the words show another.
    """
    tallies = [Counter(map(str.lower, words)) for words in texts]
    whole: Counter[str] = Counter()
    for tally in tallies:
        whole.update(tally)
    found = [_best_language(whole, [], _LEAST_PART_OF_CORPUS) or "english"]
    while True:
        votes = [_best_language(tally, found, _LEAST_PART_OF_TEXT) for tally in tallies]
        leaders = Counter(filter(None, votes)).most_common(1)
        if not leaders or leaders[0][1] < _LEAST_PART_OF_TEXTS * len(texts):
            return found
        found.append(leaders[0][0])
