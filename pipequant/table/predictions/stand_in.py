"""Puts finished predictions before a scikit-learn scorer, in place of the model that made them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if


def stand_in(answer: Callable[[str], Any], classes: Any = None) -> BaseEstimator:
    """A classifier, or without `classes` a regressor. `answer` gives a method's result by its name, or None."""
    return _Regressor(answer) if classes is None else _Classifier(answer, classes)


class _Model(BaseEstimator):
    def __init__(self, answer: Callable[[str], Any], classes: Any = None) -> None:
        self.answer, self.classes = answer, classes

    def predict(self, X: Any) -> Any:
        return self.answer("predict")


class _Regressor(RegressorMixin, _Model):
    pass


class _Classifier(ClassifierMixin, _Model):
    @property
    def classes_(self) -> Any:
        return self.classes

    @available_if(lambda self: self.answer("predict_proba") is not None)
    def predict_proba(self, X: Any) -> Any:
        return self.answer("predict_proba")

    @available_if(lambda self: self.answer("decision_function") is not None)
    def decision_function(self, X: Any) -> Any:
        return self.answer("decision_function")
