"""The one loop that drives a searcher. It owns the budget and the patience; `evaluate` supplies errors."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NamedTuple
from zlib import crc32

from pipequant.errors import PipequantError, unknown
from pipequant.searching.registry import Factory, called, searcher_name
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.seeding import seed_globals, unchanged_globals
from pipequant.space import Configuration, Hyperparameter, Space, Value

Evaluate = Callable[[Configuration, range], tuple[float | None, float | None]]
"""`evaluate(configuration, folds)` gives the mean error over folds `0 .. folds.stop - 1` (lower is better,
None if there is none) and the seconds of `folds` alone (None if unknown). `folds.start` is above 0 only where
a `Partial` has already paid for the earlier ones."""


class Trial(NamedTuple):
    configuration: Configuration
    loss: float | None
    """None if it failed, is missing, or was scored on some folds only."""
    best: float | None
    folds: int
    """The folds that it was scored on."""
    spent: float
    """The budget used so far, in trials."""
    seconds: float | None
    clock: float
    """When it ended, in simulated time. A trial of unknown length lasts its share of one unit."""


def run_seed(seed: int, dataset: str, run: int = 0) -> int:
    """A run's own seed. Datasets differ in it, or one lucky draw would count once for each of them."""
    return crc32(f"{seed}/{dataset}".encode()) // 2 + run


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PipequantError(f"--{name} must be a whole number, {least} or more, not {value!r}.")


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


def run_search(searcher: Searcher, evaluate: Evaluate, workers: int = 1) -> Iterator[Trial]:
    """Yield one run's trials as they end, until the budget, the patience or the searcher ends it.

    Every ask costs, be it a repeat or a failure. `workers` trials overlap in simulated time, so the searcher
    hears of each only when it would have ended.
    """
    task = searcher.task
    checked = _Checker(searcher)
    running: list[tuple[float, int, Configuration, Configuration, range, float | None, float | None]] = []
    paid: dict[tuple[Value, ...], int] = {}
    started = spent = improved = 0  # counted in folds
    clock, best, affordable = 0.0, None, True
    try:
        if task.space.continuous and not searcher.ranges:
            column = next(name for name, each in task.space.hyperparameters.items() if each.range)
            raise PipequantError(
                f"{type(searcher).__name__} needs a list of values for {column}, which is a range. "
                "List its values, or use a searcher that takes ranges: random, smac, tpe, evolution, "
                "or one of your own with `ranges = True`."
            )
        while True:
            while affordable and len(running) < workers and started < task.budget * task.folds:
                if (asked := called(searcher.ask)) is None:
                    break
                configuration = checked(asked)
                folds = _folds_due(asked, tuple(configuration.values()), paid, task)
                started += len(folds)
                if affordable := started <= task.budget * task.folds:
                    error, seconds = evaluate(configuration, folds)
                    end = clock + (len(folds) / task.folds if seconds is None else seconds)
                    heapq.heappush(running, (end, started, asked, configuration, folds, error, seconds))
            if not running:
                return
            clock, _, asked, configuration, folds, error, seconds = heapq.heappop(running)
            error = error if error is not None and math.isfinite(error) else None
            called(searcher.tell, asked, error)
            spent += len(folds)
            loss = error if folds.stop == task.folds else None
            if loss is not None and (best is None or loss < best):
                best, improved = loss, spent
            yield Trial(configuration, loss, best, folds.stop, spent / task.folds, seconds, clock)
            if task.patience and not searcher.patient and spent - improved >= task.patience * task.folds:
                return
    finally:
        called(searcher.close)


def _folds_due(asked: Configuration, key: tuple[Value, ...], paid: dict[Any, int], task: Task) -> range:
    """The folds to pay for: those that extend an earlier `Partial`, else all that were asked for."""
    wanted = task.folds
    if isinstance(asked, Partial):
        if not isinstance(asked.folds, Integral) or asked.folds < 1:
            raise PipequantError(f"A Partial needs a whole number of folds, 1 or more, not {asked.folds!r}.")
        wanted = min(asked.folds, task.folds)
    before = paid.pop(key, 0)
    if wanted < task.folds:
        paid[key] = wanted
    return range(before if before < wanted else 0, wanted)


class _Checker:
    """Turns an ask into a configuration of the space, in column order, or says what is wrong with it."""

    def __init__(self, searcher: Searcher) -> None:
        self.name = type(searcher).__name__
        self.space: Space = searcher.task.space
        self.steps = {
            step.name: {
                algorithm.name: [
                    (column, each, {value: value for value in each.values})
                    for column, each in step.columns(algorithm).items()
                ]
                for algorithm in step.algorithms
            }
            for step in self.space.steps
        }

    def __call__(self, asked: Mapping[str, Any]) -> Configuration:
        configuration: Configuration = {}
        column = ""
        try:
            for step, algorithms in self.steps.items():
                column = step
                hyperparameters = algorithms[asked[step]]
                configuration[step] = str(asked[step])
                for column, each, values in hyperparameters:
                    value = asked[column]
                    configuration[column] = _within(each, value) if each.range else values[value]
        except (LookupError, TypeError):
            raise PipequantError(f"{self.name}.ask() left the space. {self._fault(asked, column)}") from None
        return configuration

    def _fault(self, asked: object, column: str) -> str:
        if not isinstance(asked, Mapping):
            return f"It returned {asked!r}. Return a dict from column names to values, or None."
        if column not in asked:
            return f"It gave no value for {column!r}. Give each step's algorithm and its hyperparameters."
        if column in self.steps:
            return str(unknown(f"algorithm of step {column!r}:", asked[column], self.steps[column]))
        each = self.space.hyperparameters[column]
        return f"It set {column} to {asked[column]!r}. Choose from: {each.range or each.values}."


def _within(hyperparameter: Hyperparameter, value: Any) -> Value:
    bounds = hyperparameter.range
    assert bounds is not None
    if not isinstance(value, Real) or not bounds.low <= float(value) <= bounds.high:
        raise LookupError(value)
    return round(float(value)) if bounds.integer else float(value)
