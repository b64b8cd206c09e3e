"""A few inputs and the functions to run on them: the unit of work that goes to any worker."""

import hashlib
import pickle
import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pipequant.data.images import ImageRef
from pipequant.workers.jobs import WorkerLost

Input = ImageRef | str
"""An image or a text."""

NETWORKS_HELD = 4
"""How many networks a task may use, and a process keeps loaded."""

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
    timeout: float | None = None
    """The seconds that one image's steps may take. Past them the task raises, and its process must be ended."""


@dataclass(frozen=True)
class Outcome:
    identity: str
    key: str
    outputs: Mapping[str, np.ndarray]
    """Rows of features by name. A plain function has one, named ""."""
    seconds: float = 0.0
    checksum: int = 0
    failure: str | None = None


class _Encoded(NamedTuple):
    input: Input
    content: Any
    outcome: Outcome
    """All but the network's part."""


def key_of(each: Input) -> str:
    if isinstance(each, ImageRef):
        return each.key
    return hashlib.sha256(each.encode(errors="surrogatepass")).hexdigest()[:32]


def users_edits(each: Input) -> list[str]:
    """The identities of an image's steps whose cached results need checking."""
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
        done = pool.map(lambda batch: list(_batch(functions, batch, task.timeout)), batches)
        return [each for outcomes in done for each in outcomes]


def _batch(
    functions: Mapping[str, Function], batch: Sequence[tuple[Input, list[str]]], timeout: float | None
) -> Iterator[Outcome]:
    """Each image is decoded once, and only one at a time is held at its full size."""
    encoded: dict[str, list[_Encoded]] = {}
    for each, identities in batch:
        content = None
        for identity in identities:
            function = functions[identity]
            try:
                if content is None:
                    content, reading = _content(each, timeout)
                    checksum = zlib.crc32(content.tobytes()) if users_edits(each) else 0
                if isinstance(function, Network):
                    result, seconds = _timed(partial(function.encode, content))
                    begun = Outcome(identity, key_of(each), {}, reading + seconds, checksum)
                    encoded.setdefault(identity, []).append(_Encoded(each, result, begun))
                else:
                    result, seconds = _timed(partial(function, content.copy()))
                    yield Outcome(identity, key_of(each), {"": _row(result)}, reading + seconds, checksum)
            except WorkerLost:
                raise
            except Exception as problem:  # the user's function may raise anything
                yield _failed(identity, each, problem)
    for identity, ready in encoded.items():
        network = functions[identity]
        assert isinstance(network, Network)
        yield from _forward(network, ready)


def _forward(network: Network, batch: list[_Encoded]) -> list[Outcome]:
    """A batch that fails is halved: it may exceed a GPU's memory, mix shapes, or hold one bad input."""
    try:
        outputs, seconds = _timed(partial(network.forward, [each.content for each in batch]))
    except Exception as problem:  # a model may raise anything on inputs that it was not made for
        if len(batch) == 1:
            return [_failed(batch[0].outcome.identity, batch[0].input, problem)]
    else:
        return [
            replace(
                each.outcome,
                outputs={name: _row(values[row]) for name, values in outputs.items()},
                seconds=each.outcome.seconds + seconds / len(batch),
            )
            for row, each in enumerate(batch)
        ]
    # Outside `except`, whose traceback holds the failed pass's memory.
    return _forward(network, batch[: len(batch) // 2]) + _forward(network, batch[len(batch) // 2 :])


def _content(each: Input, timeout: float | None) -> tuple[Any, float]:
    """The text or the pixels, and the seconds that they took."""
    if isinstance(each, str):
        return each, 0.0
    with _users_code if any(edit.is_users for edit in each.edits) else nullcontext():
        if not (timeout and each.edits):
            return _timed(each.pixels)
        pool = ThreadPoolExecutor(1)
        pixels = pool.submit(_timed, each.pixels)
        pool.shutdown(wait=False)  # a step that hangs ends with its process
        if wait([pixels], timeout).not_done:
            raise WorkerLost(f"Timeout: the steps on {each} were not finished after {timeout:g} s")
        return pixels.result()


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def _failed(identity: str, each: Input, problem: Exception) -> Outcome:
    where = each if isinstance(each, ImageRef) else repr(each[:40])
    return Outcome(identity, key_of(each), {}, failure=f"{type(problem).__name__}: on {where}: {problem}")


def _row(result: Any) -> np.ndarray:
    if result is None:
        raise TypeError("the function returned None instead of features")
    features = np.asarray(result).ravel()
    return features if features.dtype == np.float32 else features.astype(np.float64)
