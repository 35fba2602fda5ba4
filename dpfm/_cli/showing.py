"""The commands that show a model: topics, name, report and demo."""

import argparse
import sys
from pathlib import Path

from dpfm._archive import read_archive
from dpfm._cli.demo_corpus import docstrings
from dpfm._cli.flags import Command, add_input, given_options
from dpfm._cli.inputs import input_files
from dpfm._cli.output import print_summary, require_free_output, say, text_output
from dpfm._estimator import DPFM
from dpfm._loading import load
from dpfm._read import read
from dpfm._show.exports import as_text
from dpfm._show.hierarchy import build_hierarchy
from dpfm._utils.escaping import inert_frame

_FORMS = ("text", "csv", "dot", "json")


def _declare_topics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a file to write, in place of printing"
    )
    parser.add_argument(
        "-n", "--n-features", type=int, default=8, metavar="N", help="of each factor (default: 8)"
    )
    parser.add_argument(
        "--min-weight", type=float, default=0.05, metavar="X", help="of a link (default: 0.05)"
    )
    parser.add_argument("--layer", type=int, help="start the tree here; 0 lists the topics alone")
    parser.add_argument("--format", choices=_FORMS, help="default: by the output's name, or text")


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
        text = as_text(build_hierarchy(model, *sizes)[: model._layer_number("--layer", top) + 1])
    elif arguments.layer is not None:
        raise ValueError(f"--layer applies to the tree as text; {form} has every layer.")
    elif form == "csv":
        text = inert_frame(model.hierarchy(*sizes)).to_csv(index=False, float_format="%.6g")
    else:
        text = model.to_dot(*sizes) if form == "dot" else model.to_json(*sizes)
    with text_output(arguments.output) as file:
        print(text.rstrip("\n"), file=file)


def _declare_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("names", nargs="+", metavar="NUMBER=NAME", help="an empty name removes it")
    parser.add_argument(
        "--layer", type=int, default=0, help="0 for topics (the default), 1 for meta-topics"
    )


def name(arguments: argparse.Namespace) -> None:
    """Name factors, and save the names in the model."""
    names = {}
    for pair in arguments.names:
        number, sign, text = pair.partition("=")
        if not sign or not number.strip().isdecimal():
            raise ValueError(f"{pair!r} is not of the form NUMBER=NAME, such as 3=cars.")
        names[int(number)] = text.strip() or None
    if "run" in read_archive(arguments.model):
        raise ValueError(f"{arguments.model} is a checkpoint. Name the finished model's factors.")
    load(arguments.model).name_factors(names, arguments.layer).save(arguments.model)
    print_summary(arguments, {"model": arguments.model, "named": len(names)})


def _declare_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-o", "--output", required=True, metavar="FILE")
    parser.add_argument("--title", help="default: the model's file name")
    parser.add_argument("--row-names", action="store_true", help="name the typical rows")
    parser.add_argument("--row-text", action="store_true", help="show what the typical rows hold")
    add_input(parser, for_training=False, required=False)


def report(arguments: argparse.Namespace) -> None:
    """Write a model as one HTML page. With INPUT, it has coherence and typical rows too."""
    require_free_output(arguments.output, *input_files(arguments))
    model, counts = load(arguments.model), None
    if arguments.input:
        has_texts = arguments.row_text and model._columns.recipe.kind == "words"
        options = given_options(arguments) | ({"keep_text": True} if has_texts else {})
        counts = read(arguments.input, like=model, **options)
    model.report(
        arguments.output,
        counts,
        title=arguments.title or Path(arguments.model).stem,
        row_names=arguments.row_names,
        row_text=arguments.row_text,
    )
    print_summary(arguments, {"report": arguments.output})


def _declare_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default="dpfm-demo.html", metavar="FILE", help="default: %(default)s"
    )
    parser.add_argument("--max-iter", type=int, metavar="N", help="sweeps (default: 1000)")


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


COMMANDS: dict[str, Command] = {
    "topics": (_declare_topics, topics),
    "name": (_declare_name, name),
    "report": (_declare_report, report),
    "demo": (_declare_demo, demo),
}
