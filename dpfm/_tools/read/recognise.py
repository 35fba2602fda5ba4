"""Telling a file's format from its content and its name."""

import re
import zipfile
from pathlib import Path

from dpfm._rows.shards import is_shard_folder
from dpfm._support.files import reporting_damage
from dpfm._support.notes import listed
from dpfm._tools.read import foreign
from dpfm._tools.read.cells import is_numeric
from dpfm._tools.read.delimited import SEPARATORS, SPACED, Dialect, read_sample
from dpfm._tools.read.files import NOT_TEXT, files_under, is_binary, open_bytes, open_text, suffix
from dpfm._tools.read.hdf5 import HDF5_START, open_hdf5, tenx_groups
from dpfm._tools.read.options import ROLES
from dpfm._tools.read.request import Request

_SAMPLE_LINES = 200
_BY_START = {b"PAR1": "parquet", b"MATLAB ": "mat"}
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".ldac", ".lda-c", ".lda_c"), "ldac"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), "svmlight"),
    **{f".{name}": name for name in ("mtx", "mat", "npz", "xlsx", "parquet", "h5ad")},
    ".h5": "10x",
}
# A line of LDA-C or svmlight. The groups are its head, if it has one, and its pairs.
_PAIRS = re.compile(r"(?:([^\s:]+)\s+)?(?:qid:\d+\s+)?((?:\d+:[^\s:]*+\s*+)++)\d*\s*(?:#.*)?")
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
    """The name of a file's or a folder's format.

    A format that was stated for a model's input holds, unless this file's ending names another.
    """
    by_suffix = _BY_SUFFIX.get(suffix(path))
    saved = (request.recipe.options or {}).get("format")
    if by_suffix and suffix(path) != request.recipe.suffix:
        saved = None
    if path.is_dir():
        return _recognise_folder(path, saved)
    with open_bytes(path) as file:
        start = file.read(1024)
    if not start:
        raise ValueError(f"{path} is empty.")
    by_start = _recognise_binary(path, start)
    if by_start:
        return by_start

    with open_text(path, request.encoding_of(path), "replace") as text:
        sample = read_sample(text)
    if sample.lower().startswith("%%matrixmarket"):
        is_plain = saved == "mtx" or request.options.transpose is not None
        return "10x" if find_list(path, "barcodes") and not is_plain else "mtx"
    if saved in ("lines", "csv", "json", "uci", "ldac", "svmlight"):
        return saved
    if by_suffix in ("mat", "npz", "xlsx", "parquet", "h5ad", "10x"):
        return by_suffix  # whose reader says how the file is damaged
    is_pickle = start.startswith((b"\x80\x04", b"\x80\x05"))
    if is_binary(sample) or is_pickle:
        raise ValueError(f"{path} {NOT_TEXT}.")
    if by_suffix:
        return by_suffix
    citation = _CITATIONS.search(sample, 0, 1 << 16)
    if citation:
        raise ValueError(
            f"{path} holds {citation.lastgroup} records, not a text on each line. Export them as "
            'CSV from your reference manager; or, if each line is a text, set format="lines".'
        )
    return _recognise_text(path, sample, request)


def _recognise_binary(path: Path, start: bytes) -> str | None:
    """The binary format that a file's first bytes show, if any. A foreign one is refused."""
    foreign.refuse_by_start(path, start)
    if start.startswith(b"PK\x03\x04"):
        return _recognise_zip(path)
    if start.startswith(HDF5_START):
        return _recognise_hdf5(path)
    if b"\0" not in start and start.isascii():
        return None  # a text may happen to start with "MATLAB "
    for signature, name in _BY_START.items():
        if start.startswith(signature):
            return name
    return None


def _recognise_hdf5(path: Path) -> str:
    with open_hdf5(path) as contents:
        members = list(contents)
        is_tenx = bool(tenx_groups(contents))
    foreign.refuse_by_members(path, members)
    if "obs" in members and "var" in members:
        return "h5ad"
    if is_tenx:
        return "10x"
    raise ValueError(
        f"{path} is HDF5, but neither AnnData nor a matrix of Cell Ranger's: it has "
        f"{listed(members, 6) or 'nothing'}. Save its counts as .h5ad."
    )


def find_matrices(folder: Path) -> list[Path]:
    """The 10x matrices that are nearest to the top of a folder.

    Cell Ranger puts the files up to two folders down, and archives add a prefix to their names.
    """
    for depth in ("", "*/", "*/*/"):
        paths = [*folder.glob(f"{depth}*matrix.mtx"), *folder.glob(f"{depth}*matrix.mtx.gz")]
        visible = sorted(path for path in paths if not path.name.startswith("."))
        if visible:
            return visible
    return []


def find_list(matrix: Path, *names: str) -> Path | None:
    """The list beside a 10x matrix that has one of these names, such as "barcodes", if any."""
    prefix, stem, _ = matrix.name.rpartition("matrix.mtx")
    if not stem:
        return None
    for name in names:
        for ending in (".tsv", ".tsv.gz"):
            path = matrix.with_name(f"{prefix}{name}{ending}")
            if path.is_file():
                return path
    return None


def _recognise_folder(folder: Path, saved: str | None) -> str:
    """A folder's format. ``saved`` is the one that was stated for a model's input."""
    if is_shard_folder(folder):
        return "shards"
    foreign.refuse_by_members(folder, [path.name for path in folder.iterdir() if path.is_file()])
    if saved == "texts":
        return saved
    if find_matrices(folder):
        return "10x"
    files = [path for path in files_under(folder) if not path.name.startswith("_")]
    if files and all(suffix(path) in (".parquet", ".parq", ".pq") for path in files):
        return "parquet"
    prefixes = ("docword.", "vocab.", "part-0", "part-r-0", "part-m-0")
    endings = {*_BY_SUFFIX, ".ris", ".nbib", ".bib", ".enw"}
    data = [path for path in files if suffix(path) in endings or path.name.startswith(prefixes)]
    if any(path.parent == folder for path in data) or 2 * len(data) > len(files):
        cure = 'Give the file to read; or, to read each file as one text, set format="texts"'
        raise ValueError(f"{folder} holds data files such as {data[0].name}. {cure}.")
    return "texts"


def _recognise_zip(path: Path) -> str:
    with (
        open_bytes(path, seekable=True) as file,
        reporting_damage(path),
        zipfile.ZipFile(file) as archive,
    ):
        members = archive.namelist()
    foreign.refuse_by_members(path, members)
    if "dpfm.json" in members:
        raise ValueError(f"{path} is a model, not data.")
    if "xl/workbook.xml" in members:
        return "xlsx"
    if all(member.endswith(".npy") for member in members):
        return "npz"
    raise ValueError(f"{path} is a zip archive, or a document. Unpack it, or save it as text.")


def _recognise_text(path: Path, sample: str, request: Request) -> str:
    """The format of a text file whose name does not show it, by the sample of its start."""
    if re.match(r'\s*(\[?\s*\{\s*"|\[ *\n)', sample):
        return "json"
    if _asks_for_table(request):
        return "csv"
    first_lines = sample.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    lines = [line.strip()[:20_000] for line in first_lines if line.strip()]
    count_format = _recognise_counts([line for line in lines if not line.startswith("#")])
    if count_format:
        return count_format
    if len(lines) > 1 and SPACED.match(sample):
        return "csv"
    is_structured = bool(_STRUCTURED.match(sample))
    if len(lines) > 1 and not is_structured and _is_delimited(sample):
        return "csv"
    if is_structured or _is_numerical(lines) or _starts_with_its_length(lines, sample):
        raise ValueError(
            f'{path} is in no layout that dpfm knows. If each line is a text, set format="lines"; '
            "if it is a table, set separator=; or else save it as CSV."
        )
    return "lines"


def _asks_for_table(request: Request) -> bool:
    """Whether the caller, or an option of the user's or the model's, says that it is a table."""
    stated = request.options.stated().keys()
    if request.is_table or stated & ROLES:
        return True
    return bool({*stated, *(request.recipe.options or ())} & {"separator", "header"})


def _recognise_counts(lines: list[str]) -> str | None:
    """The format of these lines, if it is UCI's, LDA-C or svmlight."""
    starts_with_sizes = len(lines) >= 3 and all(line.isdecimal() for line in lines[:3])
    if starts_with_sizes and (len(lines) == 3 or len(lines[3].split()) > 1):
        return "uci"
    matches = list(filter(None, map(_PAIRS.fullmatch, lines)))
    n_with_several_fields = sum(len(line.split()) > 1 for line in lines)
    if not matches or 2 * len(matches) < n_with_several_fields:
        return None
    # A line of LDA-C starts with its number of pairs.
    n_like_ldac = sum(match[1] == str(match[2].count(":")) for match in matches)
    is_most = 3 * n_like_ldac >= 2 * len(matches)
    is_all_but_one = n_like_ldac > 0 and n_like_ldac == len(matches) - 1
    return "ldac" if is_most or is_all_but_one else "svmlight"


def _is_delimited(sample: str) -> bool:
    """Whether one of the usual separators makes a regular table of a sample."""
    for separator in SEPARATORS:
        is_tab = separator == "\t"
        suitability = Dialect(separator, quoting=not is_tab).suitability(sample, [])
        # In prose, a space follows most punctuation.
        is_punctuation = not is_tab and 2 * sample.count(f"{separator} ") > sample.count(separator)
        if suitability.is_table and suitability.regularity >= 0.75 and not is_punctuation:
            return True
    return False


def _is_numerical(lines: list[str]) -> bool:
    """Whether lines are unlike prose: mostly numbers, or with a first or last column of them."""
    # For each field of each line, whether it is a number or ends in one after a colon
    rows = [[is_numeric(field.rpartition(":")[2]) for field in line.split()] for line in lines]
    if 2 * sum(map(sum, rows)) > sum(map(len, rows)):
        return True
    if len(rows) <= 2:
        return False
    top, *body = rows
    is_aligned = len({len(row) for row in body}) == 1
    has_header = not any(top)
    if not is_aligned and not has_header:
        return False
    return all(row[0] for row in body) or all(row[-1] for row in body)


def _starts_with_its_length(lines: list[str], sample: str) -> bool:
    """Whether the first line may be the number of those that follow, as it is not in prose."""
    if len(lines) <= 1 or not lines[0].isdecimal():
        return False
    number = int(lines[0][:9])
    if number < len(lines) - 1:
        return False
    return len(lines) == _SAMPLE_LINES or number <= sample.count("\n")
