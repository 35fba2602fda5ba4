"""Rows a second of transform beside tomotopy's infer, and how well each one's shares predict."""

import argparse
import time

import numpy as np

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.gibbs_peers import documents, in_column_order, new_tomotopy, train_tomotopy
from benchmarks.reporting import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--sweeps", type=int, default=300, help="of training")


def run(arguments: argparse.Namespace) -> None:
    corpus, threads = corpus_from(arguments), arguments.threads
    seen = corpus.train.sum(axis=0) > 0
    usable = corpus.observed @ seen > 0  # tomotopy cannot take a row without a known word
    observed, scored = corpus.observed[usable], corpus.scored[usable].tocoo()
    table = Table("Method", "Rows a second", "ms for one row", "Perplexity of shares x topics")

    def report(name: str, infer, rows, topics: np.ndarray) -> None:
        def seconds(part) -> tuple[float, np.ndarray]:
            started = time.perf_counter()
            result = infer(part)
            return time.perf_counter() - started, result

        whole, shares = seconds(rows)
        alone = np.median([seconds(rows[at : at + 1])[0] for at in range(50)])
        chances = np.einsum("nk,kn->n", shares[scored.row], topics[:, scored.col])
        score = np.exp(-np.average(np.log(chances), weights=scored.data))
        table.add(name, f"{len(shares) / whole:,.0f}", f"{1e3 * alone:.1f}", f"{score:.1f}")

    model = dpfm.DPFM(max_iter=arguments.sweeps, n_jobs=threads).fit(corpus.train)
    report("dpfm 128-64", model.transform, observed, model.components_)

    lda = new_tomotopy(corpus.train, 128)
    train_tomotopy(lda, arguments.sweeps, threads)
    counts = np.array([lda.get_topic_word_dist(k, normalize=False) for k in range(128)]) - lda.eta
    topics = in_column_order(counts, list(lda.used_vocabs), len(seen)) + lda.eta
    rows = [lda.make_doc(words) for words in documents(observed)]
    report(
        "tomotopy 128",
        lambda part: np.array(lda.infer(part, workers=threads)[0]),
        rows,
        topics / topics.sum(axis=1, keepdims=True),
    )
