"""Collapsed Gibbs LDA from other libraries, with a learnt prior and many states kept."""

import time
import warnings

import numpy as np
from scipy.sparse import csr_array

from benchmarks.scoring import lda_state
from dpfm._model.draws import Draw


def documents(matrix: csr_array) -> list[list[str]]:
    """Each row's tokens, named by column number. Empty rows are left out, as the peers would."""
    names = np.array([str(column) for column in range(matrix.shape[1])], dtype=object)
    rows = np.split(names[np.repeat(matrix.indices, matrix.data)], matrix.sum(axis=1).cumsum())
    return [row.tolist() for row in rows if len(row)]


def in_column_order(counts: np.ndarray, vocabulary: list[str], n_columns: int) -> np.ndarray:
    """The peers sort their vocabularies, and leave unseen columns out."""
    ordered = np.zeros((len(counts), n_columns), np.float32)
    ordered[:, np.array(vocabulary, dtype=int)] = counts
    return ordered


def new_tomotopy(matrix: csr_array, n_topics: int, eta: float = 0.05, seed: int = 0):
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, eta=eta, seed=seed)
    for words in documents(matrix):
        model.add_doc(words)
    return model


def train_tomotopy(model, sweeps: int, threads: int) -> float:
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # that threads make it unrepeatable
        model.train(sweeps, workers=threads)
    return time.perf_counter() - started


def tomotopy_states(
    matrix: csr_array,
    n_topics: int,
    budgets: list[int],
    threads: int,
    eta: float = 0.05,
    seed: int = 0,
) -> list[tuple[float, list[Draw]]]:
    """For each budget of sweeps, its seconds and up to 30 states from its last three fifths."""
    model = new_tomotopy(matrix, n_topics, eta, seed)
    plans = [sorted({round(at) for at in np.linspace(0.42 * n, n, 30)}) for n in budgets]
    states, seconds, elapsed, done = {}, {}, 0.0, 0
    for sweep in sorted(set().union(*plans)):
        elapsed += train_tomotopy(model, sweep - done, threads)
        done, seconds[sweep] = sweep, elapsed
        smoothed = np.array(
            [model.get_topic_word_dist(k, normalize=False) for k in range(n_topics)]
        )
        counts = in_column_order((smoothed - eta).round(), list(model.used_vocabs), matrix.shape[1])
        states[sweep] = lda_state(counts, eta, model.alpha)
    return [(seconds[plan[-1]], [states[sweep] for sweep in plan]) for plan in plans]


def topica_state(
    matrix: csr_array, n_topics: int, sweeps: int, threads: int, sampler: str, eta: float = 0.05
) -> tuple[float, Draw]:
    """Seconds, and the mean of the last states, which is all that topica gives out.

    Its sampling sweeps come on top of ``iters``, so they are taken off it.
    """
    import topica

    interval, rows = max(1, sweeps // 40), documents(matrix)
    model = topica.LDA(
        n_topics, beta=eta, sampler=sampler, num_threads=threads, burn_in=50, optimize_interval=10
    )
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(
            rows,
            iters=sweeps - 5 * interval,
            sample_interval=interval,
            progress=False,
            keep_theta_draws=False,
        )
    seconds = time.perf_counter() - started
    totals = np.asarray(model.doc_lengths) @ np.asarray(model.doc_topic) + eta * len(
        model.vocabulary
    )
    counts = (np.asarray(model.topic_word) * totals[:, None] - eta).clip(0)
    return seconds, lda_state(
        in_column_order(counts, model.vocabulary, matrix.shape[1]), eta, model.alpha
    )


def topica_sweep(
    matrix: csr_array, n_topics: int, threads: int, sampler: str, settling: int, timed: int
) -> float:
    import topica

    clock = {}
    model = topica.LDA(
        n_topics,
        beta=0.05,
        sampler=sampler,
        num_threads=threads,
        burn_in=10,
        optimize_interval=timed,
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(
            documents(matrix),
            iters=settling + timed,
            num_samples=1,
            sample_interval=1,
            keep_theta_draws=False,
            check_every=timed,
            progress=lambda sweep, *_: clock.setdefault(sweep, time.perf_counter()),
            progress_interval=timed,
        )
    (before, started), (after, ended) = sorted(clock.items())[-2:]
    return (ended - started) / (after - before)
