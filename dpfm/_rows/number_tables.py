"""Side tables that are mostly numbers: vectors, and known topics."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from dpfm._rows.column_types import typed
from dpfm._rows.joining import IDENTIFIER, UNNAMED, key_columns, lines_for_rows
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, quoted

_LISTS = (list, tuple, np.ndarray)


def _as_numbers(cells: pd.Series, thousands: str | None, what: str) -> Array | None:
    """The numbers in a column, typed as a covariate is; or None if it holds something else."""
    try:
        values = typed(cells, thousands, is_code=bool(IDENTIFIER.fullmatch(str(cells.name))))
    except ValueError as error:
        raise ValueError(f"In {what}, {quoted(cells.name)} holds {error.__cause__}.") from None
    return values.to_numpy() if values.dtype == float else None


def _number_columns(table: pd.DataFrame, what: str) -> list[Array | None]:
    """Each column's numbers, or None for a column of text. ``what`` names the table."""
    thousands = table.attrs.get("thousands")
    # Usually all but the first column are numbers. They may be many, so they are typed as one.
    later = table.iloc[:, 1:]
    if later.size:
        with suppress(ValueError):
            cells = pd.Series(later.to_numpy().ravel(order="F"), name="cells")
            values = _as_numbers(cells, thousands, what)
            if values is not None:
                first = _as_numbers(table.iloc[:, 0], thousands, what)
                return [first, *values.reshape(later.shape[::-1])]
    return [_as_numbers(cells, thousands, what) for _, cells in table.items()]


def _is_whole(values: Array | None) -> bool:
    return values is not None and not np.nan_to_num(values % 1).any()


def _has_vectors(column: pd.Series) -> bool:
    return column.dtype == object and any(isinstance(cell, _LISTS) for cell in column.dropna()[:1])


def stacked(vectors: pd.Series) -> Array:
    """A column of vectors as one table. A row that has none gets zeros."""
    has_vector = vectors.notna().to_numpy()
    lengths = {np.size(vector) for vector in vectors[has_vector]}
    if len(lengths) != 1 or not _has_vectors(vectors):
        raise ValueError(
            f"The embeddings in {quoted(vectors.name)} must each be a list of numbers, all of one "
            "length. A CSV file cannot hold such lists; use Parquet or JSON."
        )
    table = np.zeros((len(vectors), lengths.pop()), np.float32)
    table[has_vector] = vectors[has_vector].tolist()
    return table


def vectors_for_rows(rows: pd.DataFrame, table: pd.DataFrame) -> Array:
    """The vectors of the ``rows``, from a table with one column of them, or one for each number."""
    has_vectors = np.array([_has_vectors(cells) for _, cells in table.items()], bool)
    if has_vectors.sum() > 1:
        raise ValueError(
            f"The embeddings may be in {listed(table.columns[has_vectors])}. Give one."
        )
    if has_vectors.any():
        lines = lines_for_rows(rows, table.loc[:, ~has_vectors], "embeddings")
        return stacked(table.iloc[:, has_vectors.argmax()])[lines]

    columns = _number_columns(table, "the embeddings")
    is_text = np.array([values is None for values in columns], bool)
    is_whole = np.array(list(map(_is_whole, columns)), bool)
    has_fractions = (~is_text & ~is_whole).any()
    # A key has text or whole numbers. Where the vectors are whole too, its title has to show it.
    could_be_key = is_text | (is_whole & (has_fractions | _has_key_title(table, rows)))
    lines = lines_for_rows(rows, table.loc[:, could_be_key], "embeddings")
    keys = key_columns(rows, table.loc[:, could_be_key])
    dimensions = []
    for title, values, is_doubtful in zip(table.columns, columns, could_be_key, strict=True):
        is_saved_index = is_doubtful and re.fullmatch(f"{UNNAMED}|index", str(title).lower())
        if values is None or title in keys or is_saved_index:
            continue
        if is_doubtful and np.ptp(values) > 0:
            raise ValueError(
                f"In the embeddings, {quoted(title)} has whole numbers, and is no key that the "
                "rows have too. Leave it out; or, if it is a dimension, give an array."
            )
        dimensions.append(values[lines].astype(np.float32))
    if not dimensions:
        raise ValueError(f"The embeddings have no column of numbers, but {listed(table, 6)}.")
    return np.column_stack(dimensions)


def _has_key_title(table: pd.DataFrame, rows: pd.DataFrame) -> Array:
    """Whether each column is called an id, or as one of the rows' own columns is."""
    own_titles = {str(title).lower() for title in (*rows.index.names, *rows.columns)}
    titles = [str(title) for title in table.columns]
    return np.array(
        [title.lower() in own_titles or bool(IDENTIFIER.fullmatch(title)) for title in titles]
    )


def named_weights(table: pd.DataFrame, what: str, first_may_be_names: bool) -> pd.DataFrame:
    """A table of weights, with the names of its lines as its index.

    Those are in its one column of text; or, if they may be, in a first column of whole numbers.
    """
    columns = _number_columns(table, what)
    of_names = [place for place, values in enumerate(columns) if values is None]
    if len(of_names) > 1:
        titles = listed(table.columns[of_names])
        raise ValueError(f"{what} has text in {titles}. Keep only one column of names.")
    if first_may_be_names and _is_whole(columns[0]) and table.iloc[:, 0].is_unique:
        are_all_whole = all(_is_whole(values) for values in columns if values is not None)
        if are_all_whole and not IDENTIFIER.fullmatch(str(table.columns[0])):
            raise ValueError(
                f"In {what}, {quoted(table.columns[0])} may hold names or weights. Start the table "
                'with a column of names that is called "id".'
            )
        of_names.append(0)  # which only numbers the lines, if there is a column of text too
    of_weights = [place for place in range(len(columns)) if place not in of_names]
    if not of_weights:
        raise ValueError(f"{what} has no column of numbers.")
    index = pd.Index(table.iloc[:, of_names[0]]) if of_names else table.index
    weights = np.array([columns[place] for place in of_weights]).T
    return pd.DataFrame(weights, index, table.columns[of_weights])
