"""A pipeline and its data as a source of errors: the live counterpart of a look-up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.run.session import Session
from pipequant.searching.blocks import first_fold_blocks
from pipequant.searching.folds import error_so_far, fold_order
from pipequant.searching.lookup import searched_pools
from pipequant.searching.runner import Hooks, run_seed
from pipequant.searching.searcher import Task
from pipequant.seeding import unchanged_globals
from pipequant.space import Configuration, Space, configuration_id
from pipequant.table.metrics import direction, is_undeclared, sign_of


class Result(NamedTuple):
    error: float | None
    by_fold: np.ndarray
    seconds: float = 0.0
    """Of the last step, which no other configuration shares, on a fold."""


class Live:
    """One pool of one dataset. Configurations that were announced are evaluated together, once one is needed."""

    def __init__(
        self,
        session: Session,
        dataset: str,
        pool: str,
        space: Space,
        metric: str | None,
        maximize: bool | None,
    ) -> None:
        self.session, self.dataset, self.pool, self.space = session, dataset, pool, space
        self.label = f"{dataset} (pool {pool})" if "n" in pool else dataset
        self.folds, self.seed = session.folds(dataset), run_seed(session.options["seed"], dataset)
        self.order = fold_order(self.folds, self.seed)
        self.hooks = Hooks(by_fold=lambda *asked: self._result(*asked).by_fold, announce=self._announce)
        self._announced: dict[int, dict[str, Configuration]] = defaultdict(dict)
        self._results: dict[tuple[str, int], Result] = {}
        # The configurations of a list of param_grids, where those are fewer than the space's.
        self._listed: set[str] | None = None
        if session.evaluator.size != session.space.size:
            self._listed = set(map(configuration_id, session.evaluator.configurations()))
        self._wanted, self._maximize, self._failure = metric, maximize, ""
        self.metric, self.maximize = "", False
        self._find_metric()

    def task(self, budget: int, patience: int, path: str | None) -> Task:
        def blocks(configurations: Sequence[Configuration], errors: np.ndarray) -> np.ndarray | None:
            store, metadata = self.session.predictions(), self.session.metadata
            return first_fold_blocks(store, metadata, self.dataset, configurations, errors)

        siblings = self.session.evaluator.siblings
        return Task(
            self.space,
            budget,
            self.seed,
            patience,
            self.folds,
            path,
            siblings=siblings,
            first_fold_blocks=blocks,
        )

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, None]:
        return self._result(configuration, folds.stop).error, None

    def seconds_of(self, configuration: Configuration, folds: int) -> float:
        """What it would take on all folds, judged from so many."""
        return self._result(configuration, folds).seconds * self.folds

    def _announce(self, configuration: Configuration, folds: range) -> None:
        key = configuration_id(configuration)
        if (key, folds.stop) not in self._results and (self._listed is None or key in self._listed):
            self._announced[folds.stop][key] = configuration

    def _result(self, configuration: Configuration, folds: int) -> Result:
        """On the first `folds` folds."""
        key = configuration_id(configuration), folds
        while key not in self._results and self._announced:
            self._evaluate(*self._announced.popitem())
        return self._results.get(key) or Result(None, np.full(folds, np.nan))

    def _find_metric(self) -> None:
        """An objective's scores are known only once it has returned some."""
        metadata = self.session.metadata
        if self.metric or not metadata.metric:
            return
        schema, wanted = self.session.rows().collect_schema(), self._wanted or metadata.metric
        others = {*self.session.space.columns, metadata.fidelity}
        scores = [name for name, kind in schema.items() if kind == pl.Float64 and name not in others]
        if (column := next((name for name in scores if name.lower() == wanted.lower()), None)) is None:
            raise unknown("metric", wanted, scores)
        declared = None if is_undeclared(column, metadata) else column in metadata.maximized
        self.metric, self.maximize = column, direction(column, self._maximize, declared)

    def _evaluate(self, folds: int, configurations: dict[str, Configuration]) -> None:
        with unchanged_globals():  # a searcher that draws on them must ask the same when it resumes
            rows = self.session.evaluate(configurations.values(), self.dataset, self.order[:folds].tolist())
        self._find_metric()
        self._failure = self._failure or next(iter(rows["failure"].drop_nulls()), "")
        if fidelity := self.session.metadata.fidelity:
            reached = pl.col(fidelity).cast(pl.Float64).fill_null(math.inf)
            rows = rows.filter(reached == reached.max().over("configuration", "fold"))
        score = pl.col(self.metric) * sign_of(self.maximize) if self.metric else pl.col("seconds") * math.nan
        last = f"seconds_{self.space.step_names[-1]}"
        seconds = pl.col(last if last in rows else "seconds").mean().fill_null(0)
        is_by_fold = self.folds > 1 and not self.session.metadata.facts(self.dataset).seeds
        for key, scores, taken in rows.group_by("configuration").agg(scores=score, taken=seconds).rows():
            errors = np.array(scores, float)
            if is_by_fold:  # the rows are sorted by fold, and a run has an order of its own
                error, errors = (
                    error_so_far(errors, self.folds),
                    errors[self.order[:folds].argsort().argsort()],
                )
            else:  # each call has scored every example
                error = error_so_far(errors, len(errors))
                errors = np.full(folds, error, float)
            self._results[key, folds] = Result(error, errors, taken)

    def report_no_error(self) -> None:
        """Say why no trial gave an error. Only in a pool with naive algorithms can a run do without one."""
        if not self._failure:
            note(f"{self.label}: no trial has a {self.metric} on every fold.")
            return
        problem = f"{self.label}: every trial failed, the first with: {self._failure.strip()}"
        if "n" not in self.pool and len(self.session.datasets) == 1:
            raise PipequantError(f"{problem}\nMend the cause, and run again with --retry.")
        note(problem)


def live_pools(
    session: Session, path: str | None, propagation: bool, metric: str | None, maximize: bool | None
) -> list[Live]:
    """What a search covers, per dataset: its regular pool or, for `propagation`, each of its pools."""
    pools = searched_pools(session.space, path, propagation).items()
    return [Live(session, dataset, *pool, metric, maximize) for dataset in session.datasets for pool in pools]
