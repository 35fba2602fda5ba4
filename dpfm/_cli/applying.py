"""The commands that apply a model to new rows: transform, predict and evaluate."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dpfm._classifier import DPFMClassifier
from dpfm._cli.flags import Command, add_input, add_settings, given_settings
from dpfm._cli.inputs import add_scheduler, input_files, open_client, open_input
from dpfm._cli.output import print_summary, require_free_output, write_rows
from dpfm._counts import Counts
from dpfm._data.labels import own_labels
from dpfm._data.matching import folded
from dpfm._loading import load
from dpfm._read import read
from dpfm._read.cells import as_text

Compute = Callable[[Any, Counts], pd.DataFrame]


def _declare(parser: argparse.ArgumentParser, *settings: str, writes: bool = True) -> None:
    parser.add_argument("model", metavar="MODEL")
    if writes:
        parser.add_argument(
            "-o",
            "--output",
            metavar="FILE",
            help=".csv, .tsv, .json or .jsonl (default: print CSV)",
        )
        add_scheduler(parser)
    add_input(parser, for_training=False)
    add_settings(parser, *settings, "n_jobs")


def _model(arguments: argparse.Namespace) -> Any:
    require_free_output(getattr(arguments, "output", None), *input_files(arguments))
    return load(arguments.model).set_params(**{"n_jobs": None} | given_settings(arguments))


def _named(model: Any, part: Counts, compute: Compute) -> tuple[pd.Index | None, pd.DataFrame]:
    return part.row_names, compute(model, part).reset_index(drop=True)


def _write_results(arguments: argparse.Namespace, model: Any, compute: Compute) -> None:
    """Shards are taken one at a time, so that the results need not fit in memory."""
    X, function = open_input(arguments, model), partial(_named, compute=compute)

    def frames(client: Any) -> Iterator[pd.DataFrame]:
        if client is None:
            results: Iterator[Any] = (function(model, part) for part in model._new_parts(X))
        else:
            from dpfm._results.cluster import map_parts

            results = map_parts(model, X, client, function)
        done = 0
        for names, frame in results:
            names = pd.RangeIndex(done, done + len(frame)) if names is None else names
            title = str(names.name or "row")
            frame.insert(0, f"{title}_" if title in frame else title, names)
            done += len(frame)
            yield frame

    with open_client(arguments) as client:
        write_rows(arguments, frames(client))


def _declare_transform(parser: argparse.ArgumentParser) -> None:
    _declare(parser, "transform_sweeps")
    parser.add_argument("--layer", type=int, help="from 0 (default: the model's output layer)")
    parser.add_argument("--values", choices=["shares", "counts", "activations"], default="shares")


def _values(model: Any, part: Counts, layer: int, what: str) -> pd.DataFrame:
    if what == "activations":
        return model.activations(part, layer)
    return model.shares(part, layer, normalize=what == "shares")


def transform(arguments: argparse.Namespace) -> None:
    """Write each row's shares of the topics."""
    model = _model(arguments)
    layer = model._layer_number(
        "--layer", model.output_layer if arguments.layer is None else arguments.layer
    )

    _write_results(arguments, model, partial(_values, layer=layer, what=arguments.values))


def _declare_predict(parser: argparse.ArgumentParser) -> None:
    _declare(parser, "predict_sweeps")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")


def _labels(model: Any, part: Counts, with_all: bool) -> pd.DataFrame:
    chances = model.predict_proba(part)
    columns = {"label": model.classes_[chances.argmax(axis=1)], "probability": chances.max(axis=1)}
    if with_all:
        columns |= {f"p({c})": own for c, own in zip(model.classes_, chances.T, strict=True)}
    return pd.DataFrame(columns)


def predict(arguments: argparse.Namespace) -> None:
    """Write each row's most probable label."""
    model = _model(arguments)
    if not isinstance(model, DPFMClassifier):
        raise ValueError(f"{arguments.model} was fitted without labels. Fit it with label_column=.")

    _write_results(arguments, model, partial(_labels, with_all=arguments.probabilities))


def _declare_evaluate(parser: argparse.ArgumentParser) -> None:
    _declare(parser, "predict_sweeps", writes=False)
    parser.add_argument("--held-out", metavar="INPUT", help="the same rows' tokens to predict")
    parser.add_argument(
        "--held-out-share",
        type=float,
        default=0.2,
        metavar="X",
        help="else, of INPUT (default: 0.2)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of that split")


def _accuracy(model: DPFMClassifier, X: Any, labels: Any) -> dict[str, Any]:
    """Labels are compared as text, since one file's 3 is another's "3"."""
    predicted, given = (
        np.array([folded(as_text(label)) for label in own]) for own in (model.predict(X), labels)
    )
    known = (given != "") & (given != folded(as_text(model.unlabelled)))
    if not known.any():
        return {}
    return {
        "labelled_rows": int(known.sum()),
        "accuracy": float((predicted == given)[known].mean()),
    }


def evaluate(arguments: argparse.Namespace) -> None:
    """Score a model on new rows: perplexity, coherence and, with labels, accuracy."""
    model = _model(arguments)
    X = open_input(arguments, model)
    held_out = arguments.held_out and read(arguments.held_out, like=model)
    share, seed = arguments.held_out_share, arguments.seed
    summary = {"perplexity": model.perplexity(X, held_out, held_out_share=share, random_state=seed)}
    if isinstance(X, Counts):
        quality = model.topic_quality(X).query("active")
        summary = {"rows": len(X), "tokens": int(X.matrix.sum())} | summary
        summary |= {name: float(quality[name].mean()) for name in ("npmi", "umass", "exclusivity")}
    if isinstance(model, DPFMClassifier) and (labels := own_labels(X)) is not None:
        summary |= _accuracy(model, X, labels)
    print_summary(arguments, summary)


COMMANDS: dict[str, Command] = {
    "transform": (_declare_transform, transform),
    "predict": (_declare_predict, predict),
    "evaluate": (_declare_evaluate, evaluate),
}
