"""Reading generated files: a table of the paper's medical size, and the parsers' formats."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer

import dpfm
from benchmarks.reporting import Table, in_new_process

PATIENTS, DRUGS = 131_264, 1_019


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lines", type=int, default=4_400_000)
    parser.add_argument("--texts", type=Path, nargs="+", help="tables with a column called text")


def seconds(call: Callable[[], object]) -> tuple[float, float]:
    """On the clock, and of the processor."""
    started, used = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - started, time.process_time() - used


def by_pandas(path: str) -> None:
    """The least that turning a long table into numbered rows and columns takes."""
    table = pd.read_csv(path)
    pd.factorize(table["patient"])
    pd.factorize(table["drug"])


def write_files(folder: Path, n_lines: int) -> None:
    """The table's lines are in no order, which is the slower case."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(PATIENTS, size=n_lines), rng.zipf(1.2, n_lines) % DRUGS
    counts = rng.geometric(0.5, n_lines)
    drugs = np.array([f"Drug number {at} 0.5 mg" for at in range(DRUGS)], object)
    table = {"patient": rows + 10**7, "drug": drugs[columns], "count": counts}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)

    matrix = sparse.csr_matrix((counts, (rows, columns)))
    lengths = np.diff(matrix.indptr)
    dump_svmlight_file(matrix, lengths, str(folder / "counts.svm"))
    (folder / "counts.ldac").write_bytes((folder / "counts.svm").read_bytes())
    cells = matrix.tocoo()
    with (folder / "docword.txt").open("w") as file:
        print(*matrix.shape, matrix.nnz, sep="\n", file=file)
        entries = pd.DataFrame({"row": cells.row + 1, "column": cells.col + 1, "count": cells.data})
        entries.to_csv(file, sep=" ", header=False, index=False)


def count_words(paths: list[Path]) -> None:
    """The best of three turns, from texts in memory to counts."""
    warnings.simplefilter("ignore")
    table = Table("Texts", "dpfm.read", "CountVectorizer", "Ratio")
    readers = dpfm.read, CountVectorizer(stop_words="english", min_df=5).fit_transform
    for path in paths:
        texts = pd.read_csv(path).text.dropna().tolist()
        turns = [[seconds(partial(reader, texts))[0] for reader in readers] for _ in range(3)]
        own, theirs = np.min(turns, axis=0)
        table.add(path.parent.name, f"{own:.3f}", f"{theirs:.3f}", f"{own / theirs:.2f}")


def run(arguments: argparse.Namespace) -> None:
    if arguments.texts:
        count_words(arguments.texts)
        return
    table = Table("File", "Reader", "Seconds", "CPU seconds", "Peak MB")
    times = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, arguments.lines)
        readers = {
            "dpfm.read": dpfm.read,
            "dpfm.convert": partial(dpfm.convert, folder=folder / "shards"),
            "pandas": by_pandas,
            "scikit-learn": load_svmlight_file,
        }
        for file, reader in [
            *(("table.csv", reader) for reader in ("pandas", "dpfm.read", "dpfm.convert")),
            *((file, "dpfm.read") for file in ("docword.txt", "counts.ldac", "counts.svm")),
            ("counts.svm", "scikit-learn"),
        ]:
            took, peak = in_new_process(seconds, partial(readers[reader], str(folder / file)))
            times[file, reader] = np.array(took)
            table.add(file, reader, *(f"{own:.2f}" for own in took), f"{peak:.0f}")
    clock, processor = times["table.csv", "dpfm.read"] / times["table.csv", "pandas"]
    print(f"\ndpfm.read takes {clock:.2f} times as long as pandas ({processor:.2f} in CPU time).")
