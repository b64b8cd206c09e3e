"""Any Optuna sampler behind ask and tell."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pipequant.errors import PipequantError
from pipequant.searching.sampling import ordered_values
from pipequant.searching.searcher import Searcher, Task
from pipequant.space import Configuration, Hyperparameter, Value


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


class OptunaSearcher(Searcher):
    """Algorithms and unordered values are categories; ordered values are their ranks, as integers."""

    ranges = True

    def __init__(self, task: Task, sampler: Callable[..., Any]) -> None:
        import optuna

        super().__init__(task)
        self._running: dict[int, Any] = {}
        self._stopped = False
        self._values = {column: ordered_values(each) for column, each in self.space.hyperparameters.items()}
        self._ordered = {column for column, each in self.space.hyperparameters.items() if each.numbers}
        with _quiet():
            self._study = optuna.create_study(sampler=self._built(sampler), direction="minimize")
        # Exhaustive samplers call `stop`, which Optuna allows only inside its own loop.
        self._study.stop = self._stop  # type: ignore[method-assign]

    def _built(self, sampler: Callable[..., Any]) -> Any:
        signature = inspect.signature(sampler)
        options: dict[str, Any] = {"seed": self.task.seed} if "seed" in signature.parameters else {}
        try:
            signature.bind(**options)
        except TypeError as problem:
            name = (sampler.func if isinstance(sampler, partial) else sampler).__name__
            raise PipequantError(
                f"Optuna's {name} is {problem}. Give it from Python, as functools.partial({name}, ...)."
            ) from problem
        return sampler(**options)

    def _stop(self) -> None:
        self._stopped = True

    def ask(self) -> Configuration | None:
        if self._stopped:
            return None
        configuration: Configuration = {}
        with _quiet():
            trial = self._study.ask()
            for step in self.space.steps:
                name = trial.suggest_categorical(step.name, [each.name for each in step.algorithms])
                configuration[step.name] = name
                for column, each in step.columns(step.algorithm(name)).items():
                    configuration[column] = self._suggested(trial, column, each)
        self._running[id(configuration)] = trial
        return configuration

    def _suggested(self, trial: Any, column: str, each: Hyperparameter) -> Value:
        if each.range and each.range.integer:
            return trial.suggest_int(column, int(each.range.low), int(each.range.high), log=each.range.log)
        if each.range:
            return trial.suggest_float(column, each.range.low, each.range.high, log=each.range.log)
        values = self._values[column]
        if column in self._ordered:
            return values[trial.suggest_int(column, 0, len(values) - 1)]
        return trial.suggest_categorical(column, values)

    def tell(self, configuration: Configuration, error: float | None) -> None:
        # Samplers ignore a trial in the state FAIL, and so would go on asking for what fails.
        with _quiet():
            self._study.tell(self._running.pop(id(configuration)), float("inf") if error is None else error)
