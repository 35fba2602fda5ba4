"""dpfm convert."""

import argparse

from dpfm._cli.flags import Command, add_input, given_options
from dpfm._cli.output import print_summary
from dpfm._loading import load
from dpfm._read import convert as convert_source


def _declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER")
    parser.add_argument("--like", metavar="MODEL", help="use this model's columns")
    parser.add_argument(
        "--shard-size", type=int, default=250_000, metavar="N", help="non-zeros (default: 250000)"
    )
    add_input(parser, for_training=True)


def convert(arguments: argparse.Namespace) -> None:
    """Turn a file, even one larger than memory, into a folder of shards for SVI."""
    sizes = convert_source(
        arguments.input,
        arguments.output,
        like=arguments.like and load(arguments.like),
        shard_size=arguments.shard_size,
        **given_options(arguments),
    )
    print_summary(arguments, {"output": arguments.output, **sizes})


COMMANDS: dict[str, Command] = {"convert": (_declare, convert)}
