"""What could be added to a grid, each with the share of the best error that it is expected to remove.

The constants were set on one half of the shipped suite, and `benchmarks/advice.py` judges them on the other.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from pipequant.analysis.learners import LEARNERS, Classes, bounds
from pipequant.space import Algorithm, Hyperparameter, Space, Step, column_name

_NEXT_STEP = 0.15
"""The share of the last step's gain that the next values along a range bring."""
_NEW_LEARNER = 0.2
"""The gain from a second kind of learner. It falls as more kinds have been tried."""
_NO_TREND = re.compile("seed|random_state|n_jobs|verbose")


@dataclass(frozen=True)
class Extension:
    action: str
    """`extend range` or `add learner`."""
    gain: float
    step: str
    algorithm: str
    hyperparameter: str | None
    values: tuple[Any, ...]
    """The new values."""
    text: str
    lines: str
    """For a pipeline file."""


def extensions(
    errors: pl.DataFrame, space: Space, classes: Classes, scale: float, task: str | None
) -> list[Extension]:
    """The likeliest first. `errors` has one dataset's configurations.

    `scale` is the best one's distance from perfect. `classes` has what the table knows of the estimators.
    `task` is None where no learner should be proposed.
    """
    errors = errors.drop_nulls("error")
    errors = errors.with_columns((pl.col("error") - pl.min("error")) / scale)
    found: list[Extension] = []
    for step in space.steps:
        for algorithm in step.algorithms:
            own = errors.filter(pl.col(step.name) == algorithm.name)
            if len(own) and not algorithm.naive:
                found += _wider(own, step.name, algorithm)
    found += _learners(space.steps[-1], classes, task) if task else ()
    return sorted(found, key=lambda each: -each.gain)


def _wider(own: pl.DataFrame, step: str, algorithm: Algorithm) -> Iterator[Extension]:
    """Each range whose best value lies at an end, with everything else tuned at each value."""
    for each in algorithm.hyperparameters:
        column = column_name(step, algorithm.name, each.name)
        least = dict(own.group_by(column).agg(pl.min("error")).rows())
        line = sorted(_numbered(each, least), key=lambda point: point[0])
        if len(line) < 2 or _NO_TREND.fullmatch(each.name.rpartition("__")[2]):
            continue
        for (end, error), (before, error_before) in (line[:2], line[:-3:-1]):
            is_unlimited = None in least and end > before
            new = _beyond(each.name, end, before)
            if error == min(least.values()) < error_before and new and not is_unlimited:
                yield Extension(
                    "extend range",
                    _NEXT_STEP * min(error_before - error, 0.4) - error,
                    step,
                    algorithm.name,
                    each.name,
                    new,
                    f"Try {algorithm.name}.{each.name} at {' and '.join(map(str, new))}: its best value, {end}, "
                    f"is the {'highest' if end > before else 'lowest'} that was tried.",
                    _lines(step, algorithm.name, {each.name: sorted([*(value for value, _ in line), *new])})
                    if len(line) == len(each.values)
                    else "",
                )


def _numbered(hyperparameter: Hyperparameter, least: Mapping[Any, float]) -> list[tuple[float, float]]:
    """The values that have an error, if all but None are numbers of one type."""
    values = [each for each in hyperparameter.values if each is not None]
    is_numeric = all(type(each) in (int, float) for each in values)
    return [(each, least[each]) for each in values if each in least] if is_numeric else []  # type: ignore[misc]


def _beyond(name: str, end: float, before: float) -> tuple[float, ...]:
    """Up to two further values: by the last ratio if the values are positive, else by the last difference."""
    low, high = bounds(name, end, before)
    values = []
    for power in (1, 2)[: 1 if isinstance(end, int) and end > 3 * before > 0 else 2]:  # counts cost time
        value = end * (end / before) ** power if min(end, before) > 0 else end + (end - before) * power
        value = min(max(value, low), high)
        value = round(value) if isinstance(end, int) else float(f"{value:.3g}")
        if (value - end) * (end - before) > 0 and value not in values:
            values.append(value)
    return tuple(values)


def _learners(last: Step, classes: Classes, task: str) -> Iterator[Extension]:
    regular = [classes.get((last.name, each.name), []) for each in last.algorithms if not each.naive]
    tried = {kind for kind, learner in LEARNERS.items() if any(map(learner.is_among, regular))}
    count = max(
        1, len(tried) + any(not any(each.is_among(own) for each in LEARNERS.values()) for own in regular)
    )
    for kind in (each for each in LEARNERS if each not in tried):
        learner, taken = LEARNERS[kind], [each.name for each in last.algorithms]
        name = kind if kind not in taken else f"new_{kind}"
        yield Extension(
            "add learner",
            _NEW_LEARNER
            * learner.promise[task]
            / math.pow(count, 1.5)
            / (2 if learner.sibling in tried else 1),
            last.name,
            name,
            None,
            (),
            f"Add {learner.words} to {last.name}: nothing of the kind was tried, so EC can't show its worth.",
            _lines(last.name, name, learner.table[task]),
        )


def _lines(step: str, algorithm: str, values: Mapping[str, Any]) -> str:
    def key(name: str) -> str:
        return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)

    return "\n".join(
        [f"[{key(step)}.{key(algorithm)}]", *(f"{key(k)} = {json.dumps(v)}" for k, v in values.items())]
    )
