"""Matrices that another library reads whole: SciPy's, MATLAB's and AnnData's."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from dpfm._counts import (
    Counts,
    anndata_layers,
    anndata_part,
    as_counts,
    as_groups,
    as_names,
)
from dpfm._data.shards import read_parts
from dpfm._read.entries import require_plausible
from dpfm._read.files import open_bytes
from dpfm._read.request import ReadResult, Request
from dpfm._utils.extras import require
from dpfm._utils.files import UnreadableError, reporting_damage
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note, quoted

_VOCABULARIES = ("voc", "word", "term", "feature", "gene")


def _add_matrix(matrix: Any, name: str, request: Request) -> ReadResult:
    if sparse.issparse(matrix) and matrix.ndim == 2:
        require_plausible(matrix.shape[0], matrix.shape[1], matrix.nnz, name)
    counts = as_counts(matrix, name)
    request.entries.add_matrix(counts)
    return ReadResult(counts.shape)


def read_npz(path: Path, request: Request) -> ReadResult:
    with open_bytes(path, seekable=True) as file, reporting_damage(path):
        if "format" not in np.load(file).files:
            raise UnreadableError(f"{path} is not a sparse matrix saved by scipy.sparse.save_npz.")
        file.seek(0)
        matrix = sparse.load_npz(file)
    return _add_matrix(matrix, str(path), request)


def add_parts(parts: Iterable[Counts], request: Request) -> ReadResult:
    details, n_rows = [], 0
    for part in parts:
        request.entries.add_matrix(part.matrix, n_rows)
        n_rows += part.shape[0]
        details.append((part.row_names, part.labels, part.metadata, part.embeddings))
    names, labels, metadata, vectors = zip(*details, strict=True)
    return ReadResult(
        (n_rows, part.shape[1]),
        feature_names=part.feature_names,
        row_names=None if names[0] is None else names[0].append(list(names[1:])),
        labels=None if labels[0] is None else np.concatenate(labels),
        metadata=pd.concat(metadata),
        recipe=part._recipe.tree(),
        feature_groups=part.feature_groups,
        embeddings=None if vectors[0] is None else np.vstack(vectors),
    )


def read_shards(folder: Path, request: Request) -> ReadResult:
    return add_parts((part for _, part in read_parts(folder)), request)


def _strings(variable: Array) -> Array:
    return as_names("".join(map(str, np.ravel(cell))).strip() for cell in variable.ravel())


def read_matlab(path: Path, request: Request) -> ReadResult:
    options, label = request.options, request.options.label_column
    with open_bytes(path, seekable=True) as file:
        if file.read(10) == b"MATLAB 7.3":
            raise ValueError(f"{path} is in MATLAB's format 7.3. Save it with save(..., '-v7').")
        with reporting_damage(path, io.matlab.MatReadError):
            contents = {name: own for name, own in io.loadmat(file).items() if name[:2] != "__"}
    numeric = [name for name, own in contents.items() if own.dtype.kind in "biuf"]
    matrices = [name for name in numeric if len(own := contents[name].shape) == 2 and min(own) > 1]
    saved = request.recipe.variable if request.recipe.variable in contents else None
    chosen = options.variable or saved or (matrices[0] if len(matrices) == 1 else None)
    if chosen not in numeric:
        names = listed(matrices or contents, 40)
        raise ValueError(f"{path} has the variables {names}. Choose the matrix with variable=.")
    if label is not None and label not in contents:
        raise ValueError(f"{path} has no variable {quoted(label)}; it has {listed(contents, 40)}.")
    matrix, label = contents[chosen], request.setting("label_column")
    lists = [own for name, own in contents.items() if name.lower().startswith(_VOCABULARIES)]
    words = [own for own in lists if own.dtype.kind in "OU" and own.size in matrix.shape]
    size, is_turned = words[0].size if len(words) == 1 else None, options.transpose
    if is_turned is None and (is_turned := size not in (None, matrix.shape[1])):
        note(f"{path}: the vocabulary names the rows of {quoted(chosen)}, so it is transposed.")
    request.entries.transposed = False  # it is turned here, so that names and labels need not be
    found = _add_matrix(matrix.T if is_turned else matrix, f"{path} ({chosen})", request)
    found.feature_names = _strings(words[0]) if size == found.shape[1] else None
    found.recipe = {"variable": options.variable, "label_column": options.label_column}
    # A file may hold several matrices, and the model's labels belong to only one of them.
    if label in contents and (options.label_column or chosen == saved or len(matrices) == 1):
        labels = contents[label]
        found.labels = _strings(labels) if labels.dtype.kind in "OU" else labels.ravel()
    return found


def read_anndata(data: Any, name: str, request: Request) -> ReadResult:
    variable, label = request.setting("variable", "X"), request.setting("label_column")
    matrix, columns = anndata_part(data, name, variable)
    try:
        found = _add_matrix(matrix, name, request)
    except ValueError as error:
        others = [own for own in anndata_layers(data) if own != variable]
        hint = f" Raw counts may be in {listed(others, 10)}; choose with variable=." * bool(others)
        raise ValueError(f"{error}{hint}") from error
    found.feature_names, found.row_names = as_names(columns.index), pd.Index(data.obs_names)
    found.metadata, found.recipe = data.obs.copy(), {"variable": variable}
    if label in data.obs:
        found.labels = data.obs[label].to_numpy(object, na_value=None)
        found.recipe["label_column"] = label
    elif request.options.label_column is not None:
        raise ValueError(f"{name} has no column {quoted(label)}; obs has {listed(data.obs, 40)}.")
    if (kinds := request.setting("group_column")) in columns:
        found.feature_groups = as_groups(columns[kinds], found.shape[1])
        found.recipe["group_column"] = kinds
    elif request.options.group_column is not None:
        raise ValueError(f"{name} has no column {quoted(kinds)}; var has {listed(columns, 40)}.")
    return found


def read_h5ad(path: Path, request: Request) -> ReadResult:
    anndata = require("anndata", "anndata", "Reading .h5ad")
    with open_bytes(path, seekable=True) as file, reporting_damage(path):
        with require("h5py", "anndata", "Reading .h5ad").File(file) as contents:
            if "obs" not in contents or "var" not in contents:
                raise UnreadableError(f"{path} is HDF5, but not AnnData. For 10x, give the folder.")
        with warnings.catch_warnings(action="ignore"):
            data = anndata.read_h5ad(file)
    return read_anndata(data, str(path), request)
