"""Flags made from the estimators' settings and `read`'s options, so that none can be missed."""

import argparse
import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

from dpfm._classifier import DPFMClassifier
from dpfm._estimator import DPFM
from dpfm._read.options import Options

_ALIASES = {"random_state": ["--seed"], "n_jobs": ["--threads"], "embeddings": ["--embed"]}
_CHARACTERS = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}
_FOR_TRAINING_ONLY = ("min_df", "max_df", "max_features")
_OTHER_NAMES = ("resume", "by_text")  # arguments of methods that are flags too


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _value(text: str) -> Any:
    """What Python would be given: a number, None, a word, or several numbers."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    if "," in text or re.fullmatch(r"\d+(-\d+)+", text):
        return tuple(_value(part) for part in re.split("," if "," in text else "-", text) if part)
    return None if text.lower() == "none" else text


def _character(text: str) -> str:
    return _CHARACTERS.get(text.lower(), text)


def _weights(text: str) -> dict[str, Any]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(kind.strip() for kind, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form drug=5,diagnosis=3")
    return {kind.strip(): _value(weight) for kind, _, weight in pairs}


_SPECIAL: dict[str, dict[str, Any]] = {
    "unlabelled": {"type": str},
    "keywords": {"type": str, "metavar": "FILE"},
    "fixed_topics": {"type": str, "metavar": "FILE"},
    "group_weights": {"type": _weights, "metavar": "KIND=N,..."},
}


@cache
def _settings() -> dict[str, tuple[Any, str]]:
    """Each setting's default and description."""
    documented: dict[str, str] = {}
    for estimator in (DPFM, DPFMClassifier):
        entries = re.findall(
            r"^(\w*[a-z]) : (\{.*\})?.*\n((?: +.*\n)*)", f"{inspect.getdoc(estimator)}\n", re.M
        )
        documented |= {
            name: " ".join(f"{choices} {text}".replace("`", "").split())
            for name, choices, text in entries
        }
    defaults = DPFMClassifier().get_params() | DPFM().get_params()
    return {name: (defaults[name], documented.get(name, "")) for name in [*documented, *defaults]}


def add_settings(parser: argparse.ArgumentParser, names: Sequence[str] = ()) -> None:
    """A flag that is not given leaves no attribute, so the estimator's default holds."""
    group = parser.add_argument_group("model settings")
    for name in names or _settings():
        default, text = _settings()[name]
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        is_switch = isinstance(default, bool) or name == "verbose"
        kind: dict[str, Any] = {"type": _value, "metavar": "X"} | _SPECIAL.get(name, {})
        group.add_argument(
            flag(name),
            *_ALIASES.get(name, []),
            **({"action": argparse.BooleanOptionalAction} if is_switch else kind),
            default=argparse.SUPPRESS,
            help=f"{text} (default: {shown})" if names == () else text,
        )


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in _settings()}


def add_input(parser: argparse.ArgumentParser, for_training: bool, required: bool = True) -> None:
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
    values = {option.name: getattr(arguments, option.name, None) for option in fields(Options)}
    return {name: value for name, value in values.items() if value is not None}


def with_flag_names(message: str) -> str:
    """The library names its options as ``name=value``; here they are flags."""
    names = "|".join([*(option.name for option in fields(Options)), *_settings(), *_OTHER_NAMES])

    def rewrite(found: re.Match[str]) -> str:
        name, value = found[1], found[2]
        if value in ("True", "False"):
            return flag(name if value == "True" else f"no_{name}")
        return flag(name) + " " * bool(re.match(r"""[\w'"(]""", message[found.end() :]))

    # An option stands alone, with no value or a literal. Anything else is part of a path or a cell.
    ending = r"""(?=['"(]|[-+\d.e]*[.,;:)`]*(?:\s|$))"""
    message = re.sub(rf"(?<![^\s(`])({names})=(True|False)?(?=None\b|{ending})", rewrite, message)
    return re.sub(rf"^({names})(?=,? (must|if|as|cannot|has|\()\b)", lambda m: flag(m[1]), message)
