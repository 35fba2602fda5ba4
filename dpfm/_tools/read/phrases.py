"""Finding the pairs of words that act as one, such as "united states"."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from dpfm._tools.read.words import WordRules

_FEWEST_TEXTS = 5
_LEAST_NPMI = 0.5


def find_phrases(texts: Iterable[str], rules: WordRules) -> list[str]:
    """The pairs of neighbours that several texts have, and that are far commoner than by chance."""
    n_tokens: Counter[str] = Counter()
    n_uses: Counter[tuple[str, str]] = Counter()
    n_texts: Counter[tuple[str, str]] = Counter()
    for text in texts:
        pairs: list[tuple[str, str]] = []
        for run in rules.runs_of_words(text):
            n_tokens.update(run)
            pairs += pairwise(run)
        n_uses.update(pairs)
        n_texts.update(set(pairs))
    total = n_tokens.total()
    phrases = []
    for (first, second), n_with_pair in n_texts.items():
        if n_with_pair >= _FEWEST_TEXTS and first != second:
            frequency = n_uses[first, second] / total
            lift = frequency * total**2 / (n_tokens[first] * n_tokens[second])
            if math.log(lift) >= -_LEAST_NPMI * math.log(frequency):
                phrases.append(f"{first} {second}")
    return phrases
