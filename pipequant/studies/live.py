"""A pipeline and its data as a source of errors: the live counterpart of a look-up."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.run.session import Session
from pipequant.searching.blocks import first_fold_blocks
from pipequant.searching.folds import error_so_far, fold_order
from pipequant.searching.runner import Hooks, run_seed
from pipequant.seeding import unchanged_globals
from pipequant.space import Configuration, Space, configuration_id
from pipequant.table.direction import direction, is_undeclared

_BUSY_FOLDS, _MOST_AT_ONCE = 16, 8
"""Searchers that learn from results keep about this many folds running, in this many trials at most."""


class Result(NamedTuple):
    error: float | None
    by_fold: np.ndarray
    seconds: tuple[float, ...] = ()
    """Of each step, over the folds."""
    failure: str | None = None


class Scorer:
    """One dataset's errors. Configurations that were announced are evaluated together, once one is needed."""

    def __init__(self, session: Session, dataset: str, metric: str | None, maximize: bool | None) -> None:
        self.session, self.dataset, self.folds = session, dataset, session.folds(dataset)
        self.seed = run_seed(session.options["seed"], dataset)
        self.order = fold_order(self.folds, self.seed)
        self._wanted, self._maximize = metric, maximize
        self._announced: dict[int, dict[str, Configuration]] = defaultdict(dict)
        self._results: dict[tuple[str, int], Result] = {}
        # The configurations of a list of param_grids, where those are fewer than the space's.
        self._listed: set[str] | None = None
        if session.evaluator.size != session.space.size:
            self._listed = set(map(configuration_id, session.evaluator.configurations()))
        self.metric, self.maximize = "", False
        self._find_metric()

    def announce(self, configuration: Configuration, folds: range) -> None:
        key = configuration_id(configuration)
        if (key, folds.stop) not in self._results and (self._listed is None or key in self._listed):
            self._announced[folds.stop][key] = configuration

    def result(self, configuration: Configuration, folds: int) -> Result:
        """On the first `folds` folds."""
        key = configuration_id(configuration), folds
        if key not in self._results:
            self.announce(configuration, range(folds))
            while self._announced:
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
        if fidelity := self.session.metadata.fidelity:
            reached = pl.col(fidelity).cast(pl.Float64).fill_null(math.inf)
            rows = rows.filter(reached == reached.max().over("configuration", "fold"))
        score = pl.col(self.metric or "seconds").cast(pl.Float64) * (-1 if self.maximize else 1)
        times = [f"seconds_{step}" for step in self.session.space.step_names]
        found = rows.group_by("configuration").agg(
            errors=score if self.metric else score * math.nan,
            seconds=pl.concat_list(pl.sum(name) for name in times if name in rows),
            failure=pl.col("failure").drop_nulls().first(),
        )
        for key, errors, seconds, failure in found.rows():
            self._results[key, folds] = Result(
                *self._told(np.array(errors, float), folds), tuple(seconds), failure
            )

    def _told(self, errors: np.ndarray, folds: int) -> tuple[float | None, np.ndarray]:
        """From the errors of rows that are sorted by fold: their mean, and each one in the order of the run."""
        if self.folds > 1 and not self.session.metadata.facts(self.dataset).seeds:
            return error_so_far(errors, self.folds), errors[self.order[:folds].argsort().argsort()]
        error = error_so_far(errors, len(errors))  # each call has scored every example
        return error, np.full(folds, error, float)


@dataclass
class Live:
    """One pool of one dataset."""

    scorer: Scorer
    pool: str
    space: Space
    _failure: str | None = None

    @property
    def dataset(self) -> str:
        return self.scorer.dataset

    @property
    def folds(self) -> int:
        return self.scorer.folds

    @property
    def label(self) -> str:
        return f"{self.dataset} (pool {self.pool})" if "n" in self.pool else self.dataset

    @property
    def at_once(self) -> int:
        """How many trials run side by side by default."""
        return min(math.ceil(_BUSY_FOLDS / self.folds), _MOST_AT_ONCE)

    @property
    def hooks(self) -> Hooks:
        return Hooks(by_fold=self.by_fold, announce=self.scorer.announce)

    @property
    def order(self) -> np.ndarray:
        return self.scorer.order

    def by_fold(self, configuration: Configuration, folds: int) -> np.ndarray:
        return self.scorer.result(configuration, folds).by_fold

    def note_idle_workers(self) -> None:
        size, busy = self.scorer.session.workers.size, self.at_once * self.folds
        if size > 1.5 * busy and self.dataset == self.scorer.session.datasets[0] and "n" not in self.pool:
            note(
                f"{self.at_once} trials run at a time, so that the result is the same on any machine. They keep "
                f"{busy} of the {size} workers busy; --workers {math.ceil(size / self.folds)} would use all."
            )

    def first_fold_blocks(
        self, configurations: Sequence[Configuration], errors: np.ndarray
    ) -> np.ndarray | None:
        session = self.scorer.session
        return first_fold_blocks(
            session.predictions(), session.metadata, self.dataset, configurations, errors
        )

    def siblings(self, configuration: Configuration) -> Iterable[Configuration]:
        return self.scorer.session.evaluator.siblings(configuration)

    def __call__(self, configuration: Configuration, folds: range) -> tuple[float | None, None]:
        result = self.scorer.result(configuration, folds.stop)
        self._failure = self._failure or result.failure
        return result.error, None

    def report_no_error(self) -> None:
        """Say why no trial gave an error. Only in a pool with naive algorithms can a run do without one."""
        if self._failure is None:
            note(f"{self.label}: no trial has a {self.scorer.metric} on every fold.")
            return
        problem = f"{self.label}: every trial failed, the first with: {self._failure.strip()}"
        if "n" not in self.pool and len(self.scorer.session.datasets) == 1:
            raise PipequantError(f"{problem}\nMend the cause, and run again with --retry.")
        note(problem)


def live_pools(
    session: Session, path: str | None, propagation: bool, metric: str | None, maximize: bool | None
) -> Iterator[Live]:
    """What a search covers, per dataset: its regular pool or, for `propagation`, each of its pools."""
    space = session.space
    if propagation and len(space.steps) > 1 and not space.naive:
        raise PipequantError(
            "--propagation searches the pools with naive algorithms, and the pipeline names none. "
            "Set `naive = true` in the pipeline file, or name them with --naive STEP=ALGORITHM."
        )
    pools = {name: pool for name, pool in space.pools(path).items() if propagation or "n" not in name}
    for dataset in session.datasets:
        scorer = Scorer(session, dataset, metric, maximize)
        yield from (Live(scorer, name, narrowed) for name, narrowed in pools.items())
