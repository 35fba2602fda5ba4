"""Rows for an update: in a model's columns, and then in those that it should gain."""

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dpfm._counts import Columns, Counts, as_names
from dpfm._data.inputs import all_rows
from dpfm._data.matching import are_alike
from dpfm._data.sources import is_streamed
from dpfm._read import read
from dpfm._read.words import as_columns

UNKNOWN_COLUMNS = r".* has [\d,]+ unknown "  # the note on them, which an update makes untrue


def _matched(X: Any, model: Any) -> Counts:
    if (
        isinstance(X, Counts)
        and X.feature_names is not None
        and are_alike(X._columns, model._columns)
    ):
        return X
    if is_streamed(X) and not isinstance(X, str | os.PathLike):
        X = all_rows(None, X)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", UNKNOWN_COLUMNS)
        return read(X, like=model)


def with_new_columns(X: Any, model: Any, may_add: bool) -> tuple[Counts, Columns]:
    """A column is added if it passes the limits that the model's own input was read with."""
    counts, columns = _matched(X, model), model._columns
    unknown, recipe = counts._unknown, columns.recipe
    if unknown is None or recipe.is_closed or not may_add:
        return counts, columns
    names, groups = unknown.feature_names, unknown.feature_groups
    assert names is not None
    is_kept = np.bincount(unknown.matrix.indices, minlength=len(names)) >= (recipe.fewest_rows or 1)
    common = as_names(recipe.too_common or ())
    is_kept &= as_columns(names, Columns(len(common), common, recipe)) < 0
    if columns.groups is not None:  # a column of no kind, or of a new one, has no place
        is_kept &= groups is not None and np.isin(groups, columns.groups)
        groups = np.append(columns.groups, [] if groups is None else groups[is_kept])
    names = np.append(columns.names, names[is_kept])
    columns = replace(
        columns, size=len(names), names=names, groups=None if columns.groups is None else groups
    )
    matrix = sparse.hstack([counts.matrix, unknown.matrix[:, is_kept]], format="csr")
    return counts._with(matrix, columns), columns
