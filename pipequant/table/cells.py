"""Gives a column of text its type, however the numbers and truth values in it are spelled."""

from __future__ import annotations

import re

import polars as pl

from pipequant.errors import PipequantError

MISSING = (
    *("na", "n/a", "n.a.", "<na>", "null", "none", "-", "--", "–", "—", "?", "."),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
"""What stands for no value among numbers, in lower case. Among words these are words."""

_WHOLE = r"^[+-]?\d+$"
_SPELLINGS = {
    ".": r"(?i)^[+-]?(([1-9]\d{0,2}([, '’]\d{3})+|\d+)(\.\d*)?|\.\d+|nan|inf)(e[+-]?\d+)?$",
    ",": r"(?i)^[+-]?(([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d+)?|,\d+|nan|inf)(e[+-]?\d+)?$",
}
_NO_WORD = re.compile(r"true|false|[+-]?(nan|inf|infinity)|[\W\deｅ]+")
_GLANCE = 64


def typed(column: pl.Series, decimal: str | None = ".", name: str = "") -> pl.Series:
    """The column as integers, floats or booleans if all its cells agree, else unchanged.

    `decimal` is the mark that settles `1,234` where no other cell does; with None that is an error,
    which calls the column `name` or else by its own.
    """
    if column.dtype != pl.String or column.null_count() == len(column):
        return column
    glance = (each.lower() for each in column.head(_GLANCE).to_list() if each)
    if any(each not in MISSING and not _NO_WORD.fullmatch(each) for each in glance):
        return column
    if (numbers := _plain_numbers(column)) is not None:
        return numbers
    filled = column.set(_missing(column), None)
    if filled.null_count() == len(filled):
        return column
    lower = filled.str.to_lowercase()
    if lower.is_in(["true", "false"]).all():
        return lower == "true"
    numbers = _plain_numbers(filled)
    if numbers is None:
        numbers = _local_numbers(filled, decimal, name or column.name)
    return column if numbers is None else numbers


def _missing(column: pl.Series) -> pl.Series:
    return column.str.to_lowercase().is_in(MISSING).fill_null(False)


def _plain_numbers(column: pl.Series) -> pl.Series | None:
    floats = column.cast(pl.Float64, strict=False)
    if floats.null_count() > column.null_count():
        return None
    integers = column.cast(pl.Int64, strict=False)
    if integers.null_count() == column.null_count():
        return integers
    return None if column.str.contains(_WHOLE).all() else floats  # long identifiers keep their digits


def _local_numbers(column: pl.Series, decimal: str | None, name: str) -> pl.Series | None:
    column = column.str.normalize("NFKC").str.replace("−", "-", literal=True)
    marks = [mark for mark, pattern in _SPELLINGS.items() if column.str.contains(pattern).all()]
    if not marks:
        return None
    if len(marks) > 1 and decimal is None and (unclear := column.filter(column.str.contains(","))).len():
        raise PipequantError(
            f"In column {name!r}, the comma of {unclear[0]} could mark decimals or thousands. "
            "Write these numbers with a decimal point and no thousands mark."
        )
    mark = decimal if decimal in marks else marks[0]
    ungrouped = column.str.replace_all(r"[, '’]" if mark == "." else r"[. '’]", "")
    return _plain_numbers(ungrouped.str.replace(",", ".", literal=True))
