"""Cell Ranger's folders and .h5 files: a matrix of features by cells, with a list of each."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._model.columns import as_names
from dpfm._rows.counts import as_counts
from dpfm._rows.matching import as_text
from dpfm._support.arrays import Array
from dpfm._support.notes import counted, listed, note
from dpfm._tools.read.count_files import read_matrix_market
from dpfm._tools.read.files import open_bytes, read_lines, suffix
from dpfm._tools.read.hdf5 import HDF5_START, open_hdf5, tenx_groups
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


# The fields of each feature (its id, and perhaps its symbol and type), and the cells' barcodes
_Lists = tuple[list[list[str]], list[str]]


def _add_folder(path: Path, request: Request) -> _Lists:
    """Add the counts in a folder, or in the matrix of one, to the request's entries."""
    matrices = [path] if path.is_file() else find_matrices(path)
    if len({str(matrix).removesuffix(".gz") for matrix in matrices}) != 1:
        raise ValueError(f"{path} needs one matrix.mtx, but has {listed(matrices) or 'none'}.")
    matrix = matrices[0]
    request.entries.transposed = True
    n_features, n_cells = read_matrix_market(matrix, request).shape
    features = _read_list(matrix, n_features, "features", "genes")
    return features, [fields[0] for fields in _read_list(matrix, n_cells, "barcodes")]


def _add_h5(path: Path, request: Request) -> _Lists:
    """Add the counts in an .h5 file to the request's entries. Several genomes are joined."""
    matrices, barcodes_by_genome = [], []
    features: list[list[str]] = []
    with open_hdf5(path) as contents:
        for group in map(contents.get, tenx_groups(contents)):
            names = ["features/id", "features/name", "features/feature_type"]
            if "features" not in group:
                names = ["genes", "gene_names"]
            lists = [_texts(group[name]) for name in names]
            n_features, n_cells = map(int, group["shape"])
            barcodes_by_genome.append(_texts(group["barcodes"]))
            features += map(list, zip(*lists, strict=True))
            if (len(lists[0]), len(barcodes_by_genome[-1])) != (n_features, n_cells):
                raise ValueError("its lists do not fit its matrix")
            arrays = tuple(group[name][:] for name in ("data", "indices", "indptr"))
            matrices.append(as_counts(csr_array(arrays, (n_cells, n_features)), str(path)))
    if not matrices or any(each != barcodes_by_genome[0] for each in barcodes_by_genome):
        raise ValueError(f"{path} needs one matrix, or several with the same cells.")
    request.entries.add_matrix(sparse.hstack(matrices, format="csr"))
    return features, barcodes_by_genome[0]


def _texts(dataset: Any) -> list[str]:
    return list(map(as_text, dataset[:]))


def read_tenx(path: Path, request: Request) -> ReadResult:
    """Read a 10x folder, the matrix in one, or an .h5 file, with a row for each cell."""
    is_h5 = False
    if path.is_file():
        with open_bytes(path) as file:
            is_h5 = file.read(len(HDF5_START)) == HDF5_START or suffix(path) == ".h5"
    features, barcodes = _add_h5(path, request) if is_h5 else _add_folder(path, request)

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
        (len(barcodes), len(features)),
        feature_names=_feature_names(features),
        row_names=pd.Index(barcodes, name="barcode"),
        targets=targets,
        feature_groups=as_names(kinds) if request.options.feature_types else None,
    )
