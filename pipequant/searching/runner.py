"""The one loop that drives a searcher. It owns the budget, the patience and the simulated clock."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from numbers import Integral
from typing import NamedTuple
from zlib import crc32

import numpy as np

from pipequant.errors import PipequantError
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

_ROUNDING = 1e-9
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
    folds: int
    """The folds that it was scored on."""
    new_folds: int
    """Those of them that no earlier trial had paid for."""
    spent: float
    """The budget used so far, in trials."""
    seconds: float | None
    clock: float
    """When it ended, in simulated time."""
    fidelity: float | None = None
    """Where a `Partial` with a fidelity stopped."""
    partial_loss: float | None = None
    """The error there."""


class _Started(NamedTuple):
    end: float
    order: int
    asked: Configuration
    configuration: Configuration
    folds: range
    cost: float
    """In folds."""
    error: float | None
    seconds: float | None
    finished: bool
    fidelity: float | None


def run_seed(seed: int, dataset: str, run: int = 0) -> int:
    """A run's own seed. Datasets differ in it, or one lucky draw would count once for each of them."""
    return crc32(f"{seed}/{dataset}".encode()) // 2 + run


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PipequantError(f"--{name} must be a whole number, {least} or more, not {value!r}.")


def check_counts(**settings: object) -> None:
    """The same, from 1 up, for those of these that are given."""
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
    """Yield one run's trials as they end, until the budget, the patience or the searcher ends it.

    Every ask costs, be it a repeat or a failure. `workers` trials overlap in simulated time, so the searcher
    hears of each only when it would have ended.
    """
    try:
        _check_ranges(searcher)
        yield from _Run(searcher, evaluate, workers, hooks or Hooks()).trials()
    finally:
        called(searcher.close)


def _check_ranges(searcher: Searcher) -> None:
    space = searcher.task.space
    if space.continuous and not searcher.ranges:
        column = next(name for name, values in space.hyperparameters.items() if values.range)
        raise PipequantError(
            f"{type(searcher).__name__} needs a list of values for {column}, which is a range. "
            "List its values, or use a searcher that takes ranges: random, smac, tpe, evolution, "
            "or one of your own with `ranges = True`."
        )


class _Run:
    """Costs are counted in folds, so that partial trials add up exactly."""

    def __init__(self, searcher: Searcher, evaluate: Evaluate, workers: int, hooks: Hooks) -> None:
        self.searcher, self.evaluate, self.workers, self.hooks = searcher, evaluate, workers, hooks
        self.task = task = searcher.task
        self.budget = task.budget * task.folds
        self.patience = math.inf if searcher.patient else task.patience * task.folds or math.inf
        self.checked, self.paused_folds, self.paused_curves = AskChecker(searcher), Paused(), Paused()
        self.running: list[_Started] = []
        self.order = count()
        self.started = self.spent = self.improved = self.clock = 0.0
        self.best: float | None = None
        self.front: list[tuple[float, ...]] = []

    def trials(self) -> Iterator[Trial]:
        while True:
            while self.started < self.budget - _ROUNDING and len(self.running) < self._room():
                if (asked := called(self.searcher.ask)) is None:
                    break
                self._start(asked)
            if not self.running:
                return
            yield self._end(heapq.heappop(self.running))
            if self.spent - self.improved >= self.patience - _ROUNDING:
                return

    def _room(self) -> float:
        """How many trials may run. Those of a searcher that ignores results can start once they are certain."""
        if self.searcher.adaptive or not self.hooks.announce:
            return self.workers
        return min(_MOST_AHEAD, (self.patience - self.spent + self.improved) / self.task.folds)

    def _start(self, asked: Configuration) -> None:
        task, configuration = self.task, self.checked(asked)
        wanted, until = extent(asked, task)
        folds = range(int(self.paused_folds.resume(configuration, wanted, task.folds) or 0), wanted)
        cost, length, finished = float(len(folds)), len(folds) / task.folds, wanted == task.folds
        stretch = error = seconds = fidelity = None
        if self.hooks.train and len(folds) == task.folds:
            start = self.paused_curves.resume(configuration, until, task.fidelities[-1])
            stretch = self.hooks.train(configuration, start, until)
            error, seconds, finished = stretch.error, stretch.seconds, stretch.finished
            cost, length = stretch.share * task.folds, stretch.epochs
            fidelity = stretch.fidelity if until < math.inf else None
        self.started += cost
        if self.started > self.budget + _ROUNDING:
            return
        if self.hooks.announce:
            self.hooks.announce(configuration, folds)
        elif stretch is None:
            error, seconds = self.evaluate(configuration, folds)
        end = self.clock + (length if seconds is None else seconds)
        trial = _Started(
            end, next(self.order), asked, configuration, folds, cost, error, seconds, finished, fidelity
        )
        heapq.heappush(self.running, trial)

    def _end(self, trial: _Started) -> Trial:
        error, seconds = trial.error, trial.seconds
        if self.hooks.announce:
            error, seconds = self.evaluate(trial.configuration, trial.folds)
        error = error if error is not None and math.isfinite(error) else None
        self.clock = trial.end
        self.spent += trial.cost
        loss = error if trial.finished else None
        told: float | tuple[float, ...] | None = error
        if loss is not None and (self.best is None or loss < self.best):
            self.best, self.improved = loss, self.spent
        if loss is not None and self.hooks.objectives:
            point = (loss, *self.hooks.objectives(trial.configuration))
            if complete := all(map(math.isfinite, point)):
                self._extend_front(point)
            if self.searcher.multi_objective:
                told = point if complete else None
        if isinstance(trial.asked, Partial):
            trial.asked.finished = trial.finished
            if trial.asked.folds and self.hooks.by_fold:
                trial.asked.errors = self.hooks.by_fold(trial.configuration, trial.folds.stop)
        called(self.searcher.tell, trial.asked, told)
        return Trial(
            trial.configuration,
            loss,
            self.best,
            trial.folds.stop,
            len(trial.folds),
            round(self.spent / self.task.folds, 10),
            seconds,
            self.clock,
            trial.fidelity,
            None if trial.fidelity is None else error,
        )

    def _extend_front(self, point: tuple[float, ...]) -> None:
        """With several objectives, a point that no earlier one matches in all of them is an improvement."""
        if not any(all(map(float.__le__, earlier, point)) for earlier in self.front):
            self.front.append(point)
            self.improved = self.spent
