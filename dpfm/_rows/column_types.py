"""What a column of cells holds: numbers, dates, durations or groups, and its missing values."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dpfm._rows.dates import LIKE_A_DATE, LIKE_A_DURATION, dates, durations
from dpfm._rows.matching import as_text, group_key, trimmed
from dpfm._rows.numbers import LIKE_A_NUMBER, numbers, without_point
from dpfm._support.arrays import Array
from dpfm._support.notes import quoted


class _Bare(str):
    """NA without quotes is how R writes a missing value. As a name, it is still "NA"."""


BARE_NA = _Bare("NA")
SHEET_ERROR = re.compile(  # in the commonest languages
    r"#N/[ABD]|#NV|#[¡¿]?(?:DIV/0|NAME|NULL|NUM|REF|VALUE|SPILL"
    r"|CALC|WERT|BEZUG|ZAHL|VALEUR|NOM|NOMBRE|VALOR|VALORE|NOME|RIF|WAARDE)[!?]"
)
_MISSING = re.compile(rf"|N/A|n/a|NaN|nan|NaT|NULL|<NA>|\\N|{SHEET_ERROR.pattern}")
# These are missing values among amounts, but names among groups.
_NO_AMOUNT = {"na", "n/a", "nan", "null", "none", ".", "inf", "-inf"}


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty, or is a missing value as some program writes it."""
    if isinstance(cell, str):
        return cell is BARE_NA or bool(_MISSING.fullmatch(cell.strip()))
    return cell is np.ma.masked or pd.isna(cell) is True


def _amounts(texts: pd.Series, uses: Array, thousands: str | None) -> pd.Series | None:
    """The dates, durations or numbers in a column's distinct texts.

    That is None unless most of the texts, or most cells, look like one type of amount. ``uses``
    holds each text's number of cells.
    """
    texts = texts[~texts.str.lower().isin(_NO_AMOUNT)]
    # Each type, by its name in messages: what its texts look like, and their parser
    types: dict[str, tuple[str, Callable[[pd.Series], pd.Series]]] = {
        "date": (LIKE_A_DATE, dates),
        "duration such as 1:30:00": (LIKE_A_DURATION, durations),
        "number": (LIKE_A_NUMBER, partial(numbers, thousands=thousands)),
    }
    for type_name, (pattern, parse) in types.items():
        is_match = texts.str.fullmatch(pattern, flags=re.IGNORECASE)
        if not is_match.any():
            continue
        share_of_cells = np.average(is_match, weights=uses[texts.index])
        if max(is_match.mean(), share_of_cells) > 0.5:
            values = parse(texts[is_match]).reindex(texts.index)
            unparsed = texts[values.isna()]
            if len(unparsed):
                cell = quoted(unparsed.iloc[0])
                raise ValueError(f"{cell}, which is not a {type_name}. Correct or empty it")
            return values
    return None


def _spellings(column: pd.Series) -> tuple[Any, pd.Series]:
    """A code for each cell; and the distinct texts that are not missing, indexed by their codes."""
    codes, distinct = pd.factorize(column.astype(object).map(as_text))
    texts = pd.Series([trimmed(text) for text in distinct], dtype=object)
    return codes, texts[~texts.str.fullmatch(_MISSING.pattern).astype(bool)]


def as_groups(column: pd.Series) -> pd.Series:
    """A column as categories, each named by its commonest spelling. A stated order is kept."""
    codes, texts = _spellings(column)
    uses = np.bincount(codes)[texts.index]
    commonest_first = texts.iloc[np.lexsort([texts, -uses])]
    names = commonest_first.groupby(commonest_first.map(group_key)).transform("first")

    stated = column.cat.categories if column.dtype == "category" else ()
    ranks = {group_key(as_text(category)): rank for rank, category in enumerate(stated)}
    in_order = sorted(set(names), key=lambda name: (ranks.get(group_key(name), 0), group_key(name)))
    dtype = pd.CategoricalDtype(in_order, ordered=bool(ranks) and column.cat.ordered)
    return names.astype(dtype).reindex(codes).set_axis(column.index)


def typed(column: pd.Series, thousands: str | None = None, is_code: bool = False) -> pd.Series:
    """A column as floats, dates or categories. A duration is a number of days.

    ``thousands`` is the mark between thousands, or "either" where a point is as likely as a comma.
    With ``is_code``, text becomes numbers or dates only if that keeps all its groups apart.
    """
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pd.Series(pa.array(column).to_pandas().array, column.index, name=column.name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return as_groups(column) if column.cat.categories.inferred_type == "string" else column
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None).dt.as_unit("us")
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1)
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).replace([np.inf, -np.inf], np.nan)
    plain = None if is_code else _plain_amounts(column, thousands)
    return _typed_text(column, thousands, is_code) if plain is None else typed(plain)


def _plain_amounts(column: pd.Series, thousands: str | None) -> pd.Series | None:
    """A column of ISO dates, or of plain numbers, which Arrow reads far faster; or else None."""
    for arrow_type in pa.float64(), pa.timestamp("us"):
        if arrow_type == pa.float64() and thousands not in (None, ","):
            continue
        with suppress(pa.ArrowException, UnicodeError):
            values = pa.array(column, pa.string()).cast(arrow_type).to_numpy(zero_copy_only=False)
            if np.isfinite(values).any():
                return pd.Series(values, column.index, name=column.name)
    return None


def _typed_text(column: pd.Series, thousands: str | None, is_code: bool) -> pd.Series:
    """A column of text as the amounts that it holds, or else as categories. See `typed`."""
    codes, texts = _spellings(pd.Series(list(map(without_point, column)), dtype=object))
    try:
        values = _amounts(texts, np.bincount(codes), thousands)
    except ValueError as error:
        if not is_code:
            cure = "or, if the values are groups, put the name in C() in a formula"
            raise ValueError(
                f"The covariate {quoted(column.name)} holds {error}; {cure}."
            ) from error
        values = None
    if values is None:
        return as_groups(column)
    if is_code and values.nunique() < texts[values.index].map(group_key).nunique():
        return as_groups(column)  # as amounts, codes such as 250.0 and 250.00 would be one
    return values.reindex(codes).set_axis(column.index).rename(column.name)
