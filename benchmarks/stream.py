"""Speed and peak memory of one SVI pass over synthetic rows that are never stored."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
from scipy import sparse

import dpfm
from benchmarks.reporting import Table, in_new_process

COLUMNS, TOPICS, GROUPS, LENGTH, BATCH = 7702, 128, 16, 50, 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--local-sweeps", type=int)


def generate(n_rows: int) -> Iterator[sparse.csr_array]:
    """Each row takes its tokens from four picks among one group's topics."""
    rng = np.random.default_rng(0)
    urns = np.array(
        [rng.choice(COLUMNS, 4096, p=rng.dirichlet(np.full(COLUMNS, 0.02))) for _ in range(TOPICS)],
        np.int16,
    )
    for start in range(0, n_rows, BATCH):
        size = min(BATCH, n_rows - start)
        picks = rng.integers(GROUPS, size=(size, 1)) + GROUPS * rng.integers(8, size=(size, 4))
        rows = np.repeat(np.arange(size), rng.poisson(LENGTH, size))
        topics = picks[rows, rng.integers(4, size=len(rows))]
        columns = urns[topics, rng.integers(urns.shape[1], size=len(rows))]
        yield sparse.csr_array((np.ones(len(rows), int), (rows, columns)), shape=(size, COLUMNS))


def fit(n_rows: int, arguments: argparse.Namespace) -> float:
    model = dpfm.DPFM(inference="svi", total_samples=n_rows, n_jobs=arguments.threads)
    model.set_params(batch_size=arguments.batch_size)
    model.set_params(max_iter=-(-n_rows // model.batch_size), local_sweeps=arguments.local_sweeps)
    started = time.perf_counter()
    model.fit(generate(n_rows))
    return time.perf_counter() - started


def run(arguments: argparse.Namespace) -> None:
    table = Table("Synthetic rows", "Seconds", "Rows a second", "Peak MB")
    for n_rows in arguments.rows:
        seconds, peak = in_new_process(fit, n_rows, arguments)
        table.add(f"{n_rows:,}", f"{seconds:.0f}", f"{n_rows / seconds:,.0f}", f"{peak:.0f}")
