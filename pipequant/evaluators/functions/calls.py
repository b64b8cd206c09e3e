"""One call of a step: what it gets, and where its output is kept."""

from __future__ import annotations

import copy
import hashlib
import math
import pickle
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pipequant.cache import cache_file
from pipequant.evaluators.functions.pipeline import Function, FunctionPipeline
from pipequant.evaluators.functions.written import stamp, written_files
from pipequant.run.evaluator import Clash
from pipequant.space import Configuration, Value
from pipequant.table.step_store import Kept, StepStore

BUDGET_BYTES = 10e9
"""Where a store saves only time, it takes no more outputs once it is this large."""


@dataclass(frozen=True)
class Prefix:
    """The output of a pipeline's first steps."""

    key: str
    content: bytes | None
    """Pickled, so that every reader gets a copy of its own. None where there is no data."""
    seconds: tuple[float, ...] = ()
    """One for each step that has run."""
    cost: float = 0.0
    files: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By path, the stamp of each file that those steps wrote, and the algorithm that wrote it."""
    live: list[Any] = field(default_factory=list)
    """In place of `content`, the output itself, for one reader."""

    def arguments(self) -> list[Any]:
        return self.live or ([] if self.content is None else [pickle.loads(self.content)])

    def followed_by(self, key: str, call: Kept, live: list[Any] | None = None) -> Prefix:
        files = self.files | {path: (stamped, call.algorithm) for path, stamped in call.files.items()}
        return Prefix(
            key, call.content, (*self.seconds, call.seconds), self.cost + call.cost, files, live or []
        )

    def check_files(self) -> None:
        for path, (stamped, algorithm) in self.files.items():
            if stamp(path) != stamped:
                raise Clash(
                    f"{path}, which {algorithm} wrote, was changed before all later steps had read it. "
                    "Let each call write a file of its own, or return the content.",
                    algorithm,
                )


@dataclass(frozen=True)
class Setting:
    """An algorithm with its values."""

    algorithm: str
    """As `step.algorithm`."""
    function: Function
    cells: dict[str, Value]
    version: str | None

    def key_after(self, prefix: Prefix, seed: int) -> str:
        return key_of(prefix.key, self.algorithm, self._fingerprint, seed)

    def bound(self, prefix: Prefix, seed: int) -> Callable[..., Any]:
        """The function with copies of its input and values."""
        assert self.function.function
        keywords = copy.deepcopy(self.function.keywords(self.cells)) | dict.fromkeys(
            self.function.seeded, seed
        )
        return partial(self.function.function, *prefix.arguments(), **keywords)

    @cached_property
    def _fingerprint(self) -> str:
        return self.function.fingerprint(self.cells)


@dataclass(frozen=True)
class Plan:
    """What every call of a run shares."""

    pipeline: FunctionPipeline
    versions: dict[str, str]
    """By `step.algorithm`."""
    metric: str
    """The name of a result that has none."""
    seed: int
    workers: int
    is_depth_first: bool
    """Whether all that follows a call ends before its step is called again."""
    store: StepStore | None
    """The table's own, if the workers can reach it."""
    afresh: bool
    force: bool

    def setting(self, step: str, configuration: Configuration) -> Setting:
        function, cells = self.pipeline.chosen(step, configuration)
        algorithm = f"{step}.{configuration[step]}"
        return Setting(algorithm, function, cells, self.versions.get(algorithm))

    def recall(self, setting: Setting, key: str, given: Callable[[], str]) -> Kept | None:
        """The output of an earlier call, if its files are still in place. `given` digests the input."""
        kept = self.store.fetch(key) if self.store else None
        if not (kept and kept.input == given()):
            if setting.version is None or self.force:
                return None
            kept = self.shared_store.fetch(_shared_key(setting, key, given()))
            if kept and self.store:
                with suppress(OSError, sqlite3.Error):
                    self.store.keep(key, kept)
        return kept if kept and all(stamp(path) == stamped for path, stamped in kept.files.items()) else None

    def keep(self, setting: Setting, key: str, call: Kept, budget: float = math.inf) -> None:
        if self.store:
            self.store.keep(key, call, budget)
        if setting.version is not None:
            with suppress(OSError, sqlite3.Error):
                self.shared_store.keep(_shared_key(setting, key, call.input), call, BUDGET_BYTES)

    def files_of(
        self, setting: Setting, key: str, prefix: Prefix, output: Any, since_ns: int
    ) -> dict[str, str]:
        """Those that the call has just written. Where calls overlap, no two may write the same."""
        files = written_files(output, since_ns)
        files = {path: now for path, now in files.items() if now != prefix.files.get(path, (None,))[0]}
        for path in files if self.store and not self.is_depth_first else ():
            if self.store and (other := self.store.claim(path, key, setting.algorithm)):
                raise Clash(
                    f"Two calls of {' and '.join(sorted({other, setting.algorithm}))} wrote {path}, so one could be "
                    "scored on the other's output. Let each call write a file of its own, or return the content. "
                    "Calls may share a file only if they run one at a time in the calling process.",
                    other,
                    setting.algorithm,
                )
        return files

    @cached_property
    def shared_store(self) -> StepStore:
        """Serves all tables, and holds only the outputs of steps that have a version."""
        return StepStore(cache_file().parent)

    def close(self) -> None:
        for store in filter(None, (self.store, self.shared_store)):
            store.close()


def key_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def _shared_key(setting: Setting, key: str, given: str) -> str:
    """Two projects may well use the same names and version. `key` covers the code, which keeps them apart."""
    return key_of(key, given, setting.version)
