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
from pipequant.table.cells import typed
from pipequant.table.column_types import ColumnType, infer_type
from pipequant.table.sheets import read_cells

_DTYPE_KINDS = {"number": "iuf", "truth": "b", "date": "M"}
_OBJECT_KINDS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), ColumnType("number")),
    **dict.fromkeys(("date", "datetime"), ColumnType("date")),
    "boolean": ColumnType("truth"),
}
_COLUMNS_SHOWN = 30


class Sheet:
    """A name finds its column in any letter case. `rows`, where a method takes it, flags the rows that count."""

    def __init__(self, cells: pd.DataFrame, file: Path | None = None, flatten: bool = False) -> None:
        self.cells, self.file = flattened(cells) if flatten else cells, file
        self.names = {str(label): label for label in self.cells.columns}
        self.written: dict[str, pl.Series] = {}
        """The cells of a file that has no types: as text, or as numbers where they are plain ones."""
        self.decimal, self._every_row = ".", False
        self._is_flattened = self.cells is not cells
        self._kinds = {str(label): dtype.kind for label, dtype in self.cells.dtypes.items()}
        self._values: dict[tuple[str, ColumnType, bytes], pd.Series] = {}
        self._labels: dict[tuple[str, ColumnType | None], pd.Series] = {}

    @classmethod
    def of_file(cls, path: Path, every_row: bool) -> Sheet:
        """Columns of nothing but numbers are typed at once, unless a number would lose its leading zeros."""
        frame, decimal = read_cells(path, every_row=every_row, numbers=True)
        with path.open("rb") as opened:
            if opened.read(4) == b"PAR1":
                return cls(as_pandas(frame), path, flatten=True)
        texts = [
            cells for cells in frame.select(pl.col(pl.String)) if not cells.str.contains(r"^0\d+$").any()
        ]
        sheet = cls(frame.with_columns(typed(cells, decimal) for cells in texts).to_pandas(), path)
        sheet.written, sheet.decimal, sheet._every_row = frame.to_dict(), decimal, every_row
        return sheet

    def spelled(self, name: str) -> pl.Series:
        """A file's cells as text, in which `1.10` is not `1.1`."""
        if self.file and self.written[name].dtype.is_float():
            self.written = read_cells(self.file, every_row=self._every_row).frame.to_dict()
        return self.written[name].cast(pl.String)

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
        if self._kinds[name] in _DTYPE_KINDS["number"]:
            return ColumnType("number", self.decimal, missing=missing)
        column = self.column(name)
        if isinstance(_first(column), list | tuple | np.ndarray | dict | set):
            raise Question(
                f"The column {name!r} of {self} holds lists that are not all numbers of one length.",
                [("To do without it", {"drop": [name]})],
            )
        declared = replace(declared_type(column), missing=missing)
        if declared.kind != "text" or isinstance(column.dtype, pd.CategoricalDtype):
            return declared
        cells = self._as_polars(name, rows)
        # Digits are a code if a frame holds them as text, or if a number would lose their zeros.
        is_code = not self.written and is_text(column) and cells.str.contains(r"^\d+$").all()
        if is_code or cells.str.contains(r"^0\d+$").any():
            return declared
        return infer_type(cells, str(self), decimal=self.decimal, missing=missing)

    def _is_read(self, name: str, wanted: ColumnType) -> bool:
        """Whether a column's cells are its values already."""
        if name not in self._kinds or wanted.missing:
            return False
        if wanted.kind == "text":
            return is_text(self.column(name))
        if wanted.kind == "number" and self.written and wanted.decimal != self.decimal:
            return (
                self._kinds[name] in "iuf" and not self.written[name].cast(pl.String).str.contains(",").any()
            )
        return wanted.kind == "other" or self._kinds[name] in _DTYPE_KINDS.get(wanted.kind, "")

    def _as_polars(self, name: str, rows: np.ndarray | None, as_text: bool = False) -> pl.Series:
        """Rows that don't count are blank, so that the others keep their numbers in a message."""
        column = self.column(name)
        if self.written:
            cells = self.spelled(self.find(name)) if as_text else self.written[self.find(name)]
        else:
            cells = pl.Series(
                name, column.astype("string") if column.dtype.kind == "O" else column, nan_to_null=True
            )
        return cells if rows is None or rows.all() else cells.set(pl.Series(~rows), None)

    def values(self, name: str, wanted: ColumnType, rows: np.ndarray) -> pd.Series:
        column, key = self.column(name), (name, wanted, np.packbits(rows).tobytes())
        if wanted.kind == "other" or self._is_read(self.find(name), wanted):
            return column[rows]
        if key not in self._values:
            values = wanted.read(self._as_polars(name, rows, wanted.kind == "text"), str(self)).filter(rows)
            if values.dtype == pl.Boolean and values.has_nulls():
                values = values.cast(pl.Float64)
            self._values[key] = values.to_pandas().set_axis(column.index[rows])
        return self._values[key]

    def read(self, types: Mapping[Any, ColumnType], rows: np.ndarray | None = None) -> pd.DataFrame:
        rows = np.ones(len(self.cells), bool) if rows is None else rows
        # The columns that need no parsing are taken as one block, which matters where there are thousands.
        ready = [
            name for name in types if self.cells.columns.is_unique and self._is_read(str(name), types[name])
        ]
        frame = self.cells.loc[slice(None) if rows.all() else rows, [self.names[str(name)] for name in ready]]
        frame.columns = pd.Index(ready, dtype=object)
        others = {
            name: self.values(str(name), types[name], rows).array for name in types if name not in frame
        }
        return pd.concat([frame, pd.DataFrame(others, frame.index)], axis=1)[list(types)] if others else frame

    def parses(self, types: Mapping[str, ColumnType]) -> bool:
        """Whether reading by these types does more than `pandas.read_csv` would."""
        texts = {name for name, cells in self.written.items() if cells.dtype == pl.String}
        return self._is_flattened or any(
            not self._is_read(name, wanted) or (wanted.kind == "number" and name in texts)
            for name, wanted in types.items()
        )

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


def is_prose(column: pd.Series) -> bool:
    """Whether a column holds free text rather than numbers or categories."""
    values = column.dropna()[:2000]
    is_words = pd.api.types.infer_dtype(values) == "string"
    return is_words and bool(values.nunique() > len(values) / 2 or values.str.count(r"\S+").mean() >= 3)


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each field of a record, and for each place in lists of numbers of one length."""
    for name in frame.columns[frame.dtypes == "object"] if frame.columns.is_unique else ():
        if isinstance(_first(frame[name]), dict | list | tuple | np.ndarray) and len(
            parts := _fields(frame[name].dropna())
        ):
            place = frame.columns.get_loc(name)
            frame = frame.iloc[:, :place].join(parts.add_prefix(f"{name}.")).join(frame.iloc[:, place + 1 :])
    return frame


def _fields(cells: pd.Series) -> pd.DataFrame:
    """No rows unless the cells are all records, or all lists of as many numbers."""
    if all(isinstance(cell, dict) for cell in cells):
        return flattened(pd.DataFrame(list(cells), cells.index))
    array = np.stack(list(cells)) if len(set(map(np.shape, cells))) == 1 else np.empty(0)
    is_numbers = array.ndim == 2 and array.size and array.dtype.kind in "biuf"
    return pd.DataFrame(array, cells.index) if is_numbers else pd.DataFrame()


def _first(column: pd.Series) -> Any:
    return next((cell for cell in column if pd.isna(cell) is not True), None)
