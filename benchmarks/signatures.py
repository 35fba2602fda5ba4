"""How many true mutational signatures a default fit finds in synthetic tumours."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.pairwise import cosine_similarity

import dpfm
from benchmarks.reporting import Table

SAME = 0.9  # a cosine
N_CONTEXTS, N_TYPES, N_TUMOURS = 96, 9, 60  # the last is for each type of cancer
NOISE_SHAPE = 30  # of the gamma by which each expected count is multiplied


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        help="with counts.npz and true_signatures.csv; without one, each seed draws tumours",
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])


def drawn_signatures(rng: np.random.Generator) -> np.ndarray:
    """The first three are flat and much alike. The others have peaks of varied sharpness."""
    n_signatures = int(rng.integers(16, 29))
    common = rng.dirichlet(np.full(N_CONTEXTS, 2))
    flatness = np.exp(rng.uniform(np.log(0.03), 0, n_signatures))
    flatness[:3] = 1.5
    peaks = np.array([rng.dirichlet(N_CONTEXTS * value * common) for value in flatness])
    common_parts = rng.uniform(0, 0.3, (n_signatures, 1))
    common_parts[:3] = 0.4
    return (1 - common_parts) * peaks + common_parts * common


def drawn_exposures(n_signatures: int, rng: np.random.Generator) -> np.ndarray:
    """One type's tumours. All have signatures 0 and 3, and 4 and 5 only come together."""
    shape = N_TUMOURS, n_signatures
    chances = np.zeros(n_signatures)
    chances[rng.choice(n_signatures, 5, replace=False)] = 0.7 * np.exp(rng.uniform(-3.15, 0, 5))
    chances[:4] = 1, rng.uniform(0, 0.8), rng.uniform(0, 0.4), 1
    is_present = rng.random(shape) < chances
    logs = rng.normal(7, 0.8, n_signatures) + rng.normal(0, 0.6, shape)
    logs += rng.normal(0, 0.6, (N_TUMOURS, 1))
    logs[:, :3] += 1
    is_present[:, 5] = is_present[:, 4]
    logs[:, 5] = logs[:, 4] + rng.normal(0, 0.5, N_TUMOURS)
    return np.where(is_present, np.exp(logs), 0)


def drawn(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Tumours' counts, and the signatures that at least two of them have."""
    rng = np.random.default_rng([seed, 1])
    signatures = drawn_signatures(rng)
    exposures = np.vstack([drawn_exposures(len(signatures), rng) for _ in range(N_TYPES)])
    is_used = np.count_nonzero(exposures, axis=0) >= 2
    means = exposures[:, is_used] @ signatures[is_used]
    return rng.poisson(rng.gamma(NOISE_SHAPE, means / NOISE_SHAPE)), signatures[is_used]


def from_folder(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    signatures = pd.read_csv(folder / "true_signatures.csv", index_col=0).to_numpy()
    if signatures.shape[1] != N_CONTEXTS:
        signatures = signatures.T
    return sparse.load_npz(folder / "counts.npz").toarray(), signatures


def run(arguments: argparse.Namespace) -> None:
    table, scores = Table("Seed", "True", "Kept", "Matched one to one", "F1", "Seconds"), []
    for seed in arguments.seeds:
        counts, truth = from_folder(arguments.folder) if arguments.folder else drawn(seed)
        model = dpfm.DPFM(n_jobs=arguments.threads, random_state=seed, verbose=False)
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            model.fit(counts)
        seconds = time.perf_counter() - started
        topics = model.components_[model.layers_[0].active]
        is_same = cosine_similarity(truth, topics) >= SAME
        n_matched = is_same[linear_sum_assignment(is_same, maximize=True)].sum()
        scores.append(2 * n_matched / (len(truth) + len(topics)))
        table.add(seed, len(truth), len(topics), n_matched, f"{scores[-1]:.2f}", f"{seconds:.1f}")
    print(f"\nThe mean F1 is {np.mean(scores):.2f}.")
