"""Geweke tests with batches, under a weak prior so that the batches differ much."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse import csr_array

from dpfm import _multipliers
from dpfm._data.sources import RowBatch
from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import local_chains
from dpfm._fit.start.states import blank_state
from dpfm._native import Rows, Scaling, Statistics, Sweep
from tests.core import joint
from tests.core.laws import Z_LIMIT
from tests.core.test_geweke import all_summaries, largest_drift, make_structure

PRIOR = 1.0


@pytest.fixture(autouse=True)
def weak_prior(monkeypatch):
    monkeypatch.setattr(_multipliers, "PRIOR", PRIOR)


def with_batches(widths, kernel, repeats):
    structure = replace(make_structure(widths, kernel), n_batches=2)
    return joint.with_repeats(structure) if repeats else structure


def tables_of(loadings, beta):
    own = [loadings[0] * each[:, None] for each in beta]
    return [[table / table.sum(axis=0), *loadings[1:]] for table in own]


def draw_all(structure, n_rows, rng):
    """``n_rows`` are tried in each batch. The last result has the batches of those that stay."""
    loadings, parameters = joint.draw_globals(structure, rng)
    beta = rng.gamma(PRIOR, 1 / PRIOR, (2, 4))
    (a, x), (b, y) = (
        joint.draw_rows(structure, own, parameters, n_rows, rng)
        for own in tables_of(loadings, beta)
    )
    layers = (
        [*map(np.vstack, zip(*own, strict=True))]
        for own in [(a.counts, b.counts), (a.is_on, b.is_on)]
    )
    rest = (
        np.concatenate([vars(a)[own], vars(b)[own]])
        for own in ("scales", "label_counts", "exposure")
    )
    data = joint.Data(np.vstack([x.counts, y.counts]), np.append(x.tokens, y.tokens))
    numbers = np.repeat([0, 1], [len(x.counts), len(y.counts)])
    return loadings, parameters, beta, joint.Locals(*layers, *rest), data, numbers


def marked(data, numbers):
    return csr_array(np.hstack([data.counts, np.eye(2, dtype=int)[numbers]]))


def row_drift(structure, norms=lambda own: own, n_rows=6000):
    rng = np.random.default_rng(0)
    loadings, parameters, beta, state, data, numbers = draw_all(structure, n_rows, rng)

    def summaries(state):
        result = joint.row_summaries(structure, loadings, parameters, state, data)
        tilt = np.log1p(state.counts[0]) * np.log(beta @ loadings[0])[numbers]
        return result | {"tilt": tilt.sum(axis=1)}

    rows, statistics = Rows(structure, marked(data, numbers)), Statistics(structure)
    rows.restore(joint.to_native(structure, state, data))
    scaling = Scaling(beta, norms(beta @ loadings[0]))
    sweep = Sweep(parameters, joint.as_tables(loadings), 1, exact=3, scaling=scaling)
    rows.collect(sweep, statistics, 2)
    new, counts = joint.from_native(structure, rows.state(), data), statistics.batches()
    assert (counts.by_topic == new.counts[0].T @ np.eye(2)[numbers]).all()
    assert (counts.by_column.sum(axis=1) == statistics.counts[0].sum(axis=1)).all()
    assert (counts.by_column.sum(axis=0) == counts.by_topic.sum(axis=0)).all()
    before, after = summaries(state), summaries(new)
    return largest_drift({name: after[name] - before[name] for name in before})


def chain_drift(structure, n_chains=160, n_rows=3):
    rng, changes = np.random.default_rng(1), []

    def summaries(loadings, parameters, beta, state):
        by_batch, logs = np.eye(2)[numbers].T @ data.counts, np.log(beta)
        shares = by_batch / (1 + by_batch.sum(axis=1, keepdims=True))
        return all_summaries(structure, loadings, parameters, state, data) | {
            "multipliers": logs.sum(),
            "their spread": np.abs(logs).sum(),
            "multipliers by counts": (shares * logs).sum(),
            "norms": np.log(beta @ loadings[0]).sum(),
        }

    while len(changes) < n_chains:
        loadings, parameters, beta, state, data, numbers = draw_all(structure, n_rows, rng)
        if len(numbers) < 2 * n_rows:
            continue
        before = summaries(loadings, parameters, beta, state)
        first = replace(blank_state(structure, len(numbers)), parameters=parameters, batches=None)
        batch = RowBatch(marked(data, numbers), np.arange(len(numbers)))
        [chain] = local_chains(structure, [first], [len(changes)], batch)
        chain.rows.restore(joint.to_native(structure, state, data))
        chain.loadings, chain.scaling = joint.as_tables(loadings), Scaling(beta, beta @ loadings[0])
        with patch.object(chain, "draw_loadings"):  # the sweep is under those from the joint law
            chain.visit(Visit(1), 1)
        chain.update(1, 1)
        chain.visit(Visit(2), 1)
        chain.update(2, 1)
        chain.draw_loadings(2, 1)
        loadings = [t[:, :k] for t, k in zip(chain.loadings, structure.widths, strict=True)]
        state = joint.from_native(structure, chain.rows.state(), data)
        after = summaries(loadings, chain.state.parameters, chain.scaling.multipliers, state)
        changes.append({name: after[name] - before[name] for name in before})
    return largest_drift(changes)


@pytest.mark.parametrize("kernel", ["collapsed", "blocked"])
@pytest.mark.parametrize(("widths", "repeats"), [((5, 3), False), ((5, 3), True), ((140,), True)])
def test_rows_keep_their_law(instruction_set, widths, kernel, repeats):
    score, name = row_drift(with_batches(widths, kernel, repeats), n_rows=30_000 // (widths[0] + 5))
    assert score < Z_LIMIT, name


@pytest.mark.parametrize(("kernel", "repeats"), [("collapsed", False), ("blocked", True)])
def test_the_whole_sweep_keeps_the_joint_law(kernel, repeats):
    score, name = chain_drift(with_batches((3, 2), kernel, repeats))
    assert score < Z_LIMIT, name


def test_forgotten_norms_are_caught():
    assert row_drift(with_batches((5, 3), "collapsed", False), np.ones_like)[0] > Z_LIMIT


def test_multipliers_that_are_not_drawn_are_caught(monkeypatch):
    monkeypatch.setattr(_multipliers, "_gamma_table", lambda counts, *_: counts + PRIOR)
    assert chain_drift(with_batches((3,), "collapsed", False), 80)[0] > Z_LIMIT
