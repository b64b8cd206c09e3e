"""Finds a table's columns by name, and reads its features by their types."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from pipequant.data.dates import ISO, styles
from pipequant.data.rows import Reading
from pipequant.data.values import ColumnType, as_written, column_type, is_text
from pipequant.errors import PipequantError, Question, unknown
from pipequant.notes import note


def as_pandas(data: Any) -> Any:
    """A polars frame as a pandas one; anything else as it is."""
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    return data.lazy().with_columns(pl.selectors.decimal().cast(pl.Float64)).collect().to_pandas()


def plain(name: Any) -> str:
    return str(name).strip().casefold()


def find_column(frame: pd.DataFrame, name: Any, role: str) -> Any:
    """The column that the user means by `name`, in any letter case."""
    if name in frame.columns:
        return name
    alike = [each for each in frame.columns if plain(each) == plain(name)]
    if len(alike) != 1:
        raise unknown(role, name, map(str, frame.columns))
    return alike[0]


def find_columns(frame: pd.DataFrame, names: Iterable[Any], role: str) -> list[Any]:
    return [find_column(frame, each, role) for each in names]


def has_column(frame: Any, name: Any) -> bool:
    return isinstance(name, str) and plain(name) in map(plain, getattr(frame, "columns", ()))


def typed_features(
    frame: pd.DataFrame, kept: Collection[Any], reading: Reading, source: str, decimal: str, *, codes: bool
) -> tuple[pd.DataFrame, dict[Any, ColumnType]]:
    """The features as they were meant, and each one's type. The `kept` stay as they are written."""
    frame = flattened(frame)
    number = ColumnType("number", decimal=decimal, missing=reading.missing)
    types = {
        name: number if kind.kind in "iuf" else ColumnType("other") for name, kind in frame.dtypes.items()
    }
    changed = {}
    for name in [name for name, each in types.items() if each is not number or reading.missing]:
        column = frame[name]
        if name in kept or (reading.format_1 and not _has_full_dates(column)):
            types[name] = as_written(column)
            # `Tidy` parses no categories, and in format 1 it parsed only ISO dates.
            if is_text(column) and (name in kept or re.match(rf"(?!{ISO}).*\d", _first(column) or "")):
                changed[name] = column.astype("category")
            continue
        if isinstance(_first(column), list | tuple | np.ndarray | dict | set):
            raise Question(
                f"The column {name!r} of {source} holds lists that are not all numbers of one length. "
                "Give each value a column of its own.",
                [("To do without it", {"drop": [str(name)]})],
            )
        found = column_type(column, source, decimal=decimal, missing=reading.missing, codes=codes)
        changed[name] = read = replace(found, blank=None).read(column, source)
        types[name] = replace(found, is_parsed=not read.equals(column))
        if found.is_parsed and types[name].is_parsed:
            row = (read.notna() & (read.astype(str).str.removesuffix(".0") != column.astype(str))).idxmax()
            note(f"Read the column {name!r} as {found.kind}s: {column[row]} is {read[row]}.")
    return with_columns(frame, changed), types


def _has_full_dates(column: pd.Series) -> bool:
    """Whether format 1 took a column for dates: those with four digits to the year and a 24-hour clock."""
    values = column.dropna() if is_text(column) else pd.Series(dtype=str)
    written = pl.Series(list(values[:50]), dtype=pl.String).str.extract(r"^(.*\d{4}(?:/\d+/\d+)?)( [\d:]+)?$")
    return bool(written.count()) and any(each.read(written).count() for each in styles(written.drop_nulls()))


def read_columns(frame: pd.DataFrame, types: dict[Any, ColumnType], source: str) -> pd.DataFrame:
    """New rows with the columns and types of training."""
    frame = flattened(frame)
    if lacking := [name for name in types if name not in frame.columns and not has_column(frame, str(name))]:
        raise PipequantError(
            f"There is no column {lacking[0]!r} in {source}, and training had one. Add it, even if blank. "
            f"Its columns: {', '.join(map(str, frame.columns[:30]))}."
        )
    found = find_columns(frame, types, "column")
    if twice := [name for name in frame.columns[frame.columns.duplicated()] if name in found]:
        raise PipequantError(f"Two columns of {source} are named {twice[0]!r}. Remove one.")
    rows = frame[found].set_axis(list(types), axis=1).reset_index(drop=True)
    others = [
        name
        for name, kind in rows.dtypes.items()
        if types[name].kind != "number" or types[name].missing or kind.kind not in "iuf"
    ]
    return with_columns(rows, {name: types[name].read(rows[name], source) for name in others}).set_axis(
        frame.index
    )


def with_columns(frame: pd.DataFrame, columns: dict[Any, pd.Series]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, column in columns.items():
        frame[name] = column
    return frame


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each field of a record, and for each place in lists of numbers of one length."""
    for name in [name for name, kind in frame.dtypes.items() if kind == np.dtype(object)]:
        first, filled = _first(frame[name]), frame[name].dropna()
        if isinstance(first, dict) and all(isinstance(each, dict) for each in filled):
            parts = flattened(pd.DataFrame(list(filled), filled.index))
        elif np.ndim(first) == 1 and len({np.shape(each) for each in filled}) == 1:
            parts = pd.DataFrame(np.stack(list(filled)), filled.index)
            if parts.empty or any(each.kind not in "biuf" for each in parts.dtypes):
                continue
        else:
            continue
        place = frame.columns.get_loc(name)
        parts = parts.rename(columns=lambda each, name=name: f"{name}.{each}")
        frame = frame.iloc[:, :place].join(parts).join(frame.iloc[:, place + 1 :])
    return frame


def _first(column: pd.Series) -> Any:
    return next(iter(column.dropna()), None)


def is_prose(column: pd.Series) -> bool:
    """Whether a column holds free text rather than numbers or categories."""
    values = column.dropna()[:2000]
    if pd.api.types.infer_dtype(values) != "string":
        return False
    return bool(values.nunique() > len(values) / 2 or values.str.count(r"\S+").mean() >= 3)
