"""Extracts each image's features once, in parallel, and keeps them on disk by content."""

import builtins
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import PIL
from joblib import cpu_count

from pipequant import cache as store
from pipequant.data.images import ImageRef
from pipequant.data.scanning import references
from pipequant.errors import PipequantError
from pipequant.features import tasks
from pipequant.features.base import Extractor
from pipequant.features.network_process import NetworkProcess
from pipequant.notes import progress

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like `map`, and free to yield in any order."""

_IMAGES_PER_THREAD = 8
_NETWORK_THREADS = 16  # each holds about 100 MB of activations
_SECONDS_BETWEEN_SAVES = 1
_HEADER = struct.Struct("<dc")  # an entry's uncached seconds and its dtype, ahead of its features
_network_process = NetworkProcess()


@dataclass(frozen=True)
class Extracted:
    features: Any
    """One row per image, or None after a `failure`."""
    seconds: np.ndarray
    """What each row took when it was first computed."""
    failure: str | None = None


def extract(transformers: Sequence[Any], X: Any, map: Map = builtins.map, **options: Any) -> list[np.ndarray]:
    """The features of `extract_timed` alone. A failure is an error here."""
    results = extract_timed(transformers, X, map, **options)
    for transformer, each in zip(transformers, results, strict=True):
        if each.failure:
            raise PipequantError(f"{transformer!r} failed. {each.failure}")
    return [each.features for each in results]


def extract_timed(
    transformers: Sequence[Any],
    X: Any,
    map: Map = builtins.map,
    *,
    jobs: int | None = None,
    remote: bool = False,
    keep_networks: bool = False,
) -> list[Extracted]:
    """Each stateless transformer's output on all of `X`.

    Work goes through `map`, except that networks run on `jobs` threads in one process of this machine,
    which ends with the call unless `keep_networks`. With `remote`, all work goes through `map` and
    carries its images along.
    """
    extractors = [each for each in transformers if isinstance(each, Extractor)]
    for each in extractors:
        each.check()
    identities = {id(each): f"{each.identity()}, Pillow {PIL.__version__}" for each in extractors}
    images: Iterable[ImageRef] = references(X) if extractors else []
    work = _Work({identities[id(each)]: each for each in extractors}, images)
    try:
        work.complete(map, min(jobs if jobs and jobs > 0 else cpu_count(), _NETWORK_THREADS), remote)
    finally:
        if not keep_networks:
            _network_process.stop()
    return [
        work.result(identities[id(each)]) if id(each) in identities else _uncached(each, X)
        for each in transformers
    ]


class _Work:
    """The features that some extractors have of some images, and those that they still lack."""

    def __init__(self, extractors: dict[str, Extractor], images: Iterable[ImageRef]) -> None:
        self.extractors = extractors
        self.images = list(images)
        keys = list({each.key for each in self.images})
        self.entries = {identity: store.fetch(identity, keys) for identity in extractors}
        self.failures: dict[str, str] = {}
        self.unsaved: dict[tuple[str, str], bytes] = {}
        self.saved_at = time.monotonic()

    def complete(self, map: Map, threads: int, remote: bool) -> None:
        light, heavy = self._lacking(is_network=False), self._lacking(is_network=True)
        if not light and not heavy:
            return
        if remote:
            batches = [(map, light, 1), (map, heavy, 1)]
        else:
            # Without an executor, threads do the sharing, unless a user's function might not bear them.
            threaded = map is builtins.map and all(each.is_thread_safe for each in self.extractors.values())
            batches = [(map, light, threads if threaded else 1), (_in_network_process, heavy, threads)]
            for identity in {identity for _, identities in heavy for identity in identities}:
                self.extractors[identity].prepare()
                _network_process.start()
        total = sum(len(identities) for _, identities in light + heavy)
        with progress(total, "Extracting features", "vector") as bar:
            try:
                for run, lacking, width in batches:
                    for outcomes in run(tasks.run, self._tasks(lacking, width, remote)) if lacking else ():
                        self._record(outcomes)
                        bar.update(len(outcomes))
            finally:
                self._save()

    def result(self, identity: str) -> Extracted:
        if identity in self.failures:
            return Extracted(None, np.zeros(len(self.images)), self.failures[identity])
        entries = [self.entries[identity][each.key] for each in self.images]
        headers = [_HEADER.unpack_from(each) for each in entries]
        seconds = np.array([each[0] for each in headers])
        rows = [
            np.frombuffer(entry, f"<{dtype.decode()}", offset=_HEADER.size)
            for entry, (_, dtype) in zip(entries, headers, strict=True)
        ]
        for image, row in zip(self.images, rows, strict=True):
            if len(row) != len(rows[0]):
                failure = f"{self.images[0]} gives {len(rows[0])} features and {image} gives {len(row)}."
                return Extracted(None, seconds, f"{failure} Return as many for every image.")
        return Extracted(np.array(rows, np.float64), seconds)

    def _lacking(self, is_network: bool) -> list[tuple[ImageRef, list[str]]]:
        identities = [identity for identity, each in self.extractors.items() if each.is_network == is_network]
        lacking = (
            (image, [identity for identity in identities if key not in self.entries[identity]])
            for key, image in {each.key: each for each in self.images}.items()
        )
        return [each for each in lacking if each[1]]

    def _tasks(
        self, lacking: list[tuple[ImageRef, list[str]]], threads: int, portable: bool
    ) -> Iterator[tasks.Task]:
        needed = {identity for _, identities in lacking for identity in identities}
        functions = {each: cloudpickle.dumps(self.extractors[each].function()) for each in sorted(needed)}
        size = _IMAGES_PER_THREAD * threads
        for start in range(0, len(lacking), size):
            some = lacking[start : start + size]
            yield tasks.Task(
                functions, [(each.portable() if portable else each, ids) for each, ids in some], threads
            )

    def _record(self, outcomes: list[tasks.Outcome]) -> None:
        for each in outcomes:
            if each.features is None:
                self.failures.setdefault(each.identity, each.failure or "")
            else:
                values = each.features.astype(each.features.dtype.newbyteorder("<"))
                entry = _HEADER.pack(each.seconds, values.dtype.char.encode()) + values.tobytes()
                self.unsaved[each.identity, each.key] = self.entries[each.identity][each.key] = entry
        if time.monotonic() > self.saved_at + _SECONDS_BETWEEN_SAVES:
            self._save()

    def _save(self) -> None:
        store.keep(self.unsaved)
        self.unsaved, self.saved_at = {}, time.monotonic()


def _in_network_process(function: Callable[[Any], Any], work: Iterable[tasks.Task]) -> Iterable[Any]:
    """A `Map` for `tasks.run`, which is all that the process does."""
    return builtins.map(_network_process.run, work)


def _uncached(transformer: Any, X: Any) -> Extracted:
    """For a transformer that calls itself stateless and is no `Extractor`, so has no identity to cache by."""
    start, failure, features = time.perf_counter(), None, None
    try:
        features = transformer.fit_transform(X)
    except Exception as problem:  # the user's code may raise anything
        failure = f"{type(problem).__name__}: {problem}"
    return Extracted(features, np.full(X.shape[0], (time.perf_counter() - start) / X.shape[0]), failure)
