"""The file of --fixed-topics."""

import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._loading import load
from dpfm._read.side_files import read_frame


def read_topics(path: Path) -> Any:
    """A model, or a table with names in its header and in its first column."""
    if zipfile.is_zipfile(path) and (zipfile.Path(path) / "dpfm.json").exists():
        return load(path)
    frame = read_frame(path)
    try:
        return frame.set_index(frame.columns[0]).apply(pd.to_numeric)
    except ValueError as error:
        raise ValueError(f"{path} must have only numbers beside its names: {error}.") from None
