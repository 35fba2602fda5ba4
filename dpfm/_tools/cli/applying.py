"""The commands that apply a model to new rows: transform, predict and evaluate."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._classifier import DPFMClassifier
from dpfm._evaluate.new_rows import map_new_parts, with_batches_of
from dpfm._loading import load
from dpfm._model.native import thread_count
from dpfm._rows.counts import Counts
from dpfm._rows.inputs import all_rows, new_parts
from dpfm._rows.labels import labels_of
from dpfm._rows.matching import as_text, folded, group_key, unused_title
from dpfm._rows.passages import PLACE, first_passages, text_numbers
from dpfm._rows.shards import is_shard_folder
from dpfm._support.notes import listed, quoted
from dpfm._tools.cli.command import MODEL, SCHEDULER, argument, command, output, switch
from dpfm._tools.cli.flags import add_input, add_settings, given_options, given_settings
from dpfm._tools.cli.inputs import input_files, open_client, open_input
from dpfm._tools.cli.output import print_summary, require_free_output, write_rows
from dpfm._tools.read import read

Compute = Callable[[Any, Counts], pd.DataFrame]

_READS = (MODEL, partial(add_input, for_training=False))
_WRITES = (output(".csv, .tsv, .json or .jsonl (default: print CSV)"), SCHEDULER)
_METHODS = {  # by --values
    "shares": "shares",
    "counts": "shares",
    "activations": "activations",
    "largest": "largest_topics",
}


def _load_model(arguments: argparse.Namespace) -> Any:
    """Check that any output is free, and load the model with the settings that flags give."""
    require_free_output(getattr(arguments, "output", None), *input_files(arguments))
    return load(arguments.model).set_params(**{"n_jobs": None} | given_settings(arguments))


def _part_results(
    model: Any, compute: Compute, metadata_columns: list[str], by_text: bool, part: Counts
) -> tuple[pd.Index | None, pd.DataFrame]:
    """The names of a part's rows, and a table of their ``metadata_columns`` and their results."""
    frame = compute(model, part).reset_index(drop=True)
    texts = text_numbers(part.metadata)
    if texts is not None and by_text:
        part = part[first_passages(texts)]
    elif PLACE in part.metadata and PLACE not in metadata_columns:
        metadata_columns = [PLACE, *metadata_columns]
    for position, name in enumerate(metadata_columns):
        frame.insert(position, unused_title(name, frame), part.metadata[name].to_numpy())
    return part.row_names, frame


def _open_with_metadata(arguments: argparse.Namespace, model: Any) -> tuple[Any, list[str]]:
    """The input, and the columns that --metadata-columns asks for."""
    wanted = arguments.metadata_columns
    if not wanted:
        return open_input(arguments, model), []
    path = Path(arguments.input)
    if is_shard_folder(path) or path.suffix.lower() == ".h5ad":  # these bring their own metadata
        arguments = argparse.Namespace(**vars(arguments) | {"metadata_columns": None})
    X = open_input(arguments, model)
    first_part = X if isinstance(X, Counts) else next(new_parts(None, X))
    if "metadata_columns" in given_options(arguments):  # the reader has found and checked them
        folded_names = {folded(name) for name in wanted}
        return X, [title for title in first_part.metadata if folded(title) in folded_names]
    if absent := [name for name in wanted if name not in first_part.metadata]:
        present = listed(first_part.metadata.columns, 12)
        raise ValueError(
            f"{arguments.input} has no metadata {quoted(absent[0])}; it has {present or 'none'}."
        )
    return X, list(dict.fromkeys(wanted))


def _write_results(arguments: argparse.Namespace, model: Any, compute: Compute) -> None:
    """Write what ``compute`` gives for each row of the input, after the row's name.

    Shards are taken one at a time, so that the results need not fit in memory.
    """
    X, metadata_columns = _open_with_metadata(arguments, model)
    by_text = getattr(arguments, "by_text", False)
    if by_text:  # a text may lie in two shards
        X = all_rows(model._columns, X)
    # The model is not saved again, so it may take in any new batches, for all parts alike.
    model._state.take_edits(with_batches_of(model._posterior, X, thread_count(model.n_jobs)))
    results_of = partial(_part_results, model, compute, metadata_columns, by_text)

    def frames(client: Any) -> Iterator[pd.DataFrame]:
        if client is not None:
            model.set_params(n_jobs=1)
        results = map_new_parts(model._columns, X, results_of, client)
        n_rows = 0
        for names, frame in results:
            if names is None:
                names = pd.RangeIndex(n_rows, n_rows + len(frame))
            title = str(names.name or "row")
            frame.insert(0, unused_title(title, frame), names)
            n_rows += len(frame)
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
        "what to write for each factor; or the largest alone",
        choices=list(_METHODS),
        default="shares",
    ),
    switch("--by-text", "a line for each text, in place of each of its passages"),
)
def transform(arguments: argparse.Namespace) -> None:
    """Write each row's shares of the topics."""
    model = _load_model(arguments)
    layer = model.output_layer if arguments.layer is None else arguments.layer
    layer = model._posterior.layer_number(layer, "--layer")
    method = _METHODS[arguments.values]
    options = {"normalize": False} if arguments.values == "counts" else {}
    if arguments.by_text:
        if method == "activations" or arguments.scheduler:
            raise ValueError("--by-text does not go with activations, or with --scheduler.")
        options["by_text"] = True
    compute = partial(getattr(type(model), method), layer=layer, **options)
    _write_results(arguments, model, compute)


def _predictions(model: Any, part: Counts, with_all_classes: bool) -> pd.DataFrame:
    """Each row's most probable label and its probability, and perhaps that of every class."""
    probabilities = model.predict_proba(part)
    columns = {
        "label": model.classes_[probabilities.argmax(axis=1)],
        "probability": probabilities.max(axis=1),
    }
    if with_all_classes:
        for label, class_probabilities in zip(model.classes_, probabilities.T, strict=True):
            columns[f"p({label})"] = class_probabilities
    return pd.DataFrame(columns)


@command(
    *_READS,
    *_WRITES,
    partial(add_settings, names=["predict_sweeps", "n_jobs"]),
    switch("--probabilities", "add a column for each class"),
)
def predict(arguments: argparse.Namespace) -> None:
    """Write each row's most probable label."""
    model = _load_model(arguments)
    if not isinstance(model, DPFMClassifier):
        raise ValueError(f"{arguments.model} was fitted without labels. Fit it with label_column=.")
    compute = partial(_predictions, with_all_classes=arguments.probabilities)
    _write_results(arguments, model, compute)


def _label_key(label: Any) -> str:
    """A label as the text by which it is compared, since one file's 3 is another's "3"."""
    return group_key(as_text(label))


def _accuracy(model: DPFMClassifier, X: Any, labels: Any) -> dict[str, Any]:
    """The summary's lines on the accuracy over the labelled rows; none, if no row has a label."""
    predicted = np.array([_label_key(label) for label in model.predict(X)])
    actual = np.array([_label_key(label) for label in labels])
    is_labelled = (actual != "") & (actual != _label_key(model.unlabelled))
    if not is_labelled.any():
        return {}
    return {
        "labelled_rows": int(is_labelled.sum()),
        "accuracy": float((predicted == actual)[is_labelled].mean()),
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
    model = _load_model(arguments)
    X = open_input(arguments, model)
    held_out = arguments.held_out
    if held_out:
        held_out = read(held_out, like=model)
    perplexity = model.perplexity(
        X,
        held_out,
        held_out_share=arguments.held_out_share,
        random_state=arguments.seed,
        unseen_only=arguments.unseen_only,
    )
    title = "perplexity_on_unseen_columns" if arguments.unseen_only else "perplexity"
    summary = {title: perplexity}
    if isinstance(X, Counts):
        summary = {"rows": len(X), "tokens": int(X.matrix.sum())} | summary
        quality = model.topic_quality(X).query("active")
        for measure in ("npmi", "umass", "exclusivity"):
            summary[measure] = float(quality[measure].mean())
    if isinstance(model, DPFMClassifier):
        labels = labels_of(X)
        if labels is not None:
            summary |= _accuracy(model, X, labels)
    print_summary(arguments, summary)
