"""Features, labels and groups from each kind of source, before the checks that all kinds share."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from pipequant.data import columns, frames, leaks, listings
from pipequant.data.image_sources import from_folder
from pipequant.data.images import ImageRef, is_image_path
from pipequant.data.rows import NO_GROUPS, Kind, Reading, Rows, per_row, texts
from pipequant.data.scanning import references
from pipequant.errors import PipequantError
from pipequant.table.sheets import read_cells

MAX_ROWS = 10_000_000
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")


class Source:
    """A folder, a file or objects in memory, which may be read in more than one way."""

    def __init__(self, data: Any, y: Any = None) -> None:
        if y is None and isinstance(data, tuple) and len(data) == 2:
            data, y = data
        elif y is None and isinstance(data, dict) and {"data", "target"} <= data.keys():
            data, y = data["data"], data["target"]  # as scikit-learn's loaders give
        self.path = existing(data) if isinstance(data, str | os.PathLike) else None
        if self.path and y is not None:
            raise PipequantError(f"The labels of {self.path} come from its folders or a column. Leave y out.")
        self.data, self.y = columns.as_pandas(data), y
        self.is_folder = self.path is not None and self.path.is_dir()
        self.name = (
            "data" if not self.path else self.path.resolve().name if self.is_folder else self.path.stem
        )

    def rows(self, reading: Reading) -> Rows:
        if self.path and self.is_folder:
            rows = from_folder(self.path, reading.groups, reading.format_1)
            weighted = Reading(sample_weight=reading.sample_weight, drop=reading.drop, keep=reading.keep)
            frames.take_roles(rows, rows.X, weighted, len(rows.X))
            return rows
        if self.y is not None or not (self.path or reading.labelled or reading.target is not None):
            return _from_objects(self.data, self.y, reading)
        return frames.from_frame(self.sheet(reading), reading)

    def sheet(self, reading: Reading, also_text: Callable[[str], bool] = lambda _: False) -> frames.Sheet:
        if self.path is None:
            if not isinstance(self.data, pd.DataFrame):
                raise PipequantError(
                    "The data has no labels. Pass y, or a frame with target=, or a folder or file."
                )
            _check_size(len(self.data))
            return frames.Sheet(self.data.reset_index(drop=True))
        target, groups = str(reading.target or ""), reading.groups if isinstance(reading.groups, str) else ""
        labels = {*map(columns.plain, [target, *target.split(","), groups]), *frames.USUAL_TARGETS}
        return read_file(self.path, lambda name: columns.plain(name) in labels or also_text(name))


def existing(data: str | os.PathLike[str]) -> Path:
    path = Path(data).expanduser()
    if not path.exists():
        raise PipequantError(f"There is no file or folder {path}. Check the path to the data.")
    return path


def read_file(path: Path, text: Callable[[str], bool], *, every_row: bool = False) -> frames.Sheet:
    """`text` says which columns stay text even if all their cells are numbers."""
    if is_image_path(path) or path.suffix.lower() in _ARCHIVES:
        remedy = "Name a folder" if is_image_path(path) else "Unpack it, and name the sheet or the folder"
        raise PipequantError(f"{path} is not a sheet. {remedy} with one subfolder per class.")
    cells = read_cells(path, text=text, every_row=every_row)
    _check_size(len(cells.frame))
    with path.open("rb") as opened:
        is_typed = opened.read(4) == b"PAR1"
    return frames.Sheet(columns.as_pandas(cells.frame), path, cells.decimal, is_typed)


def _from_objects(X: Any, y: Any, reading: Reading) -> Rows:
    """Features and labels as scikit-learn takes them. Only columns that the user names leave them."""
    rows = Rows("array", None, None)
    if isinstance(X, pd.DataFrame):
        rows.columns = X.reset_index(drop=True)
        X = frames.take_roles(rows, X, reading, len(X))
        rows.kind, rows.X = features_in_memory(X)
    else:
        rows.kind, rows.X = features_in_memory(X)
        frames.take_roles(
            rows, rows.X, replace(reading, keep=()) if _is_matrix(rows.X) else reading, rows.X.shape[0]
        )
    if rows.groups is None and rows.group_column not in (None, NO_GROUPS):
        if isinstance(X, pd.DataFrame):
            columns.find_column(X, rows.group_column, "group column")
        raise PipequantError(
            f"The data has no column {rows.group_column!r}. Pass groups= as one value per row."
        )
    count = rows.X.shape[0]
    rows.y = np.empty((count, 0)) if y is None else per_row(y, count, "y")
    rows.names = (
        [each.path or f"row {row}" for row, each in enumerate(rows.X)] if rows.kind == "images" else []
    )
    can_leak = rows.y.size and not pd.isna(rows.y).any() and not reading.format_1
    if can_leak and _is_matrix(rows.X):
        leaks.check_array(rows.X, rows.y, reading.keep, grouped=reading.groups is not None)
    if rows.kind == "table" and X.columns.is_unique and not reading.format_1:
        kept = columns.find_columns(X, reading.keep, "column to keep")
        rows.split = frames.without_split(X.reset_index(drop=True), kept)[1]
        if can_leak:
            leaks.leaking_columns(X, rows.y, None, kept, grouped=reading.groups is not None)
    return rows


def _is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] > 1 and X.dtype.kind in "iuf"


def features_in_memory(X: Any) -> tuple[Kind, Any]:
    """The kind of `X`, and `X` in the form that `Dataset.X` has for that kind."""
    if isinstance(X, pd.DataFrame):
        return ("images", references(X)) if X.shape[1] == 1 and listings.path_columns(X) else ("table", X)
    if sparse.issparse(X):
        return "array", X.tocsr()
    if not hasattr(X, "__len__") or isinstance(X, dict | set):
        raise PipequantError(f"A {type(X).__name__} can't be the data. Pass an array, a frame or a list.")
    _check_size(len(X))
    first = next(iter(X))
    if isinstance(first, ImageRef | Image.Image) or is_image_path(first):
        return "images", references(X)
    if getattr(X, "ndim", 1) == 1 and any(isinstance(each, str) for each in X):
        return "text", texts(list(X))
    try:
        array = np.asarray(X)
    except ValueError:  # rows of different shapes
        return ("images", references(X)) if np.ndim(first) > 1 else ("array", np.fromiter(X, object))
    return "array", np.array(X, object) if array.dtype.kind == "U" else array


def _check_size(rows: int) -> None:
    if not rows:
        raise PipequantError("The data has no rows. Check that it is the file or array that you mean.")
    if rows > MAX_ROWS:
        raise PipequantError(f"{rows:,} rows are more than the limit of {MAX_ROWS:,}. Use a sample.")
