"""Untuned learners of three kinds. What they reach on the same folds bounds the noise in the labels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline, load_pipeline

_MOST_COLUMNS, _MOST_CATEGORIES = 2500, 25


def reference_pipeline(task: str) -> Pipeline:
    """Its algorithms bear the names of `learners.LEARNERS`."""
    forest = {"n_estimators": 50, "min_samples_leaf": 3}
    boosting = {
        "max_iter": 60,
        "max_leaf_nodes": 8,
        "min_samples_leaf": 10,
        "max_bins": 63,
        "early_stopping": False,
    }
    if task == "classification":
        learners = {
            "linear": linear_model.LogisticRegression(max_iter=200),
            "random_forest": ensemble.RandomForestClassifier(**forest),
            "boosting": ensemble.HistGradientBoostingClassifier(max_features=0.5, **boosting),
        }
    else:
        learners = {
            "linear": linear_model.Ridge(),
            "random_forest": ensemble.RandomForestRegressor(max_features=0.5, **forest),
            "boosting": ensemble.HistGradientBoostingRegressor(**boosting),
        }
    return load_pipeline({"fill": {"mean": [SimpleImputer(), StandardScaler()]}, "learner": learners})


def reference_inputs(X: Any) -> np.ndarray | None:
    """A table or matrix as numbers, with an indicator for each frequent category. None for other data."""
    if isinstance(X, pd.DataFrame):
        columns = [_numbers(column) for _, column in X.items()]
        X = np.column_stack(columns)
    is_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    return X if is_matrix and X.shape[1] <= _MOST_COLUMNS and X.shape[0] != X.shape[1] else None


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "Mm":
        column = (column - column.min()).dt.total_seconds()
    if column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan)
    text = column.astype(str)
    return text.to_numpy(str)[:, None] == text.value_counts().index[:_MOST_CATEGORIES].to_numpy(str)
