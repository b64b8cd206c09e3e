"""The scores of a predictor that ignores its input: the yardstick of a diagnosis."""

from contextlib import suppress

import numpy as np

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits
from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.fitting import Predicted
from pipequant.evaluators.sklearn.folds import VALIDATION, Truth
from pipequant.evaluators.sklearn.scores import Scores


def constant_scores(
    dataset: Dataset, splits: Splits, scores: Scores, arguments: FitArguments | None = None
) -> dict[str, float]:
    """Mean validation scores of each fold's training mean, or of its training rows' class shares."""
    arguments = arguments or FitArguments(dataset.weights)
    rows = []
    for train, validation in splits.folds if scores.task != "unsupervised" else ():
        truth = Truth(dataset.y[validation], arguments.at(validation, len(dataset)))
        with suppress(Exception):  # a target or scorer that does not suit is reported with the table's rows
            weights = arguments.at(train, len(dataset)).weights
            predicted = _constant(scores.task, dataset.y[train], weights, len(validation))
            rows.append(scores.of([predicted], VALIDATION, truth)[0])
            if not scores.needs_models:
                rows[-1] |= scores.by_scorers(predicted, None, truth.y, VALIDATION, truth)
    means = (
        {name: np.array([row.get(name) for row in rows], float).mean() for name in rows[0]} if rows else {}
    )
    return {name: float(f"{mean:.8g}") for name, mean in means.items() if np.isfinite(mean)}


def _constant(task: str, y: np.ndarray, weights: np.ndarray | None, rows: int) -> Predicted:
    if task == "regression":
        return Predicted({VALIDATION: np.repeat([np.average(y.astype(float), 0, weights)], rows, 0)}, 0.0)
    if y.ndim > 1:
        each = [_constant(task, column, weights, rows) for column in y.T]
        labels = np.column_stack([one.labels_of(VALIDATION) for one in each])
        values = [one.values[VALIDATION] for one in each]
        return Predicted({VALIDATION: values}, 0.0, [one.classes for one in each], {VALIDATION: labels})
    classes, positions = np.unique(y, return_inverse=True)
    counts = np.bincount(positions, weights)
    return Predicted({VALIDATION: np.tile(counts / counts.sum(), (rows, 1))}, 0.0, classes)
