"""Gibbs sweeps on one-thread Dask workers beside as many local threads, and what travels."""

import argparse
import pickle
import tempfile
import time
from pathlib import Path

import numpy as np

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.reporting import Table, in_new_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--settling", type=int, default=20, help="sweeps before the timed ones")
    parser.add_argument("--timed", type=int, default=20)
    parser.add_argument(
        "--copies", type=int, nargs="*", default=[4], help="of the corpus, for the client's memory"
    )


def start_fit(X, n_sweeps: int, **arguments):
    """The fit's run, after this many sweeps."""
    model = dpfm.DPFM(max_iter=100, n_jobs=arguments.pop("n_jobs", None))
    return model.fit(
        X, callback=lambda _, line: line["iteration"] == n_sweeps, **arguments
    )._fitted.run


def repeated(folder: Path, times: int) -> Path:
    """A folder with each shard this many times."""
    (larger := folder.with_name(f"{times} times")).mkdir()
    for number, shard in enumerate(times * sorted(folder.glob("*.npz"))):
        (larger / f"shard{number}.npz").hardlink_to(shard)
    return larger


def fit_as_client(address: str, folder: Path) -> int:
    from distributed import Client

    with Client(address) as client:
        return start_fit(folder, 4, client=client).source.n_rows


def run(arguments: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster

    matrix, threads = corpus_from(arguments).train, arguments.threads
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as name,
        LocalCluster(n_workers=threads, **options) as cluster,
        Client(cluster) as client,
    ):
        tenth, whole = Path(name, "tenth"), Path(name, "whole")
        dpfm.convert(matrix[::10], tenth)
        dpfm.convert(matrix, whole)
        remote = start_fit(whole, arguments.settling, client=client)
        local = start_fit(matrix, arguments.settling, n_jobs=threads)
        seconds = np.zeros(2)
        for _ in range(arguments.timed):  # in turn, so that a change in speed affects both alike
            for at, fit in enumerate((local, remote)):
                started = time.perf_counter()
                fit.step(threads, 0)
                seconds[at] += (time.perf_counter() - started) / arguments.timed
        sent = len(pickle.dumps(remote.chains[0].statistics.tree()))
        table = Table(
            "Rows", "Tokens", "Threads, ms", "Workers, ms", "Relative speed", "MB of statistics"
        )
        times = (f"{1e3 * own:.0f}" for own in seconds)
        table.add(
            matrix.shape[0],
            matrix.sum(),
            *times,
            f"{seconds[0] / seconds[1]:.2f}",
            f"{sent / 1e6:.2f}",
        )
        del remote, local
        print()
        table = Table("Rows", "Client's peak MB")
        for folder in (tenth, whole, *(repeated(whole, times) for times in arguments.copies)):
            n_rows, peak = in_new_process(fit_as_client, cluster.scheduler_address, folder)
            table.add(n_rows, f"{peak:.0f}")
