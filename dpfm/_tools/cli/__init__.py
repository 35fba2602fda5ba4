"""The command line. Results go to standard output; progress, notes and errors to standard error."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from dpfm._model import native

# Importing a module registers its commands, and the help lists them in this order.
from dpfm._tools.cli import fitting, showing, editing, applying, effects  # noqa: F401  # isort: skip
from dpfm._model.native import thread_count
from dpfm._support.interrupts import Terminated, on_termination
from dpfm._support.notes import counted
from dpfm._tools.cli.command import COMMANDS
from dpfm._tools.cli.flags import with_flag_names
from dpfm._tools.cli.output import drop_unwritable, say
from dpfm._version import __version__

_USER_FAULTS = (ValueError, OSError, MemoryError, ModuleNotFoundError)


class _Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, and reports a mistake in one line."""

    def __init__(self, **arguments: Any) -> None:
        # An abbreviation that works today could become ambiguous with the next flag.
        super().__init__(allow_abbrev=False, **arguments)

    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See `{self.prog} --help`.")
        sys.exit(2)


def _version() -> str:
    """What --version prints: the release, the instruction set in use, and the threads."""
    threads = "1 thread, no OpenMP"
    if native.has_openmp():
        threads = counted(thread_count(None), "thread")
    return f"dpfm {__version__} ({native.instruction_set()}, {threads})"


def _parser() -> _Parser:
    parser = _Parser(
        prog="dpfm", description="Find topics, and topics of topics, in sparse counts."
    )
    parser.add_argument("--version", action="version", version=_version())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for run, declarations in COMMANDS.items():
        subparser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        subparser.set_defaults(run=run)
        for declare in declarations:
            declare(subparser)
    return parser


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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return the exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parsed = _parser().parse_args(arguments)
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
