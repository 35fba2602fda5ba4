"""The flags by which a command is told of covariates."""

import argparse

import pandas as pd

from dpfm._cli.command import argument
from dpfm._read import read_frame

COVARIATES = argument(
    "--covariates",
    "a table with a line for each row, matched by name or else by order (default: INPUT's own)",
    "FILE",
)
CLUSTER = argument("--cluster", "a covariate, such as the author, whose rows go together", "NAME")


def given_covariates(arguments: argparse.Namespace) -> pd.DataFrame | None:
    return None if arguments.covariates is None else read_frame(arguments.covariates)
