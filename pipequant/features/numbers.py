"""Makes any table fit for any learner."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

from pipequant.features.preparation import Tidy

_MOST_CATEGORIES, _MOST_SPARSE_COLUMNS, _COMPONENTS = 25, 2500, 300
_MANY_VALUES = 40  # where skrub's TableVectorizer turns from indicators to n-grams


class _Steps(TransformerMixin, BaseEstimator):
    takes_cells = True
    steps_: Any

    def transform(self, X: Any) -> np.ndarray:
        return self.steps_.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.steps_.get_feature_names_out(input_features)


class Numbers(_Steps):
    """A frame, array or sparse matrix as dense, standardised numbers without gaps.

    Each of a column's 25 most frequent categories gets an indicator, and a gap gets its column's mean. A sparse
    matrix of over 2,500 columns is first reduced to 300 by a truncated SVD.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        first: list[Any] = []
        if sparse.issparse(X) and X.shape[1] > _MOST_SPARSE_COLUMNS:
            first = [TruncatedSVD(_COMPONENTS, random_state=0)]
        elif not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
            categories = _indicators(_MOST_CATEGORIES), make_column_selector(dtype_exclude="number")
            first = [Tidy(), _by_column(categories)]
        self.steps_ = make_pipeline(*first, SimpleImputer(keep_empty_features=True), StandardScaler()).fit(X)
        return self


class Encode(_Steps):
    """A table as numbers without gaps. A date gives skrub's calendar features, and a gap its median and a flag.

    categories   `one_hot`: an indicator for each value or, from 40 values on, skrub's `StringEncoder`, which reads
                 texts and names by their character n-grams. `target`: each value's mean target, cross-fitted.
                 `ordinal`: its place in the alphabet.
    target_type  As for `TargetEncoder`, which takes whole numbers for classes unless this is `continuous`.
    """

    def __init__(
        self, categories: Literal["one_hot", "target", "ordinal"] = "one_hot", target_type: str = "auto"
    ) -> None:
        self.categories, self.target_type = categories, target_type

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        from skrub import ApplyToCols, DatetimeEncoder, StringEncoder

        encoders = {
            "one_hot": (_indicators(_MANY_VALUES), ApplyToCols(StringEncoder(random_state=0))),
            "target": (TargetEncoder(target_type=self.target_type),) * 2,
            "ordinal": (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),) * 2,
        }
        if self.categories not in encoders:
            raise ValueError(f"categories is {self.categories!r}. Give one of {', '.join(encoders)}.")
        for_few, for_many = encoders[self.categories]
        calendar = ApplyToCols(DatetimeEncoder(add_weekday=True))
        self.steps_ = make_pipeline(
            Tidy(keep_dates=True),
            _by_column(
                (for_few, _with_few_values),
                (for_many, _with_many_values),
                (calendar, make_column_selector(dtype_include="datetime")),
            ),
            SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        )
        return self.steps_.fit_transform(X, y)


def _indicators(most: int) -> OneHotEncoder:
    return OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=most, sparse_output=False)


def _by_column(*encoders: tuple[Any, Any]) -> Any:
    return make_column_transformer(*encoders, remainder="passthrough", verbose_feature_names_out=False)


def _with_few_values(frame: pd.DataFrame) -> list[str]:
    return [name for name, column in frame.select_dtypes(object).items() if column.nunique() < _MANY_VALUES]


def _with_many_values(frame: pd.DataFrame) -> list[str]:
    return [name for name, column in frame.select_dtypes(object).items() if column.nunique() >= _MANY_VALUES]
