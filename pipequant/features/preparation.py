"""First steps that let one pipeline take any table or any text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from pipequant.data.columns import as_pandas, is_prose, read_columns
from pipequant.data.datasets import Dataset
from pipequant.data.dates import ISO
from pipequant.data.labels import case_matters
from pipequant.data.values import MANY_VALUES, ColumnType, as_written, column_type, has_digits, is_text
from pipequant.errors import PipequantError, Question

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DATES = ("datetime64", "datetime", "date")
_KINDS = {"number": "number", "time": "number", "date": "date"}
_NEW = "the new rows"


class Tidy(TransformerMixin, BaseEstimator):
    """Makes every column of a frame or array either float or text, with NaN for what is missing.

    Truth values become 0 and 1, dates become days, durations become seconds, and infinities count as
    missing. Text loses outer spaces and a final stop, and its case unless that tells values apart (`Aa`,
    `AA`). Columns that were not fitted are ignored, and a cell that does not fit its column is an error.
    """

    types_: Mapping[str, ColumnType] = MappingProxyType({})
    cased_: Collection[str] = ()

    def fit(self, X: Any, y: Any = None) -> Self:
        frame = _as_frame(X)
        self.kinds_ = {name: _kind(column) for name, column in frame.items()}
        self.types_ = {name: _type(frame[name]) for name, kind in self.kinds_.items() if kind == "text"}
        self.kinds_ |= {name: _KINDS.get(each.kind, "text") for name, each in self.types_.items()}
        self.cased_ = [name for name in self.types_ if self.kinds_[name] == "text" and _is_cased(frame[name])]
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        frame = _as_frame(X)
        if lacking := self.kinds_.keys() - frame.columns:
            raise PipequantError(f"The new rows have no column {min(lacking)!r}, which training had. Add it.")
        types = frame.dtypes.to_dict()
        plain = [
            name for name, kind in self.kinds_.items() if kind == "number" and types[name].kind in "biuf"
        ]
        numbers = frame[plain].to_numpy(float, na_value=np.nan)
        others = {name: self._tidied(frame[name], name) for name in self.kinds_.keys() - set(plain)}
        parts = [
            pd.DataFrame(np.where(np.isinf(numbers), np.nan, numbers), columns=plain),
            pd.DataFrame(others),
        ]
        return pd.concat(parts, axis=1)[list(self.kinds_)]

    def _tidied(self, column: pd.Series, name: str) -> pd.Series:
        kind = self.kinds_[name]
        if kind == "duration":
            return pd.to_timedelta(column).dt.total_seconds()
        if name in self.types_:
            column = self.types_[name].read(column, _NEW)
        elif _kind(column) == "text" != kind:
            column = ColumnType("date" if kind == "date" else "number").read(column, _NEW)
        if kind == "number":
            return column.astype(object).fillna(np.nan).astype(float).replace([np.inf, -np.inf], np.nan)
        if kind == "date":
            moments = pd.to_datetime(column, format="ISO8601", utc=True)
            return (moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        words = column.astype("str").str.normalize("NFKC").str.strip().str.removesuffix(".")
        return (
            (words if name in self.cased_ else words.str.lower()).astype(object).where(column.notna(), np.nan)
        )


class ReadColumns(TransformerMixin, BaseEstimator):
    """Reads rows as a file or pandas gives them into the columns and types that training had."""

    def __init__(self, types: dict[Any, ColumnType]) -> None:
        self.types = types

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        X = as_pandas(X)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=list(self.types))
        return read_columns(frame, self.types, _NEW)


def for_raw_rows(model: Pipeline, dataset: Dataset) -> Pipeline:
    """A fitted model that takes rows as the user has them. It gains a first step only if it needs one."""
    first = model
    while isinstance(first, Pipeline):
        first = first[0]
    own = set(() if dataset.columns is None else dataset.columns)
    is_changed = any(each.is_parsed or name not in own for name, each in dataset.types.items())
    has_codes = any(each.codes for each in dataset.types.values()) and not isinstance(first, Tidy)
    if dataset.kind != "table" or not (is_changed or has_codes):
        return model
    return Pipeline([("read_columns", ReadColumns(dataset.types)), *model.steps])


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
    if getattr(first, "takes_images", False) and dataset.kind in ("table", "text"):
        raise PipequantError(
            f"The pipeline takes images, and {dataset.name} lists none. A list of images needs a column of file "
            "names with their suffix (.png, .jpg, .tif, .bmp); convert other formats first. "
            f"For data like this, use the pipeline `{'text' if dataset.kind == 'text' else 'tabular'}`."
        )
    if isinstance(first, Tidy | Text) and dataset.kind == "images":
        raise PipequantError(
            f"{dataset.name} holds images, and the pipeline takes tables or text. Use `pretrained` or `images`."
        )
    if isinstance(first, Tidy) and dataset.kind == "table" and dataset.target is None:
        # A frame that came with its own y is parsed fold by fold, so any doubt is raised here.
        for name, column in dataset.X.items():
            if str(name) not in dataset.keep and _may_be_parsed(column):
                column_type(column, dataset.name)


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
    return "date" if inferred in _DATES else "duration" if inferred.startswith("timedelta") else "text"


def _may_be_parsed(column: pd.Series) -> bool:
    """Few values are safer as categories: a fold may lack the one word that the column holds."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if not is_text(column):
        return column.astype(str).nunique() > MANY_VALUES
    return has_digits(column) and (column.nunique() > MANY_VALUES or column.dropna().str.match(ISO).all())


def _type(column: pd.Series) -> ColumnType:
    with suppress(Question):
        if _may_be_parsed(column):
            return column_type(column, "the training rows")
    return as_written(column)


def _is_cased(column: pd.Series) -> bool:
    if not is_text(column):
        return False
    values = {each.strip().removesuffix(".") for each in column.unique().tolist() if isinstance(each, str)}
    spellings = Counter(map(str.lower, values))
    return any(case_matters(each) for each in values if spellings[each.lower()] > 1)
