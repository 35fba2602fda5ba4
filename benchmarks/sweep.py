"""Time per sweep beside tomotopy's LDA, on one thread and on several."""

import argparse
import time
import warnings

import numpy as np
from scipy.sparse import csr_array

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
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
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, eta=0.05, seed=0)
    for start, stop in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        model.add_doc(
            list(map(str, np.repeat(matrix.indices[start:stop], matrix.data[start:stop])))
        )
    with warnings.catch_warnings(action="ignore"):
        model.train(SETTLING, workers=threads)
        started = time.perf_counter()
        model.train(TIMED, workers=threads)
    return (time.perf_counter() - started) / TIMED


def run(arguments: argparse.Namespace) -> None:
    matrix, layers, threads = corpus_from(arguments).train, arguments.layers, arguments.threads
    table = Table("Method", "ms, 1 thread", f"ms, {threads} threads", "Gain")
    for name, measure in {
        f"dpfm {layers_name(layers)}": lambda n: dpfm_sweep(matrix, layers, n),
        f"tomotopy {layers[0]}": lambda n: tomotopy_sweep(matrix, layers[0], n),
    }.items():
        one, many = measure(1), measure(threads)
        table.add(name, f"{1e3 * one:.1f}", f"{1e3 * many:.1f}", f"{one / many:.2f}")
