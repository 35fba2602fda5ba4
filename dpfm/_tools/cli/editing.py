"""The commands that change a saved model: name, edit, update and match."""

import argparse
from functools import partial
from typing import Any

from dpfm._loading import load
from dpfm._model.posterior import Posterior
from dpfm._support.archive import read_archive
from dpfm._tools.cli.command import LAYER, MODEL, argument, command, output, switch
from dpfm._tools.cli.flags import add_input, add_settings, given_options, given_settings
from dpfm._tools.cli.inputs import input_files
from dpfm._tools.cli.output import print_summary, require_free_output, write_rows
from dpfm._tools.read.new_columns import read_for_update
from dpfm._tools.show.hierarchy import build_hierarchy, joined

_OUT = output("the model to write (default: MODEL itself)", "OUT")


def _finished(path: str) -> Any:
    """The model in a file that is not a checkpoint, whose run would be lost if it were saved."""
    if "run" in read_archive(path):
        raise ValueError(f"{path} is a checkpoint. Use the finished model.")
    return load(path)


@command(MODEL, argument("names", "an empty name removes it", "TOPIC=NAME", nargs="+"), LAYER)
def name(arguments: argparse.Namespace) -> None:
    """Name factors, by their numbers or their present names, and save that in the model."""
    names = {}
    for pair in arguments.names:
        factor, sign, text = pair.partition("=")
        if not sign:
            raise ValueError(f"{pair!r} is not of the form TOPIC=NAME, such as 3=cars.")
        names[factor.strip()] = text.strip() or None
    _finished(arguments.model).name_factors(names, arguments.layer).save(arguments.model)
    print_summary(arguments, {"model": arguments.model, "named": len(names)})


def _changes(old: Posterior, new: Posterior) -> dict[str, Any]:
    """What some edits have changed, for the summary."""
    moves = enumerate(zip(old.curation.targets, new.curation.targets, strict=True))
    n_named = 0
    for layer in range(new.structure.depth):
        is_renamed = old.factor_names(layer) != new.factor_names(layer)
        n_named += int((is_renamed & new.is_listed(layer)).sum())

    def called(topic: int) -> int | str:
        """The topic as it could be given to the command."""
        return old.given_name(0, topic) or int(topic)

    merged = [(topic, now) for topic, (was, now) in moves if now not in (was, topic)]
    changes = {
        "merged": [f"{called(topic)} into {called(now)}" for topic, now in merged],
        "dropped": list(map(called, sorted({*new.dropped} - {*old.dropped}))),
        "restored": list(map(called, (new.is_listed(0) & ~old.is_listed(0)).nonzero()[0].tolist())),
        "named": n_named,
    }
    return {name: change for name, change in changes.items() if change}


@command(
    MODEL,
    argument("file", "the marks that a report's page downloaded", "FILE", nargs="?"),
    argument("--merge", "into the first; may be repeated", "TOPIC", action="append", nargs="+"),
    argument("--drop", "leave these out of all results", "TOPIC", action="extend", nargs="+"),
    switch("--drop-weak", "leave out the weak topics too, except those with names"),
    argument(
        "--restore", "undo these topics' merges or drops", "TOPIC", action="extend", nargs="+"
    ),
    _OUT,
)
def edit(arguments: argparse.Namespace) -> None:
    """Merge and drop topics, by number or name, or apply the marks made in a report."""
    drops = arguments.drop or arguments.drop_weak
    if not (arguments.file or arguments.merge or drops or arguments.restore):
        raise ValueError("There is nothing to do. Give a FILE, --merge, --drop or --restore.")
    target = arguments.output or arguments.model
    require_free_output(target, arguments.file)
    model = _finished(arguments.model)
    before = model._posterior
    if arguments.file:
        model.apply_edits(arguments.file)
    model.restore_topics(arguments.restore or [])
    for topics in arguments.merge or ():
        model.merge_topics(topics)
    model.drop_topics(arguments.drop or [], weak=arguments.drop_weak).save(target)
    left = {"topics": int(model.layers_[0].active.sum())}
    print_summary(arguments, {"model": target} | _changes(before, model._posterior) | left)


@command(
    MODEL,
    partial(add_input, for_training=False),
    switch("--keep-columns", "add no new words or columns"),
    _OUT,
    partial(add_settings, names=["n_jobs"]),
)
def update(arguments: argparse.Namespace) -> None:
    """Take new rows into a model, with their new words and themes."""
    target = arguments.output or arguments.model
    inputs = [path for path in input_files(arguments) if path != arguments.model]
    require_free_output(target, *inputs)
    model = _finished(arguments.model)
    saved_n_jobs = model.n_jobs
    model.set_params(**{"n_jobs": None} | given_settings(arguments))
    counts = read_for_update(arguments.input, model, **given_options(arguments))
    model.update(counts, new_columns=not arguments.keep_columns)
    model.set_params(n_jobs=saved_n_jobs).save(target)
    added = {f"new_{name}": value for name, value in model.added_.items()}
    print_summary(arguments, {"model": target} | added)


@command(
    MODEL,
    argument("other", "the model to compare it with", "OTHER"),
    LAYER,
    switch("--carry-names", "give OTHER's names to their partners, and save them in MODEL"),
    argument("--min-similarity", "the least at which a name is carried", "X", default=0.6),
    output(".csv, .tsv, .json or .jsonl (default: print CSV)"),
)
def match(arguments: argparse.Namespace) -> None:
    """Pair a model's topics with another's, and write how alike they are."""
    require_free_output(arguments.output, arguments.model, arguments.other)
    model, other = _finished(arguments.model), load(arguments.other)
    options = {name: getattr(arguments, name) for name in ("carry_names", "min_similarity")}
    pairs = model.match(other, arguments.layer, **options)
    for prefix, compared in (("", model), ("other_", other)):
        factors = build_hierarchy(compared._posterior, 5)[arguments.layer]
        words = {factor.number: joined(factor.features) for factor in factors}
        pairs[f"{prefix}features"] = pairs[f"{prefix}factor"].map(words)
    if arguments.carry_names:
        model.save(arguments.model)
    write_rows(arguments, [pairs])
