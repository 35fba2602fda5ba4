"""Training rows' evidence under topics that have not seen them, without fitting those again."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from dpfm._evidence import evidence_centres, log_factors
from dpfm._native import Rows, Sweep, factor_table
from dpfm._posterior import Layer, Posterior
from dpfm._utils.native import Array, stream_key

_SWEEPS = 2, 4, 3  # ungated, exact and recorded
_BATCH_ROWS = 4096


def _rates(
    posterior: Posterior, chain: int, topics: Layer, joined: csr_array, threads: int
) -> Array:
    """Theta of rows with their labels, which is about what it was during the fit."""
    structure, last = posterior.structure, posterior.chains[chain][-1]
    width, n_columns = topics.components.shape
    table = factor_table(structure.shapes[0][0], width)
    table[:n_columns, :width], table[n_columns:] = topics.components.T, last.loadings[-1].mean()
    loadings = [table, *(own.mean() for own in last.loadings[1 : structure.depth])]
    sweep = Sweep(last.parameters, loadings, stream_key(posterior.seed, "left out"), *_SWEEPS)
    parts = []
    for start in range(0, joined.shape[0], _BATCH_ROWS):
        batch = joined[start : start + _BATCH_ROWS]
        rows = Rows(structure, batch, start + np.arange(batch.shape[0]))
        parts.append(rows.average(sweep, 0, True, threads).rates[:, :width] / sweep.recorded)
    return np.vstack(parts)


def left_out_evidence(
    posterior: Posterior,
    chain: int,
    joined: csr_array,
    removed: csr_array,
    weights: Sequence[csr_array],
    threads: int,
) -> Array:
    """Rows by topics for each of ``weights``, from a Psi without each row's expected counts.

    ``joined`` has the rows' counts and then their labels' tokens. ``removed`` has the counts of
    each row with its copies, and ``weights`` some versions of its t, all in the same cells.
    """
    topics, draws = posterior.summarise(chain)[0], posterior.chains[chain]
    first, *others = (draw.loadings[0].counts() for draw in draws)
    counts = sum(others, first).toarray() / np.float32(len(draws))
    prior, prevalence = np.float32(topics.eta), topics.prevalence.astype(np.float32)
    # What one count adds to each cell of Psi.
    units = np.ascontiguousarray(topics.components.T / (counts + prior), np.float32)
    blocks, numbers = posterior.structure.blocks, posterior.structure.block_numbers()
    token_sizes = np.array([float(block.weight) for block in blocks])[numbers]
    repeats = np.array([block.has_repeats for block in blocks])[numbers]
    rates = _rates(posterior, chain, topics, joined, threads)
    versions = np.array([own.data for own in weights], np.float32)
    evidence = np.zeros((len(weights), *rates.shape))
    for row, (start, stop) in enumerate(pairwise(removed.indptr)):
        columns = removed.indices[start:stop]
        held, unit = counts[columns], units[columns]
        tokens = removed.data[start:stop] * token_sizes[columns]
        own = (held + prior) * unit * rates[row]
        total = own.sum(axis=1, dtype=float) + 1e-30
        if (has_repeats := repeats[columns]).any():  # then only tables reach the topics
            tables = total * (digamma(total + tokens) - digamma(total))
            tokens = np.where(has_repeats, tables, tokens)
        own *= (tokens / total).astype(np.float32)[:, None]
        left = np.maximum(held - own, 0)
        # However the tokens were split, a column loses them all: one of a single row keeps nothing.
        scale = (held.sum(axis=1) - tokens).clip(0) / (left.sum(axis=1) + 1e-9)
        left *= scale.astype(np.float32)[:, None]
        psi = (left + prior) * unit
        evidence[:, row] = versions[:, start:stop] @ log_factors(psi, prevalence)
    totals = np.array([own.sum(axis=1) for own in weights])
    evidence -= totals[:, :, None] * evidence_centres(topics.components.T, prevalence)
    return evidence * topics.active
