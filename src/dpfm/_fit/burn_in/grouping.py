"""Starting the upper layers afresh, from the way in which rows use the topics together.

Left alone, meta-topics grow from copies of each other, and each keeps a part of every common topic.
A non-negative factorisation instead gives a common topic a factor of its own, and sampling stays in
that arrangement.
"""

import warnings
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import NMF
from threadpoolctl import threadpool_limits

from dpfm._draws import Draw
from dpfm._model import Structure, as_shares, is_active
from dpfm._native import Rows, Sweep, used_columns
from dpfm._utils.native import Array

_START_SWEEPS, _SWEEPS = 8, 6
_MARGIN, _STRONG = 1.05, 3  # multiples of chance


def topic_counts(
    structure: Structure, draw: Draw, sample: csr_array, key: int, threads: int
) -> Array:
    """Each row's mean counts, with no layer above that could put its own pattern in."""
    width, weights = structure.widths[0], draw.parameters.start_weights[:1]
    flat = replace(structure, widths=(width,), fixed_rates=(0.0,), link="gamma")
    used, narrow = used_columns(sample[np.diff(sample.indptr) > 0])
    parameters = replace(
        draw.parameters,
        dispersions=weights,
        start_weights=weights,
        top_rates=weights[0],
        backgrounds=[],
    )
    sweep = Sweep(
        parameters, [draw.loadings[0].mean(used, threads)], key, _START_SWEEPS, _SWEEPS, _SWEEPS
    )
    rates = Rows(flat, narrow, inputs=used).average(sweep, 0, False, threads).rates
    return (rates[:, :width] / _SWEEPS - weights[0]).clip(0) * is_active(draw.row_means[0])


def n_groups(uses: Array) -> int:
    """From the number of eigenvalues of the columns' correlations that stand out from chance.

    For K independent shares and N rows, they end at (1 + sqrt(K / N))^2 K / (K - 1) (Marchenko and
    Pastur 1967). Many weak ones mean further groups that are too small to show, and whose topics
    would else end up in one large remainder. Those may add up to one group for every ten columns.
    """
    varying = uses[:, uses.std(axis=0) > 1e-9]
    n_rows, size = varying.shape
    if size < 2:
        return 1
    edge = (1 + np.sqrt(size / n_rows)) ** 2 * size / (size - 1)
    strengths = np.linalg.eigvalsh(np.corrcoef(varying.T)) / edge
    strengths = strengths[strengths > _MARGIN]
    hidden = min(int((strengths < _STRONG).sum()) ** 2 // 6, size // 10)
    return len(strengths) + 2 + hidden if len(strengths) else 1


def groups(counts: Array, widths: tuple[int, ...]) -> list[Array]:
    """For each upper layer, how much of each input goes to each factor; some factors get none."""
    layers = []
    # One thread keeps the result the same on any machine size.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for width in widths[1:]:
            uses = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9))
            size = min(width, n_groups(uses), len(uses))
            factors = NMF(size, init="nndsvda", max_iter=50, random_state=0)
            weights, parts = factors.fit_transform(np.float32(uses + 1e-12)), factors.components_
            padding = (0, 0), (0, width - size)
            layers.append(np.pad(as_shares(parts.T * weights.sum(axis=0)), padding))
            counts = np.pad(np.square(weights * np.linalg.norm(parts, axis=1)), padding)
    return layers
