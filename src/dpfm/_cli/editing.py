"""The commands that change a saved model: name and edit."""

import argparse
from typing import Any

from dpfm._archive import read_archive
from dpfm._cli.command import LAYER, MODEL, TOPICS, argument, command, output
from dpfm._cli.output import print_summary, require_free_output
from dpfm._loading import load
from dpfm._posterior import Posterior


def _finished(path: str, verb: str) -> Any:
    if "run" in read_archive(path):
        raise ValueError(f"{path} is a checkpoint. {verb} the finished model's factors.")
    return load(path)


@command(MODEL, argument("names", "an empty name removes it", "NUMBER=NAME", nargs="+"), LAYER)
def name(arguments: argparse.Namespace) -> None:
    """Name factors, and save the names in the model."""
    names = {}
    for pair in arguments.names:
        number, sign, text = pair.partition("=")
        if not sign or not number.strip().isdecimal():
            raise ValueError(f"{pair!r} is not of the form NUMBER=NAME, such as 3=cars.")
        names[int(number)] = text.strip() or None
    _finished(arguments.model, "Name").name_factors(names, arguments.layer).save(arguments.model)
    print_summary(arguments, {"model": arguments.model, "named": len(names)})


def _changes(old: Posterior, new: Posterior) -> dict[str, Any]:
    moves = enumerate(zip(old.curation.targets, new.curation.targets, strict=True))
    changes = {
        "merged": [f"{at} into {now}" for at, (was, now) in moves if now not in (was, at)],
        "dropped": sorted({*new.dropped} - {*old.dropped}),
        "restored": (new.living(0) & ~old.living(0)).nonzero()[0].tolist(),
        "named": sum(
            int(((old.factor_names(layer) != new.factor_names(layer)) & new.living(layer)).sum())
            for layer in range(new.structure.depth)
        ),
    }
    return {what: own for what, own in changes.items() if own}


@command(
    MODEL,
    argument("file", "the marks that a report's page downloaded", "FILE", nargs="?"),
    argument("--merge", "into the first; may be repeated", "TOPIC", action="append", **TOPICS),
    argument("--drop", "leave these out of all results", "TOPIC", action="extend", **TOPICS),
    argument("--restore", "undo these topics' merges or drops", "TOPIC", action="extend", **TOPICS),
    output("the model to write (default: MODEL itself)", "OUT"),
)
def edit(arguments: argparse.Namespace) -> None:
    """Merge and drop topics, by number or name, or apply the marks made in a report."""
    if not (arguments.file or arguments.merge or arguments.drop or arguments.restore):
        raise ValueError("There is nothing to do. Give a FILE, --merge, --drop or --restore.")
    require_free_output(target := arguments.output or arguments.model, arguments.file)
    model = _finished(arguments.model, "Edit")
    before = model._posterior
    if arguments.file:
        model.apply_edits(arguments.file)
    model.restore_topics(arguments.restore or [])
    for topics in arguments.merge or ():
        model.merge_topics(topics)
    model.drop_topics(arguments.drop or []).save(target)
    left = {"topics": int(model.layers_[0].active.sum())}
    print_summary(arguments, {"model": target} | _changes(before, model._posterior) | left)
