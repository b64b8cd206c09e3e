"""Dates and times of day in text. pandas finds the format; it is imported only for a column that may hold dates."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from datetime import datetime

import polars as pl

_SHORT_YEAR = r"^((?:\d\d?[-/ ](?:\d\d?|[A-Za-z]{3,9})[-/ ])|\d\d\.\d\d\.|[A-Za-z]{3,9} \d\d?, )(\d\d)( |$)"
LIKE_A_DATE = rf"{_SHORT_YEAR}|^.{{0,30}}\D[12]\d{{3}}(\D.{{0,25}})?$|^[12]\d{{3}}\D.{{1,35}}$"

_CLOCKS = ("%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M%p", "%I:%M:%S %p")
_UNGUESSED = ("%Y年%m月%d日", "%m/%Y", "%B %Y", "%b %Y", "%b-%Y")
_MAX_SHAPES, _YEARS_AHEAD = 50, 10


def hours(cells: pl.Series) -> pl.Series:
    """Times such as 14:30 or 2:30 PM as hours, and NULL for other cells."""
    clocks = cells.set(~cells.str.contains(r"^\d\d?:\d\d").fill_null(False), None).alias("clock")
    time = pl.coalesce(pl.col("clock").str.to_time(code, strict=False) for code in _CLOCKS)
    return clocks.to_frame().select(time.cast(pl.Int64) / 3.6e12).to_series()


def moments(cells: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Each cell as a moment in UTC, by the first of `formats` that fits it or as ISO 8601. NULL if none does."""
    import pandas as pd

    written = cells.to_pandas()
    iso = written.where(cells.str.contains(r"^\d{4}-").fill_null(False).to_numpy())
    found = pd.to_datetime(iso, errors="coerce", utc=True, format="ISO8601")
    for code in formats:
        found = found.fillna(pd.to_datetime(written[found.isna()], errors="coerce", utc=True, format=code))
    return pl.Series(found).dt.replace_time_zone(None).dt.cast_time_unit("us")


def find_formats(cells: pl.Series) -> tuple[tuple[str, ...], str | None]:
    """The formats that read the most of these distinct cells, and what doubt they leave, if any."""
    others = cells.filter(moments(cells, ()).is_null())
    shapes = others.str.replace_all(r"\d", "0").str.replace_all(r"[A-Za-z]{4,}", "long")
    examples = others.filter(shapes.str.replace_all(r"[A-Za-z]", "a").is_first_distinct()).head(_MAX_SHAPES)
    guesses = [code for cell in examples if (code := _guess(cell))]
    guesses += [code.replace("%B", "%b") for code in guesses]  # May is both its full name and its short one
    guesses += [code for code in _UNGUESSED if len(examples) and moments(examples, [code]).count()]
    orders = [
        tuple(dict.fromkeys(re.sub(r"^([^Y]*?)%[dm]([^%]+)%[dm]", order, code) for code in guesses))
        for order in (r"\1%d\2%m", r"\1%m\2%d")
    ]
    by_day, by_month = (moments(others, formats) for formats in orders)
    formats, found = (orders[0], by_day) if by_day.count() >= by_month.count() else (orders[1], by_month)
    if by_day.count() == by_month.count() and not by_day.equals(by_month):
        return formats, f"dates such as {others[0]} could start with the day or with the month"
    if any("%y" in code for code in formats) and _year_is_open(others, formats, found):
        return formats, f"dates such as {others[0]} leave the year open"
    return formats, None


def _guess(cell: str) -> str | None:
    """pandas knows no years of two digits, and writes out the hour of a time with AM or PM only before noon."""
    from pandas.tseries.api import guess_datetime_format

    spelled_out = re.sub(_SHORT_YEAR, r"\g<1>20\2\3", cell)
    with warnings.catch_warnings(action="ignore"):
        code = guess_datetime_format(re.sub(r"(?i)\b\d\d?(:[\d:]+ ?)[AP]M$", r"10\1AM", spelled_out))
    if not code or "%Y" not in code or not re.search("%[mbB]", code):
        return None
    return code if spelled_out == cell else code.replace("%Y", "%y")


def _year_is_open(cells: pl.Series, formats: Sequence[str], found: pl.Series) -> bool:
    """Whether a year of two digits lands far ahead, or the dates lie closer together with the year first."""
    rival = moments(cells, [re.sub(r"^%[dm](.)%[dm](.)%y", r"%y\1%m\2%d", code) for code in formats])
    is_closer = rival.count() >= found.count() > 1 and rival.to_physical().std() < found.to_physical().std()  # type: ignore[operator]
    return is_closer or (found.dt.year() > datetime.now().year + _YEARS_AHEAD).any()
