"""Drives the estimator over one dataset's pools, in rounds whose evaluations run side by side."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from pipequant.searching.estimating.estimator import EstimateSearcher
from pipequant.searching.lookup import Lookup
from pipequant.searching.runner import run_seed
from pipequant.searching.searcher import Task
from pipequant.space import Configuration
from pipequant.studies.live import Live

DEFAULT_BUDGET = 100
_RUNGS = (0.2, 0.4, 1.0)  # the shares of the folds after which a configuration is judged
_LEAST_CHANCE = 0.25  # of being the best of some choice, to go on to the next rung
_FIRST_CHECK, _CHECK_GROWTH = 30, 1.25
_SETTLED = 0.1  # of the figure that a pool bears on: see `EstimateSearcher.enough`
_MOST_SIBLINGS = 10  # each also costs the model time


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
    may_settle: bool
    """Whether a pool may stop short of the budget, as none was given."""

    def stops(self) -> Iterator[int]:
        """After how many evaluations of each pool the figures are worked out."""
        stop = _FIRST_CHECK
        while self.precision is not None and stop < self.budget:
            yield stop
            stop = int(stop * _CHECK_GROWTH)
        yield self.budget


@dataclass
class _Fit:
    """A configuration that was asked for, with the siblings that its fit serves, and the rung that is due."""

    configurations: list[Configuration]
    rung: int = 0


@dataclass
class _Pool:
    source: Lookup | Live
    searcher: EstimateSearcher
    rungs: list[int]
    running: list[_Fit] = field(default_factory=list)
    spent: int = 0
    """In folds."""

    def start(self, at_once: int, plan: Plan) -> None:
        """Ask for new configurations, as long as the budget would let all that are running finish."""
        folds, searcher = self.source.folds, self.searcher
        while len(self.running) < at_once and not (plan.may_settle and searcher.asks >= plan.budget):
            owed = sum(folds - self.had(fit) for fit in self.running)
            if self.spent + owed + folds > plan.budget * folds or (asked := searcher.ask()) is None:
                return
            siblings = self.source.siblings(asked) if isinstance(self.source, Live) else ()
            self.running.append(
                _Fit([asked, *islice(filter(None, map(searcher.also, siblings)), _MOST_SIBLINGS)])
            )

    def had(self, fit: _Fit) -> int:
        return self.rungs[fit.rung - 1] if fit.rung else 0


class Rounds:
    """On a table, time is simulated from its `seconds`; on data it is read from the clock."""

    def __init__(self, sources: Sequence[Lookup | Live], plan: Plan, seconds: float) -> None:
        first, self._plan = sources[0], plan
        self.pools = [_pool(source, plan) for source in sources]
        self.searchers = [pool.searcher for pool in self.pools]
        self.evaluated: list[tuple[Configuration, list[int] | None]] = []
        """Each configuration with the folds that it had, or None for all."""
        self._live = isinstance(first, Live)
        self._size = plan.workers or (first.at_once if isinstance(first, Live) else 1)
        self._weighs = (
            (self._live or plan.minutes is not None) if plan.weigh_cost is None else plan.weigh_cost
        )
        self._allowed, self._began, self._simulated = seconds, time.monotonic(), 0.0

    @property
    def evaluations(self) -> int:
        return sum(math.ceil(pool.spent / pool.source.folds) for pool in self.pools)

    @property
    def out_of_time(self) -> bool:
        spent = time.monotonic() - self._began if self._live else self._simulated / self._size
        return bool(self.evaluated) and spent >= self._allowed

    def until(self, stop: int) -> Iterator[int]:
        """Play whole rounds until each pool has had `stop` evaluations, and yield how many each round took."""
        while True:
            before = self.evaluations
            for pool in self.pools:
                if self._plan.may_settle:
                    pool.searcher.enough = _SETTLED * self._size_of_figure(pool)
                if pool.spent < stop * pool.source.folds and not self.out_of_time:
                    pool.start(self._size, self._plan)
            due = [(pool, fit) for pool in self.pools for fit in pool.running]
            if not due:
                return
            for pool, fit in due:
                if isinstance(pool.source, Live):
                    for configuration in fit.configurations:
                        pool.source.scorer.announce(configuration, range(pool.rungs[fit.rung]))
            for pool, fit in due:
                self._advance(pool, fit)
            for pool in self.pools:
                pool.running = [fit for fit in pool.running if fit.configurations]
            yield self.evaluations - before

    def _size_of_figure(self, pool: _Pool) -> float:
        """The ECs, or the ΔE3 that a pool's least error goes into. 0 for ΔE2, whose errors are too rough to trust."""
        searcher, first_naive = pool.searcher, pool.source.pool.find("n")
        if searcher.steps:
            return searcher.contributions() if first_naive < 0 and searcher.asks >= _FIRST_CHECK else 0
        ends = [
            other.searcher.seen()[1].min(initial=math.inf)
            for other in self.pools
            if other.source.pool.find("n") == first_naive
        ]
        return max(ends) - min(ends) if max(ends) < math.inf else 0

    def _advance(self, pool: _Pool, fit: _Fit) -> None:
        """Score a fit on its rung, and keep those of its configurations that go on."""
        source, searcher, folds = pool.source, pool.searcher, range(pool.had(fit), pool.rungs[fit.rung])
        pool.spent += len(folds)
        going: list[Configuration] = []
        for configuration in fit.configurations:
            error, seconds = source(configuration, folds)
            self._simulated += seconds or 0
            if self._weighs:
                searcher.took(configuration, _seconds_of_all_folds(source, configuration, folds, seconds))
            errors = source.by_fold(configuration, folds.stop) if len(pool.rungs) > 1 else np.empty(0)
            if error is None or folds.stop == source.folds:
                searcher.finish(configuration, error, errors)
            else:
                outlook = searcher.outlook(configuration, errors)
                is_served = bool(going) and going[0] is fit.configurations[0]
                if is_served or outlook.chance >= _LEAST_CHANCE or not outlook.standard_error > 0:
                    going.append(configuration)
                    continue
                searcher.drop(configuration, outlook)
            had = None if folds.stop == source.folds else source.order[: folds.stop].tolist()
            self.evaluated.append((configuration, had))
        fit.configurations, fit.rung = going, fit.rung + 1


def _pool(source: Lookup | Live, plan: Plan) -> _Pool:
    """Configurations are dropped early only in a pool that is too large to be evaluated whole."""
    seed, folds = run_seed(plan.seed, source.dataset), source.folds
    searcher = EstimateSearcher(
        Task(source.space, plan.budget, seed, 0, folds, plan.path), _compared_steps(source)
    )
    whole = DEFAULT_BUDGET if plan.precision or plan.minutes else plan.budget
    rungs = sorted({math.ceil(share * folds) for share in _RUNGS}) if source.space.size > whole else [folds]
    return _Pool(source.for_run(seed) if isinstance(source, Lookup) else source, searcher, rungs)


def _seconds_of_all_folds(
    source: Lookup | Live, configuration: Configuration, folds: range, seconds: float | None
) -> list[float]:
    """For each step or, from a table, for all steps together."""
    if isinstance(source, Lookup):
        return [(seconds or 0) * source.folds / len(folds)]
    so_far = source.scorer.result(configuration, folds.stop).seconds or [0.0] * len(source.space.steps)
    return [step * source.folds / folds.stop for step in so_far]


def _compared_steps(pool: Lookup | Live) -> list[str]:
    """The steps whose choices a pool compares: all for ΔE1, the last regular one for ΔE2, and none for ΔE3."""
    names, first = pool.space.step_names, pool.pool.find("n")
    if first < 0:
        return names
    return [] if "r" in pool.pool[first:] else names[:first][-1:]
