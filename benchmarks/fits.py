"""Fits that several commands share."""

import argparse
from pathlib import Path

from scipy.sparse import csr_array

import dpfm
from dpfm._rows.row_summary import RowSummary
from dpfm._support.arrays import stream_key


def add_keep_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep", type=Path, help="a folder of fits, to use again; empty it after a change"
    )


def fitted(matrix: csr_array, arguments: argparse.Namespace, **settings) -> dpfm.DPFM:
    model = dpfm.DPFM(**settings)
    if arguments.keep is None:
        return model.set_params(n_jobs=arguments.threads).fit(matrix)
    path = arguments.keep / f"{stream_key(RowSummary.of(matrix).fingerprint, repr(model)):x}.dpfm"
    if not path.exists():
        arguments.keep.mkdir(parents=True, exist_ok=True)
        model.set_params(n_jobs=arguments.threads).fit(matrix).save(path)
    return dpfm.load(path).set_params(n_jobs=arguments.threads)
