"""Permutation importance (Breiman, 2001) of the user's own columns, on validation rows."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from pipequant.analysis.columns import carrier_sentences
from pipequant.analysis.predictions.selection import choose, configuration_of
from pipequant.data.dataset import Dataset
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.refit.training import Training, explained
from pipequant.notes import note
from pipequant.run.session import Session
from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import ColumnImportance

_ENOUGH_ROWS, _MOST_ROWS, _MOST_COLUMNS, _MOST_PREDICTIONS = 500, 1000, 200, 100_000


def store_importance(session: Session, datasets: Sequence[Dataset]) -> None:
    """That of a finished grid's best configurations, with a note where few columns carry the score."""
    table = session.table()
    for dataset in datasets:
        facts = session.metadata.facts(dataset.name)
        try:
            training = Training.of(table, dataset, None, session.options)
            best = configuration_of(training.table, choose(training.table))
            if not facts.importance or facts.importance.configuration != configuration_id(best):
                facts = replace(facts, importance=column_importance(training, best))
        except PipequantError as problem:  # the grid stands without it
            note(f"{dataset.name}: the importance of its columns is not known. {problem}")
            continue
        session.restate_facts(dataset.name, facts)
        for sentence in carrier_sentences(facts):
            note(f"{dataset.name}: {sentence}")


def column_importance(training: Training, configuration: Configuration) -> ColumnImportance | None:
    """Folds are fitted, the last first, until they have given enough rows. None unless the data is a narrow table."""
    dataset = training.dataset
    if dataset.kind != "table" or dataset.X.shape[1] > _MOST_COLUMNS or dataset.y.ndim > 1:
        return None
    random, width = np.random.default_rng(training.seed), dataset.X.shape[1]
    errors, trivial, count = np.zeros(1 + width), 0.0, 0
    for train, validation in reversed(training.splits.folds):
        rows = random.permutation(validation)[: min(_MOST_ROWS, _MOST_PREDICTIONS // width)]
        with warnings.catch_warnings(action="ignore"):  # as in the grid
            model, X = training.fit(configuration, (train, rows))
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
