"""Extracts each input's features once, in parallel, and keeps them on disk by content.

Our own extractors, and code that the user has given a version, share one cache. Other code may read anything,
so its features belong to one table, and a sample is computed again before that table reuses them.
"""

import builtins
import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cloudpickle
import numpy as np
import PIL
from joblib import cpu_count

from pipequant import cache
from pipequant.data.images import ImageRef
from pipequant.errors import PipequantError
from pipequant.features import tasks
from pipequant.features.entries import Entries, Entry, in_memory
from pipequant.features.tasks import NETWORKS_HELD, Input, key_of
from pipequant.notes import note, progress

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like `map`, and free to yield in any order."""

_PER_THREAD, _NETWORK_PER_THREAD = 8, 32
"""How many inputs a task has for each of its threads."""
_MOST_THREADS = 16  # each holds about 100 MB of a network's activations
_CHECKED = 8
"""How many stored rows are computed again, for each combination of the user's steps."""
_SECONDS_BETWEEN_SAVES = 1


class Source(Protocol):
    """What the cache needs of an `Extractor`, which describes each of these."""

    @property
    def is_network(self) -> bool: ...
    @property
    def is_thread_safe(self) -> bool: ...
    @property
    def needs_checking(self) -> bool: ...
    def inputs(self, X: Any) -> Sequence[Input]: ...
    def check(self) -> None: ...
    def identity(self) -> str: ...
    def outputs(self) -> Sequence[str]: ...
    def prepare(self) -> None: ...
    def function(self) -> tasks.Function: ...


@dataclass(frozen=True)
class Places:
    """Where the work runs. By default, on threads of this process."""

    map: Map = builtins.map
    networks: Callable[[], AbstractContextManager[Map]] = lambda: nullcontext(builtins.map)
    """Opens the one process that runs the networks, on `threads` threads."""
    threads: int | None = None
    remote: bool = False
    """Whether all work goes through `map`, and has to carry its images along."""
    timeout: float | None = None
    """For one image's steps in the networks' process. The networks themselves have no limit there."""
    own_cache: Path | None = None
    """The table's file for features of unversioned code. Without it they are not stored."""


class Request(NamedTuple):
    source: Source
    inputs: Sequence[Input]
    version: str | None = None
    """The user's word that their code is the same for as long as this is."""


@dataclass(frozen=True)
class Extracted:
    keys: list[str]
    """The inputs', in order."""
    entries: Entries = field(default_factory=dict)
    """One section for each of the extractor's outputs."""
    failure: str | None = None

    @property
    def features(self) -> np.ndarray:
        parts = [np.array([each[key].features for key in self.keys]) for each in self.entries.values()]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    @property
    def seconds(self) -> np.ndarray:
        """What each row took when it was first computed."""
        first = next(iter(self.entries.values()))
        return np.array([first[key].seconds for key in self.keys])


def extract(extractors: Sequence[Source], X: Any, places: Places | None = None) -> list[np.ndarray]:
    """Each extractor's features of all of `X`. A failure is an error here."""
    for each in extractors:
        each.check()
    results = extract_each([Request(each, each.inputs(X)) for each in extractors], places)
    for extractor, result in zip(extractors, results, strict=True):
        if result.failure:
            raise PipequantError(f"{extractor!r} failed. {result.failure}")
    return [each.features for each in results]


def extract_each(requests: Sequence[Request], places: Places | None = None) -> list[Extracted]:
    """Extractors of one identity share their work, and each image is decoded once for all of them."""
    needs: dict[str, _Need] = {}
    wanted = []
    places = places or Places()
    for source, inputs, version in requests:
        need = _Need(source, version, places.own_cache)
        need = needs.setdefault(need.identity, need)
        wanted.append((need, source.outputs(), need.add(source.outputs(), inputs)))
    work = _Work(needs, places)
    work.compute({identity: need.lacking() + need.samples() for identity, need in needs.items()})
    work.compute({identity: need.lacking() for identity, need in needs.items() if need.drop_stale()})
    return [need.result(outputs, keys) for need, outputs, keys in wanted]


class _Need:
    """The features that are wanted of one function, and those that there are."""

    def __init__(self, source: Source, version: str | None, own_cache: Path | None) -> None:
        self.source, self._version, self._own_cache = source, version, own_cache
        self._name = f"features 4, {source.identity()}, Pillow {PIL.__version__}"
        self.identity = f"{self._name}, {version}"
        self.inputs: dict[str, Input] = {}
        self.entries: dict[str, dict[str, Entry]] = {}
        """By output and key."""
        self.failures: dict[str, str] = {}
        """By key, since a step that fails on its images must not spoil the others' features."""
        self._unchecked: dict[tuple[str, ...], set[str]] = defaultdict(set)
        """The keys of the table's own entries, by the user's steps that made their pixels."""
        self._is_stale = False

    def section(self, output: str) -> str:
        return f"{self.identity}, {output}"

    def _is_unversioned(self, key: str) -> bool:
        is_users = self.source.needs_checking or bool(tasks.users_edits(self.inputs[key]))
        return is_users and self._version is None

    def file_for(self, key: str) -> Path | None:
        return self._own_cache if self._is_unversioned(key) else cache.cache_file()

    def _in_memory(self, output: str) -> str:
        """A worker's extractors know nothing of the run's version."""
        return f"{self._name}, {output}"

    def add(self, outputs: Sequence[str], inputs: Sequence[Input]) -> list[str]:
        keys = list(map(key_of, inputs))
        self.inputs.update(zip(keys, inputs, strict=True))
        for output in outputs:
            self.entries.setdefault(output, {})
        for output, entries in self.entries.items():
            trusted = (in_memory.get() or {}).get(self._in_memory(output), {})
            entries.update((key, trusted[key]) for key in self.inputs.keys() & trusted.keys())
            absent = self.inputs.keys() - entries.keys()
            unversioned = set(filter(self._is_unversioned, absent))
            stored = cache.fetch(self.section(output), list(absent - unversioned))
            if self._own_cache:
                stored |= cache.fetch(self.section(output), list(unversioned), self._own_cache)
            entries.update((key, Entry.from_bytes(value)) for key, value in stored.items())
            for key in unversioned & stored.keys():
                self._unchecked[tuple(tasks.users_edits(self.inputs[key]))].add(key)
        return keys

    def lacking(self) -> list[str]:
        absent = (key for key in self.inputs if any(key not in each for each in self.entries.values()))
        return [key for key in absent if key not in self.failures]

    def samples(self) -> list[str]:
        draw = random.Random().sample
        return [
            key for keys in self._unchecked.values() for key in draw(list(keys), min(_CHECKED, len(keys)))
        ]

    def record(self, key: str, output: str, entry: Entry) -> bool:
        """Whether the entry is new. One that was cached already is compared, and stays as it was.

        Steps are judged by their pixels, as a network's rounding depends on the batch, most of all in bfloat16.
        """
        known = self.entries.get(output, {})
        if key in known:
            self._is_stale |= known[key].checksum != entry.checksum
            self._is_stale |= self.source.needs_checking and not known[key].agrees_with(entry.features)
            return False
        known[key] = entry
        return True

    def drop_stale(self) -> bool:
        if not self._is_stale:
            return False
        note(
            f"The table's stored features of {self.source!r} differ from what the code gives now, and are computed "
            "again. If you changed what it reads, pass --force, as the stored rows hold the old results. If it is "
            "random by design, vouch for it with version=."
        )
        for key in set().union(*self._unchecked.values()):
            for entries in self.entries.values():
                entries.pop(key, None)
        return True

    def result(self, outputs: Sequence[str], keys: list[str]) -> Extracted:
        if failure := next(filter(None, map(self.failures.get, keys)), None):
            return Extracted(keys, failure=failure)
        rows = self.entries[outputs[0]]
        for key in keys:
            if (own := len(rows[key].features)) != (first := len(rows[keys[0]].features)):
                failure = f"{self.inputs[keys[0]]} gives {first} features and {self.inputs[key]} gives {own}."
                return Extracted(keys, failure=f"ValueError: {failure} Return as many for every image.")
        entries = {self._in_memory(each): {key: self.entries[each][key] for key in keys} for each in outputs}
        if (memory := in_memory.get()) is not None:
            for section, found in entries.items():
                memory.setdefault(section, {}).update(found)
        return Extracted(keys, entries)


class _Work:
    def __init__(self, needs: dict[str, _Need], places: Places) -> None:
        self._needs, self._places = needs, places
        self._unsaved: dict[Path, dict[tuple[str, str], bytes]] = defaultdict(dict)
        self._saved_at = time.monotonic()

    def compute(self, keys: dict[str, list[str]]) -> None:
        """The features of these inputs, by identity."""
        light, heavy = (
            {
                name: each
                for name, each in keys.items()
                if each and self._needs[name].source.is_network == is_network
            }
            for is_network in (False, True)
        )
        if not light and not heavy:
            return
        places = self._places
        if not places.remote:
            for identity in heavy:
                self._needs[identity].source.prepare()
        # A worker of a grid has its share of the cores in OMP_NUM_THREADS.
        threads = min(places.threads or int(os.environ.get("OMP_NUM_THREADS") or cpu_count()), _MOST_THREADS)
        is_threaded = places.map is builtins.map and all(
            self._needs[each].source.is_thread_safe for each in light
        )
        with progress(sum(len(set(each)) for each in keys.values()), "Extracting features", "vector") as bar:
            try:
                self._run(places.map, self._tasks(light, threads if is_threaded else 1, _PER_THREAD), bar)
                for start in range(0, len(heavy), NETWORKS_HELD):
                    some = dict(list(heavy.items())[start : start + NETWORKS_HELD])
                    if places.remote:
                        self._run(places.map, self._tasks(some, 1, _NETWORK_PER_THREAD), bar)
                        continue
                    with places.networks() as map:
                        self._run(map, self._tasks(some, threads, _NETWORK_PER_THREAD, places.timeout), bar)
            finally:
                self._save()

    def _tasks(
        self, keys: dict[str, list[str]], threads: int, per_thread: int, timeout: float | None = None
    ) -> Iterator[tasks.Task]:
        functions = {each: cloudpickle.dumps(self._needs[each].source.function()) for each in keys}
        lacking: dict[str, tuple[Input, list[str]]] = {}
        for identity, own in keys.items():
            for key in dict.fromkeys(own):
                lacking.setdefault(key, (self._needs[identity].inputs[key], []))[1].append(identity)
        # Texts of like length share a batch, and so need little padding.
        inputs = sorted(lacking.values(), key=lambda each: len(each[0]) if isinstance(each[0], str) else 0)
        for start in range(0, len(inputs), threads * per_thread):
            some = [
                (each.portable() if self._places.remote and isinstance(each, ImageRef) else each, identities)
                for each, identities in inputs[start : start + threads * per_thread]
            ]
            used = {name: functions[name] for _, names in some for name in names}
            yield tasks.Task(used, some, threads, timeout)

    def _run(self, map: Map, work: Iterable[tasks.Task], bar: Any) -> None:
        for outcomes in map(tasks.run, work):
            for outcome in outcomes:
                need, key = self._needs[outcome.identity], outcome.key
                if outcome.failure:
                    need.failures[key] = outcome.failure
                for output, features in outcome.outputs.items():
                    entry = Entry(features, outcome.seconds, outcome.checksum)
                    if need.record(key, output, entry) and (file := need.file_for(key)):
                        self._unsaved[file][need.section(output), key] = entry.to_bytes()
            bar.update(len(outcomes))
            if time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
                self._save()

    def _save(self) -> None:
        while self._unsaved:
            file, entries = self._unsaved.popitem()
            cache.keep(entries, file)
        self._saved_at = time.monotonic()
