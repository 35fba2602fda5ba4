"""Writing results, so that a user's text stays text in a terminal and in a spreadsheet."""

import argparse
import io
import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from dpfm._utils.escaping import inert_frame, printable
from dpfm._utils.files import replacing, require_writable, writing_to


def say(*sentences: str) -> None:
    """One line on standard error, unless that has gone, as a terminal has after SIGHUP."""
    line = printable(" ".join(sentences).replace("\n", " ").strip())
    with suppress(OSError):
        print(f"dpfm: {line}", file=sys.stderr)


def drop_unwritable() -> None:
    """Python would try again as it exits, and put 120 in the place of our exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _json_lines(frame: pd.DataFrame) -> Iterator[str]:
    """pandas would round each number to ten decimals."""
    cells = frame.astype(object).where(frame.notna() & ~frame.isin([np.inf, -np.inf]), None)
    encoder = json.JSONEncoder(separators=(",", ":"), default=_plain)
    return map(encoder.encode, cells.to_dict("records"))


def print_summary(arguments: argparse.Namespace, summary: dict[str, Any]) -> None:
    with text_output(None) as file:
        if arguments.json:
            print(json.dumps(summary, default=_plain, indent=1), file=file)
            return
        for name, value in summary.items():
            if isinstance(value, list):
                value = ",".join(map(str, value)) or "none"
            elif isinstance(value, int | float):
                value = f"{value:,}" if isinstance(value, int) else f"{value:.5g}"
            print(f"{name.replace('_', ' ')}: {printable(str(value))}", file=file)


def require_free_output(output: str | None, *inputs: Any) -> None:
    """Before the work: the output can be written, and is none of the files that are read."""
    if output is None or output == "-":
        return
    require_writable(output)
    existing = [given for given in inputs if isinstance(given, str) and Path(given).exists()]
    if Path(output).exists() and any(map(Path(output).samefile, existing)):
        raise ValueError(f"{output} is an input too. Choose another output.")


class _Screened(io.TextIOBase):
    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> int:
        self._file.write(printable(text, kept="\t\n"))
        return len(text)


def _screened(file: IO[str]) -> Any:
    """Only a file on disk gets names exactly. A pipe often ends in a terminal."""
    with suppress(OSError):
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file
    return _Screened(file)


@contextmanager
def text_output(path: str | None) -> Iterator[IO[str]]:
    if path is None or path == "-":
        with writing_to("standard output"):
            yield _screened(sys.stdout)
            sys.stdout.flush()
        return
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield _screened(text)
        finally:
            text.detach()


def write_rows(arguments: argparse.Namespace, frames: Iterable[pd.DataFrame]) -> None:
    """As CSV; as TSV or JSON by the output's name; and as JSON with --json and no output."""
    output = None if arguments.output == "-" else arguments.output
    ending = Path(output or "").suffix.lower()
    if ending in (".xlsx", ".xls", ".parquet", ".gz", ".npz", ".h5ad", ".dpfm"):
        raise ValueError(f"The output can be .csv, .tsv, .json or .jsonl, but not {ending}.")
    as_array = ending == ".json" or (arguments.json and output is None)
    n_rows, layout = 0, {"sep": "\t" if ending == ".tsv" else ",", "float_format": "%.8g"}
    with text_output(output) as file:
        for frame in frames:
            if as_array:
                file.write((",\n" if n_rows else "[\n") + ",\n".join(_json_lines(frame)))
            elif ending == ".jsonl":
                file.write("\n".join(_json_lines(frame)) + "\n")
            else:
                inert_frame(frame).to_csv(file, header=not n_rows, index=False, **layout)
            n_rows += len(frame)
        file.write("\n]\n" * as_array)
    if output is not None:
        print_summary(arguments, {"output": output, "rows": n_rows})
