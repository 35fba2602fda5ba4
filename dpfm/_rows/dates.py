"""Dates and durations in text. A column of dates has one of a few explicit formats."""

import re
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pandas as pd

from dpfm._support.notes import quoted

_MONTH = (
    r"(?<![a-z])(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
# Texts that are meant as dates or durations, whether or not they can be read.
LIKE_A_DATE = (
    r"\d{4}-(0[1-9]|1[0-2])|\d\d?/\d{4}"
    r"|(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d))(,?[T ].*)?"
    rf"|(?=.*\d\d).{{0,16}}{_MONTH}.{{0,32}}|\d\d?\.? (de )?\w+\.? (de )?\d{{4}}|\d{{4}}[年년].+"
)
LIKE_A_DURATION = (
    r"-?\d+ days?,? \+?[\d:.]+|-?\d+:\d\d(:[\d.]+)?|-?P([\d.,]+[WD])*([\d.,]+[WD]|T[\d.,HMS]+)"
    r"|-?([\d.]+ ?(day|hour|minute|min|second|sec)s?,? ?)+|([\d.]+[dhms] ?){2,4}"
)

_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%m/%Y", "%Y年%m月%d日"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y", "%d.%m.%Y"),
    *("%m/%d/%y", "%d/%m/%y", "%m-%d-%y", "%d-%m-%y", "%d.%m.%y", "%y-%m-%d"),
    *("%b %d %Y", "%d %b %Y", "%d %b %y", "%Y %b %d", "%b %Y", "%Y %b"),
)
_MOST_SHORT_YEARS = 50  # that a column may span, if its years lack their century
_MONTH_NAME = re.compile(_MONTH)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_TIME = (
    r"(?:t|,? (?:at )?)(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[ap])m)?(?: ?(?:z|utc|gmt))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?(?![^ ])"
)

_SECONDS_IN = {"weeks": 604_800, "days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_AMOUNT = r"\d+(?:[.,]\d+)?"
_DURATION_FORMATS = (
    # In "-1 days +23:00:00", as Python and pandas write it, only the days are negative.
    r"(?:(?P<days>-?\d+) days?,? \+?|(?P<minus>-))?"
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)",
    rf"(?P<minus>-)?p(?:(?P<weeks>{_AMOUNT})w)?(?:(?P<days>{_AMOUNT})d)?"
    rf"(?:t(?:(?P<hours>{_AMOUNT})h)?(?:(?P<minutes>{_AMOUNT})m)?(?:(?P<seconds>{_AMOUNT})s)?)?",
    r"(?P<minus>-)?(?:(?P<days>\d+(?:\.\d+)?) ?d(?:ays?)?,? ?)?"
    r"(?:(?P<hours>\d+(?:\.\d+)?) ?h(?:ours?)?,? ?)?"
    r"(?:(?P<minutes>\d+(?:\.\d+)?) ?m(?:in(?:ute)?s?)?,? ?)?"
    r"(?:(?P<seconds>\d+(?:\.\d+)?) ?s(?:ec(?:ond)?s?)?)?",
)


def durations(texts: pd.Series) -> pd.Series:
    """The durations in texts, as numbers of days, with NaN for a text that has none."""
    seconds = pd.Series(np.nan, texts.index)
    for pattern in _DURATION_FORMATS:
        fields = texts[seconds.isna()].str.extract(f"^{pattern}$", flags=re.IGNORECASE)
        signs = np.where(fields.pop("minus").isna(), 1, -1)
        amounts = fields.map(lambda amount: float(str(amount).replace(",", "."))).astype(float)
        in_seconds = amounts * [_SECONDS_IN[unit] for unit in amounts]
        seconds.loc[fields.index] = signs * in_seconds.sum(axis=1, min_count=1)
    return seconds / _SECONDS_IN["days"]


def dates(texts: pd.Series) -> pd.Series:
    """The dates in texts, or NaT for one that has none. Times with a zone are moved to UTC.

    An error quotes a text, and goes on to say what is unclear about it.
    """
    fields = texts.str.lower().str.extract(f"^(?P<before>.*?)(?:{_TIME}(?P<after>.*))?$")
    codes, distinct = pd.factorize(fields.before.fillna("") + fields.after.fillna(""))
    examples = texts.to_numpy()[np.unique(codes, return_index=True)[1]]
    days = np.array(_days(list(map(_tidied, distinct)), list(examples)), "datetime64[us]")
    return pd.Series(days[codes] + _times_of_day(fields), texts.index)


def _times_of_day(fields: pd.DataFrame) -> np.ndarray:
    """The times since midnight in the fields of `_TIME`, which are 0 where there are none."""
    names = ["hours", "minutes", "seconds", "zone_hours", "zone_minutes"]
    hours, minutes, seconds, zone_hours, zone_minutes = (
        fields[names].astype(float).fillna(0).values.T
    )
    hours = np.where(fields.half.isna(), hours, hours % 12 + np.where(fields.half == "p", 12, 0))
    zones = np.where(fields.sign == "-", -1, 1) * (60 * zone_hours + zone_minutes)
    seconds = 60 * (60 * hours + minutes - zones) + seconds
    return np.round(1e6 * seconds).astype("timedelta64[us]")


def _tidied(day: str) -> str:
    """A day without its weekday. If its month is a word, only spaces are left between the parts."""
    day = _WEEKDAY.sub("", day).strip(" ,.")
    day, n_months = _MONTH_NAME.subn(lambda month: f" {month[1][:3]} ", day)
    if n_months:
        return " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.,]", " ", day).split())
    return day


def _read_while_fitting(days: list[str], day_format: str) -> list[datetime]:
    """The days up to the first that does not have this format."""
    read = []
    with suppress(ValueError):
        for day in days:
            read.append(datetime.strptime(day, day_format))
    return read


def _days(days: list[str], cells: list[str]) -> list[datetime | None]:
    """The days in the one format that fits them all. ``cells`` has the texts that they are from."""
    readings = {each: _read_while_fitting(days, each) for each in _DAY_FORMATS}
    best = max(readings, key=lambda day_format: len(readings[day_format]))
    read = readings[best]
    cure = "Write dates as YYYY-MM-DD"
    if len(read) < len(days):
        misfit = len(read)
        if any(_read_while_fitting([days[misfit]], other) for other in _DAY_FORMATS):
            fault = f"in which the day is not written as in {quoted(cells[0])}"
            raise ValueError(f"{quoted(cells[misfit])}, {fault}. {cure}")
        return [*read, *[None] * (len(days) - misfit)]
    for rival in readings.values():
        if len(rival) == len(read) and rival != read:
            doubtful = np.not_equal(np.array(rival), np.array(read)).argmax()
            raise ValueError(f"{quoted(cells[doubtful])}, in which the day is unclear. {cure}")
    if "%y" not in best:
        return list(read)

    # A year without its century is the latest one that has begun.
    this_year = date.today().year
    years = np.array([this_year - (this_year - day.year) % 100 for day in read])
    if np.ptp(years) > _MOST_SHORT_YEARS:
        raise ValueError(f"{quoted(cells[years.argmin()])}, in which the year is unclear. {cure}")
    return [day.replace(year=year) for day, year in zip(read, years.tolist(), strict=True)]
