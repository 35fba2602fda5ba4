"""Which topics and meta-topics of a default fit come back under another seed."""

import argparse

import numpy as np
from scipy.optimize import linear_sum_assignment

import dpfm
from benchmarks.corpora import add_corpus_arguments, corpus_from
from benchmarks.reporting import Table

TOP, SHARED = 20, 12  # a factor comes back if its partner shares so many of its top columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])


def come_back(model: dpfm.DPFM, other: dpfm.DPFM, layer: int) -> np.ndarray:
    """For each active factor, with partners chosen one to one."""
    ours, theirs = (
        [
            {name for name, _ in top}
            for top, active in zip(
                own.top_features(TOP, layer), own.layers_[layer].active, strict=True
            )
            if active
        ]
        for own in (model, other)
    )
    shared = np.array([[len(a & b) for b in theirs] for a in ours])
    rows, partners = linear_sum_assignment(shared, maximize=True)
    return np.isin(np.arange(len(ours)), rows[shared[rows, partners] >= SHARED])


def run(arguments: argparse.Namespace) -> None:
    X, settings = corpus_from(arguments).train, {"n_jobs": arguments.threads, "verbose": False}
    models = [dpfm.DPFM(random_state=seed, **settings).fit(X) for seed in arguments.seeds]
    pairs = [(a, b) for a in models for b in models if a is not b]
    stable = np.concatenate([a.stability().to_numpy() >= 0.5 for a, _ in pairs])
    back, above = (np.concatenate([come_back(*pair, at) for pair in pairs]) for at in (0, 1))
    shares = stable.mean(), back[stable].mean(), back[~stable].mean(), above.mean()
    table = Table("Topics called stable", "Of those, back", "Of the others", "Meta-topics back")
    table.add(*(f"{own:.0%}" for own in shares))
