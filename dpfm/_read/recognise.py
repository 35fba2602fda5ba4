"""Telling a file's format from its content and its name."""

import re
import zipfile
from pathlib import Path

from dpfm._data.shards import is_shard_folder
from dpfm._read.delimited import SEPARATORS, Dialect, measure, sample_of
from dpfm._read.files import marked_encoding, open_bytes, open_seekable, suffix
from dpfm._read.options import LAYOUT, Options
from dpfm._read.tenx import find_matrices, is_tenx_matrix
from dpfm._utils.files import reporting_damage

_BY_START = {b"PAR1": "parquet", b"MATLAB ": "mat", b"\x89HDF": "h5ad"}
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".ldac", ".lda-c", ".lda_c"), "ldac"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), "svmlight"),
    **{f".{name}": name for name in ("mtx", "mat", "npz", "xlsx", "parquet", "h5ad")},
}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or locked Office file. Save it as .xlsx or CSV",
    b"%PDF": "a PDF. Extract its text first",
    b"\x93NUMPY": "a dense .npy array. Save it with scipy.sparse.save_npz",
}
_PAIRS = re.compile(r"(?:([^\s:]+)\s+)?(?:qid:\d+\s+)?((?:\d+:\S*+\s*+)++)\d*\s*(?:#.*)?")


def recognise(path: Path, options: Options) -> str:
    if path.is_dir():
        return _recognise_folder(path)
    with open_bytes(path) as file:
        start = file.read(1024)
    if not start:
        raise ValueError(f"{path} is empty.")
    if start.startswith(b"PK\x03\x04"):
        return _recognise_zip(path)
    for mark, what in _FOREIGN.items():
        if start.startswith(mark):
            raise ValueError(f"{path} is {what}.")
    for mark, name in _BY_START.items():
        if start.startswith(mark) and (b"\0" in start or not start.isascii()):
            return name
    sample = sample_of(path, marked_encoding(path), "replace")
    if sample.lower().startswith("%%matrixmarket"):
        return "10x" if is_tenx_matrix(path) and options.transpose is None else "mtx"
    if suffix(path) in _BY_SUFFIX:
        return _BY_SUFFIX[suffix(path)]
    if sample.count("\0") > 2 + len(sample) / 1000:
        raise ValueError(f"{path} is not text, nor in a binary format that dpfm knows.")
    return _recognise_text(sample, options)


def _recognise_folder(folder: Path) -> str:
    if is_shard_folder(folder):
        return "shards"
    if find_matrices(folder):
        return "10x"
    for path in sorted(folder.iterdir()):
        if suffix(path) in _BY_SUFFIX or path.name.startswith(("docword.", "vocab.")):
            raise ValueError(
                f"{folder} holds data files such as {path.name}. Give the file to read; or, to "
                'read each file as one text, set format="texts".'
            )
    return "texts"


def _recognise_zip(path: Path) -> str:
    with open_seekable(path) as file, reporting_damage(path), zipfile.ZipFile(file) as archive:
        members = archive.namelist()
    if "xl/workbook.xml" in members:
        return "xlsx"
    if "dpfm.json" in members:
        raise ValueError(f"{path} is a model, not data.")
    if all(member.endswith(".npy") for member in members):
        return "npz"
    raise ValueError(f"{path} is a zip archive, or a document. Unpack it, or save it as text.")


def _recognise_text(sample: str, options: Options) -> str:
    lines = [line.strip()[:20_000] for line in sample.split("\n", 200)[:200] if line.strip()]
    if lines and re.match(r'\[?\s*\{\s*"|\[$', lines[0]):
        return "json"
    if any(getattr(options, name) is not None for name in (*LAYOUT, "separator", "header")):
        return "csv"
    data = [line for line in lines if not line.startswith("#")]
    sizes_first = len(data) >= 3 and all(line.isdecimal() for line in data[:3])
    if sizes_first and all(len(line.split()) > 1 for line in data[3:4]):
        return "uci"
    pairs = [found for line in data if (found := _PAIRS.fullmatch(line))]
    if pairs and 2 * len(pairs) >= sum(len(line.split()) > 1 for line in data):
        stated = sum(found[1] == str(found[2].count(":")) for found in pairs)
        return (
            "ldac" if 3 * stated >= 2 * len(pairs) or stated == len(pairs) - 1 > 0 else "svmlight"
        )
    if lines and re.fullmatch(r"[\d\s.eE+-]+", "\n".join(lines)):
        return "csv"
    for separator in SEPARATORS:
        fit = measure(sample, Dialect(separator, separator != "\t"), [])
        in_prose = separator != "\t" and 2 * sample.count(f"{separator} ") > sample.count(separator)
        if fit.is_table and fit.regularity >= 0.75 and len(lines) > 1 and not in_prose:
            return "csv"
    return "lines"
