"""Flags made from the estimators' settings and `read`'s options, so that none can be missed."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

from dpfm._settings.arguments import Arguments, ClassifierArguments
from dpfm._settings.declaring import Declaration, declarations
from dpfm._tools.read.options import Options

# Where the two estimators declare a setting differently, a flag's help is that of `DPFM`.
_SETTINGS = declarations(ClassifierArguments) | declarations(Arguments)
_ALIASES = {"random_state": ["--seed"], "n_jobs": ["--threads"], "embeddings": ["--embed"]}
_CHARACTERS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}
_FOR_TRAINING_ONLY = ("min_df", "max_df", "max_features")
_OTHER_NAMES = ("resume", "by_text")  # arguments of methods that are flags too


def flag(name: str) -> str:
    """The flag of a setting or an option."""
    return f"--{name.replace('_', '-')}"


def _value(text: str) -> Any:
    """What Python would be given: a number, None, a word, or several numbers."""
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    if "," in text:
        return tuple(_value(part) for part in text.split(",") if part)
    if re.fullmatch(r"\d+(-\d+)+", text):
        return tuple(map(int, text.split("-")))
    return None if text.lower() == "none" else text


def _character(text: str) -> str:
    return _CHARACTERS.get(text.lower(), text)


def _weights(text: str) -> dict[str, Any]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(kind.strip() for kind, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form drug=5,diagnosis=3")
    return {kind.strip(): _value(weight) for kind, _, weight in pairs}


# The settings whose flags are not read by `_value`.
_SPECIAL: dict[str, dict[str, Any]] = {
    "unlabelled": {"type": str},
    "keywords": {"type": str, "metavar": "FILE"},
    "fixed_topics": {"type": str, "metavar": "FILE"},
    "group_weights": {"type": _weights, "metavar": "KIND=N,..."},
}


def _help(declared: Declaration, shows_default: bool) -> str:
    text = declared.help.replace("`", "")
    if declared.check.description.startswith("{"):  # its choices
        text = f"{declared.check.description} {text}"
    if not shows_default:
        return text
    default = declared.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    return f"{text} (default: {default})"


def add_settings(parser: argparse.ArgumentParser, names: Sequence[str] = ()) -> None:
    """Add the flags of these settings of a saved model, or else those of all, for a new one.

    A flag that is not given leaves no attribute, so the estimator's value holds.
    """
    group = parser.add_argument_group("model settings")
    for name in names or _SETTINGS:
        declared = _SETTINGS[name]
        parsing: dict[str, Any] = {"type": _value, "metavar": "X"} | _SPECIAL.get(name, {})
        if isinstance(declared.default, bool) or name == "verbose":
            parsing = {"action": argparse.BooleanOptionalAction}
        group.add_argument(
            flag(name),
            *_ALIASES.get(name, []),
            **parsing,
            default=argparse.SUPPRESS,
            help=_help(declared, shows_default=not names),
        )


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings whose flags were given."""
    return {name: value for name, value in vars(arguments).items() if name in _SETTINGS}


def add_input(parser: argparse.ArgumentParser, for_training: bool, required: bool = True) -> None:
    """Add the argument INPUT, and the flags of `read`'s options."""
    text = "a file or folder, in any format that dpfm reads"
    parser.add_argument("input", metavar="INPUT", nargs=None if required else "?", help=text)
    group = parser.add_argument_group("reading the input")
    types: dict[str, Any] = {"number": _value, "character": _character}
    for option in fields(Options):
        name, kind, text = option.name, option.metadata["kind"], option.metadata["help"]
        if kind == "python switch" or (name in _FOR_TRAINING_ONLY and not for_training):
            continue
        if kind == "switch":
            group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
            continue
        group.add_argument(
            flag(name),
            *_ALIASES.get(name, []),
            type=types.get(kind, str),
            metavar=kind.split()[0].upper().removesuffix("S"),
            help=text,
            nargs="+" if kind == "columns" else None,
        )
        if kind.endswith("or none"):
            refusal = flag(f"no_{name}")
            group.add_argument(
                refusal, dest=name, action="store_const", const=False, help="there is none"
            )


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options of `read` whose flags were given."""
    values = {option.name: getattr(arguments, option.name, None) for option in fields(Options)}
    return {name: value for name, value in values.items() if value is not None}


def with_flag_names(message: str) -> str:
    """The message with flags where the library names its options as ``name=value``."""
    names = "|".join([*(option.name for option in fields(Options)), *_SETTINGS, *_OTHER_NAMES])

    def as_flag(found: re.Match[str]) -> str:
        name, value = found[1], found[2]
        if value == "True":
            return flag(name)
        if value == "False":
            return flag(f"no_{name}")
        has_value = re.match(r"""[\w'"(]""", message[found.end() :])
        return f"{flag(name)} " if has_value else flag(name)

    # An option stands alone, with no value or a literal. Anything else is part of a path or a cell.
    ending = r"""(?=['"(]|[-+\d.e]*[.,;:)`]*(?:\s|$))"""
    message = re.sub(rf"(?<![^\s(`])({names})=(True|False)?(?=None\b|{ending})", as_flag, message)
    as_subject = rf"^({names})(?=,? (must|if|as|cannot|has|\()\b)"
    return re.sub(as_subject, lambda found: flag(found[1]), message)
