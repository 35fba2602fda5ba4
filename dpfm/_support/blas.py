"""Dense linear algebra whose result does not depend on the machine's size."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from dpfm._support.arrays import Array

_LEAST_EIGENVALUE = 1e-6  # of unit vectors' products; a smaller one is float32's rounding


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, since its rounding depends on their number."""
    return _thread_pools().limit(limits=1, user_api="blas")


def orthonormal(vectors: Array) -> Array:
    """Orthonormal columns with the same span, far faster than by a QR decomposition.

    Where the vectors are dependent, the columns that are left over are 0.
    """
    products = (vectors.T @ vectors).astype(float)
    lengths = np.sqrt(products.diagonal()) + 1e-18
    eigenvalues, rotation = np.linalg.eigh(products / np.outer(lengths, lengths))
    eigenvalues[eigenvalues < _LEAST_EIGENVALUE] = np.inf
    return vectors @ (rotation / lengths[:, None] / np.sqrt(eigenvalues)).astype(np.float32)
