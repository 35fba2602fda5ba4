import argparse
import importlib

from benchmarks.reporting import describe_machine

COMMANDS = [
    "perplexity",
    "sweep",
    "scaling",
    "release",
    "svi",
    "stream",
    "calls",
    "classify",
    "cells",
    "batches",
    "long_rows",
    "text_lengths",
    "shares",
    "topic_counts",
    "signatures",
    "stability",
    "starts",
    "quality",
    "hierarchy",
    "race",
    "transform",
    "effects",
    "wording",
    "phrases",
    "knowledge",
    "update",
    "intents",
    "read",
    "cluster",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    commands = parser.add_subparsers(required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"benchmarks.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--threads", type=int, default=2)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    try:
        arguments.run(arguments)
    except (FileNotFoundError, ModuleNotFoundError) as error:
        parser.error(f"{error} (see benchmarks/README.md)")


if __name__ == "__main__":
    main()
