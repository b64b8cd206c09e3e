"""The plain path: what estimators are given, what they give back, and one ordinary fit."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from pipequant.seeding import seed_globals

VALIDATION, TRAIN, TEST = "validation", "train", "test"

_PREDICT_THE_LIKELIEST = frozenset(
    {
        "CalibratedClassifierCV",
        "DecisionTreeClassifier",
        "ExtraTreesClassifier",
        "GradientBoostingClassifier",
        "HistGradientBoostingClassifier",
        "KNeighborsClassifier",
        "LogisticRegression",
        "RandomForestClassifier",
    }
)
"""scikit-learn's classifiers whose `predict` would only compute the probabilities a second time."""


@dataclass(frozen=True)
class Inputs:
    """One fold's data at some point of the pipeline. Shared, so estimators only ever get copies."""

    X: Any
    """The training rows for fitting: the output of `fit_transform`."""
    given_y: Any
    """An array or a pandas Series, as the user's own estimators expect it."""
    parts: Mapping[str, Any]
    """The rows to score, validation first: the output of `transform`, which can differ on training rows."""
    seed: int

    @cached_property
    def y(self) -> np.ndarray:
        return np.asarray(self.given_y)

    @cached_property
    def encoded(self) -> tuple[np.ndarray, np.ndarray]:
        """The training rows' classes, and each row's position among them."""
        return np.unique(self.y, return_inverse=True)

    @property
    def nbytes(self) -> int:
        return sum(_nbytes(each) for each in (self.X, *self.parts.values()))


@dataclass(frozen=True)
class Transformed:
    inputs: Inputs
    seconds: float
    """What this would have cost alone, like every `seconds` here."""
    model: Any = None


@dataclass(frozen=True)
class Predicted:
    values: Mapping[str, np.ndarray]
    """By part: a regressor's predictions, or probabilities with one column for each of `classes`."""
    seconds: float
    classes: np.ndarray | None = None
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By part, the predicted classes, where they may not be the likeliest ones."""
    decisions: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By part, the decision function, where a shortcut stands in for a model that has one."""
    model: Any = None


def for_parts(function: Callable[[Any], Any], parts: Mapping[str, Any]) -> dict[str, Any]:
    """Apply a function to each part alone. Test rows that it fails on go unscored, and spoil nothing else."""
    done = {}
    for name, X in parts.items():
        try:
            done[name] = function(X)
        except Exception:
            if name != TEST:
                raise
    return done


def fit_transform(transformer: Any, X: Any, y: Any) -> Any:
    if hasattr(transformer, "fit_transform"):
        return transformer.fit_transform(X, y)
    return transformer.fit(X, y).transform(X)


def is_sampler(estimator: Any) -> bool:
    """Whether it changes the training rows and leaves all others alone, as imbalanced-learn's samplers do."""
    return hasattr(estimator, "fit_resample")


def task_of(learner: Any) -> str | None:
    """What a learner says that it does. A wrapper that says nothing does what the learners inside it do."""
    if hasattr(learner, "__sklearn_tags__") and (is_classifier(learner) or is_regressor(learner)):
        return "classification" if is_classifier(learner) else "regression"
    if not (hasattr(learner, "predict") and hasattr(learner, "get_params")):
        return None
    inner = [each for each in learner.get_params(deep=False).values() if not isinstance(each, type)]
    tasks = set(map(task_of, inner)) - {None}
    return tasks.pop() if len(tasks) == 1 else None


def transform_plainly(transformer: Any, inputs: Inputs) -> Transformed:
    start = perf_counter()
    seed_globals(inputs.seed)
    if is_sampler(transformer):
        X, y = transformer.fit_resample(copied(inputs.X), copied(inputs.given_y))
        return Transformed(Inputs(X, y, inputs.parts, inputs.seed), perf_counter() - start)
    X = fit_transform(transformer, copied(inputs.X), copied(inputs.given_y))
    parts = for_parts(lambda rows: transformer.transform(copied(rows)), inputs.parts)
    return Transformed(Inputs(X, inputs.given_y, parts, inputs.seed), perf_counter() - start, transformer)


def predict_plainly(learner: Any, inputs: Inputs) -> Predicted:
    start = perf_counter()
    seed_globals(inputs.seed)
    learner.fit(copied(inputs.X), copied(inputs.given_y))
    if task_of(learner) != "classification":
        values = for_parts(lambda rows: np.asarray(learner.predict(copied(rows))), inputs.parts)
        return Predicted(values, perf_counter() - start, model=learner)
    classes = np.asarray(getattr(learner, "classes_", inputs.encoded[0]))
    kind = type(learner)
    is_known = kind.__module__.startswith("sklearn.") and kind.__name__ in _PREDICT_THE_LIKELIEST

    def predict(rows: Any) -> tuple[np.ndarray, np.ndarray | None]:
        labels = None if is_known else np.ravel(learner.predict(copied(rows)))
        if labels is not None and not hasattr(learner, "predict_proba"):
            return labels[:, None] == classes, labels
        return np.asarray(learner.predict_proba(copied(rows))), labels

    both = for_parts(predict, inputs.parts)
    values = {name: each for name, (each, _) in both.items()}
    labels = {name: each for name, (_, each) in both.items() if each is not None}
    return Predicted(values, perf_counter() - start, classes, labels, model=learner)


def copied(X: Any) -> Any:
    """A copy with the same memory layout, as the last bits of a result can depend on it."""
    return X.copy(order="K") if isinstance(X, np.ndarray) and X.dtype != object else copy.deepcopy(X)


def _nbytes(X: Any) -> int:
    if sparse.issparse(X):
        return 16 * X.nnz
    if hasattr(X, "memory_usage"):
        return int(np.sum(X.memory_usage(deep=True)))
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.nbytes
    if hasattr(X, "estimated_size"):
        return X.estimated_size()
    return sum(len(each) if isinstance(each, str) else getattr(each, "nbytes", 64) for each in X)
