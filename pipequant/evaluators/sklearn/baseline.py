"""The scores of a predictor that ignores its input: the yardstick of a diagnosis."""

from contextlib import suppress

import numpy as np

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits
from pipequant.evaluators.sklearn.fitting import VALIDATION, Predicted
from pipequant.evaluators.sklearn.scores import Scores


def constant_scores(dataset: Dataset, splits: Splits, scores: Scores) -> dict[str, float]:
    """Mean validation scores of each fold's training mean, or of its training rows' class shares."""
    rows = []
    for train, validation in splits.folds:
        y = dataset.y[validation]
        with suppress(Exception):  # a target or scorer that does not suit is reported with the table's rows
            if scores.task == "regression":
                classes, answer = None, np.full(len(y), dataset.y[train].astype(float).mean())
            else:
                classes, counts = np.unique(dataset.y[train], return_counts=True)
                answer = np.tile(counts / len(train), (len(y), 1))
            predicted = Predicted({VALIDATION: answer}, 0.0, classes)
            rows.append(scores.of([predicted], VALIDATION, y)[0])
            if not scores.needs_models:
                rows[-1] |= scores.by_scorers(predicted, None, y, VALIDATION, y)
    means = (
        {name: np.array([row.get(name) for row in rows], float).mean() for name in rows[0]} if rows else {}
    )
    return {name: float(f"{mean:.8g}") for name, mean in means.items() if np.isfinite(mean)}
