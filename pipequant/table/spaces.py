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
    known = [each for each in spaces if each]
    if len(known) < len(spaces):
        return None
    steps = []
    for name, same_step in _by_name(step for space in known for step in space.steps).items():
        algorithms = [
            _algorithm(same)
            for same in _by_name(each for step in same_step for each in step.algorithms).values()
        ]
        if None in algorithms:
            return None
        steps.append(Step(name, tuple(filter(None, algorithms))))
    return Space(tuple(steps))


def _by_name(parts: Iterable[_Part]) -> dict[str, list[_Part]]:
    groups: dict[str, list[_Part]] = {}
    for each in parts:
        groups.setdefault(each.name, []).append(each)
    return groups


def _algorithm(versions: Sequence[Algorithm]) -> Algorithm | None:
    hyperparameters = []
    for name, same in _by_name(each for version in versions for each in version.hyperparameters).items():
        # In a file that has no column for it, a hyperparameter reads as None.
        values = [value for each in same for value in each.values] + [None] * (len(same) < len(versions))
        if len({each.range for each in same}) > 1 or len({type(each) for each in values} - {type(None)}) > 1:
            return None
        hyperparameters.append(Hyperparameter(name, tuple(dict.fromkeys(values)), same[0].range))
    return Algorithm(versions[0].name, tuple(hyperparameters), any(each.naive for each in versions))
