"""The command line. Results go to standard output; progress, notes and errors to standard error.

The libraries take a second to load, so nothing here imports them before a command is chosen.
"""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from dpfm._tools.cli.command import COMMANDS

# Each command's module, and its line in the overview. Its docstring describes it in full.
_OVERVIEW = {
    "fit": ("fitting", "fit a model to a file or folder"),
    "convert": ("fitting", "turn a large file into shards"),
    "topics": ("showing", "print the topics as a tree"),
    "summary": ("showing", "write a table of the topics"),
    "rows": ("showing", "print each topic's most typical rows"),
    "report": ("showing", "write a model as one HTML page"),
    "demo": ("showing", "find topics in some libraries' docstrings"),
    "name": ("editing", "name topics"),
    "edit": ("editing", "merge and drop topics"),
    "update": ("editing", "take new rows into a model"),
    "match": ("editing", "pair the topics of two models"),
    "transform": ("applying", "write each row's shares of the topics"),
    "predict": ("applying", "write each row's most probable label"),
    "evaluate": ("applying", "score a model on new rows"),
    "effects": ("effects", "compare shares across groups and times"),
    "wording": ("effects", "compare one topic's words across groups"),
}


def _module(name: str) -> ModuleType:
    return import_module(f"dpfm._tools.cli.{name}")


class _Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, and reports a mistake in one line."""

    def __init__(self, command: str | None = None, **arguments: Any) -> None:
        # An abbreviation that works today could become ambiguous with the next flag.
        super().__init__(allow_abbrev=False, **arguments)
        self._undeclared_command = command

    def declare(self) -> None:
        """Import this parser's command, if it has one, and add that one's arguments."""
        if self._undeclared_command is None:
            return
        name, self._undeclared_command = self._undeclared_command, None
        run = getattr(_module(_OVERVIEW[name][0]), name)
        self.description = run.__doc__
        self.set_defaults(run=run)
        for declare in COMMANDS[run]:
            declare(self)

    def parse_known_args(self, *arguments: Any, **options: Any) -> Any:
        self.declare()
        return super().parse_known_args(*arguments, **options)

    def error(self, message: str) -> NoReturn:
        _module("output").say(f"error: {message}. See `{self.prog} --help`.")
        sys.exit(2)


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(_module("running").version())
        parser.exit()


def _parser() -> _Parser:
    parser = _Parser(
        prog="dpfm", description="Find topics, and topics of topics, in sparse counts."
    )
    parser.add_argument(
        "--version",
        action=_PrintVersion,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the version and exit",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (_, purpose) in _OVERVIEW.items():
        commands.add_parser(name, command=name, help=purpose)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return the exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parsed = _parser().parse_args(arguments)
    status: int = _module("running").run(parsed)
    return status
