"""The file formats: each one's reader, and the options that it heeds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from dpfm._support.checks import one_of
from dpfm._tools.read import count_files, matrices, texts
from dpfm._tools.read.delimited import DelimitedTable
from dpfm._tools.read.files import report_latin
from dpfm._tools.read.options import TABLE_OPTIONS, TEXT_RULES
from dpfm._tools.read.recognise import recognise
from dpfm._tools.read.records import JsonTable, read_parquet
from dpfm._tools.read.request import ReadResult, Request
from dpfm._tools.read.table import Table
from dpfm._tools.read.tenx import read_tenx
from dpfm._tools.read.workbooks import SheetTable

_TEXT_OPTIONS = (*TEXT_RULES, "encoding")
_GRID_OPTIONS = (*TABLE_OPTIONS, "header")

_Reader = Callable[[Path, Request], ReadResult | Table]
_FORMATS: dict[str, tuple[_Reader, tuple[str, ...]]] = {
    "texts": (texts.read_text_folder, _TEXT_OPTIONS),
    "lines": (texts.read_text_lines, _TEXT_OPTIONS),
    "csv": (DelimitedTable, (*_GRID_OPTIONS, "encoding", "separator", "quoting")),
    "json": (JsonTable, (*TABLE_OPTIONS, "encoding")),
    "parquet": (read_parquet, TABLE_OPTIONS),
    "xlsx": (SheetTable, (*_GRID_OPTIONS, "sheet")),
    "npz": (matrices.read_npz, ("transpose",)),
    "mtx": (count_files.read_matrix_market, ("transpose",)),
    "uci": (count_files.read_uci, ("transpose",)),
    "ldac": (partial(count_files.read_pairs, is_ldac=True), ()),
    "svmlight": (count_files.read_pairs, ("zero_based",)),
    "mat": (matrices.read_matlab, ("variable", "transpose", "label_column")),
    "10x": (read_tenx, ("feature_types",)),
    "h5ad": (matrices.read_h5ad, ("variable", "label_column", "group_column")),
    "shards": (matrices.read_shards, ()),
}
_FOLDERS = ("texts", "shards")
_FILES_OR_FOLDERS = ("10x", "parquet")


def open_path(path: Path, request: Request) -> ReadResult | Table:
    """Read a file or a folder with the reader of its format. A table comes back uncounted."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if not path.is_file() and not path.is_dir():
        raise ValueError(f"{path} is a pipe or a device. Save the data to a file first.")
    name = one_of("format", request.options.format or recognise(path, request), *_FORMATS)
    if name not in _FILES_OR_FOLDERS and path.is_dir() != (name in _FOLDERS):
        raise ValueError(f'{path} is a {"folder" if path.is_dir() else "file"}, unlike "{name}".')
    reader, usable_options = _FORMATS[name]
    request.settle_options(usable_options, f'{path}, whose format is "{name}"')
    if "encoding" in usable_options and path.is_file() and not request.options.encoding:
        report_latin(path, request.encoding_of(path))
    return reader(path, request)
