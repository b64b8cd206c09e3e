"""Opens a folder, a file or objects in memory. Nothing is decided here about what a column means."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from pipequant.data import folders, listings
from pipequant.data.columns import Sheet, as_pandas
from pipequant.data.dataset import texts
from pipequant.data.images import ImageRef, is_image_path
from pipequant.data.recipe import Kind
from pipequant.data.scanning import references
from pipequant.errors import PipequantError

MAX_ROWS = 10_000_000
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")


class Source:
    """Either a `sheet` that holds all there is, or features `X` of a `kind`, perhaps with their `y`.

    A frame or a matrix that is `X` has a sheet too, through which its columns can be named.
    `as_features` takes objects that come without `y` for features. `every_row` keeps a file's blank rows.
    """

    def __init__(
        self, data: Any, y: Any = None, *, as_features: bool = False, every_row: bool = False
    ) -> None:
        if y is None and isinstance(data, tuple) and len(data) == 2:
            data, y = data
        elif y is None and isinstance(data, dict) and {"data", "target"} <= data.keys():
            data, y = data["data"], data["target"]  # as scikit-learn's loaders give
        self.name, self.y = "data", y
        self.kind: Kind = "table"
        self.X: Any = None
        self.sheet: Sheet | None = None
        self.files: dict[Path, folders.Labelled] = {}
        data = as_pandas(data)
        if isinstance(data, str | os.PathLike):
            self._open_path(existing(data), every_row)
        elif y is not None or as_features:
            self._open_objects(data)
        elif isinstance(data, pd.DataFrame):
            self.sheet = Sheet(data.reset_index(drop=True), flatten=True)
        else:
            raise PipequantError(
                "The data has no labels. Pass y, or a frame with target=, or a folder or file."
            )
        if not 0 < len(self) <= MAX_ROWS:
            raise PipequantError(
                f"{len(self):,} rows are more than the limit of {MAX_ROWS:,}. Use a sample."
                if len(self)
                else "The data has no rows."
            )

    def __len__(self) -> int:
        return len(self.sheet.cells) if self.sheet else self.X.shape[0]

    def _open_path(self, path: Path, every_row: bool) -> None:
        if self.y is not None:
            raise PipequantError(f"The labels of {path} come from its folders or a column. Leave y out.")
        if path.is_dir():
            self.kind, files = folders.files_in(path)
            labels = folders.labels_of(path, files)
            read = folders.contents(path, self.kind, list(labels))
            self.name, self.files = path.resolve().name, {file: labels[file] for file in read}
            self.X = (references if self.kind == "images" else texts)(list(read.values()))
            self.y = [entry.label for entry in self.files.values()]
        elif is_image_path(path) or path.suffix.lower() in _ARCHIVES:
            raise PipequantError(
                f"{path} is no sheet. Name one, or an unpacked folder with a subfolder per class."
            )
        else:
            self.name, self.sheet = path.stem, Sheet.of_file(path, every_row)

    def _open_objects(self, data: Any) -> None:
        self.kind, self.X = _features(data)
        if self.kind == "table" and data.columns.is_unique:
            self.sheet = Sheet(data)
        elif isinstance(self.X, np.ndarray) and self.X.ndim == 2 and self.X.dtype.kind in "iuf":
            self.sheet = Sheet(pd.DataFrame(self.X, copy=False))


def existing(data: str | os.PathLike[str]) -> Path:
    path = Path(data).expanduser()
    if not path.exists():
        raise PipequantError(f"There is no file or folder {path}. Check the path to the data.")
    return path


def _features(X: Any) -> tuple[Kind, Any]:
    """The kind of `X`, and `X` in the form that `Dataset.X` has for that kind."""
    if isinstance(X, pd.DataFrame):
        return ("images", references(X)) if X.shape[1] == 1 and listings.path_column(X) else ("table", X)
    if sparse.issparse(X):
        return "array", X.tocsr()
    if not hasattr(X, "__len__") or isinstance(X, dict | set) or getattr(X, "ndim", 1) == 0:
        raise PipequantError(
            f"Data can't be of the type {type(X).__name__}. Pass an array, a frame or a list."
        )
    first: Any = next(iter(X), None)
    if isinstance(first, ImageRef | Image.Image) or is_image_path(first):
        return "images", references(X)
    if getattr(X, "ndim", 1) == 1 and any(isinstance(row, str) for row in X):
        return "text", texts(list(X))
    try:
        array = np.asarray(X)
    except ValueError:  # rows of different shapes
        return ("images", references(X)) if np.ndim(first) > 1 else ("array", np.fromiter(X, object))
    return "array", np.array(X, object) if array.dtype.kind == "U" else array
