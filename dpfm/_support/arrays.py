"""Arrays, and the keys of random streams."""

import copy
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
GOLDEN = (5**0.5 - 1) / 2  # the fractions of its multiples spread evenly from 0 to 1


def stream_key(*labels: int | str) -> int:
    """The key of the random stream that these labels name, such as (seed, "rows", sweep)."""
    name = "/".join(map(str, labels)).encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "little")


def aligned(value: Any) -> Any:
    """A deep copy of the value, whose arrays are aligned.

    Dask delivers arrays as views of a message, at addresses that the core does not take.
    """
    return copy.deepcopy(value)


def narrowed(values: Array) -> Array:
    """The values, which are whole numbers from 0, in the smallest type that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def rounded_at_random(values: Array, rng: np.random.Generator) -> Array:
    """Whole numbers whose means are these values. Rounding to the nearest would lose small ones."""
    return (values + rng.random(values.shape, np.float32)).astype(np.int64)


def weighted_quantiles(values: Array, weights: Array, levels: Array | float) -> Array:
    """The first of the sorted values at which each of these parts of the weight is reached."""
    order = np.argsort(values, kind="stable")
    reached = weights[order].cumsum(dtype=float)
    return values[order][np.searchsorted(reached, levels * reached[-1])]
