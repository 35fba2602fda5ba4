"""The file formats: each one's reader, and the options that it heeds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dpfm._read import count_files, matrices, texts
from dpfm._read.delimited import open_delimited
from dpfm._read.found import Found, Request
from dpfm._read.layout import wanted_names
from dpfm._read.options import CELLS, TEXT_RULES
from dpfm._read.recognise import recognise
from dpfm._read.records import open_json, open_parquet
from dpfm._read.table_counts import count_table
from dpfm._read.tenx import read_tenx
from dpfm._read.vocabularies import load_vocabulary, partner_vocabulary
from dpfm._read.workbooks import open_workbook
from dpfm._utils.checks import one_of

Reader = Callable[[Path, Request], Found]


class Format(NamedTuple):
    what: str
    read: Reader
    options: tuple[str, ...] = ()


def _table(open_table: Any) -> Reader:
    def read(path: Path, request: Request) -> Found:
        with open_table(path, wanted_names(request), request.options) as table:
            return count_table(table, request)

    return read


_TEXT = (*TEXT_RULES, "encoding")
_CSV = (*CELLS, "encoding", "separator", "header", "quoting")

FORMATS = {
    "texts": Format("a folder of texts", texts.read_text_folder, _TEXT),
    "lines": Format("one text a line", texts.read_text_lines, _TEXT),
    "csv": Format("a table", _table(open_delimited), _CSV),
    "json": Format("JSON", _table(open_json), (*CELLS, "encoding")),
    "parquet": Format("Parquet", _table(open_parquet), CELLS),
    "xlsx": Format("a workbook", _table(open_workbook), (*CELLS, "sheet", "header")),
    "npz": Format("a SciPy matrix", matrices.read_npz, ("transpose",)),
    "mtx": Format("Matrix Market", count_files.read_matrix_market, ("transpose",)),
    "uci": Format("a UCI bag of words", count_files.read_uci, ("transpose",)),
    "ldac": Format("LDA-C", count_files.read_ldac),
    "svmlight": Format("svmlight", count_files.read_svmlight, ("zero_based",)),
    "mat": Format("MATLAB", matrices.read_matlab, ("variable", "transpose", "label_column")),
    "10x": Format("10x data", read_tenx),
    "h5ad": Format("AnnData", matrices.read_h5ad, ("variable", "label_column")),
    "shards": Format("shards", matrices.read_shards),
}


def read_path(path: Path, request: Request) -> Found:
    """A transposed input comes back turned."""
    options = request.options
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if not path.is_file() and not path.is_dir():
        raise ValueError(f"{path} is a pipe or a device. Save the data to a file first.")
    if (
        path.is_dir()
        and options.format != "texts"
        and len(own_files := [*path.glob("docword.*")]) == 1
    ):
        path = own_files[0]
    name = one_of("format", options.format or recognise(path, options), *FORMATS)
    chosen = FORMATS[name]
    if path.is_dir() != (name in ("texts", "shards")) and name != "10x":
        raise ValueError(f"{path} is a {'folder' if path.is_dir() else 'file'}, not {chosen.what}.")
    options.require_only(chosen.options, f"{path}, which is read as {chosen.what}")
    found = chosen.read(path, request)
    found = found.transposed() if options.transpose and request.entries.transposed else found
    if found.feature_names is None and options.vocab is None and (own := partner_vocabulary(path)):
        found.feature_names, found.vocabulary_file = load_vocabulary(own), str(own)
    return found
