"""The rows' vectors, from an array, a file or a model."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpfm._counts import as_pandas
from dpfm._data.joining import line_up
from dpfm._utils.files import reporting_damage

_FILES = ".npy", ".npz", ".csv", ".tsv", ".txt", ".parquet"


def model_name(given: Any) -> str | None:
    """Of the model that ``embeddings=`` names, if it names one. A folder goes by its full path."""
    if not isinstance(given, str | os.PathLike):
        return None
    if (path := Path(given).expanduser()).is_dir():
        return str(path.resolve())
    is_file = path.is_file() or path.suffix.lower() in _FILES or not isinstance(given, str)
    return None if is_file else str(given)


def given_vectors(given: Any, rows: pd.DataFrame) -> Any:
    """A data frame is joined to the ``rows`` by its index. Anything else is in their order."""
    if isinstance(given := as_pandas(given), pd.DataFrame):
        return given.iloc[line_up(rows, given[[]], "embeddings")]
    if not isinstance(given, str | os.PathLike):
        return given
    if (path := Path(given).expanduser()).suffix.lower() not in _FILES[:2]:
        raise ValueError(f"{path} is not a .npy or .npz file. Save the vectors with numpy.save.")
    with path.open("rb") as file, reporting_damage(path):
        found = np.load(file)
        arrays = [found] if isinstance(found, np.ndarray) else list(found.values())
    if len(arrays) != 1:
        raise ValueError(f"{path} holds {len(arrays)} arrays. Save the vectors alone.")
    return arrays[0]
