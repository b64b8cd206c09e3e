"""One dataset's share of a run: turns configurations into jobs, and jobs into table rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sklearn

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.syntax import links
from pipequant.evaluators.sklearn.planner import Fold, Planner
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.features.base import Extractor
from pipequant.features.feature_cache import Extracted, extract_timed
from pipequant.run.journal import Row
from pipequant.space import Configuration
from pipequant.workers.jobs import Executor, Job
from pipequant.workers.parcels import Parcel, pack
from pipequant.workers.worker import Worker, WorkerLost

_SETTINGS_HELD = 4096
EXTRACTIONS_HELD = 8
"""How many feature matrices are computed in one pass over the images, and kept in memory."""

Extraction = tuple[str, str]
"""A step, and the identity of the extractor that it starts the pipeline with."""


class Engine:
    """What all datasets of a run share."""

    def __init__(
        self, pipeline: Pipeline, scores: Scores, seed: int, executor: Executor, timeout: float | None
    ):
        self.pipeline, self.executor, self.timeout = pipeline, executor, timeout
        self.planner = Planner(pipeline, scores, seed)
        self.parcel = pack((self.planner, sklearn.get_config()), remote=executor.remote)

    def extract(self, extractors: Sequence[Extractor], X: Any) -> list[Extracted]:
        """An extractor that hangs or kills its worker gets a failure, and the others their features."""
        executor = self.executor
        try:
            return extract_timed(extractors, X, self._map, jobs=executor.size, remote=executor.remote)
        except WorkerLost as loss:
            if len(extractors) == 1:
                return [Extracted(None, np.zeros(len(X)), str(loss))]
        return [self.extract([each], X)[0] for each in extractors]

    def _map(self, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
        return self.executor.run(Job(_supervise_task, (), (function, each, self.timeout)) for each in tasks)


@dataclass(frozen=True)
class _Material:
    """What a worker needs of a dataset."""

    dataset: str
    extraction: Extraction | None
    X: Any
    y: Any
    splits: Splits
    extraction_seconds: np.ndarray | None = None

    def fold(self, number: int) -> Fold:
        def part(rows: np.ndarray) -> tuple[Any, Any]:
            return getattr(self.X, "iloc", self.X)[rows], getattr(self.y, "iloc", self.y)[rows]

        train, validation = self.splits.folds[number]
        return Fold(
            train=part(train),
            validation=part(validation),
            test=part(self.splits.test) if len(self.splits.test) else None,
            key=(self.dataset, self.extraction, number),
            extracted=self.extraction_seconds is not None,
        )


class Workload:
    def __init__(self, engine: Engine, dataset: Dataset, splits: Splits) -> None:
        self.engine, self.dataset, self.splits = engine, dataset, splits
        self._materials: dict[Extraction | None, Parcel | str] = {}
        self._extractors: dict[Extraction, Extractor] = {}
        self._leading = lru_cache(_SETTINGS_HELD)(self._first_estimator)

    def extraction(self, configuration: Configuration) -> Extraction | None:
        """Names the features that the configuration starts from; None for the data as it is."""
        for step in self.engine.pipeline.space.step_names:
            own = tuple(each for each in configuration.items() if each[0].partition("__")[0] == step)
            if found := self._leading(step, own):
                return found[0]
        return None

    def prepare(
        self,
        extractions: Sequence[Extraction | None],
        extract: Callable[[Sequence[Extractor], Any], list[Extracted]] | None = None,
    ) -> None:
        """Get these ready for `job`. Older ones make room."""
        others = [each for each in self._materials if each not in extractions]
        for old in others[: max(0, len(others) + len(extractions) - EXTRACTIONS_HELD)]:
            del self._materials[old]
        if None in extractions and None not in self._materials:
            X = self.dataset.X
            if self.engine.executor.remote and self.dataset.kind == "images":
                X = np.fromiter((each.portable() for each in X), object)
            self._materials[None] = self._packed(None, X, None)
        if new := [each for each in extractions if each is not None and each not in self._materials]:
            extractors = [self._extractors[each] for each in new]
            for setting, each in zip(
                new, (extract or self.engine.extract)(extractors, self.dataset.X), strict=True
            ):
                self._materials[setting] = each.failure or self._packed(setting, each.features, each.seconds)

    def job(self, batch: list[Configuration], fold: int) -> Job:
        """A job that yields one row for each configuration of a planner's batch."""
        extraction, labels = self.extraction(batch[0]), {"dataset": self.dataset.name, "fold": fold}
        material = self._materials[extraction]
        if isinstance(material, str):
            return Job(_fail, (), (batch, labels, material))
        parcels = (self.engine.parcel, material)
        return Job(_supervise, parcels, (batch, labels, self.engine.timeout), (extraction, fold))

    def release(self) -> None:
        self._materials.clear()

    def _first_estimator(self, step: str, setting: tuple[tuple[str, Any], ...]) -> list[Extraction | None]:
        """Empty if the step passes its input through."""
        first = links(self.engine.pipeline.build_step(step, dict(setting), self.engine.planner.seed))[:1]
        if not first or not isinstance(first[0], Extractor):
            return [None] * len(first)
        first[0].check()
        extraction = step, first[0].identity()
        self._extractors[extraction] = first[0]
        return [extraction]

    def _packed(self, setting: Extraction | None, X: Any, seconds: np.ndarray | None) -> Parcel:
        material = _Material(self.dataset.name, setting, X, self.dataset.given_y, self.splits, seconds)
        return pack(material, remote=self.engine.executor.remote)


def _supervise(
    worker: Worker, parcels: Sequence[Parcel], batch: list[Configuration], labels: Row, timeout: float | None
) -> Iterator[tuple[int, Row]]:
    """Run a batch. If the worker is lost, run what is left one by one, so that only the guilty fail."""
    left = dict(enumerate(batch))
    try:
        for number, row in worker.call(evaluate, parcels, left, labels["fold"], timeout=timeout):
            del left[number]
            yield number, row | labels
    except WorkerLost:
        for number, configuration in left.items():
            try:
                [(_, row)] = worker.call(
                    evaluate, parcels, {number: configuration}, labels["fold"], timeout=timeout
                )
            except WorkerLost as loss:
                row = {**configuration, "failure": str(loss)}
            yield number, row | labels


def _fail(
    worker: Worker, parcels: Sequence[Parcel], batch: list[Configuration], labels: Row, failure: str
) -> Iterator[tuple[int, Row]]:
    return enumerate({**each, **labels, "failure": failure} for each in batch)


def evaluate(
    planning: tuple[Planner, dict[str, Any]], material: _Material, batch: dict[int, Configuration], fold: int
) -> Iterator[tuple[int, Row]]:
    """In the worker process."""
    planner, config = planning
    sklearn.set_config(**config)
    columns = planner.pipeline.space.columns
    numbers = {tuple(map(each.get, columns)): number for number, each in batch.items()}
    extraction = {}
    if material.extraction_seconds is not None and material.extraction:
        used = np.concatenate([*material.splits.folds[fold], material.splits.test])
        seconds = float(material.extraction_seconds[used].sum())
        extraction = {"seconds": seconds, f"seconds_{material.extraction[0]}": seconds}
    for row in planner.evaluate(list(batch.values()), material.fold(fold)):
        row |= {column: row[column] + seconds for column, seconds in extraction.items()}
        if row["failure"]:
            row["failure"] = row["failure"].encode(errors="backslashreplace").decode()
        yield numbers[tuple(map(row.get, columns))], row


def _supervise_task(
    worker: Worker,
    parcels: Sequence[Parcel],
    function: Callable[[Any], Any],
    task: Any,
    timeout: float | None,
) -> Iterator[tuple[int, Any]]:
    try:
        results = list(worker.call(map, parcels, function, [task], timeout=timeout))
    except WorkerLost:  # something else may have killed it
        results = list(worker.call(map, parcels, function, [task], timeout=timeout))
    return enumerate(results)
