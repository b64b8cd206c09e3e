"""The rows that a table lacks, found and planned a few at a time: memory never holds all configurations."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import TypeVar

from pipequant.evaluators.sklearn.workload import Extraction, Workload
from pipequant.run.resume import StoredRows
from pipequant.space import Configuration
from pipequant.workers.jobs import Job

_CHUNK = 4096
_BATCH = 128
_JOBS_PER_WORKER = 4

T = TypeVar("T")


class Backlog:
    def __init__(
        self,
        workload: Workload,
        stored: StoredRows,
        configurations: Callable[[], Iterable[Configuration]],
        folds: Sequence[int],
    ) -> None:
        self.workload, self.folds = workload, folds
        self._stored, self._configurations = stored, configurations
        self.counts: Counter[Extraction | None] = Counter()
        """The number of rows lacking, by the features that they start from."""
        for configuration, rows in self.pending():
            self.counts[workload.extraction(configuration)] += rows

    def __len__(self) -> int:
        return self.counts.total()

    def pending(self) -> Iterator[tuple[Configuration, int]]:
        """Each configuration that lacks rows, and how many."""
        for chunk in chunks(self._configurations(), _CHUNK):
            lacking = self._stored.lacking(chunk, self.folds).sum(axis=1).tolist()
            yield from compress(zip(chunk, lacking, strict=True), lacking)

    def batches(self, extractions: Collection[Extraction | None]) -> Iterator[list[Configuration]]:
        engine = self.workload.engine
        size = min(_BATCH, math.ceil(len(self) / (_JOBS_PER_WORKER * engine.executor.size)))
        pending = (each for each, _ in self.pending() if self.workload.extraction(each) in extractions)
        return engine.planner.batches(pending, size=size)

    def jobs(self, extractions: Collection[Extraction | None]) -> Iterator[Job]:
        """A batch's folds follow one another, so that an interrupted table holds whole configurations."""
        for batch in self.batches(extractions):
            for fold, lacking in zip(self.folds, self._stored.lacking(batch, self.folds).T, strict=True):
                if lacking.any():
                    yield self.workload.job(list(compress(batch, lacking)), fold)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
