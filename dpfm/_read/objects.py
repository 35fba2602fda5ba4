"""Input that is already in Python."""

from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import Counts, check_values, is_anndata
from dpfm._read.entries import MAX_SIZE
from dpfm._read.found import Found, Request
from dpfm._read.layout import has_telling_names
from dpfm._read.matrices import read_anndata, read_table_of_counts
from dpfm._read.options import CELLS, LAYOUT, TEXT_RULES
from dpfm._read.table import FrameTable
from dpfm._read.table_counts import count_table
from dpfm._read.texts import count_texts
from dpfm._read.vocabularies import load_vocabulary


def read_object(source: Any, request: Request) -> Found:
    options = request.options
    if options.format is not None:
        raise ValueError("format= applies only to files.")
    if is_anndata(source):
        options.require_only(("variable", "label_column"), "an AnnData")
        return read_anndata(source, "The AnnData", request)
    if isinstance(source, pd.DataFrame) and not _is_plain_counts(source, request):
        options.require_only(CELLS, "a DataFrame")
        return count_table(FrameTable("The DataFrame", [source]), request)
    if isinstance(source, Counts | pd.DataFrame) or getattr(source, "ndim", None) == 2:
        options.require_only(("transpose",), "a matrix")
        return read_table_of_counts(source, request)
    if isinstance(source, bytes) or hasattr(source, "read") or not isinstance(source, Iterable):
        raise TypeError(
            f"A {type(source).__name__} cannot be read. Give a path, a table, a matrix or texts."
        )
    return _read_sequence(source, request)


def _is_plain_counts(frame: pd.DataFrame, request: Request) -> bool:
    is_named = any(
        getattr(request.options, name) is not None for name in (*LAYOUT, "metadata_columns")
    )
    if is_named or any(getattr(request.recipe, name) in frame for name in LAYOUT):
        return False
    if request.recipe.kind is None and has_telling_names(list(map(str, frame.columns))):
        return False
    return all(map(pd.api.types.is_numeric_dtype, frame.dtypes))


def _read_sequence(source: Iterable[Any], request: Request) -> Found:
    names, rows = None, source
    if isinstance(source, Mapping):
        names, rows = pd.Index(list(source)), source.values()
    elif isinstance(source, pd.Series):
        names, rows = source.index, source.astype(object).where(source.notna(), None)
    rest, start, first = iter(rows), [], None
    for row in rest:  # up to the first row that shows what the rows are
        start.append(row)
        if isinstance(row, list | tuple | np.ndarray) and len(row):
            first = row[0]
            break
        if isinstance(row, str | bytes):
            break
        if not isinstance(row, list | tuple | np.ndarray) and row is not None and row == row:
            raise TypeError(
                f"A row cannot be a {type(row).__name__}. Give texts, lists of tokens, or lists of "
                "(column, count) pairs."
            )
    if isinstance(first, tuple | list):
        request.options.require_only((), "a corpus of (column, count) pairs")
        found = _read_corpus(chain(start, rest), getattr(source, "id2word", None), request)
    elif isinstance(first, Number):
        raise TypeError(
            "Lists of numbers may be counts or tokens. Give an array, or tokens as strings."
        )
    else:
        request.options.require_only(TEXT_RULES, "texts")
        found = count_texts(chain(start, rest), request)
    found.row_names = names
    return found


def _read_corpus(rows: Iterable[Any], own_names: Any, request: Request) -> Found:
    """gensim's bag of words."""
    vocab = (own_names or None) if request.options.vocab is None else request.options.vocab
    names = None if vocab is None else load_vocabulary(vocab)
    width = request.expected_width if names is None else len(names)
    n_rows, highest = 0, -1
    for n_rows, row in enumerate(rows, start=1):
        if not len(row):
            continue
        columns, counts = np.array(row, float).reshape(len(row), 2).T
        check_values(counts, f"Row {n_rows - 1}")
        if (columns % 1).any() or columns.min() < 0 or columns.max() >= (width or MAX_SIZE):
            raise ValueError(
                f"Row {n_rows - 1} has a column outside 0 to {(width or MAX_SIZE) - 1:,}."
            )
        request.entries.add(np.full(len(row), n_rows - 1), columns, counts)
        highest = max(highest, int(columns.max()))
    return Found((n_rows, width or highest + 1), feature_names=names)
