"""Gives a column of text its type, however the numbers and truth values in it are spelled."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

import polars as pl

from pipequant.errors import PipequantError

MISSING = (
    *("na", "n/a", "n.a.", "<na>", "null", "none", "-", "--", "–", "—", "?", "."),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
"""What stands for no value among numbers, in lower case. Among words these are words."""

_SPELLINGS = {
    ".": r"(?i)^[+-]?(([1-9]\d{0,2}([, '’]\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d+)"
    r"(\.\d*)?|\.\d+|nan|inf|infinity)(e[+-]?\d+)?$",
    ",": r"(?i)^[+-]?(([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d+)?|,\d+|nan|inf|infinity)(e[+-]?\d+)?$",
}
_NO_WORD = re.compile(r"true|false|[+-]?(nan|inf|infinity)|[\W\deｅ]+")
_SPREAD = (
    r"^[*$]*(.*?\d)\s*(%?)\s*(?:(?:±|\+/?-|\$?\\pm\$?)\s*[\d.,]+(?:[eE][+-]?\d+)?\s*(%?)"
    r"|[(\[][±↑↓+-]?\s*[\d.][\d.,;eE%\s+–-]*[)\]])[*$]*$"
)
_GLANCE, _SAMPLE = 64, 200


def typed(column: pl.Series, decimal: str | None = ".", source: str = "") -> pl.Series:
    """The column as integers, floats or booleans if all its cells agree, else unchanged.

    `decimal` is the mark that settles `1,234` where no other cell does; with None that is an error,
    which names the column by `source`.
    """
    if column.dtype != pl.String or column.count() == 0 or starts_with_words(column):
        return column
    if decimal == "." and (plain := plain_numbers(column)) is not None:
        return plain
    filled = normalised(column.set(column.str.to_lowercase().is_in(MISSING).fill_null(False), None))
    if filled.count() == 0:
        return column
    lower = filled.str.to_lowercase()
    if lower.is_in(["true", "false"]).all():
        return lower == "true"
    if not any(filled.str.contains(pattern).all() for pattern in _SPELLINGS.values()):
        return column
    mark = decimal_mark(filled, decimal, source or f"the column {column.name!r}")
    values = plain_numbers(_ungrouped(filled, mark))
    return column if values is None else values


def plain_numbers(column: pl.Series) -> pl.Series | None:
    """Text as integers or floats, if polars can read every cell. Long identifiers keep their digits."""
    first = (cell for cell in column.head(_GLANCE).to_list() if cell)
    may_be_whole = all(cell.lstrip("+-").isdecimal() for cell in first)  # this only spares a pass
    with suppress(pl.exceptions.InvalidOperationError):
        if may_be_whole:
            return column.cast(pl.Int64)
    with suppress(pl.exceptions.InvalidOperationError):
        floats = column.cast(pl.Float64)
        return None if may_be_whole and column.str.contains(r"^[+-]?\d+$").all() else floats
    return None


def starts_with_words(column: pl.Series) -> bool:
    """Whether the first cells of a column of text already rule out numbers and truth values."""
    glance = (cell.lower() for cell in column.head(_GLANCE).to_list() if cell)
    return any(cell not in MISSING and not _NO_WORD.fullmatch(cell) for cell in glance)


def numbers(column: pl.Series, decimal: str = ".") -> pl.Series:
    """Each cell of text as a number with that decimal mark, or else with the other one, or else NULL."""
    column = normalised(column)
    own, other = (
        _ungrouped(column.set(~column.str.contains(_SPELLINGS[mark]).fill_null(False), None), mark)
        for mark in (decimal, "," if decimal == "." else ".")
    )
    plain = own.fill_null(other)
    values = plain_numbers(plain)
    return plain.cast(pl.Float64, strict=False) if values is None else values


def proven_mark(cells: pl.Series) -> str | None:
    """The decimal mark with which more of these cells are numbers, if either: `0,5` fits one, `1,234` both."""
    points, commas = (cells.str.contains(_SPELLINGS[mark]).sum() for mark in ".,")
    if points == commas:
        return None
    return "." if points > commas else ","


def decimal_mark(cells: pl.Series, otherwise: str | None, source: str) -> str:
    """The mark that the cells prove, else `otherwise`. With neither, `1,234` is an error that names `source`."""
    if mark := proven_mark(cells) or otherwise:
        return mark
    unclear = cells.filter(cells.str.contains(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"))
    if len(unclear):
        raise PipequantError(
            f"In {source}, the mark in {unclear[0]} could stand for decimals or thousands. Save the file with "
            "commas between its cells, decimal points, and no marks of thousands."
        )
    return "."


def respelled(frame: pl.DataFrame, decimal: str | None = ".") -> pl.DataFrame:
    """A table of results with the numbers in its text spelled plainly, in every column by the same rule.

    `0,90 ± 0,01` becomes `0.90`, and `90%` becomes `90` if all of its column's numbers are percentages.
    The decimal mark is the one that fits more of the table's cells, so `64,32` can stay a pair of numbers.
    """
    texts = [column for column in frame if column.dtype == pl.String and column.count()]
    if not texts:
        return frame
    sample = _bare(pl.concat([column.drop_nulls().head(_SAMPLE) for column in texts])).str.strip_suffix("%")
    mark = decimal_mark(sample, decimal, "the table")
    columns = []
    for column in texts:
        if mark == "." and column.cast(pl.Float64, strict=False).count() == column.count():
            continue
        written = column.unique()
        written = written.filter(written.str.contains(r"^\W*\d"))
        bare = _bare(written)
        if bare.str.ends_with("%").all():
            bare = bare.str.strip_suffix("%")
        fit = bare.str.contains(_SPELLINGS[mark])
        if fit.any():
            columns.append(column.replace(written.filter(fit), _ungrouped(bare.filter(fit), mark)))
    return frame.with_columns(columns)


def one_spelling(
    frame: pl.DataFrame, names: Iterable[str], keys: Collection[str]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Words that differ only in letter case or a last period become the commoner one; and what was changed.

    Where that would make two rows agree in their `keys`, they are two choices, as `Aa` and `AA` may be.
    """
    changed: dict[str, str] = {}
    folded = pl.col("word").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    for name in names:
        counts = (
            frame[name].rename("word").drop_nulls().to_frame().group_by("word", maintain_order=True).len()
        )
        usual = counts.select("word", usual=pl.col("word").get(pl.col("len").arg_max()).over(folded))
        if slips := dict(usual.filter(pl.col("word") != pl.col("usual")).rows()):
            merged = frame.with_columns(frame[name].replace(slips))
            before, after = (rows[list({*keys, name})].n_unique() for rows in (frame, merged))
            if after == before or before < frame.height:
                frame, changed = merged, changed | slips
    return frame, changed


def _bare(column: pl.Series) -> pl.Series:
    """Without a spread, interval or difference after the number, or a mark of significance."""
    column = normalised(column).str.replace(_SPREAD, "${1}${2}${3}").str.strip_chars("*†‡ ")
    return column.str.replace(r"(\s*%)+$", "%")


def normalised(column: pl.Series) -> pl.Series:
    return column.str.normalize("NFKC").str.replace("−", "-", literal=True)


def _ungrouped(column: pl.Series, mark: str) -> pl.Series:
    return column.str.replace_all(r"[, '’]" if mark == "." else r"[. '’]", "").str.replace(
        ",", ".", literal=True
    )
