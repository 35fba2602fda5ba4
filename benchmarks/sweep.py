"""Time per sweep beside tomotopy's LDA, on one thread and on several."""

import argparse

from scipy.sparse import csr_array

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import new_tomotopy, train_tomotopy
from benchmarks.reporting import Table, layers_name, widths

SETTLING, TIMED = 200, 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--layers", type=widths, default=(128, 64))


def dpfm_sweep(matrix: csr_array, layers: tuple[int, ...], threads: int) -> float:
    model = dpfm.DPFM(layers, max_iter=SETTLING + TIMED, burn_in=SETTLING, n_draws=1)
    seconds = model.set_params(n_jobs=threads).fit(matrix).history_.seconds.to_numpy()
    return (seconds[-1] - seconds[-1 - TIMED]) / TIMED


def tomotopy_sweep(matrix: csr_array, n_topics: int, threads: int) -> float:
    model = new_tomotopy(matrix, n_topics)
    train_tomotopy(model, SETTLING, threads)
    return train_tomotopy(model, TIMED, threads) / TIMED


def run(arguments: argparse.Namespace) -> None:
    matrix, layers, threads = corpus_from(arguments).train, arguments.layers, arguments.threads
    table = Table("Method", "ms, 1 thread", f"ms, {threads} threads", "Gain")
    for name, measure in {
        f"dpfm {layers_name(layers)}": lambda n: dpfm_sweep(matrix, layers, n),
        f"tomotopy {layers[0]}": lambda n: tomotopy_sweep(matrix, layers[0], n),
    }.items():
        one, many = measure(1), measure(threads)
        table.add(name, f"{1e3 * one:.1f}", f"{1e3 * many:.1f}", f"{one / many:.2f}")
