"""Reads new images, texts or rows into the form of the data that a model was trained on."""

from __future__ import annotations

import os
from collections.abc import Sized
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from pipequant.data import columns, folders, image_sources, sources
from pipequant.data.datasets import Dataset
from pipequant.data.frames import Sheet
from pipequant.data.images import is_image_path
from pipequant.data.new_rows import features_of, shaped, text_columns
from pipequant.errors import PipequantError

_SHEETS = (".csv", ".tsv", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")


def load_unlabelled(new: Any, like: Dataset) -> tuple[Any, list[str]]:
    """X and its rows' names. `new` is files or folders, or objects as `like` was made from."""
    if isinstance(new, str) and (like.kind != "text" or os.path.exists(new)):
        new = Path(new)
    is_one = isinstance(new, str | os.PathLike | Image.Image) or (
        like.kind == "images" and image_sources.is_one_image(new)
    )
    new = [new] if is_one else columns.as_pandas(new)
    if like.kind == "table" and isinstance(new, dict | pd.Series | list):
        new = _as_frame(new)
    if not isinstance(new, Sized) or getattr(new, "ndim", 1) == 0:
        raise PipequantError(
            f"New data can't be of the type {type(new).__name__}. Pass a file, a frame or a list."
        )
    if not (new.shape[0] if hasattr(new, "shape") else len(new)):
        raise PipequantError("There is nothing to predict. Pass at least one row, text or image.")
    paths = os.PathLike if like.kind == "text" else str | os.PathLike
    if isinstance(new, list | tuple) and all(isinstance(each, paths) for each in new):
        parts = [_from_path(sources.existing(each), like, len(new) > 1) for each in new]
        names = [name for _, each in parts for name in each]
        X = pd.concat([each for each, _ in parts], ignore_index=True)
    else:
        X = features_of(Sheet(new), like) if isinstance(new, pd.DataFrame) else new
        names = [f"row {row}" for row in range(X.shape[0] if hasattr(X, "shape") else len(X))]
    return shaped(X, like), names


def _as_frame(rows: dict[Any, Any] | pd.Series | list[Any]) -> Any:
    """One record, or a list of them, as a frame. Anything else stays as it is."""
    records = rows if isinstance(rows, list) else [dict(rows)]
    if not all(isinstance(each, dict) and not all(map(np.ndim, each.values())) for each in records):
        return rows
    return pd.DataFrame(records)


def _from_path(path: Path, like: Dataset, one_of_several: bool) -> tuple[Any, list[str]]:
    if not path.is_dir() and (like.kind in ("table", "array") or path.suffix.lower() in _SHEETS):
        X = features_of(sources.read_file(path, text_columns(like), every_row=True), like)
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
