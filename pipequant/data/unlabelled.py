"""Reads new images, texts or rows into the form of the data that a model was trained on."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from pipequant.data import columns, folders, image_sources, listings, sources
from pipequant.data.datasets import Dataset
from pipequant.data.images import is_image_path
from pipequant.data.rows import texts
from pipequant.errors import PipequantError

_SHEETS = (".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")


def load_unlabelled(new: Any, like: Dataset) -> tuple[Any, list[str]]:
    """X and its rows' names. `new` is files or folders, or objects as `like` was made from."""
    if isinstance(new, str) and (like.kind != "text" or os.path.exists(new)):
        new = Path(new)
    is_one = isinstance(new, str | os.PathLike | Image.Image) or (
        like.kind == "images" and image_sources.is_one_image(new)
    )
    new = [new] if is_one else sources.as_pandas(new)
    if not (new.shape[0] if hasattr(new, "shape") else len(new)):
        raise PipequantError("There is nothing to predict. Pass at least one row, text or image.")
    paths = os.PathLike if like.kind == "text" else str | os.PathLike
    if isinstance(new, list | tuple) and all(isinstance(each, paths) for each in new):
        parts = [_from_path(sources.existing(each), like, len(new) > 1) for each in new]
        names = [name for _, each in parts for name in each]
        X = pd.concat([each for each, _ in parts], ignore_index=True)
    else:
        X = _from_frame(new, like, None) if isinstance(new, pd.DataFrame) else new
        names = [f"row {row}" for row in range(X.shape[0] if hasattr(X, "shape") else len(X))]
    return _shaped(X, like), names


def _from_path(path: Path, like: Dataset, one_of_several: bool) -> tuple[Any, list[str]]:
    if not path.is_dir() and (like.kind in ("table", "array") or path.suffix.lower() in _SHEETS):
        # A category that happens to be all digits here stays the text that it was in training.
        words = [str(name) for name, each in like.X.items() if _is_text(each)] if like.kind == "table" else []
        X = _from_frame(sources.read_frame(path, words), like, path)
        prefix = f"{path}, " if one_of_several else ""
        return X, list(map(str, X)) if like.kind == "images" else [
            f"{prefix}row {row + 1}" for row in range(len(X))
        ]
    kind, files = (
        folders.files_in(path) if path.is_dir() else ("images" if is_image_path(path) else "text", [Path()])
    )
    if kind != like.kind:
        raise PipequantError(
            f"{path} holds {kind}, and the training data holds {like.kind}. Pass new {like.kind}."
        )
    paths = [path / each for each in files]
    return pd.Series(paths if kind == "images" else list(map(folders.read_text, paths))), list(
        map(str, paths)
    )


def _is_text(column: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(column) == "string")


def _from_frame(frame: pd.DataFrame, like: Dataset, file: Path | None) -> Any:
    if like.kind == "table":
        found = [columns.find_column(frame, name, "column in the new rows:") for name in like.X.columns]
        return frame[found].set_axis(like.X.columns, axis=1)
    frame = frame.drop(columns=[like.target, like.group_column], errors="ignore")
    if like.kind == "array":
        return frame
    if like.kind == "images":
        if (name := listings.path_column(frame)) is None:
            raise PipequantError(
                f"No column of {file or 'the frame'} lists image files. Add one, or pass the images."
            )
        return pd.Series(listings.listed_images(frame[name], file))
    if like.text_column is None and frame.shape[1] > 1:
        raise PipequantError(
            f"{file or 'The frame'} has {frame.shape[1]} columns. Keep only that of the texts."
        )
    return (
        frame.iloc[:, 0]
        if frame.shape[1] == 1
        else frame[columns.find_column(frame, like.text_column, "column")]
    )


def _shaped(X: Any, like: Dataset) -> Any:
    if like.kind == "text":
        return texts(list(X))
    if like.kind == "images":
        return image_sources.on_training_scale(X, like.scale)
    if like.kind == "table" and isinstance(X, pd.DataFrame):
        return _with_training_types(X, like.X)
    X = X.to_numpy() if isinstance(X, pd.DataFrame) else sources.features_in_memory(X)[1]
    if X.shape[1:] != like.X.shape[1:]:
        raise PipequantError(
            f"The new data has the shape {X.shape}, and the training data {like.X.shape}. "
            "Pass rows with the same features."
        )
    return (
        _with_training_types(pd.DataFrame(X, columns=like.X.columns), like.X) if like.kind == "table" else X
    )


def _with_training_types(frame: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for name, column in training.items():
        if column.dtype.kind in "iuf" and frame[name].dtype.kind not in "iuf":
            try:
                frame[name] = pd.to_numeric(frame[name].astype(object))
            except (ValueError, TypeError) as problem:
                raise PipequantError(
                    f"The column {name!r} held numbers in training. In the new rows: {problem}. Mend that cell."
                ) from problem
    return frame
