"""The plain path: what estimators are given, what they give back, and one ordinary fit."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import get_tags

from pipequant.evaluators.sklearn.arguments import taken
from pipequant.evaluators.sklearn.folds import TEST, TRAIN
from pipequant.evaluators.sklearn.learners import WithLabels, fit_learner, library_of
from pipequant.evaluators.sklearn.results import content
from pipequant.seeding import seed_globals

_PREDICT_THE_LIKELIEST = frozenset(
    {
        *("AdaBoostClassifier", "BaggingClassifier", "ExtraTreesClassifier", "RandomForestClassifier"),
        *("GradientBoostingClassifier", "HistGradientBoostingClassifier", "LGBMClassifier", "XGBClassifier"),
        *("BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"),
        *("CalibratedClassifierCV", "DecisionTreeClassifier", "KNeighborsClassifier"),
        *("LogisticRegression", "MLPClassifier", "VotingClassifier"),
        *("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
    }
)
"""Classifiers whose `predict` would only compute the probabilities a second time, ties aside."""
_TIE = 1e-6
"""Probabilities closer than this, perhaps of float32, may hide the order of the scores behind them."""


@dataclass(frozen=True)
class Inputs:
    """One fold's data at some point of the pipeline. Shared, so estimators only ever get copies."""

    X: Any
    """The training rows for fitting: the output of `fit_transform`."""
    given_y: Any
    """An array, a pandas Series or frame, or None, as the user's own estimators expect it."""
    parts: Mapping[str, Any]
    """The rows to score, validation first: the output of `transform`, which can differ on training rows."""
    seed: int
    calibrated: bool = True
    """Whether a classifier that has no probabilities is to be given some."""
    ranked: bool = True
    """Whether a score may rank the rows. If not, the decision function is left out on the training rows."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of the next estimator's `fit`."""
    memo: dict[str, Any] = field(default_factory=dict)
    """What a shortcut keeps, under its own name, for the run's other folds."""

    @cached_property
    def y(self) -> np.ndarray:
        return np.asarray(self.given_y)

    @cached_property
    def encoded(self) -> tuple[np.ndarray, np.ndarray]:
        """The training rows' classes, and each row's position among them."""
        return np.unique(self.y, return_inverse=True)

    @cached_property
    def content(self) -> bytes | None:
        return content({"": self.X, **self.parts})

    @property
    def decided(self) -> list[str]:
        """The parts on which the decision function is wanted."""
        return [part for part in self.parts if part != TRAIN or self.ranked]

    def then(self, X: Any, transform: Callable[[Any], Any], fits_by_transforming: bool = False) -> Inputs:
        """After a transformer whose `fit_transform` gave X, and may be known to be `fit`, then `transform`."""
        parts = for_parts(
            lambda rows: X if fits_by_transforming and rows is self.X else transform(rows), self.parts
        )
        return replace(self, X=X, parts=parts, arguments={})


@dataclass(frozen=True)
class Transformed:
    inputs: Inputs
    seconds: float
    """What this would have cost alone, like every `seconds` here."""
    model: Any = None
    sources: np.ndarray | None = None
    """If a sampler says so, the row that each training row is a copy of."""

    @property
    def nbytes(self) -> int:
        distinct = {id(each): each for each in (self.inputs.X, *self.inputs.parts.values())}
        return sum(map(_nbytes, distinct.values()))


@dataclass(frozen=True)
class Predicted:
    values: Mapping[str, Any]
    """By part: a regressor's predictions, or probabilities with one column for each of `classes`.

    With several targets, probabilities and `classes` are lists by target. Empty where there are none.
    """
    seconds: float
    classes: Any = None
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By part, the predicted classes, where they may not be the likeliest ones."""
    decisions: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By part, the decision function, if the model has one."""
    model: Any = None

    def covers(self, part: str) -> bool:
        return part in self.values or part in self.labels

    def labels_of(self, part: str) -> np.ndarray:
        return self.labels[part] if part in self.labels else self.classes[self.values[part].argmax(axis=1)]

    def answer(self, part: str, method: str) -> Any:
        """What this method of the model gives on a part; None if it has no such method."""
        if method == "predict" and self.classes is not None:
            return self.labels_of(part).copy()
        return copy.copy((self.decisions if method == "decision_function" else self.values).get(part))

    @property
    def nbytes(self) -> int:
        return sum(
            _nbytes(each) for kind in (self.values, self.labels, self.decisions) for each in kind.values()
        )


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


def fit_transform(transformer: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> Any:
    if hasattr(transformer, "fit_transform"):
        return transformer.fit_transform(X, y, **arguments)
    return transformer.fit(X, y, **arguments).transform(X)


def is_sampler(estimator: Any) -> bool:
    """Whether it changes the training rows and leaves all others alone, as imbalanced-learn's samplers do."""
    return hasattr(estimator, "fit_resample")


def sources_of(sampler: Any) -> np.ndarray | None:
    return getattr(sampler, "sample_indices_", None)


def task_of(learner: Any) -> str:
    """What a learner says that it does. A wrapper that says nothing does what the learners inside it do.

    Any other estimator is fitted and scored as GridSearchCV would, with nothing assumed of its predictions.
    """
    kind = get_tags(learner).estimator_type if hasattr(learner, "__sklearn_tags__") else None
    if kind or not (hasattr(learner, "predict") and hasattr(learner, "get_params")):
        return {"classifier": "classification", "regressor": "regression"}.get(kind or "", "unsupervised")
    inner = [each for each in learner.get_params(deep=False).values() if not isinstance(each, type)]
    tasks = set(map(task_of, inner)) - {"unsupervised"}
    return tasks.pop() if len(tasks) == 1 else "unsupervised"


def transform_plainly(transformer: Any, inputs: Inputs) -> Transformed:
    start = perf_counter()
    seed_globals(inputs.seed)
    X, y = copied(inputs.X), copied(inputs.given_y)
    if is_sampler(transformer):
        X, y = transformer.fit_resample(X, y, **inputs.arguments)
        outputs = replace(inputs, X=X, given_y=y, arguments={})
        return Transformed(outputs, perf_counter() - start, sources=sources_of(transformer))
    X = fit_transform(transformer, X, y, inputs.arguments)
    owner = next((each for each in type(transformer).__mro__ if "fit_transform" in vars(each)), None)
    is_known = owner is TransformerMixin and library_of(transformer) == "sklearn"
    outputs = inputs.then(X, lambda rows: transformer.transform(copied(rows)), is_known)
    return Transformed(outputs, perf_counter() - start, transformer)


def fitted(learner: Any, inputs: Inputs) -> Any:
    seed_globals(inputs.seed)
    X, y = copied(inputs.X), copied(inputs.given_y)
    return fit_learner(learner, X, y, inputs.arguments, inputs.seed, inputs.calibrated)


def predict_plainly(learner: Any, inputs: Inputs) -> Predicted:
    start = perf_counter()
    model = fitted(learner, inputs)
    return replace(predictions_of(model, inputs, perf_counter() - start), model=model)


def predictions_of(model: Any, inputs: Inputs, seconds: float, **options: object) -> Predicted:
    """What a fitted model, which took these seconds, predicts. `options` go to each of its methods."""
    start, task = perf_counter(), task_of(model)

    def call(method: str, rows: Any) -> Any:
        return getattr(model, method)(copied(rows), **options)

    if task == "unsupervised":
        return Predicted({}, seconds)
    if task != "classification":
        values = for_parts(lambda rows: np.asarray(call("predict", rows)), inputs.parts)
        return Predicted(values, seconds + perf_counter() - start)
    if inputs.y.shape[1:] > (1,):
        return replace(_of_several_targets(model, inputs), seconds=seconds + perf_counter() - start)
    classes = np.asarray(model.classes_ if hasattr(model, "classes_") else inputs.encoded[0])
    has_probabilities, has_decisions = hasattr(model, "predict_proba"), hasattr(model, "decision_function")
    inner = model.estimator_ if isinstance(model, WithLabels) else model
    is_known = library_of(inner) in ("sklearn", "xgboost", "lightgbm")
    is_known = is_known and type(inner).__name__ in _PREDICT_THE_LIKELIEST

    def predict(part: str) -> tuple[Any, Any, Any]:
        rows, decisions = inputs.parts[part], None
        if has_decisions and part in inputs.decided:
            decisions = np.asarray(call("decision_function", rows))
        if not has_probabilities:
            labels = np.ravel(call("predict", rows))
            return None if has_decisions else labels[:, None] == classes, labels, decisions
        values = np.asarray(call("predict_proba", rows))
        if not is_known:
            return values, np.ravel(call("predict", rows)), decisions
        if not len(tied := ties(values)):
            return values, None, decisions
        labels = classes[values.argmax(axis=1)]
        labels[tied] = np.ravel(call("predict", taken(rows.tocsr() if sparse.issparse(rows) else rows, tied)))
        return values, labels, decisions

    found = for_parts(predict, {name: name for name in inputs.parts})
    values, labels, decisions = (
        {name: each[kind] for name, each in found.items() if each[kind] is not None} for kind in range(3)
    )
    return Predicted(values, seconds + perf_counter() - start, classes, labels, decisions)


def ties(probabilities: np.ndarray) -> np.ndarray:
    """The rows in which the likeliest class is in doubt."""
    by_class = np.ascontiguousarray(probabilities.T)
    return np.flatnonzero((by_class >= by_class.max(axis=0) - _TIE).sum(axis=0) > 1)


def _of_several_targets(model: Any, inputs: Inputs) -> Predicted:
    """scikit-learn gives a list of probabilities by target, or for targets of 0 and 1 one column each."""
    classes = [np.unique(each) for each in inputs.y.T]

    def predict(rows: Any) -> tuple[list[np.ndarray], np.ndarray]:
        labels = np.asarray(model.predict(copied(rows)))
        if not hasattr(model, "predict_proba"):
            return [each[:, None] == own for each, own in zip(labels.T, classes, strict=True)], labels
        values = model.predict_proba(copied(rows))
        if isinstance(values, list):
            return values, labels
        pairs = zip(np.asarray(values).T, classes, strict=True)
        return [np.where(own == 1, each[:, None], 1 - each[:, None]) for each, own in pairs], labels

    found = for_parts(predict, inputs.parts)
    values, labels = ({name: each[kind] for name, each in found.items()} for kind in range(2))
    decided = {name: inputs.parts[name] for name in inputs.decided if hasattr(model, "decision_function")}
    decisions = for_parts(lambda rows: np.asarray(model.decision_function(copied(rows))), decided)
    return Predicted(values, 0.0, classes, labels, decisions)


def copied(X: Any) -> Any:
    """A copy with the same memory layout, as the last bits of a result can depend on it."""
    if isinstance(X, np.ndarray) and (X.dtype != object or infer_dtype(X, skipna=False) == "string"):
        return X.copy(order="K")
    return copy.deepcopy(X)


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
