"""First steps that let one pipeline take any table or any text."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from pipequant.data.columns import is_prose
from pipequant.data.datasets import Dataset
from pipequant.errors import PipequantError
from pipequant.features.base import Extractor

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DATES = ("datetime64", "datetime", "date")
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"


class Tidy(TransformerMixin, BaseEstimator):
    """Makes every column of a frame or array either float or text, with NaN for what is missing.

    Truth values become 0 and 1, dates become days, durations become seconds, and infinities count as
    missing. Text loses outer spaces, a final stop and its case. Columns that were not fitted are ignored.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.kinds_ = {name: _kind(column) for name, column in _as_frame(X).items()}
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        frame = _as_frame(X)
        plain = [
            name for name, kind in self.kinds_.items() if kind == "number" and frame[name].dtype != object
        ]
        numbers = frame[plain].to_numpy(float, na_value=np.nan)
        others = {name: _tidied(frame[name], self.kinds_[name]) for name in self.kinds_.keys() - set(plain)}
        parts = [
            pd.DataFrame(np.where(np.isinf(numbers), np.nan, numbers), columns=plain),
            pd.DataFrame(others),
        ]
        return pd.concat(parts, axis=1)[list(self.kinds_)]


class Text(TransformerMixin, BaseEstimator):
    """One string per row: the texts as they are, or a table's columns of free text, joined."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.columns_ = [name for name, column in _as_frame(X).items() if is_prose(column)]
        if not self.columns_ and np.ndim(X) > 1:
            raise ValueError("No column holds free text. Use the pipeline `tabular` for such a table.")
        return self

    def transform(self, X: Any) -> np.ndarray:
        frame = _as_frame(X)
        texts = frame[self.columns_] if frame.shape[1] > 1 else frame
        return np.array(
            ["\n".join(map(str, row)) for row in texts.astype(object).fillna("").to_numpy()], object
        )


def check_suited(first: Any, dataset: Dataset) -> None:
    """Refuse data of another kind than a pipeline's first estimator is made for."""
    if isinstance(first, Extractor) and dataset.kind in ("table", "text"):
        raise PipequantError(
            f"The pipeline takes images, and {dataset.name} lists none. A list of images needs a column of file "
            "names with their suffix (.png, .jpg, .tif, .bmp); convert other formats first. "
            f"For data like this, use the pipeline `{'text' if dataset.kind == 'text' else 'tabular'}`."
        )
    if isinstance(first, Tidy | Text) and dataset.kind == "images":
        raise PipequantError(
            f"{dataset.name} holds images, and the pipeline takes tables or text. Use `images` or `paper`."
        )


def _as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        X = (
            X.to_pandas()
            if hasattr(X, "to_pandas")
            else pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
        )
    return X.rename(columns=str).reset_index(drop=True)


def _kind(column: pd.Series) -> str:
    inferred = pd.api.types.infer_dtype(column)
    if inferred in _NUMERIC:
        return "number"
    if inferred in _DATES or (inferred == "string" and column.dropna().str.fullmatch(_ISO_DATE).all()):
        return "date"
    return "duration" if inferred.startswith("timedelta") else "text"


def _tidied(column: pd.Series, kind: str) -> pd.Series:
    if kind == "number":
        return column.astype(object).fillna(np.nan).astype(float).replace([np.inf, -np.inf], np.nan)
    if kind == "date":
        moments = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
        return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    if kind == "duration":
        return pd.to_timedelta(column).dt.total_seconds()
    return (
        column.astype("str")
        .str.normalize("NFKC")
        .str.strip()
        .str.removesuffix(".")
        .str.lower()
        .astype(object)
        .where(column.notna(), np.nan)
    )
