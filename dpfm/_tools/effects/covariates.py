"""What is known of each row beside its counts, in the rows' order."""

import sys
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from dpfm._rows.counts import as_pandas
from dpfm._rows.joining import lines_for_rows, row_details
from dpfm._rows.matching import as_text, folded
from dpfm._support.notes import listed, quoted


def covariate_names(X: Any, covariates: Any) -> list[str]:
    """The names in the table of ``covariates``, or without one, of those that ``X`` carries."""
    frame = next(row_details(X)) if covariates is None else _as_frame(covariates)
    return [str(name) for name in frame.columns]


def gather(X: Any, covariates: Any, wanted: Collection[str] = ()) -> pd.DataFrame:
    """The wanted covariates, or else all, with a line for each row of ``X`` in its order."""
    if covariates is None:
        frames = [_select(details, wanted) for details in row_details(X)]
        return pd.concat(frames, ignore_index=True)
    frame = _as_frame(covariates)
    lines = lines_for_rows(pd.concat(row_details(X)), frame, "covariates", wanted)
    return _select(frame.iloc[lines], wanted)


def as_labels(values: pd.Series, step: float = 0) -> list[str]:
    """A covariate's values as text.

    The points of a curve get only the digits that show the smallest ``step`` between them.
    """
    if values.dtype.kind == "M":
        return list(values.astype(str))
    if step:
        digits = max(0, -int(np.floor(np.log10(step))))
        return [f"{value:.{digits}f}" for value in values]
    return [as_text(value)[:240] for value in values]


def _as_frame(covariates: Any) -> pd.DataFrame:
    table = as_pandas(covariates)
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return table.to_frame()
    raise ValueError(f"covariates must be a DataFrame; got {type(covariates).__name__}.")


def _select(frame: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    """The wanted columns, or else all, with the lines numbered from 0."""
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.empty:
        raise ValueError(
            "The rows have no covariates. Give a table of covariates, or keep some columns of the "
            "input with metadata_columns=."
        )
    if wanted:
        frame = _respelt(frame, wanted)
        if absent := [name for name in wanted if name not in frame]:
            raise ValueError(
                f"There is no covariate {quoted(absent[0])}; there are {listed(frame.columns, 12)}."
            )
        frame = frame.loc[:, frame.columns.isin(wanted)].copy()
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise ValueError(f"Two covariates are named {quoted(repeated[0])}. Rename one.")
    for name in frame.select_dtypes([object, "string"]):
        frame[name] = pd.Series(map(_as_cell, frame[name]), dtype=object)
    return frame


def _as_cell(cell: Any) -> Any:
    """A number as it is, and anything else as text. Equal texts share one string."""
    return cell if isinstance(cell, Real | Decimal) else sys.intern(str(as_text(cell)))


def _respelt(frame: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    """The table, with a wanted name in the place of a title that matches it once `folded`."""
    spellings = {folded(name): name for name in wanted if name not in frame}

    def respell(title: str) -> str:
        return title if title in wanted else spellings.get(folded(title), title)

    return frame.rename(columns=respell)
