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
        pool = ThreadPoolExecutor(n_workers)
        try:
            return list(pool.map(lambda item: task(item, threads // n_workers), items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C need not wait
