"""Numbers a space's configurations in the order of `Space.configurations`, without listing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pipequant.space import Algorithm, Configuration, Hyperparameter, Space, Step, Value


def configuration_at(space: Space, number: int) -> Configuration:
    """The configuration with that number, in a space without ranges."""
    sizes = [sum(each.size for each in step.algorithms) for step in space.steps]
    configuration: Configuration = {}
    for step, place in zip(space.steps, digits(number, sizes), strict=True):
        for algorithm in step.algorithms:
            if place < algorithm.size:
                break
            place -= algorithm.size
        configuration[step.name] = algorithm.name
        columns = step.columns(algorithm)
        chosen = digits(place, [len(each.values) for each in columns.values()])
        for (column, each), index in zip(columns.items(), chosen, strict=True):
            configuration[column] = each.values[index]
    return configuration


def digits(number: int, bases: Sequence[int]) -> list[int]:
    """`number` in a mixed base, the last digit varying fastest."""
    found = []
    for base in reversed(bases):
        number, digit = divmod(number, base)
        found.append(digit)
    return found[::-1]


def value_at(hyperparameter: Hyperparameter, share: float) -> Value:
    """The value that lies `share` (0 included to 1 excluded) of the way through the list or the range."""
    bounds = hyperparameter.range
    if bounds is None:
        return hyperparameter.values[int(share * len(hyperparameter.values))]
    low, high = bounds.low, bounds.high + bounds.integer
    value = low * (high / low) ** share if bounds.log else low + share * (high - low)
    value = min(max(value, bounds.low), bounds.high)
    return math.floor(value) if bounds.integer else float(value)


def random_setting(step: Step, algorithm: Algorithm, rng: np.random.Generator) -> Configuration:
    """The algorithm with each of its hyperparameters drawn uniformly."""
    values = {column: value_at(each, rng.random()) for column, each in step.columns(algorithm).items()}
    return {step.name: algorithm.name, **values}


def random_configuration(space: Space, rng: np.random.Generator) -> Configuration:
    """Each step's algorithm drawn uniformly, then each of its hyperparameters."""
    configuration: Configuration = {}
    for step in space.steps:
        configuration |= random_setting(step, step.algorithms[rng.integers(len(step.algorithms))], rng)
    return configuration
