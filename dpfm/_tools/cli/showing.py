"""The commands that show a model: topics, rows, report and demo."""

import argparse
import sys
import textwrap
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from dpfm._estimator import DPFM
from dpfm._loading import load
from dpfm._rows.counts import Counts
from dpfm._rows.passages import PLACE
from dpfm._support.checks import whole_number
from dpfm._support.escaping import inert_frame, printable
from dpfm._support.notes import counted
from dpfm._tools.cli.command import (
    CLUSTER,
    COVARIATES,
    LAYER,
    MODEL,
    argument,
    command,
    output,
    switch,
)
from dpfm._tools.cli.demo_corpus import docstrings
from dpfm._tools.cli.flags import add_input, given_options
from dpfm._tools.cli.inputs import given_covariates, input_files
from dpfm._tools.cli.output import print_summary, require_free_output, say, text_output, write_rows
from dpfm._tools.read import read
from dpfm._tools.show.exports import as_text, with_closing_note
from dpfm._tools.show.hierarchy import Factor, build_hierarchy, factor_noun, joined, roots
from dpfm._tools.show.quotes import pieces

_FORMATS = ("text", "csv", "dot", "json")
_SCREENFUL = 60  # lines
_WIDTH = 76  # characters


def _n_trees_on_a_screen(trees: list[Factor], show_weak: bool) -> int:
    """How many of the first trees fit on a screen, and at least one."""
    heights = []
    for tree in trees:
        height = as_text([tree], show_weak).count("\n") + 1
        if tree.layer > 0:  # a blank line follows it
            height += 1
        heights.append(height)
    return max(1, sum(total <= _SCREENFUL for total in accumulate(heights)))


def _first_trees(trees: list[Factor], n_trees: int | None, show_weak: bool) -> str:
    """The text of the leading ``n_trees``: of all for 0, and of a screenful for None.

    Topics lead by their size. Meta-topics lead by how distinctive they are, since the largest may
    be filler.
    """
    layer = trees[0].layer
    ranked = trees
    if layer > 0:
        ranked = sorted(ranked, key=lambda tree: -tree.divergence)
    ranked = sorted(ranked, key=lambda tree: (-tree.layer, tree.rank))
    if n_trees is None:
        n_trees = _n_trees_on_a_screen(ranked, show_weak)
    n_trees = whole_number("--top", n_trees, 0)
    if n_trees == 0 or n_trees >= len(trees):
        return as_text(trees, show_weak)
    shown = ranked[:n_trees]
    n_shown = sum(tree.layer == layer for tree in shown)
    n_all = sum(tree.layer == layer for tree in trees)
    adjective = "most distinctive" if layer > 0 else "largest"
    nouns = f"{factor_noun(layer)}s"
    say(f"note: These are the {adjective} {n_shown} of {n_all} {nouns}. --top 0 prints all.")
    return as_text(shown, show_weak)


def _chosen_format(arguments: argparse.Namespace) -> str:
    """The format that --format, --json or the output's name asks for, in that order; else text."""
    if arguments.format:
        return arguments.format
    if arguments.json:
        return "json"
    ending = Path(arguments.output or "").suffix.lower().removeprefix(".").replace("gv", "dot")
    return ending if ending in _FORMATS else "text"


def _trees_as_text(arguments: argparse.Namespace, model: Any) -> str:
    """The trees from --layer down, as many as --top asks for."""
    posterior = model._posterior
    hierarchy = build_hierarchy(posterior, arguments.n_features, arguments.min_weight)
    top_layer = len(model.layers_) - 1 if arguments.layer is None else arguments.layer
    top_layer = posterior.layer_number(top_layer, "--layer")
    n_trees = arguments.top
    if n_trees is None and arguments.output:  # a file has room for all
        n_trees = 0
    text = _first_trees(roots(hierarchy[: top_layer + 1]), n_trees, arguments.show_weak)
    return with_closing_note(text, posterior)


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
    switch("--show-weak", "give each weak topic a line of its own"),
    argument("--format", "default: by the output's name, or text", choices=_FORMATS),
)
def topics(arguments: argparse.Namespace) -> None:
    """Print the topics under their meta-topics, or export that hierarchy."""
    require_free_output(arguments.output, arguments.model)
    model = load(arguments.model)
    form = _chosen_format(arguments)
    if form == "text":
        text = _trees_as_text(arguments, model)
    elif arguments.layer is not None or arguments.top is not None:
        raise ValueError(f"--layer and --top apply to the tree as text; {form} has every factor.")
    elif form == "csv":
        table = model.hierarchy(arguments.n_features, arguments.min_weight)
        text = inert_frame(table).to_csv(index=False, float_format="%.6g")
    elif form == "dot":
        text = model.to_dot(arguments.n_features, arguments.min_weight)
    else:
        text = model.to_json(arguments.n_features, arguments.min_weight)
    with text_output(arguments.output) as file:
        print(text.rstrip("\n"), file=file)


def _read_rows(arguments: argparse.Namespace, model: Any, with_texts: bool) -> Counts:
    """Read the input as the model's was read. A model of words can keep the rows' texts too."""
    options = given_options(arguments)
    if with_texts and model._columns.recipe.kind == "words":
        options = options | {"keep_text": True}
    return read(arguments.input, like=model, **options)


@command(
    MODEL,
    partial(add_input, for_training=False, required=False),
    argument("-n --n-features", "words for each topic", "N", default=8),
    switch("--quotes", "add a quote from each topic's most typical text"),
    output(".csv, .tsv, .json or .jsonl (default: print CSV)"),
)
def summary(arguments: argparse.Namespace) -> None:
    """Write a table with a line for each topic. With INPUT, it counts the rows that each leads."""
    require_free_output(arguments.output, *input_files(arguments))
    if arguments.quotes and not arguments.input:
        raise ValueError("--quotes needs the INPUT that has the texts.")
    model = load(arguments.model)
    counts = _read_rows(arguments, model, arguments.quotes) if arguments.input else None
    write_rows(arguments, [model.summary(counts, arguments.n_features)])


def _row_text(line: dict[str, Any]) -> str:
    """A line of `top_rows` as a heading, with the row's quote or else its words below."""
    heading = f"  row {line['row']}"
    if PLACE in line:
        heading += f", passage {line[PLACE]}"
    heading += f": {line['share']:.0%} of {counted(line['tokens'], 'token')}"
    if "quote" in line:
        text = "**".join(pieces(line["quote"], line["spans"]))
    else:
        text = joined(line["words"])
    return "\n    ".join([printable(heading), *textwrap.wrap(printable(text), _WIDTH)])


@command(
    MODEL,
    partial(add_input, for_training=False),
    argument("--topic", "numbers or names (default: all)", "TOPIC", action="extend", nargs="+"),
    argument("-n --n-rows", "rows for each factor", "N", default=5),
    LAYER,
    output(".csv, .tsv, .json or .jsonl (default: print text)"),
)
def rows(arguments: argparse.Namespace) -> None:
    """Print each topic's most typical rows, and quote their texts with its **words** marked."""
    require_free_output(arguments.output, *input_files(arguments))
    model = load(arguments.model)
    n_rows = whole_number("--n-rows", arguments.n_rows, 1)
    layer = model._posterior.layer_number(arguments.layer, "--layer")
    counts = _read_rows(arguments, model, with_texts=True)
    top_rows = model.top_rows(counts, arguments.topic, n_rows, layer)
    if arguments.output or arguments.json:
        write_rows(arguments, [top_rows])
        return
    factors = {factor.number: factor for factor in build_hierarchy(model._posterior)[layer]}
    with text_output(None) as file:
        for number, lines in top_rows.groupby("factor", sort=False):
            factor = factors[number]
            heading = f"{factor.title}{factor.mark}: {factor.words()}"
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
    """Write a model as one HTML page. With INPUT, it has typical rows too."""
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
