"""Opening users' files: compressed or not, and in the encodings that editors save."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from dpfm._data.shards import natural_order
from dpfm._utils.notes import note

_COMPRESSED: dict[bytes | tuple[bytes, ...], Any] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
WESTERN = ("cp1252", "latin_1")  # with and without the punctuation that Windows adds
_ENCODINGS = ["utf_8", "utf_16", "utf_32", *WESTERN]
NOT_TEXT = "is not text, or is UTF-16 without its mark. Save it as UTF-8, or set encoding="
_LARGEST = 1 << 26  # bytes of a file whose encoding is recognised, since that holds it whole


def suffix(path: Path) -> str:
    """The extension in lower case, under that of any compression."""
    inner = Path(path.stem) if path.suffix.lower() in (".gz", ".bz2", ".xz") else path
    return inner.suffix.lower()


@contextmanager
def open_bytes(path: Path, seekable: bool = False) -> Iterator[IO[bytes]]:
    """``seekable`` is for the binary formats, whose libraries jump about in a file."""
    try:
        with path.open("rb") as raw:
            start = raw.peek(10)
            openers = [own for mark, own in _COMPRESSED.items() if start.startswith(mark)]
            with openers[0](raw) if openers else raw as file:
                yield io.BytesIO(file.read()) if seekable and openers else file
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error


def find_encoding(path: Path) -> str:
    """The first of `_ENCODINGS` that decodes the file. How the text then looks is not judged."""
    with open_bytes(path) as file:
        if len(data := file.read(_LARGEST + 1)) > _LARGEST:
            return "utf_8"
    return from_bytes(data, 1, 0, cp_isolation=_ENCODINGS, preemptive_behaviour=False)[0].encoding


def report_latin(path: Path, encoding: str) -> None:
    """Nearly any bytes decode as Latin-1, so that guess may be wrong."""
    if encoding in WESTERN:
        note(f"{path} is not UTF-8, so it is read as Latin-1. If it is not, set encoding=.")


def is_binary(start: str) -> bool:
    return start.count("\0") > 2 + len(start) / 1000


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    """Line ends become line feeds."""
    codec = "utf-8-sig" if encoding.lower() in ("utf8", "utf_8", "utf-8") else encoding
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, codec, errors) as text:
            yield text
    except UnicodeError as error:
        cure = "Save it as UTF-8, or give the input another encoding="
        raise ValueError(f"{path} is damaged, or is not {codec} ({error}). {cure}.") from error


def read_lines(path: Path, encoding: str | None = None, are_rows: bool = False) -> Iterator[str]:
    """Lines without their outer spaces. Blank ones count, except at the end."""
    if encoding is None:
        report_latin(path, encoding := find_encoding(path))
    with open_text(path, encoding) as file:
        n_blank = 0
        for line in map(str.strip, file):
            if is_binary(line):
                raise ValueError(f"{path} {NOT_TEXT}.")
            yield from [""] * n_blank + [line] if line else ()
            n_blank = 0 if line else n_blank + 1
    if n_blank and are_rows:
        note(f"{path}: the blank lines at its end are taken for no rows at all.")


def files_under(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Those that are not hidden, in natural order. A link back to a folder above is passed over."""
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and os.path.realpath(path) not in (*above, os.path.realpath(folder)):
            yield from files_under(path, (*above, os.path.realpath(folder)))
