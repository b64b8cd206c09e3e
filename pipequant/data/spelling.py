"""Dates and measurements in a sheet that were typed so that they would pass for categories."""

import re
from itertools import product
from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError
from pipequant.table.cells import MISSING

_DAYS = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%d %B %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
)
_TIMES = ("", " %H:%M", " %H:%M:%S")
_DATE_LIKE = r"^(\d{4}/\d\d?/\d\d?|\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{4})( \d|$)"
_NUMBER = r"^[+-]?\d*[.,]?\d+([eE][+-]?\d+)?$"
_CODE = re.compile(r"(?i:(^|[ _.-])(id|no|nr)$|number$|code|zip|ticket|diag)|[a-z](Id|ID)$")


def iso_dates(column: pl.Series, file: Path) -> pl.Series:
    """A column of dates in ISO 8601, however it was written; any other column as it is."""
    filled = _filled(column)
    if filled.is_empty() or not filled.str.contains(_DATE_LIKE).all():
        return column
    readings = []
    for day, time in product(_DAYS, _TIMES):
        dates = column.str.to_datetime(day + time, strict=False)
        if dates.count() == len(filled):
            readings.append(dates.dt.strftime("%F %T" if time else "%F"))
    if len(readings) > 1 and not readings[0].equals(readings[1]):
        raise PipequantError(
            f"In the column {column.name!r} of {file}, dates such as {filled[0]} could start with the day or "
            "with the month. Write them as YYYY-MM-DD."
        )
    return readings[0] if readings else column


def check_stray_words(column: pl.Series, file: Path) -> None:
    """Refuse a column of measurements that a few words have turned into text. Codes may mix the two."""
    filled = _filled(column)
    strays = filled.filter(~filled.str.contains(_NUMBER))
    if 0 < len(strays) <= len(filled) / 20 and filled.n_unique() > 20 and not _CODE.search(column.name):
        row = (column.index_of(strays[0]) or 0) + 1
        raise PipequantError(
            f"The column {column.name!r} of {file} holds numbers, but row {row} has {strays[0]!r} "
            f"({len(strays)} such in all). Make those cells numbers or leave them blank."
        )


def _filled(column: pl.Series) -> pl.Series:
    return column.filter(~column.str.to_lowercase().is_in(MISSING)).drop_nulls()
