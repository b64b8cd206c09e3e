"""Brings a test set, or rows to predict, into the form of the training data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pipequant.data import columns, frames, image_sources, listings
from pipequant.data.dataset import Dataset
from pipequant.data.labels import label_key
from pipequant.data.rows import NO_GROUPS, Reading, Rows, per_row, texts
from pipequant.data.sources import Source, features_in_memory
from pipequant.data.values import ColumnType, as_written
from pipequant.errors import PipequantError


def types_of(like: Dataset) -> dict[Any, ColumnType]:
    """A frame that came with its own `y` was not parsed, and nor are its new rows."""
    if like.types or like.kind != "table":
        return like.types
    return {
        name: ColumnType("number") if each.dtype.kind in "iuf" else as_written(each)
        for name, each in like.X.items()
    }


def text_columns(like: Dataset) -> Callable[[str], bool]:
    """Which columns of a new file stay as they are written, since alone they might be read another way."""
    types = types_of(like).items()
    words = {columns.plain(name) for name, each in types if each.kind == "text" or each.decimal == ","}
    return lambda name: like.kind == "text" or columns.plain(name) in words


def features_of(sheet: frames.Sheet, like: Dataset) -> Any:
    """A table, texts or paths of images from a new sheet or frame."""
    frame = sheet.frame
    if like.kind == "table":
        _check_percentages(sheet, like)
        return columns.read_columns(frame, types_of(like), str(sheet))
    roles = [*_targets(like), like.group_column, like.weight_column, *like.drop]
    frame = frame.drop(columns=roles, errors="ignore")
    if like.kind == "array":
        return frame
    if like.kind == "images":
        if (name := listings.path_column(frame)) is None:
            raise PipequantError(f"No column of {sheet} lists image files. Add one, or pass the images.")
        return pd.Series(listings.listed_images(frame[name], sheet.file))
    if frame.shape[1] == 1:
        return frame.iloc[:, 0]
    if like.text_column is None:
        raise PipequantError(f"There are {frame.shape[1]} columns in {sheet}. Keep only that of the texts.")
    return frame[columns.find_column(frame, like.text_column, "column")]


def _check_percentages(sheet: frames.Sheet, like: Dataset) -> None:
    """A spreadsheet turns 45% into 0.45."""
    for name, column in sheet.frame.items():
        was_percent = name in like.types and like.types[name].unit == "%" and like.X[name].abs().max() > 1
        if was_percent and column.dtype.kind == "f" and 0 < column.abs().max() <= 1:
            raise PipequantError(
                f"The column {name!r} held percentages in training, and in {sheet} it has "
                f"{column.abs().max():g}, which may be a fraction. Write these cells with their % sign."
            )


def _targets(like: Dataset) -> list[str]:
    return [like.target, *like.target.split(",")] if like.target else []


def shaped(X: Any, like: Dataset) -> Any:
    """New features in the form of `like.X`. Those from a frame have been through `features_of`."""
    if like.kind == "text":
        return texts(list(X))
    if like.kind == "images":
        return image_sources.on_training_scale(X, like.scale)
    if like.kind == "table" and isinstance(X, pd.DataFrame):
        return X
    X = X.to_numpy() if isinstance(X, pd.DataFrame) else features_in_memory(X)[1]
    if X.shape[1:] != like.X.shape[1:]:
        raise PipequantError(
            f"The new data has the shape {X.shape}, and the training data {like.X.shape}. "
            "Pass rows with the same features."
        )
    if like.kind == "table":
        return features_of(frames.Sheet(pd.DataFrame(X, columns=like.X.columns).infer_objects()), like)
    return X


def test_rows(test: Source, like: Dataset) -> Rows:
    """A test set is read by the training data's types, and has no say in them."""
    reading = Reading(like.target, NO_GROUPS, missing=like.missing, labelled=like.has_target)
    if test.is_folder:
        rows = test.rows(reading)
        if rows.kind != like.kind:
            raise PipequantError(
                f"{test.path} holds {rows.kind}, and {like.name} holds {like.kind}. Test on the same."
            )
        X = rows.X
    elif test.y is not None:
        is_frame = isinstance(test.data, pd.DataFrame)
        X = features_of(frames.Sheet(test.data), like) if is_frame else test.data
        rows = Rows(like.kind, None, test.y, columns=test.data if is_frame else None)
    else:
        sheet = test.sheet(replace(reading, groups=like.group_column), text_columns(like))
        if like.target and not any(columns.has_column(sheet.frame, each) for each in _targets(like)):
            raise PipequantError(
                f"The test set has no column {like.target!r}. To label rows that have no labels, use `predict`."
            )
        groups, weights = (
            each if columns.has_column(sheet.frame, each) else None
            for each in (like.group_column, like.weight_column)
        )
        rows, features = frames.labelled_rows(sheet, replace(reading, groups=groups, sample_weight=weights))
        X = features_of(replace(sheet, frame=features), like)
    rows.X = shaped(X, like)
    count = rows.X.shape[0]
    rows.names = rows.names or [f"row {row}" for row in range(count)]
    rows.y = _labels_like(per_row(rows.y, count, "the test set's y"), like)
    return rows


def _labels_like(y: np.ndarray, like: Dataset) -> np.ndarray:
    """Labels in the type and the spelling that they have in training."""
    if y.shape[1:] != like.y.shape[1:]:
        raise PipequantError(
            f"The test set's y has the shape {y.shape}, and the training data's {like.y.shape}."
        )
    labels, source = pd.Series(y.ravel(), name=like.target or "y").infer_objects(), "the test set"
    if like.y.dtype.kind != "U":
        kind = ColumnType("truth" if like.y.dtype.kind == "b" else "number")
        return kind.read(labels, source).to_numpy().reshape(y.shape)
    classes = pd.Series(np.unique(like.y), dtype=object)
    exact = set(classes)
    folded = {label_key(each).casefold(): each for each in classes}

    def spelled(label: str) -> str:
        return label if label in exact else folded.get(label_key(label).casefold(), label)

    labels = as_written(classes).read(labels, source)
    return labels.map(spelled, "ignore").to_numpy(object).reshape(y.shape)


def stacked(first: Any, second: Any) -> Any:
    if isinstance(first, pd.DataFrame):
        both = pd.concat([first, second.reindex(columns=first.columns)], ignore_index=True)
        lost = [name for name, kind in first.dtypes.items() if kind == "category" != both[name].dtype]
        return both.astype(dict.fromkeys(lost, "category"))
    if sparse.issparse(first):
        return sparse.vstack([first, type(first)(second)], "csr")
    return np.concatenate([first, second.toarray() if sparse.issparse(second) else second])
