"""The space that holds those of several tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from pipequant.space import Algorithm, Hyperparameter, Space, Step

_Part = TypeVar("_Part", Step, Algorithm, Hyperparameter)


def united(spaces: Sequence[Space | None]) -> Space | None:
    """Every algorithm and value of these spaces.

    None if one is unknown, or if a hyperparameter has another type or range in one: its cells are then text.
    """
    known = [space for space in spaces if space]
    if len(known) < len(spaces):
        return None
    steps = []
    for name, same_step in _by_name(step for space in known for step in space.steps).items():
        algorithms = [
            _algorithm(same)
            for same in _by_name(algorithm for step in same_step for algorithm in step.algorithms).values()
        ]
        if None in algorithms:
            return None
        steps.append(Step(name, tuple(filter(None, algorithms))))
    return Space(tuple(steps))


def _by_name(parts: Iterable[_Part]) -> dict[str, list[_Part]]:
    groups: dict[str, list[_Part]] = {}
    for part in parts:
        groups.setdefault(part.name, []).append(part)
    return groups


def _algorithm(versions: Sequence[Algorithm]) -> Algorithm | None:
    hyperparameters = []
    for name, same in _by_name(
        parameter for version in versions for parameter in version.hyperparameters
    ).items():
        # In a file that has no column for it, a hyperparameter reads as None.
        values = [value for parameter in same for value in parameter.values]
        if len(same) < len(versions):
            values.append(None)
        if len({parameter.range for parameter in same}) > 1 or len(set(map(type, values)) - {type(None)}) > 1:
            return None
        hyperparameters.append(Hyperparameter(name, tuple(dict.fromkeys(values)), same[0].range))
    return Algorithm(versions[0].name, tuple(hyperparameters), any(version.naive for version in versions))
