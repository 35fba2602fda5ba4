"""Input that is already in Python."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from dpfm._rows.counts import Counts, as_pandas, as_table, check_values, is_anndata
from dpfm._rows.matching import as_text
from dpfm._tools.read.entries import MAX_COLUMNS
from dpfm._tools.read.layout import has_telling_names
from dpfm._tools.read.matrices import add_parts, read_anndata
from dpfm._tools.read.options import ROLES, TABLE_OPTIONS, TEXT_RULES
from dpfm._tools.read.records import FrameTable
from dpfm._tools.read.request import ReadResult, Request
from dpfm._tools.read.table import Table
from dpfm._tools.read.texts import count_texts
from dpfm._tools.read.vocabularies import load_vocabulary


def open_object(source: Any, request: Request) -> ReadResult | Table:
    """Read an object with the reader for its type. A table comes back uncounted."""
    if request.options.format is not None:
        raise ValueError("format= applies only to files.")
    source = as_pandas(source)
    if is_anndata(source):
        request.settle_options(("variable", "label_column", "group_column"), "an AnnData")
        return read_anndata(source, "The AnnData", request)
    if isinstance(source, pd.DataFrame) and not _is_plain_counts(source, request):
        request.settle_options(TABLE_OPTIONS, "a DataFrame")
        return FrameTable("The DataFrame", [source])
    if isinstance(source, Counts) or getattr(source, "ndim", None) == 2:
        # Counts are the right way round already, so a model's transpose= does not apply to them.
        keeps_orientation = isinstance(source, Counts) and request.options.transpose is None
        request.settle_options(() if keeps_orientation else ("transpose",), "a matrix")
        result = add_parts([as_table(source, "The input")], request)
        result.is_wide_table = isinstance(source, pd.DataFrame)
        return result
    if isinstance(source, bytes) or hasattr(source, "read") or not isinstance(source, Iterable):
        raise TypeError(f"A {type(source).__name__} is not a path, a table, a matrix or texts.")
    result = _read_rows(source.values() if isinstance(source, Mapping) else source, request)
    if isinstance(source, pd.Series):
        result.row_names = source.index
    elif isinstance(source, Mapping):
        result.row_names = pd.Index(list(source))
    return result


def _is_plain_counts(frame: pd.DataFrame, request: Request) -> bool:
    """Whether every column holds counts, so that the frame can be taken whole as a matrix."""
    roles = (*ROLES, "batch_column")
    if request.options.stated().keys() & {*roles, "metadata_columns"}:
        return False
    if any(getattr(request.recipe, role) in frame for role in roles):
        return False
    if request.recipe.kind is None and has_telling_names(list(map(str, frame.columns))):
        return False
    return all(map(pd.api.types.is_numeric_dtype, frame.dtypes))


def _peek(rows: Iterator[Any]) -> tuple[list[Any], Any]:
    """Take rows up to the first that is not empty, which shows what the rows are.

    Returns the rows taken, and that row's first element if it is a list, or else None.
    """
    taken = []
    for row in rows:
        taken.append(row)
        if isinstance(row, list | tuple | np.ndarray) and row is not np.ma.masked:
            if len(row):
                return taken, row[0]
        elif as_text(row):
            if isinstance(row, str | bytes):
                break
            allowed = "texts, lists of tokens, or lists of (column, count) pairs"
            raise TypeError(f"A row cannot be a {type(row).__name__}. Give {allowed}.")
    return taken, None


def _read_rows(source: Any, request: Request) -> ReadResult:
    """Read an iterable of texts, of lists of tokens, or of lists of (column, count) pairs."""
    rest = iter(source.to_pylist() if hasattr(source, "to_pylist") else source)  # an Arrow array
    taken, first_element = _peek(rest)
    rows = chain(taken, rest)
    if isinstance(first_element, Number) and as_text(first_element):
        raise TypeError("Lists of numbers may be counts or tokens. Give an array, or strings.")
    if not isinstance(first_element, tuple | list):
        request.settle_options(TEXT_RULES, "texts")
        return count_texts(rows, request)
    request.settle_options((), "a corpus of (column, count) pairs")
    id2word = getattr(source, "id2word", None) or None
    return _read_corpus(rows, id2word, request)


def _read_corpus(rows: Iterable[Any], id2word: Any, request: Request) -> ReadResult:
    """Read gensim's bags of words. ``id2word`` is the corpus's vocabulary, if it has one."""
    vocab = id2word if request.options.vocab is None else request.options.vocab
    names = None if vocab is None else load_vocabulary(vocab)
    width = request.expected_width if names is None else len(names)
    limit = width or MAX_COLUMNS
    n_rows = 0
    highest = -1
    for number, row in enumerate(rows):
        is_missing = not isinstance(row, list | tuple) and not as_text(row)
        pairs = () if is_missing else row
        columns, counts = np.array(pairs, float).reshape(len(pairs), 2).T
        check_values(counts, f"Row {number}")
        if ((columns % 1 != 0) | (columns < 0) | (columns >= limit)).any():
            raise ValueError(f"Row {number} has a column outside 0 to {limit - 1:,}.")
        request.entries.add(np.full(len(pairs), number), columns, counts)
        highest = int(columns.max(initial=highest))
        n_rows += 1
    return ReadResult((n_rows, width or highest + 1), feature_names=names)
