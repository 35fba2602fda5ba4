"""Every public name, argument, command and flag of each release still exists.

To pin a release, run ``python -m tests.test_released_interface`` on a build of it.
"""

import argparse
import inspect
import json
from pathlib import Path

import numpy as np
import pytest

import dpfm
from dpfm._cli import _parser

PINS = Path(__file__).parent / "files" / "interfaces"
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def arguments_of(value):
    """Each argument's name, kind, and whether it is required."""
    if not callable(value):
        return []
    return [
        f"{own.name} {own.kind.name} {'required' if is_required(own) else 'optional'}"
        for own in inspect.signature(value).parameters.values()
    ]


def is_required(parameter):
    return parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR")


def examples():
    X, settings = np.eye(4, dtype=int), {"layers": 2, "max_iter": 2}
    counts = dpfm.Counts(X, list("abcd"))
    model = dpfm.DPFM(**settings).fit(counts)
    classifier = dpfm.DPFMClassifier(**settings).fit(counts, [0, 0, 1, 1])
    return [counts, model, classifier, model.layers_[0]]


def library():
    found = {}
    for module in (dpfm, dpfm.plot, dpfm.quality):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for example in examples():
        for name in dir(example):
            is_sklearn_s = name.endswith("_request") or name == "get_metadata_routing"
            if not name.startswith("_") and not is_sklearn_s:
                found[f"{type(example).__name__}.{name}"] = getattr(example, name)
    return {name: arguments_of(value) for name, value in found.items()}


def flags_of(parser):
    flags, places = {}, iter(range(100))
    for action in parser._actions:
        for name in action.option_strings or [f"argument {next(places)}"]:
            is_own = not isinstance(action, argparse._SubParsersAction)
            choices = list(action.choices or []) if is_own else []
            flags[name] = [action.nargs, action.required, *choices]
    return flags


def commands():
    parser = _parser()
    parsers = {"": parser} | parser._subparsers._group_actions[0].choices
    return {
        f"dpfm {command} {name}": flag
        for command, own in parsers.items()
        for name, flag in flags_of(own).items()
    }


def broken_calls(released, now):
    def by_position(arguments):
        return [own.split()[0] for own in arguments if own.split()[1] in BY_POSITION]

    def is_kept(old, new):
        lost = [own for own in old if {own, own.replace("required", "optional")}.isdisjoint(new)]
        demanded = [own for own in new if own.endswith("required") and own not in old]
        places = by_position(old)
        return not lost and not demanded and by_position(new)[: len(places)] == places

    return [
        name for name, old in released.items() if name not in now or not is_kept(old, now[name])
    ]


def broken_commands(released, now):
    def is_kept(old, new):
        return new[0] == old[0] and new[1] <= old[1] and set(old[2:]) <= set(new[2:] or old[2:])

    return [
        name for name, old in released.items() if name not in now or not is_kept(old, now[name])
    ]


@pytest.mark.parametrize("pin", sorted(PINS.iterdir()), ids=lambda path: path.stem)
def test_a_release_s_interface_is_kept(pin):
    released = json.loads(pin.read_text())
    assert broken_calls(released["library"], library()) == []
    assert broken_commands(released["commands"], commands()) == []


@pytest.mark.parametrize(
    "changed",
    [
        lambda b, a=1, *, c=2: 0,
        lambda a, *, b=1, c=2: 0,
        lambda a, b=1: 0,
        lambda a, b, *, c=2: 0,
        lambda a, d=0, b=1, *, c=2: 0,
        lambda a, b=1, *, c=2, d: 0,
    ],
)
def test_a_changed_signature_is_noticed(changed):
    released = {"f": arguments_of(lambda a, b=1, *, c=2: 0)}
    assert broken_calls(released, {"f": arguments_of(changed)}) == ["f"]
    assert broken_calls(released, {"f": arguments_of(lambda a=0, b=1, d=0, *, e=0, c=2: 0)}) == []


if __name__ == "__main__":
    parts = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in part.items())
        + "\n}"
        for title, part in (("library", library()), ("commands", commands()))
    )
    (PINS / f"{dpfm.__version__}.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")
