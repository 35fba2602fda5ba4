"""A default fit beside that of an earlier release, in turns, each in a process of its own."""

import argparse
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.default_fit import timed_fit
from benchmarks.reporting import Table, in_new_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--against", type=Path, required=True, help="where pip --target put it")
    parser.add_argument("--turns", type=int, default=3)


def run(arguments: argparse.Namespace) -> None:
    corpus = corpus_from(arguments)
    inputs = corpus.train, corpus.observed, corpus.scored, arguments.threads
    table, seconds = Table("Version", "Seconds", "Perplexity", "Peak MB"), []
    for _ in range(arguments.turns):
        for search_path in [str(arguments.against), *sys.path], sys.path:
            with patch.object(sys, "path", search_path):  # which a new process takes over
                (version, taken, perplexity), peak = in_new_process(timed_fit, *inputs)
            table.add(version, f"{taken:.1f}", f"{perplexity:.1f}", f"{peak:.0f}")
            seconds.append(taken)
    ratio = np.median(np.divide(seconds[1::2], seconds[::2]))
    print(f"\nThis version takes {ratio:.2f} of the time.")
