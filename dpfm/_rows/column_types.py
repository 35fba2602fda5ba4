"""What a column of cells holds: numbers, dates, durations or groups, and its missing values."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from dpfm._rows.matching import as_text, group_key, trimmed
from dpfm._support.arrays import Array
from dpfm._support.notes import quoted


class _Bare(str):
    """NA without quotes is how R writes a missing value. As a name, it is still "NA"."""


BARE_NA = _Bare("NA")
_MISSING = re.compile(  # with a spreadsheet's errors in the commonest languages
    r"|N/A|n/a|NaN|nan|NaT|NULL|<NA>|\\N|#N/[ABD]|#NV|#[¡¿]?(?:DIV/0|NAME|NULL|NUM|REF|VALUE|SPILL"
    r"|CALC|WERT|BEZUG|ZAHL|VALEUR|NOM|NOMBRE|VALOR|VALORE|NOME|RIF|WAARDE)[!?]"
)
# These are missing values among amounts, but names among groups.
_NO_AMOUNT = {"na", "n/a", "nan", "null", "none", ".", "inf", "-inf"}

_NUMBER = r"[-+\u2212]?[$€£¥]? ?[-\u2212]?[.,]?\d([\d.,'\u2019\s]*\d)?\.?(e[-+]?\d+)? ?[%$€£¥]?"
_MONTH = (
    r"(?<![a-z])(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z])"
)
_YEAR_LAST = r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(,?[T ].*)?"
_DATE = (
    rf"\d{{4}}-(0[1-9]|1[0-2])|\d{{4}}[-/.]\d\d?[-/.]\d\d?([T ].*)?|\d\d?/\d{{4}}|{_YEAR_LAST}"
    rf"|(?=.*\d\d).{{0,16}}{_MONTH}.{{0,32}}|\d\d?\.? (de )?\w+\.? (de )?\d{{4}}|\d{{4}}[年년].+"
)
_DURATION = (
    r"-?\d+ days?,? \+?[\d:.]+|-?\d+:\d\d(:[\d.]+)?|P(\d+D|(\d+D)?T[\d.HMS]+)"
    r"|-?([\d.]+ ?(day|hour|minute|min|second|sec)s?,? ?)+|(\d+[dhms] ?){2,4}"
)


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty, or is a missing value as some program writes it."""
    if isinstance(cell, str):
        return cell is BARE_NA or bool(_MISSING.fullmatch(cell.strip()))
    return cell is np.ma.masked or pd.isna(cell) is True


def _numbers_with_marks(texts: pd.Series, thousands: str, point: str) -> pd.Series:
    """The numbers in texts that use these two marks. A text that does not fit them gives NaN."""
    separator = rf"[{thousands}'\u2019\s]"
    is_grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{point}]\d*)?")
    plain = texts.mask(is_grouped, texts.str.replace(separator, "", regex=True))
    plain = plain.str.replace(thousands, "?")  # a mark that is left is misplaced
    plain = plain.str.replace(point, ".")
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _numbers(texts: pd.Series, thousands: str | None) -> pd.Series:
    """The numbers in texts, read with a decimal point or a decimal comma, whichever fits more."""
    bare = texts.str.replace(r"[%$€£¥]", "", regex=True).str.replace("\u2212", "-").str.strip()
    with_point = _numbers_with_marks(bare, thousands=",", point=".")
    with_comma = _numbers_with_marks(bare, thousands=".", point=",")
    if with_point.count() != with_comma.count():
        return max(with_point, with_comma, key=pd.Series.count)
    doubtful = texts[with_point.notna() & with_comma.notna() & (with_point != with_comma)]
    if len(doubtful) and (thousands == "either" or (not thousands and "," in doubtful.iloc[0])):
        cure = 'Set thousands="," or thousands="." for the mark between thousands'
        raise ValueError(f"{quoted(doubtful.iloc[0])}, which may be a decimal or not. {cure}")
    return with_comma if thousands == "." else with_point


def _month_first(texts: pd.Series) -> pd.Series:
    """The texts, with every date that ends in its year rewritten as month/day/year.

    A number past 12 shows which field is the day. Between points, the day is always first.
    """
    fields = texts.str.extract(f"^{_YEAR_LAST}$").dropna(subset=0)
    first = fields[0].astype(int)
    separator = fields[1]
    second = fields[2].astype(int)
    year = fields[3]
    is_day_first = (first > 12).any() or (separator == ".").any()

    is_doubtful = (separator == "-") & (year.str.len() == 2)  # the year may be first
    if is_day_first:
        is_doubtful |= second > 12
    elif (second <= 12).all():
        is_doubtful |= first != second
    doubtful = texts[fields.index[is_doubtful]]
    if len(doubtful):
        cell = quoted(doubtful.iloc[0])
        raise ValueError(f"{cell}, in which the day is unclear. Write dates as YYYY-MM-DD")
    order = r"\3/\1/\4\5" if is_day_first else r"\1/\3/\4\5"
    return texts.str.replace(f"^{_YEAR_LAST}$", order, regex=True)


def _date(text: str) -> Any:
    """The date in one text of any format, or NaT."""
    with suppress(ValueError, OverflowError):
        date = pd.Timestamp(text)
        if date.year > 1:  # pandas gives the year 1 to a text that has none
            return date.asm8
    return np.datetime64("NaT", "us")


def _dates(texts: pd.Series, _: str | None) -> pd.Series:
    """The dates in texts. Those that are not in the first one's format are parsed one by one."""
    texts = _month_first(texts)
    with warnings.catch_warnings(action="ignore"):
        date_format = guess_datetime_format(texts.iloc[0]) or "ISO8601"
        dates = pd.to_datetime(texts, errors="coerce", format=date_format, utc=True)
        values = dates.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
        values[dates.isna()] = [_date(text) for text in texts[dates.isna()]]
    return pd.Series(values, texts.index)


def _durations(texts: pd.Series, _: str | None) -> pd.Series:
    """The durations in texts, as numbers of days."""
    texts = texts.str.replace("(?<=min|sec)s", "", regex=True)
    return pd.to_timedelta(texts, errors="coerce") / pd.Timedelta(days=1)


# Each type of amount, by its name in messages: what its texts look like, and their parser
_AMOUNTS: dict[str, tuple[str, Callable[[pd.Series, str | None], pd.Series]]] = {
    "date": (_DATE, _dates),
    "duration such as 1:30:00": (_DURATION, _durations),
    "number": (_NUMBER, _numbers),
}


def _amounts(texts: pd.Series, uses: Array, thousands: str | None) -> pd.Series | None:
    """The dates, durations or numbers in a column's distinct texts.

    That is None unless most of the texts, or most cells, look like one type of amount. ``uses``
    holds each text's number of cells.
    """
    texts = texts[~texts.str.lower().isin(_NO_AMOUNT)]
    for type_name, (pattern, parse) in _AMOUNTS.items():
        is_match = texts.str.fullmatch(pattern, flags=re.IGNORECASE)
        if not is_match.any():
            continue
        share_of_cells = np.average(is_match, weights=uses[texts.index])
        if max(is_match.mean(), share_of_cells) > 0.5:
            values = parse(texts[is_match], thousands).reindex(texts.index)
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
    return _typed_text(column, thousands, is_code)


def _typed_text(column: pd.Series, thousands: str | None, is_code: bool) -> pd.Series:
    """A column of text as the amounts that it holds, or else as categories. See `typed`."""
    codes, texts = _spellings(column)
    try:
        values = _amounts(texts, np.bincount(codes), thousands)
    except ValueError as error:
        if not is_code:
            cure = "or, if the values are groups, put the name in C() in a formula"
            raise ValueError(
                f"The covariate {quoted(column.name)} holds {error}; {cure}."
            ) from None
        values = None
    if values is None:
        return as_groups(column)
    if is_code and values.nunique() < texts[values.index].map(group_key).nunique():
        return as_groups(column)  # as amounts, codes such as 250.0 and 250.00 would be one
    return values.reindex(codes).set_axis(column.index)
