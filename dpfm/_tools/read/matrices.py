"""Matrices that another library reads whole: SciPy's, MATLAB's and AnnData's."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from dpfm._model.columns import as_names
from dpfm._rows.counts import Counts, anndata_layers, anndata_part, as_counts, as_groups
from dpfm._rows.shards import read_parts
from dpfm._support.arrays import Array
from dpfm._support.extras import require
from dpfm._support.files import UnreadableError, reporting_damage
from dpfm._support.notes import listed, note, quoted
from dpfm._tools.read.entries import require_plausible
from dpfm._tools.read.files import open_bytes
from dpfm._tools.read.request import ReadResult, Request

# How the name of a MATLAB variable that holds a vocabulary may start
_VOCABULARY_PREFIXES = ("voc", "word", "term", "feature", "gene")


def _add_matrix(matrix: Any, name: str, request: Request) -> ReadResult:
    """Check a dense or sparse matrix, and add it to the request's entries."""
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
    """Add parts with the same columns to the request's entries, one below the other."""
    details = []
    n_rows = 0
    for part in parts:
        request.entries.add_matrix(part.matrix, n_rows)
        n_rows += part.shape[0]
        details.append((part.row_names, part.labels, part.metadata, part.embeddings))
    names, labels, metadata, embeddings = zip(*details, strict=True)
    return ReadResult(  # the last part describes the columns of all
        (n_rows, part.shape[1]),
        feature_names=part.feature_names,
        row_names=None if names[0] is None else names[0].append(list(names[1:])),
        labels=None if labels[0] is None else np.concatenate(labels),
        metadata=pd.concat(metadata),
        recipe=part._recipe.tree(),
        feature_groups=part.feature_groups,
        embeddings=None if embeddings[0] is None else np.vstack(embeddings),
    )


def read_shards(folder: Path, request: Request) -> ReadResult:
    return add_parts((part for _, part in read_parts(folder)), request)


def _load_matlab(path: Path) -> dict[str, Any]:
    """The variables in a MATLAB file, by name."""
    with open_bytes(path, seekable=True) as file:
        if file.read(10) == b"MATLAB 7.3":
            raise ValueError(f"{path} is in MATLAB's format 7.3. Save it with save(..., '-v7').")
        with reporting_damage(path, io.matlab.MatReadError):
            contents = io.loadmat(file)
    return {name: value for name, value in contents.items() if not name.startswith("__")}


def _is_matrix(variable: Array) -> bool:
    """Whether a MATLAB variable has several rows and several columns."""
    return variable.ndim == 2 and min(variable.shape) > 1


def _is_text(variable: Array) -> bool:
    """Whether a MATLAB variable is a cell array or an array of characters."""
    return variable.dtype.kind in "OU"


def _strings(variable: Array) -> Array:
    """The strings in a MATLAB cell array or array of characters."""
    return as_names("".join(map(str, np.ravel(cell))).strip() for cell in variable.ravel())


def _matlab_vocabulary(variables: dict[str, Any], shape: tuple[int, ...]) -> Array | None:
    """The variable that names a matrix's rows or its columns, if just one seems to."""
    candidates = [
        value
        for name, value in variables.items()
        if name.lower().startswith(_VOCABULARY_PREFIXES) and _is_text(value) and value.size in shape
    ]
    return candidates[0] if len(candidates) == 1 else None


def read_matlab(path: Path, request: Request) -> ReadResult:
    """Read one matrix of a MATLAB file, with any vocabulary and labels beside it."""
    options = request.options
    variables = _load_matlab(path)
    numeric = [name for name, value in variables.items() if value.dtype.kind in "biuf"]
    matrices = [name for name in numeric if _is_matrix(variables[name])]
    saved = request.recipe.variable if request.recipe.variable in variables else None
    only_matrix = matrices[0] if len(matrices) == 1 else None
    chosen = options.variable or saved or only_matrix
    if chosen not in numeric:
        names = listed(matrices or variables, 40)
        raise ValueError(f"{path} has the variables {names}. Choose the matrix with variable=.")
    if options.label_column is not None and options.label_column not in variables:
        names = listed(variables, 40)
        raise ValueError(f"{path} has no variable {quoted(options.label_column)}; it has {names}.")

    matrix = variables[chosen]
    vocabulary = _matlab_vocabulary(variables, matrix.shape)
    transpose = options.transpose
    if transpose is None and vocabulary is not None and vocabulary.size != matrix.shape[1]:
        transpose = True
        note(f"{path}: the vocabulary names the rows of {quoted(chosen)}, so it is transposed.")
    # The matrix is transposed here, so that its names and labels need not be later.
    request.entries.transposed = False
    result = _add_matrix(matrix.T if transpose else matrix, f"{path} ({chosen})", request)
    if vocabulary is not None and vocabulary.size == result.shape[1]:
        result.feature_names = _strings(vocabulary)
    result.recipe = {"variable": options.variable, "label_column": options.label_column}

    # A file may hold several matrices, and the model's labels belong to only one of them.
    label_name = request.setting("label_column")
    if label_name in variables and (options.label_column or chosen == saved or len(matrices) == 1):
        labels = variables[label_name]
        result.labels = _strings(labels) if _is_text(labels) else labels.ravel()
    return result


def read_anndata(data: Any, name: str, request: Request) -> ReadResult:
    """Read one matrix of an AnnData, with its names, metadata, labels and kinds."""
    variable = request.setting("variable", "X")
    matrix, var = anndata_part(data, name, variable)
    try:
        result = _add_matrix(matrix, name, request)
    except ValueError as error:
        message = str(error)
        others = [other for other in anndata_layers(data) if other != variable]
        if others:
            message += f" Raw counts may be in {listed(others, 10)}; choose with variable=."
        raise ValueError(message) from error
    result.feature_names = as_names(var.index)
    result.row_names = pd.Index(data.obs_names)
    result.metadata = data.obs.copy()
    result.recipe = {"variable": variable}

    label_column = request.setting("label_column")
    if label_column in data.obs:
        result.labels = data.obs[label_column].to_numpy(object, na_value=None)
        result.recipe["label_column"] = label_column
    elif request.options.label_column is not None:
        names = listed(data.obs, 40)
        raise ValueError(f"{name} has no column {quoted(label_column)}; obs has {names}.")

    group_column = request.setting("group_column")
    if group_column in var:
        result.feature_groups = as_groups(var[group_column], result.shape[1])
        result.recipe["group_column"] = group_column
    elif request.options.group_column is not None:
        raise ValueError(f"{name} has no column {quoted(group_column)}; var has {listed(var, 40)}.")
    return result


def read_h5ad(path: Path, request: Request) -> ReadResult:
    anndata = require("anndata", "anndata", "Reading .h5ad")
    with (
        open_bytes(path, seekable=True) as file,
        reporting_damage(path),
        warnings.catch_warnings(action="ignore"),
    ):
        data = anndata.read_h5ad(file)
    return read_anndata(data, str(path), request)
