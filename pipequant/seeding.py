"""Makes fits and searches repeatable, also those that draw from the global generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def seeded(estimator: Any, seed: int) -> Any:
    """Give the seed to every `random_state` in the estimator that is not set."""
    if hasattr(estimator, "get_params"):
        unset = [
            name
            for name, value in estimator.get_params().items()
            if value is None and name.rpartition("__")[2] == "random_state"
        ]
        if unset:
            estimator.set_params(**dict.fromkeys(unset, seed))
    return estimator


def seed_globals(seed: int) -> None:
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def unchanged_globals() -> Iterator[None]:
    """Hand the global generators back to the caller as they were."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
