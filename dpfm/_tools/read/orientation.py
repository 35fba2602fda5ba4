"""Which way round a table of counts is. A line is a row, unless something speaks against that.

Archives often have a line for each gene. Such a table is never turned or read on a guess: the user
is asked.
"""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpfm._rows.matching import as_text, folded
from dpfm._support.arrays import Array
from dpfm._support.notes import listed, quoted
from dpfm._tools.read.request import ReadResult, Request

_TITLE_OF_FEATURES = re.compile(
    r"#? ?(hgnc|ensembl|entrez|official)?[ _.-]?(gene|symbol|feature|transcript|probe|protein|peak"
    r"|otu|asv|taxon|taxa|word|term|token|mutation|context|id[ _]ref|ensembl|entrez)s?"
    r"([ _.-]?(id|name|symbol|short_name|type)s?)?"
)
# Ensembl's ids, substitutions and SigProfiler's indels; and barcodes and archives' samples
_NAME_OF_FEATURE = re.compile(r"ENS[A-Z]*[GT]\d{6}|.*[ACGT] ?> ?[ACGT]|\d:(Del|Ins):")
_NAME_OF_ROW = re.compile(r".*[ACGT]{12}|GSM\d|[DES]R[RSX]\d|TCGA[-.]")
_NAMES_LOOKED_AT = 200

# Features differ in their totals by orders of magnitude, and rows far less. The spreads are the
# logarithms of the upper quartile over the lower.
_FEWEST_LINES = 20
_LEAST_SPREAD, _LEAST_RATIO = 0.7, 2


def is_open(request: Request) -> bool:
    """Whether neither an option nor a model's columns have settled what the rows are."""
    settling = {"transpose", "row_column", "label_column", "batch_column"}
    return not settling & request.options.stated().keys() and not request.expected_width


def _question(name: str, sign: str) -> ValueError:
    return ValueError(
        f"{name} may have a line for each feature, since {sign}. If it has, set transpose=True; "
        "if its lines are the rows that have topics, set transpose=False."
    )


def _mostly_like(pattern: re.Pattern[str], names: Iterable[object]) -> bool:
    matches = [bool(pattern.match(str(name))) for name in islice(names, _NAMES_LOOKED_AT)]
    return 2 * sum(matches) > len(matches)


def require_rows_by_names(name: str, title: str, line_names: Any, header: Any) -> None:
    """Ask the user if the names suggest a line for each feature. ``title`` is that of the lines."""
    if _TITLE_OF_FEATURES.fullmatch(folded(title)):
        raise _question(name, f"its lines are called {quoted(title)}")
    if _mostly_like(_NAME_OF_FEATURE, line_names):
        raise _question(name, f"its lines are {listed(line_names, 2)}")
    if _mostly_like(_NAME_OF_ROW, header):
        raise _question(name, f"its columns are {listed(header, 2)}")


def _spread(totals: Array) -> float:
    """How much totals differ. Some counts are added to each, so that small ones' noise does not."""
    lower, upper = np.quantile(totals[totals > 0] + 10, [0.25, 0.75])
    return float(np.log(upper / lower))


def require_rows(name: str, table: ReadResult, matrices: Iterable[csr_array]) -> None:
    """Ask the user if a table's names, or else its totals, suggest a line for each feature."""
    line_names = pd.Index([]) if table.row_names is None else table.row_names
    header = () if table.feature_names is None else table.feature_names
    require_rows_by_names(name, as_text(line_names.name), line_names, header)
    if _mostly_like(_NAME_OF_ROW, line_names) or _mostly_like(_NAME_OF_FEATURE, header):
        return
    by_part, column_totals = [], np.zeros(table.shape[1])
    for matrix in matrices:
        by_part.append(matrix.sum(axis=1))
        column_totals += matrix.sum(axis=0)
    line_totals = np.concatenate(by_part)
    if np.count_nonzero(line_totals) < _FEWEST_LINES or len(column_totals) < 2:
        return
    if _spread(line_totals) > max(_LEAST_SPREAD, _LEAST_RATIO * _spread(column_totals)):
        raise _question(name, "its lines differ in their totals far more than its columns do")
