"""Shares, activations and intervals of rows from a model's own topics, beside a converged chain."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import dpfm
from benchmarks.corpora import read_corpus
from benchmarks.reporting import Table, coverages
from dpfm._evaluate.simulation import _draw_used_theta
from dpfm._model.native import CoreRows, Sweep
from dpfm._model.structure import as_shares

LENGTHS = [20, 100, 1000, 10**4, 10**6]
TOKENS_IN_ALL = 50_000  # of the rows of one length, if that makes 150 to 500 of them


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpora", type=Path, nargs="*", default=[], help="beside planted ones")
    parser.add_argument("--models", type=Path, nargs="*", default=[], help="saved ones")
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--sweeps", type=int, default=2000, help="of the reference")


def planted(case: str) -> dpfm.DPFM:
    """Eight topics that overlap much; or six, and a rare one that is like the first."""
    rng = np.random.default_rng(0)
    if case == "overlapping":
        topics = rng.dirichlet(np.full(96, 4.0), 8)
        X = rng.multinomial(3000, rng.dirichlet(np.full(8, 0.2), 300) @ topics)
    else:
        topics, shares = rng.dirichlet(np.full(300, 0.1), 7), rng.dirichlet([0.1] * 6, 4000)
        topics[6] = 0.6 * topics[0] + 0.4 * topics[6]
        shares = np.vstack([np.tile(np.eye(7)[6], (20, 1)), np.c_[shares, np.zeros(4000)]])
        X = rng.multinomial(100, shares @ topics)
    return dpfm.DPFM().fit(X)


def draw_rows(model: dpfm.DPFM, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Shares from the model's prior, and counts as rows by topics by columns."""
    posterior, rng = model._posterior, np.random.default_rng(length)
    n_rows = int(np.clip(TOKENS_IN_ALL // length, 150, 500))
    shares = as_shares(_draw_used_theta(posterior.structure, posterior.mean_draw, n_rows, rng))
    topics = as_shares(model.components_)
    return shares, np.array(
        [rng.multinomial(own, topics) for own in rng.multinomial(length, shares)], "i4"
    )


def reference(model: dpfm.DPFM, parts: np.ndarray, sweeps: int, threads: int) -> list[np.ndarray]:
    """Shares and activations from a chain that starts where each token truly came from.

    That is a draw from the posterior, so the chain has converged from its first sweep.
    """
    draw, (n_rows, width, _) = model._posterior.mean_draw, parts.shape
    structure = replace(model._posterior.structure, kernel="blocked")
    rows, counts = CoreRows(structure, csr_array(parts.sum(axis=1))), parts.sum(axis=2)
    owners, units = np.nonzero(counts)
    scales = np.tile([*np.ones(structure.depth), 0.0], (n_rows, 1))
    scales[:, 0] = (counts > 0) @ draw.parameters.dispersions[0] / counts.sum(axis=1) + 1e-9
    state = {
        "tokens": np.zeros(0, np.uint16),
        "holding_offsets": np.searchsorted(owners, np.arange(n_rows + 1)),
        "holdings": np.ravel([0 * units, units, counts[owners, units]], "F"),
        "scales": scales.ravel(),
    }
    rows.restore(state)
    loadings = [own.mean() for own in draw.loadings[: structure.depth]]
    sums = rows.average(Sweep(draw.parameters, loadings, 0, 1, sweeps, sweeps), 0, True, threads)
    return [as_shares(sums.rates[:, :width]), sums.presence[:, :width] / sweeps]


def run(arguments: argparse.Namespace) -> None:
    models = {case: planted(case) for case in ("overlapping", "rare")}
    for path in arguments.corpora:
        models[path.name] = dpfm.DPFM(likelihood="poisson").fit(read_corpus(path).train)
    models |= {path.name: dpfm.load(path) for path in arguments.models}
    table = Table(
        "Model",
        "Counts",
        "Error",
        "Reference",
        "Activations",
        "Reference",
        "Covered",
        "At half width",
    )
    for name, model in models.items():
        model.set_params(n_jobs=arguments.threads)
        for length in arguments.lengths:
            truth, parts = draw_rows(model, length)
            X, living = parts.sum(axis=1), model._posterior.is_listed(0)
            found = reference(model, parts, arguments.sweeps, arguments.threads)
            truth, shares, presence = (own[:, living] for own in (truth, *found))
            is_on = truth > 1e-200
            errors = (
                abs(own - truth).sum(axis=1).mean() / 2
                for own in (model.shares(X).to_numpy(), shares)
            )
            misses = (
                abs(own - is_on).mean() for own in (model.activations(X).to_numpy(), presence)
            )
            lower, upper = (own.to_numpy() for own in model.share_intervals(X))
            covered = coverages(truth[is_on], lower[is_on], upper[is_on], shares[is_on])
            table.add(name, length, *(f"{own:.3f}" for own in (*errors, *misses, *covered)))
