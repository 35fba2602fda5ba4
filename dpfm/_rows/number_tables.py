"""Side tables that are mostly numbers: vectors, and known topics."""

from typing import Any

import numpy as np
import pandas as pd

from dpfm._rows.column_types import typed
from dpfm._rows.joining import IDENTIFIER, key_columns, lines_for_rows, numbers_its_lines
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, quoted

_LISTS = (list, tuple, np.ndarray)


def _typed_columns(table: pd.DataFrame, what: str) -> list[pd.Series]:
    """Each column with the type that a covariate would have. ``what`` names the table."""
    columns = []
    for _, cells in table.items():
        try:
            columns.append(typed(cells, table.attrs.get("thousands")))
        except ValueError as error:
            raise ValueError(f"In {what}, {quoted(cells.name)} holds {error.__cause__}.") from None
    return columns


def _is_whole(column: pd.Series) -> bool:
    return bool((column.dropna() % 1 == 0).all())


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

    columns = _typed_columns(table, "the embeddings")
    is_number = np.array([column.dtype == float for column in columns], bool)
    is_whole = is_number.copy()
    is_whole[is_number] = [_is_whole(columns[place]) for place in np.flatnonzero(is_number)]
    has_fractions = (is_number & ~is_whole).any()
    # A key has text or whole numbers. Where the vectors are whole too, it has to have a title.
    could_be_key = ~is_number | (is_whole & (has_fractions | _has_key_title(table, rows)))
    lines = lines_for_rows(rows, table.loc[:, could_be_key], "embeddings")
    keys = key_columns(rows, table.loc[:, could_be_key])
    dimensions = []
    for place in np.flatnonzero(is_number):
        cells = table.iloc[:, place]
        if cells.name in keys or numbers_its_lines(cells):
            continue
        if could_be_key[place] and columns[place].nunique() > 1:
            raise ValueError(
                f"In the embeddings, {quoted(cells.name)} has whole numbers, and is no key that "
                "the rows have too. Leave it out; or, if it is a dimension, give an array."
            )
        dimensions.append(columns[place].to_numpy(np.float32)[lines])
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
    columns = _typed_columns(table, what)
    name_places = [place for place, column in enumerate(columns) if column.dtype != float]
    if len(name_places) > 1:
        titles = listed(table.columns[name_places])
        raise ValueError(f"{what} has text in {titles}. Keep only one column of names.")
    left_out: list[Any] = list(name_places)
    if first_may_be_names and columns[0].dtype == float and _are_ids(columns[0]):
        has_title_of_id = IDENTIFIER.fullmatch(str(table.columns[0]))
        others = [column for column in columns[1:] if column.dtype == float]
        if not has_title_of_id and all(map(_is_whole, others)):
            raise ValueError(
                f"In {what}, {quoted(table.columns[0])} may hold names or weights. Start the table "
                'with a column of names that is called "id".'
            )
        left_out.append(0)
    weights = [column for place, column in enumerate(columns) if place not in left_out]
    if not weights:
        raise ValueError(f"{what} has no column of numbers.")
    index = pd.Index(table.iloc[:, left_out[0]]) if left_out else table.index
    return pd.concat([column.set_axis(range(len(index))) for column in weights], axis=1).set_axis(
        index
    )


def _are_ids(column: pd.Series) -> bool:
    return column.is_unique and _is_whole(column)
