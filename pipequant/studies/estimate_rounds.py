"""Drives the estimator over one dataset's pools, in rounds whose evaluations run side by side."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.searching.lookup import Lookup
from pipequant.searching.runner import run_seed
from pipequant.searching.searcher import Task
from pipequant.space import Configuration
from pipequant.studies.live import Live

_FIRST_CHECK, _CHECK_GROWTH = 30, 1.25
_MOST_SIBLINGS = 8  # each also costs the model time


@dataclass(frozen=True)
class Plan:
    """`estimate` describes each."""

    budget: int
    precision: float | None
    minutes: float | None
    path: str | None
    propagation: bool
    workers: int | None
    weigh_cost: bool | None
    seed: int

    def stops(self) -> Iterator[int]:
        """After how many evaluations of each pool the figures are worked out."""
        stop = _FIRST_CHECK
        while self.precision is not None and stop < self.budget:
            yield stop
            stop = int(stop * _CHECK_GROWTH)
        yield self.budget


class Rounds:
    """On a table, time is simulated from its `seconds`; on data it is read from the clock."""

    def __init__(self, pools: Sequence[Lookup | Live], plan: Plan, seconds: float) -> None:
        first, self.pools, self.budget = pools[0], pools, plan.budget
        seed = run_seed(plan.seed, first.dataset)
        self.searchers = [
            EstimateSearcher(Task(each.space, plan.budget, seed, 0, each.folds, plan.path)) for each in pools
        ]
        self.evaluated: list[Configuration] = []
        self._live = isinstance(first, Live)
        self._size = plan.workers or (first.at_once if isinstance(first, Live) else 1)
        self._weighs = (
            (self._live or plan.minutes is not None) if plan.weigh_cost is None else plan.weigh_cost
        )
        self._allowed, self._began, self._simulated = seconds, time.monotonic(), 0.0

    @property
    def out_of_time(self) -> bool:
        spent = time.monotonic() - self._began if self._live else self._simulated / self._size
        return bool(self.evaluated) and spent >= self._allowed

    def until(self, stop: int) -> Iterator[int]:
        """Play whole rounds until each pool has had `stop` evaluations, and yield how many each round took."""
        while not self.out_of_time:
            asks = [
                (pool, searcher, asked)
                for pool, searcher in zip(self.pools, self.searchers, strict=True)
                if searcher.asks < stop
                for asked in islice(iter(searcher.ask, None), min(self._size, self.budget - searcher.asks))
            ]
            if not asks:
                return
            trials = [
                (pool, searcher, each)
                for pool, searcher, asked in asks
                for each in _with_siblings(pool, searcher, asked)
            ]
            for pool, _, configuration in trials:
                if isinstance(pool, Live):
                    pool.scorer.announce(configuration, range(pool.folds))
            for trial in trials:
                self._tell(*trial)
            yield len(asks)

    def _tell(self, pool: Lookup | Live, searcher: EstimateSearcher, configuration: Configuration) -> None:
        error, seconds = pool(configuration, range(pool.folds))
        self._simulated += seconds or 0
        by_step: Sequence[float] = () if seconds is None else (seconds,)
        if isinstance(pool, Live):
            by_step = pool.scorer.result(configuration, pool.folds).seconds
        if self._weighs and by_step:
            searcher.took(configuration, by_step)
        searcher.tell(configuration, error)
        self.evaluated.append(configuration)


def _with_siblings(
    pool: Lookup | Live, searcher: EstimateSearcher, asked: Configuration
) -> list[Configuration]:
    siblings = pool.siblings(asked) if isinstance(pool, Live) else ()
    return [asked, *islice(filter(None, map(searcher.also, siblings)), _MOST_SIBLINGS)]
