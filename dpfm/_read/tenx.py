"""10x Genomics folders: a matrix of features by cells, with a list of each."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from dpfm._counts import as_names
from dpfm._read.count_files import read_matrix_market
from dpfm._read.files import read_lines
from dpfm._read.found import Found, Request
from dpfm._utils.notes import counted, listed, note

_GENES = "Gene Expression"


def find_matrices(folder: Path) -> list[Path]:
    """Cell Ranger puts the files up to two folders down, and archives add a prefix."""
    for depth in ("", "*/", "*/*/"):
        found = [path for end in ("", ".gz") for path in folder.glob(f"{depth}*matrix.mtx{end}")]
        if found := sorted(path for path in found if not path.name.startswith(".")):
            return found
    return []


def is_tenx_matrix(path: Path) -> bool:
    prefix, name, _ = path.name.rpartition("matrix.mtx")
    return bool(name) and any(
        path.with_name(f"{prefix}barcodes.tsv{end}").is_file() for end in ("", ".gz")
    )


def _partner(matrix: Path, *names: str) -> Path:
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    for path in (matrix.with_name(f"{prefix}{n}.tsv{end}") for n in names for end in ("", ".gz")):
        if path.is_file():
            return path
    raise FileNotFoundError(f"There is no {prefix}{names[0]}.tsv beside {matrix}.")


def _read_list(path: Path, size: int, matrix: Path) -> list[list[str]]:
    lines = [line.split("\t") for line in read_lines(path)]
    if len(lines) != size:
        raise ValueError(f"{path} ends on line {len(lines):,}, but {matrix.name} needs {size:,}.")
    return lines


def read_tenx(path: Path, request: Request) -> Found:
    matrices = [path] if path.is_file() else find_matrices(path)
    if len({str(found).removesuffix(".gz") for found in matrices}) != 1:
        raise ValueError(
            f"{path} must hold one matrix.mtx, but has {listed(matrices) or 'none'}. Give the one "
            "to read."
        )
    matrix = matrices[0]
    lists = _partner(matrix, "features", "genes"), _partner(matrix, "barcodes")
    request.entries.transposed = True
    n_features, n_cells = read_matrix_market(matrix, request).shape
    features = _read_list(lists[0], n_features, matrix)
    barcodes = pd.Index([line[0] for line in _read_list(lists[1], n_cells, matrix)], name="barcode")
    symbols = [line[:2][-1] for line in features]
    repeats = Counter(symbols)
    names = as_names(
        symbol if repeats[symbol] == 1 else f"{symbol} ({line[0]})"
        for symbol, line in zip(symbols, features, strict=True)
    )
    is_gene = np.array([line[2:3] in ([], [_GENES]) for line in features])
    if is_gene.all() or not is_gene.any():
        return Found((n_cells, n_features), "columns", names, barcodes)
    note(f"{path}: only genes are read, and {counted((~is_gene).sum(), 'other feature')} left out.")
    targets = np.where(is_gene, is_gene.cumsum() - 1, -1)
    return Found(
        (n_cells, int(is_gene.sum())), "columns", names[is_gene], barcodes, targets=targets
    )
