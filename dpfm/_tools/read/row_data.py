"""What the user gives for each row beside its counts: a label, a batch or a vector."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._model.recipe import Recipe
from dpfm._rows.counts import as_pandas
from dpfm._rows.joining import lines_for_rows
from dpfm._rows.matching import folded
from dpfm._support.files import reporting_damage
from dpfm._support.notes import listed, quoted
from dpfm._tools.read.options import Options
from dpfm._tools.read.request import ReadResult
from dpfm._tools.read.side_files import read_column


def given_values(given: Any, rows: pd.DataFrame, what: str) -> Any:
    """The "labels" or "batches" of the ``rows``, from a file, a Series or a sequence in order."""
    if isinstance(given, str | os.PathLike):
        return read_column(Path(given), rows, what)
    if isinstance(given, pd.Series):
        return given.iloc[lines_for_rows(rows, pd.DataFrame(index=given.index), what)]
    return given


def _metadata_column(rows: pd.DataFrame, batch_column: Any) -> Any:
    """The column that ``batch_column`` names. An exact match goes before one in another case."""
    matches = [name for name in rows if folded(str(name)) == folded(str(batch_column))]
    if not matches:
        others = listed(rows.columns, 12) or "none"
        raise ValueError(f"batch_column={quoted(batch_column)} is not in the metadata: {others}.")
    return batch_column if batch_column in matches else matches[0]


def keep_batches(result: ReadResult, options: Options, model_recipe: Recipe | None) -> None:
    """Put each row's batch in a column of the metadata, and name that in the recipe."""
    if options.batch_column is None and options.batches is None:
        return
    if options.batch_column is not None and options.batches is not None:
        raise ValueError("Give batches= or batch_column=, not both.")
    if model_recipe is not None and model_recipe.batch_column is None:
        raise ValueError("The model was fitted without batches, so new rows cannot have any.")
    rows = result.rows()
    if options.batch_column is None:
        column = None
        batches = given_values(options.batches, rows, "batches")
    else:
        column = _metadata_column(rows, options.batch_column)
        batches = rows[column].array
    if np.shape(batches) != (len(rows),):
        raise ValueError(f"batches= must hold one batch for each of the {len(rows):,} rows.")
    if column is None:
        batches = list(batches)  # so that pandas takes them in order, and not by an index
    name = str(column or "batch") if model_recipe is None else str(model_recipe.batch_column)
    result.recipe["batch_column"] = name
    result.metadata = rows.assign(**{name: batches})


def given_vectors(given: Any, rows: pd.DataFrame) -> Any:
    """The embeddings of the ``rows``, from a NumPy file, a data frame or an array.

    A data frame is joined to the rows by its index. Anything else is in their order.
    """
    given = as_pandas(given)
    if isinstance(given, pd.DataFrame):
        return given.iloc[lines_for_rows(rows, given[[]], "embeddings")]
    if not isinstance(given, str | os.PathLike):
        return given
    path = Path(given).expanduser()
    if path.suffix.lower() not in (".npy", ".npz"):
        raise ValueError(f"{path} is not a .npy or .npz file. Save the vectors with numpy.save.")
    with path.open("rb") as file, reporting_damage(path):
        contents = np.load(file)
        arrays = [contents] if isinstance(contents, np.ndarray) else list(contents.values())
    if len(arrays) != 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays. Save the vectors alone.")
    return arrays[0]
