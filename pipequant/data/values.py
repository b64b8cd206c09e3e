"""Finds what a column of text holds, and reads training rows and new rows by that one type."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import polars as pl

from pipequant.data import amounts, dates
from pipequant.errors import PipequantError, Question, Way
from pipequant.table import cells

_CODE = re.compile(r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|true|false")
_PANDAS_MISSING = ("NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan")
MANY_VALUES = 10
"""A column of at most so many whole numbers loses little as categories."""
_FEW_WORDS = 5
_GLANCE = 500


@dataclass(frozen=True)
class ColumnType:
    kind: Literal["number", "truth", "date", "time", "text", "other"]
    unit: str = ""
    decimal: str = "."
    style: dates.DateStyle = field(default_factory=dates.DateStyle)
    missing: tuple[str, ...] = ()
    """Words for no value, beyond the usual ones."""
    codes: dict[float, tuple[str, ...]] = field(default_factory=dict)
    """Of text: the values that another reader would take for numbers, by that number."""
    blank: str | None = None
    """Of text without blanks: the value, such as `None`, that pandas would read as a blank."""
    is_parsed: bool = False
    """Whether training read the column's values out of text."""

    @property
    def is_measure(self) -> bool:
        """Whether its spelling rules out an identifier. A letter or two, as in `12A`, does not."""
        return self.is_parsed and not (self.kind == "number" and re.fullmatch(r"[^\W\d]{0,2}", self.unit))

    def read(self, column: pd.Series, source: str) -> pd.Series:
        """A column in any form that a reader may give it. `source` is for the message about a bad cell."""
        if self.kind == "other" or (self.kind in ("number", "truth", "time") and column.dtype.kind in "biuf"):
            sentinels = [float(each) for each in self.missing if re.fullmatch(r"-?\d+(\.\d+)?", each)]
            is_blank = column.isin(sentinels) if sentinels and self.kind == "number" else None
            return column if is_blank is None or not is_blank.any() else column.mask(is_blank)
        if self.kind == "text":
            return self._texts(column, source)
        places, written = _distinct(column)
        values = self._parsed(written)
        bad = (values.is_null() & ~_is_blank(written, self.missing)).to_numpy()
        if bad.any():
            held = {"number": f"numbers{self.unit and ' in ' + self.unit}", "truth": "true or false"}
            raise _misfit(column, np.append(bad, False)[places], source, held.get(self.kind, f"{self.kind}s"))
        return (
            values.extend_constant(None, 1)
            .gather(places)
            .to_pandas()
            .set_axis(column.index)
            .rename(column.name)
        )

    def _parsed(self, written: pl.Series) -> pl.Series:
        written = written.set(_is_blank(written, self.missing), None)
        if self.kind == "time":
            return dates.hours(written)
        if self.kind == "truth":
            truths = {"true": True, "false": False, "1": True, "0": False}
            return written.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)
        if self.kind == "date":
            moments = self.style.read(written)
            text = moments.dt.strftime("%F %T" if written.str.contains(":").any() else "%F")
            is_valid = written.str.head(10).str.to_date("%F", strict=False).is_not_null()
            return written.zip_with((written.str.contains(dates.ISO) & is_valid).fill_null(False), text)
        found = amounts.read(written, self.decimal)
        return found.select(pl.when(pl.col("unit").is_in(["", self.unit])).then("value")).to_series()

    def _texts(self, column: pd.Series, source: str) -> pd.Series:
        def text(value: Any) -> Any:
            if isinstance(value, str):
                return np.nan if value in self.missing else value
            if not isinstance(value, int | float | np.number | np.bool_):
                return value
            spellings = self.codes.get(float(value), (str(value).removesuffix(".0"),))
            if len(spellings) > 1:
                held = f"text, where {' and '.join(spellings)} differ,"
                raise _misfit(column, (column == value).to_numpy(bool, na_value=False), source, held)
            return spellings[0]

        if is_text(column) and not self.missing and not (self.blank and column.hasnans):
            return column
        places, values = pd.factorize(column)
        read = np.array([*map(text, values), self.blank or np.nan], object)[places]
        return pd.Series(read, column.index, name=column.name).infer_objects()


def is_text(column: pd.Series) -> bool:
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return bool(pd.api.types.infer_dtype(values) == "string")


def column_type(
    column: pd.Series, source: str, *, decimal: str = ".", missing: Sequence[str] = (), codes: bool = True
) -> ColumnType:
    """Raises `Question` if the cells leave a doubt. With `codes`, text made of digits alone stays text."""
    inferred = pd.api.types.infer_dtype(column)
    if inferred == "boolean":
        return ColumnType("truth")
    if column.dtype.kind in "iuf":
        return ColumnType("number", decimal=decimal, missing=tuple(missing))
    if inferred not in ("string", "mixed", "mixed-integer"):
        return as_written(column)
    if inferred == "string" and not has_digits(column):
        return replace(as_written(column), missing=tuple(missing))
    places, written = _distinct(column)
    counts = np.bincount(places[places < len(written)], minlength=len(written))
    filled = ~_is_blank(written, missing).to_numpy()
    survey = _Survey(column, source, written.filter(filled), counts[filled])
    is_code = codes and inferred == "string" and filled.all() and written.str.contains(r"^\d+$").all()
    found = None
    if filled.any() and not is_code:
        found = survey.plain_dates() or survey.times() or survey.numbers(decimal) or survey.formatted_dates()
    return replace(found or as_written(column), missing=tuple(missing), is_parsed=found is not None)


def as_written(column: pd.Series) -> ColumnType:
    """The type of a column whose text is not to be parsed."""
    if not is_text(column):
        return ColumnType("other")
    levels = column.unique().tolist()
    codes: dict[float, tuple[str, ...]] = {}
    for level in [each for each in levels if isinstance(each, str) and _CODE.fullmatch(each)]:
        number = float({"true": "1", "false": "0"}.get(level.lower(), level))
        codes[number] = (*codes.get(number, ()), level)
    blanks = [each for each in levels if not isinstance(each, str) or each in _PANDAS_MISSING]
    is_one_word = len(blanks) == 1 and isinstance(blanks[0], str)
    return ColumnType("text", codes=codes, blank=blanks[0] if is_one_word else None)


def has_digits(column: pd.Series) -> bool:
    """Whether any of the first distinct texts of a column has a digit, as every amount, date and time does."""
    return any(re.search(r"\d", each) for each in column.unique()[:_GLANCE].tolist() if isinstance(each, str))


@dataclass
class _Survey:
    """A column's distinct filled cells, and how often each occurs."""

    column: pd.Series
    source: str
    written: pl.Series
    counts: np.ndarray

    def plain_dates(self) -> ColumnType | None:
        if not dates.look_like_dates(self.written.head(_GLANCE)).any():
            return None
        if not self._most(dates.look_like_dates(self.written)):
            return None
        spelled = self.written.filter(~self.written.str.contains(dates.ISO))
        styles = dates.styles(spelled) if len(spelled) else [dates.DateStyle()]
        return self._dates(styles, spelled)

    def formatted_dates(self) -> ColumnType | None:
        """Other spellings, of months too. A few of those do as well as categories."""
        styles = dates.formats(self.written.head(_GLANCE)) if len(self.written) > MANY_VALUES else []
        return self._dates(styles, self.written) if styles else None

    def _dates(self, styles: list[dates.DateStyle], spelled: pl.Series) -> ColumnType | None:
        found = ColumnType("date", style=styles[0])
        fits = found._parsed(self.written).is_not_null()
        if not self._most(fits):
            return None
        if len(styles) > 1:
            doubt = f"dates such as {spelled[0]} could start with the day or with the month"
            raise self._choice(f"{doubt}. Write them as YYYY-MM-DD.")
        return self._unless_strays(found, fits)

    def times(self) -> ColumnType | None:
        if not self.written.head(_GLANCE).str.contains(r"(?i)^\d{1,3}([:h]\d\d| ?[ap]\.?m)").any():
            return None
        fits = dates.hours(self.written).is_not_null()
        return self._unless_strays(ColumnType("time"), fits) if self._most(fits) else None

    def numbers(self, decimal: str) -> ColumnType | None:
        if not self.written.head(_GLANCE).str.contains(amounts.AMOUNT).any():
            return None
        decimal = amounts.decimal_mark(self.written, decimal)
        read = amounts.read(self.written, decimal)
        fits = read["value"].is_not_null()
        read = read.with_columns(written=self.written).filter(fits)
        if not self._most(fits) or read["written"].str.contains(r"^(0\d+|\d{16,})$").any():
            return None  # leading zeros and very many digits make codes
        if amounts.are_numbered_names(read["written"]):
            return None
        is_measured = len(read) > MANY_VALUES or (len(read) > 5 and (read["value"] % 1 != 0).any())
        units = read.filter(pl.col("unit") != "").group_by("unit", maintain_order=True).first()
        if len(units) > 3 or not (is_measured or fits.all()):
            return None
        found = ColumnType("number", units["unit"][0] if len(units) else "", decimal)
        bare = read.filter(pl.col("unit") == "", pl.col("value") != 0)
        # 0.5 beside 12% may be a half or half a per cent, and 800 beside 1.2k or 2 kg has another unit.
        is_money = units["unit"].str.contains(r"\p{Sc}").all()
        if len(units) > 1 or (len(bare) and not is_money):
            if not is_measured:
                return None
            first, second = [*units["written"], *bare["written"].head(1)][:2]
            raise self._choice(f"{first!r} and {second!r} differ in their unit. Write all in one unit.")
        # A limit is a value only where the column bears it out: nothing is below 8 beside "<8".
        value, side = pl.col("value"), pl.col("side")
        exact = value.filter(side == 0)
        holds = pl.when(side < 0).then(value <= exact.min()).when(side > 0).then(value >= exact.max())
        wrong = read.filter(side != 0, ~holds.fill_null(False))["written"]
        if len(wrong) and not is_measured:
            return None
        return self._unless_strays(found, fits & ~self.written.is_in(wrong.implode()))

    def _most(self, which: pl.Series) -> bool:
        return bool(
            2 * self.counts[which.to_numpy()].sum() > self.counts.sum() or 2 * which.sum() > len(which) > 20
        )

    def _unless_strays(self, found: ColumnType, fits: pl.Series) -> ColumnType | None:
        strays, count = self.written.filter(~fits), self.counts[~fits.to_numpy()].sum()
        if strays.is_empty():
            return found
        are_codes = found.kind == "number" and 2 * strays.str.contains(r"\p{L}\W*\d").sum() > len(strays)
        are_words = len(strays) > 4 * _FEW_WORDS and count > self.counts.sum() / 20
        if are_words or (are_codes and len(strays) > _FEW_WORDS):
            return None
        if len(self.written) - len(strays) <= _FEW_WORDS:
            return None
        row = np.argmax(self.column.astype("str").str.normalize("NFKC").str.strip().to_numpy() == strays[0])
        raise self._choice(
            f"most cells are {found.kind}s, but row {_row(self.column, row)} has {strays[0]!r} "
            f"({count:,} such in all). Mend those cells, or say what they are.",
            *([("If they stand for no value", {"missing": list(strays)})] * (len(strays) <= _FEW_WORDS)),
        )

    def _choice(self, doubt: str, *ways: Way) -> Question:
        name = str(self.column.name)
        return Question(
            f"In the column {name!r} of {self.source}, {doubt}",
            [
                *ways,
                ("If the column holds categories", {"keep": [name]}),
                ("To do without it", {"drop": [name]}),
            ][:2],
        )


def _distinct(column: pd.Series) -> tuple[np.ndarray, pl.Series]:
    """Each cell's place among the distinct values as text. A missing one's is just past them."""
    places, values = pd.factorize(column)
    written = pl.Series(pd.Series(values).astype(str).tolist(), dtype=pl.String)
    return np.where(places < 0, len(values), places), written.str.normalize("NFKC").str.strip_chars()


def _is_blank(written: pl.Series, missing: Sequence[str]) -> pl.Series:
    words = (unicodedata.normalize("NFKC", each).lower() for each in missing)
    return written.str.to_lowercase().is_in(["", "nan", *cells.MISSING, *words])


def _row(column: pd.Series, place: Any) -> int:
    """Its number from 1, among all the rows that were read."""
    label = column.index[place]
    return int(label if isinstance(label, int | np.integer) else place) + 1


def _misfit(column: pd.Series, bad: np.ndarray, source: str, held: str) -> PipequantError:
    place = int(bad.argmax())
    return PipequantError(
        f"The column {column.name!r} held {held} in training, but row {_row(column, place)} of {source} has "
        f"{str(column.iloc[place])!r} ({bad.sum():,} such in all). Mend those cells, or leave them blank."
    )
