"""The built-in scores. They equal those of `sklearn.metrics`, whose checks would take longer than many a fit."""

from typing import Any

import numpy as np
import pandas as pd

from pipequant.evaluators.sklearn.answers import Answers
from pipequant.evaluators.sklearn.folds import Subset

_EPSILON = np.finfo(np.float64).eps


def built_in_scores(truth: Subset, answers: Answers) -> dict[str, Any]:
    """NaN where one is not defined."""
    if isinstance(answers.classes, list):
        return _of_several_targets(truth, answers)
    if not np.isfinite(
        answers.decisions if answers.values is None else np.asarray(answers.values, float)
    ).all():
        raise ValueError("The predictions hold NaN or infinity.")
    return _of_numbers(truth, answers.values) if answers.classes is None else _of_classes(truth, answers)


def _of_classes(truth: Subset, answers: Answers) -> dict[str, Any]:
    """A class that the model never saw has probability 0."""
    position = {label: index for index, label in enumerate(answers.classes.tolist())}

    def positions(codes: np.ndarray, distinct: np.ndarray) -> np.ndarray:
        return np.array([position.setdefault(label, len(position)) for label in distinct.tolist()])[codes]

    actual, weights = positions(*truth.factorized), truth.arguments.weights
    scores = {"loss": np.nan, "brier": np.nan}
    if answers.values is not None:
        if answers.values.shape != (expected := (len(actual), len(answers.classes))):
            raise ValueError(f"Expected probabilities of shape {expected}, not {answers.values.shape}.")
        probabilities = np.zeros((len(actual), len(position)))
        probabilities[:, : len(answers.classes)] = answers.values
        of_truth = probabilities[np.arange(len(actual)), actual].clip(_EPSILON, 1 - _EPSILON)
        misses = probabilities - (actual[:, None] == np.arange(len(position)))
        scores["loss"] = -_mean(np.log(of_truth), weights)
        scores["brier"] = _mean(np.einsum("rc,rc->r", misses, misses), weights) / (
            1 if len(position) > 2 else 2
        )
    if answers.labels is None:
        predicted = answers.values.argmax(axis=1)
    else:
        predicted = positions(*pd.factorize(answers.labels, use_na_sentinel=False))
    is_right = predicted == actual
    hits = np.bincount(actual, is_right if weights is None else is_right * weights, len(position))
    called, present = (np.bincount(labels, weights, len(position)) for labels in (predicted, actual))
    occurs = np.bincount(np.concatenate([predicted, actual]), minlength=len(position)) > 0
    return {
        **scores,
        "misclassification": (present.sum() - hits.sum()) / present.sum(),
        "accuracy": hits.sum() / present.sum(),
        "balanced_accuracy": _ratio(hits, present)[present > 0].mean(),
        **_macro_averages(hits[occurs], called[occurs], present[occurs]),
    }


def _macro_averages(hits: np.ndarray, called: np.ndarray, present: np.ndarray) -> dict[str, Any]:
    return {
        "precision_macro": _ratio(hits, called).mean(),
        "recall_macro": _ratio(hits, present).mean(),
        "f1_macro": _ratio(2 * hits, called + present).mean(),
    }


def _of_several_targets(truth: Subset, answers: Answers) -> dict[str, Any]:
    """Means over the targets, but a row is right only if all its targets are.

    Targets of 0 and 1 are the labels of a multilabel problem, over which the macro averages then run.
    """
    y, labels, weights = np.asarray(truth.y), answers.labels, truth.arguments.weights
    by_target = list(
        map(_of_classes, (Subset(None, column, truth.arguments) for column in y.T), answers.by_target())
    )
    scores = {name: np.mean([target[name] for target in by_target]) for name in by_target[0]}
    accuracy = _mean((labels == y).all(axis=1), weights)
    scores |= {"accuracy": accuracy, "misclassification": 1 - accuracy}
    if y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all():
        scores |= _macro_averages(*(_mean(marks.T, weights) for marks in (y * labels, labels, y)))
    return scores


def _of_numbers(truth: Subset, predictions: np.ndarray) -> dict[str, Any]:
    """Several targets are averaged with equal weight."""
    rows, weights = len(truth.y), truth.arguments.weights
    targets = np.asarray(truth.y, float).reshape(rows, -1).T
    errors = np.ascontiguousarray(np.asarray(predictions, float).reshape(rows, len(targets)).T - targets)
    squared = _mean(errors**2, weights)
    variance = _mean((targets - _mean(targets, weights)[:, None]) ** 2, weights)
    r2 = np.where(variance > 0, 1 - _ratio(squared, variance), squared == 0)
    return {
        "loss": squared.mean(),
        "rmse": np.sqrt(squared).mean(),
        "mae": _mean(np.abs(errors), weights).mean(),
        "r2": r2.mean() if rows > 1 else np.nan,
    }


def _mean(values: np.ndarray, weights: np.ndarray | None) -> Any:
    """Over the last axis."""
    return values.mean(axis=-1) if weights is None else (values * weights).sum(axis=-1) / weights.sum()


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)
