"""Rows for an update: in a model's columns, and then in those that it should gain."""

import warnings
from typing import Any

import numpy as np

from dpfm._model.columns import Columns, as_names
from dpfm._rows.counts import Counts, as_table
from dpfm._rows.inputs import all_rows
from dpfm._rows.matching import have_same_columns
from dpfm._rows.sources import is_streamed
from dpfm._support.arrays import Array
from dpfm._tools.read import read
from dpfm._tools.read.words import find_columns


def read_for_update(source: Any, model: Any, **options: Any) -> Counts:
    """Read as ``like=`` does, but without saying that unknown columns are left out."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".* has [\d,]+ unknown ")
        return read(source, like=model, **options)


def with_new_columns(X: Any, model: Any, may_add: bool) -> tuple[Counts, Columns]:
    """The rows, and the columns that the model has after the update."""
    counts, old = _in_model_columns(X, model), model._columns
    if counts._unknown is None or old.recipe.is_closed or not may_add:
        return as_table(counts), old
    gained = _gained_columns(counts._unknown, old)
    if len(gained) == 0:
        return as_table(counts), old
    counts = as_table(counts._with_unknown()[:, np.append(np.arange(old.size), old.size + gained)])
    groups = None if old.groups is None else counts.feature_groups
    n_first = old.n_first or old.size
    return counts, Columns(counts.shape[1], counts.feature_names, old.recipe, groups, n_first)


def _in_model_columns(X: Any, model: Any) -> Counts:
    """The rows in the model's columns. They keep the counts of the others as their unknown ones."""
    if isinstance(X, list | tuple) and is_streamed(X):
        X = all_rows(None, X)
    elif isinstance(X, list | tuple) and model._columns.names is None:
        X = as_table(X)
    if not isinstance(X, Counts):
        return read_for_update(X, model)
    if X.feature_names is not None and have_same_columns(X._columns, model._columns):
        return X
    return read_for_update(X._with_unknown(), model)


def _gained_columns(unknown: Counts, old: Columns) -> Array:
    """The unknown columns that pass the limits of the model's own input, the commonest first."""
    recipe, names = old.recipe, np.asarray(unknown.feature_names)
    too_common = as_names(recipe.too_common or ())
    n_rows_with = np.bincount(unknown.matrix.indices, minlength=len(names))
    is_gained = n_rows_with >= (recipe.fewest_rows or 1)
    is_gained &= find_columns(names, Columns(len(too_common), too_common, recipe)) < 0
    if old.groups is not None:  # a column of no kind, or of a new one, has no block to go in
        is_gained &= np.isin(np.asarray(unknown.feature_groups), old.groups)
    order = np.argsort(-n_rows_with, kind="stable")
    return order[is_gained[order]]
