"""Sharing threads among tasks that spend part of their time in NumPy, on one thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dpfm._support.blas import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(
    task: Callable[[Item, int], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Call ``task(item, its number of threads)`` for each item, as many at once as can be."""
    n_workers = min(threads, len(items))
    with one_blas_thread():
        if n_workers <= 1:
            return [task(item, threads) for item in items]
        threads_each = threads // n_workers
        # The caller is one of the workers, since each further thread keeps a heap of its own.
        pool = ThreadPoolExecutor(n_workers - 1)
        try:
            futures = [pool.submit(task, item, threads_each) for item in items]
            done_here = {}
            for future, item in zip(futures, items, strict=True):
                if future.cancel():
                    done_here[future] = task(item, threads_each)
            return [done_here[each] if each.cancelled() else each.result() for each in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C need not wait
