"""A few inputs and the functions to run on them: the unit of work that goes to any worker."""

import hashlib
import pickle
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pipequant.data.images import ImageRef

Input = ImageRef | str
"""An image or a text."""

_users_code = threading.Lock()  # it may not bear threads


class Network(ABC):
    """Computes features in batches, from weights that each process loads once. It pickles without them."""

    @abstractmethod
    def loaded(self) -> AbstractContextManager[int]:
        """Gets ready to run, with one batch on each of several threads. Gives the size of a batch."""

    @abstractmethod
    def encode(self, content: Any) -> Any:
        """What `forward` needs of one image's pixels or one text."""

    @abstractmethod
    def forward(self, batch: list[Any]) -> Mapping[str, np.ndarray]:
        """By the name of each output, one row per input."""


Function = Callable[[np.ndarray], Any] | Network


@dataclass(frozen=True)
class Task:
    functions: dict[str, bytes]
    """Pickled, by their extractors' identities."""
    inputs: list[tuple[Input, list[str]]]
    """Each with the identities whose features it lacks."""
    threads: int = 1


@dataclass(frozen=True)
class Outcome:
    identity: str
    key: str
    outputs: Mapping[str, np.ndarray]
    """Rows of features by name. A plain function has one, named ""."""
    seconds: float = 0.0
    failure: str | None = None


def key_of(each: Input) -> str:
    if isinstance(each, ImageRef):
        return each.key
    return hashlib.sha256(each.encode(errors="surrogatepass")).hexdigest()[:32]


def users_edits(each: Input) -> list[str]:
    """The identities of the steps with the user's own code that an image goes through."""
    return [edit.identity for edit in each.edits if edit.needs_checking] if isinstance(each, ImageRef) else []


def run(task: Task) -> list[Outcome]:
    functions = {identity: pickle.loads(each) for identity, each in task.functions.items()}
    with ExitStack() as stack:
        sizes = [
            stack.enter_context(each.loaded()) for each in functions.values() if isinstance(each, Network)
        ]
        size = max(1, min(max(sizes, default=1), len(task.inputs) // task.threads))
        batches = [task.inputs[start : start + size] for start in range(0, len(task.inputs), size)]
        # A threaded dot product sums in another order, and the last bits would depend on the machine.
        stack.enter_context(threadpool_limits(1))
        pool = stack.enter_context(ThreadPoolExecutor(task.threads))
        return [
            each for done in pool.map(lambda batch: list(_batch(functions, batch)), batches) for each in done
        ]


def _batch(functions: Mapping[str, Function], batch: Sequence[tuple[Input, list[str]]]) -> Iterator[Outcome]:
    """Each image is decoded once, and only one at a time is held at its full size."""
    encoded: dict[str, list[tuple[Input, Any, float]]] = {}
    for each, identities in batch:
        content = None
        for identity in identities:
            function = functions[identity]
            try:
                if content is None:
                    content, reading = _timed(partial(_content, each))
                if isinstance(function, Network):
                    result, seconds = _timed(partial(function.encode, content))
                    encoded.setdefault(identity, []).append((each, result, reading + seconds))
                else:
                    result, seconds = _timed(partial(function, content.copy()))
                    yield Outcome(identity, key_of(each), {"": _row(result)}, reading + seconds)
            except Exception as problem:  # the user's function may raise anything
                yield _failed(identity, each, problem)
    for identity, ready in encoded.items():
        network = functions[identity]
        assert isinstance(network, Network)
        try:
            outputs, seconds = _timed(partial(network.forward, [result for _, result, _ in ready]))
        except Exception as problem:  # so may a model, on inputs that it was not made for
            yield from (_failed(identity, each, problem) for each, _, _ in ready)
            continue
        for row, (each, _, earlier) in enumerate(ready):
            rows = {name: _row(values[row]) for name, values in outputs.items()}
            yield Outcome(identity, key_of(each), rows, earlier + seconds / len(ready))


def _content(each: Input) -> Any:
    with _users_code if users_edits(each) else nullcontext():
        return each.pixels() if isinstance(each, ImageRef) else each


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def _failed(identity: str, each: Input, problem: Exception) -> Outcome:
    where = each if isinstance(each, ImageRef) else repr(each[:40])
    return Outcome(identity, key_of(each), {}, failure=f"{type(problem).__name__} on {where}: {problem}")


def _row(result: Any) -> np.ndarray:
    if result is None:
        raise TypeError("the function returned None instead of features")
    features = np.asarray(result).ravel()
    return features if features.dtype == np.float32 else features.astype(np.float64)
