"""What advice knows of the usual estimators. It goes by the definitions that a table stores, and imports none."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from pipequant.table.metadata import DatasetFacts
from pipequant.table.table import Table

LEARNERS = {
    "boosting": "gradient boosting",
    "svm": "a support vector machine",
    "linear": "a linear model",
    "random_forest": "a random forest",
}
"""Each kind in words, in the order of advice."""
CLASSES = {
    "boosting": r"(Hist)?GradientBoosting\w+|XGB(?!RF)\w+|LGBM\w+|CatBoost\w+",
    "svm": r"(Nu)?SV[CR]|KernelRidge|GaussianProcess\w+|Nystroem",
    "linear": r"(Logistic|Linear|Poisson|Huber)Regress\w+|(Ridge|Lasso|ElasticNet|SGD)\w*|Linear(SV|Discrim)\w+",
    "random_forest": r"(Balanced)?RandomForest\w+|ExtraTrees\w+|XGBRF\w+",
    "scaler": r"\w+Scaler|Normalizer|(Quantile|Power)Transformer|Numbers",
    "older extractor": "Haralick|Pixels|VGG16|InceptionV3|PerImage",
}
_FEWEST_ROUNDS, _MOST_ROUNDS = 20, 500
_SMALL_TREES = {"max_leaf_nodes": 16, "min_samples_leaf": 10, "early_stopping": False}


def first_setting(kind: str, facts: DatasetFacts, room: float) -> dict[str, Any]:
    """The one configuration of this kind to try first, as its table in a pipeline file.

    Boosting gets more rounds the more rows and signal (`room`) there are. An SVR's settings are in the target's units.
    """
    classifies, spread = facts.task == "classification", facts.constant.get("rmse") or 1.0
    size, signal = math.sqrt((facts.rows or 1000) / 1000), min(max(room, 0.5), 2)
    rounds = min(max(10 * math.ceil((4 if classifies else 8) * size * signal), _FEWEST_ROUNDS), _MOST_ROUNDS)
    classifiers: dict[str, dict[str, Any]] = {
        "boosting": {"use": "ensemble.HistGradientBoostingClassifier", "max_iter": rounds, **_SMALL_TREES},
        "svm": {"use": "svm.SVC", "C": 10.0},
        "linear": {"use": "linear_model.LogisticRegression", "C": 1.0, "max_iter": 1000},
        "random_forest": {"use": "ensemble.RandomForestClassifier"},
    }
    regressors: dict[str, dict[str, Any]] = {
        "boosting": {"use": "ensemble.HistGradientBoostingRegressor", "max_iter": rounds, **_SMALL_TREES},
        "svm": {"use": "svm.SVR", "C": rounded(10 * spread), "epsilon": rounded(spread / 10)},
        "linear": {"use": "linear_model.Ridge", "alpha": 0.1},
        "random_forest": {"use": "ensemble.RandomForestRegressor"},
    }
    values = (classifiers if classifies else regressors)[kind]
    return {"before": "pipequant.features.Numbers", **values, "use": f"sklearn.{values['use']}"}


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


def holds(definitions: object, pattern: str) -> bool:
    """Whether stored definitions name a class that fits the pattern."""
    return bool(re.search(rf'"ref": "[^"]*\.({pattern})"', json.dumps(definitions)))


def lacks_backbone(table: Table) -> bool:
    """Whether the table is of images, and has only simple or older extractors."""
    pipeline = table.metadata.pipeline
    is_images = all(table.metadata.facts(name).kind == "images" for name in table.datasets)
    return is_images and holds(pipeline, CLASSES["older extractor"]) and not holds(pipeline, "Pretrained")
