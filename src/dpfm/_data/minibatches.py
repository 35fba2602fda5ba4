"""Cutting a source into minibatches, epoch after epoch, while a thread reads ahead."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from dpfm._data.row_summary import RowSummary
from dpfm._data.sources import Source
from dpfm._utils.native import Array, stream_key

# An epoch, and the number of minibatches already taken from it.
Position = tuple[int, int]


def _stack(matrices: list[csr_array]) -> csr_array:
    return matrices[0] if len(matrices) == 1 else sparse.vstack(matrices, format="csr")


class Minibatches:
    """The sequence follows from the source and the seed, so a resume needs only a position."""

    def __init__(self, source: Source, size: int, seed: int, shuffle: bool) -> None:
        self.source = source
        self.size = size
        self.seed = seed
        self.shuffle = shuffle
        self.position: Position = (0, 0)
        self.row_lengths: Array = np.ones(1)
        self._batches: Iterator[tuple[Position, csr_array]] | None = None
        self._next: tuple[Position, csr_array] | None = None
        self._closed = threading.Event()
        self._reader = ThreadPoolExecutor(1, "dpfm-reader")

    def peek(self) -> csr_array:
        """The next minibatch. This may wait for the disk, and is safe to interrupt."""
        if self._next is None:
            self._batches = self._batches or self._cut(self.position)
            self._next = next(self._batches)
        return self._next[1]

    def advance(self) -> None:
        assert self._next is not None
        self.position, self._next = self._next[0], None

    def close(self) -> None:
        self._closed.set()
        self._reader.shutdown(wait=False, cancel_futures=True)
        self._batches = self._next = None

    def _windows(self, first_epoch: int) -> Iterator[csr_array | None]:
        """Shuffled windows, with None after each epoch."""
        for epoch in itertools.count(first_epoch):
            rng = np.random.default_rng(stream_key(self.seed, "epoch", epoch))
            for pieces in self.source.windows(rng if self.shuffle else None):
                matrices = []
                for piece in pieces:
                    if self._closed.is_set():
                        return
                    matrices.append(self.source.side.join(piece).matrix)
                if matrices:
                    window = _stack(matrices)
                    del matrices
                    if self.shuffle:
                        window = window[rng.permutation(window.shape[0])]
                    yield window
            yield None

    def _cut(self, start: Position) -> Iterator[tuple[Position, csr_array]]:
        windows = self._windows(start[0])
        coming: Future[csr_array | None] = self._reader.submit(next, windows)
        epoch, taken = start[0], 0
        held: list[csr_array] = []  # the start of a minibatch that the next window completes
        while True:
            window = coming.result()
            coming = self._reader.submit(next, windows)
            if window is None:
                if held and (epoch, taken + 1) > start:
                    yield (epoch, taken + 1), _stack(held)
                epoch, taken, held = epoch + 1, 0, []
                continue
            if len(self.row_lengths) == 1:
                summary = RowSummary.of(window[:, : self.source.columns.size])
                self.row_lengths = summary.length_quantiles()
            row = 0
            while row < window.shape[0]:
                wanted = self.size - sum(part.shape[0] for part in held)
                held.append(window[row : row + wanted])
                row += wanted
                if row <= window.shape[0]:
                    taken += 1
                    if (epoch, taken) > start:
                        yield (epoch, taken), _stack(held)
                    held = []
