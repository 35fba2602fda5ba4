"""The lists of stop words that come with the package, and which of them some texts need."""

import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from importlib import resources
from itertools import chain

from dpfm._tools.read.words import UNSPACED_CHARACTERS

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
    if word not in by_word and UNSPACED_CHARACTERS.occurs_in(word[:1]):
        return [each for each in by_word.get(word[0], []) if each in ("chinese", "japanese")]
    return by_word.get(word, [])


def _unclaimed(words: Iterable[str], found: list[str]) -> dict[str, list[str]]:
    """Those words that some language lists, but none of those ``found``, with their languages."""
    unclaimed = {}
    for word in words:
        languages = _languages_of(word)
        if languages and set(found).isdisjoint(languages):
            unclaimed[word] = languages
    return unclaimed


def _best_language(
    tally: Counter[str], unclaimed: dict[str, list[str]], least_tokens: float
) -> str | None:
    """The language that has most of a tally's ``unclaimed`` tokens, if those are enough."""
    words = tally.keys() & unclaimed.keys()
    if len(words) < _FEWEST_WORDS:
        return None
    n_tokens: dict[str, int] = defaultdict(int)
    n_words: dict[str, int] = defaultdict(int)
    for word in words:
        for language in unclaimed[word]:
            n_words[language] += 1
            n_tokens[language] += tally[word]
    best = max(sorted(n_tokens), key=lambda language: (n_tokens[language], language == "english"))
    is_enough = n_words[best] >= _FEWEST_WORDS and n_tokens[best] >= least_tokens
    return best if is_enough else None


def find_languages(texts: list[list[str]]) -> list[str]:
    """The languages of some texts, given their words in lower case.

    The main one comes first, and is English unless the words show another. Any that several of the
    texts have follow it.
    """
    whole = Counter(chain.from_iterable(texts))
    has_pairs = UNSPACED_CHARACTERS.occurs_in("".join(whole))  # which are not listed as they are
    unclaimed = _unclaimed(whole if has_pairs else whole.keys() & _languages_by_word().keys(), [])
    found = [_best_language(whole, unclaimed, _LEAST_PART_OF_CORPUS * whole.total()) or "english"]
    while True:
        unclaimed = _unclaimed(unclaimed, found)
        votes = []
        for words in texts:
            tally = Counter(filter(unclaimed.__contains__, words))
            votes.append(_best_language(tally, unclaimed, _LEAST_PART_OF_TEXT * len(words)))
        leaders = Counter(filter(None, votes)).most_common(1)
        if not leaders or leaders[0][1] < _LEAST_PART_OF_TEXTS * len(texts):
            return found
        found.append(leaders[0][0])
