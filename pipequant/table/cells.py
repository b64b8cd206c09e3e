"""Gives a column of text its type, however the numbers and truth values in it are spelled."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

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
_SPREAD = (
    r"^[*$]*(.*?\d)\s*(%?)\s*(?:(?:±|\+/?-|\$?\\pm\$?)\s*[\d.,]+(?:[eE][+-]?\d+)?\s*(%?)"
    r"|[(\[][±↑↓+-]?\s*[\d.][\d.,;eE%\s+–-]*[)\]])[*$]*$"
)
_GLANCE, _SAMPLE = 64, 200


def typed(column: pl.Series, decimal: str | None = ".", name: str = "") -> pl.Series:
    """The column as integers, floats or booleans if all its cells agree, else unchanged.

    `decimal` is the mark that settles `1,234` where no other cell does; with None that is an error,
    which calls the column `name` or else by its own.
    """
    if column.dtype != pl.String or column.null_count() == len(column):
        return column
    if starts_with_words(column):
        return column
    if (parsed := _plain_numbers(column)) is not None:
        return parsed
    filled = column.set(_missing(column), None)
    if filled.null_count() == len(filled):
        return column
    lower = filled.str.to_lowercase()
    if lower.is_in(["true", "false"]).all():
        return lower == "true"
    parsed = _plain_numbers(filled)
    if parsed is None:
        parsed = _local_numbers(filled, decimal, name or column.name)
    return column if parsed is None else parsed


def starts_with_words(column: pl.Series) -> bool:
    """Whether the first cells of a column of text already rule out numbers and truth values."""
    glance = (each.lower() for each in column.head(_GLANCE).to_list() if each)
    return any(each not in MISSING and not _NO_WORD.fullmatch(each) for each in glance)


def numbers(column: pl.Series, decimal: str | None = ".") -> pl.Series:
    """Each cell of text as a float, or NULL if it is no number. The mark that fits more cells is the decimal one."""
    plain = column.cast(pl.Float64, strict=False)
    if plain.null_count() == column.null_count():
        return plain
    column = _normalised(column)
    fits = {mark: column.str.contains(pattern) for mark, pattern in _SPELLINGS.items()}
    mark = _mark(column, {mark: int(each.sum()) for mark, each in fits.items()}, decimal, column.name)
    return _ungrouped(column.set(~fits[mark].fill_null(False), None), mark).cast(pl.Float64, strict=False)


def respelled(frame: pl.DataFrame, decimal: str | None = ".") -> pl.DataFrame:
    """A table of results with the numbers in its text spelled plainly, in every column by the same rule.

    `0,90 ± 0,01` becomes `0.90`, and `90%` becomes `90` if all of its column's numbers are percentages.
    The decimal mark is the one that fits more of the table's cells, so `64,32` can stay a pair of numbers.
    """
    texts = [each for each in frame if each.dtype == pl.String and each.count()]
    if not texts:
        return frame
    sample = _bare(pl.concat([each.drop_nulls().head(_SAMPLE) for each in texts])).str.strip_suffix("%")
    fits = {mark: int(sample.str.contains(pattern).sum()) for mark, pattern in _SPELLINGS.items()}
    mark = _mark(sample.filter(sample.str.contains(_SPELLINGS["."])), fits, decimal, None)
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
            before, after = (each[list({*keys, name})].n_unique() for each in (frame, merged))
            if after == before or before < frame.height:
                frame, changed = merged, changed | slips
    return frame, changed


def _bare(column: pl.Series) -> pl.Series:
    """Without a spread, interval or difference after the number, or a mark of significance."""
    column = _normalised(column).str.replace(_SPREAD, "${1}${2}${3}").str.strip_chars("*†‡ ")
    return column.str.replace(r"(\s*%)+$", "%")


def _normalised(column: pl.Series) -> pl.Series:
    return column.str.normalize("NFKC").str.replace("−", "-", literal=True)


def _mark(column: pl.Series, fits: dict[str, int], decimal: str | None, name: str | None) -> str:
    if fits["."] != fits[","]:
        return max(fits, key=fits.__getitem__)
    if decimal is None and fits["."] and (unclear := column.filter(column.str.contains(r"\d,\d{3}"))).len():
        raise PipequantError(
            f"{f'In column {name!r}, the' if name else 'The'} comma of {unclear[0]} could mark decimals or "
            "thousands. Write these numbers with a decimal point and no thousands mark."
        )
    return decimal or "."


def _ungrouped(column: pl.Series, mark: str) -> pl.Series:
    return column.str.replace_all(r"[, '’]" if mark == "." else r"[. '’]", "").str.replace(
        ",", ".", literal=True
    )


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
    column = _normalised(column)
    fits = {mark: int(column.str.contains(pattern).all()) for mark, pattern in _SPELLINGS.items()}
    return (
        _plain_numbers(_ungrouped(column, _mark(column, fits, decimal, name))) if any(fits.values()) else None
    )
