"""The type of a column of data: found once from its cells, stored, and applied to any later rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from pipequant.errors import PipequantError, Question, Way
from pipequant.notes import note
from pipequant.table import dates
from pipequant.table.cells import filled, plain_numbers, plainly, proven_mark

MAX_CATEGORIES = 10
"""So few different numbers lose little as categories, so a word among them raises no question."""

_MAX_UNITS = 3  # with more endings than this, cells such as 12A are codes
_AMOUNT = (
    r"^(?<sign>-?)(?<currency>[A-Z]{0,2}\p{Sc}|(?:EUR|USD|GBP|CHF))? ?"
    r"(?<number>[-+]?[.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:[eE][-+]?\d+)?|[-+]?(?i:inf(?:inity)?))"
    r" ?(?<unit>[\p{L}\p{Sc}%‰°][\p{L}\p{Sc}%°/. ]{0,19})?$"
)
_LIMIT = r"^[<>≤≥=~≈' ]+|[+*]$"  # <8, ~5 and 8+ are meant as numbers, but as which?
_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_HELD = {
    "number": "numbers without a unit",
    "truth": "true or false",
    "date": "dates",
    "time": "times of day",
}


@dataclass(frozen=True)
class ColumnType:
    kind: Literal["number", "truth", "date", "time", "text", "other"]
    decimal: str = "."
    unit: str = ""
    """What stands beside every number, such as `kg` or `$`."""
    formats: tuple[str, ...] = ()
    """How dates are written if not as in ISO 8601, in the codes of `strptime`."""
    missing: tuple[str, ...] = ()
    """The user's words for no value, beyond the usual ones."""

    def read(self, cells: pl.Series, source: str) -> pl.Series:
        """The values of a column, typed already or not. A time is in hours. `source` names the file in an error."""
        is_typed = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
        if self.kind == "other" or (self.kind == "time" and is_typed):
            return cells
        if self.kind == "number" and is_typed:
            missing = pl.Series(self.missing, dtype=pl.String).cast(pl.Float64, strict=False).implode()
            return cells.set(cells.cast(pl.Float64).is_in(missing).fill_null(False), None)
        if self.kind == "text":
            return _as_text(cells).replace(self.missing, None)
        written = filled(_as_text(cells), self.missing)
        values = self.parse(written)
        if stray := self.stray(written, values):
            raise PipequantError(
                f"In the column {cells.name!r} of {source}, {stray}, as in training. Mend or empty those cells."
            )
        return values.alias(cells.name)

    def parse(self, written: pl.Series) -> pl.Series:
        """NULL where a cell does not fit."""
        if self.kind == "truth":
            return written.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
        if self.kind == "time":
            return dates.hours(written)
        if self.kind == "date":
            return dates.moments(written, self.formats)
        if self.decimal == "." and (plain := plain_numbers(written)) is not None:
            return plain
        numbers, units = _amounts(written)
        spelled = plainly(
            numbers.set(~units.is_in(["", self.unit]), None), proven_mark(numbers) or self.decimal
        )
        values = plain_numbers(spelled)
        return spelled.cast(pl.Float64, strict=False) if values is None else values

    def stray(self, written: pl.Series, values: pl.Series) -> str | None:
        """Words for the first cell that has no value, if one has none."""
        rows = (values.is_null() & written.is_not_null()).arg_true()
        if rows.is_empty():
            return None
        held = f"numbers in {self.unit}" if self.unit else _HELD[self.kind]
        return f"row {rows[0] + 1} has {written[rows[0]]!r} ({len(rows):,} such in all) where there should be {held}"


def infer_type(
    cells: pl.Series, source: str, *, decimal: str = ".", missing: Sequence[str] = ()
) -> ColumnType:
    """The type that all cells of a column of text have. Raises `Question` if only most have it, or in two ways.

    `decimal` is the mark that settles `1,234` where no cell of the column does.
    """
    text, written = ColumnType("text", missing=tuple(missing)), filled(_as_text(cells), missing)
    if decimal == "." and written.count() and plain_numbers(written) is not None:
        return replace(text, kind="number")
    if written.count() and written.str.to_lowercase().is_in(["true", "false"]).all():
        return replace(text, kind="truth")
    if not _most(written.str.contains(r"\d"), written) or written.str.contains(r"^\d{19,}$").any():
        return text  # as a number, so long a code would lose digits
    found = next(_likely_types(text, written, source, decimal), text)
    if found == text or not (stray := found.stray(written, values := found.parse(written))):
        return found
    strays = written.filter(values.is_null()).drop_nulls().unique(maintain_order=True).to_list()
    has_fractions = values.dtype == pl.Float64 and (values % 1 != 0).any()
    if written.drop_nulls().n_unique() <= MAX_CATEGORIES and not has_fractions:
        note(
            f"The column {cells.name!r} of {source} has few values, {strays[0]!r} among them, so they are categories."
        )
        return text
    ways: list[Way] = [("If they stand for no value", {"missing": strays})]
    doubt = f"{stray}. Mend those cells, or say what they are."
    raise _question(written, source, doubt, ways if len(strays) <= MAX_CATEGORIES else [])


def _likely_types(text: ColumnType, written: pl.Series, source: str, decimal: str) -> Iterator[ColumnType]:
    """Those that most cells have."""
    if _most(dates.hours(written).is_not_null(), written):
        yield replace(text, kind="time")
    if _most(written.str.contains(dates.LIKE_A_DATE), written):
        formats, doubt = dates.find_formats(written.drop_nulls().unique(maintain_order=True))
        if _most(dates.moments(written, formats).is_not_null(), written):
            if doubt:
                raise _question(written, source, f"{doubt}. Write them as YYYY-MM-DD.", [])
            yield replace(text, kind="date", formats=formats)
    numbers, units = _amounts(written.str.replace_all(_LIMIT, ""))
    mark = proven_mark(numbers) or decimal
    usual = (
        units.filter(plainly(numbers, mark).is_not_null())
        .value_counts()
        .sort("count", "unit", descending=True)
        .head(_MAX_UNITS)
    )
    if 2 * usual["count"].sum() > written.count():
        # 0.5 beside 12% may be a half or half a per cent. A bare 0 is the same in any unit.
        has_bare = ((units == "") & numbers.str.contains("[1-9]")).any()
        yield replace(text, kind="number", decimal=mark, unit="" if has_bare else usual["unit"][0])


def _question(column: pl.Series, source: str, doubt: str, ways: list[Way]) -> Question:
    keep: Way = ("If the column holds categories", {"keep": [column.name]})
    drop: Way = ("To do without it", {"drop": [column.name]})
    return Question(f"In the column {column.name!r} of {source}, {doubt}", [*ways, keep, drop])


def _most(fits: pl.Series, written: pl.Series) -> bool:
    """Whether over half of the filled cells fit."""
    return 2 * fits.sum() > written.count()


def _as_text(cells: pl.Series) -> pl.Series:
    """A reader may have made 3.0 of the 3 in a column with blanks."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def _amounts(written: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's number and unit, as text. The unit of `1 day` is that of `2 days`."""
    signed = written.str.replace(r"^\((.+)\)$|^(.*\d)-$", "-${1}${2}")  # accounts write -30 as (30) or 30-
    parts = signed.str.extract_groups(_AMOUNT).struct.unnest()
    units = parts.select(unit=pl.concat_str("currency", "unit", ignore_nulls=True)).to_series()
    units = units.str.replace_all(r"[ .]", "").str.replace(r"^(\p{L}{3,})s$", "$1")
    return parts["sign"] + parts["number"], units
