"""What a command reads: its input, covariates and known topics. And its cluster."""

import argparse
import zipfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._loading import load
from dpfm._rows.shards import is_shard_folder
from dpfm._support.extras import require
from dpfm._tools.cli.flags import given_options
from dpfm._tools.read import read
from dpfm._tools.read.options import Options
from dpfm._tools.read.side_files import read_frame


def open_input(arguments: argparse.Namespace, like: Any = None, whole: bool = False) -> Any:
    """The input as `Counts`, or the path of a folder of shards, which need not be read whole."""
    options = given_options(arguments)
    if not whole and not options and is_shard_folder(Path(arguments.input)):
        return Path(arguments.input)
    return read(arguments.input, like=like, **options)


def given_covariates(arguments: argparse.Namespace) -> pd.DataFrame | None:
    """The table that --covariates names, if any."""
    if arguments.covariates is None:
        return None
    return read_frame(Path(arguments.covariates).expanduser(), thousands=arguments.thousands)


def _holds_names(column: pd.Series) -> bool:
    """Whether a column has any text, or else whole numbers that never repeat, as ids do."""
    numbers = pd.to_numeric(column, errors="coerce")
    return bool(numbers.isna().any() or (numbers.is_unique and (numbers % 1 == 0).all()))


def read_topics(path: Path) -> Any:
    """Read known topics: a model, or a table with a header, and names in any first column."""
    if zipfile.is_zipfile(path) and (zipfile.Path(path) / "dpfm.json").exists():
        return load(path)
    frame = read_frame(path)
    if _holds_names(frame.iloc[:, 0]):
        frame = frame.set_index(frame.columns[0])
    try:
        return frame.apply(pd.to_numeric)
    except ValueError as error:
        raise ValueError(f"{path} must have only numbers beside its names: {error}.") from None


def input_files(arguments: argparse.Namespace) -> list[Any]:
    """The values of all the arguments that may name a file to read; None where there is none."""
    names = ["input", "model", "validation", "keywords", "fixed_topics"]
    names += [field.name for field in fields(Options) if field.metadata["kind"].startswith("file")]
    values = [getattr(arguments, name, None) for name in names]
    return [value if value else None for value in values]


def open_client(arguments: argparse.Namespace) -> AbstractContextManager[Any]:
    """A context that gives the client of the cluster at --scheduler, or None without one."""
    if arguments.scheduler is None:
        return nullcontext()
    distributed = require("distributed", "dask", "--scheduler")
    try:
        return distributed.Client(arguments.scheduler, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"There is no Dask scheduler at {arguments.scheduler}.") from error
