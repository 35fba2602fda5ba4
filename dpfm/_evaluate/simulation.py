"""Drawing new rows from a fitted model."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array
from scipy.special import gammaln

from dpfm._evaluate.drawn_counts import draw_counts
from dpfm._model.draws import Draw
from dpfm._model.native import MAX_TOTAL
from dpfm._model.posterior import Posterior
from dpfm._model.structure import Structure
from dpfm._rows.matching import move_columns
from dpfm._settings.checked import resolve_seed
from dpfm._support.arrays import Array
from dpfm._support.checks import whole_number
from dpfm._support.limits import require_memory

_ATTEMPTS = 100  # to draw a row that has some factor switched on
_CANDIDATES = 64  # draws of a row's total, from which one is picked
_CHUNK_CELLS = 1 << 22


def _draw_theta(structure: Structure, draw: Draw, n_rows: int, rng: np.random.Generator) -> Array:
    """Draw layer 0's theta h from the prior, up to each row's scale."""
    parameters = draw.parameters
    top_drive = parameters.dispersions[-1] if structure.link == "gamma" else parameters.top_rates
    drive = np.tile(top_drive, (n_rows, 1))
    for layer in reversed(range(structure.depth)):
        if structure.link == "gamma":
            theta = rng.gamma(drive)
        else:
            is_on = rng.random(drive.shape) < -np.expm1(-drive)
            theta = rng.gamma(is_on * parameters.dispersions[layer])
        if layer > 0:
            loadings = draw.loadings[layer].mean()[:, : structure.widths[layer]]
            rate: Any = structure.fixed_rates[layer]
            if not rate:
                rate = rng.gamma(1, size=(n_rows, 1))
            drive = theta / rate @ loadings.T
            if parameters.backgrounds:
                drive += parameters.backgrounds[layer - 1]
    return theta


def _draw_used_theta(
    structure: Structure, draw: Draw, n_rows: int, rng: np.random.Generator
) -> Array:
    """Draw layer 0's theta h from the prior, for rows that have some factor switched on."""
    theta = np.zeros((n_rows, structure.widths[0]))
    for _ in range(_ATTEMPTS):
        is_blank = ~theta.any(axis=1)
        if is_blank.any():
            theta[is_blank] = _draw_theta(structure, draw, int(is_blank.sum()), rng)
    theta[~theta.any(axis=1)] = draw.mean_shares(0)
    return theta


def _draw_totals(
    structure: Structure, draw: Draw, theta: Array, n_totals: int, rng: np.random.Generator
) -> Array:
    """For each row, draw ``n_totals`` values of its total T = sum(theta) / c."""
    rates = rng.exponential(1 / draw.parameters.rate_prior, (len(theta), n_totals))
    if structure.fixed_rates[0]:
        rates[:] = structure.fixed_rates[0]
    return (theta.sum(axis=1, keepdims=True) / rates).clip(1e-9, 1e12)


def _pick_totals(lengths: Array, totals: Array, draw: Draw, rng: np.random.Generator) -> Array:
    """Pick one of each row's totals T by how well it explains the row's length L.

    With p integrated out, that is Gamma(L + T) Gamma(a + T) / Gamma(T) / Gamma(1 + L + a + T),
    where a is the concentration.
    """
    concentration = draw.parameters.concentration
    with_length = lengths[:, None] + totals
    log_likelihoods = (
        gammaln(with_length)
        - gammaln(1 + concentration + with_length)
        + gammaln(concentration + totals)
        - gammaln(totals)
    )
    picked = (log_likelihoods + rng.gumbel(size=totals.shape)).argmax(axis=1, keepdims=True)
    return np.take_along_axis(totals, picked, 1)


def _draw_counts_by_kind(
    structure: Structure,
    draw: Draw,
    theta: Array,
    topics: Array,
    lengths: Array,
    rng: np.random.Generator,
) -> csr_array:
    """Draw rows of these lengths from a model whose columns have kinds.

    The model takes a row's length in each kind as given, so kinds get their usual shares.
    """
    totals = _draw_totals(structure, draw, theta, 1, rng)[:, 0]
    kind_lengths = rng.multinomial(lengths, [block.share for block in structure.kinds])
    by_kind = []
    for block, own_lengths in zip(structure.kinds, kind_lengths.T, strict=True):
        own_totals = totals if block.has_repeats else None
        by_kind.append(draw_counts(theta, topics[:, block.inputs], own_totals, own_lengths, rng))
    places = np.concatenate([block.inputs for block in structure.kinds])
    return move_columns(sparse.hstack(by_kind, format="csr"), places, structure.n_features)


def _draw_counts(
    structure: Structure, draw: Draw, topics: Array, lengths: Array, rng: np.random.Generator
) -> csr_array:
    """Draw rows of these lengths from one stored draw, which has these ``topics``."""
    theta = _draw_used_theta(structure, draw, len(lengths), rng)
    if structure.kinds:
        return _draw_counts_by_kind(structure, draw, theta, topics, lengths, rng)
    totals = None
    if structure.has_repeats:
        candidates = _draw_totals(structure, draw, theta, _CANDIDATES, rng)
        totals = _pick_totals(lengths, candidates, draw, rng)[:, 0]
    return draw_counts(theta, topics, totals, lengths, rng)


def sample(posterior: Posterior, n_rows: int, lengths: Any, random_state: Any) -> csr_array:
    """Draw new rows. Without ``lengths``, theirs are drawn like those of the fitted rows."""
    n_rows = whole_number("n_samples", n_rows, 1)
    quantiles = posterior.row_lengths
    entries_per_row = min(quantiles.mean(), posterior.columns.size)
    require_memory(n_rows * (32 + 24 * entries_per_row), "That sample", "Draw fewer rows.")
    rng = np.random.default_rng(resolve_seed(random_state))
    if lengths is None:
        ranks = rng.uniform(-0.5, len(quantiles) - 0.5, n_rows)
        lengths = np.interp(ranks, np.arange(len(quantiles)), quantiles).round().astype(np.int64)
    elif np.shape(lengths) in ((), (n_rows,)):
        lengths = [whole_number("lengths", length, 0, MAX_TOTAL) for length in np.ravel(lengths)]
    else:
        raise ValueError(f"lengths must be one number, or one for each of {n_rows} rows.")
    return _draw_rows(posterior, np.resize(lengths, n_rows), rng)


def _draw_rows(posterior: Posterior, lengths: Array, rng: np.random.Generator) -> csr_array:
    """Draw rows of these lengths, each from a stored draw picked at random."""
    structure = posterior.structure
    draws = [draw for chain in posterior.chains for draw in chain]
    picked = rng.integers(len(draws), size=len(lengths))
    most_entries = min(structure.n_features, int(lengths.max()))
    chunk_rows = max(1, _CHUNK_CELLS // max(_CANDIDATES, most_entries, *structure.widths))
    chunks = []
    for index in np.unique(picked):
        draw = draws[index]
        topics = draw.loadings[0].mean()[:, : structure.widths[0]].T
        draw_lengths = lengths[picked == index]
        for start in range(0, len(draw_lengths), chunk_rows):
            chunk_lengths = draw_lengths[start : start + chunk_rows]
            chunks.append(_draw_counts(structure, draw, topics, chunk_lengths, rng))
    # The rows were drawn in the order of their stored draws, and go back to that of the lengths.
    order = np.argsort(picked, kind="stable")
    return sparse.vstack(chunks, format="csr")[np.argsort(order)]
