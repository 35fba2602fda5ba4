"""Counting the words of texts: in a list, on the lines of a file, or in a folder of files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._data.matching import as_text, trimmed
from dpfm._data.passages import PLACE, TEXT
from dpfm._read import files
from dpfm._read.cells import BLANK, numbering, unify
from dpfm._read.passages import cut_passages
from dpfm._read.request import ReadResult, Request
from dpfm._read.word_recipe import word_recipe
from dpfm._read.words import WordRules
from dpfm._utils.notes import counted, listed, note

_PART_WORDS = 1 << 18
_FIRST_TEXTS = 200  # whose starts show the language
_LONG = 2000  # words, of the median text
_LISTS = (list, tuple, np.ndarray)
_NOT_TEXT = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".xls", ".xlsx", ".zip", ".png", ".jpg"}
_NOT_TEXT |= {"thumbs.db", "desktop.ini"}


def _passages(texts: Iterable[Any], size: int, sizes: list[int]) -> Iterator[str]:
    """Each text's number of passages is appended to ``sizes``."""
    for text in texts:
        if isinstance(text, (dict, *_LISTS)) and text is not np.ma.masked:
            raise ValueError(f"passages= cuts texts, but row {len(sizes) + 1:,} is not one.")
        sizes.append(len(parts := cut_passages(as_text(text), size)))
        yield from parts


def count_texts(texts: Iterable[Any], request: Request) -> ReadResult:
    """A text may also be a list of tokens, which are taken as they are."""
    first = list(islice(texts := iter(texts), _FIRST_TEXTS))
    recipe, idle = word_recipe(request, [text for text in first if isinstance(text, str)])
    rules, options = WordRules(recipe), request.options
    stops_tokens = options.stop_words is not None or options.extra_stop_words is not None
    numbers, as_token = numbering(str)
    as_word = cache(lambda word: BLANK if rules.is_stopped(word) else as_token(word))
    n_rows, has_prose, kept, uses = 0, False, [], np.zeros(0, np.int64)
    sizes, columns, counts = list[int](), list[int](), list[int]()

    def flush() -> None:
        rows = np.repeat(np.arange(n_rows - len(sizes), n_rows), sizes)
        words, amounts = (np.fromiter(own, np.int64, len(own)) for own in (columns, counts))
        is_kept = words != BLANK
        request.entries.add(rows[is_kept], words[is_kept], amounts[is_kept])
        uses.resize(len(numbers), refcheck=False)
        np.add.at(uses, words[is_kept], amounts[is_kept])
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
            kept.append(" ".join(tally) if is_cut else text)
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
    described, passages = pd.DataFrame({"text": kept}) if kept else None, None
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
    return count_texts(files.read_lines(path, request.encoding_of(path), are_rows=True), request)


def read_text_folder(folder: Path, request: Request) -> ReadResult:
    """Each file is a row, and the subfolder that it is in its label."""
    kept, skipped, western = list[str](), list[str](), list[str]()
    stated = request.options.encoding

    def texts() -> Iterator[str]:
        for path in files.files_under(folder):
            name = trimmed(path.relative_to(folder).as_posix())
            if {files.suffix(path), path.name.lower()} & _NOT_TEXT:
                skipped.append(name)
                continue
            encoding = stated or files.find_encoding(path)
            with files.open_text(path, encoding, "strict" if stated else "replace") as file:
                if files.is_binary(start := file.read(4096)):
                    skipped.append(name)
                    continue
                western.extend([name] * (encoding in files.WESTERN and not stated))
                kept.append(name)
                yield start + file.read()

    found = count_texts(texts(), request)
    if skipped:
        note(f"{folder}: {counted(len(skipped), 'file')} left out as not text ({listed(skipped)}).")
    if western:
        which = f"{counted(len(western), 'file')} read as Latin-1, not UTF-8 ({listed(western)})"
        note(f"{folder}: {which}. If that is wrong, set encoding=.")
    labels = [trimmed(name.partition("/")[0]) if "/" in name else None for name in kept]
    found.row_names = pd.Index(kept, name="file")
    found.labels = np.array(labels, object) if any(labels) else None
    return found
