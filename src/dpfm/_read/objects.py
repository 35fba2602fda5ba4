"""Input that is already in Python."""

from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import Counts, as_pandas, as_table, check_values, is_anndata
from dpfm._data.matching import as_text
from dpfm._read.entries import MAX_COLUMNS
from dpfm._read.layout import has_telling_names
from dpfm._read.matrices import add_parts, read_anndata
from dpfm._read.options import CELLS, LAYOUT, TEXT_RULES
from dpfm._read.records import FrameTable
from dpfm._read.request import ReadResult, Request
from dpfm._read.table import Table
from dpfm._read.texts import count_texts
from dpfm._read.vocabularies import load_vocabulary


def open_object(source: Any, request: Request) -> ReadResult | Table:
    if request.options.format is not None:
        raise ValueError("format= applies only to files.")
    if is_anndata(source := as_pandas(source)):
        request.heed(("variable", "label_column", "group_column"), "an AnnData")
        return read_anndata(source, "The AnnData", request)
    if isinstance(source, pd.DataFrame) and not _is_plain_counts(source, request):
        request.heed(CELLS, "a DataFrame")
        return FrameTable("The DataFrame", [source])
    if isinstance(source, Counts) or getattr(source, "ndim", None) == 2:
        is_final = isinstance(source, Counts) and request.options.transpose is None
        request.heed(() if is_final else ("transpose",), "a matrix")
        return add_parts([as_table(source, "The input")], request)
    if isinstance(source, bytes) or hasattr(source, "read") or not isinstance(source, Iterable):
        raise TypeError(f"A {type(source).__name__} is not a path, a table, a matrix or texts.")
    found = _read_rows(source.values() if isinstance(source, Mapping) else source, request)
    if isinstance(source, Mapping | pd.Series):
        found.row_names = source.index if isinstance(source, pd.Series) else pd.Index(list(source))
    return found


def _is_plain_counts(frame: pd.DataFrame, request: Request) -> bool:
    """Whether every column holds counts, so that the frame can be taken whole as a matrix."""
    roles = (*LAYOUT, "batch_column")
    is_named = request.options.given().keys() & {*roles, "metadata_columns"}
    if is_named or any(getattr(request.recipe, role) in frame for role in roles):
        return False
    if request.recipe.kind is None and has_telling_names(list(map(str, frame.columns))):
        return False
    return all(map(pd.api.types.is_numeric_dtype, frame.dtypes))


def _read_rows(source: Any, request: Request) -> ReadResult:
    rest = iter(source.to_pylist() if hasattr(source, "to_pylist") else source)  # an Arrow array
    start, first = [], None
    for row in rest:  # up to the first row that shows what the rows are
        start.append(row)
        is_list = isinstance(row, list | tuple | np.ndarray) and row is not np.ma.masked
        if not is_list and not isinstance(row, str | bytes) and as_text(row):
            kinds = "texts, lists of tokens, or lists of (column, count) pairs"
            raise TypeError(f"A row cannot be a {type(row).__name__}. Give {kinds}.")
        if len(row if is_list else as_text(row)):
            first = row[0] if is_list else None
            break
    if isinstance(first, Number) and as_text(first):
        raise TypeError("Lists of numbers may be counts or tokens. Give an array, or strings.")
    if not isinstance(first, tuple | list):
        request.heed(TEXT_RULES, "texts")
        return count_texts(chain(start, rest), request)
    request.heed((), "a corpus of (column, count) pairs")
    own = getattr(source, "id2word", None) or None
    return _read_corpus(chain(start, rest), own, request)


def _read_corpus(rows: Iterable[Any], own_names: Any, request: Request) -> ReadResult:
    """gensim's bag of words."""
    vocab = own_names if request.options.vocab is None else request.options.vocab
    names = None if vocab is None else load_vocabulary(vocab)
    width = request.expected_width if names is None else len(names)
    n_rows, highest, limit = 0, -1, width or MAX_COLUMNS
    for n_rows, row in enumerate(rows, start=1):
        pairs = row if isinstance(row, list | tuple) or as_text(row) else ()
        columns, counts = np.array(pairs, float).reshape(len(pairs), 2).T
        check_values(counts, f"Row {n_rows - 1}")
        if ((columns % 1 != 0) | (columns < 0) | (columns >= limit)).any():
            raise ValueError(f"Row {n_rows - 1} has a column outside 0 to {limit - 1:,}.")
        request.entries.add(np.full(len(pairs), n_rows - 1), columns, counts)
        highest = int(columns.max(initial=highest))
    return ReadResult((n_rows, width or highest + 1), feature_names=names)
