"""Numbers in text. A column has one decimal mark, and one unit."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from dpfm._support.notes import quoted

_UNIT = "[%$€£¥]"
# A text that is meant as a number, whether or not it can be read
LIKE_A_NUMBER = (
    rf"[-+\u2212]?[$€£¥]? ?[-\u2212]?[.,]?\d([\d.,'\u2019\s]*\d)?\.?(e[-+]?\d+)? ?{_UNIT}?"
)


def without_point(cell: Any) -> Any:
    """A typed fraction as a text such as 1125e-3, which no choice of marks can change.

    Any other cell comes back as it is.
    """
    if not isinstance(cell, float | np.floating | Decimal) or not np.isfinite(float(cell)):
        return cell
    is_negative, digits, exponent = Decimal(str(cell)).as_tuple()
    if cell == int(cell):
        return int(cell)
    return f"{'-' if is_negative else ''}{''.join(map(str, digits))}e{exponent}"


def _with_marks(texts: pd.Series, thousands: str, point: str) -> pd.Series:
    """The numbers in texts that use these two marks. A text that does not fit them gives NaN."""
    separator = rf"[{thousands}'\u2019\s]"
    is_grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{point}]\d*)?")
    plain = texts.mask(is_grouped, texts.str.replace(separator, "", regex=True))
    plain = plain.str.replace(thousands, "?")  # a mark that is left is misplaced
    plain = plain.str.replace(point, ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _require_one_unit(texts: pd.Series, values: pd.Series) -> None:
    """Refuse two currencies, or a percentage beside a number that may be on another scale."""
    texts = texts[values != 0]
    units = texts.str.extract(f"({_UNIT})")[0]
    stated = texts[units.notna()]
    if stated.empty:
        return
    first_unit = units[stated.index[0]]
    is_other = units != first_unit
    if first_unit != "%":
        is_other &= units.notna()
    if is_other.any():
        other = texts[is_other].iloc[0]
        if pd.isna(units[is_other].iloc[0]):
            other = f"{values[texts.index][is_other].iloc[0]:g}"
        both = f"{quoted(stated.iloc[0])} beside {quoted(other)}"
        raise ValueError(f"{both}, which may be on another scale. Write all in one way")


def numbers(texts: pd.Series, thousands: str | None) -> pd.Series:
    """The numbers in texts, read with a decimal point or a decimal comma, whichever fits more.

    An error quotes a text, and goes on to say what is unclear about it.
    """
    bare = texts.str.replace(_UNIT, "", regex=True).str.replace("\u2212", "-").str.strip()
    with_point = _with_marks(bare, thousands=",", point=".")
    with_comma = _with_marks(bare, thousands=".", point=",")
    if with_point.count() != with_comma.count():
        values = max(with_point, with_comma, key=pd.Series.count)
    else:
        doubtful = texts[with_point.notna() & with_comma.notna() & (with_point != with_comma)]
        if len(doubtful) and (thousands == "either" or (not thousands and "," in doubtful.iloc[0])):
            cure = 'Set thousands="," or thousands="." for the mark between thousands'
            raise ValueError(f"{quoted(doubtful.iloc[0])}, which may be a decimal or not. {cure}")
        values = with_comma if thousands == "." else with_point
    _require_one_unit(texts, values)
    return values
