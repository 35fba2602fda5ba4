"""Drawing new rows from a fitted model."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.special import gammaln, softmax

from dpfm._draws import Draw
from dpfm._model import Structure, as_shares
from dpfm._native import MAX_TOTAL
from dpfm._posterior import Posterior
from dpfm._settings.checked import resolve_seed
from dpfm._utils.checks import whole_number
from dpfm._utils.limits import require_memory
from dpfm._utils.native import Array

_ATTEMPTS = 100
_CANDIDATES = 64
_BATCH_CELLS = 1 << 22


def _draw_theta(structure: Structure, draw: Draw, n_rows: int, rng: np.random.Generator) -> Array:
    """Layer 0's theta h from the prior, up to each row's scale."""
    top = (
        draw.parameters.dispersions[-1] if structure.link == "gamma" else draw.parameters.top_rates
    )
    drive = np.tile(top, (n_rows, 1))
    for level in reversed(range(structure.depth)):
        if structure.link == "gamma":
            theta = rng.gamma(drive)
        else:
            is_on = rng.random(drive.shape) < -np.expm1(-drive)
            theta = rng.gamma(is_on * draw.parameters.dispersions[level])
        if level:
            loadings = draw.loadings[level].mean()[:, : structure.widths[level]]
            rate = structure.fixed_rates[level] or rng.gamma(1, size=(n_rows, 1))
            drive = theta / rate @ loadings.T
            if draw.parameters.backgrounds:
                drive += draw.parameters.backgrounds[level - 1]
    return theta


def _draw_used_theta(
    structure: Structure, draw: Draw, n_rows: int, rng: np.random.Generator
) -> Array:
    """That of rows that have some factor switched on."""
    theta = np.zeros((n_rows, structure.widths[0]))
    for _ in range(_ATTEMPTS):
        if (blank := ~theta.any(axis=1)).any():
            theta[blank] = _draw_theta(structure, draw, int(blank.sum()), rng)
    theta[~theta.any(axis=1)] = draw.mean_shares(0)
    return theta


def _draw_totals(
    structure: Structure, draw: Draw, theta: Array, size: int, rng: np.random.Generator
) -> Array:
    """For each row, ``size`` draws of T = sum(theta) / c."""
    rates = rng.exponential(1 / draw.parameters.rate_prior, (len(theta), size))
    rates[:] = structure.fixed_rates[0] or rates
    return (theta.sum(axis=1, keepdims=True) / rates).clip(1e-9, 1e12)


def _totals_given(lengths: Array, totals: Array, draw: Draw, rng: np.random.Generator) -> Array:
    """Pick one of each row's T by how well it explains the row's length L.

    With p integrated out, that is Gamma(L + T) Gamma(a + T) / Gamma(T) / Gamma(1 + L + a + T).
    """
    grown, prior = lengths[:, None] + totals, draw.parameters.concentration
    logs = gammaln(grown) - gammaln(1 + prior + grown) + gammaln(prior + totals) - gammaln(totals)
    picked = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1, keepdims=True)
    return np.take_along_axis(totals, picked, 1)


def _draw_dirichlet(shapes: Array, rng: np.random.Generator) -> Array:
    """In logarithms, since a gamma of a small shape underflows."""
    logs = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
    return softmax(logs, axis=1)


def _by_kind(
    structure: Structure,
    draw: Draw,
    theta: Array,
    topics: Array,
    lengths: Array,
    rng: np.random.Generator,
) -> Array:
    """The model takes a row's total in each kind as given, so kinds get their usual shares."""
    sizes = _draw_totals(structure, draw, theta, 1, rng)
    counts = np.zeros((len(theta), structure.n_features), np.int64)
    totals = rng.multinomial(lengths, [block.share for block in structure.kinds])
    for kind, block in enumerate(structure.kinds):
        chances = as_shares(theta @ topics[:, block.inputs])
        if block.has_repeats:
            chances = _draw_dirichlet(chances * sizes, rng)
        counts[:, block.inputs] = rng.multinomial(totals[:, kind], chances)
    return counts


def sample(posterior: Posterior, n_rows: int, lengths: Any, random_state: Any) -> csr_array:
    n_rows, quantiles = whole_number("n_samples", n_rows, 1), posterior.row_lengths
    typical = min(quantiles.mean(), posterior.columns.size)
    require_memory(n_rows * (32 + 24 * typical), "That sample", "Draw fewer rows.")
    rng = np.random.default_rng(resolve_seed(random_state))
    if lengths is None:
        places = rng.uniform(-0.5, len(quantiles) - 0.5, n_rows)
        lengths = np.interp(places, np.arange(len(quantiles)), quantiles).round().astype(np.int64)
    elif np.shape(lengths) in ((), (n_rows,)):
        lengths = [whole_number("lengths", n, 0, MAX_TOTAL) for n in np.ravel(lengths)]
    else:
        raise ValueError(f"lengths must be one number, or one for each of {n_rows} rows.")
    return _draw_rows(posterior, np.resize(lengths, n_rows), rng)


def _draw_rows(posterior: Posterior, lengths: Array, rng: np.random.Generator) -> csr_array:
    """Rows of the given lengths, each from a stored draw picked at random."""
    structure = posterior.structure
    draws = [draw for chain in posterior.chains for draw in chain]
    picked = rng.integers(len(draws), size=len(lengths))
    order = np.argsort(picked, kind="stable")
    batch_size = max(1, _BATCH_CELLS // max(_CANDIDATES, structure.n_features, *structure.widths))
    parts = []
    for index in np.unique(picked):
        topics = draws[index].loadings[0].mean()[:, : structure.widths[0]].T
        own = lengths[picked == index]
        for batch in np.split(own, range(batch_size, len(own), batch_size)):
            theta = _draw_used_theta(structure, draws[index], len(batch), rng)
            if structure.kinds:
                parts.append(
                    csr_array(_by_kind(structure, draws[index], theta, topics, batch, rng))
                )
                continue
            rates = as_shares(theta) @ topics
            if structure.has_repeats:
                totals = _draw_totals(structure, draws[index], theta, _CANDIDATES, rng)
                rates = _draw_dirichlet(
                    rates * _totals_given(batch, totals, draws[index], rng), rng
                )
            parts.append(csr_array(rng.multinomial(batch, as_shares(rates))))
    return sparse.vstack(parts, format="csr")[np.argsort(order)]
