"""Declaring commands, and the arguments that several of them take."""

import argparse
from collections.abc import Callable
from typing import Any

Run = Callable[[argparse.Namespace], None]
Declaration = Callable[[argparse.ArgumentParser], object]

COMMANDS: dict[Run, tuple[Declaration, ...]] = {}


def command(*declarations: Declaration) -> Callable[[Run], Run]:
    """Make a function the command of its name, with its docstring as help."""

    def register(run: Run) -> Run:
        COMMANDS[run] = (*declarations, switch("--json", "print the result as JSON"))
        return run

    return register


def argument(
    names: str, text: str | None, metavar: str | None = None, **options: Any
) -> Declaration:
    """Declare an argument. One with a default has that default's type, and its help gives it."""
    if "default" in options:
        text = f"{text} (default: %(default)s)"
        options["type"] = type(options["default"])
    if metavar:  # some actions refuse even None
        options["metavar"] = metavar
    return lambda parser: parser.add_argument(*names.split(), help=text, **options)


def switch(name: str, text: str) -> Declaration:
    """Declare a flag that takes no value."""
    return lambda parser: parser.add_argument(name, action="store_true", help=text)


def output(text: str, metavar: str = "FILE", **options: Any) -> Declaration:
    """Declare -o and --output."""
    return argument("-o --output", text, metavar, **options)


MODEL = argument("model", "a file that `dpfm fit` wrote", "MODEL")
SCHEDULER = argument("--scheduler", "run on this Dask cluster", "ADDRESS")
COVARIATES = argument(
    "--covariates",
    "a table with a line for each row, matched by a key or else by order (default: INPUT's own)",
    "FILE",
)
CLUSTER = argument("--cluster", "a covariate, such as the author, whose rows go together", "NAME")
LAYER = argument("--layer", "0 for topics, 1 for meta-topics", default=0)
