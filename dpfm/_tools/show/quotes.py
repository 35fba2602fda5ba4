"""Finding a model's words in texts, and the stretch of a text that has the most of a topic."""

import unicodedata
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np

from dpfm._model.columns import Columns
from dpfm._support.arrays import Array
from dpfm._tools.read.passages import SENTENCE_END
from dpfm._tools.read.words import UNSPACED_RUN, WordRules, find_columns, without_markup

LENGTH = 240  # characters
_MID_SENTENCE = 0.6  # what a stretch counts for, if it does not start with a sentence


def _bare(letter: str) -> str:
    """The letter without case, accents or width, and so the same before and after any word rule."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", letter).casefold())
    return "".join(sign for sign in decomposed if unicodedata.category(sign) not in ("Mn", "Cf"))


def _term_spans(terms: list[str], text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each of a text's terms, which come in its order; (0, 0) if not found."""
    letters = set(text).union(*set(terms))
    to_bare = {ord(letter): _bare(letter) for letter in letters}
    bare_lengths = {chr(code): len(bare) for code, bare in to_bare.items()}
    bare_text = text.translate(to_bare)
    # The position in the text of each position in the bare text, and of its end.
    origins = np.repeat(np.arange(len(text) + 1), [*map(bare_lengths.__getitem__, text), 1])
    position = 0
    for term in terms:
        bounds = []
        for word in term.translate(to_bare).split():
            start = bare_text.find(word, position)
            if start < 0:
                continue
            bounds += [start, start + len(word)]
            # In a script without spaces, the terms are pairs of letters, which overlap.
            position = start + (1 if UNSPACED_RUN.match(word) else len(word))
        if bounds:
            yield origins[bounds[0]], origins[bounds[-1]]
        else:
            yield 0, 0


def find_words(columns: Columns, texts: Mapping[int, str]) -> dict[int, tuple[str, Array]]:
    """Each text on one line, and the start, end and column of each word that the model counts."""
    recipe = columns.recipe
    rules = WordRules(recipe)
    terms = {row: rules.terms(text) for row, text in texts.items()}
    distinct = list(set[str]().union(*terms.values()))
    column_of = dict(zip(distinct, find_columns(distinct, columns), strict=True))
    skips_markup = "no markup" in (recipe.word_rules or ()) and not recipe.token_pattern
    by_row = {}
    for row, text in texts.items():
        if skips_markup:
            text = without_markup(text)
        line = " ".join(text.split())
        words = []
        for (start, end), term in zip(_term_spans(terms[row], line), terms[row], strict=True):
            if end > 0 and column_of[term] >= 0:
                words.append((start, end, column_of[term]))
        by_row[row] = (line, np.array(words, int).reshape(-1, 3))
    return by_row


def _best_start(text: str, words: Array, weights: Array, sentence_starts: list[int]) -> int:
    """The position where the distinct words that follow weigh the most. Of equals, the last."""
    changes = np.zeros(len(text) + 1)  # in a stretch's weight, as its start moves along the text
    latest_starts: dict[int, int] = {}  # by column
    for start, end, column in words.tolist():
        # A word counts for the stretches that hold it, but no earlier word of its column.
        earliest = max(end - LENGTH, latest_starts.get(column, -1) + 1)
        changes[min(start, earliest)] += weights[column]
        changes[start + 1] -= weights[column]
        latest_starts[column] = start
    worth = np.zeros(len(changes))
    worth[words[:, 0]] = _MID_SENTENCE
    worth[sentence_starts] = 1
    scores = changes.cumsum().round(9) * worth
    return len(text) - int(scores[::-1].argmax())


def _merge_overlaps(spans: list[list[int]]) -> list[tuple[int, int]]:
    """The spans, which come in order, with each joined to the one before it if they overlap."""
    merged: list[tuple[int, int]] = []
    for start, end in spans:
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
        else:
            merged.append((start, end))
    return merged


def quote(text: str, words: Array, weights: Array) -> tuple[str, list[tuple[int, int]]]:
    """The stretch whose ``words`` have the most of the columns' ``weights``, and their spans.

    ``words`` has a start, an end and a column in each line, as `find_words` gives them.
    """
    words = words[weights[words[:, 2]] > 0]
    sentence_starts = [0, *(match.end() for match in SENTENCE_END.finditer(text))]
    start = 0
    if len(text) > LENGTH and len(words):
        start = _best_start(text, words, weights, sentence_starts)
    # Near the text's end there is room for earlier sentences.
    late_starts = [position for position in sentence_starts if position >= len(text) - LENGTH]
    start = min([start, *late_starts])

    words = words[(words[:, 0] >= start) & (words[:, 1] <= start + LENGTH)]
    stop = min(start + LENGTH, len(text))
    if stop < len(text):
        last_space = text.rfind(" ", stop - LENGTH // 4, stop + 1)
        if last_space > 0:
            stop = words[:, 1].max(initial=last_space)

    opening = "" if start in sentence_starts else "…"
    closing = "…" if stop < len(text) and stop + 1 not in sentence_starts else ""
    spans = _merge_overlaps((words[:, :2] - start + len(opening)).tolist())
    return opening + text[start:stop] + closing, spans


def pieces(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """The text cut at the spans, so that every second piece is a marked one."""
    cuts = [0, *chain.from_iterable(spans), len(text)]
    return [text[start:stop] for start, stop in pairwise(cuts)]
