"""What a fitted model says about some rows: its predictions, probabilities and decision values."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pipequant.evaluators.sklearn.arguments import copied, taken
from pipequant.evaluators.sklearn.learners import WithLabels, library_of, task_of
from pipequant.table.predictions.outputs import Outputs, Part, classification_output, regression_outputs

_PREDICT_THE_LIKELIEST = {
    *("AdaBoostClassifier", "BaggingClassifier", "ExtraTreesClassifier", "RandomForestClassifier"),
    *("GradientBoostingClassifier", "HistGradientBoostingClassifier", "LGBMClassifier", "XGBClassifier"),
    *("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB", "MLPClassifier"),
    *("CalibratedClassifierCV", "DecisionTreeClassifier", "KNeighborsClassifier", "VotingClassifier"),
    *("LogisticRegression", "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
}
"""Classifiers whose `predict` would only compute the probabilities a second time, ties aside."""
_TIE = 1e-6
"""Probabilities closer than this, perhaps of float32, may hide the order of the scores behind them."""


class Answers(NamedTuple):
    """None stands for what the model lacks. With several targets, `classes` and probabilities are lists."""

    values: Any
    """A regressor's predictions, or probabilities with one column for each of `classes`."""
    classes: Any = None
    labels: Any = None
    """The predicted classes, where they may not be the likeliest ones."""
    decisions: Any = None

    def of(self, method: str) -> Any:
        """What this method of the model gives."""
        if method == "predict" and self.classes is not None:
            return self.classes[self.values.argmax(axis=1)] if self.labels is None else self.labels.copy()
        return copy.copy(self.decisions if method == "decision_function" else self.values)

    def by_target(self) -> list[Answers]:
        """Of a classifier."""
        if not isinstance(self.classes, list):
            return [self]
        decisions = [None] * len(self.classes) if self.decisions is None else self.decisions.T
        return list(map(Answers, self.values, self.classes, self.labels.T, decisions))

    def outputs(self, part: Part) -> Outputs:
        """In the form that is stored."""
        if self.classes is None:
            return regression_outputs(part, self.values)
        return tuple(
            classification_output(
                part, classes, probabilities=values, decisions=decisions, labels=labels, target=target
            )
            for target, (values, classes, labels, decisions) in enumerate(self.by_target())
        )


def answers_of(model: Any, X: Any, y: np.ndarray, **options: object) -> Answers | None:
    """Of a model that was fitted to `y`; None if it is unsupervised. `options` go to each of its methods."""

    def call(method: str, rows: Any = X) -> Any:
        return getattr(model, method)(copied(rows), **options) if hasattr(model, method) else None

    if (task := task_of(model)) != "classification":
        return Answers(np.asarray(call("predict"))) if task == "regression" else None
    values, decisions = call("predict_proba"), call("decision_function")
    decisions = None if decisions is None else np.asarray(decisions)
    if y.shape[1:] > (1,):
        return _of_several_targets(values, np.asarray(call("predict")), decisions, y)
    classes = np.asarray(model.classes_) if hasattr(model, "classes_") else np.unique(y)
    if values is not None:
        values = np.asarray(values)
        return Answers(values, classes, _labels(model, X, values, classes, call), decisions)
    labels = np.ravel(call("predict"))
    return Answers(labels[:, None] == classes if decisions is None else None, classes, labels, decisions)


def _labels(model: Any, X: Any, values: np.ndarray, classes: np.ndarray, call: Callable[..., Any]) -> Any:
    """None if they are known to be the likeliest classes."""
    inner = model.estimator_ if isinstance(model, WithLabels) else model
    is_known = library_of(inner) in ("sklearn", "xgboost", "lightgbm")
    if not (is_known and type(inner).__name__ in _PREDICT_THE_LIKELIEST):
        return np.ravel(call("predict"))
    by_class = np.ascontiguousarray(values.T)
    tied = np.flatnonzero((by_class >= by_class.max(axis=0) - _TIE).sum(axis=0) > 1)
    if not len(tied):
        return None
    labels = classes[values.argmax(axis=1)]
    labels[tied] = np.ravel(call("predict", taken(X.tocsr() if sparse.issparse(X) else X, tied)))
    return labels


def _of_several_targets(values: Any, labels: np.ndarray, decisions: Any, y: np.ndarray) -> Answers:
    """scikit-learn gives a list of probabilities by target, or for targets of 0 and 1 one column each."""
    classes = [np.unique(column) for column in y.T]
    if values is None:
        values = [column[:, None] == own for column, own in zip(labels.T, classes, strict=True)]
    elif not isinstance(values, list):
        pairs = zip(np.asarray(values).T[:, :, None], classes, strict=True)
        values = [np.where(own == 1, column, 1 - column) for column, own in pairs]
    return Answers(values, classes, labels, decisions)
