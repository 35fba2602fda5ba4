"""Time per sweep beside the Gibbs peers, and where dpfm's goes."""

import argparse
import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

from scipy.sparse import csr_array

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import new_tomotopy, topica_sweep, train_tomotopy
from benchmarks.reporting import Table, layers_name, widths
from dpfm import _core, _model

PEERS = ["tomotopy", "topica-sparse", "topica-warp"]

# The calls that run on all threads. The rest of a sweep is serial.
PHASES = {
    "rows": (_model.Statistics, "collect"),
    "Psi": (_core, "draw_loadings"),
    "layout": (_core, "Globals"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--layers", type=widths, nargs="+", default=[(128, 64), (1024, 512)])
    parser.add_argument("--link", default="bernoulli")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--settling", type=int, default=100, help="sweeps before the timed ones")
    parser.add_argument("--timed", type=int, default=50)


def dpfm_sweeps(matrix: csr_array, layers: tuple[int, ...], arguments: argparse.Namespace) -> list:
    """Seconds per sweep, in all and by phase, on one thread and on several.

    The two alternate sweep by sweep, so that a change in the machine's speed affects both alike.
    """
    totals, phases = [Counter(), Counter()], Counter()

    def timed(name, function):
        def wrapper(*given):
            started = time.perf_counter()
            result = function(*given)
            phases[name] += time.perf_counter() - started
            return result

        return wrapper

    settling = arguments.settling
    model = dpfm.DPFM(
        layers,
        link=arguments.link,
        max_iter=settling + 1,
        burn_in=settling,
        n_jobs=arguments.threads,
    )
    run = model.fit(matrix, callback=lambda _, line: line["iteration"] == settling)._run
    with ExitStack() as patches:
        for name, (owner, attribute) in PHASES.items():
            patches.enter_context(
                mock.patch.object(owner, attribute, timed(name, getattr(owner, attribute)))
            )
        for sweep in range(2 * arguments.timed):
            phases.clear()
            timed("all", run.method.step)(settling + 1 + sweep, (1, arguments.threads)[sweep % 2])
            totals[sweep % 2] += phases
    return [{name: seconds / arguments.timed for name, seconds in own.items()} for own in totals]


def peer_sweep(peer: str, matrix: csr_array, n_topics: int, arguments: argparse.Namespace) -> float:
    threads, settling, timed = arguments.threads, arguments.settling, arguments.timed
    if peer != "tomotopy":
        return topica_sweep(
            matrix, n_topics, threads, peer.removeprefix("topica-"), settling, timed
        )
    model = new_tomotopy(matrix, n_topics)
    train_tomotopy(model, settling, threads)
    return train_tomotopy(model, timed, threads) / timed


def run(arguments: argparse.Namespace) -> None:
    matrix, n_topics = corpus_from(arguments).train, arguments.layers[0][0]
    table = Table(
        "Method", f"ms, {arguments.threads} threads", "Gain over one thread", *PHASES, "serial"
    )
    for layers in arguments.layers:
        one, many = dpfm_sweeps(matrix, layers, arguments)
        shares = [one[name] / one["all"] for name in PHASES]
        table.add(
            f"dpfm {layers_name(layers)}",
            f"{1e3 * many['all']:.1f}",
            f"{one['all'] / many['all']:.2f}",
            *(f"{share:.1%}" for share in (*shares, 1 - sum(shares))),
        )
    for peer in arguments.peers:
        table.add(
            f"{peer} {n_topics}", f"{1e3 * peer_sweep(peer, matrix, n_topics, arguments):.1f}"
        )
