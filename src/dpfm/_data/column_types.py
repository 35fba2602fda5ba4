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

from dpfm._data.matching import as_text, group_key, trimmed
from dpfm._utils.native import Array
from dpfm._utils.notes import quoted


class _Bare(str):
    """NA without quotes is how R writes a missing value. As a name, it is still "NA"."""


BARE_NA = _Bare("NA")
_MISSING = re.compile(  # with a spreadsheet's errors in the commonest languages
    r"|N/A|n/a|NaN|nan|NaT|NULL|<NA>|\\N|#N/[ABD]|#NV|#[¡¿]?(?:DIV/0|NAME|NULL|NUM|REF|VALUE|SPILL"
    r"|CALC|WERT|BEZUG|ZAHL|VALEUR|NOM|NOMBRE|VALOR|VALORE|NOME|RIF|WAARDE)[!?]"
)
_NO_AMOUNT = {"na", "n/a", "nan", "null", "none", ".", "inf", "-inf"}  # unless among groups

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
    if isinstance(cell, str):
        return cell is BARE_NA or bool(_MISSING.fullmatch(cell.strip()))
    return cell is np.ma.masked or pd.isna(cell) is True


def _numbers(texts: pd.Series, thousands: str | None) -> pd.Series:
    """With a decimal point or a decimal comma, whichever fits more cells."""
    bare = texts.str.replace(r"[%$€£¥]", "", regex=True).str.replace("\u2212", "-").str.strip()
    readings = []
    for mark, point in (",.", ".,"):
        is_grouped = bare.str.fullmatch(
            rf"[-+]?[1-9]\d{{0,2}}([{mark}'\u2019\s]\d{{3}})+([{point}]\d*)?"
        )
        plain = bare.mask(is_grouped, bare.str.replace(rf"[{mark}'\u2019\s]", "", regex=True))
        plain = plain.str.replace(mark, "?").str.replace(point, ".")
        readings.append(pd.to_numeric(plain, errors="coerce").astype(float))
    with_point, with_comma = readings
    if with_point.count() != with_comma.count():
        return max(readings, key=pd.Series.count)
    doubtful = texts[with_point.notna() & with_comma.notna() & (with_point != with_comma)]
    if len(doubtful) and (thousands == "either" or (not thousands and "," in doubtful.iloc[0])):
        cure = 'Set thousands="," or thousands="." for the mark between thousands'
        raise ValueError(f"{quoted(doubtful.iloc[0])}, which may be a decimal or not. {cure}")
    return with_comma if thousands == "." else with_point


def _month_first(texts: pd.Series) -> pd.Series:
    """A day past 12 shows which part is the day. Between points, it is always the first."""
    parts = texts.str.extract(f"^{_YEAR_LAST}$").dropna(subset=0)
    first, second = parts[0].astype(int), parts[2].astype(int)
    is_day_first = (first > 12).any() or (parts[1] == ".").any()
    is_doubtful = (first != second) & (not is_day_first and (second <= 12).all())
    is_doubtful |= (is_day_first & (second > 12)) | ((parts[1] == "-") & (parts[3].str.len() == 2))
    for cell in texts[parts.index[is_doubtful]][:1]:
        raise ValueError(f"{quoted(cell)}, in which the day is unclear. Write dates as YYYY-MM-DD")
    order = r"\3/\1/\4\5" if is_day_first else r"\1/\3/\4\5"
    return texts.str.replace(f"^{_YEAR_LAST}$", order, regex=True)


def _date(text: str) -> Any:
    with suppress(ValueError, OverflowError):
        if (date := pd.Timestamp(text)).year > 1:  # pandas's year where the text has none
            return date.asm8
    return np.datetime64("NaT", "us")


def _dates(texts: pd.Series, _: str | None) -> pd.Series:
    """Most columns have one format. The cells that it does not fit are parsed one by one."""
    texts = _month_first(texts)
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(texts.iloc[0]) or "ISO8601"
        dates = pd.to_datetime(texts, errors="coerce", format=form, utc=True)
        values = dates.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
        values[dates.isna()] = [_date(text) for text in texts[dates.isna()]]
    return pd.Series(values, texts.index)


def _durations(texts: pd.Series, _: str | None) -> pd.Series:
    texts = texts.str.replace("(?<=min|sec)s", "", regex=True)
    return pd.to_timedelta(texts, errors="coerce") / pd.Timedelta(days=1)


_AMOUNTS: dict[str, tuple[str, Callable[[pd.Series, str | None], pd.Series]]] = {
    "date": (_DATE, _dates),
    "duration such as 1:30:00": (_DURATION, _durations),
    "number": (_NUMBER, _numbers),
}


def _amounts(texts: pd.Series, uses: Array, thousands: str | None) -> pd.Series | None:
    """None unless most cells, or most of their distinct texts, look like one kind of amount."""
    texts = texts[~texts.str.lower().isin(_NO_AMOUNT)]
    for kind, (pattern, parse) in _AMOUNTS.items():
        looks = texts.str.fullmatch(pattern, flags=re.IGNORECASE)
        if looks.any() and max(looks.mean(), np.average(looks, weights=uses[texts.index])) > 0.5:
            values = parse(texts[looks], thousands).reindex(texts.index)
            for cell in texts[values.isna()][:1]:
                raise ValueError(f"{quoted(cell)}, which is not a {kind}. Correct or empty it")
            return values
    return None


def _spellings(column: pd.Series) -> tuple[Any, pd.Series]:
    """Each cell's place among the distinct texts; and those that are not missing, by place."""
    codes, distinct = pd.factorize(column.astype(object).map(as_text))
    texts = pd.Series([trimmed(own) for own in distinct], dtype=object)
    return codes, texts[~texts.str.fullmatch(_MISSING.pattern).astype(bool)]


def as_groups(column: pd.Series) -> pd.Series:
    """Spellings of one group go by the commonest of them. A category keeps its order."""
    codes, texts = _spellings(column)
    ranked = texts.iloc[np.lexsort([texts, -np.bincount(codes)[texts.index]])]
    names = ranked.groupby(ranked.map(group_key)).transform("first")
    stated = column.cat.categories if column.dtype == "category" else ()
    ranks = {group_key(as_text(own)): at for at, own in enumerate(stated)}
    in_order = sorted(set(names), key=lambda own: (ranks.get(group_key(own), 0), group_key(own)))
    kind = pd.CategoricalDtype(in_order, bool(ranks) and column.cat.ordered)
    return names.astype(kind).reindex(codes).set_axis(column.index)


def typed(column: pd.Series, thousands: str | None = None, is_code: bool = False) -> pd.Series:
    """As floats, dates or categories. A duration is a number of days.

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
    if values is None or (
        is_code and values.nunique() < texts[values.index].map(group_key).nunique()
    ):
        return as_groups(column)
    return values.reindex(codes).set_axis(column.index)
