"""The commands that show a model: topics, rows, report and demo."""

import argparse
import sys
import textwrap
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from dpfm._cli.command import (
    CLUSTER,
    COVARIATES,
    LAYER,
    MODEL,
    TOPICS,
    argument,
    command,
    output,
    switch,
)
from dpfm._cli.demo_corpus import docstrings
from dpfm._cli.flags import add_input, given_options
from dpfm._cli.inputs import given_covariates, input_files
from dpfm._cli.output import print_summary, require_free_output, say, text_output, write_rows
from dpfm._counts import Counts
from dpfm._data.passages import PLACE
from dpfm._estimator import DPFM
from dpfm._loading import load
from dpfm._read import read
from dpfm._results.quotes import pieces
from dpfm._show.exports import as_text, with_closing_note
from dpfm._show.hierarchy import Factor, build_hierarchy, joined, kind, roots
from dpfm._utils.checks import whole_number
from dpfm._utils.escaping import inert_frame, printable
from dpfm._utils.notes import counted

_FORMS = ("text", "csv", "dot", "json")
_SCREENFUL, _WIDTH = 60, 76  # lines, and characters


def _first_trees(trees: list[Factor], n_trees: int | None) -> str:
    """The largest topics, or the most distinctive meta-topics, since the largest may be filler."""
    layer = trees[0].layer
    ranked = sorted(trees, key=lambda own: (-own.layer, own.is_doubtful, -own.divergence * layer))
    if n_trees is None:
        lines = accumulate(as_text([own]).count("\n") + 1 + bool(own.layer) for own in ranked)
        n_trees = max(1, sum(total <= _SCREENFUL for total in lines))
    if whole_number("--top", n_trees, 0) not in range(1, len(trees)):
        return as_text(trees)
    shown, whole = (sum(own.layer == layer for own in some) for some in (ranked[:n_trees], trees))
    which = f"{'most distinctive' if layer else 'largest'} {shown} of {whole} {kind(layer)}s"
    say(f"note: These are the {which}. --top 0 prints all.")
    return as_text(ranked[:n_trees])


@command(
    MODEL,
    output("a file to write, in place of printing"),
    argument("-n --n-features", "columns to call each factor by", "N", default=8),
    argument("--min-weight", "the lightest link to show", "X", default=0.05),
    argument("--layer", "start the tree here; 0 lists the topics alone", type=int),
    argument(
        "--top",
        "only N trees; 0 is all (default: a screenful, or all for -o)",
        "N",
        type=int,
    ),
    argument("--format", "default: by the output's name, or text", choices=_FORMS),
)
def topics(arguments: argparse.Namespace) -> None:
    """Print the topics under their meta-topics, or export that hierarchy."""
    require_free_output(arguments.output, arguments.model)
    model, sizes = load(arguments.model), (arguments.n_features, arguments.min_weight)
    ending = Path(arguments.output or "").suffix.lower().removeprefix(".").replace("gv", "dot")
    form = arguments.format or (
        "json" if arguments.json else ending if ending in _FORMS else "text"
    )
    if form == "text":
        top = len(model.layers_) - 1 if arguments.layer is None else arguments.layer
        levels = build_hierarchy(model._posterior, *sizes)
        trees = roots(levels[: model._posterior.layer_number(top, "--layer") + 1])
        n_trees = 0 if arguments.top is None and arguments.output else arguments.top
        text = with_closing_note(_first_trees(trees, n_trees), model._posterior)
    elif arguments.layer is not None or arguments.top is not None:
        raise ValueError(f"--layer and --top apply to the tree as text; {form} has every factor.")
    elif form == "csv":
        text = inert_frame(model.hierarchy(*sizes)).to_csv(index=False, float_format="%.6g")
    else:
        text = model.to_dot(*sizes) if form == "dot" else model.to_json(*sizes)
    with text_output(arguments.output) as file:
        print(text.rstrip("\n"), file=file)


def _read_rows(arguments: argparse.Namespace, model: Any, with_texts: bool) -> Counts:
    kept = {"keep_text": True} if with_texts and model._columns.recipe.kind == "words" else {}
    return read(arguments.input, like=model, **given_options(arguments) | kept)


def _row_text(line: dict[str, Any]) -> str:
    place = f", passage {line[PLACE]}" if PLACE in line else ""
    size = f"{line['share']:.0%} of {counted(line['tokens'], 'token')}"
    text = "**".join(pieces(line["quote"], line["spans"])) if "quote" in line else None
    shown = textwrap.wrap(printable(joined(line["words"]) if text is None else text), _WIDTH)
    return "\n    ".join([printable(f"  row {line['row']}{place}: {size}"), *shown])


@command(
    MODEL,
    partial(add_input, for_training=False),
    argument("--topic", "numbers or names (default: all)", "TOPIC", action="extend", **TOPICS),
    argument("-n --n-rows", "rows for each factor", "N", default=5),
    LAYER,
    output(".csv, .tsv, .json or .jsonl (default: print text)"),
)
def rows(arguments: argparse.Namespace) -> None:
    """Print each topic's most typical rows, and quote their texts with its **words** marked."""
    require_free_output(arguments.output, *input_files(arguments))
    model, n = load(arguments.model), whole_number("--n-rows", arguments.n_rows, 1)
    layer = model._posterior.layer_number(arguments.layer, "--layer")
    best = model.top_rows(_read_rows(arguments, model, True), arguments.topic, n, layer)
    if arguments.output or arguments.json:
        return write_rows(arguments, [best])
    factors = {own.number: own for own in build_hierarchy(model._posterior)[layer]}
    with text_output(None) as file:
        for number, lines in best.groupby("factor", sort=False):
            heading = f"{factors[number].title}{factors[number].mark}: {factors[number].words()}"
            print(heading, *map(_row_text, lines.to_dict("records")), "", sep="\n", file=file)


@command(
    MODEL,
    output("the page to write", required=True),
    argument("--title", "default: the model's file name"),
    switch("--row-names", "name the typical rows"),
    switch("--row-text", "show what the typical rows hold"),
    argument("--by", "add a view by these covariates (default: all of FILE)", "NAME", nargs="+"),
    COVARIATES,
    CLUSTER,
    partial(add_input, for_training=False, required=False),
)
def report(arguments: argparse.Namespace) -> None:
    """Write a model as one HTML page. With INPUT, it has coherence and typical rows too."""
    require_free_output(arguments.output, arguments.covariates, *input_files(arguments))
    model = load(arguments.model)
    counts = _read_rows(arguments, model, arguments.row_text) if arguments.input else None
    model.report(
        arguments.output,
        counts,
        title=arguments.title or Path(arguments.model).stem,
        row_names=arguments.row_names,
        row_text=arguments.row_text,
        by=arguments.by,
        covariates=given_covariates(arguments),
        cluster=arguments.cluster,
    )
    print_summary(arguments, {"report": arguments.output})


@command(
    output("the page to write", default="dpfm-demo.html"),
    argument("--max-iter", "sweeps (default: 1000)", "N", type=int),
)
def demo(arguments: argparse.Namespace) -> None:
    """Find topics in the docstrings of SciPy, NumPy and scikit-learn, and write a report."""
    require_free_output(arguments.output)
    say("Reading the docstrings of SciPy, NumPy and scikit-learn.")
    counts = read(
        docstrings(), token_pattern=r"\b[a-z]{3,}\b", min_df=8, max_df=0.12, keep_text=True
    )
    counts.matrix.data[:] = 1  # a docstring repeats its own parameters' names
    say(f"Fitting {len(counts):,} docstrings of {counts.matrix.sum():,} words.")
    model = DPFM(layers=(64, 12), max_iter=arguments.max_iter).fit(counts)
    title = "The docstrings of SciPy, NumPy and scikit-learn"
    model.report(arguments.output, counts, title=title, row_names=True, row_text=True)
    print(model.to_json() if arguments.json else model.to_text())
    sys.stdout.flush()
    say(f"Open {arguments.output} in a browser to explore the topics.")
