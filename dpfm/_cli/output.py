"""Writing results, so that a user's text stays text in a terminal and in a spreadsheet."""

import argparse
import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from dpfm._utils.escaping import inert_frame, printable
from dpfm._utils.files import replacing, require_writable


def say(message: str) -> None:
    """One line on standard error."""
    print(f"dpfm: {printable(' '.join(message.split(chr(10))).strip())}", file=sys.stderr)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def print_json(result: Any) -> None:
    print(json.dumps(result, default=_plain, indent=1))


def print_summary(arguments: argparse.Namespace, summary: dict[str, Any]) -> None:
    if arguments.json:
        print_json(summary)
        return
    for name, value in summary.items():
        if isinstance(value, list):
            value = ",".join(map(str, value))
        elif isinstance(value, int | float):
            value = f"{value:,}" if isinstance(value, int) else f"{value:.5g}"
        print(f"{name.replace('_', ' ')}: {printable(str(value))}")


def require_free_output(output: str | None, *inputs: Any) -> None:
    """Before the work: the output can be written, and is none of the files that are read."""
    if output is None or output == "-":
        return
    require_writable(output)
    existing = [given for given in inputs if isinstance(given, str) and Path(given).exists()]
    if Path(output).exists() and any(map(Path(output).samefile, existing)):
        raise ValueError(f"{output} is an input too. Choose another output.")


@contextmanager
def text_output(path: str | None) -> Iterator[IO[str]]:
    if path is None or path == "-":
        yield sys.stdout
        return
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()


def write_rows(arguments: argparse.Namespace, frames: Iterable[pd.DataFrame]) -> None:
    """As CSV; as TSV or JSON by the output's name; and as JSON with --json and no output."""
    output = None if arguments.output == "-" else arguments.output
    ending = Path(output or "").suffix.lower()
    if ending in (".xlsx", ".xls", ".parquet", ".gz", ".npz", ".h5ad", ".dpfm"):
        raise ValueError(f"The output can be .csv, .tsv, .json or .jsonl, but not {ending}.")
    as_array = ending == ".json" or (arguments.json and output is None)
    n_rows = 0
    with text_output(output) as file:
        for frame in frames:
            if as_array or ending == ".jsonl":
                lines = frame.to_json(orient="records", lines=True).rstrip("\n")
                opening = ",\n" if n_rows else "[\n"
                file.write(opening + lines.replace("\n", ",\n") if as_array else f"{lines}\n")
            else:
                separator = "\t" if ending == ".tsv" else ","
                inert_frame(frame).to_csv(
                    file, sep=separator, header=not n_rows, index=False, float_format="%.8g"
                )
            n_rows += len(frame)
        file.write("\n]\n" * as_array)
    if output is not None:
        print_summary(arguments, {"output": output, "rows": n_rows})
