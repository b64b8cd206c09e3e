"""The scores of a predictor that ignores its input: the yardstick of a diagnosis."""

from contextlib import suppress

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits
from pipequant.evaluators.sklearn.answers import answers_of
from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.folds import VALIDATION, Truth
from pipequant.evaluators.sklearn.scores import Scores


def constant_scores(
    dataset: Dataset, splits: Splits, scores: Scores, arguments: FitArguments
) -> dict[str, float]:
    """Mean validation scores of each fold's training mean, or of its training rows' class shares."""
    rows, dummy = [], DummyRegressor() if scores.task == "regression" else DummyClassifier()
    for train, validation in splits.folds if scores.task != "unsupervised" else ():
        truth = Truth(dataset.y[validation], arguments.at(validation, len(dataset)))
        with suppress(Exception):  # a target or scorer that does not suit is reported with the table's rows
            dummy.fit(train, dataset.y[train], arguments.at(train, len(dataset)).weights)
            answers = answers_of(dummy, validation, dataset.y[train])
            rows.append(scores.of(answers, None, validation, VALIDATION, truth))
    means = {name: np.array([row[name] for row in rows], float).mean() for name in rows[0]} if rows else {}
    return {name: float(f"{mean:.8g}") for name, mean in means.items() if np.isfinite(mean)}
