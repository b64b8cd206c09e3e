"""The weighted mean of several fitted pipelines, as one estimator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier


class _Ensemble(BaseEstimator):
    def __init__(self, estimators: Sequence[Any], weights: Sequence[float]) -> None:
        self.estimators, self.weights = estimators, weights

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        """Fit the same members on other data."""
        self.estimators_ = [clone(member).fit(X, y, **arguments) for member in self.estimators]
        return self

    @property
    def n_features_in_(self) -> int:
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimators_[0].feature_names_in_

    def _mean(self, values: Sequence[Any]) -> np.ndarray:
        return np.average(values, axis=0, weights=self.weights)


class EnsembleRegressor(RegressorMixin, _Ensemble):
    """Averages its members' predictions."""

    def predict(self, X: Any) -> np.ndarray:
        values = [np.asarray(member.predict(X)) for member in self.estimators_]
        return self._mean([own.reshape(values[0].shape) for own in values])


class EnsembleClassifier(ClassifierMixin, _Ensemble):
    """Averages its members' probabilities. With several targets, `classes_` and the probabilities are lists."""

    def fit(self, X: Any, y: Any, **arguments: Any) -> Self:
        self.classes_ = _classes(y)
        return super().fit(X, y, **arguments)

    def predict_proba(self, X: Any) -> Any:
        given = [member.predict_proba(X) for member in self.estimators_]
        if not isinstance(self.classes_, list):
            # A sampler may have removed a class.
            places = [np.asarray(member.classes_)[:, None] == self.classes_ for member in self.estimators_]
            return self._mean(list(map(np.matmul, given, places)))
        return [
            self._mean(
                [
                    own[target]
                    if isinstance(own, list)
                    else np.where(classes == 1, own[:, [target]], 1 - own[:, [target]])
                    for own in given
                ]
            )
            for target, classes in enumerate(self.classes_)
        ]

    def predict(self, X: Any) -> np.ndarray:
        values = self.predict_proba(X)
        if not isinstance(values, list):
            return self.classes_[values.argmax(axis=1)]
        return np.column_stack(
            [classes[own.argmax(axis=1)] for classes, own in zip(self.classes_, values, strict=True)]
        )


def combined(members: Sequence[Any], weights: Sequence[float], y: Any) -> Any:
    """One fitted estimator from members that were fitted on the labels `y`. A single member stays as it is."""
    if len(members) == 1:
        return members[0]
    ensemble = (EnsembleClassifier if is_classifier(members[0]) else EnsembleRegressor)(members, weights)
    ensemble.estimators_ = list(members)
    if isinstance(ensemble, EnsembleClassifier):
        ensemble.classes_ = _classes(y)
    return ensemble


def _classes(y: Any) -> Any:
    columns = [np.unique(column) for column in np.asarray(y).reshape(len(y), -1).T]
    return columns[0] if len(columns) == 1 else columns
