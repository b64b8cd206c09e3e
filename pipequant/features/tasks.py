"""A few images and the functions to run on them: the unit of work that goes to any worker."""

import pickle
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pipequant.data.images import ImageRef
from pipequant.features import networks


@dataclass(frozen=True)
class Task:
    functions: dict[str, bytes]
    """Pickled, by their extractors' identities."""
    images: list[tuple[ImageRef, list[str]]]
    """Each image with the identities whose features it lacks."""
    threads: int = 1


@dataclass(frozen=True)
class Outcome:
    identity: str
    key: str
    features: np.ndarray | None = None
    seconds: float = 0.0
    failure: str | None = None


def run(task: Task) -> list[Outcome]:
    from threadpoolctl import threadpool_limits

    functions = {identity: pickle.loads(each) for identity, each in task.functions.items()}
    # A threaded dot product sums in another order, and the last bits would depend on the machine.
    with threadpool_limits(1), ThreadPoolExecutor(task.threads) as pool:
        for each in functions.values():
            if getattr(each, "func", None) is networks.features:
                networks.load(**each.keywords)  # off the first image's clock
        done = pool.map(partial(_one_image, functions), *zip(*task.images, strict=True))
        return [outcome for outcomes in done for outcome in outcomes]


def _one_image(
    functions: dict[str, Callable[[np.ndarray], Any]], image: ImageRef, identities: list[str]
) -> list[Outcome]:
    outcomes, pixels, decoding = [], None, 0.0
    for identity in identities:
        try:
            if pixels is None:
                start = time.perf_counter()
                pixels = image.pixels()
                decoding = time.perf_counter() - start
            start = time.perf_counter()
            features = _row(functions[identity](pixels.copy()))
            outcomes.append(Outcome(identity, image.key, features, decoding + time.perf_counter() - start))
        except Exception as problem:  # the user's function may raise anything
            failure = f"{type(problem).__name__} on {image}: {problem}"
            outcomes.append(Outcome(identity, image.key, failure=failure))
    return outcomes


def _row(result: Any) -> np.ndarray:
    if result is None:
        raise TypeError("the function returned None instead of features")
    features = np.asarray(result).ravel()
    return features if features.dtype == np.float32 else features.astype(np.float64)
