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

from dpfm._rows.shards import natural_order
from dpfm._support.notes import note

# The function that opens a compressed file, by the bytes with which such a file starts
_DECOMPRESSORS: dict[bytes | tuple[bytes, ...], Any] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
WESTERN = ("cp1252", "latin_1")  # with and without the punctuation that Windows adds
_ENCODINGS = ["utf_8", "utf_16", "utf_32", *WESTERN]
NOT_TEXT = "is not text, or is UTF-16 without its mark. Save it as UTF-8, or set encoding="
_MOST_BYTES_RECOGNISED = 1 << 26  # at a file's start, from which its encoding is found
_NOT_ASCII = bytes(range(128, 256))


def suffix(path: Path) -> str:
    """A file's extension in lower case, passing over that of any compression."""
    inner = Path(path.stem) if path.suffix.lower() in (".gz", ".bz2", ".xz") else path
    return inner.suffix.lower()


def _decompressor(start: bytes) -> Any:
    """The function that opens a file which starts with these bytes, or None if it needs none."""
    for signature, decompressor in _DECOMPRESSORS.items():
        if start.startswith(signature):
            return decompressor
    return None


@contextmanager
def open_bytes(path: Path, seekable: bool = False) -> Iterator[IO[bytes]]:
    """Open a file, decompressing it if need be.

    ``seekable`` is for the binary formats, whose libraries jump about in a file.
    """
    try:
        with path.open("rb") as raw:
            decompressor = _decompressor(raw.peek(10))
            if decompressor is None:
                yield raw
            else:
                with decompressor(raw) as file:
                    yield io.BytesIO(file.read()) if seekable else file
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error


def find_encoding(path: Path) -> str:
    """The first of `_ENCODINGS` that decodes the file's start. How that looks is not judged."""
    with open_bytes(path) as file:
        data = file.read(_MOST_BYTES_RECOGNISED)
    if len(data) == _MOST_BYTES_RECOGNISED:  # the last character may have been cut in two
        data = data.rstrip(_NOT_ASCII).ljust(len(data), b"\0")
    return from_bytes(data, 1, 0, cp_isolation=_ENCODINGS, preemptive_behaviour=False)[0].encoding


def report_latin(path: Path, encoding: str) -> None:
    """Tell the user of a guess of Latin-1. Nearly any bytes decode as that, so it may be wrong."""
    if encoding in WESTERN:
        note(f"{path} is not UTF-8, so it is read as Latin-1. If it is not, set encoding=.")


def is_binary(text: str) -> bool:
    """Whether decoded bytes hold too many null characters to be text."""
    return text.count("\0") > 2 + len(text) / 1000


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    """Open a file as text, decompressing it if need be. Line ends become line feeds."""
    codec = "utf-8-sig" if encoding.lower() in ("utf8", "utf_8", "utf-8") else encoding
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, codec, errors) as text:
            yield text
    except UnicodeError as error:
        cure = "Save it as UTF-8, or give the input another encoding="
        raise ValueError(f"{path} is damaged, or is not {codec} ({error}). {cure}.") from error


def read_lines(path: Path, encoding: str | None = None, are_rows: bool = False) -> Iterator[str]:
    """Yield a file's lines without their outer spaces.

    Blank lines count, except at the end. If the lines ``are_rows``, the user is told of those.
    """
    if encoding is None:
        encoding = find_encoding(path)
        report_latin(path, encoding)
    with open_text(path, encoding) as file:
        n_blank = 0  # since the last line that was not
        for line in map(str.strip, file):
            if is_binary(line):
                raise ValueError(f"{path} {NOT_TEXT}.")
            if line:
                yield from [""] * n_blank
                yield line
                n_blank = 0
            else:
                n_blank += 1
    if n_blank and are_rows:
        note(f"{path}: the blank lines at its end are taken for no rows at all.")


def files_under(folder: Path, ancestors: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield the files at any depth that are not hidden, in natural order.

    A link back to the folder, or to one of its ``ancestors`` in the walk, is passed over.
    """
    ancestors = (*ancestors, os.path.realpath(folder))
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and os.path.realpath(path) not in ancestors:
            yield from files_under(path, ancestors)
