"""10x Genomics folders: a matrix of features by cells, with a list of each."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from dpfm._model.columns import as_names
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note
from dpfm._tools.read.count_files import read_matrix_market
from dpfm._tools.read.files import read_lines
from dpfm._tools.read.recognise import find_list, find_matrices
from dpfm._tools.read.request import ReadResult, Request

_GENES = "Gene Expression"


def _read_list(matrix: Path, size: int, *names: str) -> list[list[str]]:
    """The fields on each of the ``size`` lines of the list beside a matrix, by any of its names."""
    path = find_list(matrix, *names)
    if path is None:
        raise FileNotFoundError(f"There is no {names[0]}.tsv beside {matrix}.")
    lines = [line.split("\t") for line in read_lines(path)]
    if len(lines) != size:
        raise ValueError(f"{path} ends on line {len(lines):,}, but {matrix.name} needs {size:,}.")
    return lines


def _feature_names(features: list[list[str]]) -> Array:
    """Each feature's symbol, followed by its id if another feature has the same symbol."""
    ids = [fields[0] for fields in features]
    symbols = [fields[1] if len(fields) > 1 else fields[0] for fields in features]
    uses = Counter(symbols)
    return as_names(
        symbol if uses[symbol] == 1 else f"{symbol} ({feature_id})"
        for feature_id, symbol in zip(ids, symbols, strict=True)
    )


def read_tenx(path: Path, request: Request) -> ReadResult:
    """Read a 10x folder, or the matrix in one, with a row for each cell."""
    matrices = [path] if path.is_file() else find_matrices(path)
    if len({str(matrix).removesuffix(".gz") for matrix in matrices}) != 1:
        raise ValueError(f"{path} needs one matrix.mtx, but has {listed(matrices) or 'none'}.")
    matrix = matrices[0]
    request.entries.transposed = True
    n_features, n_cells = read_matrix_market(matrix, request).shape
    features = _read_list(matrix, n_features, "features", "genes")
    barcodes = [fields[0] for fields in _read_list(matrix, n_cells, "barcodes")]

    # Older lists have no types, and only genes.
    kinds = [fields[2] if len(fields) > 2 else _GENES for fields in features]
    is_kept = np.array([kind == _GENES for kind in kinds], bool)
    targets = None
    if is_kept.any() and not is_kept.all() and not request.options.feature_types:
        note(
            f"{path}: only genes are read, and not {counted((~is_kept).sum(), 'other feature')}. "
            "To read all, set feature_types=True."
        )
        features = [features[feature] for feature in np.flatnonzero(is_kept)]
        targets = np.where(is_kept, is_kept.cumsum() - 1, -1)
    return ReadResult(
        (n_cells, len(features)),
        feature_names=_feature_names(features),
        row_names=pd.Index(barcodes, name="barcode"),
        targets=targets,
        feature_groups=as_names(kinds) if request.options.feature_types else None,
    )
