"""Matrices that another library reads whole: SciPy's, MATLAB's and AnnData's."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from dpfm._counts import as_counts, as_names, as_table
from dpfm._data.shards import read_parts
from dpfm._read.entries import require_plausible
from dpfm._read.files import open_seekable
from dpfm._read.found import Found, Request
from dpfm._utils.extras import require
from dpfm._utils.files import reporting_damage
from dpfm._utils.native import Array
from dpfm._utils.notes import listed, note, quoted

_NUMERIC = ("sparse", "double", "single", "logical", "int", "uint")


def add_matrix(matrix: Any, name: str, request: Request) -> Found:
    if sparse.issparse(matrix) and matrix.ndim == 2:
        require_plausible(matrix.shape[0], matrix.shape[1], matrix.nnz, name)
    counts = as_counts(matrix, name)
    request.entries.add_matrix(counts)
    return Found(counts.shape)


def read_npz(path: Path, request: Request) -> Found:
    with open_seekable(path) as file, reporting_damage(path):
        is_sparse = "format" in np.load(file).files
        file.seek(0)
        matrix = sparse.load_npz(file) if is_sparse else None
    if matrix is None:
        raise ValueError(f"{path} is not a sparse matrix saved by scipy.sparse.save_npz.")
    return add_matrix(matrix, str(path), request)


def read_shards(folder: Path, request: Request) -> Found:
    parts, n_rows = [], 0
    for _, part in read_parts(folder):
        request.entries.add_matrix(part.matrix, n_rows)
        n_rows += part.shape[0]
        parts.append((part.row_names, part.labels))
    names, labels = zip(*parts, strict=True)
    return Found(
        (n_rows, part.shape[1]),
        feature_names=part.feature_names,
        row_names=None if names[0] is None else names[0].append(list(names[1:])),
        labels=None if labels[0] is None else np.concatenate(labels),
        recipe=part._recipe.tree(),
    )


def _strings(variable: Array) -> Array:
    return as_names("".join(map(str, np.ravel(cell))).strip() for cell in variable.ravel())


def read_matlab(path: Path, request: Request) -> Found:
    options = request.options
    with open_seekable(path) as file:
        if file.read(10) == b"MATLAB 7.3":
            raise ValueError(f"{path} is in MATLAB's format 7.3. Save it with save(..., '-v7').")
        with reporting_damage(path, io.matlab.MatReadError):
            file.seek(0)
            kinds = {name: (shape, kind) for name, shape, kind in io.whosmat(file)}
        matrices = [
            name
            for name, (shape, kind) in kinds.items()
            if kind.startswith(_NUMERIC) and len(shape) == 2 and min(shape) > 1
        ]
        for name in (options.variable, options.label_column):
            if name is not None and name not in kinds:
                raise ValueError(
                    f"{path} has no variable {quoted(name)}; it has {listed(kinds, 40)}."
                )
        if options.variable is None and len(matrices) != 1:
            raise ValueError(
                f"{path} has the variables {listed(matrices or kinds, 40)}. Choose the matrix with "
                "variable=."
            )
        chosen = options.variable or matrices[0]
        lists = [name for name, (_, kind) in kinds.items() if kind in ("cell", "char")]
        with reporting_damage(path, io.matlab.MatReadError):
            file.seek(0)
            contents = io.loadmat(file, variable_names=[chosen, options.label_column, *lists])
    if not kinds[chosen][1].startswith(_NUMERIC):
        raise ValueError(f"In {path}, {quoted(chosen)} is not a matrix of numbers.")
    matrix = contents[chosen]
    words = [
        contents[name]
        for name in lists
        if name.lower().startswith(("voc", "word", "term", "feature", "gene"))
        and contents[name].size in matrix.shape
    ]
    names = _strings(words[0]) if len(words) == 1 else None
    in_rows = names is not None and len(names) != matrix.shape[1]
    if options.transpose is None and in_rows:
        note(f"{path}: the vocabulary names the rows of {quoted(chosen)}, so it is transposed.")
    # Turned here, so that names and labels need not be.
    request.entries.transposed = False
    matrix = matrix.T if options.transpose or (options.transpose is None and in_rows) else matrix
    found = add_matrix(matrix, f"{path} ({chosen})", request)
    found.feature_names = names if names is not None and len(names) == matrix.shape[1] else None
    if options.label_column is not None:
        labels = contents[options.label_column]
        found.labels = _strings(labels) if labels.dtype.kind in "OU" else labels.ravel()
    return found


def read_anndata(data: Any, name: str, request: Request) -> Found:
    variable, label = request.options.variable, request.setting("label_column")
    others = [key for key in data.layers if key] + ["raw"] * (data.raw is not None)
    if variable is not None and variable not in ("X", *others):
        raise ValueError(
            f"{name} has no layer {quoted(variable)}; it has {listed(['X', *others], 40)}."
        )
    saved = request.recipe.variable
    variable = variable or (saved if saved in others else "X")
    holder = data.raw if variable == "raw" and "raw" not in data.layers else data
    matrix = data.layers.get(variable, holder.X)
    try:
        found = add_matrix(
            matrix.to_memory() if hasattr(matrix, "to_memory") else matrix, name, request
        )
    except ValueError as error:
        hint = f" Raw counts may be in {listed(others, 10)}; choose with variable=." * bool(others)
        raise ValueError(f"{error}{hint}") from error
    found.feature_names, found.row_names = as_names(holder.var_names), pd.Index(data.obs_names)
    found.metadata, found.recipe = data.obs.copy(), {"variable": variable}
    if label in data.obs:
        found.labels = (
            data.obs[label].astype(object).where(data.obs[label].notna(), None).to_numpy()
        )
        found.recipe["label_column"] = label
    elif request.options.label_column is not None:
        raise ValueError(f"{name} has no column {quoted(label)}; obs has {listed(data.obs, 40)}.")
    return found


def read_h5ad(path: Path, request: Request) -> Found:
    anndata = require("anndata", "anndata", "Reading .h5ad")
    with open_seekable(path) as file, reporting_damage(path):
        with require("h5py", "anndata", "Reading .h5ad").File(file) as contents:
            is_anndata = "obs" in contents and "var" in contents
        file.seek(0)
        with warnings.catch_warnings(action="ignore"):
            data = anndata.read_h5ad(file) if is_anndata else None
    if data is None:
        raise ValueError(f"{path} is an HDF5 file, but not AnnData. For 10x data, give the folder.")
    return read_anndata(data, str(path), request)


def read_table_of_counts(X: Any, request: Request) -> Found:
    """Anything that an estimator takes."""
    counts = as_table(X, "The input")
    request.entries.add_matrix(counts.matrix)
    details = counts.feature_names, counts.row_names, counts.labels, counts.metadata
    return Found(counts.shape, "columns", *details, recipe=counts._recipe.tree())
