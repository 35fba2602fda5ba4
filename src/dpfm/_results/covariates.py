"""What is known of each row beside its counts: finding it, matching it to the rows, typing it."""

from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from dpfm._counts import Counts, as_table, is_anndata
from dpfm._data.inputs import new_parts
from dpfm._data.sources import is_streamed
from dpfm._read.cells import as_text
from dpfm._utils.notes import counted, listed, note, quoted

_MISSING = ("", "NA", "N/A", "NaN", "nan", "NULL", "null", "None", ".")  # among numbers or dates
_DATE = r"\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?"


def gather(X: Any, given: Any, wanted: Collection[str] | None = None) -> pd.DataFrame:
    """The wanted covariates, or else all, with a line for each row of ``X`` in its order."""
    if given is None:
        frames = [_narrowed(_own(part), wanted) for part in _parts(X)]
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    if not isinstance(given, pd.DataFrame):
        raise ValueError(f"covariates must be a pandas DataFrame; got {type(given).__name__}.")
    return _narrowed(_matched(X, given), wanted)


def _parts(X: Any) -> Iterator[Counts]:
    if isinstance(X, Counts):
        yield X
    elif is_streamed(X):
        yield from new_parts(None, X)
    else:
        part = as_table(X)
        yield Counts(part.matrix, None, part.row_names, metadata=X.obs) if is_anndata(X) else part


def _own(part: Counts) -> pd.DataFrame:
    """The labels are a covariate too, under the name of the column that they came from."""
    frame, name = part.metadata, str(part._recipe.label_column or "label")
    return frame if part.labels is None or name in frame else frame.assign(**{name: part.labels})


def _narrowed(frame: pd.DataFrame, wanted: Collection[str] | None) -> pd.DataFrame:
    frame = frame.rename(columns=str).reset_index(drop=True)
    if frame.columns.empty:
        raise ValueError(
            "The rows have no covariates. Give a table of covariates, or keep some columns of the "
            "input with metadata_columns=."
        )
    if wanted is not None:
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


def _are_names(index: pd.Index) -> bool:
    """And not the positions that pandas and the reader give to rows without names."""
    return index.name is not None or not pd.api.types.is_integer_dtype(index)


def _keys(given: pd.DataFrame, names: pd.Index) -> pd.Index | None:
    """The table's own names for the rows, if it has any."""
    if not _are_names(names):
        return None
    if list(given.columns).count(names.name) == 1:
        return pd.Index(given[names.name]).map(as_text)
    if _are_names(given.index):
        return given.index.map(as_text)
    if given.shape[1] > 1:
        first = pd.Index(given.iloc[:, 0]).map(as_text)
        if first.is_unique and first.isin(names.map(as_text)).any():
            return first
    return None


def _matched(X: Any, given: pd.DataFrame) -> pd.DataFrame:
    """By name, if the table's index or a column holds the rows' names; or else by order."""
    indexes = [part.metadata.index for part in _parts(X)]
    names = indexes[0].append(indexes[1:])
    if names.equals(given.index) and names.name not in given.columns:
        return given
    if (keys := _keys(given, names)) is None:
        if len(given) != len(names):
            raise ValueError(
                f"The covariates have {counted(len(given), 'line')}, but there are "
                f"{counted(len(names), 'row')}. Give a line for each row, in order, or a first "
                "column of the rows' names."
            )
        if _are_names(names) or not (is_streamed(X) or names.is_monotonic_increasing):
            note("The covariates do not hold the rows' names, so they are matched by their order.")
        return given
    if keys.equals(rows := names.map(as_text)):
        return given
    if keys.has_duplicates:
        raise ValueError(f"The covariates name the row {quoted(keys[keys.duplicated()][0])} twice.")
    places = keys.get_indexer(rows)
    if (absent := places < 0).any():
        raise ValueError(
            f"The covariates have no line for {counted(absent.sum(), 'row')} of {len(rows):,}: "
            f"{listed(rows[absent])}. They name {listed(keys)}."
        )
    return given.iloc[places]


def typed(column: pd.Series) -> pd.Series:
    """As numbers, dates or categories. Text that is all numbers, or all ISO dates, is those."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).where(lambda own: own.abs() < float("inf"))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = pd.Series(distinct, dtype=object).fillna("").map(as_text).str.strip()
    return _parsed(texts, str(column.name)).iloc[codes].set_axis(column.index)


def _parsed(texts: pd.Series, name: str) -> pd.Series:
    present = texts.mask(texts.isin(_MISSING))
    numbers = pd.to_numeric(present, errors="coerce")
    if numbers.count() == present.count():
        return typed(numbers)
    if present.dropna().str.fullmatch(_DATE).all():
        dates = pd.to_datetime(present, errors="coerce", format="ISO8601", utc=True)
        if dates.count() == present.count():
            return typed(dates)
    if numbers.count() > 0.8 * present.count():
        note(
            f"The covariate {quoted(name)} is taken as groups, not as numbers, since it holds "
            f"{listed(present[numbers.isna()].dropna())}."
        )
    return texts.mask(texts == "").astype("category")
