"""Cutting a number or a date into a few periods. Their ends are round, and so no row's values."""

import numpy as np
import pandas as pd

_MOST_PERIODS = 8
_CALENDAR_UNITS = "h", "D", "W", "M", "Q", "Y"


def as_periods(column: pd.Series) -> pd.Series:
    """The name of each value's period, as an ordered category. No value may be missing."""
    if column.dtype.kind != "M":
        return _round_stretches(column.astype(float))
    for unit in _CALENDAR_UNITS:
        periods = column.dt.to_period(unit)
        if periods.nunique() <= _MOST_PERIODS:
            return periods.astype("category").cat.rename_categories(str)
    return _round_stretches(column.dt.year.astype(float))


def _round_stretches(numbers: pd.Series) -> pd.Series:
    """Stretches of 1, 2 or 5 times a power of ten: the shortest of which few enough are in use."""
    widths = 10 ** np.floor(np.log10(np.ptp(numbers) / _MOST_PERIODS)) * np.array([1, 2, 5, 10, 20])
    are_whole = (numbers % 1 == 0).all()
    for width in widths:
        starts = np.floor(numbers / width + 1e-9) * width
        if starts.nunique() <= _MOST_PERIODS:
            break
    length = width - 1 if are_whole else width

    def name(start: float) -> str:
        return f"{start:.12g} to {start + length:.12g}"

    return starts.astype("category").cat.rename_categories(name)
