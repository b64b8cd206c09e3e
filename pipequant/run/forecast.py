"""`--dry-run`: how long a backlog would take, judged by running a sample of it."""

from __future__ import annotations

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from pipequant.evaluators.sklearn.workload import EXTRACTIONS_HELD, evaluate
from pipequant.features.base import Extractor
from pipequant.features.feature_cache import Extracted
from pipequant.run.backlog import Backlog
from pipequant.space import Configuration
from pipequant.workers.jobs import Job
from pipequant.workers.parcels import Parcel
from pipequant.workers.worker import Worker, WorkerLost

SAMPLE_SECONDS = 10.0
_SAMPLE_IMAGES = 16
_PIECES_PER_PATH = 3


@dataclass(frozen=True)
class Forecast:
    """What `grid(..., dry_run=True)` returns."""

    configurations: int
    rows: int
    """Of the finished grid, over all folds and datasets."""
    remaining: int
    """The rows still to compute."""
    seconds: float
    workers: int
    at_least: bool = False
    """Whether part of the sample was too slow to finish, so that `seconds` is a lower bound."""

    def __str__(self) -> str:
        counts = f"{self.configurations:,} configurations, {self.rows:,} rows, {self.remaining:,} to compute."
        if not self.remaining:
            return counts
        return (
            f"{counts} Estimated time with {self.workers} worker{'s' * (self.workers > 1)}: "
            f"{'more than' if self.at_least else 'about'} {duration(self.seconds)}."
        )


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def worker_seconds(backlog: Backlog) -> tuple[float, bool]:
    """The backlog's time on one worker, and whether that is only a lower bound."""
    workload = backlog.workload
    extraction_seconds: list[float] = []

    def stand_ins(extractors: Sequence[Extractor], X: Any) -> list[Extracted]:
        rng = np.random.default_rng(0)
        sampled = workload.engine.extract(extractors, X[rng.permutation(len(X))[:_SAMPLE_IMAGES]])
        extraction_seconds.extend(float(np.median(each.seconds)) * len(X) for each in sampled)
        return [_enlarged(each, len(X), rng) for each in sampled]

    extractions = list(backlog.counts)
    sampled = random.Random(0).sample(extractions, min(len(extractions), EXTRACTIONS_HELD))
    workload.prepare(sampled, stand_ins)
    rows, pieces = _sample(backlog, sampled)
    spent, done, cut_short = _timed(backlog, pieces)
    usual = sum(spent.values()) / max(done.total(), 1)
    fitting = sum(
        n * (spent[path] / max(done[path], 1) if path in spent else usual) for path, n in rows.items()
    )
    return fitting + sum(extraction_seconds) * len(extractions) / len(sampled), cut_short


def _enlarged(sample: Extracted, rows: int, rng: np.random.Generator) -> Extracted:
    """Made-up features for every image, with the mean and covariance of the sample's."""
    if sample.failure:
        return sample
    mean, count = sample.features.mean(axis=0), len(sample.features)
    features = mean + rng.standard_normal((rows, count)) @ (sample.features - mean) / np.sqrt(count)
    return Extracted(features, np.zeros(rows))


def _path(backlog: Backlog, configuration: Configuration) -> tuple[Any, ...]:
    return tuple(configuration[step] for step in backlog.workload.engine.pipeline.space.step_names)


def _sample(backlog: Backlog, extractions: list[Any]) -> tuple[Counter[Any], list[list[Configuration]]]:
    """The rows lacking on each path, and random pieces of real batches: one of each path, then another."""
    rng, rows, seen = random.Random(0), Counter[Any](), Counter[Any]()
    for configuration, lacking in backlog.pending():
        rows[_path(backlog, configuration)] += lacking
    kept: dict[Any, list[list[Configuration]]] = defaultdict(list)
    for batch in backlog.batches(extractions):
        pieces = defaultdict(list)
        for configuration in batch:
            pieces[_path(backlog, configuration)].append(configuration)
        for path, piece in pieces.items():
            seen[path] += 1
            place = rng.randrange(seen[path])
            kept[path].insert(place, piece)
            del kept[path][_PIECES_PER_PATH:]
    largest_first = sorted(kept, key=rows.__getitem__, reverse=True)
    return rows, list(filter(None, chain(*zip_longest(*(kept[path] for path in largest_first)))))


def _timed(
    backlog: Backlog, pieces: list[list[Configuration]]
) -> tuple[dict[Any, float], Counter[Any], bool]:
    """By path, the seconds spent and the rows done; and whether some path finished no row."""
    workload, deadline = backlog.workload, time.monotonic() + SAMPLE_SECONDS

    def jobs() -> Iterator[Job]:
        for piece in pieces:
            if parcels := workload.job(piece, 0).parcels:  # none if the extraction failed
                yield Job(_time, parcels, (piece, 0))

    spent: dict[Any, float] = defaultdict(float)
    done = Counter[Any]()
    with closing(workload.engine.executor.run(jobs())) as results:
        for configuration, seconds, rows in results:
            spent[_path(backlog, configuration)] += seconds
            done[_path(backlog, configuration)] += rows
            if time.monotonic() > deadline:
                break
    return spent, done, any(not done[path] for path in spent)


def _time(
    worker: Worker, parcels: Sequence[Parcel], piece: list[Configuration], fold: int
) -> Iterator[tuple[int, Any]]:
    """A job that works on a piece for a limited time, and yields the seconds and the number of rows."""
    list(worker.call(_nothing, parcels))  # off the clock: the worker's start and the data's transfer
    start, rows = time.perf_counter(), 0
    with suppress(WorkerLost):
        for _ in worker.call(evaluate, parcels, dict(enumerate(piece)), fold, timeout=SAMPLE_SECONDS):
            rows += 1
            if time.perf_counter() - start > SAMPLE_SECONDS:
                worker.stop()
                break
    yield 0, (piece[0], time.perf_counter() - start, rows)


def _nothing(*_: object) -> tuple[()]:
    return ()
