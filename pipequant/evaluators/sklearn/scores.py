"""The scores of a row: validation, training and test, computed for many predictions at once."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer_names, make_scorer

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.fitting import TEST, TRAIN, VALIDATION, Predicted, copied
from pipequant.space import RESERVED

_MINIMIZED = {"classification": ("loss", "misclassification", "brier"), "regression": ("loss", "rmse", "mae")}
_MAXIMIZED = {
    "classification": ("balanced_accuracy", "precision_macro", "recall_macro", "f1_macro"),
    "regression": ("r2",),
}
_PREFIXES = {VALIDATION: "", TRAIN: "train_", TEST: "test_"}
_EPSILON = np.finfo(np.float64).eps
_STANDARD_SCORER = type(make_scorer(len))


class Scores:
    """Which scores a table holds, and how to compute them."""

    def __init__(self, task: str, scoring: Any = None) -> None:
        self.task = task
        own = (*_MINIMIZED[task], *_MAXIMIZED[task])
        asked = _named(scoring)
        self.metric = next(iter(asked), "loss")
        self._scorers = {
            name: _scorer(name, each, own)
            for name, each in asked.items()
            if not (name in own and each == name)
        }
        self.columns = _columns([*own, *self._scorers])
        self.maximized = tuple(_columns([*_MAXIMIZED[task], *self._scorers]))
        self.fingerprint = digest(sorted((name, asked[name]) for name in self._scorers))
        self.needs_models = any(type(each) is not _STANDARD_SCORER for each in self._scorers.values())
        """Whether a scorer is a function of the whole fitted pipeline, and not just of its predictions."""

    def of(self, predictions: Sequence[Predicted], part: str, y: Any) -> list[dict[str, float | None]]:
        """The built-in scores on one part, for predictions that share their classes."""
        y = np.asarray(y)
        values = np.stack([each.values[part] for each in predictions]).astype(np.float64, copy=False)
        if not np.isfinite(values).all():
            raise ValueError("The predictions hold NaN or infinity.")
        if self.task == "regression":
            scores = regression_scores(y, values)
        else:
            classes = predictions[0].classes
            assert classes is not None
            scores = classification_scores(
                y, values, classes, [each.labels.get(part) for each in predictions]
            )
        names = [_PREFIXES[part] + name for name in scores]
        rows = np.column_stack(list(scores.values())).tolist()
        return [{k: v if v == v else None for k, v in zip(names, row, strict=True)} for row in rows]

    def by_scorers(self, predicted: Predicted, model: Any, X: Any, part: str, y: Any) -> dict[str, Any]:
        """The user's own scores on one part. Without a model, scorers are answered from the predictions."""
        scores: dict[str, float | None] = {}
        if self._scorers and model is None:
            model = (_Regressor if self.task == "regression" else _Classifier)(predicted, part)
        for name, scorer in self._scorers.items():
            try:
                score = float(scorer(model, copied(X), copied(y)))
            except Exception:
                if part == VALIDATION:
                    raise
                score = np.nan  # no choice rests on the other parts, so they can't fail a configuration
            scores[_PREFIXES[part] + name] = score if score == score else None
        return scores


def classification_scores(
    y: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, labels: Sequence[np.ndarray | None]
) -> dict[str, np.ndarray]:
    """`probabilities` has the shape (models, rows, classes). A class that a model never saw has probability 0.

    Macro averages run over the classes that occur in `y` or in that model's predictions, as scikit-learn's do.
    """
    models, rows, known = probabilities.shape
    if rows != len(y) or known != len(classes):
        raise ValueError(f"Expected probabilities of shape {(len(y), len(classes))}, not {(rows, known)}.")
    position = {each: index for index, each in enumerate(classes.tolist())}
    truth = np.array([position.setdefault(each, len(position)) for each in y.tolist()])
    predicted = probabilities.argmax(axis=2)
    for index, given in enumerate(labels):
        if given is not None:
            predicted[index] = [position[each] for each in given.tolist()]
    count = len(position)
    if count > known:
        probabilities = np.pad(probabilities, ((0, 0), (0, 0), (0, count - known)))
    is_true = truth[:, None] == np.arange(count)
    of_truth = np.ascontiguousarray(probabilities[:, np.arange(rows), truth])
    squares = np.ascontiguousarray((probabilities - is_true) ** 2).reshape(models, -1).sum(axis=1)

    cells = predicted + count * np.arange(models)[:, None]
    called = np.bincount(cells.ravel(), minlength=models * count).reshape(models, count)
    hits = np.bincount(cells[predicted == truth], minlength=models * count).reshape(models, count)
    actual = is_true.sum(axis=0)
    occurring = (called + actual > 0).sum(axis=1)
    recalls = (hits / np.maximum(actual, 1)).sum(axis=1)
    return {
        "loss": -np.log(np.clip(of_truth, _EPSILON, 1 - _EPSILON)).mean(axis=1),
        "misclassification": (rows - hits.sum(axis=1)) / rows,
        "brier": squares / rows / (2 if count <= 2 else 1),
        "balanced_accuracy": recalls / np.count_nonzero(actual),
        "precision_macro": (hits / np.maximum(called, 1)).sum(axis=1) / occurring,
        "recall_macro": recalls / occurring,
        "f1_macro": (2 * hits / np.maximum(called + actual, 1)).sum(axis=1) / occurring,
    }


def regression_scores(y: np.ndarray, predictions: np.ndarray) -> dict[str, np.ndarray]:
    """`predictions` has one row per model. Several targets are averaged with equal weight."""
    targets = np.asarray(y, dtype=np.float64).reshape(len(y), -1).T
    shaped = predictions.reshape(len(predictions), len(y), len(targets)).transpose(0, 2, 1)
    errors = np.ascontiguousarray(shaped - targets)
    squared, variance = (errors**2).mean(axis=2), targets.var(axis=1)
    r2 = np.where(variance > 0, 1 - squared / np.where(variance > 0, variance, 1), squared == 0)
    return {
        "loss": squared.mean(axis=1),
        "rmse": np.sqrt(squared).mean(axis=1),
        "mae": np.abs(errors).mean(axis=2).mean(axis=1),
        "r2": r2.mean(axis=1) if len(y) > 1 else np.full(len(predictions), np.nan),
    }


def _columns(metrics: Sequence[str]) -> list[str]:
    return [prefix + name for name in metrics for prefix in _PREFIXES.values()]


def _named(scoring: Any) -> dict[str, Any]:
    if scoring is None:
        return {}
    if isinstance(scoring, Mapping):
        return dict(scoring)
    if isinstance(scoring, set):
        scoring = sorted(scoring, key=str)
    listed = scoring if isinstance(scoring, list | tuple) else [scoring]
    if sum(not isinstance(each, str) for each in listed) > 1:
        raise PipequantError("Several scorers need names. Pass scoring={'name': scorer, ...}.")
    return {each if isinstance(each, str) else "score": each for each in listed}


def _scorer(name: str, scorer: Any, own: Sequence[str]) -> Callable[..., float]:
    if isinstance(scorer, str) and scorer not in get_scorer_names():
        raise unknown("scorer", scorer, get_scorer_names())
    if not isinstance(scorer, str) and not callable(scorer):
        raise PipequantError(f"{scorer!r} is no scorer. Give a scorer's name, or one from make_scorer.")
    taken = {*RESERVED, *_columns(own)}
    if name.casefold() in taken or re.search(r"__|^(train|test|seconds)_|^$", name):
        raise PipequantError(f"A score can't be named {name!r}: tables use such names. Rename it.")
    try:
        return check_scoring(scoring=scorer)
    except ValueError as problem:
        raise PipequantError(f"The scorer {name!r} can't be used: {problem}") from problem


class _Answers(BaseEstimator):
    """Stands before a scorer in place of a model that a shortcut never built."""

    def __init__(self, predicted: Predicted, part: str) -> None:
        self.predicted = predicted
        self.part = part


class _Regressor(RegressorMixin, _Answers):
    def predict(self, X: Any) -> np.ndarray:
        return self.predicted.values[self.part]


class _Classifier(ClassifierMixin, _Answers):
    @property
    def classes_(self) -> Any:
        return self.predicted.classes

    def predict(self, X: Any) -> np.ndarray:
        return self.predicted.labels.get(self.part, self.classes_[self.predict_proba(X).argmax(axis=1)])

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predicted.values[self.part]

    @property
    def decision_function(self) -> Callable[[Any], np.ndarray]:
        if self.part not in self.predicted.decisions:
            raise AttributeError("decision_function")

        def decision_function(X: Any) -> np.ndarray:
            return self.predicted.decisions[self.part]

        return decision_function
