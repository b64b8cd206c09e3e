"""`Extractor`, which computes each input's features once, in parallel, and keeps them on disk by content.

Our own extractors, and code that the user has given a version, share one cache. Other code may read anything,
so its features belong to one table, and a sample is computed again before that table reuses them.
"""

import os
import random
import struct
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import PIL
from joblib import cpu_count

from pipequant import cache
from pipequant.data.images import ImageRef
from pipequant.errors import PipequantError
from pipequant.features import tasks
from pipequant.features.base import OnImages
from pipequant.features.tasks import NETWORKS_HELD, Entry, Input, Outcome, Task
from pipequant.notes import note, progress
from pipequant.workers.jobs import Workers
from pipequant.workers.local import LocalWorkers

Entries = dict[str, dict[str, Entry]]
"""By an extractor's output, and then by the input's key."""

_PER_THREAD, _NETWORK_PER_THREAD = 8, 32  # inputs in a task
_MOST_THREADS = 16  # each holds about 100 MB of a network's activations
_CHECKED, _SECONDS_BETWEEN_SAVES = 8, 1
_HEADER = struct.Struct("<dIc")  # of a stored entry: seconds, checksum, and the features' type

_in_memory: ContextVar[Entries] = ContextVar("in_memory")


@contextmanager
def remembered(entries: Entries) -> Iterator[None]:
    """Meanwhile, extractors take these entries on trust, ahead of the cache, and add what else they get."""
    token = _in_memory.set(entries)
    try:
        yield
    finally:
        _in_memory.reset(token)


class Extractor(OnImages):
    """Turns each image into one row of features, whatever the other images are.

    Fitting learns nothing but the scale of images deeper than 8 bits. A subclass defines `function` and `identity`.
    One whose parameters don't settle its weights has `is_pinned = False`, and a table's stored rows are then checked.
    """

    is_network = is_thread_safe = False

    def outputs(self) -> Sequence[str]:
        """The outputs of a network that make up the features, side by side. All of its outputs are cached."""
        return [""]

    def transform(self, X: Any) -> np.ndarray:
        self.check()
        [result] = extract_each([Request(self, self.inputs(X))])
        if result.failure:
            raise PipequantError(f"{self!r} failed. {result.failure}")
        return result.features


class Request(NamedTuple):
    """A `version` is the user's word that their code stays the same for as long as it does."""

    source: Extractor
    inputs: Sequence[Input]
    version: str | None = None


class Extracted(NamedTuple):
    """The keys of a request's inputs, in order, and their entries."""

    keys: list[str]
    entries: Entries
    failure: str | None = None

    @property
    def features(self) -> np.ndarray:
        parts = [np.array([rows[key].features for key in self.keys]) for rows in self.entries.values()]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    @property
    def seconds(self) -> np.ndarray:
        """What each row took when it was first computed."""
        first = next(iter(self.entries.values()))
        return np.array([first[key].seconds for key in self.keys])


def extract_each(
    requests: Sequence[Request], workers: Workers | None = None, own_cache: Path | None = None
) -> list[Extracted]:
    """Extractors of one identity share their work, and each image is decoded once for all of them.

    Without `workers`, all runs on threads of this process. `own_cache` is the table's file for features of
    unversioned code, which without it are not stored.
    """
    needs = [_Need(request, own_cache) for request in requests]
    if pending := [need for need in needs if need.pending]:
        _compute(pending, workers)
    if stale := [need for need in needs if need.is_stale]:
        note(
            f"The table's stored features of {stale[0].source!r} differ from what the code gives now, and are "
            "computed again. If you changed what it reads, pass --force, as the stored rows hold the old results. "
            "If it is random by design, vouch for it with version=."
        )
        _compute([need for need in stale if need.pending], workers)
    return [need.result() for need in needs]


class _Need:
    """What there is for one request, and the keys that are `pending`: those that lack, and a sample to check."""

    def __init__(self, request: Request, own_cache: Path | None) -> None:
        self.source, inputs, version = request
        self.identity = f"features 4, {self.source.identity()}, Pillow {PIL.__version__}"
        self._section = f"{self.identity}, {version}"
        self._keys = list(map(tasks.key_of, inputs))
        self.inputs = dict(zip(self._keys, inputs, strict=True))
        is_own = not version and (self.source.needs_checking or any(map(tasks.has_unversioned_steps, inputs)))
        self.file = own_cache if is_own else cache.cache_file()
        self.is_stale = False
        self._failure: str | None = None
        self._entries: Entries = {}
        self.pending: set[str] = set()
        for output in self.source.outputs():
            trusted = _in_memory.get({}).get(f"{self.identity}, {output}", {})
            absent = [key for key in self.inputs if key not in trusted]
            stored = cache.fetch(f"{self._section}, {output}", absent, self.file) if self.file else {}
            self._entries[output] = {key: trusted[key] for key in self.inputs if key in trusted}
            self._entries[output] |= {key: _from_bytes(value) for key, value in stored.items()}
            sample = random.Random().sample(list(stored), min(_CHECKED, len(stored))) if is_own else ()
            self.pending.update(self.inputs.keys() - self._entries[output].keys(), sample)

    def take(self, key: str, result: Mapping[str, Entry] | str) -> dict[tuple[str, str], bytes]:
        """Returns what is to be stored. An entry that was there stays, unless it differs: then all are pending."""
        self.pending.remove(key)
        if isinstance(result, str):
            self._failure = self._failure or result
            return {}
        known = {output: rows[key] for output, rows in self._entries.items() if key in rows}
        if not self.is_stale and any(self._differ(known[output], result[output]) for output in known):
            self.is_stale, self.pending = True, set(self.inputs)
        kept = {} if self.is_stale else known
        for output, rows in self._entries.items():
            rows[key] = kept.get(output, result[output])
        return {
            (f"{self._section}, {name}", key): _to_bytes(result[name]) for name in result.keys() - kept.keys()
        }

    def _differ(self, stored: Entry, fresh: Entry) -> bool:
        """Steps are judged by their pixels, as a network's rounding depends on the batch, most of all in bfloat16."""
        if stored.checksum != fresh.checksum or stored.features.shape != fresh.features.shape:
            return True
        largest = np.abs(fresh.features[np.isfinite(fresh.features)]).max(initial=0)
        rounding = 1e-5 * largest if fresh.features.dtype == np.float32 else 0
        agree = np.allclose(stored.features, fresh.features, rtol=1e-9, atol=rounding, equal_nan=True)
        return self.source.needs_checking and not agree

    def result(self) -> Extracted:
        if self._failure:
            return Extracted(self._keys, {}, self._failure)
        widths = {len(entry.features): key for key, entry in next(iter(self._entries.values())).items()}
        if len(widths) > 1:
            counts = " and ".join(f"{self.inputs[widths[n]]} gives {n}" for n in (min(widths), max(widths)))
            return Extracted(
                self._keys, {}, f"ValueError: {counts} features. Return as many for every image."
            )
        # A worker's extractors know nothing of the run's version, so these names leave it out.
        entries = {f"{self.identity}, {output}": rows for output, rows in self._entries.items()}
        for name, rows in entries.items():
            _in_memory.get({}).setdefault(name, {}).update(rows)
        return Extracted(self._keys, entries)


def _to_bytes(entry: Entry) -> bytes:
    header = _HEADER.pack(entry.seconds, entry.checksum, entry.features.dtype.char.encode())
    return header + entry.features.tobytes()


def _from_bytes(stored: bytes) -> Entry:
    seconds, checksum, dtype = _HEADER.unpack_from(stored)
    return Entry(np.frombuffer(stored, f"<{dtype.decode()}", offset=_HEADER.size), seconds, checksum)


def _compute(needs: list[_Need], workers: Workers | None) -> None:
    """Gives each need the results for its pending keys, and stores them as they come."""
    unsaved: dict[Path | None, dict[tuple[str, str], bytes]] = defaultdict(dict)
    total, saved_at = len({(need.identity, key) for need in needs for key in need.pending}), time.monotonic()

    def save() -> None:
        for file in filter(None, list(unsaved)):
            cache.keep(unsaved.pop(file), file)

    with progress(total, "Extracting features", "vector") as bar:
        try:
            for identity, key, result in _outcomes(needs, workers):
                for need in needs:
                    if need.identity == identity and key in need.pending:
                        unsaved[need.file] |= need.take(key, result)
                bar.update()
                if time.monotonic() > saved_at + _SECONDS_BETWEEN_SAVES:
                    save()
                    saved_at = time.monotonic()
        finally:
            save()


def _outcomes(needs: list[_Need], workers: Workers | None) -> Iterator[Outcome]:
    """Networks run first, since their weights may lack: a few at a time."""
    plain = [need for need in needs if not need.source.is_network]
    networks = list(dict.fromkeys(need.identity for need in needs if need.source.is_network))
    for start in range(0, len(networks), NETWORKS_HELD):
        some = [need for need in needs if need.identity in networks[start : start + NETWORKS_HELD]]
        yield from chain.from_iterable(_run(some, workers))
    if plain:
        yield from chain.from_iterable(_run(plain, workers))


def _run(needs: list[_Need], workers: Workers | None) -> Iterator[list[Outcome]]:
    """The needs are all of networks, or none is."""
    is_network = needs[0].source.is_network
    if workers is None:
        # A worker of a grid has its share of the cores in OMP_NUM_THREADS.
        threads = min(int(os.environ.get("OMP_NUM_THREADS") or cpu_count()), _MOST_THREADS)
        is_threaded = is_network or all(need.source.is_thread_safe for need in needs)
        yield from map(tasks.run, _tasks(needs, threads if is_threaded else 1))
    elif workers.remote or not is_network:
        yield from workers.map(tasks.run, _tasks(needs, 1, remote=workers.remote))
    else:
        # One process holds the weights, however many jobs there are, and gives its memory back afterwards.
        with LocalWorkers(1, threads=workers.size) as process:
            yield from process.map(
                tasks.run, _tasks(needs, min(workers.size, _MOST_THREADS), workers.timeout)
            )


def _tasks(
    needs: list[_Need], threads: int, timeout: float | None = None, remote: bool = False
) -> Iterator[Task]:
    """Those for `remote` workers carry their images along."""
    functions = {need.identity: cloudpickle.dumps(need.source.function()) for need in needs}
    lacking: dict[str, tuple[Input, dict[str, None]]] = {}
    for need in needs:
        for key in filter(need.pending.__contains__, need.inputs):
            lacking.setdefault(key, (need.inputs[key], {}))[1][need.identity] = None
    # Texts of like length share a batch, and so need little padding.
    inputs = sorted(lacking.values(), key=lambda pair: len(pair[0]) if isinstance(pair[0], str) else 0)
    size = threads * (_NETWORK_PER_THREAD if needs[0].source.is_network else _PER_THREAD)
    for start in range(0, len(inputs), size):
        some = [
            (source.portable() if remote and isinstance(source, ImageRef) else source, list(names))
            for source, names in inputs[start : start + size]
        ]
        used = {name: functions[name] for _, names in some for name in names}
        yield Task(used, some, threads, timeout)
