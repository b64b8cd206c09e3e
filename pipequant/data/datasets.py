"""Loads a dataset from a folder, a file or objects in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.dataset import Dataset
from pipequant.data.fingerprints import fingerprint
from pipequant.data.new_rows import stacked, test_rows
from pipequant.data.remembered import as_stored
from pipequant.data.rows import TEST, TRAIN, Kind, Reading, Rows, per_row
from pipequant.data.scanning import listed
from pipequant.data.sources import Source
from pipequant.errors import PipequantError
from pipequant.table.metadata import DatasetFacts

__all__ = ["Dataset", "load_dataset"]


def load_dataset(
    data: Any,
    y: Any = None,
    *,
    target: str | Sequence[str] | None = None,
    groups: Any = None,
    name: str | None = None,
    labelled: bool = True,
    sample_weight: Any = None,
    drop: Sequence[str] | None = (),
    keep: Sequence[str] | None = (),
    missing: Sequence[str] | None = (),
    test: Any = None,
    stored: Sequence[DatasetFacts] = (),
    remembered: bool = False,
) -> Dataset:
    """Read and check data.

    data           A folder with one subfolder per class, a CSV, Parquet or Excel file, a frame, or with `y`
                   an array, a sparse matrix or a list of texts, images or image paths.
    target         The column to predict, or several. Unless `labelled`, there need be none.
    groups         A column or a value per row, as `sample_weight` is too.
    drop, keep     Columns to leave out, and columns to use as they are written, whatever they look like.
    missing        Further words that stand for no value.
    test           A test set, in the form of `data` or as `(X, y)`.
    stored         A table's datasets. If one was made from this data, it is read as it was then.
    remembered     Read the data with their options even if it has changed since.
    """
    if isinstance(data, Dataset):
        return data
    if isinstance(y, str) and target is None:
        target, y = y, None
    source = Source(data, y)
    if source.y is not None and target is not None:
        raise PipequantError("Both y and target= were given. Pass the labels or their column, not both.")
    several: Any = ",".join(map(str, target)) if isinstance(target, list | tuple) else target
    asked = Reading(several, groups, sample_weight, _words(drop), _words(keep), _words(missing), labelled)

    def load(reading: Reading) -> Dataset:
        return _checked(name or source.name, source.rows(reading), reading, source.y)

    dataset = as_stored(load, source, asked, stored, remembered) if stored else load(asked)
    return dataset if test is None else _with_test(dataset, Source(test))


def _words(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, () if given is None else given))


def _checked(name: str, rows: Rows, reading: Reading, given_y: Any) -> Dataset:
    count = rows.X.shape[0]
    if rows.X.shape[1:2] == (0,):
        raise PipequantError(f"{name} has no column left to predict from. Add features beside the target.")
    names = rows.names or [f"row {row}" for row in range(count)]
    y = _complete(per_row(rows.y, count, "y"), names, "target")
    if y.size and (y == y[0]).all():
        raise PipequantError(f"Every row of {name} has the target {y[0]}. Use data with at least two values.")
    groups = None if rows.groups is None else _complete(per_row(rows.groups, count, "groups"), names, "group")
    weights = None if rows.weights is None else _weights(per_row(rows.weights, count, "sample_weight"), names)
    duplicates = _duplicates(rows.kind, rows.X)
    if rows.kind == "images" and y.ndim == 1:
        _check_one_label_each(duplicates, y, names)
    is_pandas = isinstance(given_y, pd.Series | pd.DataFrame) and given_y.ndim == y.ndim
    return Dataset(
        name,
        rows.X,
        y,
        groups,
        rows.kind,
        names,
        duplicates,
        fingerprint(rows.X, y, groups, *([] if weights is None else [weights])),
        target=rows.target,
        group_column=rows.group_column,
        text_column=rows.text_column,
        split=None if rows.split is None else np.asarray(rows.split, str),
        columns=rows.columns,
        pandas_y=given_y if is_pandas else None,
        weights=weights,
        weight_column=rows.weight_column,
        drop=reading.drop,
        keep=reading.keep,
        missing=reading.missing,
        types=rows.types,
    )


def _with_test(dataset: Dataset, test: Source) -> Dataset:
    """The dataset, and below it the rows of a test set."""
    if dataset.split is not None and TEST in dataset.split:
        raise PipequantError(f"{dataset.name} has test rows of its own. Remove them, or leave --test out.")
    rows = test_rows(test, dataset)
    count, own = rows.X.shape[0], len(dataset)
    names = [*dataset.row_names, *(f"test: {each}" for each in rows.names)]
    y = _complete(np.concatenate([dataset.y, _complete(rows.y, names[own:], "target")]), names, "target")
    X, groups, weights = stacked(dataset.X, rows.X), dataset.groups, dataset.weights
    if groups is not None:
        theirs = (
            names[own:] if rows.groups is None else _complete(np.asarray(rows.groups), names[own:], "group")
        )
        groups = np.concatenate([groups.astype(str), np.asarray(theirs, str)])
    if weights is not None:
        weights = np.r_[
            weights, np.ones(count) if rows.weights is None else _weights(rows.weights, names[own:])
        ]
    return replace(
        dataset,
        X=X,
        y=y,
        groups=groups,
        row_names=names,
        duplicates=_duplicates(dataset.kind, X),
        fingerprint=f"{dataset.fingerprint}+{fingerprint(X, y, groups, weights)}",
        split=np.r_[np.full(own, TRAIN) if dataset.split is None else dataset.split, np.full(count, TEST)],
        columns=None if dataset.columns is None else stacked(dataset.columns, _or_blank(rows.columns, count)),
        pandas_y=None,
        weights=weights,
    )


def _or_blank(columns: pd.DataFrame | None, count: int) -> pd.DataFrame:
    return pd.DataFrame(index=range(count)) if columns is None else columns


def _weights(values: np.ndarray, names: Sequence[str]) -> np.ndarray:
    weights = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)
    if bad := [names[row] for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0)).tolist()]:
        raise PipequantError(f"A sample weight must be a number of 0 or more. Mend:{listed(bad)}")
    return weights


def _complete(values: np.ndarray, names: Sequence[str], what: str) -> np.ndarray:
    """Labels of one plain type, none missing."""
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if missing.any():
        lacking = [names[row] for row in np.unique(np.nonzero(missing)[0])]
        raise PipequantError(f"The {what} is missing or infinite. Fill in or remove:{listed(lacking)}")
    if values.dtype == object:
        values = pd.Series(values.ravel()).infer_objects().to_numpy().reshape(values.shape)
    return values.astype(str) if values.dtype == object else values


def _duplicates(kind: Kind, X: Any) -> np.ndarray:
    if kind == "images":
        return pd.factorize(np.array([each.digest for each in X], object))[0]
    if kind == "array" and X.ndim > 2:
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
