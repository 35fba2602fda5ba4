"""SVI's perplexity against time, beside the online LDA of scikit-learn and gensim."""

import argparse
import json
import time
from itertools import product

from threadpoolctl import threadpool_limits

import dpfm
from benchmarks import variational_peers
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.reporting import Table
from benchmarks.scoring import lda_predictor, own_predictor, perplexity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--seconds", type=float, default=300, help="for each peer")
    parser.add_argument("--steps", type=int, nargs="*", default=[500, 1000, 2000])
    for peer in ("scikit-learn", "gensim"):
        parser.add_argument(
            f"--{peer}", type=json.loads, nargs="*", default=[{}], help="its settings, as JSON"
        )


def run(arguments: argparse.Namespace) -> None:
    corpus, threads = corpus_from(arguments), arguments.threads
    table = Table("Method", "Settings", "Seconds", "Perplexity", "On unseen columns")

    def report(name: str, settings: object, seconds: float, predictor) -> None:
        scores = (f"{perplexity(predictor, corpus, unseen):.1f}" for unseen in (False, True))
        table.add(name, settings, f"{seconds:.0f}", *scores)

    for peer in (variational_peers.scikit_learn, variational_peers.gensim):
        for settings in getattr(arguments, peer.__name__):
            with threadpool_limits(1, "blas"):  # both spread rows over processes
                trace = peer(corpus.train, 128, arguments.seconds, threads, **settings)
            for seconds, state in trace[-2:]:
                report(peer.__name__, settings or "", seconds, lda_predictor([[state]], threads))
    for steps, likelihood in product(arguments.steps, ("poisson", "auto")):
        model = dpfm.DPFM(inference="svi", max_iter=steps, likelihood=likelihood, n_jobs=threads)
        started = time.perf_counter()
        model.fit(corpus.train)
        seconds = time.perf_counter() - started
        settings = f"{steps} steps, {model.likelihood_}"
        report("dpfm 128-64", settings, seconds, own_predictor(model))
