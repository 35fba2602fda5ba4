"""The flags by which a command is told of covariates."""

import argparse
from pathlib import Path

import pandas as pd

from dpfm._cli.command import argument
from dpfm._read.side_files import read_frame

COVARIATES = argument(
    "--covariates",
    "a table with a line for each row, matched by a key or else by order (default: INPUT's own)",
    "FILE",
)
CLUSTER = argument("--cluster", "a covariate, such as the author, whose rows go together", "NAME")


def given_covariates(arguments: argparse.Namespace) -> pd.DataFrame | None:
    if arguments.covariates is None:
        return None
    return read_frame(Path(arguments.covariates).expanduser(), thousands=arguments.thousands)
