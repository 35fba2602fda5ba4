"""Counting the words of texts: in a list, on the lines of a file, or in a folder of files."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._data.matching import as_text, folded, trimmed
from dpfm._data.passages import PLACE, TEXT
from dpfm._read.cells import BLANK, numbering, unify
from dpfm._read.files import (
    WESTERN,
    files_under,
    find_encoding,
    is_binary,
    open_text,
    read_lines,
    suffix,
)
from dpfm._read.passages import cut_passages
from dpfm._read.request import ReadResult, Request
from dpfm._read.side_files import read_list
from dpfm._read.stop_words import find_language, listed_words, stop_list
from dpfm._read.vocabularies import load_vocabulary
from dpfm._read.words import RULES, WordRules
from dpfm._recipe import Recipe
from dpfm._utils.notes import counted, listed, note

_PART_WORDS = 1 << 18
_KEPT = 1000  # characters
_FIRST_TEXTS = 200  # whose starts show the language
_LONG = 2000  # words, of the median text
_LISTS = (list, tuple, np.ndarray)
_NOT_TEXT = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".xls", ".xlsx", ".zip", ".png", ".jpg"}
_NOT_TEXT |= {"thumbs.db", "desktop.ini"}


def _word_recipe(request: Request, first: list[str]) -> tuple[Recipe, list[str]]:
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
        named = find_language([word for text in first for word in plain.terms(text[:_KEPT])])
    stopped, is_listed = stop_list(named)
    extra = set() if options.extra_stop_words is None else listed_words(options.extra_stop_words)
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


def _passages(texts: Iterable[Any], size: int, sizes: list[int]) -> Iterator[str]:
    """``sizes`` gets each text's number of passages."""
    for text in texts:
        if isinstance(text, (dict, *_LISTS)) and text is not np.ma.masked:
            raise ValueError(f"passages= cuts texts, but row {len(sizes) + 1:,} is not one.")
        sizes.append(len(parts := cut_passages(as_text(text), size)))
        yield from parts


def count_texts(texts: Iterable[Any], request: Request) -> ReadResult:
    """A text may also be a list of tokens, which are taken as they are."""
    first = list(islice(texts := iter(texts), _FIRST_TEXTS))
    recipe, idle = _word_recipe(request, [text for text in first if isinstance(text, str)])
    rules, options = WordRules(recipe), request.options
    stops_tokens = options.stop_words is not None or options.extra_stop_words is not None
    numbers, as_token = numbering(str)
    as_word = cache(lambda word: BLANK if rules.is_stopped(word) else as_token(word))
    n_rows, has_prose, starts, uses = 0, False, [], np.zeros(0, np.int64)
    sizes, columns, counts = list[int](), list[int](), list[int]()

    def flush() -> None:
        rows = np.repeat(np.arange(n_rows - len(sizes), n_rows), sizes)
        entries = np.stack(
            [rows, *(np.fromiter(own, np.int64, len(own)) for own in (columns, counts))]
        )
        request.entries.add(*(entries := entries[:, entries[1] != BLANK]))
        uses.resize(len(numbers), refcheck=False)
        np.add.at(uses, *entries[1:])
        del sizes[:], columns[:], counts[:]

    texts, n_passages, lengths = chain(first, texts), list[int](), list[int]()
    if options.passages:
        texts = _passages(texts, options.passages, n_passages)
    for n_rows, text in enumerate(texts, start=1):
        is_cut = isinstance(text, _LISTS) and text is not np.ma.masked
        if isinstance(text, dict) or (is_cut and not {dict, *_LISTS}.isdisjoint(map(type, text))):
            fault = "holds nested objects, not a text or a list of tokens"
            raise ValueError(f"Row {n_rows:,} {fault}. Give each text a row of its own.")
        tally = Counter(map(as_text, text) if is_cut else rules.terms(text := as_text(text)))
        has_prose |= not is_cut and bool(text)
        if request.texts is not None:
            request.texts.append(" ".join(map(as_text, text)) if is_cut else text)
        if options.keep_text:
            starts.append((" ".join(tally) if is_cut else text)[:_KEPT])
        if n_rows <= _FIRST_TEXTS and not is_cut:
            lengths.append(tally.total())
        sizes.append(len(tally))
        columns += map(as_token if is_cut and not stops_tokens else as_word, tally)
        counts += tally.values()
        if len(columns) >= _PART_WORDS:
            flush()
    flush()
    if idle and has_prose:
        fault = "can never match, as the texts are cut and stopped"
        note(f"{counted(len(idle), 'listed word')} {fault}: {listed(idle, 10)}.")
    if options.phrases is not None and numbers and not has_prose:
        raise ValueError("phrases= applies to texts, but these are lists of tokens.")
    if options.passages is None and not request.expected_width and median(lengths or [0]) > _LONG:
        note("These texts are long, so topics may follow their authors. Try passages=150.")
    described, passages = pd.DataFrame({"text": starts}) if starts else None, None
    if n_passages:
        passages = pd.DataFrame({TEXT: np.repeat(np.arange(len(n_passages)), n_passages)})
        passages[PLACE] = passages.groupby(TEXT).cumcount()
        described, passages = None, pd.concat([passages, described], axis=1)
    names, places = unify(as_names(numbers), uses, rules.stem)
    return ReadResult(
        (len(n_passages) or n_rows, len(names)),
        "words" if has_prose or not numbers else "items",
        names,
        metadata=described,
        targets=places,
        recipe=recipe.tree(),
        passages=passages,
    )


def read_text_lines(path: Path, request: Request) -> ReadResult:
    return count_texts(read_lines(path, request.encoding_of(path), are_rows=True), request)


def read_text_folder(folder: Path, request: Request) -> ReadResult:
    """Each file is a row, and the subfolder that it is in its label."""
    kept, skipped, western = list[str](), list[str](), list[str]()

    def texts() -> Iterator[str]:
        for path in files_under(folder):
            name = trimmed(path.relative_to(folder).as_posix())
            encoding = (stated := request.options.encoding) or find_encoding(path)
            with open_text(path, encoding, "strict" if stated else "replace") as file:
                is_text = not {suffix(path), path.name.lower()} & _NOT_TEXT
                if not is_text or is_binary(start := file.read(4096)):
                    skipped.append(name)
                    continue
                western.extend([name] * (encoding in WESTERN and not stated))
                kept.append(name)
                yield start + file.read()

    found = count_texts(texts(), request)
    if skipped:
        note(f"{folder}: {counted(len(skipped), 'file')} left out as not text ({listed(skipped)}).")
    if western:
        files = f"{counted(len(western), 'file')} read as Latin-1, not UTF-8 ({listed(western)})"
        note(f"{folder}: {files}. If that is wrong, set encoding=.")
    labels = [trimmed(name.partition("/")[0]) if "/" in name else None for name in kept]
    found.row_names = pd.Index(kept, name="file")
    found.labels = np.array(labels, object) if any(labels) else None
    return found
