"""Running a command, with its warnings as notes and its errors in one line."""

import argparse
import warnings
from functools import partial
from typing import Any

from dpfm._model import native
from dpfm._support.interrupts import Terminated, on_termination
from dpfm._support.notes import counted
from dpfm._tools.cli.flags import with_flag_names
from dpfm._tools.cli.output import drop_unwritable, say
from dpfm._version import __version__

_USER_FAULTS = (ValueError, OSError, MemoryError, ModuleNotFoundError)


def version() -> str:
    """What --version prints: the release, the instruction set in use, and the threads."""
    threads = "1 thread, no OpenMP"
    if native.has_openmp():
        threads = counted(native.thread_count(None), "thread")
    return f"dpfm {__version__} ({native.instruction_set()}, {threads})"


def _describe(error: BaseException) -> str:
    """An error's message in the words of the command line."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}."
    message = str(error)
    if not message:  # a MemoryError may have none
        message = "There is not enough memory."
    return with_flag_names(message)


def _show_warning(said: set[str], message: Warning | str, *_args: Any, **_kwargs: Any) -> None:
    """Print a warning as a note, without its category or its place in the code, and only once."""
    if str(message) not in said:
        said.add(str(message))
        say(f"note: {with_flag_names(str(message))}")


def run(parsed: argparse.Namespace) -> int:
    """Run the command, and return the exit status."""
    try:
        with on_termination(), warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = partial(_show_warning, set())
            parsed.run(parsed)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except _USER_FAULTS as error:
        say(f"error: {_describe(error)}", *getattr(error, "__notes__", ()))
        return 2
    except (KeyboardInterrupt, Terminated) as stop:
        say("interrupted.", *getattr(stop, "__notes__", ()))
        return getattr(stop, "code", 130)
    finally:
        drop_unwritable()
    return 0
