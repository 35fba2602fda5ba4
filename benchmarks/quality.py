"""Perplexity and coherence of each likelihood and link, beside tomotopy's LDA."""

import argparse
import json
from itertools import product

import numpy as np

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.fits import add_keep_argument, fitted
from benchmarks.gibbs_peers import tomotopy_states
from benchmarks.reporting import Table
from benchmarks.scoring import lda_predictor, own_predictor, perplexity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--links", nargs="*", default=["bernoulli"])
    parser.add_argument("--likelihoods", nargs="*", default=["auto", "poisson"])
    add_keep_argument(parser)
    parser.add_argument("--settings", type=json.loads, default={}, help="dpfm's, as JSON")
    parser.add_argument("--lda-eta", type=float, nargs="*", default=[0.05])
    parser.add_argument("--lda-sweeps", type=int, default=1000)


def run(arguments: argparse.Namespace) -> None:
    corpus, threads = corpus_from(arguments), arguments.threads
    table = Table("Corpus", "Method", "Perplexity", "On unseen columns", "NPMI")

    def report(name: str, predictor, topics: np.ndarray) -> None:
        coherence = dpfm.quality.coherence(topics, corpus.train).mean()
        scores = (f"{perplexity(predictor, corpus, unseen):.1f}" for unseen in (False, True))
        table.add(corpus.name, name, *scores, f"{coherence:.3f}")

    for link, likelihood in product(arguments.links, arguments.likelihoods):
        model = fitted(
            corpus.train, arguments, link=link, likelihood=likelihood, **arguments.settings
        )
        topics = model.components_[model.layers_[0].active]
        report(f"dpfm, {link} link, {model.likelihood_}", own_predictor(model), topics)
    for eta in arguments.lda_eta:
        states = tomotopy_states(corpus.train, 128, [arguments.lda_sweeps], threads, eta)[0][1]
        counts = sum(state.loadings[0].counts() for state in states).toarray().T
        sizes = counts.sum(axis=1)
        report(
            f"tomotopy, eta={eta}",
            lda_predictor([states], threads),
            counts[sizes > 0.1 * sizes.mean()],
        )
