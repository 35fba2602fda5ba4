"""The commands that apply a model to new rows: transform, predict and evaluate."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._classifier import DPFMClassifier
from dpfm._cli.command import MODEL, SCHEDULER, argument, command, output, switch
from dpfm._cli.flags import add_input, add_settings, given_options, given_settings
from dpfm._cli.inputs import input_files, open_client, open_input
from dpfm._cli.output import print_summary, require_free_output, write_rows
from dpfm._counts import Counts
from dpfm._data.inputs import all_rows, new_parts
from dpfm._data.labels import own_labels
from dpfm._data.matching import as_text, folded, group_key
from dpfm._data.passages import PLACE, first_passages, text_numbers
from dpfm._data.shards import is_shard_folder
from dpfm._loading import load
from dpfm._read import read
from dpfm._utils.notes import listed, quoted

Compute = Callable[[Any, Counts], pd.DataFrame]

_READS = MODEL, partial(add_input, for_training=False)
_WRITES = output(".csv, .tsv, .json or .jsonl (default: print CSV)"), SCHEDULER


def _model(arguments: argparse.Namespace) -> Any:
    require_free_output(getattr(arguments, "output", None), *input_files(arguments))
    return load(arguments.model).set_params(**{"n_jobs": None} | given_settings(arguments))


def _named(
    model: Any, compute: Compute, kept: list[str], by_text: bool, part: Counts
) -> tuple[pd.Index | None, pd.DataFrame]:
    """The rows' names, and their results behind the ``kept`` columns of their metadata."""
    frame = compute(model, part).reset_index(drop=True)
    if (texts := text_numbers(part.metadata)) is not None and by_text:
        part = part[first_passages(texts)]
    elif PLACE in part.metadata and PLACE not in kept:
        kept = [PLACE, *kept]
    for at, name in enumerate(kept):
        frame.insert(at, _unused(name, frame), part.metadata[name].to_numpy())
    return part.row_names, frame


def _unused(title: str, frame: pd.DataFrame) -> str:
    return _unused(f"{title}_", frame) if title in frame else title


def _with_metadata(arguments: argparse.Namespace, model: Any) -> tuple[Any, list[str]]:
    """The input, and the columns that --metadata-columns asks for."""
    wanted, path = arguments.metadata_columns or [], Path(arguments.input)
    if wanted and (is_shard_folder(path) or path.suffix.lower() == ".h5ad"):
        arguments = argparse.Namespace(**vars(arguments) | {"metadata_columns": None})
    X = open_input(arguments, model)
    if not wanted:
        return X, []
    first = X if isinstance(X, Counts) else next(new_parts(None, X))
    if "metadata_columns" in given_options(arguments):  # the reader has found and checked them
        return X, [own for own in first.metadata if folded(own) in map(folded, wanted)]
    if absent := [name for name in wanted if name not in first.metadata]:
        raise ValueError(
            f"{arguments.input} has no metadata {quoted(absent[0])}; it has "
            f"{listed(first.metadata.columns, 12) or 'none'}."
        )
    return X, list(dict.fromkeys(wanted))


def _write_results(arguments: argparse.Namespace, model: Any, compute: Compute) -> None:
    """Shards are taken one at a time, so that the results need not fit in memory."""
    X, kept = _with_metadata(arguments, model)
    if by_text := getattr(arguments, "by_text", False):  # a text may lie in two shards
        X = all_rows(model._columns, X)
    function = partial(_named, model, compute, kept, by_text)

    def frames(client: Any) -> Iterator[pd.DataFrame]:
        if client is None:
            results: Iterator[Any] = map(function, new_parts(model._columns, X))
        else:
            from dpfm._results.cluster import map_parts

            model.set_params(n_jobs=1)
            results = map_parts(X, client, function)
        done = 0
        for names, frame in results:
            names = pd.RangeIndex(done, done + len(frame)) if names is None else names
            title = str(names.name or "row")
            frame.insert(0, _unused(title, frame), names)
            done += len(frame)
            yield frame

    with open_client(arguments) as client:
        write_rows(arguments, frames(client))


@command(
    *_READS,
    *_WRITES,
    partial(add_settings, names=["transform_sweeps", "n_jobs"]),
    argument("--layer", "from 0 (default: the model's output layer)", type=int),
    argument(
        "--values",
        "what to write for each factor",
        choices=["shares", "counts", "activations"],
        default="shares",
    ),
    switch("--by-text", "a line for each text, in place of each of its passages"),
)
def transform(arguments: argparse.Namespace) -> None:
    """Write each row's shares of the topics."""
    model = _model(arguments)
    given = model.output_layer if arguments.layer is None else arguments.layer
    layer = model._posterior.layer_number(given, "--layer")
    method = "activations" if arguments.values == "activations" else "shares"
    options = {"normalize": False} if arguments.values == "counts" else {}
    if arguments.by_text:
        if method == "activations" or arguments.scheduler:
            raise ValueError("--by-text does not go with activations, or with --scheduler.")
        options["by_text"] = True
    _write_results(arguments, model, partial(getattr(type(model), method), layer=layer, **options))


def _labels(model: Any, part: Counts, with_all: bool) -> pd.DataFrame:
    probabilities = model.predict_proba(part)
    columns = {
        "label": model.classes_[probabilities.argmax(axis=1)],
        "probability": probabilities.max(axis=1),
    }
    if with_all:
        columns |= {f"p({c})": own for c, own in zip(model.classes_, probabilities.T, strict=True)}
    return pd.DataFrame(columns)


@command(
    *_READS,
    *_WRITES,
    partial(add_settings, names=["predict_sweeps", "n_jobs"]),
    switch("--probabilities", "add a column for each class"),
)
def predict(arguments: argparse.Namespace) -> None:
    """Write each row's most probable label."""
    model = _model(arguments)
    if not isinstance(model, DPFMClassifier):
        raise ValueError(f"{arguments.model} was fitted without labels. Fit it with label_column=.")

    _write_results(arguments, model, partial(_labels, with_all=arguments.probabilities))


def _accuracy(model: DPFMClassifier, X: Any, labels: Any) -> dict[str, Any]:
    """Labels are compared as text, since one file's 3 is another's "3"."""
    predicted, given = (
        np.array([group_key(as_text(label)) for label in own]) for own in (model.predict(X), labels)
    )
    known = (given != "") & (given != group_key(as_text(model.unlabelled)))
    if not known.any():
        return {}
    return {
        "labelled_rows": int(known.sum()),
        "accuracy": float((predicted == given)[known].mean()),
    }


@command(
    *_READS,
    partial(add_settings, names=["predict_sweeps", "n_jobs"]),
    argument("--held-out", "the same rows' tokens to predict", "INPUT"),
    argument("--held-out-share", "or else, the part of INPUT to hold out", "X", default=0.2),
    argument("--seed", "the seed of that split", default=0),
    switch("--unseen-only", "score only tokens whose column the row has not shown"),
)
def evaluate(arguments: argparse.Namespace) -> None:
    """Score a model on new rows: perplexity, coherence and, with labels, accuracy."""
    model = _model(arguments)
    X = open_input(arguments, model)
    held_out = arguments.held_out and read(arguments.held_out, like=model)
    split = {"held_out_share": arguments.held_out_share, "random_state": arguments.seed}
    name = "perplexity_on_unseen_columns" if arguments.unseen_only else "perplexity"
    summary = {name: model.perplexity(X, held_out, **split, unseen_only=arguments.unseen_only)}
    if isinstance(X, Counts):
        quality = model.topic_quality(X).query("active")
        summary = {"rows": len(X), "tokens": int(X.matrix.sum())} | summary
        summary |= {name: float(quality[name].mean()) for name in ("npmi", "umass", "exclusivity")}
    if isinstance(model, DPFMClassifier) and (labels := own_labels(X)) is not None:
        summary |= _accuracy(model, X, labels)
    print_summary(arguments, summary)
