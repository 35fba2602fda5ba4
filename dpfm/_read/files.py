"""Opening users' files: compressed or not, and in the encodings that editors save."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dpfm._utils.notes import note

_COMPRESSED: dict[bytes | tuple[bytes, ...], Any] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
WESTERN = "cp1252"  # Latin-1, with the punctuation that Windows adds


def suffix(path: Path) -> str:
    """The extension in lower case, under that of any compression."""
    inner = Path(path.stem) if path.suffix.lower() in (".gz", ".bz2", ".xz") else path
    return inner.suffix.lower()


def _opener(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(10)
    return next((opener for mark, opener in _COMPRESSED.items() if start.startswith(mark)), open)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with _opener(path)(path, "rb") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError) as error:
        line = _count_lines(path, "latin-1")
        raise ValueError(f"{path}, line {line}: the file is truncated or damaged.") from error


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """For the binary formats, whose libraries jump about in a file."""
    with open_bytes(path) as file:
        yield file if isinstance(file, io.BufferedReader) else io.BytesIO(file.read())


def _count_lines(path: Path, encoding: str) -> int:
    """The line on which reading fails."""
    decoder, lines = codecs.getincrementaldecoder(encoding)(), 1
    try:
        with _opener(path)(path, "rb") as file:
            while block := file.read1(1 << 16):
                lines += decoder.decode(block).count("\n")
    except UnicodeDecodeError as error:
        lines += error.object[: error.start].count(b"\n")
    except (EOFError, OSError, zlib.error, lzma.LZMAError, UnicodeError):
        pass
    return lines


def marked_encoding(path: Path) -> str:
    """By the byte-order mark, or by the zeros that UTF-16 puts beside ASCII; or else UTF-8."""
    with open_bytes(path) as file:
        start = file.read(256)
    for encoding, marks in _MARKS.items():
        if start.startswith(marks):
            return encoding
    for encoding, first in (("utf-16-le", 1), ("utf-16-be", 0)):
        if start[first::2].count(0) > 0.3 * len(start) and 0 not in start[1 - first :: 2]:
            return encoding
    return "utf-8-sig"


def find_encoding(path: Path, given: str | None, quiet: bool = False) -> str:
    """Bytes that are not UTF-8 are taken for Latin-1, and the user is told."""
    if given is not None:
        try:
            name = codecs.lookup(given).name
            "".encode(name)  # refuses codecs that are not for text
        except LookupError:
            raise ValueError(f"There is no encoding named {given!r}.") from None
        return "utf-8-sig" if name == "utf-8" else name
    if (encoding := marked_encoding(path)) != "utf-8-sig":
        return encoding
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        with open_bytes(path) as file:
            while block := file.read(1 << 20):
                decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        if not quiet:
            note(f"{path} is not UTF-8, so it is read as Latin-1. If it is not, set encoding=.")
        return WESTERN
    return encoding


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[IO[str]]:
    """Every kind of line end becomes a line feed."""
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, encoding, errors) as text:
            yield text
    except UnicodeError as error:
        raise ValueError(
            f"{path}, line {_count_lines(path, encoding)}: this is not {encoding} text. The file "
            "is damaged, or needs another encoding=."
        ) from error


def read_blocks(file: IO[str], size: int) -> Iterator[str]:
    """Whole lines, about ``size`` characters at a time."""
    while block := file.read(size):
        yield block + file.readline()


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Lines without their outer spaces. Blank ones count, except at the end."""
    with open_text(path, find_encoding(path, encoding)) as file:
        n_blank = 0
        for line in file:
            if line := line.strip():
                yield from [""] * n_blank
                yield line
            n_blank = 0 if line else n_blank + 1
