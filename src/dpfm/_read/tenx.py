"""10x Genomics folders: a matrix of features by cells, with a list of each."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._read.count_files import read_matrix_market
from dpfm._read.files import read_lines
from dpfm._read.recognise import find_list, find_matrices
from dpfm._read.request import ReadResult, Request
from dpfm._utils.notes import counted, listed, note

_GENES = "Gene Expression"  # older lists have no types, and only genes


def _read_list(matrix: Path, size: int, *names: str) -> list[list[str]]:
    if (path := find_list(matrix, *names)) is None:
        raise FileNotFoundError(f"There is no {names[0]}.tsv beside {matrix}.")
    if len(lines := [line.split("\t") for line in read_lines(path)]) != size:
        raise ValueError(f"{path} ends on line {len(lines):,}, but {matrix.name} needs {size:,}.")
    return lines


def read_tenx(path: Path, request: Request) -> ReadResult:
    matrices = [path] if path.is_file() else find_matrices(path)
    if len({str(found).removesuffix(".gz") for found in matrices}) != 1:
        raise ValueError(f"{path} needs one matrix.mtx, but has {listed(matrices) or 'none'}.")
    request.entries.transposed = True
    n_features, n_cells = read_matrix_market(matrices[0], request).shape
    features = _read_list(matrices[0], n_features, "features", "genes")
    barcodes = [line[0] for line in _read_list(matrices[0], n_cells, "barcodes")]
    kept = np.array([line[2:3] in ([], [_GENES]) for line in features])
    has_kinds = bool(request.options.feature_types)
    if not (kept := kept | ~kept.any() | has_kinds).all():
        note(
            f"{path}: only genes are read, and not {counted((~kept).sum(), 'other feature')}. To "
            "read all, set feature_types=True."
        )
    genes = [(features[at][0], features[at][:2][-1]) for at in np.flatnonzero(kept)]
    repeats = Counter(symbol for _, symbol in genes)
    names = as_names(own if repeats[own] == 1 else f"{own} ({code})" for code, own in genes)
    targets = None if kept.all() else np.where(kept, kept.cumsum() - 1, -1)
    cells = pd.Index(barcodes, name="barcode")
    found = ReadResult((n_cells, len(names)), "columns", names, cells, targets=targets)
    if has_kinds:
        found.feature_groups = as_names([*line[2:], _GENES][0] for line in features)
    return found
