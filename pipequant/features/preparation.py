"""First steps that let one pipeline take any table or any text."""

from __future__ import annotations

from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from pipequant.data.columns import Sheet, as_pandas, declared_type, is_prose, is_text
from pipequant.data.dataset import Dataset
from pipequant.data.labels import case_matters
from pipequant.data.new_rows import Codes, codes_of, feature_types, read_features
from pipequant.errors import PipequantError
from pipequant.table.column_types import ColumnType


class Tidy(TransformerMixin, BaseEstimator):
    """Makes every column of a frame or array either float or text, with NaN for what is missing.

    Truth values become 0 and 1, dates become days (unless `keep_dates`), durations become seconds, and
    infinities count as missing. Text loses outer spaces and a final stop, and its case unless that tells values
    apart (`Aa`, `AA`). Columns that were not fitted are ignored, and a cell that does not fit its column is an error.
    """

    takes_cells = True
    """A grid reads numbers and dates out of text once, for all folds. `Tidy` itself leaves text as text."""

    def __init__(self, keep_dates: bool = False) -> None:
        self.keep_dates = keep_dates

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(list(self.types_), object)

    def fit(self, X: Any, y: Any = None) -> Self:
        frame = _as_frame(X)
        self.types_ = {name: declared_type(column) for name, column in frame.items()}
        self.durations_ = [name for name, dtype in frame.dtypes.items() if dtype.kind == "m"]
        self.cased_ = [name for name, column in frame.items() if _is_cased(column)]
        self.codes_ = codes_of(frame)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        frame = _as_frame(X)
        numeric = {name for name, dtype in frame.dtypes.items() if dtype.kind in "biuf"}
        plain = [name for name, found in self.types_.items() if found.kind == "number" and name in numeric]
        numbers = frame[plain].to_numpy(float, na_value=np.nan)
        tidied = pd.DataFrame(np.where(np.isinf(numbers), np.nan, numbers), columns=plain)
        if types := {name: found for name, found in self.types_.items() if name not in tidied}:
            others = read_features(Sheet(frame), types, self.codes_)
            tidied = tidied.join(pd.DataFrame({name: self._tidied(others[name], name) for name in types}))
        return tidied[list(self.types_)]

    def _tidied(self, column: pd.Series, name: str) -> pd.Series:
        kind = self.types_[name].kind
        if name in self.durations_:
            return pd.to_timedelta(column).dt.total_seconds()
        if kind in ("number", "truth"):
            return column.astype(float).replace([np.inf, -np.inf], np.nan)
        if kind == "date" and self.keep_dates:
            return pd.to_datetime(column).dt.tz_localize(None)  # the local hour is the one that matters
        if kind == "date":
            return (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        words = column.astype("str").str.normalize("NFKC").str.strip().str.removesuffix(".")
        words = words if name in self.cased_ else words.str.lower()
        return words.astype(object).where(column.notna(), np.nan)


class ReadColumns(TransformerMixin, BaseEstimator):
    """Reads rows as a file or pandas gives them into the columns and types that training had."""

    def __init__(self, types: dict[Any, ColumnType], codes: Codes) -> None:
        self.types, self.codes = types, codes

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(list(map(str, self.types)), object)

    def transform(self, X: Any) -> pd.DataFrame:
        X = as_pandas(X)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=list(self.types))
        return read_features(Sheet(frame, flatten=True), self.types, self.codes)


def for_raw_rows(model: Pipeline, dataset: Dataset) -> Pipeline:
    """A fitted model that takes rows as the user has them. It gains a first step only if it may need one."""
    if dataset.kind != "table" or not dataset.recipe.types:
        return model
    types, codes = feature_types(dataset), codes_of(dataset.X)
    if not (codes or dataset.is_parsed):
        return model
    return Pipeline([("read_columns", ReadColumns(types, codes)), *model.steps])


class Text(TransformerMixin, BaseEstimator):
    """One string per row: the texts as they are, or a table's columns of free text, joined."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self.columns_ = [name for name, column in _as_frame(X).items() if is_prose(column)]
        if not self.columns_ and np.ndim(X) > 1:
            raise ValueError("No column holds free text. Use the pipeline `tabular` for such a table.")
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(["text"], object)

    def transform(self, X: Any) -> np.ndarray:
        frame = _as_frame(X)
        texts = (frame[self.columns_] if frame.shape[1] > 1 else frame).astype(object).fillna("")
        return np.array(["\n".join(map(str, row)) for row in texts.to_numpy()], object)


def check_suited(first: Any, dataset: Dataset) -> None:
    """Refuse data of another kind than a pipeline's first estimator is made for."""
    if getattr(first, "takes_images", False) and dataset.kind in ("table", "text"):
        raise PipequantError(
            f"The pipeline takes images, and {dataset.name} lists none. A list of images needs a column of file "
            "names with their suffix (.png, .jpg, .tif, .bmp); convert other formats first. "
            f"For data like this, use the pipeline `{'text' if dataset.kind == 'text' else 'tabular'}`."
        )
    if (isinstance(first, Text) or getattr(first, "takes_cells", False)) and dataset.kind == "images":
        raise PipequantError(
            f"{dataset.name} holds images, and the pipeline takes tables or text. Use `pretrained` or `images`."
        )


def _as_frame(X: Any) -> pd.DataFrame:
    X = X.to_pandas() if hasattr(X, "to_pandas") and not isinstance(X, pd.DataFrame) else X
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X).rename(columns=str).reset_index(drop=True)


def _is_cased(column: pd.Series) -> bool:
    if not is_text(column):
        return False
    values = {word.strip().removesuffix(".") for word in column.dropna().unique().tolist()}
    spellings = Counter(map(str.lower, values))
    return any(case_matters(word) for word in values if spellings[word.lower()] > 1)
