"""The file format: a zip of one JSON document and the .npy arrays that it refers to."""

import dataclasses
import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from dpfm._version import __version__

FORMAT_VERSION = 2

PathLike = str | os.PathLike[str]

_DOCUMENT = "dpfm.json"
_ARRAY = "$array"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, SyntaxError),
)


def require_writable(path: PathLike) -> None:
    """Fail before the work, not after it."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {target}: its folder is read-only.")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is whole."""
    require_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device
        with target.open("wb") as file:
            yield file
        return
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_archive(path: PathLike, tree: dict[str, Any], compress: bool) -> None:
    """Write nested dicts, lists and dataclasses of numbers, strings and arrays."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with replacing(path) as file, zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:

        def encode(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, range):
                return list(value)
            if dataclasses.is_dataclass(value):
                return {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            if not isinstance(value, np.ndarray):
                raise TypeError(f"A model file cannot hold {value!r}.")
            if value.dtype == object:
                return value.tolist()
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
            return {_ARRAY: name}

        header = {"format_version": FORMAT_VERSION, "written_by": __version__}
        archive.writestr(_DOCUMENT, json.dumps(header | tree, default=encode))


class _UnreadableError(ValueError):
    """The file is intact, but not ours to read."""


@contextmanager
def reporting_damage(path: PathLike, *others: type[Exception]) -> Iterator[None]:
    """Report whatever goes wrong while a file's contents are being used."""
    faults: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except (_UnreadableError, FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except faults as error:
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error


def read_archive(path: PathLike) -> dict[str, Any]:
    foreign = _UnreadableError(f"{path} is not a dpfm model file.")
    with reporting_damage(path), open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        with zipfile.ZipFile(file) as archive:
            if _DOCUMENT not in archive.namelist():
                raise foreign
            text = archive.read(_DOCUMENT)
            header = json.loads(text)
            if header["format_version"] > FORMAT_VERSION:
                raise _UnreadableError(
                    f"{path} was saved by a newer dpfm ({header.get('written_by')}, format "
                    f"{header['format_version']}); this is {__version__}. Upgrade dpfm to open it."
                )

            def decode(value: dict[str, Any]) -> Any:
                if value.keys() != {_ARRAY}:
                    return value
                # Reading the member to its end verifies its checksum before NumPy parses it.
                return np.load(io.BytesIO(archive.read(value[_ARRAY])), allow_pickle=False)

            return json.loads(text, object_hook=decode)
