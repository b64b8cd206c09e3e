"""A dataset, from a folder, a file or objects in memory."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.fingerprints import fingerprint
from pipequant.data.image_sources import from_folder
from pipequant.data.images import Scale
from pipequant.data.rows import Kind, Rows, per_row
from pipequant.data.scanning import listed
from pipequant.data.sources import as_pandas, existing, from_frame, from_objects, read_frame
from pipequant.errors import PipequantError
from pipequant.table.metadata import DatasetFacts


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    name: str
    X: Any
    """By `kind`: a 1-D array of `ImageRef`, a pandas frame, a 1-D array of str, an array or a CSR matrix."""
    y: np.ndarray
    """One value per row; a column per target if there are several, and no column if there is none."""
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
    """The column that `groups` came from, or "none" if the user ruled them out."""
    text_column: str | None = None
    """The column that the texts came from."""
    split: np.ndarray | None = None
    """The user's own split: `train`, `valid` or `test` for each row."""
    columns: pd.DataFrame | None = None
    """All of the user's columns but the target, those that are no features included."""
    pandas_y: pd.Series | pd.DataFrame | None = None
    """`y` as it was given, if that was a Series or a frame of several targets."""
    weights: np.ndarray | None = None
    weight_column: str | None = None
    drop: tuple[str, ...] = ()
    """The columns that the user left out."""
    keep: tuple[str, ...] = ()
    """The columns that the user vouched for, which are features just as they are written."""

    @property
    def given_y(self) -> Any:
        """`y` for estimators and scorers, which may rely on a Series' index and name."""
        given = self.pandas_y
        if isinstance(given, pd.Series):
            return pd.Series(self.y, given.index, name=given.name)
        if given is not None:
            return pd.DataFrame(self.y, given.index, given.columns)
        return self.y if self.has_target else None

    @property
    def has_target(self) -> bool:
        return bool(self.y.size)

    def matches(self, stored: str | None) -> bool:
        """Whether this is the data of a stored fingerprint, with or without the test set that came beside it."""
        return stored is not None and self.fingerprint in (stored, stored.partition("+")[0])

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


def load_dataset(
    data: Any,
    y: Any = None,
    *,
    target: str | None = None,
    groups: Any = None,
    name: str | None = None,
    labelled: bool = True,
    sample_weight: Any = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    test: Any = None,
    stored: Sequence[DatasetFacts] = (),
) -> Dataset:
    """Read and check labelled data.

    `data` is a folder with one subfolder per class, a CSV, Parquet or Excel file, a frame, or with `y` an
    array, a sparse matrix or a list of texts, images or image paths. `target` names a column; `groups`
    names one or holds a value per row.
    """
    if isinstance(data, Dataset):
        return data
    if sample_weight is not None:
        dataset = load_dataset(data, y, target=target, groups=groups, name=name, labelled=labelled)
        return replace(dataset, weights=per_row(sample_weight, len(dataset), "sample_weight").astype(float))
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
            return _checked(name or path.resolve().name, from_folder(path, groups))
        if target is None and not labelled:
            return _checked(name or path.stem, from_objects(read_frame(path), None, groups))
        return _checked(name or path.stem, from_frame(read_frame(path), target, groups, path))
    data = as_pandas(data)
    if y is not None or (target is None and not labelled):
        dataset = _checked(name or "data", from_objects(data, y, groups))
        is_pandas = isinstance(y, pd.Series | pd.DataFrame) and y.ndim == dataset.y.ndim
        return replace(dataset, pandas_y=y) if is_pandas else dataset
    if not isinstance(data, pd.DataFrame):
        raise PipequantError("The data has no labels. Pass y, or a frame with target=, or a folder or file.")
    return _checked(name or "data", from_frame(data, target, groups, None))


def _checked(name: str, rows: Rows) -> Dataset:
    count = rows.X.shape[0]
    if rows.X.shape[1:2] == (0,):
        raise PipequantError(f"{name} has no column left to predict from. Add features beside the target.")
    names = rows.names or [f"row {row}" for row in range(count)]
    y = _complete(per_row(rows.y, count, "y"), names, "target")
    if y.size and (y == y[0]).all():
        raise PipequantError(f"Every row of {name} has the target {y[0]}. Use data with at least two values.")
    groups = rows.groups
    if groups is not None:
        groups = _complete(per_row(groups, count, "groups"), names, "group")
    duplicates = _duplicates(rows)
    if rows.kind == "images" and y.ndim == 1:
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
        None if rows.split is None else np.asarray(rows.split, str),
        rows.columns,
    )


def _complete(values: np.ndarray, names: Sequence[str], what: str) -> np.ndarray:
    """Labels of one plain type, none missing."""
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if missing.any():
        lacking = [names[row] for row in np.unique(np.nonzero(missing)[0])]
        raise PipequantError(f"The {what} is missing or infinite. Fill in or remove:{listed(lacking)}")
    if values.dtype == object:
        values = pd.Series(values.ravel()).infer_objects().to_numpy().reshape(values.shape)
    return values.astype(str) if values.dtype == object else values


def _duplicates(rows: Rows) -> np.ndarray:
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
