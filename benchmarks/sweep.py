"""Time per sweep beside the Gibbs peers, and where dpfm's goes."""

import argparse
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import count, islice, product
from unittest import mock

import numpy as np
from scipy.sparse import csr_array, vstack

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import new_tomotopy, topica_sweep, train_tomotopy
from benchmarks.reporting import Table, layers_name, widths
from dpfm import _core
from dpfm._model import native as _native

PEERS = ["tomotopy", "topica-sparse", "topica-warp"]
TURN = 5  # timed sweeps

# The calls that run on all threads. The rest of a sweep is serial.
PHASES = {
    "rows": (_core.Rows, "collect_statistics"),
    "Psi": (_native, "draw_loadings"),
    "layout": (_core, "Globals"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--layers", type=widths, nargs="+", default=[(128, 64), (1024, 512)])
    parser.add_argument("--link", default="bernoulli")
    parser.add_argument("--likelihoods", nargs="+", default=["poisson"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--settling", type=int, default=100, help="sweeps before the timed ones")
    parser.add_argument("--timed", type=int, default=50)
    parser.add_argument(
        "--long-row", action="store_true", help="end with a row of 16 tokens in every column"
    )


def settled(
    matrix: csr_array, layers: tuple[int, ...], likelihood: str, arguments: argparse.Namespace
):
    """The fit's run, at the end of its burn-in."""
    last = arguments.settling
    settings = {"link": arguments.link, "likelihood": likelihood, "n_jobs": arguments.threads}
    model = dpfm.DPFM(layers, max_iter=last + 1, burn_in=last, **settings)
    return model.fit(matrix, callback=lambda _, line: line["iteration"] == last)._fitted.run


def dpfm_sweeps(matrix: csr_array, arguments: argparse.Namespace) -> dict[tuple, Counter]:
    """Seconds per sweep, in all and by phase, for each model on one thread and on several.

    They take short turns, so that a change in the machine's speed affects all alike. A turn's
    first sweep only fills the caches.
    """
    totals, phases = defaultdict(Counter), Counter()

    def timed(name, function):
        def wrapper(*given):
            started = time.perf_counter()
            result = function(*given)
            phases[name] += time.perf_counter() - started
            return result

        return wrapper

    models = product(arguments.layers, arguments.likelihoods)
    methods = {model: settled(matrix, *model, arguments) for model in models}
    numbers, n_turns = count(arguments.settling + 1), -(-arguments.timed // TURN)
    with ExitStack() as patches:
        for name, (owner, attribute) in PHASES.items():
            patches.enter_context(
                mock.patch.object(owner, attribute, timed(name, getattr(owner, attribute)))
            )
        for _, model, threads in product(range(n_turns), methods, {1, arguments.threads}):
            methods[model].advance(next(numbers), threads)
            phases.clear()
            for number in islice(numbers, TURN):
                timed("all", methods[model].advance)(number, threads)
            totals[model, threads].update({n: s / (n_turns * TURN) for n, s in phases.items()})
    return totals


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
    if arguments.long_row:
        matrix = vstack([matrix, csr_array(np.full((1, matrix.shape[1]), 16))], format="csr")
    seconds = dpfm_sweeps(matrix, arguments)
    table = Table(
        "Method", f"ms, {arguments.threads} threads", "Gain over one thread", *PHASES, "serial"
    )
    for model in product(arguments.layers, arguments.likelihoods):
        one, many = seconds[model, 1], seconds[model, arguments.threads]
        shares = [one[name] / one["all"] for name in PHASES]
        table.add(
            f"dpfm {layers_name(model[0])}, {model[1]}",
            f"{1e3 * many['all']:.1f}",
            f"{one['all'] / many['all']:.2f}",
            *(f"{share:.1%}" for share in (*shares, 1 - sum(shares))),
        )
    for peer in arguments.peers:
        table.add(
            f"{peer} {n_topics}", f"{1e3 * peer_sweep(peer, matrix, n_topics, arguments):.1f}"
        )
