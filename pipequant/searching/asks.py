"""Checks what a searcher asks for, and works out which part of it has been paid for already."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from pipequant.errors import PipequantError
from pipequant.searching.searcher import Partial, Searcher, Task
from pipequant.space import Configuration, Range, Value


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
    if asked.fidelity is None and isinstance(asked.folds, Integral) and asked.folds >= 1:
        return min(int(asked.folds), task.folds), math.inf
    if asked.folds is not None or not isinstance(asked.fidelity, Real) or math.isnan(asked.fidelity):
        raise PipequantError(
            "A Partial takes either a whole number of folds, 1 or more, or a number as its fidelity, "
            f"not folds={asked.folds!r} and fidelity={asked.fidelity!r}."
        )
    if not task.fidelities:
        raise PipequantError(
            "The searcher asked for a fidelity, and there are no epochs to stop at. Replay it on a table that "
            "has them, from `pipequant import FILE --fidelity COLUMN` or from an objective that yields."
        )
    return task.folds, min(float(asked.fidelity), task.fidelities[-1])


class AskChecker:
    """Turns an ask into a configuration of the space, in column order, or says what is wrong with it."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher = searcher
        self.steps = {
            step.name: {
                algorithm.name: [
                    (column, searched.range, {value: value for value in searched.values})
                    for column, searched in step.columns(algorithm).items()
                ]
                for algorithm in step.algorithms
            }
            for step in searcher.space.steps
        }

    def __call__(self, asked: Mapping[str, Any]) -> Configuration:
        configuration: Configuration = {}
        column = ""
        try:
            for step, algorithms in self.steps.items():
                column = step
                hyperparameters = algorithms[asked[step]]
                configuration[step] = str(asked[step])
                for column, bounds, values in hyperparameters:
                    value = asked[column]
                    configuration[column] = _within(bounds, value) if bounds else values[value]
        except (LookupError, TypeError):
            faulty = self.searcher.space.hyperparameters.get(column)
            valid = (faulty.range or faulty.values) if faulty else list(self.steps[column])
            raise PipequantError(
                f"{type(self.searcher).__name__}.ask() left the space with {asked!r}. "
                f"Return a dict that sets {column!r} to one of {valid}."
            ) from None
        return configuration


def _within(bounds: Range, value: Any) -> Value:
    if not isinstance(value, Real) or not bounds.low <= float(value) <= bounds.high:
        raise LookupError(value)
    return round(float(value)) if bounds.integer else float(value)
