"""Gives probabilities to a classifier that has none, and changes nothing else about it."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV


class WithProbabilities(CalibratedClassifierCV):
    """Calibrated probabilities, with the labels and decision values of the classifier itself, `estimator_`.

    The likeliest class would make it another classifier: calibration undoes class weights, for one.
    It needs `ensemble=False`, which fits one classifier on all rows. Saved models name this class and module.
    """

    estimator: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **parameters: Any) -> Self:
        given = self.estimator
        classes, positions = np.unique(y, return_inverse=True)
        weights = {
            name: {at: value[label] for at, label in enumerate(classes.tolist()) if label in value}
            for name, value in given.get_params().items()
            if name.endswith("class_weight") and isinstance(value, Mapping)
        }
        if not weights or classes.tolist() == list(range(len(classes))):
            super().fit(X, y, sample_weight, **parameters)
            self.estimator_ = self.calibrated_classifiers_[0].estimator
            return self
        # The calibration's inner folds see each class's position in place of its label.
        self.estimator = clone(given).set_params(**weights)
        try:
            super().fit(X, positions, sample_weight, **parameters)
        finally:
            self.estimator = given
        parameters |= {} if sample_weight is None else {"sample_weight": sample_weight}
        self.classes_, self.estimator_ = classes, clone(given).fit(X, y, **parameters)
        return self

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(X)

    def decision_function(self, X: Any) -> Any:
        return self.estimator_.decision_function(X)
