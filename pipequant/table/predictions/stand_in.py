"""Puts stored predictions before a scikit-learn scorer, in place of the model that made them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from pipequant.table.predictions.answers import Answers


def scored(scorer: Callable[..., float], weighted: bool, answers: Answers) -> float:
    model = (_Classifier if answers.classes else _Regressor)(answers)
    with config_context(skip_parameter_validation=True):
        return scorer(
            model, answers.examples, answers.values("label"), **answers.weighting if weighted else {}
        )


class _Model(BaseEstimator):
    def __init__(self, answers: Answers) -> None:
        self.answers = answers

    def predict(self, X: Any) -> np.ndarray:
        return self.answers.values("prediction")


class _Regressor(RegressorMixin, _Model):
    pass


class _Classifier(ClassifierMixin, _Model):
    @property
    def classes_(self) -> Any:
        classes = self.answers.classes
        return classes[0] if len(classes) == 1 else classes

    @available_if(lambda self: self.answers.has("probabilities"))
    def predict_proba(self, X: Any) -> Any:
        return self.answers.probabilities()

    @available_if(lambda self: self.answers.has("decisions"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self.answers.decisions()
