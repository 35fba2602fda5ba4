"""What the longest suppliers give to each topic. No others can give most of one."""

from dataclasses import replace

import numpy as np

from dpfm._fit.swept_rows import SweptRows
from dpfm._model.draws import Draw
from dpfm._model.native import RowStart, Sweep
from dpfm._model.structure import Structure, as_shares
from dpfm._rows.rows import Rows
from dpfm._support.arrays import Array

_FEWEST_TOKENS = 3
_SETTLING, _RECORDED = 1, 2  # sweeps


def is_at_risk(topic_sizes: Array, structure: Structure) -> Array:
    """Whether each topic stores enough of the rows' counts to show anything of one."""
    is_large_enough = topic_sizes >= _FEWEST_TOKENS
    is_large_enough[: structure.n_frozen] = False
    return is_large_enough


def longer_than(
    rows: Rows, suppliers: Array, length: float, structure: Structure
) -> tuple[Rows, Array]:
    """The rows of the suppliers that have over so many tokens, and those suppliers, from 0."""
    is_long = np.bincount(suppliers, rows.matrix @ structure.input_weights())[suppliers] > length
    return rows[is_long], np.unique(suppliers[is_long], return_inverse=True)[1]


def topic_counts(rows: Rows, draw: Draw, structure: Structure, threads: int) -> Array:
    """Rows by topics: the counts that each row gives to each, as the draw's own were counted."""
    if rows.multipliers is None:
        rows = replace(rows, batches=None)
    swept = SweptRows(structure, rows, threads)
    loadings, scaling = swept.globals_of(draw)
    sweep = Sweep(
        draw.parameters,
        loadings,
        key=0,
        ungated=1,
        exact=_SETTLING + _RECORDED,
        recorded=_RECORDED,
        start=RowStart.LIKELIEST,
        scaling=scaling,
    )
    sums = swept.core.average(sweep, 0, False, threads)
    return as_shares(sums.rates[:, : structure.widths[0]]) * sums.totals / _RECORDED
