"""Evaluates a `GridSearchCV` on its own terms: its data as it is, its splits, and nothing added to its learners."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline as Chain

from pipequant.data.applying import complete
from pipequant.data.dataset import Dataset, per_row
from pipequant.data.fingerprints import fingerprint
from pipequant.data.recipe import DataRecipe, Kind
from pipequant.data.splits import Splits
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.arguments import WEIGHT, FitArguments, count, takes_weights
from pipequant.evaluators.sklearn.definitions.checks import check_arguments, learners_of
from pipequant.evaluators.sklearn.definitions.definition import is_chain
from pipequant.evaluators.sklearn.definitions.param_grid import check_untransformed, parts_of
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.evaluator import SklearnEvaluator
from pipequant.evaluators.sklearn.learners import library_of
from pipequant.evaluators.sklearn.loading import with_defaults
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.run.layout import table_schema
from pipequant.run.settings import PipelineOptions
from pipequant.space import Configuration
from pipequant.table.metadata import Metadata

_SCORE_METHODS = {"classification": "accuracy", "regression": "r2"}
_SAME_SCORE = {
    ("sklearn", "KNeighborsClassifier"),
    ("catboost", "CatBoostClassifier"),
    ("catboost", "CatBoostRegressor"),
}
"""They have a `score` of their own, which computes what the usual one does."""


class AsGivenEvaluator(SklearnEvaluator):
    """Making one raises `PipequantError` if the search or its data does not fit into a table."""

    def __init__(
        self,
        search: Any,
        X: Any,
        y: Any,
        splits: Sequence[tuple[Any, Any]],
        params: Mapping[str, Any],
        options: PipelineOptions,
    ) -> None:
        self._search, is_routed = search, get_config()["enable_metadata_routing"]
        if isinstance(search.estimator, Chain) and not is_chain(search.estimator):
            raise PipequantError("A subclass of Pipeline may fit its steps in a way of its own.")
        check_untransformed(search, params)
        pipeline = load_pipeline(search)
        learners = learners_of(pipeline.steps)
        fit_params = {name: value for name, value in params.items() if is_routed or name != "groups"}
        options = with_defaults({**options, "fit_params": fit_params}, search)
        if search.scoring is None:
            options["scoring"] = check_scoring(search.estimator)
            if all(map(_has_usual_score, learners.values())) and not (is_routed and params):
                options["scoring"] = _SCORE_METHODS.get(pipeline.task, options["scoring"])
        scores = Scores(pipeline.task, options["scoring"], search.refit, calibrates=False)
        scores.check_learners(learners)
        if (
            not is_routed
            and fit_params.get(WEIGHT) is not None
            and not all(map(takes_weights, learners.values()))
        ):
            raise PipequantError("A learner takes no sample_weight.")
        check_arguments(pipeline.steps, FitArguments(None, fit_params))
        table_schema(pipeline.space, dict.fromkeys(scores.columns, float))  # refuses names that clash
        self._start(pipeline, scores, options)
        self._training_rows = "all" if search.return_train_score else "none"
        self.dataset = _dataset(X, y, params.get("groups"), options["sample_weight"])
        rows = np.arange(len(self.dataset))
        folds = tuple((rows[np.asarray(train)], rows[np.asarray(held)]) for train, held in splits)
        splitter = type(search.cv).__name__ if hasattr(search.cv, "split") else "given"
        self._splits = Splits(rows[:0], folds, splitter)

    def load(self, stored: Metadata | None) -> dict[str, int]:
        self._add(self.dataset, self._splits)
        return {self.dataset.name: len(self._splits.folds)}

    def configurations_for(self, candidates: Sequence[Mapping[str, Any]]) -> list[Configuration]:
        singles = [{key: [value] for key, value in candidate.items()} for candidate in candidates]
        parts = parts_of(self._search.estimator, singles, self.pipeline.steps)
        return [
            {column: cell for [setting] in part.values() for column, cell in setting.items()}
            for part in parts
        ]

    def score_columns(self, returned: Iterable[str] = ()) -> dict[Any, str]:
        """By each score's name its column; a lone score has None. `returned` are the keys of a function's dict."""
        if isinstance(self._search.scoring, Mapping | list | tuple):
            return self._scores.column_of
        return {name: self._scores.column(name) for name in returned} or {
            None: next(iter(self._scores.column_of.values()))
        }


def _has_usual_score(learner: Any) -> bool:
    """Whether its `score` is accuracy or R², which predictions answer."""
    if (library_of(learner), type(learner).__name__) in _SAME_SCORE:
        return True
    return getattr(type(learner), "score", None) in (ClassifierMixin.score, RegressorMixin.score)


def _dataset(X: Any, y: Any, groups: Any, weights: Any) -> Dataset:
    """With the fingerprint that `load_dataset` gives to plain data, so that `best` and `diagnose` know it."""
    if not (rows := count(X)) or sparse.issparse(y):
        raise PipequantError("X has no rows, or y is sparse.")
    names = [f"row {row}" for row in range(rows)]
    labels = np.empty((rows, 0)) if y is None else complete(per_row(y, rows, "y"), names, "target")
    if groups is not None:
        groups = complete(per_row(groups, rows, "groups"), names, "group")
    if weights is not None:
        weights = per_row(weights, rows, WEIGHT).astype(float)
    is_frame = isinstance(X, pd.DataFrame)
    is_texts = getattr(X, "ndim", 1) == 1 and all(isinstance(row, str) for row in X)
    kind: Kind = "table" if is_frame else "text" if is_texts else "array"
    if is_texts:
        seen = np.array(X, object)
    else:
        seen = X if is_frame or isinstance(X, np.ndarray) or sparse.issparse(X) else np.array(joblib.hash(X))
    return Dataset(
        "data",
        DataRecipe(kind),
        X,
        labels,
        names,
        groups,
        weights,
        columns=X.reset_index(drop=True) if is_frame else None,
        pandas_y=y if isinstance(y, pd.Series | pd.DataFrame) and y.ndim == labels.ndim else None,
        fingerprint=fingerprint(seen, labels, groups, *([] if weights is None else [weights])),
    )
