"""Telling a file's format from its content and its name."""

import re
import zipfile
from pathlib import Path

from dpfm._data.shards import is_shard_folder
from dpfm._read.cells import is_numeric
from dpfm._read.delimited import SAMPLE, SEPARATORS, SPACED, Dialect
from dpfm._read.files import NOT_TEXT, files_under, is_binary, open_bytes, open_text, suffix
from dpfm._read.options import LAYOUT
from dpfm._read.request import Request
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
# Starts of markup, RTF, LaTeX, SQL, R's dput, YAML, nested lists, Mallet, ARFF and ruled tables
_STRUCTURED = re.compile(
    r"\s*(<(\?xml|!doctype|html|table)|\{\\rtf|\\begin\{|(create table|insert into) |structure\("
    r"|---\n|- \w+: |\[\s*[\[(\"']|\S+ __unknown__ |(%.*\s+)*@relation |(.*\n)?[|+][-:|+ ]{5,}\n)",
    re.IGNORECASE,
)
_CITATIONS = re.compile(
    r"^(?:(?P<RIS>TY  - |TY - \w+ *$|ER  - *$)|(?P<PubMed>PMID[-:] ?\d+ *(?:$|\[))"
    r"|(?P<EndNote>%0 \w)|(?P<BibTeX>@\w+ *\{[^{}=]*,\s*\w+ *=)|(?P<WebOfScience>PT \w\nAU ))",
    re.MULTILINE,
)


def recognise(path: Path, request: Request) -> str:
    """A format that was stated for a model's input holds, unless this file's ending differs."""
    saved = (request.recipe.options or {}).get("format")
    if suffix(path) in _BY_SUFFIX and suffix(path) != request.recipe.suffix:
        saved = None
    if path.is_dir():
        return _recognise_folder(path, saved)
    with open_bytes(path) as file:
        if not (start := file.read(1024)):
            raise ValueError(f"{path} is empty.")
    if start.startswith(b"PK\x03\x04"):
        return _recognise_zip(path)
    for mark in filter(start.startswith, _FOREIGN):
        raise ValueError(f"{path} is {_FOREIGN[mark]}.")
    for mark in filter(start.startswith, _BY_START if 0 in start or not start.isascii() else ()):
        return _BY_START[mark]
    with open_text(path, request.encoding_of(path), "replace") as text:
        sample = text.read(SAMPLE) + text.readline(16 * SAMPLE)
    if sample.lower().startswith("%%matrixmarket"):
        is_plain = saved == "mtx" or request.options.transpose is not None
        return "10x" if find_list(path, "barcodes") and not is_plain else "mtx"
    if saved in ("lines", "csv", "json", "uci", "ldac", "svmlight"):
        return saved
    if _BY_SUFFIX.get(suffix(path)) in ("mat", "npz", "xlsx", "parquet", "h5ad"):
        return _BY_SUFFIX[suffix(path)]  # whose reader says how it is damaged
    if is_binary(sample) or start.startswith((b"\x80\x04", b"\x80\x05")):
        raise ValueError(f"{path} {NOT_TEXT}.")
    if suffix(path) in _BY_SUFFIX:
        return _BY_SUFFIX[suffix(path)]
    if found := _CITATIONS.search(sample, 0, 1 << 16):
        raise ValueError(
            f"{path} holds {found.lastgroup} records, not a text on each line. Export them as CSV "
            'from your reference manager; or, if each line is a text, set format="lines".'
        )
    return _recognise_text(path, sample, request)


def find_matrices(folder: Path) -> list[Path]:
    """Cell Ranger puts the files up to two folders down, and archives add a prefix."""
    for depth in ("", "*/", "*/*/"):
        found = [path for end in ("", ".gz") for path in folder.glob(f"{depth}*matrix.mtx{end}")]
        if found := sorted(path for path in found if not path.name.startswith(".")):
            return found
    return []


def find_list(matrix: Path, *names: str) -> Path | None:
    prefix, is_matrix, _ = matrix.name.rpartition("matrix.mtx")
    paths = (matrix.with_name(f"{prefix}{own}.tsv{end}") for own in names for end in ("", ".gz"))
    return next((path for path in paths if is_matrix and path.is_file()), None)


def _recognise_folder(folder: Path, saved: str | None) -> str:
    if is_shard_folder(folder):
        return "shards"
    if saved == "texts":
        return saved
    if find_matrices(folder):
        return "10x"
    files = [path for path in files_under(folder) if not path.name.startswith("_")]
    if files and all(suffix(path) in (".parquet", ".parq", ".pq") for path in files):
        return "parquet"
    marks = ("docword.", "vocab.", "part-0", "part-r-0", "part-m-0")
    endings = {*_BY_SUFFIX, ".ris", ".nbib", ".bib", ".enw"}
    data = [path for path in files if suffix(path) in endings or path.name.startswith(marks)]
    if any(path.parent == folder for path in data) or 2 * len(data) > len(files):
        cure = 'Give the file to read; or, to read each file as one text, set format="texts"'
        raise ValueError(f"{folder} holds data files such as {data[0].name}. {cure}.")
    return "texts"


def _recognise_zip(path: Path) -> str:
    with open_bytes(path, True) as file, reporting_damage(path), zipfile.ZipFile(file) as archive:
        members = archive.namelist()
    if "dpfm.json" in members:
        raise ValueError(f"{path} is a model, not data.")
    if "xl/workbook.xml" not in members and not all(own.endswith(".npy") for own in members):
        raise ValueError(f"{path} is a zip archive, or a document. Unpack it, or save it as text.")
    return "xlsx" if "xl/workbook.xml" in members else "npz"


def _recognise_text(path: Path, sample: str, request: Request) -> str:
    lines = [line.strip()[:20_000] for line in sample.split("\n", 200)[:200] if line.strip()]
    if re.match(r'\s*(\[?\s*\{\s*"|\[ *\n)', sample):
        return "json"
    stated = {*request.options.given(), *(request.recipe.options or ())} & {"separator", "header"}
    if stated or request.is_table or request.options.given().keys() & LAYOUT:
        return "csv"
    data = [line for line in lines if not line.startswith("#")]
    sizes_first = len(data) >= 3 and all(line.isdecimal() for line in data[:3])
    if sizes_first and all(len(line.split()) > 1 for line in data[3:4]):
        return "uci"
    pairs = [found for line in data if (found := _PAIRS.fullmatch(line))]
    if pairs and 2 * len(pairs) >= sum(len(line.split()) > 1 for line in data):
        fit = sum(found[1] == str(found[2].count(":")) for found in pairs)
        return "ldac" if 3 * fit >= 2 * len(pairs) or fit == len(pairs) - 1 > 0 else "svmlight"
    if len(lines) > 1 and SPACED.match(sample):
        return "csv"
    is_structured = bool(_STRUCTURED.match(sample))
    for mark in SEPARATORS if len(lines) > 1 and not is_structured else "":
        _, is_table, regularity, _ = Dialect(mark, mark != "\t").fit(sample, [])
        in_prose = mark != "\t" and 2 * sample.count(f"{mark} ") > sample.count(mark)
        if is_table and regularity >= 0.75 and not in_prose:
            return "csv"
    # Prose has few numbers, no column of them, and does not start with its number of lines.
    rows = [[is_numeric(own.rpartition(":")[2]) for own in line.split()] for line in lines]
    is_aligned = len(rows) > 2 and len({len(row) for row in rows[1:]}) == 1
    has_header = len(rows) > 2 and not any(rows[0])
    has_column = (is_aligned or has_header) and any(all(r[at] for r in rows[1:]) for at in (0, -1))
    is_counted = len(lines) > 1 and lines[0].isdecimal() and int(lines[0][:9]) >= len(lines) - 1
    is_counted = is_counted and (len(lines) == 200 or int(lines[0][:9]) < sample.count("\n") + 1)
    if is_structured or has_column or is_counted or 2 * sum(map(sum, rows)) > sum(map(len, rows)):
        raise ValueError(
            f'{path} is in no layout that dpfm knows. If each line is a text, set format="lines"; '
            "if it is a table, set separator=; or else save it as CSV."
        )
    return "lines"
