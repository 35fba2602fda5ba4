"""Cutting a source into minibatches, epoch after epoch, while a thread reads ahead."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from dpfm._rows.row_summary import RowSummary
from dpfm._rows.rows import Rows
from dpfm._rows.sources import Source
from dpfm._support.arrays import Array, stream_key

# An epoch, and the number of minibatches already taken from it.
Position = tuple[int, int]


class Minibatches:
    """A source's minibatches. They follow from the seed, so a resume needs only a position."""

    def __init__(self, source: Source, size: int, seed: int, shuffle: bool) -> None:
        self.source = source
        self.size = size
        self.seed = seed
        self.shuffle = shuffle
        self.position: Position = (0, 0)
        self.row_lengths: Array = np.ones(1)  # quantiles, once the first window has been read
        self._coming: Iterator[tuple[Position, Rows]] | None = None
        self._next: tuple[Position, Rows] | None = None
        self._closed = threading.Event()
        self._reader = ThreadPoolExecutor(1, "dpfm-reader")

    def peek(self) -> Rows:
        """The next minibatch. This may wait for the disk, and is safe to interrupt."""
        if self._coming is None:
            self._coming = self._cut(self.position)
        if self._next is None:
            self._next = next(self._coming)
        return self._next[1]

    def advance(self) -> None:
        """Go past the minibatch that `peek` gave."""
        assert self._next is not None
        self.position = self._next[0]
        self._next = None

    def close(self) -> None:
        self._closed.set()
        self._reader.shutdown(wait=False, cancel_futures=True)
        self._coming = self._next = None

    def _windows(self, first_epoch: int) -> Iterator[Rows | None]:
        """Shuffled windows, with None after each epoch."""
        for epoch in itertools.count(first_epoch):
            rng = np.random.default_rng(stream_key(self.seed, "epoch", epoch))
            for parts in self.source.windows(rng if self.shuffle else None):
                annotated = []
                for part in parts:
                    if self._closed.is_set():
                        return
                    annotated.append(self.source.annotations.attach(part))
                if annotated:
                    window = Rows.stacked(annotated)
                    del annotated
                    if self.shuffle:
                        window = window[rng.permutation(window.size)]
                    yield window
            yield None

    def _cut(self, start: Position) -> Iterator[tuple[Position, Rows]]:
        """Each minibatch after ``start``, with the position that follows it."""
        epoch, taken = start[0], 0
        windows = self._windows(epoch)
        coming: Future[Rows | None] = self._reader.submit(next, windows)
        held: list[Rows] = []  # the start of a minibatch that the next window completes
        while True:
            window = coming.result()
            coming = self._reader.submit(next, windows)
            if window is None:
                if held and (epoch, taken + 1) > start:
                    yield (epoch, taken + 1), Rows.stacked(held)
                epoch += 1
                taken = 0
                held = []
                continue
            if len(self.row_lengths) == 1:
                summary = RowSummary.of(window.matrix[:, : self.source.columns.size])
                self.row_lengths = summary.length_quantiles()
            row = 0
            while row < window.size:
                wanted = self.size - sum(part.size for part in held)
                held.append(window[row : row + wanted])
                row += wanted
                if row <= window.size:
                    taken += 1
                    if (epoch, taken) > start:
                        yield (epoch, taken), Rows.stacked(held)
                    held = []
