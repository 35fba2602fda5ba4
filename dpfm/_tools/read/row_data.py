"""What the user gives for each row beside its counts: a label, a batch or a vector."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.recipe import Recipe
from dpfm._rows.counts import as_pandas
from dpfm._rows.joining import lines_for_rows
from dpfm._rows.matching import folded, unused_title
from dpfm._rows.number_tables import stacked, vectors_for_rows
from dpfm._support.arrays import Array
from dpfm._support.files import reporting_damage
from dpfm._support.notes import listed, quoted
from dpfm._tools.read.options import Options
from dpfm._tools.read.request import ReadResult
from dpfm._tools.read.side_files import read_column, read_numbers


def given_values(given: Any, rows: pd.DataFrame, what: str) -> Any:
    """The "labels" or "batches" of the ``rows``, from a file, a Series or a sequence in order."""
    if isinstance(given, str | os.PathLike):
        return read_column(Path(given), rows, what)
    if isinstance(given, pd.Series):
        return given.iloc[lines_for_rows(rows, pd.DataFrame(index=given.index), what)]
    return given


def _metadata_column(rows: pd.DataFrame, option: str, title: Any) -> Any:
    """The column that an option names. An exact match goes before one in another case."""
    matches = [name for name in rows if folded(str(name)) == folded(str(title))]
    if not matches:
        others = listed(rows.columns, 12) or "none"
        raise ValueError(f"{option}={quoted(title)} is not in the metadata: {others}.")
    return title if title in matches else matches[0]


def keep_batches(result: ReadResult, options: Options, model_recipe: Recipe | None) -> None:
    """Put each row's batch in a column of the metadata, and name that in the recipe."""
    if options.batch_column is None and options.batches is None:
        return
    if options.batch_column is not None and options.batches is not None:
        raise ValueError("Give batches= or batch_column=, not both.")
    if model_recipe is not None and model_recipe.batch_column is None:
        raise ValueError("The model was fitted without batches, so new rows cannot have any.")
    rows = result.rows()
    if options.batch_column is not None:
        column = _metadata_column(rows, "batch_column", options.batch_column)
        result.metadata = rows.rename(columns={column: str(column)})
        result.recipe["batch_column"] = str(column)
        return
    batches = given_values(options.batches, rows, "batches")
    if np.shape(batches) != (len(rows),):
        raise ValueError(f"batches= must hold one batch for each of the {len(rows):,} rows.")
    title = unused_title("batch" if model_recipe is None else str(model_recipe.batch_column), rows)
    result.recipe["batch_column"] = title
    result.metadata = rows.assign(**{title: list(batches)})  # a list is taken in order


def take_vector_column(result: ReadResult, title: str) -> Array:
    """The embeddings in a column of the metadata, which then no longer has it."""
    rows = result.rows()
    column = _metadata_column(rows, "embeddings", title)
    result.metadata = rows.drop(columns=column)
    result.recipe["embedding_column"] = str(column)
    return stacked(rows[column])


def given_vectors(given: Any, rows: pd.DataFrame, thousands: str | None) -> Any:
    """The embeddings of the ``rows``. A table is joined to them, and an array is in their order."""
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        if path.suffix.lower() in (".npy", ".npz"):
            return _numpy_file(path)
        given = read_numbers(path, thousands=thousands)
    given = as_pandas(given)
    if isinstance(given, pd.Series):
        given = given.to_frame()
    return vectors_for_rows(rows, given) if isinstance(given, pd.DataFrame) else given


def _numpy_file(path: Path) -> Array:
    with path.open("rb") as file, reporting_damage(path):
        contents = np.load(file)
        arrays = [contents] if isinstance(contents, np.ndarray) else list(contents.values())
    if len(arrays) != 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays. Save the vectors alone.")
    return arrays[0]
