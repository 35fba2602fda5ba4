"""Writing files whole or not at all, and naming those that are damaged."""

import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]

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


class UnreadableError(ValueError):
    """The file is intact, but not ours to read."""


@contextmanager
def reporting_damage(path: PathLike, *others: type[Exception]) -> Iterator[None]:
    """Report whatever goes wrong while a file's contents are being used."""
    faults: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except (UnreadableError, FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except faults as error:
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error
