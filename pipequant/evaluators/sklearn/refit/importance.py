"""Permutation importance (Breiman, 2001) of the user's own columns, on validation rows."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from pipequant.data.splits import stored_splits
from pipequant.evaluators.sklearn.refit.training import Training, explained
from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import ColumnImportance

_ENOUGH_ROWS, _MOST_ROWS, _MOST_COLUMNS = 500, 1000, 100


def column_importance(training: Training, configuration: Configuration) -> ColumnImportance | None:
    """Folds are fitted, the last first, until they have given enough rows. None unless the data is a narrow table."""
    table, dataset = training.table, training.dataset
    if dataset.kind != "table" or dataset.X.shape[1] > _MOST_COLUMNS or dataset.y.ndim > 1:
        return None
    random = np.random.default_rng(table.metadata.seed or 0)
    errors, trivial, count = np.zeros(1 + dataset.X.shape[1]), 0.0, 0
    for train, validation in reversed(stored_splits(table.metadata, dataset, table.datasets[0]).folds):
        rows = random.permutation(validation)[:_MOST_ROWS]
        model, X = training.fit(configuration, (train, rows), quiet=True)
        weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        truth, mean = _as_numbers(model, dataset.y[rows]), _as_numbers(model, dataset.y[train]).mean(axis=0)
        with explained("Predicting"):
            predicted = _predictions(model, _with_each_column_shuffled(X)).reshape(-1, *truth.shape)
        errors += ((predicted - truth) ** 2).sum(axis=2) @ weights
        trivial += ((mean - truth) ** 2).sum(axis=1) @ weights
        if (count := count + len(rows)) >= _ENOUGH_ROWS:
            break
    if not trivial or not np.isfinite(errors).all():
        return None
    falls = pd.Series((errors[1:] - errors[0]) / trivial, list(map(str, dataset.X.columns)))
    ranked = falls.sort_values(ascending=False, kind="stable").to_dict()
    return ColumnImportance(configuration_id(configuration), float(1 - errors[0] / trivial), ranked)


def _with_each_column_shuffled(X: pd.DataFrame) -> pd.DataFrame:
    """X, and below it a copy for each column, as one call to a model costs far less than many.

    The rows are in random order, so taking each one's neighbour shuffles a column.
    """
    copies = [X.copy() for _ in X.columns]
    for place, copy in enumerate(copies):
        copy.isetitem(place, X.iloc[np.roll(np.arange(len(X)), 1), place].array)
    return pd.concat([X, *copies], ignore_index=True)


def _as_numbers(model: BaseEstimator, y: np.ndarray) -> np.ndarray:
    """A column of values, or an indicator for each class."""
    column = np.reshape(y, (-1, 1))
    return (column == model.classes_ if is_classifier(model) else column).astype(float)


def _predictions(model: BaseEstimator, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X) if hasattr(model, "predict_proba") else _as_numbers(model, model.predict(X))
