"""Named columns of cells, as a file or a frame holds them, and their values by a given type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from pipequant.data.dataset import PARTS
from pipequant.data.labels import tidy_labels
from pipequant.errors import PipequantError, Question, unknown
from pipequant.table.cells import plain_numbers
from pipequant.table.column_types import ColumnType, infer_type

_DTYPE_KINDS = {"number": "iuf", "truth": "b", "date": "M"}
_OBJECT_KINDS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), ColumnType("number")),
    **dict.fromkeys(("date", "datetime"), ColumnType("date")),
    "boolean": ColumnType("truth"),
}
_COLUMNS_SHOWN = 30


class Sheet:
    """A name finds its column in any letter case. `rows`, where a method takes it, flags the rows that count."""

    def __init__(
        self, cells: pd.DataFrame, file: Path | None = None, decimal: str | None = ".", flatten: bool = False
    ) -> None:
        self.cells, self.file, self.decimal = flattened(cells) if flatten else cells, file, decimal
        self.names = {str(label): label for label in self.cells.columns}
        self._is_flattened = self.cells is not cells
        self._values: dict[tuple[str, ColumnType, int], pd.Series] = {}
        self._labels: dict[tuple[str, ColumnType | None], pd.Series] = {}

    def __str__(self) -> str:
        return str(self.file or "the frame")

    @property
    def listing(self) -> str:
        return f"Its columns: {', '.join(list(self.names)[:_COLUMNS_SHOWN])}."

    def has(self, name: Any) -> bool:
        return isinstance(name, str) and (name in self.names or plain(name) in map(plain, self.names))

    def find(self, name: str, role: str = "column") -> str:
        alike = [name] if name in self.names else [own for own in self.names if plain(own) == plain(name)]
        if len(alike) != 1:
            raise unknown(role, name, self.names)
        return alike[0]

    def column(self, name: str) -> pd.Series:
        if not self.has(name):
            raise PipequantError(
                f"There is no column {name!r} in {self}, and training had one. Add it, even if blank. {self.listing}"
            )
        column = self.cells[self.names[self.find(name)]]
        if column.ndim > 1:
            raise PipequantError(f"Two columns of {self} are named {name!r}. Rename or remove one.")
        return column

    def type_of(self, name: str, missing: tuple[str, ...], rows: np.ndarray | None = None) -> ColumnType:
        """Raises `Question` if the cells leave a doubt."""
        column = self.column(name)
        if isinstance(_first(column), list | tuple | np.ndarray | dict | set):
            doubt = f"The column {name!r} of {self} holds lists that are not all numbers of one length."
            raise Question(
                f"{doubt} Give each value a column of its own.", [("To do without it", {"drop": [name]})]
            )
        declared = replace(declared_type(column), missing=missing)
        if declared.kind != "text" or isinstance(column.dtype, pd.CategoricalDtype):
            return declared
        cells = _as_polars(column, rows)
        # Digits are a code if a frame holds them as text, or if a number would lose their zeros.
        is_code = is_text(column) and not is_from_file(column) and cells.str.contains(r"^\d+$").all()
        if is_code or cells.str.contains(r"^0\d+$").any():
            return declared
        return infer_type(cells, str(self), decimal=self.decimal, missing=missing)

    def values(self, name: str, wanted: ColumnType, rows: np.ndarray) -> pd.Series:
        key = name, wanted, int(rows.sum())
        if key not in self._values:
            self._values[key] = self._read(self.column(name), wanted, rows)
        return self._values[key]

    def _read(self, column: pd.Series, wanted: ColumnType, rows: np.ndarray) -> pd.Series:
        is_words = wanted.kind == "text" and is_text(column) and not is_from_file(column)
        is_read = is_words or column.dtype.kind in _DTYPE_KINDS.get(wanted.kind, "")
        if wanted.kind == "other" or (is_read and not wanted.missing):
            return column if rows.all() else column[rows]
        values = wanted.read(_as_polars(column, rows), str(self)).filter(rows)
        if values.dtype == pl.Boolean and values.has_nulls():
            values = values.cast(pl.Float64)
        return values.to_pandas().set_axis(column.index[rows])

    def read(self, types: Mapping[Any, ColumnType], rows: np.ndarray | None = None) -> pd.DataFrame:
        rows = np.ones(len(self.cells), bool) if rows is None else rows
        columns = {name: self.values(str(name), wanted, rows).array for name, wanted in types.items()}
        return pd.DataFrame(columns, self.cells.index[rows])

    def parses(self, types: Mapping[str, ColumnType]) -> bool:
        """Whether reading by these types does more than `pandas.read_csv` would."""
        for name, wanted in types.items():
            column = self.column(name)
            if wanted.kind == "number" and is_from_file(column):
                is_plain = plain_numbers(pl.from_pandas(column)) is not None
            else:
                is_plain = wanted.kind in ("text", "other", declared_type(column).kind)
            if wanted.missing or not is_plain:
                return True
        return self._is_flattened

    def labels(self, name: str, wanted: ColumnType | None) -> pd.Series:
        """A target or the groups, with one spelling for each class."""
        if (name, wanted) not in self._labels:
            column = self.read({name: wanted})[name] if wanted else self.column(name)
            self._labels[name, wanted] = tidy_labels(column) if is_text(column) else column
        return self._labels[name, wanted]

    def parts(self, name: str) -> pd.Series:
        """`train`, `valid` or `test`, where a cell says so."""
        places, words = pd.factorize(self.column(name), use_na_sentinel=False)
        words = pd.Series(words).astype(str).str.lower().str.replace(r"[\s_-]|set$", "", regex=True)
        return pd.Series(words.map(PARTS).to_numpy()[places])


def plain(name: Any) -> str:
    return str(name).strip().casefold()


def as_pandas(data: Any) -> Any:
    """A polars frame as a pandas one; anything else as it is."""
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    return data.lazy().with_columns(pl.selectors.decimal().cast(pl.Float64)).collect().to_pandas()


def declared_type(column: pd.Series) -> ColumnType:
    """The type that a column has in its frame, with no text parsed."""
    for kind in ("number", "truth", "date"):
        if column.dtype.kind in _DTYPE_KINDS[kind]:
            return ColumnType(kind)
    inferred = pd.api.types.infer_dtype(column)
    has_words = inferred.startswith("mixed") and any(isinstance(cell, str) for cell in column)
    if has_words or inferred == "empty" or is_text(column):
        return ColumnType("text")
    return _OBJECT_KINDS.get(inferred, ColumnType("other"))


def is_text(column: pd.Series) -> bool:
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return bool(pd.api.types.infer_dtype(values) == "string")


def is_from_file(column: pd.Series) -> bool:
    """Whether a column holds a file's cells as they were written. Those stay in Arrow's memory until they are read."""
    return isinstance(column.dtype, pd.ArrowDtype)


def is_prose(column: pd.Series) -> bool:
    """Whether a column holds free text rather than numbers or categories."""
    values = column.dropna()[:2000]
    if pd.api.types.infer_dtype(values) != "string":
        return False
    return bool(values.nunique() > len(values) / 2 or values.str.count(r"\S+").mean() >= 3)


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each field of a record, and for each place in lists of numbers of one length."""
    for name in [name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]:
        first = _first(frame[name]) if frame.columns.is_unique else None
        filled = frame[name].dropna()
        if isinstance(first, dict) and all(isinstance(cell, dict) for cell in filled):
            parts = flattened(pd.DataFrame(list(filled), filled.index))
        elif np.ndim(first) == 1 and len(set(map(np.shape, filled))) == 1:
            parts = pd.DataFrame(np.stack(list(filled)), filled.index)
            if parts.empty or any(dtype.kind not in "biuf" for dtype in parts.dtypes):
                continue
        else:
            continue
        place = frame.columns.get_loc(name)
        frame = frame.iloc[:, :place].join(parts.add_prefix(f"{name}.")).join(frame.iloc[:, place + 1 :])
    return frame


def _first(column: pd.Series) -> Any:
    filled = column.notna().to_numpy()
    return column.iloc[filled.argmax()] if filled.any() else None


def _as_polars(column: pd.Series, rows: np.ndarray | None) -> pl.Series:
    """Rows that don't count are blank, so that the others keep their numbers in a message."""
    if column.dtype.kind == "O":
        column = column.astype("string")
    cells = pl.from_pandas(column).alias(str(column.name))
    return cells if rows is None or rows.all() else cells.set(pl.Series(~rows), None)
