"""Training rows' evidence under topics that have not seen them, without fitting those again."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.special import digamma

from dpfm._decision.evidence import evidence_centres, log_factors
from dpfm._model.draws import Draw
from dpfm._model.native import CoreRows, Sweep, factor_table
from dpfm._model.posterior import Posterior
from dpfm._support.arrays import Array, stream_key

_CHUNK_ROWS = 4096


def _rates(
    posterior: Posterior, chain: int, topics: Array, with_labels: csr_array, threads: int
) -> Array:
    """Theta of rows with their labels, which is about what it was during the fit."""
    structure, last = posterior.structure, posterior.chains[chain][-1]
    n_columns, width = topics.shape
    table = factor_table(structure.n_inputs, width)
    table[:n_columns, :width] = topics
    table[n_columns:] = last.loadings[-1].mean()
    loadings = [table, *(upper.mean() for upper in last.loadings[1 : structure.depth])]
    key = stream_key(posterior.seed, "left out")
    sweep = Sweep(last.parameters, loadings, key, ungated=2, exact=4, recorded=3)
    rates = []
    for begin in range(0, with_labels.shape[0], _CHUNK_ROWS):
        chunk = with_labels[begin : begin + _CHUNK_ROWS]
        rows = CoreRows(structure, chunk, keys=begin + np.arange(chunk.shape[0]))
        rates.append(rows.average(sweep, 0, True, threads).rates[:, :width] / sweep.recorded)
    return np.vstack(rates)


def _mean_counts(draws: Sequence[Draw]) -> Array:
    """The draws' mean counts in layer 0, as all inputs but the labels by topics."""
    first, *others = (
        sparse.vstack([stored.counts() for stored in draw.topic_loadings[:-1]]) for draw in draws
    )
    return sum(others, first).toarray() / np.float32(len(draws))


def left_out_evidence(
    posterior: Posterior,
    chain: int,
    with_labels: csr_array,
    removed: csr_array,
    weights: Sequence[csr_array],
    threads: int,
) -> Array:
    """Rows by topics for each of ``weights``, from a Psi without each row's expected counts.

    ``with_labels`` has the rows' counts and then their labels' tokens. ``removed`` has the counts
    of each row with its copies, and ``weights`` some versions of its tf-idf, all in the same cells.
    """
    layer, topics = posterior.summarise(chain)[0], posterior.content_topics(chain)
    counts = _mean_counts(posterior.chains[chain])
    prior, prevalence = np.float32(layer.eta), layer.prevalence.astype(np.float32)
    psi_of_one_count = np.ascontiguousarray(topics / (counts + prior), np.float32)
    blocks, block_numbers = posterior.structure.blocks, posterior.structure.block_numbers()
    token_weights = posterior.structure.input_weights().astype(float)
    has_repeats = np.array([block.has_repeats for block in blocks])[block_numbers]
    rates = _rates(posterior, chain, topics, with_labels, threads)
    versions = np.array([version.data for version in weights], np.float32)
    evidence = np.zeros((len(weights), *rates.shape))
    for row, (begin, end) in enumerate(pairwise(removed.indptr)):
        columns = removed.indices[begin:end]
        held, unit = counts[columns], psi_of_one_count[columns]
        tokens = removed.data[begin:end] * token_weights[columns]
        by_topic = (held + prior) * unit * rates[row]
        total = by_topic.sum(axis=1, dtype=float) + 1e-30
        if has_repeats[columns].any():  # then only tables reach the topics
            tables = total * (digamma(total + tokens) - digamma(total))
            tokens = np.where(has_repeats[columns], tables, tokens)
        by_topic *= (tokens / total).astype(np.float32)[:, None]
        left = np.maximum(held - by_topic, 0)
        # However the tokens were split, a column loses them all: one of a single row keeps nothing.
        scale = (held.sum(axis=1) - tokens).clip(0) / (left.sum(axis=1) + 1e-9)
        left *= scale.astype(np.float32)[:, None]
        psi = (left + prior) * unit
        evidence[:, row] = versions[:, begin:end] @ log_factors(psi, prevalence)
    totals = np.array([version.sum(axis=1) for version in weights])
    evidence -= totals[:, :, None] * evidence_centres(topics, prevalence)
    return evidence * layer.active
