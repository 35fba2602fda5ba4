"""Perplexity and coherence of both links, beside tomotopy's LDA."""

import argparse
import json

import numpy as np

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import tomotopy_states
from benchmarks.reporting import Table
from benchmarks.scoring import lda_predictor, perplexity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--links", nargs="*", default=["bernoulli", "gamma"])
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")
    parser.add_argument("--lda-eta", type=float, nargs="*", default=[0.05])
    parser.add_argument("--lda-sweeps", type=int, default=1000)


def run(arguments: argparse.Namespace) -> None:
    corpus, threads = corpus_from(arguments), arguments.threads
    table = Table("Corpus", "Method", "Perplexity", "NPMI")

    def report(name: str, predictor, topics: np.ndarray) -> None:
        coherence = dpfm.quality.coherence(topics, corpus.train).mean()
        table.add(corpus.name, name, f"{perplexity(predictor, corpus):.1f}", f"{coherence:.3f}")

    for link in arguments.links:
        model = dpfm.DPFM(link=link, n_jobs=threads, **arguments.settings).fit(corpus.train)
        topics = model.components_[model.layers_[0].active]
        report(f"dpfm, {link} link", model._predictor("predict_sweeps"), topics)
    for eta in arguments.lda_eta:
        states = tomotopy_states(corpus.train, 128, [arguments.lda_sweeps], threads, eta)[0][1]
        counts = sum(state.loadings[0].counts() for state in states).toarray().T
        sizes = counts.sum(axis=1)
        report(
            f"tomotopy, eta={eta}",
            lda_predictor(states, threads),
            counts[sizes > 0.1 * sizes.mean()],
        )
