"""Fits a learner, and makes up for what it lacks: probabilities, labels that are words, rows to stop on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from pipequant.evaluators.sklearn.arguments import WEIGHT, at_rows, taken

STOPPING_SHARE = 0.1
"""Of the training rows, as scikit-learn's own `validation_fraction`."""
_PATIENCE = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")
"""XGBoost's name for the rounds without progress, which LightGBM takes too, and LightGBM's others."""
_QUIET: dict[str, dict[str, tuple[Any, ...]]] = {
    "lightgbm": {"verbosity": (-1, "verbose")},
    "catboost": {
        "verbose": (False, "silent", "logging_level", "verbose_eval"),
        "allow_writing_files": (False, "train_dir"),
    },
}
"""Values for parameters that are not set, each with its other names."""
_ONE_THREAD: dict[str, dict[str, tuple[Any, ...]]] = {
    "lightgbm": {"n_jobs": (1, "num_threads", "num_thread", "nthread", "nthreads")},
    "catboost": {"thread_count": (1,)},
}
"""These libraries ignore OMP_NUM_THREADS, so every worker would start a thread for every core."""
ALL_THREADS = ContextVar("ALL_THREADS", default=False)
"""Whether fits have the machine to themselves."""


def library_of(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def task_of(learner: Any) -> str:
    """What a learner says that it does. A wrapper that says nothing does what the learners inside it do.

    Any other estimator is fitted and scored as GridSearchCV would, with nothing assumed of its predictions.
    """
    kind = get_tags(learner).estimator_type if hasattr(learner, "__sklearn_tags__") else None
    if kind or not (hasattr(learner, "predict") and hasattr(learner, "get_params")):
        return {"classifier": "classification", "regressor": "regression"}.get(kind or "", "unsupervised")
    inner = [value for value in learner.get_params(deep=False).values() if not isinstance(value, type)]
    tasks = set(map(task_of, inner)) - {"unsupervised"}
    return tasks.pop() if len(tasks) == 1 else "unsupervised"


def lacks_probabilities(learner: Any) -> bool:
    """Whether it is a classifier that calibration can give them to."""
    can_decide = hasattr(learner, "decision_function") and hasattr(learner, "predict")
    return can_decide and not hasattr(learner, "predict_proba")


def fit_learner(
    learner: Any, X: Any, y: Any, arguments: Mapping[str, Any], seed: int, calibrated: bool
) -> Any:
    """The fitted learner, or a wrapper that has it as `estimator_`."""
    if y is None:
        learner.fit(X, **arguments)
        return learner
    library, is_single = library_of(learner), np.shape(y)[1:] <= (1,)
    if library in _QUIET:
        given = {name for name, value in learner.get_params().items() if value is not None}
        defaults = (_QUIET[library] | ({} if ALL_THREADS.get() else _ONE_THREAD[library])).items()
        learner.set_params(**{k: value for k, (value, *others) in defaults if given.isdisjoint([k, *others])})
    if stops_early(learner, arguments) and not {"eval_set", "eval_X"} & arguments.keys():
        X, y, arguments = _with_stopping_rows(learner, X, y, arguments, seed)
    if library == "xgboost" and is_classifier(learner) and is_single:
        classes = np.unique(y)
        if classes.dtype.kind not in "iu" or classes.tolist() != list(range(len(classes))):
            learner = WithLabels(learner)
    elif calibrated and is_single and lacks_probabilities(learner):
        from pipequant.evaluators.sklearn.calibration import WithProbabilities

        learner = WithProbabilities(learner, ensemble=False)
    learner.fit(X, y, **arguments)
    return learner


def stops_early(learner: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether it is a booster of XGBoost or LightGBM that needs rows to judge its progress on."""
    if library_of(learner) not in ("xgboost", "lightgbm"):
        return False
    parameters = learner.get_params()
    callbacks = [*(parameters.get("callbacks") or ()), *(arguments.get("callbacks") or ())]
    has_callback = any("EarlyStopping" in type(callback).__name__ for callback in callbacks)
    return has_callback or any((parameters.get(name) or 0) > 0 for name in _PATIENCE)


def _with_stopping_rows(
    learner: Any, X: Any, y: Any, arguments: Mapping[str, Any], seed: int
) -> tuple[Any, Any, dict[str, Any]]:
    """The rows to fit on, and arguments that hold the others. Each class gives its share, and keeps a row."""
    total = len(y)
    order = np.random.default_rng(seed).permutation(total)
    strata = np.ravel(y) if is_classifier(learner) and np.size(y) == total else np.zeros(total)
    is_held = np.zeros(total, bool)
    for stratum in np.unique(strata):
        rows = order[strata[order] == stratum]
        is_held[rows[: min(math.ceil(STOPPING_SHARE * len(rows)), len(rows) - 1)]] = True
    kept, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    own: dict[str, Any] = {"eval_set": [(taken(X, held), taken(y, held))]}
    if has_fit_parameter(learner, "eval_X"):  # LightGBM 4.7 deprecates `eval_set`
        own = {"eval_X": taken(X, held), "eval_y": taken(y, held)}
    is_xgboost = library_of(learner) == "xgboost"
    if WEIGHT in arguments:
        own["sample_weight_eval_set" if is_xgboost else "eval_sample_weight"] = [
            taken(arguments[WEIGHT], held)
        ]
    if is_xgboost:
        own["verbose"] = False
    return taken(X, kept), taken(y, kept), own | at_rows(arguments, kept, total)


class WithLabels(ClassifierMixin, BaseEstimator):
    """Gives any labels to a classifier, `estimator_`, that takes only 0, 1, 2... Saved models name this class."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **arguments: object) -> Self:
        self.classes_, positions = np.unique(np.ravel(y), return_inverse=True)
        if isinstance(pairs := arguments.get("eval_set"), list):
            position = {label: index for index, label in enumerate(self.classes_.tolist())}
            arguments["eval_set"] = [
                (rows, np.array([position[label] for label in np.ravel(labels).tolist()]))
                for rows, labels in pairs
            ]
        self.estimator_ = clone(self.estimator).fit(X, positions, **arguments)
        return self

    def predict(self, X: Any, **options: object) -> np.ndarray:
        return self.classes_[self.estimator_.predict(X, **options)]

    def predict_proba(self, X: Any, **options: object) -> np.ndarray:
        return self.estimator_.predict_proba(X, **options)
