"""Makes any table fit for any learner."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pipequant.features.preparation import Tidy

_MOST_CATEGORIES, _MOST_SPARSE_COLUMNS, _COMPONENTS = 25, 2500, 300


class Numbers(TransformerMixin, BaseEstimator):
    """A frame, array or sparse matrix as dense, standardised numbers without gaps.

    Each of a column's 25 most frequent categories gets an indicator, and a gap gets its column's mean. A sparse
    matrix of over 2,500 columns is first reduced to 300 by a truncated SVD.
    """

    takes_cells = True

    def fit(self, X: Any, y: Any = None) -> Self:
        first: list[Any] = []
        if sparse.issparse(X) and X.shape[1] > _MOST_SPARSE_COLUMNS:
            first = [TruncatedSVD(_COMPONENTS, random_state=0)]
        elif not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf"):
            indicators = OneHotEncoder(
                handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False
            )
            categories = indicators, make_column_selector(dtype_exclude="number")
            first = [Tidy(), make_column_transformer(categories, remainder="passthrough")]
        self.steps_ = make_pipeline(*first, SimpleImputer(keep_empty_features=True), StandardScaler()).fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self.steps_.transform(X)
