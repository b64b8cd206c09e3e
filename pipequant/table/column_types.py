"""The type of a column of data: found once from its cells, stored, and applied to any later rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from pipequant.errors import PipequantError, Question, Way
from pipequant.notes import note
from pipequant.table import dates
from pipequant.table.cells import MISSING, decimal_mark, normalised, numbers, plain_numbers

MAX_CATEGORIES = 10
"""So few different numbers lose little as categories, so a word among them raises no question."""

_MAX_UNITS = 3  # with more endings than this, cells such as 12A are codes
_AMOUNT = (
    r"^(?<sign>-?)(?<currency>[A-Z]{0,2}\p{Sc}|(?:EUR|USD|GBP|CHF))? ?"
    r"(?<number>[-+]?[.,]?\d(?:[\d.,'’ ]*\d)?\.?(?:[eE][-+]?\d+)?|[-+]?(?i:inf(?:inity)?))"
    r" ?(?<unit>[\p{L}\p{Sc}%‰°][\p{L}\p{Sc}%°/. ]{0,19})?$"
)
_DECORATION = r"^[<>≤≥=~≈' ]+|[+*]$"  # <8, ~5 and 8+ are meant as numbers, but as which?
_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
_HELD = {"number": "numbers", "truth": "true or false", "date": "dates", "time": "times of day"}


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
        if self.kind == "other":
            return cells
        if self.kind == "text":
            return _as_text(cells).replace(self.missing, None)
        own = self
        if self.kind in ("number", "time") and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            if self.kind == "time" or not self.missing or cells.dtype == pl.Boolean:
                return cells
            own = replace(self, decimal=".")
        is_plain = self.kind == "number" and self.decimal == "." and not self.missing
        if is_plain and (plain := plain_numbers(cells)) is not None:
            return plain.fill_nan(None)
        written = _filled(cells, self.missing)
        values = own._parse(written)
        misfits = values.is_null() & written.is_not_null()
        if misfits.any():
            row = misfits.arg_true()[0]
            unit = f" in {self.unit}" if self.unit else ""
            raise PipequantError(
                f"The column {cells.name!r} held {_HELD[self.kind]}{unit} in training, but row {row + 1} of "
                f"{source} has {str(cells[row])!r} ({misfits.sum():,} such in all). "
                "Mend those cells, or leave them blank."
            )
        return values.alias(cells.name)

    def _parse(self, written: pl.Series) -> pl.Series:
        """NULL where a cell does not fit."""
        if self.kind == "truth":
            return written.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
        if self.kind == "time":
            return dates.hours(written)
        if self.kind == "date":
            return dates.moments(written, self.formats)
        amounts = _amounts(written)
        return numbers(amounts["number"].set(~amounts["unit"].is_in(["", self.unit]), None), self.decimal)


def infer_type(
    cells: pl.Series, source: str, *, decimal: str | None = ".", missing: Sequence[str] = ()
) -> ColumnType:
    """The type that all of a column's cells have. Raises `Question` if only most have it, or two readings differ.

    `decimal` is the mark that settles `1,234` where no cell of the column does.
    """
    text = ColumnType("text", missing=tuple(missing))
    if cells.dtype.is_numeric():
        return replace(text, kind="number", decimal=decimal or ".")
    if cells.dtype == pl.Boolean:
        return replace(text, kind="truth")
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return replace(text, kind="time" if cells.dtype == pl.Time else "date")
    if cells.dtype != pl.String:
        return text if cells.dtype in (pl.Categorical, pl.Enum) else ColumnType("other")
    if decimal == "." and cells.count() and plain_numbers(cells) is not None:
        return replace(text, kind="number")
    written = _filled(cells, missing)
    if written.count() == 0 or written.str.contains(r"^\d{19,}$").any():  # a number would lose digits
        return text
    if written.str.to_lowercase().is_in(["true", "false"]).all():
        return replace(text, kind="truth")
    if not _most(written.str.contains(r"\d")):
        return text
    if _most(dates.hours(written).is_not_null(), written):
        return _unless_strays(replace(text, kind="time"), written, source)
    return _as_dates(text, written, source) or _as_numbers(text, written, source, decimal) or text


def _as_dates(text: ColumnType, written: pl.Series, source: str) -> ColumnType | None:
    if not _most(written.str.contains(dates.LIKE_A_DATE)):
        return None
    formats, doubt = dates.find_formats(written.drop_nulls().unique(maintain_order=True))
    if not _most(dates.moments(written, formats).is_not_null(), written):
        return None
    if doubt:
        raise _question(written, source, f"{doubt}. Write them as YYYY-MM-DD.")
    return _unless_strays(replace(text, kind="date", formats=formats), written, source)


def _as_numbers(text: ColumnType, written: pl.Series, source: str, decimal: str | None) -> ColumnType | None:
    amounts = _amounts(written.str.replace_all(_DECORATION, "")).with_columns(cell=written)
    amounts = amounts.filter(pl.col("number").is_not_null())
    units = amounts.group_by("unit", maintain_order=True).agg(pl.len(), pl.col("cell").first())
    units = units.sort("len", descending=True, maintain_order=True).head(_MAX_UNITS)
    if 2 * units["len"].sum() <= written.count():
        return None
    mark = decimal_mark(amounts["number"], decimal, f"the column {written.name!r} of {source}")
    if not _most(numbers(amounts["number"], mark).is_not_null()):
        return None
    found = replace(text, kind="number", decimal=mark, unit=units["unit"][0])
    # 0.5 beside 12% may be a half or half a per cent. A bare 0 is the same in any unit.
    bare = amounts.filter(pl.col("unit") == "", pl.col("number").str.contains("[1-9]"))["cell"]
    if found.unit and len(bare):
        if written.n_unique() <= MAX_CATEGORIES:
            return _categories(found, written, source, bare[0])
        doubt = f"{units['cell'][0]!r} and {bare[0]!r} differ in their unit. Write all in one unit."
        raise _question(written, source, doubt)
    return _unless_strays(found, written, source)


def _unless_strays(found: ColumnType, written: pl.Series, source: str) -> ColumnType:
    values = found._parse(written)
    is_stray = values.is_null() & written.is_not_null()
    if not is_stray.any():
        return found
    strays = written.filter(is_stray).unique(maintain_order=True).to_list()
    fractions = values.dtype == pl.Float64 and (values % 1 != 0).any()
    if written.drop_nulls().n_unique() <= MAX_CATEGORIES and not fractions:
        return _categories(found, written, source, strays[0])
    doubt = (
        f"most cells are {_HELD[found.kind]}, but row {is_stray.arg_true()[0] + 1} has {strays[0]!r} "
        f"({is_stray.sum():,} such in all). Mend those cells, or say what they are."
    )
    if len(strays) > MAX_CATEGORIES:
        raise _question(written, source, doubt)
    raise _question(written, source, doubt, ("If they stand for no value", {"missing": strays}))


def _categories(found: ColumnType, written: pl.Series, source: str, stray: str) -> ColumnType:
    note(
        f"The column {written.name!r} of {source} has few values, {stray!r} among them, so they are categories."
    )
    return ColumnType("text", missing=found.missing)


def _question(column: pl.Series, source: str, doubt: str, *ways: Way) -> Question:
    keep: Way = ("If the column holds categories", {"keep": [column.name]})
    drop: Way = ("To do without it", {"drop": [column.name]})
    return Question(f"In the column {column.name!r} of {source}, {doubt}", [*ways, keep, drop])


def _most(fits: pl.Series, written: pl.Series | None = None) -> bool:
    """Whether over half of the filled cells fit."""
    return 2 * fits.sum() > (fits if written is None else written).count()


def _as_text(cells: pl.Series) -> pl.Series:
    """A reader may have made 3.0 of the 3 in a column with blanks."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def _filled(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """As text, with NULL for each word that stands for no value."""
    written = normalised(_as_text(cells)).str.strip_chars()
    own = normalised(pl.Series(missing, dtype=pl.String)).str.to_lowercase()
    return written.set(written.str.to_lowercase().is_in(["", "nan", *MISSING, *own]).fill_null(False), None)


def _amounts(written: pl.Series) -> pl.DataFrame:
    """Each cell's `number` and `unit` as text. The unit of `1 day` is that of `2 days`."""
    unit = pl.concat_str("currency", "unit", ignore_nulls=True).str.replace_all(r"[ .]", "")
    signed = written.str.replace(r"^\((.+)\)$|^(.*\d)-$", "-${1}${2}")  # accounts write -30 as (30) or 30-
    return (
        signed.str.extract_groups(_AMOUNT)
        .struct.unnest()
        .select(number=pl.col("sign") + pl.col("number"), unit=unit.str.replace(r"^(\p{L}{3,})s$", "$1"))
    )
