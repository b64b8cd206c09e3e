"""One call of a step or of the objective: what it gets, and where its output is kept."""

from __future__ import annotations

import copy
import math
import pickle
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pipequant.evaluators.functions.pipeline import DATA, FunctionPipeline
from pipequant.evaluators.functions.written import stamp, written_files
from pipequant.hashing import code_digest, key_of
from pipequant.run.evaluator import Clash
from pipequant.space import Configuration
from pipequant.table.step_store import Kept, StepStore
from pipequant.table.writing import disk_errors

_BUDGET_BYTES = 10e9
"""Where a store saves only time, it takes no more outputs once it is this large."""
Attempt = Callable[..., tuple[Kept, Any]]


@dataclass(frozen=True)
class Prefix:
    """The output of a pipeline's first steps."""

    key: str
    content: bytes | None
    """Pickled, so that every reader gets a copy of its own. None where there is no data."""
    example: bytes = b""
    seconds: tuple[float, ...] = ()
    """One for each step that has run."""
    cost: float = 0.0
    files: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By path, the stamp of each file that those steps wrote, and the algorithm that wrote it."""
    said: dict[str, str] = field(default_factory=dict)
    """By step, its output for the example, as text."""
    live: list[Any] = field(default_factory=list)
    """In place of `content`, the output itself, for one reader."""

    def arguments(self) -> list[Any]:
        return self.live or ([] if self.content is None else [pickle.loads(self.content)])

    def check_files(self) -> None:
        for path, (stamped, algorithm) in self.files.items():
            if stamp(path) != stamped:
                raise Clash(
                    f"{path}, which {algorithm} wrote, was changed before all later steps had read it. "
                    "Let each call write a file of its own, or return the content.",
                    algorithm,
                )


@dataclass(frozen=True)
class Plan:
    """What every call of a run shares."""

    pipeline: FunctionPipeline
    versions: dict[str, str]
    """By `step.algorithm`."""
    metric: str
    """The name of a result that has none."""
    seeds: range
    workers: int
    is_depth_first: bool
    """Whether all that follows a call ends before its step is called again."""
    store: StepStore | None
    """The table's own, if the workers can reach it."""
    shared_store: StepStore
    """Serves all tables, and holds only the outputs of steps that have a version."""
    per_example: bool
    afresh: bool
    force: bool
    retried: Callable[[Call, Attempt], tuple[Kept, Any]] | None
    """Only where a call gets one example: makes the attempt in its turn, and again if it fails."""


class Call:
    """The one that follows a prefix. A `turn` counts through the seeds, and then through the examples."""

    def __init__(self, plan: Plan, prefix: Prefix, configuration: Configuration, turn: int) -> None:
        self.plan, self.prefix, depth = plan, prefix, len(prefix.seconds)
        self.example, self.seed = turn // len(plan.seeds), plan.seeds[turn % len(plan.seeds)]
        self.step, self.algorithm, self.function, self.cells = plan.pipeline.chosen(depth, configuration)
        self.calls_left = len(plan.pipeline.steps) - depth - (plan.pipeline.objective is None)
        """After this one. The objective has none."""
        # On the whole data, a flat space's rows are all that there is to keep.
        self.version = (
            plan.versions.get(self.algorithm) if plan.pipeline.objective or plan.per_example else None
        )
        # The objective's rows are in the table, and need no store unless they may be dropped and were paid for.
        is_wanted = self.version is not None or plan.per_example or (self.calls_left > 0 and not plan.afresh)
        self.is_keepable = is_wanted and not prefix.live

    @cached_property
    def key(self) -> str:
        """An object such as a client may change as it is used, and so counts by its cell."""
        values = self.function.values(self.cells)
        values |= {name: self.cells[name] for name in values if not isinstance(values[name], DATA)}
        metric = None if self.calls_left else self.plan.metric
        return key_of(self.prefix.key, self.algorithm, self.function.fingerprint(values), self.seed, metric)

    @cached_property
    def given(self) -> str:
        """A digest of the input. That of the data is in the key."""
        if self.plan.per_example:  # the input is a kept output, byte for byte
            return key_of(self.prefix.content)
        return code_digest(self.prefix.arguments(), with_state=True) if any(self.prefix.seconds) else ""

    def bound(self) -> Callable[[], Any]:
        """The function with copies of its input and values. Calls that overlap share objects such as a client."""
        assert self.function.function
        keywords = {
            name: value if self.plan.per_example and not isinstance(value, DATA) else copy.deepcopy(value)
            for name, value in (self.function.fixed | self.function.values(self.cells)).items()
        }
        keywords |= dict.fromkeys(self.function.seeded, self.seed)
        if self.function.takes_example:
            keywords["example"] = pickle.loads(self.prefix.example)
        return partial(self.function.function, *self.prefix.arguments(), **keywords)

    def recall(self) -> Kept | None:
        """The output of an earlier call, if its files are still in place."""
        store = self.plan.store
        kept = store.fetch(self.key) if store else None
        if not (kept and kept.input == self.given):
            if self.version is None or self.plan.force:
                return None
            kept = self.plan.shared_store.fetch(self._shared_key)
            if kept and store:
                with suppress(OSError, sqlite3.Error):
                    store.keep(self.key, kept)
        return kept if kept and all(stamp(path) == stamped for path, stamped in kept.files.items()) else None

    def keep(self, kept: Kept) -> None:
        """An example's call must be on disk. For any other, a full disk costs time and never the run."""
        kept, optional = kept._replace(input=self.given), suppress(OSError, OverflowError, sqlite3.Error)
        if store := self.plan.store:
            with disk_errors(store.file) if self.plan.per_example else optional:
                store.keep(self.key, kept, math.inf if self.plan.per_example else _BUDGET_BYTES)
        if self.version is not None:
            with optional:
                self.plan.shared_store.keep(self._shared_key, kept, _BUDGET_BYTES)

    def files_in(self, output: Any, since_ns: int) -> dict[str, str]:
        """Those that the call has just written. Where calls overlap, no two may write the same."""
        files = written_files(output, since_ns)
        files = {path: now for path, now in files.items() if now != self.prefix.files.get(path, (None,))[0]}
        for path in () if self.plan.is_depth_first else files:
            if self.plan.store and (other := self.plan.store.claim(path, self.key, self.algorithm)):
                raise Clash(
                    f"Two calls of {' and '.join(sorted({other, self.algorithm}))} wrote {path}, so one could be "
                    "scored on the other's output. Let each call write a file of its own, or return the content. "
                    "Calls may share a file only if they run one at a time in the calling process.",
                    other,
                    self.algorithm,
                )
        return files

    @property
    def _shared_key(self) -> str:
        """Two projects may well use the same names and version. `key` covers the code, which keeps them apart."""
        return key_of(self.key, self.given, self.version)
