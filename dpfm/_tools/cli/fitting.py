"""The commands that take training data: fit and convert."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._classifier import DPFMClassifier
from dpfm._estimator import DPFM
from dpfm._fit.loop import LoopOptions
from dpfm._loading import load
from dpfm._rows.counts import Counts
from dpfm._rows.labels import labels_of
from dpfm._rows.shards import Shards
from dpfm._settings.declaring import declarations
from dpfm._support.interrupts import Terminated
from dpfm._tools import read
from dpfm._tools.cli.command import SCHEDULER, argument, command, output, switch
from dpfm._tools.cli.flags import add_input, add_settings, flag, given_options, given_settings
from dpfm._tools.cli.inputs import input_files, open_client, open_input, read_topics
from dpfm._tools.cli.output import print_summary, require_free_output, say
from dpfm._tools.read.keywords import read_keywords

# With any of these, labels that merely came with the input do not make the model a classifier.
_FOR_TOPICS = ("embeddings", "keywords", "keyword_weight", "group_weights", "fixed_topics")


def _fits_classifier(labels: Any, arguments: argparse.Namespace) -> bool:
    """Whether a classifier is asked for, or else the input's labels look like classes."""
    if arguments.classify is False:
        return False
    if arguments.classify or arguments.label_column or arguments.labels:
        if labels is None:
            raise ValueError(f"{arguments.input} has no labels. Set label_column= or labels=.")
        return True
    if labels is None or any(getattr(arguments, name, None) for name in _FOR_TOPICS):
        return False
    classes = pd.Series(labels).dropna().unique()
    if not 2 <= len(classes) <= len(labels) / 2 or classes.dtype.kind == "f":
        return False
    say(
        f"note: The input has {len(classes)} labels, so a classifier is fitted. To ignore them, "
        "add --no-classify."
    )
    return True


def _checked_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The settings that flags give, with the files that they name read."""
    settings = given_settings(arguments)
    if "keywords" in settings:
        settings["keywords"] = read_keywords(Path(settings["keywords"]).expanduser())
    if "fixed_topics" in settings:
        path = Path(settings["fixed_topics"]).expanduser()
        settings["fixed_topics"] = read_topics(path, arguments.thousands)
    DPFMClassifier(**settings)._check()  # which has all of DPFM's settings too
    return settings


def _estimator(
    arguments: argparse.Namespace, settings: dict[str, Any], X: Any
) -> DPFM | DPFMClassifier:
    labels = labels_of(X)
    if isinstance(X, Path) and arguments.scheduler is None:
        settings.setdefault("inference", "svi")
    if _fits_classifier(labels, arguments):
        if "unlabelled" in settings:  # a flag is text, but labels may be numbers
            by_spelling = {str(label): label for label in pd.unique(labels).tolist()}
            settings["unlabelled"] = by_spelling.get(settings["unlabelled"], settings["unlabelled"])
        return DPFMClassifier(**settings)
    for_classifiers = settings.keys() - declarations(DPFM)
    if for_classifiers:
        raise ValueError(
            f"{flag(min(for_classifiers))} needs labels. Set label_column= or labels=."
        )
    return DPFM(**settings)


def _summary(model: DPFM | DPFMClassifier, X: Any) -> dict[str, Any]:
    summary: dict[str, Any] = {"rows": model._posterior.n_rows, "columns": model.n_features_in_}
    if isinstance(X, Counts):
        summary["tokens"] = int(X.matrix.sum())
    if model.group_weights_:
        summary["group_weights"] = model.group_weights_
    if isinstance(model, DPFMClassifier):
        summary["classes"] = len(model.classes_)
    return summary | {
        "likelihood": model.likelihood_,
        "active_factors": [int(layer.active.sum()) for layer in model.layers_],
        "iterations": model.n_iter_,
        "seconds": round(model._posterior.history.seconds(), 1),
    }


def _checked_checkpoint(arguments: argparse.Namespace) -> Path:
    """The checkpoint's path, once it is clear that the fit will overwrite nothing by mistake."""
    checkpoint = Path(arguments.checkpoint or f"{arguments.output}.ckpt")
    require_free_output(arguments.output, *input_files(arguments))
    require_free_output(str(checkpoint), *input_files(arguments))
    if checkpoint.resolve() == Path(arguments.output).resolve():
        raise ValueError(f"{checkpoint} is the model's file too. Choose another checkpoint.")
    if checkpoint.exists() and not arguments.resume:
        raise ValueError(f"{checkpoint} holds an earlier fit. Add --resume, or delete it.")
    if arguments.resume and not checkpoint.exists():
        say(f"note: There is no {checkpoint} yet, so the fit starts afresh.")
    return checkpoint


@command(
    output("the file to write", "MODEL", required=True),
    argument(
        "--classify",
        "whether to fit a classifier (default: if the input has labels)",
        action=argparse.BooleanOptionalAction,
    ),
    argument("--validation", "other rows, to stop early by", "INPUT"),
    switch("--resume", "go on from the checkpoint"),
    argument(
        "--checkpoint", "a checkpoint to keep (default: MODEL.ckpt, until the fit ends)", "FILE"
    ),
    argument("--checkpoint-every", "the time between checkpoints", "SECONDS", default=300.0),
    SCHEDULER,
    partial(add_input, for_training=True),
    add_settings,
)
def fit(arguments: argparse.Namespace) -> None:
    """Fit a model to a file or folder, and save it."""
    checkpoint = _checked_checkpoint(arguments)
    settings = _checked_settings(arguments)  # before a long read
    is_local = arguments.scheduler is None
    X = open_input(arguments, whole=is_local and settings.get("inference") == "gibbs")
    model = _estimator(arguments, settings, X)
    if isinstance(X, Counts):
        say(f"Read {X.shape[0]:,} rows, {X.shape[1]:,} columns and {X.matrix.sum():,} tokens.")
    # On a cluster a checkpoint brings every row's state to this process, so it has to be asked for.
    has_checkpoint = is_local or arguments.checkpoint or arguments.resume
    options = LoopOptions(
        checkpoint=checkpoint if has_checkpoint else None,
        checkpoint_every=arguments.checkpoint_every,
        output=arguments.output,
        keeps_checkpoint=arguments.checkpoint is not None,
    )
    validation = None
    if arguments.validation:
        first_part = X if isinstance(X, Counts) else Shards.open(X).read(0)
        validation = read.read(arguments.validation, like=first_part)
    try:
        with open_client(arguments) as client:
            model._fit(
                X, None, options, validation=validation, resume=arguments.resume, client=client
            )
    except (KeyboardInterrupt, Terminated, OSError) as error:
        if checkpoint.exists():
            error.add_note("Repeat the command with --resume to go on.")
        raise
    if model.verbose == "auto" and not sys.stderr.isatty():  # or else the progress bar has said it
        say(model._posterior.describe_size())
    print_summary(arguments, {"model": arguments.output} | _summary(model, X))


@command(
    output("the folder to write", "FOLDER", required=True),
    argument("--like", "use this model's columns", "MODEL"),
    argument("--shard-size", "the non-zeros in a shard", "N", default=250_000),
    partial(add_input, for_training=True),
)
def convert(arguments: argparse.Namespace) -> None:
    """Turn a file, even one larger than memory, into a folder of shards for SVI."""
    like = load(arguments.like) if arguments.like else None
    options = given_options(arguments) | {"like": like}
    sizes = read.convert(
        arguments.input, arguments.output, shard_size=arguments.shard_size, **options
    )
    print_summary(arguments, {"output": arguments.output, **sizes})
