"""Online variational LDA from scikit-learn and gensim, run for a given time."""

import time
import traceback
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from benchmarks.scoring import lda_state
from dpfm._model.draws import Draw

# Training time, and the state after it.
Trace = list[tuple[float, Draw]]


class _Recorder:
    """Keeps a state at doubling times up to the budget, without counting the time that takes."""

    def __init__(self, seconds: float) -> None:
        self.due = [seconds / 2**halvings for halvings in range(5)]
        self.trace: Trace = []
        self.started = time.perf_counter()

    def offer(self, state) -> None:
        elapsed = time.perf_counter() - self.started
        if elapsed >= self.due[-1]:
            self.due = [due for due in self.due if due > elapsed]
            self.trace.append((elapsed, state()))
            self.started = time.perf_counter() - elapsed
        if not self.due:
            raise TimeoutError


def scikit_learn(matrix: csr_array, n_topics: int, seconds: float, threads: int, **given) -> Trace:
    from sklearn.decomposition import LatentDirichletAllocation

    settings = {"batch_size": 256, "learning_decay": 0.51, "learning_offset": 4.0}
    settings |= {"max_doc_update_iter": 25, "mean_change_tol": 0.01} | given
    settings = {"doc_topic_prior": 0.05, "topic_word_prior": 0.05, "n_jobs": threads} | settings
    model = LatentDirichletAllocation(
        n_topics, total_samples=matrix.shape[0], random_state=0, **settings
    )
    matrix, rng, recorder = matrix.astype(np.float32), np.random.default_rng(0), _Recorder(seconds)
    eta, alpha = model.topic_word_prior, model.doc_topic_prior
    with suppress(TimeoutError):
        while True:
            order = rng.permutation(matrix.shape[0])
            for rows in np.array_split(order, max(1, len(order) // model.batch_size // 4)):
                model.partial_fit(
                    matrix[rows[: max(1, len(rows) // model.batch_size) * model.batch_size]]
                )
                recorder.offer(lambda: lda_state(model.components_ - eta, eta, alpha))
    return recorder.trace


def gensim(matrix: csr_array, n_topics: int, seconds: float, threads: int, **given) -> Trace:
    from gensim.models import LdaMulticore

    settings = {"chunksize": 256, "iterations": 20, "decay": 0.5, "offset": 4.0}
    settings |= {"alpha": 0.05, "eta": 0.05} | given
    shuffled = matrix[np.random.default_rng(0).permutation(matrix.shape[0])]
    documents = [
        list(zip(shuffled.indices[at:end].tolist(), shuffled.data[at:end].tolist(), strict=True))
        for at, end in zip(shuffled.indptr[:-1], shuffled.indptr[1:], strict=True)
    ]
    recorder = _Recorder(seconds)

    class Watched(LdaMulticore):
        def do_mstep(self, *arguments, **keywords):
            super().do_mstep(*arguments, **keywords)
            recorder.offer(lambda: lda_state(self.state.sstats, settings["eta"], self.alpha))

    words = {column: str(column) for column in range(matrix.shape[1])}
    settings = {"workers": threads, "passes": 10**6, "eval_every": 0, "random_state": 0} | settings
    try:
        Watched(documents, n_topics, words, **settings)
    except TimeoutError as stop:  # gensim has no way to end a fit, so its pool is ended here
        for frame, _ in traceback.walk_tb(stop.__traceback__):
            if "pool" in frame.f_locals:
                frame.f_locals["job_queue"].cancel_join_thread()
                frame.f_locals["pool"].terminate()
    return recorder.trace
