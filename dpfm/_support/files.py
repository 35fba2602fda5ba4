"""Writing files whole or not at all, and naming those that are damaged."""

import errno
import fcntl
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]

# The errors that reading a damaged file may raise.
_DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile,
    lzma.LZMAError,  # a damaged archive may name any compression
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    SyntaxError,
)
if sys.version_info >= (3, 14):
    with suppress(ImportError):  # Python may be built without it
        from compression.zstd import ZstdError

        _DAMAGE += (ZstdError,)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _is_stream(path: Path) -> bool:
    """Whether the path is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def require_writable(path: PathLike) -> None:
    """Raise if the path cannot be written, so that a caller fails before its work and not after."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK) and not _is_stream(target):
        raise PermissionError(f"Cannot write {target}: its folder is read-only.")


@contextmanager
def writing_to(name: PathLike) -> Iterator[None]:
    """Put ``name`` in the errors of a write, which name no file, or only a scratch one."""
    try:
        yield
    except OSError as error:
        is_nameless = type(error) is OSError and error.errno and error.filename is None
        if not is_nameless and _scratch_prefix(Path(name).resolve()) not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(name)) from error


def _scratch_prefix(target: Path) -> str:
    """How the names of the target's scratch folders start."""
    return f".{zlib.crc32(os.fsencode(target.name)):08x}."


@contextmanager
def _claimed(scratch: Path) -> Iterator[None]:
    """Lock a folder, and remove it afterwards. A lock ends with its process, even a killed one."""
    with (scratch / "lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # some network file systems have no locks
            pass
        os.stat(lock.name)  # its last holder may have removed it
        try:
            yield
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            lock.close()
            with suppress(OSError):  # NFS keeps a folder while a file in it is open
                scratch.rmdir()


def remove_leftovers(path: PathLike) -> None:
    """Remove the scratch folders of writers to ``path`` that were killed."""
    target = Path(path).resolve()
    for scratch in target.parent.glob(f"{_scratch_prefix(target)}*.partial"):
        with suppress(OSError), _claimed(scratch):
            pass


@contextmanager
def scratch_folder(path: PathLike) -> Iterator[Path]:
    """A hidden folder beside ``path``, in which to prepare what will take its place."""
    target = Path(path).resolve()
    remove_leftovers(target)
    with writing_to(path), ExitStack() as stack:
        while True:
            scratch = Path(tempfile.mkdtemp(".partial", _scratch_prefix(target), target.parent))
            # Until it is locked, another writer may take it for a leftover.
            with suppress(BlockingIOError, FileNotFoundError):
                stack.enter_context(_claimed(scratch))
                break
        yield scratch


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is whole."""
    require_writable(path)
    if _is_stream(Path(path)):
        with writing_to(path), open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    with scratch_folder(path) as scratch:
        with (scratch / "new").open("wb") as file:
            if target.exists():
                shutil.copymode(target, file.name)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(file.name, target)


class UnreadableError(ValueError):
    """The file is intact, but not ours to read."""


@contextmanager
def reporting_damage(path: PathLike, *others: type[Exception]) -> Iterator[None]:
    """Report whatever goes wrong while a file's contents are being used as damage to that file."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except (UnreadableError, FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except damage as error:
        if getattr(error, "errno", None) in _NO_ROOM:  # it comes from a write made meanwhile
            raise
        raise ValueError(f"{path} is truncated or damaged ({error}).") from error
