"""Draws values and configurations from a space, ranges included."""

from __future__ import annotations

import math

import numpy as np

from pipequant.space import Algorithm, Configuration, Hyperparameter, Space, Step, Value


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
    values = {
        column: value_at(searched, rng.random()) for column, searched in step.columns(algorithm).items()
    }
    return {step.name: algorithm.name, **values}


def ordered_values(hyperparameter: Hyperparameter) -> list[Value]:
    """Its values: ascending if they are numbers, else as listed."""
    keys = hyperparameter.numbers or range(len(hyperparameter.values))
    return [hyperparameter.values[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]


def distinct_configurations(space: Space) -> float:
    """How many there are, counting the values of ranges: infinite if one is not of integers."""

    def values(searched: Hyperparameter) -> float:
        if searched.range is None:
            return len(searched.values)
        width = searched.range.high - searched.range.low
        return width + 1 if searched.range.integer or not width else math.inf

    return math.prod(
        sum(math.prod(map(values, algorithm.hyperparameters)) for algorithm in step.algorithms)
        for step in space.steps
    )
