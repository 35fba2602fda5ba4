"""The kernels' arithmetic beside NumPy's, and the core's checks of what it is handed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._model.draws import SparseLoadings
from dpfm._model.native import CoreRows, Statistics, Sweep, factor_table
from dpfm._model.structure import Parameters
from tests.core.joint import as_tables, structure_of
from tests.core.laws import FALSE_ALARM, assert_follows, whole_edges

WIDTHS = [1, 7, 16, 17, 100, 131, 700]


@pytest.mark.parametrize("width", WIDTHS)
def test_products_and_means_match_numpy(instruction_set, width):
    rng = np.random.default_rng(width)
    counts = rng.poisson(0.4, (53, width))
    loadings = SparseLoadings.from_counts(counts, 0.1).mean()
    expected = (counts + 0.1) / (counts + 0.1).sum(axis=0)
    assert_allclose(loadings[:, :width], expected, rtol=1e-6)

    (rates,) = as_tables([rng.random((40, width))])
    dense = np.zeros((40, 53))
    _core.add_dense_rates(rates, loadings, dense, 2)
    assert_allclose(dense, rates[:, :width] @ expected.T, rtol=1e-5)
    pattern = csr_array(rng.random((40, 53)) < 0.2)
    some = np.zeros(pattern.nnz)
    _core.add_sparse_rates(rates, loadings, pattern.indptr.astype(int), pattern.indices, some, 2)
    assert (some == dense[pattern.nonzero()]).all()


def one_layer(width, kernel, r, top_rates, column, n_rows, count):
    structure = structure_of(2, (width,), (1.0,), (0.5,), kernel=kernel)
    tables = as_tables([np.array([column, 1 - column])])
    sweep = Sweep(Parameters([r], [r], top_rates), tables, 0)
    rows = CoreRows(structure, csr_array(np.tile([count, 0], (n_rows, 1))))
    return structure, sweep, rows


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS[1:])
def test_a_lone_token_follows_its_weights(instruction_set, width):
    rng = np.random.default_rng(width)
    r, top_rates, column = rng.uniform(0.2, 1, (3, width))
    structure, sweep, rows = one_layer(width, "collapsed", r, top_rates, column, 200_000, 1)
    statistics = Statistics(structure)
    rows.collect(sweep._replace(ungated=1), statistics, 2)
    odds = np.expm1(top_rates) * 3.0**-r
    weights = column * r * odds / (1 + odds)
    expected = 200_000 * weights / weights.sum()
    assert stats.chisquare(statistics.counts[0][0], expected).pvalue > FALSE_ALARM


@pytest.mark.slow
@pytest.mark.parametrize("n_occupied", [3, 8, 13, 20, 29, 37, 46, 70])
def test_a_token_among_others_follows_its_weights(instruction_set, n_occupied):
    """The first token moves before the others, whatever number of vectors their units fill."""
    rng, width, n_rows = np.random.default_rng(n_occupied), 90, 40_000
    r, top_rates, column = rng.uniform(0.2, 1, (3, width))
    top_rates /= 2  # so that the units without a token mostly stay in the bound
    tokens = np.repeat(rng.permutation(width)[:n_occupied], rng.integers(1, 4, n_occupied))
    structure, sweep, rows = one_layer(
        width, "collapsed", r, top_rates, column, n_rows, len(tokens)
    )
    no_holdings = np.zeros(n_rows + 1, np.int64), np.zeros(0, np.int64)
    rows._native.restore(
        np.tile(tokens, n_rows).astype(np.uint16), *no_holdings, np.tile([0.5, 0], n_rows)
    )
    statistics = Statistics(structure)
    rows.collect(sweep, statistics, 2)
    moved = rows.state()["tokens"]

    others, odds = np.bincount(tokens[1:], minlength=width), np.expm1(top_rates) * 3.0**-r
    weights = column * np.where(others, others + r, r * odds / (1 + odds))
    observed = np.bincount(moved[:: len(tokens)], minlength=width)
    assert stats.chisquare(observed, n_rows * weights / weights.sum()).pvalue > FALSE_ALARM
    assert_allclose(
        statistics.log_likelihood / _core.LIKELIHOOD_POINT,
        np.log(column)[moved].sum(),
        atol=n_rows / 512,
        rtol=1e-6,
    )


@pytest.mark.parametrize("count", [1, 9, 40, 10**8])
def test_a_blocked_split_is_multinomial(instruction_set, count):
    """A huge r pins theta, which leaves the split as the only randomness."""
    column, n_rows = np.array([0.5, 0.1, 0.3, 0.05, 0.2]), 40_000
    structure, sweep, rows = one_layer(
        5, "blocked", np.full(5, 1e15), np.ones(5), column, n_rows, count
    )
    holdings = np.tile([[0, unit, 0] for unit in range(5)], (n_rows, 1)).ravel()
    scales = np.tile([0.5, 0], n_rows)
    rows._native.restore(np.zeros(0, np.uint16), 5 * np.arange(n_rows + 1), holdings, scales)
    rows.average(sweep, 0, True, 2)
    state = rows.state()
    _, units, held = state["holdings"].reshape(-1, 3).T
    for unit in range(structure.widths[0]):
        parts = np.zeros(n_rows, int)
        parts[: (units == unit).sum()] = held[units == unit]
        law = stats.binom(count, column[unit] / column.sum())
        assert_follows(parts, law.cdf, whole_edges(law.mean(), law.std()))


def test_gate_chances_hold_from_tiny_to_huge_drives(instruction_set):
    top_rates, r = (grid.ravel() for grid in np.meshgrid(np.logspace(-12, 4, 65), [1e-9, 0.5, 20]))
    width = len(r)
    _, sweep, rows = one_layer(width, "collapsed", r, top_rates, np.full(width, 0.5), 1, 0)
    presence = rows.average(sweep._replace(ungated=1), 0, True, 1).presence
    log_odds = top_rates + np.log(-np.expm1(-top_rates)) - r * np.log(3)
    assert_allclose(presence[0, :width], stats.logistic.cdf(log_odds), rtol=2e-5)


def row_arguments(**changes):
    arguments = {
        "offsets": np.array([0, 1, 2]),
        "columns": np.array([0, 2], np.int32),
        "counts": np.array([1, 5]),
        "blocks": (np.zeros(3, np.uint8), ["poisson"]),
        "keys": np.arange(2, dtype=np.uint64),
        "widths": (4, 2),
        "kernel": "auto",
        "longest": 100,
        "batches": np.zeros(0, np.int32),
    }
    return (arguments | changes).values()


@pytest.mark.parametrize(
    "changes",
    [
        {"offsets": np.array([0, 3, 2])},
        {"offsets": np.array([], int)},
        {"columns": np.array([0, 3], np.int32)},
        {"columns": np.array([-1, 0], np.int32)},
        {"columns": np.array([0, 2])},
        {"counts": np.array([1, -5])},
        {"counts": np.array([2**62, 2**62])},
        {"counts": np.array([1, 0, 5, 0])[::2]},
        {"keys": np.arange(1, dtype=np.uint64)},
        {"blocks": (np.zeros(3, np.uint8), [])},
        {"blocks": (np.arange(3, dtype=np.uint8), ["poisson", "multinomial"])},
        {"blocks": (np.zeros(3, np.uint8), ["poisson", "negative_binomial"])},
        {"blocks": (np.zeros(3, np.uint8), ["normal"])},
        {"widths": ()},
        {"widths": (70_000,)},
    ],
)
def test_bad_rows_are_refused(changes):
    _core.Rows(*row_arguments())
    with pytest.raises((ValueError, TypeError)):
        _core.Rows(*row_arguments(**changes))


def flat_parameters(structure):
    ones = [np.ones(width) for width in structure.widths]
    return Parameters(ones, ones, ones[-1])


def test_mismatched_arrays_are_refused():
    structure, matrix = (
        structure_of(3, (4, 2), (0.1, 0.1), (0, 1)),
        csr_array([[1, 0, 0], [0, 0, 5]]),
    )
    rows, statistics = CoreRows(structure, matrix), Statistics(structure)
    tables = as_tables([np.ones(shape) for shape in structure.shapes])
    start = Sweep(flat_parameters(structure), tables, 0, ungated=1)
    with pytest.raises(ValueError, match="ungated"):
        rows.collect(start._replace(ungated=0), statistics, 1)
    with pytest.raises(ValueError, match="wrong shape"):
        rows.collect(start, Statistics(structure_of(2, (4, 2), (), ())), 1)
    with pytest.raises(ValueError, match="other widths"):
        CoreRows(structure_of(3, (5, 2), (), (0, 1)), matrix).collect(start, statistics, 1)
    rows.collect(start, statistics, 1)
    for name, value in [("tokens", 4), ("holdings", 9), ("scales", np.nan), ("holding_offsets", 1)]:
        state = rows.state()
        state[name][:] = value
        with pytest.raises(ValueError, match=r"range|offsets"):
            rows.restore(state)


@pytest.mark.parametrize("kernel", ["collapsed", "blocked"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1, 0, 1e30])
def test_nonsense_loadings_lose_no_token(instruction_set, kernel, value):
    structure = structure_of(3, (4, 2), (0.1, 0.1), (0, 1), kernel=kernel)
    tables = [factor_table(*shape) for shape in structure.shapes]
    for table in tables:
        table[:] = value
    sweep = Sweep(flat_parameters(structure), tables, 0)
    rows = CoreRows(structure, csr_array([[1, 0, 0], [0, 0, 500]]))
    statistics = Statistics(structure)
    rows.collect(sweep._replace(ungated=2, exact=3), statistics, 1)
    assert statistics.counts[0].sum() == 501
