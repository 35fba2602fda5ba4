"""What the user gives for each row beside its counts: a label, a batch or a vector."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_pandas
from dpfm._data.joining import line_up
from dpfm._data.matching import folded
from dpfm._read.options import Options
from dpfm._read.request import ReadResult
from dpfm._read.side_files import read_column
from dpfm._recipe import Recipe
from dpfm._utils.files import reporting_damage
from dpfm._utils.notes import listed, quoted


def given_values(given: Any, rows: pd.DataFrame, what: str) -> Any:
    """The "labels" or "batches" of the ``rows``, from a file, a Series or a sequence in order."""
    if isinstance(given, str | os.PathLike):
        return read_column(Path(given), rows, what)
    if isinstance(given, pd.Series):
        return given.iloc[line_up(rows, pd.DataFrame(index=given.index), what)]
    return given


def keep_batches(found: ReadResult, options: Options, model: Recipe | None) -> None:
    """Put each row's batch in a column of the metadata, and name that in the recipe."""
    column: Any = options.batch_column
    if column is None and options.batches is None:
        return
    if column is not None and options.batches is not None:
        raise ValueError("Give batches= or batch_column=, not both.")
    if model is not None and model.batch_column is None:
        raise ValueError("The model was fitted without batches, so new rows cannot have any.")
    rows = found.rows()
    if column is not None:
        if not (same := [own for own in rows if folded(str(own)) == folded(str(column))]):
            others = listed(rows.columns, 12) or "none"
            raise ValueError(f"batch_column={quoted(column)} is not in the metadata: {others}.")
        column = column if column in same else same[0]
    given = given_values(options.batches, rows, "batches") if column is None else rows[column].array
    if np.shape(given) != (len(rows),):
        raise ValueError(f"batches= must hold one batch for each of the {len(rows):,} rows.")
    found.recipe["batch_column"] = name = str(model.batch_column if model else column or "batch")
    found.metadata = rows.assign(**{name: list(given) if column is None else given})


def given_vectors(given: Any, rows: pd.DataFrame) -> Any:
    """A data frame is joined to the ``rows`` by its index. Anything else is in their order."""
    if isinstance(given := as_pandas(given), pd.DataFrame):
        return given.iloc[line_up(rows, given[[]], "embeddings")]
    if not isinstance(given, str | os.PathLike):
        return given
    if (path := Path(given).expanduser()).suffix.lower() not in (".npy", ".npz"):
        raise ValueError(f"{path} is not a .npy or .npz file. Save the vectors with numpy.save.")
    with path.open("rb") as file, reporting_damage(path):
        found = np.load(file)
        arrays = [found] if isinstance(found, np.ndarray) else list(found.values())
    if len(arrays) != 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays. Save the vectors alone.")
    return arrays[0]
