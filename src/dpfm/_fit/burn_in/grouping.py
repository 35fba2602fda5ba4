"""Starting the upper layers afresh, from the way in which rows use the topics together.

Left alone, meta-topics grow from copies of each other, and each keeps a part of every common topic.
A non-negative factorisation instead gives a common topic a factor of its own, and sampling stays in
that arrangement.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import NMF
from threadpoolctl import threadpool_limits

from dpfm._data.sources import first_rows
from dpfm._fit.burn_in.signal import find_signal
from dpfm._fit.burn_in.start import FIRST_BACKGROUND
from dpfm._fit.chain import Chain
from dpfm._model import Sum, as_shares
from dpfm._native import Rows, Start, Sweep, used_columns
from dpfm._utils.native import Array, stream_key

_MOST_CELLS, _MOST_ENTRIES = 1_500_000, 400_000  # of the sample: rows by topics, and non-zeros
_SWEEPS = 2, 3, 3  # ungated, exact and recorded
_LEAST_LINK = 0.03  # of a factor's use; with all links open, meta-topics drift into twins


def regroup(chains: Sequence[Chain], sample: csr_array, threads: int) -> None:
    """Replace the chains' upper layers. The rows have to build theirs anew afterwards.

    The chains' topics stand side by side in one factorisation, which so finds the groups that they
    have in common, and gives each the same number in all of them.
    """
    structure = chains[0].structure
    sample = first_rows(sample[: _MOST_CELLS // max(128, *structure.widths)], _MOST_ENTRIES)
    counts = [_topic_counts(chain, sample[:, : structure.n_features], threads) for chain in chains]
    for layer, width in enumerate(structure.widths[1:], start=1):
        parts, above = _groups(counts, width, threads)
        for at, chain in enumerate(chains):
            _replace_layer(chain, layer, parts[at % len(parts)])
        counts = [above]


def _topic_counts(chain: Chain, sample: csr_array, threads: int) -> Array:
    """Each row's mean counts, with no layer above that could put its own pattern in."""
    structure, draw = chain.structure, chain.draw()
    width, weights = structure.widths[0], draw.parameters.start_weights[:1]
    flat = replace(structure, widths=(width,), fixed_rates=(0.0,), link="gamma")
    used, narrow = used_columns(sample)
    parameters = replace(
        draw.parameters,
        dispersions=weights,
        start_weights=weights,
        top_rates=weights[0],
        backgrounds=[],
    )
    loadings, key = [draw.loadings[0].mean(used, threads)], stream_key(chain.seed, "groups")
    sweep = Sweep(parameters, loadings, key, *_SWEEPS, Start.LIKELIEST)
    rates = Rows(flat, narrow, inputs=used).average(sweep, 0, False, threads).rates
    return (rates[:, :width] / sweep.recorded - weights[0]).clip(0) * draw.alive[0]


def _groups(counts: list[Array], width: int, threads: int) -> tuple[list[Array], Array]:
    """How much of each input goes to each factor, for each table; and the rows' counts of those."""
    whole = [csr_array(np.floor(own + 0.5)) for own in counts]
    kinds = np.zeros(counts[0].shape[1], int)
    found = [find_signal(own, kinds, width, threads).n_topics for own in whole]
    uses = np.hstack([np.sqrt(own / own.sum(axis=1, keepdims=True).clip(1e-9)) for own in counts])
    size = min(width, int(np.median(found)), len(uses))
    is_used = uses.max(axis=0) > 0
    # One thread keeps the result the same on any machine size.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        factors = NMF(size, init="nndsvda", max_iter=25, random_state=0)
        parts = np.zeros((width, len(is_used)))
        weights = factors.fit_transform(np.float32(uses[:, is_used] + 1e-12))
    parts[:size, is_used] = factors.components_
    weights = np.pad(weights, ((0, 0), (0, width - size)))
    shares = as_shares(parts.T * weights.sum(axis=0)) * (parts.max(axis=0) > 0)[:, None]
    lengths = counts[0].sum(axis=1, keepdims=True)
    above = as_shares(np.square(weights * np.linalg.norm(parts, axis=1))) * lengths
    return np.split(shares, len(counts)), above


def _replace_layer(chain: Chain, layer: int, parts: Array) -> None:
    state = chain.state
    if not chain.structure.learns_eta:  # whose step needs every cell
        parts = parts * (parts >= np.minimum(_LEAST_LINK, parts.max(axis=1, keepdims=True)))
        state.links.append(parts > 0)
    sent, counts = state.sums[layer - 1][Sum.SENT], state.counts[layer]
    counts[:] = (1 - FIRST_BACKGROUND) * parts * sent[:, None]
    own = state.sums[layer][: Sum.UNGATED_EXPOSURE]
    own[:] = np.outer(own.sum(axis=1), as_shares(counts.sum(axis=0)))
    state.alive[layer][:] = parts.any(axis=0) | (np.arange(parts.shape[1]) == 0)
