"""The one loop that drives a searcher. It owns the budget, the patience and the simulated clock."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple
from zlib import crc32

import numpy as np

from pipequant.errors import PipequantError, check_count
from pipequant.searching.asks import AskChecker, Paused, extent
from pipequant.searching.curves import Stretch
from pipequant.searching.registry import Factory, called, searcher_name
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.seeding import seed_globals, unchanged_globals
from pipequant.space import Configuration

Evaluate = Callable[[Configuration, range], tuple[float | None, float | None]]
"""`evaluate(configuration, folds)` gives the mean error over folds `0 .. folds.stop - 1` (lower is better,
None if there is none) and the seconds of `folds` alone (None if unknown). `folds.start` is above 0 only where
a `Partial` has already paid for the earlier ones."""

_ROUNDING = 1e-7
_MOST_AHEAD = 512


class Hooks(NamedTuple):
    """What a source of errors may offer beside `Evaluate`."""

    train: Callable[[Configuration, float | None, float], Stretch] | None = None
    """Follows a learning curve from one fidelity (None for its start) to another."""
    objectives: Callable[[Configuration], tuple[float, ...]] | None = None
    """The objectives after the metric: lower is better, NaN if missing."""
    by_fold: Callable[[Configuration, int], np.ndarray] | None = None
    """The single errors behind the mean over so many folds."""
    announce: Callable[[Configuration, range], None] | None = None
    """Hears of each trial as it starts. `evaluate` is then called only at its end, and can work in batches."""


class Trial(NamedTuple):
    configuration: Configuration
    loss: float | None
    """None if it failed, is missing, or was not scored on all folds and to the end of its curve."""
    best: float | None
    folds: range
    """Those that it added to what earlier trials had paid for."""
    spent: float
    """The budget used so far, in trials."""
    seconds: float | None
    clock: float
    """When it ended, in simulated time."""
    fidelity: float | None = None
    """Where a `Partial` with a fidelity stopped."""
    partial_loss: float | None = None
    """The error there."""


def run_seed(seed: int, dataset: str) -> int:
    """The first run's seed. Datasets differ in it, or one lucky draw would count once for each of them."""
    return crc32(f"{seed}/{dataset}".encode()) // 2


def check_counts(**settings: object) -> None:
    """Those of these that are given must be whole numbers from 1 up."""
    for name, value in settings.items():
        if value is not None:
            check_count(name, value)


@contextmanager
def new_searcher(factory: Factory, task: Task) -> Iterator[Searcher]:
    """The searcher of one run. While that lasts the global generators have its seed, in case it draws on them."""
    with unchanged_globals():
        seed_globals(task.seed)
        searcher, name = called(factory, task), searcher_name(factory)
        if not isinstance(searcher, Searcher) or getattr(searcher, "task", None) is not task:
            raise PipequantError(
                f"{name}(task) gave no searcher that holds its task. Derive it from pipequant.Searcher, "
                "and begin an __init__(self, task) of your own with super().__init__(task)."
            )
        yield searcher


def run_search(
    searcher: Searcher, evaluate: Evaluate, workers: int = 1, hooks: Hooks | None = None
) -> Iterator[Trial]:
    """One run's trials as they end, until the budget, the patience or the searcher ends it.

    Every ask costs, be it a repeat or a failure. `workers` trials overlap in simulated time, so the searcher
    hears of each only when it would have ended.
    """
    ranged = [column for column, searched in searcher.space.hyperparameters.items() if searched.range]
    if ranged and not searcher.ranges:
        raise PipequantError(
            f"{type(searcher).__name__} needs a list of values for {ranged[0]}, which is a range. "
            "List its values, or use a searcher that takes ranges: random, smac, tpe, evolution, "
            "or one of your own with `ranges = True`."
        )
    return _Run(searcher, evaluate, workers, hooks or Hooks()).trials()


class _Run:
    """Costs are counted in trials."""

    def __init__(self, searcher: Searcher, evaluate: Evaluate, workers: int, hooks: Hooks) -> None:
        self.searcher, self.evaluate, self.workers, self.hooks = searcher, evaluate, workers, hooks
        self.task = searcher.task
        self.patience = math.inf if searcher.patient else self.task.patience or math.inf
        self.checked, self.paused_folds, self.paused_curves = AskChecker(searcher), Paused(), Paused()
        self.running: list[tuple[float, int, Configuration, Configuration, range, Stretch]] = []
        """A heap, by the time at which each ends and then by the order of their starts."""
        self.order = count()
        self.started = self.spent = self.improved = self.clock = 0.0
        self.best: float | None = None
        self.front: list[tuple[float, ...]] = []

    def trials(self) -> Iterator[Trial]:
        while (left := self.patience - self.spent + self.improved) > _ROUNDING:
            # The trials of a searcher that ignores results can start once they are certain.
            is_batched = self.hooks.announce and not self.searcher.adaptive
            room = min(_MOST_AHEAD, left) if is_batched else self.workers
            while self.started < self.task.budget - _ROUNDING and len(self.running) < room:
                if (asked := called(self.searcher.ask)) is None:
                    break
                self._start(asked)
            if not self.running:
                return
            self.clock, _, asked, configuration, folds, stretch = heapq.heappop(self.running)
            yield self._end(asked, configuration, folds, stretch)

    def _start(self, asked: Configuration) -> None:
        task, configuration = self.task, self.checked(asked)
        wanted, until = extent(asked, task)
        folds = range(int(self.paused_folds.resume(configuration, wanted, task.folds) or 0), wanted)
        if self.hooks.train and len(folds) == task.folds:
            start = self.paused_curves.resume(configuration, until, task.fidelities[-1])
            stretch = self.hooks.train(configuration, start, until)
        else:
            error, seconds = (None, None) if self.hooks.announce else self.evaluate(configuration, folds)
            share = len(folds) / task.folds
            stretch = Stretch(error, None, wanted == task.folds, share, share, seconds)
        self.started += stretch.share
        if self.started <= task.budget + _ROUNDING:
            if self.hooks.announce:
                self.hooks.announce(configuration, folds)
            end = self.clock + (stretch.length if stretch.seconds is None else stretch.seconds)
            heapq.heappush(self.running, (end, next(self.order), asked, configuration, folds, stretch))

    def _end(
        self, asked: Configuration, configuration: Configuration, folds: range, stretch: Stretch
    ) -> Trial:
        error = self.evaluate(configuration, folds)[0] if self.hooks.announce else stretch.error
        error = error if error is not None and math.isfinite(error) else None
        self.spent += stretch.share
        loss = error if stretch.finished else None
        told: float | tuple[float, ...] | None = error
        if loss is not None and (self.best is None or loss < self.best):
            self.best, self.improved = loss, self.spent
        if loss is not None and self.hooks.objectives:
            point = (loss, *self.hooks.objectives(configuration))
            is_complete = all(map(math.isfinite, point))
            # With several objectives, a point that no earlier one matches in all of them is an improvement.
            if is_complete and not any(all(map(float.__le__, earlier, point)) for earlier in self.front):
                self.front.append(point)
                self.improved = self.spent
            if self.searcher.multi_objective:
                told = point if is_complete else None
        if isinstance(asked, Partial):
            asked.finished = stretch.finished
            if asked.folds and self.hooks.by_fold:
                asked.errors = self.hooks.by_fold(configuration, folds.stop)
        called(self.searcher.tell, asked, told)
        stop = stretch.fidelity, None if stretch.fidelity is None else error
        return Trial(
            configuration, loss, self.best, folds, round(self.spent, 8), stretch.seconds, self.clock, *stop
        )
