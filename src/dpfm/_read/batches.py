"""Each row's batch, which is kept in a column of its metadata."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._data.joining import line_up
from dpfm._data.matching import folded
from dpfm._read.options import Options
from dpfm._read.request import ReadResult
from dpfm._read.side_files import read_labels
from dpfm._recipe import Recipe
from dpfm._utils.notes import listed, quoted


def keep_batches(found: ReadResult, options: Options, model: Recipe | None) -> None:
    column: Any = options.batch_column
    if column is None and options.batches is None:
        return
    if column is not None and options.batches is not None:
        raise ValueError("Give batches= or batch_column=, not both.")
    if model is not None and model.batch_column is None:
        raise ValueError("The model was fitted without batches, so new rows cannot have any.")
    rows = pd.DataFrame(index=range(found.shape[0])) if found.metadata is None else found.metadata
    named, given = (
        rows if found.row_names is None else rows.set_axis(found.row_names),
        options.batches,
    )
    if column is not None:
        if not (same := [own for own in rows if folded(str(own)) == folded(str(column))]):
            others = listed(rows.columns, 12) or "none"
            raise ValueError(f"batch_column={quoted(column)} is not in the metadata: {others}.")
        given = rows[column := column if column in same else same[0]].array
    elif isinstance(given, str | os.PathLike):
        given = read_labels(Path(given), named)
    elif isinstance(given, pd.Series):
        given = given.iloc[line_up(named, pd.DataFrame(index=given.index), "batches")].array
    if np.shape(given) != (len(rows),):
        raise ValueError(f"batches= must hold one batch for each of the {len(rows):,} rows.")
    found.recipe["batch_column"] = name = str(model.batch_column if model else column or "batch")
    found.metadata = rows.assign(**{name: given if column is not None else list(given)})
