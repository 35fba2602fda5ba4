"""The commands that compare groups and times: effects and wording."""

import argparse
from functools import partial

from dpfm._loading import load
from dpfm._tools.cli.command import CLUSTER, COVARIATES, LAYER, MODEL, argument, command, output
from dpfm._tools.cli.flags import add_input
from dpfm._tools.cli.inputs import given_covariates, input_files, open_input
from dpfm._tools.cli.output import require_free_output, write_rows
from dpfm._tools.show.hierarchy import build_hierarchy, joined


@command(
    MODEL,
    partial(add_input, for_training=False),
    output(".csv, .tsv, .json or .jsonl (default: print CSV)"),
    argument("--formula", 'a right-hand side, such as "rating + bs(day, df=6)"'),
    argument("--by", "write the expected shares by these covariates instead", "NAME", nargs="+"),
    COVARIATES,
    CLUSTER,
    LAYER,
    argument("--level", "the confidence of the intervals", "X", default=0.95),
)
def effects(arguments: argparse.Namespace) -> None:
    """Write how each topic's share differs with covariates, with intervals."""
    if arguments.formula is None and arguments.by is None:
        raise ValueError("Give --formula for effects, or --by for expected shares.")
    require_free_output(arguments.output, arguments.covariates, *input_files(arguments))
    model = load(arguments.model)
    layer = model._posterior.layer_number(arguments.layer, "--layer")
    X = open_input(arguments, model)
    options = {
        "covariates": given_covariates(arguments),
        "layer": layer,
        "level": arguments.level,
        "cluster": arguments.cluster,
    }
    if arguments.by is None:
        table = model.effects(X, arguments.formula, **options)
    else:
        table = model.expected_shares(X, arguments.by, formula=arguments.formula, **options)

    factors = build_hierarchy(model._posterior, 5)[layer]
    features = {factor.number: joined(factor.features) for factor in factors}
    title = "features_" if "features" in table else "features"  # a covariate may have that name
    table[title] = table.factor.map(features)
    dates_as_text = dict.fromkeys(table.select_dtypes("datetime"), str)
    write_rows(arguments, [table.astype(dates_as_text)])


@command(
    MODEL,
    partial(add_input, for_training=False),
    output(".csv, .tsv, .json or .jsonl (default: print CSV)"),
    argument("--topic", "its number or name", "TOPIC", required=True),
    argument("--by", "the covariates that make the groups", "NAME", nargs="+", required=True),
    COVARIATES,
    CLUSTER,
    argument("--level", "the confidence of the intervals", "X", default=0.95),
)
def wording(arguments: argparse.Namespace) -> None:
    """Write how groups or periods differ in the words that they use for one topic."""
    require_free_output(arguments.output, arguments.covariates, *input_files(arguments))
    model = load(arguments.model)
    X, covariates = open_input(arguments, model), given_covariates(arguments)
    table = model.wording(
        X, arguments.topic, arguments.by, covariates, arguments.cluster, level=arguments.level
    )
    write_rows(arguments, [table])
