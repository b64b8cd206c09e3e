"""Any Optuna sampler, with or without a pruner, behind ask and tell."""

from __future__ import annotations

import inspect
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from pipequant.searching.rungs import Resource
from pipequant.searching.sampling import ordered_values
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Configuration, Hyperparameter, Value

if TYPE_CHECKING:
    from optuna import Trial


@contextmanager
def _quiet() -> Iterator[None]:
    """Optuna logs each study and trial, and warns of its own experimental features on each use."""
    import optuna

    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(before)


def _built(kind: Callable[..., Any], **defaults: Any) -> Any:
    """An instance of one of Optuna's classes, with those of the defaults that it takes and was not given."""
    taken = inspect.signature(kind).parameters.keys() - (getattr(kind, "keywords", {}).keys() - {"seed"})
    return kind(**{name: value for name, value in defaults.items() if name in taken})


class OptunaSearcher(Searcher):
    """Algorithms and unordered values are categories; ordered values are their ranks, as integers."""

    ranges = True
    multi_objective = True

    def __init__(self, task: Task, sampler: Callable[..., Any], pruner: Any = None) -> None:
        import optuna

        super().__init__(task)
        self._running: dict[int, Trial] = {}
        self._stopped = False
        self._count = len(task.objectives) if task.objectives and self.multi_objective else 1
        self._values = {
            column: ordered_values(searched) for column, searched in self.space.hyperparameters.items()
        }
        with _quiet():
            self._study = optuna.create_study(
                study_name=str(task.seed),  # HyperbandPruner draws its brackets from it
                sampler=_built(sampler, seed=task.seed),
                pruner=pruner,
                directions=["minimize"] * self._count,
            )
        # Exhaustive samplers call `stop`, which Optuna allows only inside its own loop.
        self._study.stop = self._stop  # type: ignore[method-assign]

    def _stop(self) -> None:
        self._stopped = True

    def ask(self) -> Configuration | None:
        if self._stopped:
            return None
        configuration: Configuration = {}
        with _quiet():
            trial = self._study.ask()
            for step in self.space.steps:
                name = trial.suggest_categorical(step.name, [algorithm.name for algorithm in step.algorithms])
                configuration[step.name] = name
                for column, hyperparameter in step.columns(step.algorithm(name)).items():
                    configuration[column] = self._suggested(trial, column, hyperparameter)
        self._running[id(configuration)] = trial
        return configuration

    def _suggested(self, trial: Trial, column: str, searched: Hyperparameter) -> Value:
        bounds, values = searched.range, self._values[column]
        if bounds and bounds.integer:
            return trial.suggest_int(column, int(bounds.low), int(bounds.high), log=bounds.log)
        if bounds:
            return trial.suggest_float(column, bounds.low, bounds.high, log=bounds.log)
        if searched.numbers:
            return values[trial.suggest_int(column, 0, len(values) - 1)]
        return trial.suggest_categorical(column, values)

    def tell(self, configuration: Configuration, error: Any) -> None:
        # Samplers ignore a trial in the state FAIL, and so would go on asking for what fails.
        values = [math.inf] * self._count if error is None else error
        with _quiet():
            self._study.tell(self._running.pop(id(configuration)), values)


class PruningSearcher(OptunaSearcher):
    """Reports every epoch or fold to a pruner, as steps from 1. A trial goes on until the pruner stops it.

    Over folds, pruners hear the mean so far. `WilcoxonPruner` pairs the steps, and so hears each fold's own error.
    """

    multi_objective = False

    def __init__(self, task: Task, sampler: Callable[..., Any], pruner: Callable[..., Any]) -> None:
        from optuna.pruners import WilcoxonPruner

        self._resource = Resource(task)
        with _quiet():
            super().__init__(task, sampler, _built(pruner, max_resource=len(self._resource.levels)))
        self._is_paired = isinstance(self._study.pruner, WilcoxonPruner)
        self._continued: deque[tuple[Trial, Configuration, int]] = deque()
        self._positions: dict[int, int] = {}

    def ask(self) -> Configuration | None:
        if self._continued:
            trial, configuration, position = self._continued.popleft()
        elif (new := super().ask()) is None:
            return None
        else:
            trial, configuration, position = self._running.pop(id(new)), new, 0
        asked = self._resource.partial(configuration, position)
        self._running[id(asked)], self._positions[id(asked)] = trial, position
        return asked

    def tell(self, configuration: Configuration, error: Any) -> None:
        from optuna.trial import TrialState

        assert isinstance(configuration, Partial)
        trial, step = self._running[id(configuration)], self._positions.pop(id(configuration)) + 1
        reported = error
        if self._is_paired and configuration.errors is not None:
            reported = configuration.errors[-1]
        if error is not None and math.isfinite(reported):
            trial.report(reported, step)
        if error is None or configuration.finished:
            super().tell(configuration, error)
            return
        del self._running[id(configuration)]
        with _quiet():
            if not trial.should_prune():
                self._continued.append((trial, configuration, step))
            elif self._is_paired:
                self._study.tell(trial, error)  # of a pruned trial, samplers would read the last fold alone
            else:
                self._study.tell(trial, state=TrialState.PRUNED)


def nsga2(task: Task) -> OptunaSearcher:
    """NSGA-II with a population of a fifth of the run, from 4 to Optuna's 50, so that it gets to breed."""
    from optuna.samplers import NSGAIISampler

    population = min(max(min(task.budget, task.patience or task.budget) // 5, 4), 50)
    return OptunaSearcher(task, partial(NSGAIISampler, population_size=population))
