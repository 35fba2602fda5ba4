"""Time per sweep and peak memory of a short fit, on a tenth of the rows and on all."""

import argparse

import numpy as np

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.reporting import Table, in_new_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--max-iter", type=int, default=60)


def fit(arguments: argparse.Namespace, step: int) -> tuple[int, int, float]:
    matrix = corpus_from(arguments).train[::step]
    model = dpfm.DPFM(max_iter=arguments.max_iter, n_jobs=arguments.threads).fit(matrix)
    model.top_features()
    return matrix.shape[0], matrix.sum(), np.median(np.diff(model.history_.seconds)[:20])


def run(arguments: argparse.Namespace) -> None:
    table = Table("Rows", "Tokens", "ms a sweep", "Peak MB")
    for step in (10, 1):
        (n_rows, n_tokens, seconds), peak = in_new_process(fit, arguments, step)
        table.add(f"{n_rows:,}", f"{n_tokens:,}", f"{1e3 * seconds:.1f}", f"{peak:.0f}")
