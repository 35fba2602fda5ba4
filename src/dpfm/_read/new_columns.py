"""Rows for an update: in a model's columns, and then in those that it should gain."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from dpfm._counts import Columns, Counts, as_names, as_table
from dpfm._data.inputs import all_rows
from dpfm._data.matching import are_alike
from dpfm._data.sources import is_streamed
from dpfm._read import read
from dpfm._read.words import as_columns


def read_for_update(source: Any, model: Any, **options: Any) -> Counts:
    """As ``like=`` does, but without saying that unknown columns are left out."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".* has [\d,]+ unknown ")
        return read(source, like=model, **options)


def _matched(X: Any, model: Any) -> Counts:
    if isinstance(X, list | tuple) and is_streamed(X):  # rows in parts
        X = all_rows(None, X)
    elif isinstance(X, list | tuple) and model._columns.names is None:
        X = as_table(X)
    if not isinstance(X, Counts):
        return read_for_update(X, model)
    is_matched = X.feature_names is not None and are_alike(X._columns, model._columns)
    return X if is_matched else read_for_update(X._with_unknown(), model)


def with_new_columns(X: Any, model: Any, may_add: bool) -> tuple[Counts, Columns]:
    """A column is added if it passes the limits that the model's own input was read with."""
    counts, old = _matched(X, model), model._columns
    unknown, recipe = counts._unknown, old.recipe
    if unknown is None or recipe.is_closed or not may_add:
        return as_table(counts), old
    names, common = np.asarray(unknown.feature_names), as_names(recipe.too_common or ())
    n_rows = np.bincount(unknown.matrix.indices, minlength=len(names))
    is_kept = n_rows >= (recipe.fewest_rows or 1)
    is_kept &= as_columns(names, Columns(len(common), common, recipe)) < 0
    if old.groups is not None:  # a column of no kind, or of a new one, has no block to go in
        is_kept &= np.isin(np.asarray(unknown.feature_groups), old.groups)
    if not is_kept.any():
        return as_table(counts), old
    order = np.argsort(-n_rows, kind="stable")  # the commonest first
    chosen = np.append(np.arange(old.size), old.size + order[is_kept[order]])
    counts = as_table(counts._with_unknown()[:, chosen])
    groups = None if old.groups is None else counts.feature_groups
    return counts, replace(old, size=counts.shape[1], names=counts.feature_names, groups=groups)
