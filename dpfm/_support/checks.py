"""Checks of single arguments, whose errors name the argument."""

from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_COUNT = 2**31 - 1


def whole_number(name: str, value: Any, lowest: int, highest: int = MAX_COUNT) -> int:
    """Return the value as an int, if it is a whole number within the bounds."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not lowest <= int(value) <= highest:
        raise ValueError(
            f"{name} must be a whole number from {lowest} to {highest:,}; got {value!r}."
        )
    return int(value)


def real_number(name: str, value: Any, lowest: float, highest: float) -> float:
    """Return the value as a float, if it is a number within the bounds."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not is_real or not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be a number from {lowest:g} to {highest:g}; got {value!r}.")
    return float(value)


def one_of(name: str, value: Any, *options: Any) -> Any:
    """Return the value, if it is one of the options."""
    if not isinstance(value, str | int | np.bool_) or value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}; got {value!r}.")
    return value
