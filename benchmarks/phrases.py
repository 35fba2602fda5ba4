"""The topics that come back, and their purity, with and without automatic phrases."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import dpfm
from benchmarks.labelled import purity
from benchmarks.reporting import Table
from benchmarks.stability import come_back


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", help="tables of texts and their labels")
    parser.add_argument("--labels", nargs="+", required=True, help="each file's column of those")
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])


def trial(counts: dpfm.Counts, seed: int, arguments: argparse.Namespace) -> tuple[float, float]:
    """Means over two fits that leave out different tenths of the rows."""
    classes = pd.factorize(counts.labels)[0]
    tenths = np.random.default_rng(seed).permutation(len(counts)) % 10
    topics, purities = [], []
    for tenth in (0, 1):
        settings = {"n_jobs": arguments.threads, "random_state": seed + tenth, "verbose": False}
        model = dpfm.DPFM(arguments.topics, **settings).fit(counts.matrix[tenths != tenth])
        topics.append(model.components_[model.layers_[0].active])
        largest = model.transform(counts.matrix[tenths == tenth]).argmax(axis=1)
        purities.append(purity(largest, classes[tenths == tenth]))
    is_back = np.append(come_back(*topics), come_back(*reversed(topics)))
    return is_back.mean(), np.mean(purities)


def run(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")  # of rare words and empty rows
    table = Table("File", "Phrases", "Back", "Purity")
    for path, label_column in zip(arguments.files, arguments.labels, strict=True):
        for phrases in (None, "auto"):
            counts = dpfm.read(path, label_column=label_column, phrases=phrases)
            back, pure = np.mean([trial(counts, seed, arguments) for seed in arguments.seeds], 0)
            n_phrases = sum(" " in name for name in counts.feature_names)
            table.add(path.parent.name, n_phrases, f"{back:.0%}", f"{pure:.3f}")
