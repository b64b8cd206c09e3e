"""Features, labels and groups from each kind of source, before the checks that all kinds share."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from PIL import Image
from scipy import sparse

from pipequant.data import columns, image_sources, listings, spelling
from pipequant.data.images import ImageRef, is_image_path
from pipequant.data.rows import BY_FOLDER as BY_FOLDER
from pipequant.data.rows import NO_GROUPS as NO_GROUPS
from pipequant.data.rows import Kind, Rows, per_row, texts
from pipequant.data.scanning import references
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.table.sheets import read_sheet

MAX_ROWS = 10_000_000
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")


def existing(data: str | os.PathLike[str]) -> Path:
    path = Path(data).expanduser()
    if not path.exists():
        raise PipequantError(f"There is no file or folder {path}. Check the path to the data.")
    return path


def as_pandas(data: Any) -> Any:
    """A polars frame as a pandas one; anything else as it is."""
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    return data.lazy().with_columns(pl.selectors.decimal().cast(pl.Float64)).collect().to_pandas()


def read_frame(path: Path, text: Collection[str] = ()) -> pd.DataFrame:
    """`text` names columns that stay text even if all their cells are numbers."""
    if is_image_path(path) or path.suffix.lower() in _ARCHIVES:
        remedy = "Name a folder" if is_image_path(path) else "Unpack it, and name the sheet or the folder"
        raise PipequantError(f"{path} is not a sheet. {remedy} with one subfolder per class.")
    sheet = read_sheet(path, text=text)
    words = [each for each in sheet if each.dtype == pl.String]
    if listings.path_columns(as_pandas(sheet.head(50).select(pl.col(pl.String)))):
        words = []  # beside images, no column is a feature
    for column in words:
        if column.name not in text:
            spelling.check_stray_words(column, path)
    return as_pandas(sheet.with_columns(spelling.iso_dates(each, path) for each in words))


def from_frame(frame: pd.DataFrame, target: str | None, groups: Any, file: Path | None) -> Rows:
    """A table that holds its own labels."""
    _check_size(len(frame))
    if not frame.columns.is_unique:
        raise PipequantError(
            f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    if file and (headless := [each for each in listings.path_columns(frame) if is_image_path(each)]):
        raise PipequantError(
            f"{file} starts with the image {headless[0]}. Add a header row, such as: file,label"
        )
    target = columns.target_column(frame, target, str(file or "the frame"))
    frame = frame.reset_index(drop=True)
    y = columns.tidy_labels(frame[target])
    if groups is not None and not isinstance(groups, str):
        groups = per_row(groups, len(frame), "groups")[y.notna().to_numpy()]
    if y.isna().all():
        raise PipequantError(f"The column {target!r} is empty. Name the one with the labels with --target.")
    if y.isna().any():
        note(f"Left out {y.isna().sum():,} of {len(y):,} rows, which have no {target!r}.")
    X, y = frame.drop(columns=target)[y.notna()], y.dropna().infer_objects()
    images = listings.path_column(X)
    if groups is None:
        others = X if images is None else X.drop(columns=listings.path_columns(X))
        groups = columns.implied_groups(others, y, of_images=images is not None)
    elif isinstance(groups, str) and groups.casefold() == str(target).casefold():
        raise PipequantError(f"The column {target!r} can't be both the target and the groups. Name another.")
    own = X.reset_index(drop=True)
    X, groups, group_column = _split_groups(X, groups)
    names = [f"row {row + bool(file)}" for row in X.index]
    rows = Rows("table", None, y, groups, names, str(target), group_column, columns=own)
    if images is not None:
        return image_sources.from_listing(rows, X[images], file)
    rows.X = X = columns.without_leaks(X, y).reset_index(drop=True)
    if X.shape[1] == 1 and columns.is_prose(X.iloc[:, 0]):
        rows.kind, rows.X, rows.text_column = "text", texts(X.iloc[:, 0]), str(X.columns[0])
    return rows


def _split_groups(X: Any, groups: Any) -> tuple[Any, Any, str | None]:
    """The features without the group column, the groups, and that column's name."""
    if not isinstance(groups, str):
        return X, groups, None
    is_frame = isinstance(X, pd.DataFrame)
    if groups.casefold() == NO_GROUPS and not (is_frame and groups in X.columns):
        return X, None, NO_GROUPS
    if not is_frame:
        raise PipequantError(f"The data has no column {groups!r}. Pass groups= as one value per row.")
    column = columns.find_column(X, groups, "group column")
    return X.drop(columns=column), columns.tidy_labels(X[column]), str(column)


def from_objects(X: Any, y: Any, groups: Any) -> Rows:
    """Features and labels as scikit-learn takes them. They are checked and never changed."""
    own = X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else None
    X, groups, group_column = _split_groups(X, groups)
    kind, X = features_in_memory(X)
    y = np.empty((X.shape[0], 0)) if y is None else per_row(y, X.shape[0], "y")
    if kind == "table" and y.ndim == 1 and (copies := columns.copies(X, y)):
        raise PipequantError(f"The column {copies[0]!r} of X equals y, and would give it away. Drop it.")
    names = [each.path or f"row {row}" for row, each in enumerate(X)] if kind == "images" else []
    return Rows(kind, X, y, groups, names, None, group_column, columns=own)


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
