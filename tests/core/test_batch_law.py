"""Geweke tests with batches, under a weak prior so that the batches differ much."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse import csr_array

from dpfm._fit.chain import Visit
from dpfm._fit.gibbs_chain import local_chains
from dpfm._fit.start.states import blank_state
from dpfm._model import multipliers as _multipliers
from dpfm._model.native import CoreRows, Statistics, Sweep
from dpfm._rows.rows import Rows
from tests.core import joint
from tests.core.laws import Z_LIMIT, largest_drift
from tests.core.test_geweke import all_summaries, make_structure

pytestmark = pytest.mark.slow

FEATURES = {
    "kinds": joint.with_kinds,
    "labels": lambda structure: joint.with_labels(structure, 3),
    "repeats": joint.with_repeats,
    "known": joint.with_known_topic,
    "keywords": joint.with_keywords,
}


@pytest.fixture(autouse=True)
def weak_prior(monkeypatch):
    monkeypatch.setattr(_multipliers, "PRIOR", joint.MULTIPLIER_PRIOR)


def structure_with(features, widths, kernel):
    structure = make_structure(widths, kernel)
    for name in features.split():
        structure = FEATURES[name](structure)
    return structure


def draw_all(structure, n_rows, rng):
    """``n_rows`` are tried in each batch. The last result has the batches of those that stay."""
    loadings, parameters = joint.draw_globals(structure, rng, 2 * n_rows)
    multipliers = joint.draw_multipliers(structure, 2, rng)
    (first_state, first_data), (second_state, second_data) = (
        joint.draw_rows(structure, of_batch, parameters, n_rows, rng)
        for of_batch in joint.batches_loadings(structure, loadings, multipliers)
    )
    data = joint.Data(
        np.vstack([first_data.counts, second_data.counts]),
        np.append(first_data.tokens, second_data.tokens),
    )
    batches = np.repeat([0, 1], [len(first_data.counts), len(second_data.counts)])
    return loadings, parameters, multipliers, first_state.followed_by(second_state), data, batches


def row_drift(structure, change_norms=lambda norms: norms, n_rows=6000):
    rng = np.random.default_rng(0)
    loadings, parameters, multipliers, state, data, batches = draw_all(structure, n_rows, rng)
    scaling = joint.scaling_of(structure, loadings, multipliers)

    def summaries(state):
        result = joint.row_summaries(structure, loadings, parameters, state, data)
        for number, block in enumerate(structure.blocks):
            tilts = np.log1p(state.counts[0]) * np.log(scaling.norms[batches, number])
            result[f"tilt {number}"] = tilts.sum(axis=1) * data.counts[:, block.inputs].any(axis=1)
        return result

    rows = CoreRows(structure, csr_array(data.counts), batches=batches)
    rows.restore(joint.to_native(structure, state, data))
    used = scaling._replace(norms=change_norms(scaling.norms))
    statistics = Statistics(structure)
    rows.collect(
        Sweep(parameters, joint.as_tables(loadings), 1, exact=3, scaling=used), statistics, 2
    )
    new_state, counts = joint.from_native(structure, rows.state(), data), statistics.batches(0.4)
    assert (counts.by_topic.sum(axis=1) == new_state.counts[0].T @ np.eye(2)[batches]).all()
    assert (counts.by_input.sum(axis=1) == statistics.counts[0].sum(axis=1)).all()
    for number, block in enumerate(structure.blocks):
        of_block = counts.by_input[block.inputs].sum(axis=0)
        assert (of_block == counts.by_topic[:, number].sum(axis=0)).all()
    before, after = summaries(state), summaries(new_state)
    return largest_drift({name: after[name] - before[name] for name in before})


def chain_drift(structure, n_chains=160, n_rows=3):
    rng = np.random.default_rng(1)
    changes = []

    def summaries(loadings, parameters, multipliers, state):
        by_batch, logs = np.eye(2)[batches].T @ data.counts, np.log(multipliers)
        shares = by_batch / (1 + by_batch.sum(axis=1, keepdims=True))
        return all_summaries(structure, loadings, parameters, state, data) | {
            "multipliers": logs.sum(),
            "their spread": np.abs(logs).sum(),
            "multipliers by counts": (shares * logs).sum(),
            "norms": np.log(joint.scaling_of(structure, loadings, multipliers).norms).sum(),
        }

    while len(changes) < n_chains:
        loadings, parameters, multipliers, state, data, batches = draw_all(structure, n_rows, rng)
        if len(batches) < 2 * n_rows:
            continue
        before = summaries(loadings, parameters, multipliers, state)
        first = replace(blank_state(structure, len(batches)), parameters=parameters)
        rows = Rows(csr_array(data.counts), np.arange(len(batches)), batches, 2)
        [chain] = local_chains(structure, [first], [len(changes)], rows)
        chain.rows.restore(joint.to_native(structure, state, data))
        chain.loadings = joint.as_tables(loadings)
        chain.scaling = joint.scaling_of(structure, loadings, multipliers)
        with patch.object(chain, "draw_loadings"):  # the sweep is under those from the joint law
            chain.visit(Visit(1), 1)
        chain.update(1, 1)
        chain.visit(Visit(2), 1)
        chain.update(2, 1)
        chain.draw_loadings(2, 1)
        loadings = joint.from_tables(structure, chain.loadings)
        state = joint.from_native(structure, chain.rows.state(), data)
        after = summaries(loadings, chain.state.parameters, chain.scaling.multipliers, state)
        changes.append({name: after[name] - before[name] for name in before})
    return largest_drift(changes)


@pytest.mark.parametrize("kernel", ["collapsed", "blocked"])
@pytest.mark.parametrize(
    ("features", "widths"),
    [
        ("", (5, 3)),
        ("repeats", (5, 3)),
        ("repeats", (140,)),
        ("kinds repeats", (5, 3)),
        ("labels repeats", (5, 3)),
    ],
)
def test_rows_keep_their_law(instruction_set, features, widths, kernel):
    structure = structure_with(features, widths, kernel)
    score, name = row_drift(structure, n_rows=30_000 // (widths[0] + 5))
    assert score < Z_LIMIT, name


@pytest.mark.parametrize(
    ("features", "kernel"),
    [
        ("", "collapsed"),
        ("repeats", "blocked"),
        ("labels keywords", "collapsed"),
        ("kinds repeats known keywords", "blocked"),
    ],
)
def test_the_whole_sweep_keeps_the_joint_law(features, kernel):
    score, name = chain_drift(structure_with(features, (3, 2), kernel))
    assert score < Z_LIMIT, name


def test_forgotten_norms_are_caught():
    assert row_drift(structure_with("", (5, 3), "collapsed"), np.ones_like)[0] > Z_LIMIT


def test_the_norms_of_another_kind_are_caught():
    structure = structure_with("kinds", (5, 3), "collapsed")
    assert row_drift(structure, lambda norms: np.roll(norms, 1, axis=1))[0] > Z_LIMIT


def test_multipliers_that_are_not_drawn_are_caught(monkeypatch):
    prior = joint.MULTIPLIER_PRIOR
    monkeypatch.setattr(_multipliers, "_gamma_table", lambda counts, *_: counts + prior)
    assert chain_drift(structure_with("", (3,), "collapsed"), 80)[0] > Z_LIMIT
