"""A dataset, from a folder, a file or objects in memory."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import polars as pl
from PIL import Image
from scipy import sparse

from pipequant.errors import PipequantError
from pipequant.evaluation.images import ImageRef, Scale, is_image_path
from pipequant.evaluation.loading import columns, folders, spelling
from pipequant.evaluation.loading.fingerprints import fingerprint
from pipequant.evaluation.loading.scanning import listed, references
from pipequant.notes import note
from pipequant.table.sheets import read_sheet

Kind = Literal["images", "table", "text", "array"]

MAX_ROWS = 10_000_000
NO_GROUPS = "none"
"""As `groups`: no column ties rows together, whatever its name suggests."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    X: Any
    """By `kind`: a 1-D array of `ImageRef`, a pandas frame, a 1-D array of str, an array or a CSR matrix."""
    y: np.ndarray
    groups: np.ndarray | None
    kind: Kind
    row_names: Sequence[str]
    duplicates: np.ndarray
    """A label per row, from 0, equal for identical images."""
    fingerprint: str
    """A digest of X, y and groups."""
    target: str | None = None
    """The column that `y` came from."""
    group_column: str | None = None
    """The column that `groups` came from, or `NO_GROUPS` if the user ruled them out."""
    text_column: str | None = None
    """The column that the texts came from."""

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"<Dataset {self.name!r}: {len(self):,} rows of {self.kind}>"

    @property
    def scale(self) -> Scale | None:
        """The scale that brings images deeper than 8 bits to 8."""
        return next((each.scale for each in self.X if each.scale), None) if self.kind == "images" else None

    def rows(self, indices: Any) -> Any:
        """Those rows of `X`."""
        return self.X.iloc[indices] if self.kind == "table" else self.X[indices]


@dataclass
class _Rows:
    kind: Kind
    X: Any
    y: Any
    groups: Any = None
    names: Sequence[str] = field(default_factory=list)
    target: str | None = None
    group_column: str | None = None
    text_column: str | None = None


def load_dataset(
    data: Any, y: Any = None, *, target: str | None = None, groups: Any = None, name: str | None = None
) -> Dataset:
    """Read and check labelled data.

    `data` is a folder with one subfolder per class, a CSV, Parquet or Excel file, a frame, or with `y` an
    array, a sparse matrix or a list of texts, images or image paths. `target` names a column; `groups`
    names one or holds a value per row.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(data, tuple) and len(data) == 2 and y is None:
        data, y = data
    elif (
        isinstance(data, dict) and {"data", "target"} <= data.keys() and y is None
    ):  # as scikit-learn's loaders give
        data, y = data["data"], data["target"]
    if isinstance(y, str) and target is None:
        target, y = y, None
    if y is not None and target is not None:
        raise PipequantError("Both y and target= were given. Pass the labels or their column, not both.")
    if isinstance(data, str | os.PathLike):
        path = existing(data)
        if y is not None:
            raise PipequantError(f"The labels of {path} come from its folders or a column. Leave y out.")
        if path.is_dir():
            return _checked(name or path.resolve().name, _from_folder(path, groups))
        return _checked(name or path.stem, _from_frame(read_frame(path), target, groups, path))
    data = as_pandas(data)
    if y is not None:
        return _checked(name or "data", _from_objects(data, y, groups))
    if not isinstance(data, pd.DataFrame):
        raise PipequantError("The data has no labels. Pass y, or a frame with target=, or a folder or file.")
    return _checked(name or "data", _from_frame(data, target, groups, None))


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
    sheet = read_sheet(path, text=text)
    words = [each for each in sheet if each.dtype == pl.String]
    for column in words:
        if column.name not in text:
            spelling.check_stray_words(column, path)
    return as_pandas(sheet.with_columns(spelling.iso_dates(each, path) for each in words))


def listed_images(paths: pd.Series, file: Path | None) -> list[Path]:
    """The images that a column lists. In a file, a relative path starts from the file's folder."""
    if paths.isna().any():
        row = int(np.argmax(paths.isna().to_numpy())) + 1
        raise PipequantError(f"Row {row} has no image in the column {paths.name!r}. Fill it in or remove it.")
    base = file.parent if file else Path()
    return [_on_disk(base, str(each).strip().replace("\\", "/")) for each in paths]


def _on_disk(base: Path, name: str) -> Path:
    """Sheets are read with accents composed, and files that came from a Mac are named with them apart."""
    decomposed = unicodedata.normalize("NFD", name)
    return base / (decomposed if decomposed != name and (base / decomposed).exists() else name)


def texts(values: Any) -> np.ndarray:
    return pd.Series(values, dtype=object).fillna("").astype(str).to_numpy(object)


def _from_folder(folder: Path, groups: Any) -> _Rows:
    if isinstance(groups, str) and groups != NO_GROUPS:
        raise PipequantError(
            f"The folder {folder} has no column {groups!r}. List paths, labels and groups in a CSV file."
        )
    kind, files = folders.labelled_files(folder)
    paths, labels = [folder / each for each in files], [each.parts[0] for each in files]
    groups, names = None if isinstance(groups, str) else groups, [each.as_posix() for each in files]
    if kind == "images":
        return _Rows("images", references(paths), labels, groups, names)
    return _Rows("text", texts([folders.read_text(each) for each in paths]), labels, groups, names)


def _from_frame(frame: pd.DataFrame, target: str | None, groups: Any, file: Path | None) -> _Rows:
    """A table that holds its own labels."""
    _check_size(len(frame))
    if not frame.columns.is_unique:
        raise PipequantError(
            f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one."
        )
    target = columns.target_column(frame, target, str(file or "the frame"))
    frame = frame.reset_index(drop=True)
    y = columns.tidy_labels(frame[target])
    if groups is not None and not isinstance(groups, str):
        groups = _per_row(groups, len(frame), "groups")[y.notna().to_numpy()]
    if y.isna().all():
        raise PipequantError(f"The column {target!r} is empty. Name the one with the labels with --target.")
    if y.isna().any():
        note(f"Left out {y.isna().sum():,} of {len(y):,} rows, which have no {target!r}.")
    X, y = frame.drop(columns=target)[y.notna()], y.dropna().infer_objects()
    images = columns.path_column(X)
    if groups is None:
        others = X if images is None else X.drop(columns=images)
        groups = columns.implied_groups(others, y, of_images=images is not None)
    elif isinstance(groups, str) and groups.casefold() == str(target).casefold():
        raise PipequantError(f"The column {target!r} can't be both the target and the groups. Name another.")
    X, groups, group_column = _split_groups(X, groups)
    kind: Kind
    text_column = None
    if images is not None:
        kind, names, X = "images", list(map(str, X[images])), references(listed_images(X[images], file))
    else:
        names, X = [f"row {row + bool(file)}" for row in X.index], columns.without_leaks(X, y)
        prose = X.shape[1] == 1 and columns.is_prose(X.iloc[:, 0])
        text_column = str(X.columns[0]) if prose else None
        kind, X = ("text", texts(X.iloc[:, 0])) if prose else ("table", X.reset_index(drop=True))
    return _Rows(kind, X, y, groups, names, str(target), group_column, text_column)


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


def _from_objects(X: Any, y: Any, groups: Any) -> _Rows:
    """Features and labels as scikit-learn takes them. They are checked and never changed."""
    X, groups, group_column = _split_groups(X, groups)
    kind, X = features_in_memory(X)
    y = _per_row(y, X.shape[0], "y")
    if kind == "table" and y.ndim == 1 and (copies := columns.copies(X, y)):
        raise PipequantError(f"The column {copies[0]!r} of X equals y, and would give it away. Drop it.")
    names = [each.path or f"row {row}" for row, each in enumerate(X)] if kind == "images" else []
    return _Rows(kind, X, y, groups, names, None, group_column)


def features_in_memory(X: Any) -> tuple[Kind, Any]:
    """The kind of `X`, and `X` in the form that `Dataset.X` has for that kind."""
    if isinstance(X, pd.DataFrame):
        return (
            ("images", references(X))
            if X.shape[1] == 1 and columns.path_column(X) is not None
            else ("table", X)
        )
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


def _per_row(values: Any, rows: int, what: str) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 0 or len(array) != rows:
        raise PipequantError(
            f"The data has {rows:,} rows and {what} has shape {array.shape}. They must match."
        )
    return array


def _checked(name: str, rows: _Rows) -> Dataset:
    count = rows.X.shape[0]
    if rows.X.shape[1:2] == (0,):
        raise PipequantError(f"{name} has no column left to predict from. Add features beside the target.")
    names = rows.names or [f"row {row}" for row in range(count)]
    y = _complete(_per_row(rows.y, count, "y"), names, "target")
    if y.ndim > 1:
        raise PipequantError(f"y has {y.shape[1]} columns. pipequant studies one target at a time: pick one.")
    if (y == y[0]).all():
        raise PipequantError(f"Every row of {name} has the target {y[0]}. Use data with at least two values.")
    groups = rows.groups
    if groups is not None:
        groups = _complete(_per_row(groups, count, "groups"), names, "group")
    duplicates = _duplicates(rows)
    if rows.kind == "images":
        _check_one_label_each(duplicates, y, names)
    digest = fingerprint(rows.X, y, groups)
    return Dataset(
        name,
        rows.X,
        y,
        groups,
        rows.kind,
        names,
        duplicates,
        digest,
        rows.target,
        rows.group_column,
        rows.text_column,
    )


def _complete(values: np.ndarray, names: Sequence[str], what: str) -> np.ndarray:
    """Labels of one plain type, none missing."""
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if missing.any():
        lacking = [names[row] for row in np.unique(np.nonzero(missing)[0])]
        raise PipequantError(f"The {what} is missing or infinite. Fill in or remove:{listed(lacking)}")
    if values.dtype == object and values.ndim == 1:
        values = pd.Series(values).infer_objects().to_numpy()
    return values.astype(str) if values.dtype == object else values


def _duplicates(rows: _Rows) -> np.ndarray:
    X = rows.X
    if rows.kind == "images":
        return pd.factorize(np.array([each.digest for each in X], object))[0]
    if rows.kind == "array" and X.ndim > 2:
        return pd.factorize(np.array([fingerprint(each) for each in X], object))[0]
    return np.arange(X.shape[0])


def _check_one_label_each(duplicates: np.ndarray, y: np.ndarray, names: Sequence[str]) -> None:
    firsts = np.unique(duplicates, return_index=True)[1][duplicates]
    clashes = [
        f"{names[firsts[row]]} ({y[firsts[row]]}) and {names[row]} ({y[row]})"
        for row in np.flatnonzero(y != y[firsts]).tolist()
    ]
    if clashes:
        raise PipequantError(f"The same image has two labels. Remove the wrong one of each:{listed(clashes)}")
