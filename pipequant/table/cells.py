"""Numbers and truth values in text. polars types the cells; this undoes the marks of decimals and thousands."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

import polars as pl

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


def typed(column: pl.Series, decimal: str = ".") -> pl.Series:
    """The column as integers, floats or booleans if all its cells agree, else unchanged.

    `decimal` is the mark that settles `1,234` where no other cell does.
    """
    if column.dtype != pl.String or column.count() == 0 or starts_with_words(column):
        return column
    if decimal == "." and (plain := plain_numbers(column)) is not None:
        return plain
    written = filled(column)
    if written.count() and written.str.to_lowercase().is_in(["true", "false"]).all():
        return written.str.to_lowercase() == "true"
    spelled = plainly(written, proven_mark(written) or decimal)
    values = plain_numbers(spelled) if 0 < spelled.count() == written.count() else None
    return column if values is None else values


def plain_numbers(column: pl.Series) -> pl.Series | None:
    """Text as integers or floats, if polars can read every cell. Long identifiers keep their digits."""
    may_be_whole = all(cell.lstrip("+-").isdecimal() for cell in column.head(_GLANCE).to_list() if cell)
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


def filled(column: pl.Series, missing: Iterable[str] = ()) -> pl.Series:
    """Text with plain digits and signs, and NULL for the usual words for no value and for those of `missing`."""
    written = _normalised(column).str.strip_chars()
    words = ["", "nan", *MISSING, *_normalised(pl.Series(missing, dtype=pl.String)).str.to_lowercase()]
    return written.set(written.str.to_lowercase().is_in(words).fill_null(False), None)


def plainly(column: pl.Series, mark: str) -> pl.Series:
    """The numbers that have this decimal mark, with a point and no marks of thousands. NULL for other cells."""
    numbers = column.set(~column.str.contains(_SPELLINGS[mark]).fill_null(False), None)
    return numbers.str.replace_all(r"[, '’]" if mark == "." else r"[. '’]", "").str.replace(",", ".")


def proven_mark(cells: pl.Series) -> str | None:
    """The decimal mark with which more of these cells are numbers, if either: `0,5` fits one, `1,234` both."""
    points, commas = (cells.str.contains(_SPELLINGS[mark]).sum() for mark in ".,")
    if points == commas:
        return None
    return "." if points > commas else ","


def respelled(frame: pl.DataFrame, decimal: str = ".") -> pl.DataFrame:
    """A table of results with the numbers in its text spelled plainly, in every column by the same rule.

    `0,90 ± 0,01` becomes `0.90`, and `90%` becomes `90` if all of its column's numbers are percentages.
    The decimal mark is the one that fits more of the table's cells, so `64,32` can stay a pair of numbers.
    """
    texts = [column for column in frame if column.dtype == pl.String and column.count()]
    if not texts:
        return frame
    sample = _bare(pl.concat([column.drop_nulls().head(_SAMPLE) for column in texts])).str.strip_suffix("%")
    mark, columns = proven_mark(sample) or decimal, []
    for column in texts:
        if mark == "." and column.cast(pl.Float64, strict=False).count() == column.count():
            continue
        written = column.unique()
        written = written.filter(written.str.contains(r"^\W*\d"))
        bare = _bare(written)
        spelled = plainly(bare.str.strip_suffix("%") if bare.str.ends_with("%").all() else bare, mark)
        if spelled.count():
            columns.append(column.replace(written, spelled.fill_null(written)))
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
        counts = frame.group_by(word=name, maintain_order=True).len().drop_nulls()
        usual = counts.select("word", usual=pl.col("word").get(pl.col("len").arg_max()).over(folded))
        if slips := dict(usual.filter(pl.col("word") != pl.col("usual")).rows()):
            merged = frame.with_columns(frame[name].replace(slips))
            before, after = (rows[list({*keys, name})].n_unique() for rows in (frame, merged))
            if after == before or before < frame.height:
                frame, changed = merged, changed | slips
    return frame, changed


def _bare(column: pl.Series) -> pl.Series:
    """Without a spread, interval or difference after the number, or a mark of significance."""
    column = _normalised(column).str.replace(_SPREAD, "${1}${2}${3}").str.strip_chars("*†‡ ")
    return column.str.replace(r"(\s*%)+$", "%")


def _normalised(column: pl.Series) -> pl.Series:
    return column.str.normalize("NFKC").str.replace("−", "-", literal=True)
