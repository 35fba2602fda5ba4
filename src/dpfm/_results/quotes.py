"""Finding a model's words in texts, and the stretch of a text that has the most of a topic."""

import unicodedata
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from dpfm._counts import Columns
from dpfm._read.passages import SENTENCE_END
from dpfm._read.words import UNSPACED_RUN, WordRules, as_columns, without_markup
from dpfm._utils.native import Array

LENGTH = 240  # characters
_MID_SENTENCE = 0.6  # what a stretch counts for, if it starts there


def _bare(letter: str) -> str:
    """Without case, accents or width, so that it is the same before and after any word rule."""
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", letter).casefold())
    return "".join(own for own in parts if unicodedata.category(own) not in ("Mn", "Cf"))


def _located(terms: list[str], text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each of a text's terms, which come in its order."""
    table = {ord(own): _bare(own) for own in set(text).union(*set(terms))}
    sizes = {chr(code): len(own) for code, own in table.items()}
    origins = np.repeat(np.arange(len(text) + 1), [*map(sizes.__getitem__, text), 1])
    bare, at = text.translate(table), 0
    for term in terms:
        found = []
        for word in term.translate(table).split():
            if (start := bare.find(word, at)) >= 0:
                found += [start, start + len(word)]
                at = start + (1 if UNSPACED_RUN.match(word) else len(word))  # pairs overlap
        yield (origins[found[0]], origins[found[-1]]) if found else (0, 0)


def find_words(columns: Columns, texts: Mapping[int, str]) -> dict[int, tuple[str, Array]]:
    """Each text on one line, and the start, end and column of each word that the model counts."""
    recipe, rules = columns.recipe, WordRules(columns.recipe)
    terms = {row: rules.terms(text) for row, text in texts.items()}
    distinct = list(set[str]().union(*terms.values()))
    known, found = dict(zip(distinct, as_columns(distinct, columns), strict=True)), {}
    skips_markup = "no markup" in (recipe.word_rules or ()) and not recipe.token_pattern
    for row, text in texts.items():
        line = " ".join((without_markup(text) if skips_markup else text).split())
        pairs = zip(_located(terms[row], line), terms[row], strict=True)
        words = [(*span, known[term]) for span, term in pairs if span[1] and known[term] >= 0]
        found[row] = line, np.array(words, int).reshape(-1, 3)
    return found


def _best_start(text: str, words: Array, weights: Array, sentences: list[int]) -> int:
    """Where the distinct words that follow weigh the most. Of equal places, the last."""
    gains, latest = np.zeros(len(text) + 1), dict[int, int]()
    for start, end, column in words.tolist():
        gains[min(start, max(end - LENGTH, latest.get(column, -1) + 1))] += weights[column]
        gains[start + 1] -= weights[column]
        latest[column] = start
    worth = np.zeros(len(gains))
    worth[words[:, 0]], worth[sentences] = _MID_SENTENCE, 1
    return len(text) - int((gains.cumsum().round(9) * worth)[::-1].argmax())


def quote(text: str, words: Array, weights: Array) -> tuple[str, list[tuple[int, int]]]:
    """The stretch whose ``words`` have the most of the columns' ``weights``, and their spans."""
    words = words[weights[words[:, 2]] > 0]
    sentences = [0, *(end.end() for end in SENTENCE_END.finditer(text))]
    start = _best_start(text, words, weights, sentences) if len(text) > LENGTH and len(words) else 0
    # Near the text's end there is room for earlier sentences.
    start = min([start, *(own for own in sentences if own >= len(text) - LENGTH)])
    words = words[(words[:, 0] >= start) & (words[:, 1] <= start + LENGTH)]
    stop = min(start + LENGTH, len(text))
    if stop < len(text) and (space := text.rfind(" ", stop - LENGTH // 4, stop + 1)) > 0:
        stop = words[:, 1].max(initial=space)
    opening, spans = "…" * (start not in sentences), list[tuple[int, int]]()
    for first, last in (words[:, :2] - start + len(opening)).tolist():
        spans.append((spans.pop()[0] if spans and first < spans[-1][1] else first, last))
    is_cut = stop < len(text) and stop + 1 not in sentences
    return opening + text[start:stop] + "…" * bool(is_cut), spans


def pieces(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """The text cut at the spans, so that every second piece is a marked one."""
    cuts = [0, *(end for span in spans for end in span), len(text)]
    return [text[start:stop] for start, stop in pairwise(cuts)]
