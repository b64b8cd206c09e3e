"""The built-in scores, equal to those of `sklearn.metrics`, for many models at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pipequant.evaluators.sklearn.folds import Truth

_EPSILON = np.finfo(np.float64).eps

Columns = dict[str, np.ndarray]
"""By score, one value for each model. NaN where it is not defined."""


def classification_scores(
    truth: Truth, probabilities: np.ndarray | None, classes: np.ndarray, labels: Sequence[np.ndarray | None]
) -> Columns:
    """`probabilities` has the shape (models, rows, classes). A class that a model never saw has probability 0.

    `labels` is None for a model that predicts the likeliest class.
    """
    position = {each: index for index, each in enumerate(classes.tolist())}

    def positions(codes: np.ndarray, distinct: np.ndarray) -> np.ndarray:
        return np.array([position.setdefault(each, len(position)) for each in distinct.tolist()])[codes]

    actual, weights = positions(*truth.factorized), truth.arguments.weights
    shape = len(labels), len(actual)
    if probabilities is None:
        scores, predicted = (
            dict.fromkeys(("loss", "brier"), np.full(len(labels), np.nan)),
            np.empty(shape, int),
        )
    elif probabilities.shape != (*shape, len(classes)):
        expected = len(actual), len(classes)
        raise ValueError(f"Expected probabilities of shape {expected}, not {probabilities.shape[1:]}.")
    else:
        scores = _of_probabilities(actual, probabilities, len(position), weights)
        predicted = probabilities.argmax(axis=2)
    for index, given in enumerate(labels):
        if given is not None:
            predicted[index] = positions(*pd.factorize(given, use_na_sentinel=False))
    return scores | _of_labels(actual, predicted, len(position), weights)


def _of_probabilities(actual: np.ndarray, probabilities: np.ndarray, count: int, weights: Any) -> Columns:
    if count > probabilities.shape[2]:
        probabilities = np.pad(probabilities, ((0, 0), (0, 0), (0, count - probabilities.shape[2])))
    of_truth = np.ascontiguousarray(probabilities[:, np.arange(len(actual)), actual])
    misses = np.ascontiguousarray(probabilities - (actual[:, None] == np.arange(count)))
    squares = np.einsum("mrc,mrc->mr", misses, misses)
    return {
        "loss": -_mean(np.log(of_truth.clip(_EPSILON, 1 - _EPSILON)), weights),
        "brier": _mean(squares, weights) / (2 if count <= 2 else 1),
    }


def _of_labels(actual: np.ndarray, predicted: np.ndarray, count: int, weights: Any) -> Columns:
    """Macro averages run over the classes that occur in the truth or in that model's predictions."""
    models = len(predicted)
    cells, is_right = predicted + count * np.arange(models)[:, None], predicted == actual

    def by_class(weights: Any) -> np.ndarray:
        each = None if weights is None else np.broadcast_to(weights, cells.shape).ravel()
        return np.bincount(cells.ravel(), each, models * count).reshape(models, count)

    called, hits = by_class(weights), by_class(is_right if weights is None else is_right * weights)
    present = np.bincount(actual, weights, count)
    occurring = ((called if weights is None else by_class(None)) + np.bincount(actual, None, count) > 0).sum(
        1
    )
    total, recalls = present.sum(), _ratio(hits, present).sum(axis=1)
    return {
        "misclassification": (total - hits.sum(axis=1)) / total,
        "accuracy": hits.sum(axis=1) / total,
        "balanced_accuracy": recalls / np.count_nonzero(present),
        "precision_macro": _ratio(hits, called).sum(axis=1) / occurring,
        "recall_macro": recalls / occurring,
        "f1_macro": _ratio(2 * hits, called + present).sum(axis=1) / occurring,
    }


def _mean(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Over the last axis."""
    if weights is None:
        return values.sum(axis=-1) / values.shape[-1]
    return (values * weights).sum(axis=-1) / weights.sum()


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def multi_target_scores(
    truth: Truth, probabilities: Sequence[np.ndarray], classes: Sequence[np.ndarray], labels: np.ndarray
) -> Columns:
    """Of one classifier: means over the targets, but a row is right only if all its targets are.

    Targets of 0 and 1 are the labels of a multilabel problem, over which the macro averages then run.
    """
    y, weights = np.asarray(truth.y), truth.arguments.weights
    each = [
        classification_scores(Truth(column, truth.arguments), np.asarray(values, float)[None], own, [given])
        for column, values, own, given in zip(y.T, probabilities, classes, labels.T, strict=True)
    ]
    scores = {name: np.mean([one[name] for one in each]) for name in each[0]}
    accuracy = np.average((labels == y).all(axis=1), weights=weights)
    scores |= {"accuracy": accuracy, "misclassification": 1 - accuracy}
    if y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all():
        hits, called, present = (np.average(one, 0, weights) for one in (y * labels, labels, y))
        scores["precision_macro"] = _ratio(hits, called).mean()
        scores["recall_macro"] = _ratio(hits, present).mean()
        scores["f1_macro"] = _ratio(2 * hits, called + present).mean()
    return {name: np.array([value]) for name, value in scores.items()}


def regression_scores(truth: Truth, predictions: np.ndarray) -> Columns:
    """`predictions` has one row per model. Several targets are averaged with equal weight."""
    rows, weights = len(truth.y), truth.arguments.weights
    targets = np.asarray(truth.y, dtype=np.float64).reshape(rows, -1).T
    shaped = predictions.reshape(len(predictions), rows, len(targets)).transpose(0, 2, 1)
    errors = np.ascontiguousarray(shaped - targets)
    squared = _mean(errors**2, weights)
    variance = _mean((targets - _mean(targets, weights)[:, None]) ** 2, weights)
    r2 = np.where(variance > 0, 1 - _ratio(squared, variance), squared == 0)
    return {
        "loss": squared.mean(axis=1),
        "rmse": np.sqrt(squared).mean(axis=1),
        "mae": _mean(np.abs(errors), weights).mean(axis=1),
        "r2": r2.mean(axis=1) if rows > 1 else np.full(len(predictions), np.nan),
    }
