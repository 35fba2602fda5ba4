"""How many planted changes of wording are found, and how often a topic gets a false word."""

import argparse
import warnings

import numpy as np
import pandas as pd

import dpfm
from benchmarks.reporting import Table

N_ROWS, N_COLUMNS, N_TOPICS, LENGTH = 2000, 500, 8, 100
N_CHANGED, CHANGE = 3, 0.4  # of a topic's ten heaviest words, so many are cut to this in one group
DESIGNS = {
    "plain": "two groups of equal size",
    "repeats": "each row has frequencies of its own, as if from 300 tokens",
    "small group": "the group has a tenth of the rows",
    "tiny group": "the group has 30 rows",
    "clusters": "each of 50 authors has words of their own, by a variation of 0.3",
    "few clusters": "the same, with 10 authors",
    "absent": "each group all but lacks two of the topics",
    "overlapping": "the topics have half of their weight in common",
    "five groups": "one of five groups has the change",
    "short rows": "rows have 15 tokens, and there are five times as many",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])


def planted(design: str, has_changes: bool, seed: int):
    """Counts, covariates, the topics, and each one's changed columns. Group 1 has the changes.

    The groups always differ in their shares.
    """
    rng = np.random.default_rng(seed)
    n_rows, length = (5 * N_ROWS, 15) if design == "short rows" else (N_ROWS, LENGTH)
    topics = rng.dirichlet(np.full(N_COLUMNS, 0.1), N_TOPICS)
    if design == "overlapping":
        topics = (topics + rng.dirichlet(np.full(N_COLUMNS, 0.3))) / 2
    authors = np.arange(n_rows) % (10 if design == "few clusters" else 50)
    groups = authors % (5 if design == "five groups" else 2)
    if design in ("small group", "tiny group"):
        groups = (np.arange(n_rows) < (30 if design == "tiny group" else n_rows // 10)).astype(int)
    interests = 0.2 * rng.lognormal(0, 0.5, (groups.max() + 1, N_TOPICS))
    if design == "absent":
        interests[0, :2] = interests[1, 2:4] = 0.003
    shares = rng.gamma(interests[groups]) + 1e-12
    changed = np.array([rng.choice(np.argsort(-own)[:10], N_CHANGED, False) for own in topics])
    reworded = topics.copy()
    if has_changes:
        reworded[np.arange(N_TOPICS)[:, None], changed] *= CHANGE
        reworded /= reworded.sum(axis=1, keepdims=True)
    rates = np.where(groups[:, None] == 1, shares @ reworded, shares @ topics)
    rates /= rates.sum(axis=1, keepdims=True)
    if design == "repeats":
        rates = rng.gamma(300 * rates) + 1e-300
    elif design.endswith("clusters"):
        rates *= rng.gamma(0.3**-2, size=(50, N_COLUMNS))[authors]
    counts = rng.multinomial(length, rates / rates.sum(axis=1, keepdims=True))
    covariates = pd.DataFrame({"group": [f"g{group}" for group in groups], "author": authors})
    return counts, covariates, topics, changed


def trial(design: str, has_changes: bool, seed: int, threads: int) -> list[bool]:
    """Whether each change is found; or, without changes, whether each topic has a false word."""
    counts, covariates, topics, changed = planted(design, has_changes, seed)
    model = dpfm.DPFM(n_jobs=threads, random_state=seed, verbose=False).fit(counts)
    active = np.flatnonzero(model.layers_[0].active)
    likenesses = np.sqrt(topics) @ np.sqrt(model.components_[active]).T
    cluster = "author" if design.endswith("clusters") else None
    outcomes = []
    for topic, columns in zip(active[likenesses.argmax(axis=1)], changed, strict=True):
        try:
            table = model.wording(counts, topic, "group", covariates, cluster)
            found = table[table.q_value < 0.05]
        except ValueError:  # only one group uses the topic
            found = pd.DataFrame(columns=["group", "feature", "ratio"])
        if has_changes:
            cut = set(found.feature[(found.group == "g1") & (found.ratio < 1)])
            outcomes += [f"x{column}" in cut for column in columns]
        else:
            outcomes.append(not found.empty)
    return outcomes


def run(arguments: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")  # of groups with too few rows to test
    table = Table("Design", "Changes found", "Topics with a false word")
    for design in arguments.designs:
        cells = []
        for has_changes in (True, False):
            trials = [
                trial(design, has_changes, seed, arguments.threads) for seed in arguments.seeds
            ]
            cells.append(f"{np.concatenate(trials).mean():.0%}")
        table.add(design, *cells)
