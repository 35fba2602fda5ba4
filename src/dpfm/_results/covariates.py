"""What is known of each row beside its counts, in the rows' order."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from dpfm._counts import as_pandas
from dpfm._data.joining import line_up, row_details
from dpfm._data.matching import as_text, folded
from dpfm._utils.notes import listed, quoted


def covariate_names(X: Any, given: Any) -> list[str]:
    return list(map(str, (next(row_details(X)) if given is None else _as_frame(given)).columns))


def gather(X: Any, given: Any, wanted: Collection[str] = ()) -> pd.DataFrame:
    """The wanted covariates, or else all, with a line for each row of ``X`` in its order."""
    if given is None:
        return pd.concat([_narrowed(own, wanted) for own in row_details(X)], ignore_index=True)
    given = _as_frame(given)
    places = line_up(pd.concat(row_details(X)), given, "covariates", wanted)
    return _narrowed(given.iloc[places], wanted)


def _as_frame(given: Any) -> pd.DataFrame:
    if not isinstance(frame := as_pandas(given), pd.DataFrame | pd.Series):
        raise ValueError(f"covariates must be a DataFrame; got {type(given).__name__}.")
    return frame if isinstance(frame, pd.DataFrame) else frame.to_frame()


def _narrowed(frame: pd.DataFrame, wanted: Collection[str]) -> pd.DataFrame:
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.empty:
        raise ValueError(
            "The rows have no covariates. Give a table of covariates, or keep some columns of the "
            "input with metadata_columns=."
        )
    if wanted:
        spelt = {folded(name): name for name in wanted if name not in frame}
        frame = frame.rename(
            columns=lambda own: own if own in wanted else spelt.get(folded(own), own)
        )
        if absent := [name for name in wanted if name not in frame]:
            raise ValueError(
                f"There is no covariate {quoted(absent[0])}; there are {listed(frame.columns, 12)}."
            )
        frame = frame.loc[:, frame.columns.isin(wanted)].copy()
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()]
        raise ValueError(f"Two covariates are named {quoted(twice[0])}. Rename one.")
    for name in frame.select_dtypes([object, "string"]):  # equal cells then share one string
        frame[name] = frame[name].map(as_text).astype("category").astype(object)
    return frame
