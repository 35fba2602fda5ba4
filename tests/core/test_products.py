"""The products behind the survey and the start, and the split of whole counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.sparse import csr_array

from dpfm._model.native import (
    CoreRows,
    RowStart,
    SparseMatrix,
    Statistics,
    Sweep,
    factor_table,
    push_counts,
)
from dpfm._model.structure import Parameters
from tests.core.joint import as_tables, structure_of
from tests.core.laws import Z_LIMIT

X = np.random.default_rng(0).poisson(0.8, (30, 21)) * (np.arange(30) > 0)[:, None]
TILED = np.random.default_rng(1).poisson(0.8, (400, 350))  # enough entries for 4 x 4 tiles
each_matrix = pytest.mark.parametrize("X", [X, TILED], ids=["one tile", "tiled"])
each_width = pytest.mark.parametrize("width", [1, 7, 13, 40])


def table_of(n_rows, width, seed):
    table = factor_table(n_rows, width)
    table[:, :width] = np.random.default_rng(seed).gamma(2, size=(n_rows, width))
    return table


@each_width
@each_matrix
def test_products_agree_with_numpy(instruction_set, width, X):
    by_row, by_column = (table_of(size, width, size)[:, :width] for size in X.shape)
    matrix = SparseMatrix(csr_array(X), 2)
    assert_allclose(matrix.times(by_column), X @ by_column, rtol=1e-4)
    assert_allclose(matrix.transposed_times(by_row), X.T @ by_row, rtol=1e-4)
    rates = (by_row @ by_column.T)[matrix.rows, matrix.columns]
    assert_allclose(matrix.rates(by_row, by_column), rates, rtol=1e-5)


def divided(matrix, width):
    """One pass under fixed weights, with the columns in two blocks."""
    weights = [table_of(size, width, size) for size in matrix.shape]
    out = [table_of(size, width, 0) for size in matrix.shape]
    blocks = (np.arange(matrix.shape[1]) % 3 == 0).astype(np.uint8)
    inverse_totals = 1 / (np.eye(2)[blocks].T @ weights[1][:, :width])
    log_rates = matrix.divide(weights, (0.3, 0.2), blocks, inverse_totals, out)
    return [table[:, :width] for table in weights], inverse_totals[blocks], out, log_rates


@each_width
@each_matrix
def test_a_pass_of_expected_counts_agrees_with_numpy(instruction_set, width, X):
    values = 0.7 * X  # some of which are less than one token
    (a, b), inverse_totals, out, log_rates = divided(SparseMatrix(csr_array(values), 2), width)
    first = a[:, None] * b * inverse_totals
    first *= (np.minimum(values, 1) / first.sum(axis=2))[..., None]
    second = np.maximum(a[:, None] - first, 0.3) * np.maximum(b - first, 0.2) * inverse_totals
    rates = second.sum(axis=2)
    parts = second * (values / rates)[..., None]
    assert_allclose(out[0][:, :width], parts.sum(axis=1), rtol=1e-4)
    assert_allclose(out[1][:, :width], parts.sum(axis=0), rtol=1e-4)
    assert log_rates == pytest.approx((values * np.log(rates)).sum(), rel=1e-4)
    assert not out[0][:, width:].any() and not out[1][:, width:].any()


def test_a_pass_has_the_same_bits_on_any_threads():
    one, three = (divided(SparseMatrix(csr_array(TILED), threads), 13) for threads in (1, 3))
    assert_equal(one[2:], three[2:])


@each_width
def test_momentum_agrees_with_numpy(instruction_set, width):
    counts, before, weights = (table_of(30, width, seed) for seed in range(3))
    shifts = np.linspace(-2, 1, 30, dtype=np.float32)
    now = np.maximum(counts[:, :width] + shifts[:, None], 0.1)
    pushed = now * (now / before[:, :width]).clip(0.5, 2) ** 0.9
    push_counts(counts, shifts, 0.1, 0.9, width, before, weights, 2)
    assert_allclose(before[:, :width], now, rtol=1e-6)
    assert_allclose(weights[:, :width], pushed, rtol=1e-5)
    assert not weights[:, width:].any()


def test_tables_of_the_wrong_shape_are_refused():
    matrix = SparseMatrix(csr_array(X), 1)
    with pytest.raises(ValueError, match="wrong shape"):
        matrix.times(table_of(20, 3, 0))
    with pytest.raises(ValueError, match="wrong shape"):
        matrix.rates(table_of(30, 3, 0), table_of(21, 17, 0))
    tables = table_of(30, 3, 0), table_of(21, 3, 0)
    with pytest.raises(ValueError, match="wrong shape"):
        matrix.divide(tables, (1, 1), np.zeros(21, np.uint8), np.ones((1, 3)), tables[::-1])


@pytest.mark.parametrize("width", [5, 13, 40])
@pytest.mark.parametrize("count", [1, 3, 70, 512, 513, 5000])
def test_a_count_is_split_in_proportion(instruction_set, width, count):
    """The prior is so heavy that every row's theta is the same."""
    structure = structure_of(2, (width,), (0.1,), (1.0,), "gamma", "blocked")
    psi, shapes = (
        np.random.default_rng(0).dirichlet([3, 3], width).T,
        1e14 * np.linspace(1, 4, width),
    )
    rows, statistics = (
        CoreRows(structure, csr_array(np.tile([count, 0], (3000, 1)))),
        Statistics(structure),
    )
    rows.collect(
        Sweep(Parameters([shapes], [shapes], shapes), as_tables([psi]), 0, 1), statistics, 2
    )
    counts, expected = statistics.counts[0][0], 3000 * count * psi[0] * shapes / (psi[0] @ shapes)
    assert counts.sum() == 3000 * count
    assert (abs(counts - expected) / np.sqrt(expected)).max() < Z_LIMIT
    assert statistics.mean_log_likelihood() == pytest.approx(
        counts @ np.log(psi[0]) / counts.sum(), abs=1e-3
    )


@pytest.mark.parametrize("kernel", ["collapsed", "blocked"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 0, 1e30])
@pytest.mark.parametrize("start", [RowStart.LIKELIEST, RowStart.DRAWN])
def test_a_climb_under_nonsense_loadings_loses_no_token(instruction_set, kernel, value, start):
    structure, ones = structure_of(3, (4,), (0.1,), (0.0,), kernel=kernel), np.ones(4)
    rows, statistics = (
        CoreRows(structure, csr_array([[1, 0, 0], [0, 0, 0], [9, 0, 500]])),
        Statistics(structure),
    )
    tables = as_tables([np.full((3, 4), value)])
    rows.collect(Sweep(Parameters([ones], [ones], ones), tables, 0, 1, start=start), statistics, 1)
    assert statistics.counts[0].sum() == 510


def test_retired_topics_are_left_out_unless_a_token_has_one():
    structure, ones = structure_of(21, (40,), (0.1,), (0.0,)), np.ones(40)
    few, tables = ones * (np.arange(40) < 3), as_tables([np.full((21, 40), 1 / 21)])
    rows, statistics = CoreRows(structure, csr_array(X)), Statistics(structure)
    sibling, narrow = rows.sibling(), Sweep(Parameters([few], [few], few), tables, 0)
    rows.collect(Sweep(Parameters([ones], [ones], ones), tables, 0, 1), statistics, 1)
    with pytest.raises(ValueError, match="retired"):
        rows.collect(narrow, statistics, 1)
    sibling.collect(narrow._replace(ungated=1), statistics, 1)
    assert_array_equal(statistics.counts[0][:, :3].sum(axis=1), X.sum(axis=0))
