"""What advice knows of the usual estimators. It goes by the classes that a table stores, and imports none."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipequant.table.table import Table

Classes = Mapping[tuple[str, str], list[str]]
"""By step and algorithm, the names of its estimators' classes, in order."""

NO_BACKBONE = "Try a modern pretrained backbone: none was tried, so EC can't show what the extractor costs."
BACKBONE_COMMAND = "pipequant grid pretrained FOLDER -o pretrained.parquet"
_SIMPLE_EXTRACTORS = {"Haralick", "Pixels", "VGG16", "InceptionV3", "PerImage"}
_SCALED = {"before": "sklearn.preprocessing.StandardScaler"}
_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_BOOSTING = {"early_stopping": False, "max_iter": [30, 100, 300], "max_leaf_nodes": [4, 16]}


@dataclass(frozen=True)
class Learner:
    words: str
    classes: str
    """A pattern for the classes of this kind."""
    promise: dict[str, float]
    """By task, how much it tends to add, beside the other kinds."""
    table: dict[str, dict[str, Any]]
    """By task, its table in a pipeline file."""
    sibling: str | None = None

    def is_among(self, classes: Sequence[str]) -> bool:
        return any(re.fullmatch(self.classes, each) for each in classes)


def _by_task(classification: Any, regression: Any) -> dict[str, Any]:
    return {"classification": classification, "regression": regression}


LEARNERS = {
    "boosting": Learner(
        "gradient boosting",
        r"(Hist)?GradientBoosting\w+|XGB(?!RF)\w+|LGBM\w+|CatBoost\w+",
        _by_task(0.8, 1.0),
        _by_task(
            {"use": "sklearn.ensemble.HistGradientBoostingClassifier", **_BOOSTING},
            {"use": "sklearn.ensemble.HistGradientBoostingRegressor", **_BOOSTING},
        ),
        "random_forest",
    ),
    "random_forest": Learner(
        "a random forest",
        r"(Balanced)?RandomForest\w+|ExtraTrees\w+|XGBRF\w+",
        _by_task(0.7, 0.9),
        _by_task(
            {"use": "sklearn.ensemble.RandomForestClassifier", "min_samples_leaf": [1, 5]},
            {"use": "sklearn.ensemble.RandomForestRegressor", "min_samples_leaf": [1, 5]},
        ),
        "boosting",
    ),
    "linear": Learner(
        "a linear model",
        r"(Logistic|Linear|Poisson|Huber)Regress\w+|(Ridge|Lasso|ElasticNet|SGD)\w*|LinearSV[CR]|LinearDiscrim\w+",
        _by_task(1.5, 0.4),
        _by_task(
            {**_SCALED, "use": "sklearn.linear_model.LogisticRegression", "max_iter": 1000, "C": _PENALTIES},
            {**_SCALED, "use": "sklearn.linear_model.Ridge", "alpha": _PENALTIES[2:]},
        ),
    ),
    "svm": Learner(
        "a support vector machine",
        r"(Nu)?SV[CR]|KernelRidge|GaussianProcess\w+",
        _by_task(0.6, 1.5),
        _by_task(
            {**_SCALED, "use": "sklearn.svm.SVC", "C": _PENALTIES[2:]},
            {**_SCALED, "use": "sklearn.svm.SVR", "C": _PENALTIES[2:]},
        ),
    ),
}


def bounds(hyperparameter: str, end: float, before: float) -> tuple[float, float]:
    """The values that a hyperparameter can take, as far as its name and two of its values tell."""
    name = hyperparameter.rpartition("__")[2]
    is_weight = re.search("^C$|alpha|gamma|lambda|rate|reg|decay|epsilon|tol", name)
    low, high = (-math.inf if min(end, before) < 0 else 0.0), math.inf
    if isinstance(end, int) and not low:
        low = min(2 if name in ("min_samples_split", "max_leaf_nodes", "num_leaves") else 1, end, before)
    if isinstance(end, float) and max(end, before) <= 1 and (not is_weight or name == "dropout_rate"):
        high = 0.999 if name == "n_components" else 1.0  # a share
    return low, 100 if name == "percentile" else high


def lacks_backbone(table: Table) -> bool:
    """Whether the table is of images, and has only simple or older extractors."""
    used = {name for each in stored_classes(table.metadata.pipeline).values() for name in each}
    is_images = all(table.metadata.facts(each).kind == "images" for each in table.datasets)
    return is_images and bool(used & _SIMPLE_EXTRACTORS) and "Pretrained" not in used


def stored_classes(pipeline: Mapping[str, Any]) -> Classes:
    return {
        (step["name"], algorithm["name"]): [
            each for each in _classes(algorithm["estimator"]) if each != "Pipeline"
        ]
        for step in pipeline.get("steps", ())
        for algorithm in step["algorithms"]
    }


def _classes(stored: Any) -> Iterator[str]:
    if isinstance(stored, dict) and "ref" in stored:
        yield str(stored["ref"]).rpartition(".")[2]
    elif isinstance(stored, dict | list):
        for each in stored.values() if isinstance(stored, dict) else stored:
            yield from _classes(each)
