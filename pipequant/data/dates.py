"""Dates and times of day, in the spellings that spreadsheets and people use."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import pandas as pd
import polars as pl
from pandas.tseries.api import guess_datetime_format

ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]*( ?(Z|[-+][\d:]+))?)?$"
_CLOCK = r"(?i)(?<hour>\d{1,3})[:h](?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))? ?(?:(?<half>[ap])\.?m\.?)?$"
_DAY = r"^(\d{1,4}|[[:alpha:]]{3,9})[-/. ]+(\d\d?|[[:alpha:]]{3,9})[-/., ]+(\d{4}|\d\d?)$"
_VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d?$"
_FORMATS = {
    "day": ("%d %m %y", "%d %m %Y", "%d %B %y"),
    "month": ("%m %d %y", "%m %d %Y", "%d %B %y"),
    "year": ("%y %m %d", "%y %B %d"),
    None: (),
}
_PLAIN_FORMATS = ("%B %d %y", "%B %d %Y", "%d %B %Y", "%Y %m %d", "%Y %B %d")
_UNGUESSED = ("%Y年%m月%d日", "%Y년 %m월 %d일", "%Y. %m. %d.", "%Y年%m月", "%m/%Y", "%B %Y", "%b %Y", "%b-%Y")
_CENTURIES = (1969, 1930)
"""The first of the hundred years that two digits stand for: POSIX's, and Excel's."""


@dataclass(frozen=True)
class DateStyle:
    first: str | None = None
    """Whether a date such as 01/02/03 starts with the day, the month or the year. None takes no such date."""
    century: int = _CENTURIES[0]
    format: str | None = None
    """For `strptime`, if the dates are no plain day, month and year."""

    def read(self, cells: pl.Series) -> pl.Series:
        """Moments in UTC, and NULL for a cell that is no date in this style."""
        if self.format:
            return pl.Series(pd.to_datetime(cells.to_pandas(), errors="coerce", utc=True, format=self.format))
        text, day = pl.col("text"), pl.col("day")
        written = text.str.replace(_CLOCK, "").str.strip_chars_end(" ,T")
        is_day = written.str.contains(_DAY) & ~written.str.contains(_VERSION)
        has_century = day.str.contains(r"\d{4}")
        date = pl.coalesce(
            pl.when(has_century == ("%Y" in each)).then(day.str.to_date(each, strict=False))
            for each in (*_FORMATS[self.first], *_PLAIN_FORMATS)
        )
        year = pl.col("date").dt.year()
        shift = pl.when(has_century).then(0).otherwise((year - self.century) % 100 + self.century - year)
        moments = (
            pl.DataFrame({"text": cells, "hours": hours(cells, alone=False).fill_null(0)})
            .with_columns(day=pl.when(is_day).then(written.str.replace_all(r"[-/., ]+", " ")))
            .with_columns(date=date)
            .select(
                pl.when(year.is_between(1000, 2999)).then(
                    pl.col("date").dt.offset_by(pl.format("{}y", shift)).cast(pl.Datetime("us"))
                    + pl.duration(seconds=(pl.col("hours") * 3600).round())
                )
            )
        )
        return moments.to_series()


def hours(cells: pl.Series, *, alone: bool = True) -> pl.Series:
    """Times such as 14:30 or 2:30 PM as hours, and NULL for other cells. Unless `alone`, a date may precede."""
    cells = cells.str.replace(r"(?i)^(\d\d?) ?([ap]\.?m)", "$1:00 $2")
    parts = cells.str.extract_groups(("^" if alone else "") + _CLOCK).struct.unnest()
    hour, minute, second = (pl.col(each).cast(pl.Float64) for each in ("hour", "minute", "second"))
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    return parts.select(hour + minute / 60 + second.fill_null(0) / 3600).to_series()


def look_like_dates(cells: pl.Series) -> pl.Series:
    written = cells.str.replace(_CLOCK, "").str.strip_chars_end(" ,T")
    return cells.str.contains(ISO) | (written.str.contains(_DAY) & ~written.str.contains(_VERSION))


def styles(cells: pl.Series) -> list[DateStyle]:
    """The style that reads the most cells, or two if the cells don't say whether day or month comes first."""
    readings = {DateStyle(first): DateStyle(first).read(cells) for first in (None, "day", "month", "year")}
    most = max(each.count() for each in readings.values())
    fitting = [style for style, each in readings.items() if each.count() == most]
    if fitting[0].first is None and cells.str.contains(r"\d{4}").all():
        return fitting[:1]
    # Taken for years, the days of a month span three decades. The narrower reading is the meant one.
    spans = {
        each: _span(each.read(cells))
        for style in fitting
        for each in (DateStyle(style.first, century) for century in _CENTURIES)
    }
    best = {
        style.first: min((each for each in spans if each.first == style.first), key=spans.__getitem__)
        for style in fitting
    }
    year = best.pop("year", None)
    others = [best[each] for each in ("day", "month") if each in best]
    if year and (not others or 3 * spans[year] < min(spans[each] for each in others)):
        return [year]
    return others[:1] if others[0].read(cells).equals(others[-1].read(cells)) else others


def formats(cells: pl.Series) -> list[DateStyle]:
    """As `styles`, among the formats that pandas guesses from the first cells. It may find none."""
    dated = cells.filter(cells.str.contains(r"(^|\D)(19|20)\d\d(\D|$)") & (cells.str.len_chars() < 50))
    if 2 * len(dated) <= len(cells):
        return []
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(each, first) for each in dated[:5] for first in (False, True)]
    whole = [each for each in guesses if each and "%Y" in each and any(f"%{code}" in each for code in "mbB")]
    # Nobody writes the year and then the day.
    usual = [each for each in whole if not (each.startswith("%Y") and each[3:5] == "%d")]
    candidates = [DateStyle(format=each) for each in dict.fromkeys([*usual, *_UNGUESSED])]
    readings = {each: each.read(cells) for each in candidates}
    best = max(readings, key=lambda each: readings[each].count())
    most = readings[best].count()
    rivals = [
        style for style, each in readings.items() if each.count() == most and not each.equals(readings[best])
    ]
    return [best, *rivals[:1]] if most else []


def _span(moments: pl.Series) -> int:
    days = moments.dt.epoch("d").drop_nulls().to_numpy()
    return int(days.max() - days.min()) if len(days) else 0
