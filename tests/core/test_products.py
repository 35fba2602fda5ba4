"""The products behind the survey and the start by EM, and the split of whole counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from dpfm._model import Parameters
from dpfm._native import Rows, Start, Statistics, Sweep, factor_table, sparse_matrix
from tests.core.joint import as_tables, structure_of
from tests.core.laws import Z_LIMIT

X = np.random.default_rng(0).poisson(0.8, (30, 21)) * (np.arange(30) > 0)[:, None]
each_width = pytest.mark.parametrize("width", [1, 7, 13, 40])


def table_of(n_rows, width, seed):
    table = factor_table(n_rows, width)
    table[:, :width] = np.random.default_rng(seed).gamma(2, size=(n_rows, width))
    return table


@each_width
def test_a_product_agrees_with_numpy(instruction_set, width):
    table, out = table_of(21, width, 0), table_of(30, width, 1)
    sparse_matrix(csr_array(X)).multiply(table, out, 2)
    assert_allclose(out, X @ table, rtol=1e-5)


@each_width
def test_half_a_pass_of_em_agrees_with_numpy(instruction_set, width):
    table, weights, counts = table_of(21, width, 0), table_of(30, width, 1), table_of(30, width, 2)
    rates = weights @ table.T
    expected = (weights * (X / rates @ table))[:, :width] + 0.1
    pushed = expected * (expected / counts[:, :width]).clip(0.5, 2) ** 0.9
    sparse_matrix(csr_array(X)).climb(
        table, width, 0.1, 0.9, weights, counts, logs := np.ones(30), 2
    )
    assert_allclose(counts[:, :width], expected, rtol=1e-5)
    assert_allclose(weights[:, :width], pushed, rtol=1e-5)
    assert_allclose(logs, (X * np.log(rates)).sum(axis=1), rtol=1e-5, atol=1e-5)
    assert not weights[:, width:].any()


def test_tables_of_the_wrong_shape_are_refused():
    matrix = sparse_matrix(csr_array(X))
    with pytest.raises(ValueError, match="wrong shape"):
        matrix.multiply(table_of(20, 3, 0), table_of(30, 3, 0), 1)
    with pytest.raises(ValueError, match="wrong shape"):
        matrix.climb(table_of(21, 3, 0), 17, 0, 0, *[table_of(30, 3, 0)] * 2, np.ones(30), 1)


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
        Rows(structure, csr_array(np.tile([count, 0], (3000, 1)))),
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
@pytest.mark.parametrize("start", [Start.LIKELIEST, Start.DRAWN])
def test_a_climb_under_nonsense_loadings_loses_no_token(instruction_set, kernel, value, start):
    structure, ones = structure_of(3, (4,), (0.1,), (0.0,), kernel=kernel), np.ones(4)
    rows, statistics = (
        Rows(structure, csr_array([[1, 0, 0], [0, 0, 0], [9, 0, 500]])),
        Statistics(structure),
    )
    tables = as_tables([np.full((3, 4), value)])
    rows.collect(Sweep(Parameters([ones], [ones], ones), tables, 0, 1, start=start), statistics, 1)
    assert statistics.counts[0].sum() == 510


def test_retired_topics_are_left_out_unless_a_token_has_one():
    structure, ones = structure_of(21, (40,), (0.1,), (0.0,)), np.ones(40)
    few, tables = ones * (np.arange(40) < 3), as_tables([np.full((21, 40), 1 / 21)])
    rows, statistics = Rows(structure, csr_array(X)), Statistics(structure)
    sibling, narrow = rows.sibling(), Sweep(Parameters([few], [few], few), tables, 0)
    rows.collect(Sweep(Parameters([ones], [ones], ones), tables, 0, 1), statistics, 1)
    with pytest.raises(ValueError, match="retired"):
        rows.collect(narrow, statistics, 1)
    sibling.collect(narrow._replace(ungated=1), statistics, 1)
    assert_array_equal(statistics.counts[0][:, :3].sum(axis=1), X.sum(axis=0))
