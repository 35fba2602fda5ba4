"""A command's input, and its cluster."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from dpfm._cli.flags import given_options
from dpfm._data.shards import is_shard_folder
from dpfm._read import read
from dpfm._read.options import Options
from dpfm._utils.extras import require


def open_input(arguments: argparse.Namespace, like: Any = None, whole: bool = False) -> Any:
    """`Counts`; or the path of a folder of shards, which can be used without reading it whole."""
    options = given_options(arguments)
    if not whole and not options and is_shard_folder(Path(arguments.input)):
        return Path(arguments.input)
    return read(arguments.input, like=like, **options)


def input_files(arguments: argparse.Namespace) -> list[Any]:
    lists = [own.name for own in fields(Options) if own.metadata["kind"].startswith("file")]
    names = ("input", "model", "validation", "keywords", "fixed_topics", *lists)
    return [getattr(arguments, name, None) or None for name in names]


def open_client(arguments: argparse.Namespace) -> AbstractContextManager[Any]:
    if arguments.scheduler is None:
        return nullcontext()
    distributed = require("distributed", "dask", "--scheduler")
    try:
        return distributed.Client(arguments.scheduler, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"There is no Dask scheduler at {arguments.scheduler}.") from error
