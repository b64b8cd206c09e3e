"""Checks what a searcher asks for, and works out which part of it has been paid for already."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from pipequant.errors import PipequantError, unknown
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Configuration, Hyperparameter, Space, Value


class Paused:
    """Where each configuration's unfinished trials stand, in folds or in fidelity."""

    def __init__(self) -> None:
        self._points: dict[tuple[Value, ...], list[float]] = defaultdict(list)

    def resume(self, configuration: Configuration, until: float, last: float) -> float | None:
        """The furthest point below `until` that a trial can go on from. That trial then stands at `until`."""
        if until >= last and not self._points:
            return None
        points = self._points[tuple(configuration.values())]
        start = max((point for point in points if point < until), default=None)
        if start is not None:
            points.remove(start)
        if until < last:
            points.append(until)
        return start


def extent(asked: Configuration, task: Task) -> tuple[int, float]:
    """The folds and the fidelity that were asked for. Of the fidelity, infinity is the end of the curve."""
    if not isinstance(asked, Partial):
        return task.folds, math.inf
    if (asked.folds is None) == (asked.fidelity is None):
        raise PipequantError("A Partial takes either folds or a fidelity. Give one of them.")
    if asked.fidelity is None:
        if not isinstance(asked.folds, Integral) or asked.folds < 1:
            raise PipequantError(f"A Partial needs a whole number of folds, 1 or more, not {asked.folds!r}.")
        return min(int(asked.folds), task.folds), math.inf
    if not task.fidelities:
        raise PipequantError(
            "The searcher asked for a fidelity, and there are no epochs to stop at. Replay it on a table that "
            "has them, from `pipequant import FILE --fidelity COLUMN` or from an objective that yields."
        )
    if not isinstance(asked.fidelity, Real) or math.isnan(asked.fidelity):
        raise PipequantError(f"A Partial's fidelity must be a number, not {asked.fidelity!r}.")
    return task.folds, min(float(asked.fidelity), task.fidelities[-1])


class AskChecker:
    """Turns an ask into a configuration of the space, in column order, or says what is wrong with it."""

    def __init__(self, searcher: Searcher) -> None:
        self.name = type(searcher).__name__
        self.space: Space = searcher.task.space
        self.steps = {
            step.name: {
                algorithm.name: [
                    (column, searched, {value: value for value in searched.values})
                    for column, searched in step.columns(algorithm).items()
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
                for column, searched, values in hyperparameters:
                    value = asked[column]
                    configuration[column] = _within(searched, value) if searched.range else values[value]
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
        searched = self.space.hyperparameters[column]
        return f"It set {column} to {asked[column]!r}. Choose from: {searched.range or searched.values}."


def _within(hyperparameter: Hyperparameter, value: Any) -> Value:
    bounds = hyperparameter.range
    assert bounds is not None
    if not isinstance(value, Real) or not bounds.low <= float(value) <= bounds.high:
        raise LookupError(value)
    return round(float(value)) if bounds.integer else float(value)
