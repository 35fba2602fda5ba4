"""What a command reads: its input, covariates and known topics. And its cluster."""

import argparse
import zipfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from dpfm._loading import load
from dpfm._rows.number_tables import named_weights
from dpfm._rows.shards import is_shard_folder
from dpfm._support.extras import require
from dpfm._tools.cli.flags import given_options
from dpfm._tools.read import read
from dpfm._tools.read.options import Options
from dpfm._tools.read.side_files import read_frame, read_numbers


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


def read_topics(path: Path, thousands: str | None) -> Any:
    """Read known topics: a model, or a table of weights, which may have a column of names."""
    if zipfile.is_zipfile(path) and (zipfile.Path(path) / "dpfm.json").exists():
        return load(path)
    table = read_numbers(path, thousands=thousands)
    return named_weights(table, str(path), first_may_be_names=True)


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
