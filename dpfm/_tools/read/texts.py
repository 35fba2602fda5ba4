"""Counting the words of texts: in a list, on the lines of a file, or in a folder of files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from dpfm._rows.matching import as_text, trimmed
from dpfm._rows.passages import PLACE, TEXT
from dpfm._support.notes import counted, listed, note
from dpfm._tools.read import files
from dpfm._tools.read.cells import unify
from dpfm._tools.read.passages import cut_passages
from dpfm._tools.read.phrases import find_phrases
from dpfm._tools.read.request import ReadResult, Request
from dpfm._tools.read.word_recipe import is_automatic, word_recipe
from dpfm._tools.read.words import WordRules

_CHUNK_TOKENS = 1 << 19
_FIRST_TEXTS = 200  # how many texts are looked at for their length
_SEARCHED_CHARACTERS = 100_000_000  # of the texts that are held, to find languages and phrases in
_TEXT_OVERHEAD = 50  # the bytes that Python takes for a text beside its characters
_LONG_TEXT = 2000  # if the median text has more words than this, passages are suggested
_LISTS = (list, tuple, np.ndarray)
_NOT_TEXT = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".xls", ".xlsx", ".zip", ".png", ".jpg"}
_NOT_TEXT |= {"thumbs.db", "desktop.ini"}


def _passages(
    texts: Iterable[Any], rules: WordRules, size: int, n_passages: list[int]
) -> Iterator[str]:
    """Yield the texts' passages, and append each text's number of them to ``n_passages``."""
    for text in texts:
        if isinstance(text, (dict, *_LISTS)) and text is not np.ma.masked:
            raise ValueError(f"passages= cuts texts, but row {len(n_passages) + 1:,} is not one.")
        passages = cut_passages(rules.before_passages(as_text(text)), size)
        n_passages.append(len(passages))
        yield from passages


class _WordCounter:
    """Counts row after row into a request's entries, with a column for each spelling."""

    def __init__(self, rules: WordRules, request: Request) -> None:
        self._rules = rules
        self._request = request
        self.n_rows = 0
        self.has_prose = False  # whether any row was a text that is not empty
        self.kept_texts: list[str] = []  # for keep_text=
        self.first_lengths: list[int] = []  # the numbers of words in the first texts
        self.uses = np.zeros(0, np.int64)  # each column's number of tokens that were not stopped
        self.spellings: list[str] = []  # each column's

        # The first column is that of empty tokens, which are never counted.
        self._column_of: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self._is_stopped = np.zeros(0, bool)  # for each column
        # Lists of tokens lose stop words only if the user named some.
        options = request.options
        self._stops_tokens = options.stop_words is not None or options.extra_stop_words is not None

        # The rows that are not yet among the request's entries
        self._row_lengths: list[int] = []
        self._loses_stop_words: list[bool] = []
        self._columns: list[int] = []  # of each token

    def count(self, rows: Iterable[Any]) -> None:
        """Count rows that are texts or lists of tokens."""
        for row in rows:
            self.n_rows += 1
            is_text = isinstance(row, str) or not self._is_list(row)
            words = self._words_of_text(as_text(row)) if is_text else self._words_of_list(row)
            self._columns += map(self._column_of.__getitem__, words)
            self._row_lengths.append(len(words))
            self._loses_stop_words.append(is_text or self._stops_tokens)
            if len(self._columns) >= _CHUNK_TOKENS:
                self._flush()
        self._flush()

    def _is_list(self, row: Any) -> bool:
        """Whether a row is a list of tokens. One with anything deeper is refused."""
        is_list = isinstance(row, _LISTS) and row is not np.ma.masked
        if isinstance(row, dict) or (is_list and not {dict, *_LISTS}.isdisjoint(map(type, row))):
            fault = "holds nested objects, not a text or a list of tokens"
            raise ValueError(f"Row {self.n_rows:,} {fault}. Give each text a row of its own.")
        return is_list

    def _words_of_list(self, tokens: Any) -> list[str]:
        """A list's tokens as text. The row is also kept as a text, if that is wanted."""
        words = list(map(as_text, tokens))
        if self._request.texts is not None:
            self._request.texts.append(" ".join(words))
        if self._request.options.keep_text:
            self.kept_texts.append(" ".join(dict.fromkeys(words)))
        return words

    def _words_of_text(self, text: str) -> list[str]:
        """A text's words and phrases. The text is also kept, if that is wanted."""
        words = self._rules.terms(text)
        if text:
            self.has_prose = True
        if self._request.texts is not None:
            self._request.texts.append(text)
        if self._request.options.keep_text:
            self.kept_texts.append(text)
        if self.n_rows <= _FIRST_TEXTS:
            self.first_lengths.append(len(words))
        return words

    def _note_new_spellings(self) -> None:
        n_new = len(self._column_of) - len(self.spellings)
        new = list(islice(reversed(self._column_of), n_new))[::-1]
        self.spellings += new
        self._is_stopped = np.append(self._is_stopped, self._rules.are_stopped(new))
        self.uses = np.pad(self.uses, (0, n_new))

    def _flush(self) -> None:
        """Move the waiting rows to the request's entries, without their stop words."""
        self._note_new_spellings()
        n_waiting = len(self._row_lengths)
        rows = np.repeat(np.arange(n_waiting), self._row_lengths)
        columns = np.fromiter(self._columns, np.int64, len(self._columns))
        is_stopped = self._is_stopped[columns] & np.array(self._loses_stop_words, bool)[rows]
        is_kept = (columns > 0) & ~is_stopped
        rows, columns = rows[is_kept], columns[is_kept]
        np.add.at(self.uses, columns, 1)
        # A column's rows come in order, so its repeats are summed without a sort.
        shape = n_waiting, len(self.spellings)
        counts = csc_array((np.ones(len(rows), np.int64), (rows, columns)), shape).tocoo()
        first_row = np.int64(self.n_rows - n_waiting)
        self._request.entries.add(counts.row + first_row, counts.col, counts.data)
        self._row_lengths.clear()
        self._loses_stop_words.clear()
        self._columns.clear()


def _review(counter: _WordCounter, unmatchable: list[str], request: Request) -> None:
    """Tell the user of options that do not suit the texts, now that those have been counted."""
    options = request.options
    if unmatchable and counter.has_prose:
        fault = "can never match, as the texts are cut and stopped"
        note(f"{counted(len(unmatchable), 'listed word')} {fault}: {listed(unmatchable, 10)}.")
    if options.phrases is not None and counter.uses.any() and not counter.has_prose:
        raise ValueError("phrases= applies to texts, but these are lists of tokens.")
    are_long = median(counter.first_lengths or [0]) > _LONG_TEXT
    if are_long and options.passages is None and not request.expected_width:
        note("These texts are long, so topics may follow their authors. Try passages=150.")


def _passage_table(n_passages: list[int]) -> pd.DataFrame:
    """A line for each passage, with its text's number and its place in that text."""
    passages = pd.DataFrame({TEXT: np.repeat(np.arange(len(n_passages)), n_passages)})
    passages[PLACE] = passages.groupby(TEXT).cumcount()
    return passages


def _texts_up_to(texts: Iterator[Any], n_characters: int) -> Iterator[Any]:
    """Take texts until they have so many characters, or one is a list of tokens."""
    for text in texts:
        yield text
        n_characters -= _TEXT_OVERHEAD + (len(text) if isinstance(text, str) else 0)
        if n_characters <= 0 or isinstance(text, _LISTS):
            return


def count_texts(texts: Iterable[Any], request: Request) -> ReadResult:
    """Count the words of texts. A text may also be a list of tokens, which are not cut further."""
    # A saved model keeps its phrases, and a vocabulary lists all that are counted.
    has_columns = request.expected_width or request.options.vocab is not None
    finds_phrases = is_automatic(request.options.phrases) and not has_columns
    rest = iter(texts)
    first = []
    if finds_phrases or request.setting("stop_words") is None:
        first = list(_texts_up_to(rest, _SEARCHED_CHARACTERS))
    searched = [text for text in first if isinstance(text, str)]
    recipe, unmatchable = word_recipe(request, searched)
    if finds_phrases:
        found = find_phrases(searched, WordRules(recipe))
        recipe = replace(recipe, phrases=tuple(sorted(found)) or None)
    rules = WordRules(recipe)

    rows: Iterable[Any] = chain(first, rest)
    n_passages: list[int] = []
    if request.options.passages:
        rows = _passages(rows, rules, request.options.passages, n_passages)
    counter = _WordCounter(rules, request)
    counter.count(rows)
    _review(counter, unmatchable, request)

    kept_texts = pd.DataFrame({"text": counter.kept_texts}) if counter.kept_texts else None
    is_used, targets = counter.uses > 0, np.full(len(counter.uses), -1)
    spellings = np.array(counter.spellings, object)[is_used]
    key_of = rules.stem if recipe.stemmer else str
    names, targets[is_used] = unify(spellings, counter.uses[is_used], key_of)
    kind = "words" if counter.has_prose or not is_used.any() else "items"
    n_texts = len(n_passages) or counter.n_rows
    result = ReadResult((n_texts, len(names)), kind, names, targets=targets, recipe=recipe.tree())
    if n_passages:
        result.passages = pd.concat([_passage_table(n_passages), kept_texts], axis=1)
    else:
        result.metadata = kept_texts
    return result


def read_text_lines(path: Path, request: Request) -> ReadResult:
    """Read a file with a text on each line."""
    return count_texts(files.read_lines(path, request.encoding_of(path), are_rows=True), request)


def read_text_folder(folder: Path, request: Request) -> ReadResult:
    """Read a folder in which each file is a text, labelled by the subfolder that it is in."""
    stated_encoding = request.options.encoding
    names: list[str] = []
    skipped: list[str] = []
    read_as_latin: list[str] = []

    def texts() -> Iterator[str]:
        for path in files.files_under(folder):
            name = trimmed(path.relative_to(folder).as_posix())
            if {files.suffix(path), path.name.lower()} & _NOT_TEXT:
                skipped.append(name)
                continue
            encoding = stated_encoding or files.find_encoding(path)
            errors = "strict" if stated_encoding else "replace"
            with files.open_text(path, encoding, errors) as file:
                start = file.read(4096)
                if files.is_binary(start):
                    skipped.append(name)
                    continue
                if encoding in files.WESTERN and not stated_encoding:
                    read_as_latin.append(name)
                names.append(name)
                yield start + file.read()

    result = count_texts(texts(), request)
    if skipped:
        note(f"{folder}: {counted(len(skipped), 'file')} left out as not text ({listed(skipped)}).")
    if read_as_latin:
        note(
            f"{folder}: {counted(len(read_as_latin), 'file')} read as Latin-1, not UTF-8 "
            f"({listed(read_as_latin)}). If that is wrong, set encoding=."
        )
    labels = [trimmed(name.partition("/")[0]) if "/" in name else None for name in names]
    result.row_names = pd.Index(names, name="file")
    result.labels = np.array(labels, object) if any(labels) else None
    return result
