"""A few inputs and the functions to run on them: the unit of work that goes to any worker."""

import hashlib
import pickle
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pipequant.data.images import ImageRef
from pipequant.workers.jobs import WorkerLost

Input = ImageRef | str

NETWORKS_HELD = 4
"""How many networks a task may use, and a process keeps loaded."""

_users_code = threading.Lock()  # it may not bear threads


class Network:
    """Computes features in batches, from weights that each process loads once. It pickles without them."""

    def loaded(self) -> AbstractContextManager[int]:
        """Gets ready to run, with one batch on each of several threads. Gives the size of a batch."""
        return nullcontext(1)

    def encode(self, content: Any) -> Any:
        """What `forward` needs of one image's pixels or one text."""
        return content

    def forward(self, batch: list[Any]) -> Mapping[str, Any]:
        """By the name of each output, one row per input. A lone output is named ""."""
        return {"": batch}


@dataclass(frozen=True)
class _PlainFunction(Network):
    function: Callable[[np.ndarray], Any]

    def encode(self, content: np.ndarray) -> np.ndarray:
        if (features := self.function(content.copy())) is None:
            raise TypeError("the function returned None instead of features")
        return _row(features)


class Task(NamedTuple):
    functions: dict[str, bytes]
    """Pickled, by their extractors' identities."""
    inputs: list[tuple[Input, list[str]]]
    """Each with the identities whose features it lacks."""
    threads: int
    timeout: float | None
    """The seconds that one image's steps may take. Past them the task raises, and its process must be ended."""


class Entry(NamedTuple):
    """One input's features, and the seconds that they took."""

    features: np.ndarray
    seconds: float
    checksum: int = 0
    """Of the pixels that the extractor was given, if the user's steps made them."""


Outcome = tuple[str, str, dict[str, Entry] | str]
"""A function's identity, an input's key, and either an entry for each output or the failure."""


def key_of(source: Input) -> str:
    if isinstance(source, ImageRef):
        return source.key
    return hashlib.sha256(source.encode(errors="surrogatepass")).hexdigest()[:32]


def has_unversioned_steps(source: Input) -> bool:
    return isinstance(source, ImageRef) and any(edit.needs_checking for edit in source.edits)


def run(task: Task) -> list[Outcome]:
    functions = {identity: pickle.loads(pickled) for identity, pickled in task.functions.items()}
    networks = {
        identity: function if isinstance(function, Network) else _PlainFunction(function)
        for identity, function in functions.items()
    }
    with ExitStack() as stack:
        largest = max(stack.enter_context(network.loaded()) for network in networks.values())
        size = max(1, min(largest, len(task.inputs) // task.threads))
        batches = [task.inputs[start : start + size] for start in range(0, len(task.inputs), size)]
        # A threaded dot product sums in another order, and the last bits would depend on the machine.
        with threadpool_limits(1), ThreadPoolExecutor(task.threads) as pool:
            done = pool.map(lambda batch: list(_batch(networks, batch, task.timeout)), batches)
            return [outcome for outcomes in done for outcome in outcomes]


def _batch(
    networks: Mapping[str, Network], batch: Sequence[tuple[Input, list[str]]], timeout: float | None
) -> Iterator[Outcome]:
    """Each image is decoded once, and only one at a time is held at its full size."""
    encoded = defaultdict(list)
    for source, identities in batch:
        read = cache(_content)
        for identity in identities:
            try:
                content, reading = read(source, timeout)
                result, seconds = _timed(networks[identity].encode, content)
                checksum = zlib.crc32(content.tobytes()) if has_unversioned_steps(source) else 0
                encoded[identity].append((source, Entry(result, reading + seconds, checksum)))
            except WorkerLost:
                raise
            except Exception as problem:  # the user's function may raise anything
                yield _failed(identity, source, problem)
    for identity, ready in encoded.items():
        yield from _forward(identity, networks[identity], ready)


def _forward(identity: str, network: Network, batch: list[tuple[Input, Entry]]) -> Iterator[Outcome]:
    """A batch that fails is halved: it may exceed a GPU's memory, mix shapes, or hold one bad input."""
    try:
        outputs, seconds = _timed(network.forward, [begun.features for _, begun in batch])
    except Exception as problem:  # a model may raise anything on inputs that it was not made for
        outputs, failure = None, _failed(identity, batch[0][0], problem)
    if outputs is not None:
        for row, (source, begun) in enumerate(batch):
            took = begun.seconds + seconds / len(batch)
            entries = {name: Entry(_row(rows[row]), took, begun.checksum) for name, rows in outputs.items()}
            yield identity, key_of(source), entries
    elif len(batch) == 1:
        yield failure
    else:  # outside `except`, whose traceback holds the failed pass's memory
        yield from _forward(identity, network, batch[: len(batch) // 2])
        yield from _forward(identity, network, batch[len(batch) // 2 :])


def _content(source: Input, timeout: float | None) -> tuple[Any, float]:
    """The text or the pixels, and the seconds that they took."""
    if isinstance(source, str):
        return source, 0.0
    with _users_code if any(edit.is_users for edit in source.edits) else nullcontext():
        if not (timeout and source.edits):
            return _timed(source.pixels)
        pool = ThreadPoolExecutor(1)
        pixels = pool.submit(_timed, source.pixels)
        pool.shutdown(wait=False)  # a step that hangs ends with its process
        if wait([pixels], timeout).not_done:
            raise WorkerLost(f"Timeout: the steps on {source} were not finished after {timeout:g} s")
        return pixels.result()


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def _failed(identity: str, source: Input, problem: Exception) -> Outcome:
    where = source if isinstance(source, ImageRef) else repr(source[:40])
    return identity, key_of(source), f"{type(problem).__name__}: on {where}: {problem}"


def _row(result: Any) -> np.ndarray:
    features = np.asarray(result).ravel()
    return features.astype("<f4" if features.dtype == np.float32 else "<f8")
