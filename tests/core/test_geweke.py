"""Geweke's (2004) test: sweeps that alternate with fresh data must keep the joint distribution.

Every chain starts from its own exact draw, so the changes in a summary are independent with mean
zero, and their standard error needs no estimate of autocorrelation.
"""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse import csr_array

from dpfm import _core
from dpfm._fit import gibbs_chain as gibbs
from dpfm._fit.chain import Visit
from dpfm._fit.start.states import blank_state
from dpfm._model.native import CoreRows, Statistics, Sweep
from dpfm._model.structure import Sum
from dpfm._rows.rows import Rows
from tests.core import joint
from tests.core.laws import Z_LIMIT, largest_drift

pytestmark = pytest.mark.slow
each_link = pytest.mark.parametrize("link", ["bernoulli", "gamma"])
each_kernel = pytest.mark.parametrize("kernel", ["collapsed", "blocked"])


def make_structure(widths, kernel, fixed=False, link="bernoulli"):
    rates = (0.7 if fixed else 0.0,) + (0.6 if fixed or link == "bernoulli" else 0.0,) * (
        len(widths) - 1
    )
    return joint.structure_of(4, widths, (0.4,) * len(widths), rates, link, kernel)


def has_fresh_data(structure):
    """Beside labels, the blocked kernel does not keep which counts they are, nor any kernel p."""
    if structure.kinds:
        return False
    is_whole = structure.kernel == "collapsed" and not structure.has_repeats
    return is_whole or not joint.has_labels(structure)


def alternate(structure, loadings, state, data, sweep, n_sweeps, rng):
    """``sweep(number, matrix, flat state)`` returns the new flat state and loadings."""
    flat = joint.to_native(structure, state, data)
    for number in range(1, n_sweeps + 1):
        if number > 1 and has_fresh_data(structure):
            data = joint.draw_data(structure, loadings, state, rng, within_limit=True)
            flat = joint.to_native(structure, state, data)
        flat, loadings = sweep(number, csr_array(data.counts), flat)
        state = joint.from_native(structure, flat, data)
    return loadings, state, data


def row_changes(structure, n_rows=20_000, n_sweeps=3, boost=1):
    """Many rows under one set of globals: a sharp test of the row kernel."""
    rng = np.random.default_rng(0)
    loadings, parameters = joint.draw_globals(structure, rng)
    parameters.dispersions[-1] *= boost
    if structure.has_repeats:
        parameters.concentration, parameters.rate_prior = 2.5, 1.7
    state, data = joint.draw_rows(structure, loadings, parameters, n_rows, rng)
    tables = joint.as_tables(loadings)

    def sweep(number, matrix, flat):
        rows = CoreRows(structure, matrix)
        rows.restore(flat)
        rows.collect(Sweep(parameters, tables, number, exact=2), Statistics(structure), 2)
        return rows.state(), loadings

    before = joint.row_summaries(structure, loadings, parameters, state, data)
    _, state, data = alternate(structure, loadings, state, data, sweep, n_sweeps, rng)
    after = joint.row_summaries(structure, loadings, parameters, state, data)
    return {name: after[name] - before[name] for name in before}


def all_summaries(structure, loadings, parameters, state, data):
    rows = joint.row_summaries(structure, loadings, parameters, state, data)
    result = {name: values.sum() for name, values in rows.items()}
    for level, r in enumerate(parameters.dispersions):
        if level in joint.levels_with_r(structure):
            result[f"r {level}"] = np.log1p(r).sum()
            result[f"spread of r {level}"] = (np.log1p(r) ** 2).sum()
        result[f"Psi {level}"] = (loadings[level] ** 2).sum()
    for topic, prior in enumerate(structure.priors):
        if not prior.is_frozen:
            result[f"keywords {topic}"] = loadings[0][prior.columns, topic].sum()
    if structure.link == "bernoulli":  # the gamma link has none
        result["top rates"] = np.log1p(parameters.top_rates).sum()
    for level, own in enumerate(parameters.backgrounds):
        result[f"background {level}"] = np.log1p(own).sum()
    result["concentration"] = np.log(parameters.concentration)
    result["prior of c"] = np.log(parameters.rate_prior)
    return result


def chain_changes(structure, n_chains=300, n_rows=4, n_sweeps=2, **cuts):
    """The estimator's own sweep, globals included."""
    rng = np.random.default_rng(1)
    changes = []

    def sweep(number, matrix, flat):
        nonlocal loadings, parameters
        state = replace(blank_state(structure, n_rows), parameters=parameters, **cuts)
        [chain] = gibbs.local_chains(structure, [state], [len(changes)], Rows.numbered(matrix))
        chain.rows.restore(flat)
        chain.loadings = joint.as_tables(loadings)
        with patch.object(chain, "draw_loadings"):  # the sweep is under those from the joint law
            chain.visit(Visit(number), 1)
        chain.update(number, 1)
        chain.draw_loadings(number, 1)  # as the next visit would
        parameters = chain.state.parameters
        loadings = joint.from_tables(structure, chain.loadings)
        return chain.rows.state(), loadings

    while len(changes) < n_chains:
        loadings, parameters = joint.draw_globals(structure, rng, n_rows)
        state, data = joint.draw_rows(structure, loadings, parameters, n_rows, rng)
        if len(data.counts) < n_rows or not data.counts.any():
            continue
        before = all_summaries(structure, loadings, parameters, state, data)
        _, state, data = alternate(structure, loadings, state, data, sweep, n_sweeps, rng)
        after = all_summaries(structure, loadings, parameters, state, data)
        changes.append({name: after[name] - before[name] for name in before})
    return changes


@each_kernel
@each_link
@pytest.mark.parametrize(("depth", "fixed"), [(1, False), (2, True), (3, False)])
def test_rows_keep_their_law(instruction_set, depth, kernel, fixed, link):
    widths = [(12,), (19, 5), (5, 18, 3)][depth - 1]  # each has a path of its own in the kernel
    score, name = largest_drift(row_changes(make_structure(widths, kernel, fixed, link)))
    assert score < Z_LIMIT, name


@each_kernel
@pytest.mark.parametrize(("depth", "link"), [(1, "bernoulli"), (2, "gamma")])
def test_exact_labels_keep_the_joint_law(depth, kernel, link):
    structure = joint.with_labels(make_structure((4, 3)[:depth], kernel, link=link), 3)
    for changes in (row_changes(structure), chain_changes(structure, n_chains=150, n_rows=3)):
        score, name = largest_drift(changes)
        assert score < Z_LIMIT, name


@each_kernel
@each_link
@pytest.mark.parametrize(("widths", "fixed"), [((19,), True), ((40, 3), False)])
def test_rows_with_repeats_keep_their_law(instruction_set, widths, fixed, kernel, link):
    structure = joint.with_repeats(make_structure(widths, kernel, fixed, link))
    score, name = largest_drift(row_changes(structure, n_rows=12_000, n_sweeps=2))
    assert score < Z_LIMIT, name


@each_kernel
@pytest.mark.parametrize(("link", "fixed"), [("bernoulli", False), ("gamma", True)])
def test_a_whole_sweep_with_repeats_keeps_the_joint_law(kernel, link, fixed):
    structure = joint.with_repeats(make_structure((3, 3), kernel, fixed, link))
    score, name = largest_drift(chain_changes(replace(structure, adapts=not fixed)))
    assert score < Z_LIMIT, name


@each_kernel
@each_link
def test_labels_beside_repeats_keep_their_law(kernel, link):
    structure = joint.with_repeats(joint.with_labels(make_structure((4, 3), kernel, link=link), 3))
    score, name = largest_drift(row_changes(structure))
    assert score < Z_LIMIT, name


@pytest.mark.parametrize(("kernel", "link"), [("collapsed", "bernoulli"), ("blocked", "gamma")])
def test_backgrounds_keep_the_joint_law(kernel, link):
    structure = replace(make_structure((4, 3, 2), kernel, link=link), adapts=True)
    for changes in (row_changes(structure), chain_changes(structure)):
        score, name = largest_drift(changes)
        assert score < Z_LIMIT, name


@each_link
def test_retired_factors_and_cut_links_leave_the_model_of_the_rest(link, monkeypatch):
    correct, alive = joint.draw_globals, [np.arange(4) != 1, np.arange(3) != 2]
    links = [~np.eye(4, 3, dtype=bool)]

    def without_them(*arguments):
        loadings, parameters = correct(*arguments)
        loadings[1] *= links[0] * alive[0][:, None]
        loadings[1] /= loadings[1].sum(axis=0)
        return loadings, parameters.within(alive)

    monkeypatch.setattr(joint, "draw_globals", without_them)
    structure = replace(make_structure((4, 3), "collapsed", link=link), adapts=True)
    score, name = largest_drift(chain_changes(structure, alive=alive, links=links))
    assert score < Z_LIMIT, name


@pytest.mark.parametrize("link", ["bernoulli", "gamma"])
@pytest.mark.parametrize(
    ("kernel", "repeats", "fixed"),
    [("collapsed", True, False), ("blocked", True, True), ("collapsed", False, True)],
)
def test_rows_with_kinds_keep_their_law(kernel, repeats, fixed, link):
    structure = joint.with_kinds(make_structure((4, 3), kernel, fixed, link))
    structure = joint.with_repeats(structure) if repeats else structure
    score, name = largest_drift(row_changes(structure, n_rows=10_000, n_sweeps=2))
    assert score < Z_LIMIT, name


@pytest.mark.parametrize(
    ("kernel", "link", "has_kinds"), [("collapsed", "bernoulli", False), ("blocked", "gamma", True)]
)
def test_keywords_and_kinds_keep_the_joint_law(kernel, link, has_kinds):
    structure = make_structure((3, 2), kernel, link=link)
    structure = joint.with_repeats(joint.with_kinds(structure)) if has_kinds else structure
    score, name = largest_drift(chain_changes(joint.with_keywords(structure), n_chains=200))
    assert score < Z_LIMIT, name


def test_known_topics_beside_keywords_and_labels_keep_the_joint_law():
    structure = joint.with_keywords(joint.with_known_topic(make_structure((4, 2), "collapsed")))
    score, name = largest_drift(chain_changes(joint.with_labels(structure, 3), n_chains=150))
    assert score < Z_LIMIT, name


def test_forgotten_keywords_are_caught(monkeypatch):
    monkeypatch.setattr(gibbs, "prior_counts_added", lambda *_: nullcontext())
    structure = joint.with_keywords(make_structure((3,), "collapsed"))
    assert largest_drift(chain_changes(structure, n_chains=100, n_sweeps=1))[0] > Z_LIMIT


def test_a_missing_kind_that_counts_as_measured_is_caught(monkeypatch):
    """A Poisson block is exposed in every row, whether it has tokens or not."""
    correct = _core.Rows

    def planted(offsets, columns, counts, blocks, *rest):
        return correct(offsets, columns, counts, (blocks[0], ["poisson", *blocks[1][1:]]), *rest)

    monkeypatch.setattr(_core, "Rows", planted)
    structure = joint.with_kinds(make_structure((4, 3), "collapsed"))
    assert largest_drift(row_changes(structure, n_rows=5000, n_sweeps=1))[0] > Z_LIMIT


def test_rows_keep_their_law_when_large_counts_go_up(instruction_set):
    score, name = largest_drift(row_changes(make_structure((3, 4), "collapsed"), boost=40))
    assert score < Z_LIMIT, name


@pytest.mark.parametrize("depth", [1, 3])
@each_kernel
@each_link
def test_whole_sweep_keeps_the_joint_law(depth, kernel, link):
    score, name = largest_drift(chain_changes(make_structure((3, 3, 2)[:depth], kernel, link=link)))
    assert score < Z_LIMIT, name


@each_kernel
def test_statistics_match_the_new_state(instruction_set, kernel):
    """Exposure must come from the new rate: the old one biases r too little for a Geweke test."""
    structure, rng = make_structure((7, 3), kernel), np.random.default_rng(2)
    loadings, parameters = joint.draw_globals(structure, rng)
    state, data = joint.draw_rows(structure, loadings, parameters, 20_000, rng)
    rows = CoreRows(structure, csr_array(data.counts))
    rows.restore(joint.to_native(structure, state, data))
    statistics = Statistics(structure)
    tables = joint.as_tables(loadings)
    rows.collect(Sweep(parameters, tables, 0), statistics, 2)
    state = joint.from_native(structure, rows.state(), data)

    assert (statistics.counts[0].sum(axis=1) == data.counts.sum(axis=0)).all()
    assert (statistics.counts[1].sum(axis=1) == statistics.sums()[0][Sum.SENT]).all()
    for level, sums in enumerate(statistics.sums()):
        counts, r = state.counts[level], parameters.dispersions[level]
        assert (statistics.counts[level].sum(axis=0) == counts.sum(axis=0)).all()
        assert (sums[Sum.ASSIGNED] == counts.sum(axis=0)).all()
        exposure = np.log1p(1 / state.scales[:, level])
        np.testing.assert_allclose(sums[Sum.UNGATED_EXPOSURE], exposure.sum(), rtol=1e-6)
        if level or kernel == "blocked":
            np.testing.assert_allclose(sums[Sum.EXPOSURE], exposure @ state.is_on[level], rtol=1e-6)
        seated = np.arange(counts.max())[:, None]
        chances, reached = r / (r + seated), (counts > seated[:, None]).sum(axis=1)
        error = np.sqrt((reached * chances * (1 - chances)).sum(axis=0))
        assert (abs(sums[Sum.TABLES] - (reached * chances).sum(axis=0)) <= Z_LIMIT * error).all()


def test_a_reciprocal_dispersion_is_caught(monkeypatch):
    correct = gibbs.draw_gamma

    def planted(key, shapes, name):
        return correct(key, shapes, name) ** (-1 if name.isdigit() else 1)

    monkeypatch.setattr(gibbs, "draw_gamma", planted)
    assert largest_drift(chain_changes(make_structure((3, 3), "collapsed")))[0] > Z_LIMIT


def test_a_wrong_rate_in_the_row_kernel_is_caught(monkeypatch):
    correct = _core.Globals

    def planted(link, loadings, dispersions, weights, backgrounds, rates, *rest):
        return correct(
            link, loadings, dispersions, weights, backgrounds, (0, 1.1 * rates[1]), *rest
        )

    monkeypatch.setattr(_core, "Globals", planted)
    assert largest_drift(row_changes(make_structure((5, 3), "collapsed")))[0] > Z_LIMIT


@each_kernel
def test_a_wrong_law_of_repeats_is_caught(monkeypatch, kernel):
    """The data's tables seat a tenth too many, as if the kernel weighed repeats wrongly."""
    correct = joint.draw_customers
    monkeypatch.setattr(joint, "draw_customers", lambda exposure, rng: correct(1.1 * exposure, rng))
    structure = joint.with_repeats(make_structure((5, 3), kernel))
    assert largest_drift(row_changes(structure, n_rows=80_000, n_sweeps=1))[0] > Z_LIMIT


@pytest.mark.parametrize("step", ["scale", "rate"])
def test_a_prior_that_counts_half_the_rows_is_caught(monkeypatch, step):
    correct = gibbs.draw_gamma

    def planted(key, shapes, name):
        return correct(key, (shapes + 1) / 2 if name == step else shapes, name)

    monkeypatch.setattr(gibbs, "draw_gamma", planted)
    structure = replace(joint.with_repeats(make_structure((3, 3), "collapsed")), adapts=True)
    assert largest_drift(chain_changes(structure, n_chains=300, n_sweeps=1))[0] > Z_LIMIT
