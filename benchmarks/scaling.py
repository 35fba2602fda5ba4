"""Time, perplexity and peak memory of a default fit, on an eighth of the rows and on all."""

import argparse
import json
import time

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.reporting import Table, in_new_process
from benchmarks.scoring import own_predictor, perplexity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--steps", type=int, nargs="+", default=[8, 1], help="between rows")
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")


def fit(arguments: argparse.Namespace, step: int) -> tuple[int, float, float]:
    corpus = corpus_from(arguments)
    matrix, started = corpus.train[::step], time.perf_counter()
    model = dpfm.DPFM(n_jobs=arguments.threads, verbose=False, **arguments.settings).fit(matrix)
    seconds = time.perf_counter() - started
    return matrix.shape[0], seconds, perplexity(own_predictor(model), corpus)


def run(arguments: argparse.Namespace) -> None:
    table = Table("Rows", "Seconds", "Perplexity", "Peak MB")
    for step in arguments.steps:
        (n_rows, seconds, perplexity), peak = in_new_process(fit, arguments, step)
        table.add(f"{n_rows:,}", f"{seconds:.1f}", f"{perplexity:.1f}", f"{peak:.0f}")
