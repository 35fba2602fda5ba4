"""One timed default fit. It uses public names alone, so that any release can run it."""

import time

from scipy.sparse import csr_array

import dpfm


def timed_fit(
    train: csr_array, observed: csr_array, scored: csr_array, threads: int
) -> tuple[str, float, float]:
    """The version of dpfm, the fit's seconds and its perplexity."""
    model = dpfm.DPFM(n_jobs=threads, predict_sweeps=8, verbose=False)
    started = time.perf_counter()
    model.fit(train)
    seconds = time.perf_counter() - started
    return dpfm.__version__, seconds, model.perplexity(observed, scored)
