"""`GridSearchCV`: scikit-learn's estimator, with its candidates scored by a grid's session."""

from __future__ import annotations

import logging
import math
import os
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.model_selection import _validation
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.as_given import AsGivenEvaluator
from pipequant.evaluators.sklearn.learners import ALL_THREADS
from pipequant.notes import logger, progress
from pipequant.run.session import Session
from pipequant.run.settings import checked
from pipequant.space import configuration_id
from pipequant.table.reading import open_stored
from pipequant.table.table import Stored, Table
from pipequant.workers.in_process import InProcess

Pair = tuple[int, int]
"""A candidate and a split, by number."""
Result = dict[str, Any]
"""A pair's row, or what scikit-learn's `_fit_and_score` returns for it."""
Results = dict[Pair, Result]


class GridSearchCV(model_selection.GridSearchCV):
    """scikit-learn's `GridSearchCV`, in which candidates share their fits. It takes two further arguments.

    out     A Parquet file for the table. Rows that it holds already are not computed again.
    race    Drop the candidates that the first folds rule out. Their other scores, and so their means, are NaN.

    After `fit`, `table_` is the table, for `ec`, `choices`, `compare` and the rest.
    """

    _parameter_constraints = model_selection.GridSearchCV._parameter_constraints | {
        "out": [str, os.PathLike, None],
        "race": ["boolean"],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[..., int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        out: str | os.PathLike[str] | None = None,
        race: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.out, self.race = out, race

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate and refit the best. `params` are routed as in scikit-learn."""
        self._validate_params()
        self._table: Table | Stored | None = None
        if not private.TESTED or getattr(self, "_skl_callbacks", None):
            self._do_without_table("it has callbacks, or this version of scikit-learn is untested")
            return super().fit(X, y, **params)
        scorers, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(params)
        candidates = list(model_selection.ParameterGrid(self.param_grid))
        cv = model_selection.check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        self.n_splits_ = cv.get_n_splits(X, y, **routed.splitter.split)
        splits = list(cv.split(X, y, **routed.splitter.split))
        if not (candidates and splits) or len(splits) != self.n_splits_:
            return super().fit(X, y, **params)  # which raises, in the words that users know

        def by_scikit_learn(pairs: list[Pair]) -> Results:
            calls = (
                delayed(_validation._fit_and_score)(
                    clone(self.estimator),
                    X,
                    y,
                    train=splits[n][0],
                    test=splits[n][1],
                    parameters=candidates[at],
                    scorer=scorers,
                    verbose=0,
                    fit_params=routed.estimator.fit,
                    score_params=routed.scorer.score,
                    return_train_score=self.return_train_score,
                    return_times=True,
                    error_score=self.error_score,
                )
                for at, n in pairs
            )
            return dict(zip(pairs, Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch)(calls), strict=True))

        options = checked({"jobs": effective_n_jobs(self.n_jobs), "out": self.out})
        pairs = list(product(range(len(candidates)), range(len(splits))))
        try:
            evaluator = AsGivenEvaluator(self, X, y, splits, params, options)
            keys = list(map(configuration_id, evaluator.configurations_for(candidates)))
        except PipequantError as problem:
            results = by_scikit_learn(pairs[:1])  # raises a user's mistake in the words that they know
            self._do_without_table(str(problem))
        else:
            stored = {(row["configuration"], row["fold"]): row for row in self._rows(evaluator, options)}
            rows = {(at, split): stored.get((keys[at], split)) for at, split in pairs}
            results = self._results(rows, evaluator, by_scikit_learn)
        results |= by_scikit_learn([pair for pair in pairs if pair not in results])
        self._summarise(candidates, [results[pair] for pair in pairs])
        self.scorer_ = getattr(scorers, "_scorers", scorers)
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        return self

    def _do_without_table(self, reason: str) -> None:
        if self.out or self.race:
            raise PipequantError(f"out= and race= need a table, and this search can have none: {reason}")
        logger.warning(f"This search runs as scikit-learn's does, without shared fits or a table_: {reason}")

    def _rows(self, evaluator: AsGivenEvaluator, options: Any) -> list[dict[str, Any]]:
        """Fill the table, and return its rows."""
        if self.race and (callable(self.refit) or (not self.refit and len(evaluator.score_columns()) > 1)):
            raise PipequantError(
                "race=True needs one score to race by. Set refit=True, or to that score's name."
            )
        with ExitStack() as stack:
            if not self.verbose:
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(max(logger.level, logging.WARNING))
            try:
                session = stack.enter_context(Session(evaluator, options, "race" if self.race else None))
            except PipequantError as problem:
                raise PipequantError(
                    f"{problem} (In GridSearchCV, give another out= or delete the file.)"
                ) from None
            if isinstance(session.workers, InProcess):  # as in scikit-learn, a lone fit may use every core
                session.workers.threads = None
                stack.callback(ALL_THREADS.reset, ALL_THREADS.set(True))
            if self.race and self.n_splits_ > 1:
                from pipequant.studies.search import search_session

                try:
                    search_session(session, "race")
                except PipequantError:
                    if not session.failure_texts():  # or else scikit-learn reports them, in its own way
                        raise
            else:
                name, folds = evaluator.dataset.name, range(self.n_splits_)
                backlog = session.backlog(evaluator.configurations, name, folds)
                with progress(len(backlog), "Fitting", "fit") as bar:
                    session.fill(backlog, bar.update)
            rows = session.rows(evaluator.dataset.name).collect()
            if rows["failure"].null_count():
                self._table = session.table()
            return rows.to_dicts()

    def _results(
        self,
        rows: Mapping[Pair, Result | None],
        evaluator: AsGivenEvaluator,
        by_scikit_learn: Callable[[list[Pair]], Results],
    ) -> Results:
        """All but what has failed, which scikit-learn must repeat to warn or raise in its own way."""
        sound = {pair: row for pair, row in rows.items() if row and not row["failure"]}
        if not sound:
            return {}
        first, columns = next(iter(sound)), evaluator.score_columns()
        if callable(self.scoring) and "score" not in sound[first]:  # it returns a dictionary
            columns = evaluator.score_columns(by_scikit_learn([first])[first]["test_scores"])
        failed = {at for (at, _), row in rows.items() if row and row["failure"]}
        dropped = [pair for pair, row in rows.items() if row is None and pair[0] not in failed]  # by the race
        known: Results = sound | {pair: defaultdict(lambda: math.nan) for pair in dropped}
        return {pair: result for pair, row in known.items() if (result := self._result(row, columns))}

    def _result(self, row: Result, columns: Mapping[str | None, str]) -> Result | None:
        """In scikit-learn's form. None if a score is missing."""
        result = {"fit_error": None, "fit_time": row["seconds"], "score_time": 0.0}
        prefixes = {"test_scores": ""} | ({"train_scores": "train_"} if self.return_train_score else {})
        for part, prefix in prefixes.items():
            scores = {name: row[prefix + column] for name, column in columns.items()}
            if None in scores.values():
                return None
            result[part] = scores.get(None, scores)
        return result

    def _summarise(self, candidates: list[dict[str, Any]], results: list[Result]) -> None:
        _validation._warn_or_raise_about_fit_failures(results, self.error_score)
        if callable(self.scoring):
            _validation._insert_error_scores(results, self.error_score)
        with warnings.catch_warnings():
            if self.race:
                warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
            self.cv_results_ = self._format_results(candidates, self.n_splits_, results)
        self.multimetric_ = isinstance(results[0]["test_scores"], dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(results[0]["test_scores"])
        if self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
            self.best_params_ = candidates[self.best_index_]
            if not callable(self.refit):
                self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]

    def _refit(self, X: Any, y: Any, arguments: Mapping[str, Any]) -> None:
        self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        start = time.time()
        if y is None:
            self.best_estimator_.fit(X, **arguments)
        else:
            self.best_estimator_.fit(X, y, **arguments)
        self.refit_time_ = time.time() - start
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_

    @property
    def table_(self) -> Table:
        """Every candidate's scores and predictions. A pickled search keeps the scores alone."""
        if (table := getattr(self, "_table", None)) is None:
            raise AttributeError("The search has no table_: it is not fitted, or ran as scikit-learn's does.")
        return open_stored(table, {}) if isinstance(table, Stored) else table

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(table := state.get("_table"), Table):
            state["_table"] = replace(table.stored, rows=table.frame(), predictions=())
        return state
