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

from dpfm._support.escaping import inert_frame, printable
from dpfm._support.files import replacing, require_writable, writing_to


def say(*sentences: str) -> None:
    """Print one line on standard error, unless that has gone, as a terminal has after SIGHUP."""
    line = printable(" ".join(sentences).replace("\n", " ").strip())
    with suppress(OSError):
        print(f"dpfm: {line}", file=sys.stderr)


def drop_unwritable() -> None:
    """Flush the standard streams, and discard whatever cannot be written.

    Python would try again as it exits, and put 120 in the place of our exit status.
    """
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _for_json(value: Any) -> Any:
    """A stand-in for a value that the json module cannot write."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _json_lines(frame: pd.DataFrame) -> Iterator[str]:
    """Each line of the table as a JSON object. pandas would round each number to ten decimals."""
    has_value = frame.notna() & ~frame.isin([np.inf, -np.inf])
    cells = frame.astype(object).where(has_value, None)
    encoder = json.JSONEncoder(separators=(",", ":"), default=_for_json)
    return map(encoder.encode, cells.to_dict("records"))


def _summary_text(value: Any) -> str:
    """A value of a summary as a person would read it."""
    if isinstance(value, list):
        text = ",".join(map(str, value))
        return text if text else "none"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.5g}"
    return str(value)


def print_summary(arguments: argparse.Namespace, summary: dict[str, Any]) -> None:
    """Print a line for each name and value, or with --json, one object."""
    with text_output(None) as file:
        if arguments.json:
            print(json.dumps(summary, default=_for_json, indent=1), file=file)
            return
        for name, value in summary.items():
            print(f"{name.replace('_', ' ')}: {printable(_summary_text(value))}", file=file)


def require_free_output(output: str | None, *inputs: Any) -> None:
    """Raise, before the work, unless the output can be written and is none of the ``inputs``."""
    if output is None or output == "-":
        return
    require_writable(output)
    existing = [path for path in inputs if isinstance(path, str) and Path(path).exists()]
    if Path(output).exists() and any(map(Path(output).samefile, existing)):
        raise ValueError(f"{output} is an input too. Choose another output.")


class _Screened(io.TextIOBase):
    """A text file that spells out the control characters that are written to it."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> int:
        self._file.write(printable(text, kept="\t\n"))
        return len(text)


def _screened(file: IO[str]) -> Any:
    """The file itself if it is on disk, or else `_Screened`: a pipe often ends in a terminal."""
    with suppress(OSError):
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file
    return _Screened(file)


@contextmanager
def text_output(path: str | None) -> Iterator[IO[str]]:
    """A text file that replaces ``path``, or standard output for None or "-"."""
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
    """Write the tables as one, in the format that the output's name gives, or else as CSV.

    With --json and no output, the format is JSON.
    """
    output = None if arguments.output == "-" else arguments.output
    ending = "" if output is None else Path(output).suffix.lower()
    if ending in (".xlsx", ".xls", ".parquet", ".gz", ".npz", ".h5ad", ".dpfm"):
        raise ValueError(f"The output can be .csv, .tsv, .json or .jsonl, but not {ending}.")
    is_json_array = ending == ".json" or (arguments.json and output is None)
    separator = "\t" if ending == ".tsv" else ","
    n_rows = 0
    with text_output(output) as file:
        for frame in frames:
            if is_json_array:
                opening = "[\n" if n_rows == 0 else ",\n"
                file.write(opening + ",\n".join(_json_lines(frame)))
            elif ending == ".jsonl":
                file.write("\n".join(_json_lines(frame)) + "\n")
            else:
                inert_frame(frame).to_csv(
                    file, sep=separator, header=n_rows == 0, index=False, float_format="%.8g"
                )
            n_rows += len(frame)
        if is_json_array:
            file.write("\n]\n")
    if output is not None:
        print_summary(arguments, {"output": output, "rows": n_rows})
