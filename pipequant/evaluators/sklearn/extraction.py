"""Extracts features ahead of the folds, where a configuration begins with an extractor or with steps up to one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits
from pipequant.evaluators.sklearn.definitions.definition import links
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.features import Augment, Extractor, ImageStep, Text
from pipequant.features.feature_cache import (
    Entries,
    Extracted,
    Request,
    extract_each,
    remembered,
)
from pipequant.features.tasks import Entry, Input, key_of
from pipequant.run.backlog import Backlog
from pipequant.space import Configuration
from pipequant.workers.jobs import WorkerLost, Workers

_SETTINGS_HELD = 4096
_SAMPLE_IMAGES = 16
EXTRACTIONS_HELD = 16
"""How many feature matrices are computed in one pass over the images, and kept in memory."""
_AHEAD = (ImageStep, Augment, Text)
"""The steps that cost next to nothing until an extractor asks for their output."""

_Setting = tuple[str, tuple[tuple[str, Any], ...]]
"""A step, and a configuration's values for it."""
Extraction = tuple[str, ...]
"""The extractor's step, and what describes each estimator up to it."""


@dataclass(frozen=True)
class Prepared:
    """What the configurations of one extraction start from, on every fold."""

    X: Any
    extracted: bool = False
    """Whether X is the extractor's output. Otherwise X is the data, and `entries` has every result."""
    entries: Entries = field(default_factory=dict)
    step: str | None = None
    fold_seconds: Sequence[float] = ()
    """What each fold's features took when they were first computed."""
    failure: str | None = None


@dataclass(frozen=True)
class _Chain:
    step: str
    ahead: list[Any]
    extractors: list[Extractor]
    """One, or those of a FeatureUnion."""
    is_first: bool
    """Whether one extractor begins the pipeline, so that its output can stand for the data."""
    version: str | None


class Extractions:
    """The features that a pipeline's configurations start from.

    `versions` has, by step and algorithm, the tags by which the user vouches for their code.
    """

    def __init__(self, pipeline: Pipeline, seed: int, versions: Mapping[str, Mapping[str, object]]) -> None:
        self._pipeline, self._seed, self._versions = pipeline, seed, versions
        self._chains: dict[Extraction, _Chain] = {}
        holding = [
            count
            for count, algorithms in enumerate(pipeline.steps.values(), 1)
            if any(
                isinstance(part, Extractor)
                for definition in algorithms.values()
                for part in definition.parts()
            )
        ]
        self._steps = pipeline.space.step_names[: max(holding, default=0)]
        """Those up to the last that holds an extractor."""
        self._named = lru_cache(_SETTINGS_HELD)(self._extraction)

    def of(self, configuration: Configuration) -> Extraction | None:
        """Names the features that the configuration starts from; None for the data as it is."""
        return self._named(
            tuple((step, tuple(self._pipeline.cells(step, configuration).items())) for step in self._steps)
        )

    def prepare(
        self,
        wanted: Sequence[Extraction | None],
        dataset: Dataset,
        splits: Splits,
        workers: Workers,
        backlog: Backlog,
    ) -> tuple[dict[Extraction | None, Prepared], float]:
        """With the seconds that it takes to extract them all. A dry run gets made-up features."""
        plans = {name: _Plan(self._chains[name], dataset, splits) for name in wanted if name}
        requests = [request for plan in plans.values() for request in plan.requests]
        results = (
            _made_up(requests, workers) if backlog.dry_run else _extracted(requests, workers, backlog.folder)
        )
        seconds = {  # the poolings of a network share one pass
            (request.source.identity(), *result.keys): float(result.seconds.sum())
            for request, result in zip(requests, results, strict=True)
            if result.keys and not result.failure
        }
        in_turn = iter(results)
        prepared: dict[Extraction | None, Prepared] = {
            name: plan.prepared([next(in_turn) for _ in plan.requests]) for name, plan in plans.items()
        }
        if None in wanted:
            is_sent = workers.remote and dataset.kind == "images"
            prepared[None] = Prepared(
                np.fromiter((image.portable() for image in dataset.X), object) if is_sent else dataset.X
            )
        return prepared, sum(seconds.values())

    def _extraction(self, settings: tuple[_Setting, ...]) -> Extraction | None:
        ahead: list[Any] = []
        names: list[str] = []
        versions = []
        for step, cells in settings:
            for link in links(self._pipeline.build_step(step, dict(cells), self._seed)):
                extractors = _extractors(link)
                if not extractors and not isinstance(link, _AHEAD):
                    return None
                for part in [] if isinstance(link, Text) else extractors or [link]:
                    part.check()
                    if getattr(part, "needs_checking", False):
                        versions.append(self._versions.get(step, {}).get(str(dict(cells)[step])))
                if extractors:
                    is_first = not ahead and isinstance(link, Extractor)
                    extraction = (
                        step,
                        str(is_first),
                        *names,
                        *(f"{part.identity()} {part.outputs()}" for part in extractors),
                    )
                    version = repr(versions) if versions and None not in versions else None
                    self._chains[extraction] = _Chain(step, ahead, extractors, is_first, version)
                    return extraction
                ahead.append(link)
                names.append(repr((step, cells)))
        return None


def _extractors(estimator: Any) -> list[Extractor]:
    is_union = isinstance(estimator, FeatureUnion)
    parts = [part for _, part in estimator.transformer_list] if is_union else [estimator]
    return parts if all(isinstance(part, Extractor) for part in parts) else []


class _Plan:
    """The inputs that extractors will meet, found by running the steps ahead of them as each fold will."""

    def __init__(self, chain: _Chain, dataset: Dataset, splits: Splits) -> None:
        self._chain, self._dataset = chain, dataset
        self._entries: Entries = {}
        self._failure: str | None = None
        self._folds: list[Any] = [np.concatenate([*fold, splits.test]) for fold in splits.folds]
        """For each fold, the places of its inputs in a request."""
        inputs = [] if chain.ahead else chain.extractors[0].inputs(dataset.X)
        if chain.ahead:
            try:
                inputs = self._after_steps([train for train, _ in splits.folds])
            except Exception as problem:  # the user's step may raise anything
                self._failure = f"{type(problem).__name__}: {problem}"
        self.requests = [Request(source, inputs, chain.version) for source in chain.extractors]

    def _after_steps(self, training: list[np.ndarray]) -> list[Input]:
        places: dict[str, tuple[int, Input]] = {}
        for number, train in enumerate(training):
            X, y, scored = (
                self._dataset.rows(train),
                self._dataset.y[train],
                self._dataset.rows(self._folds[number]),
            )
            with remembered(self._entries):
                for step in map(clone, self._chain.ahead):
                    if isinstance(step, Augment):
                        X, y = step.fit_resample(X, y)
                    else:
                        X, scored = step.fit(X, y).transform(X), step.transform(scored)
            inputs = [source for part in (X, scored) for source in self._chain.extractors[0].inputs(part)]
            self._folds[number] = np.unique(
                [places.setdefault(key_of(source), (len(places), source))[0] for source in inputs]
            )
        return [source for _, source in places.values()]

    def prepared(self, results: Sequence[Extracted]) -> Prepared:
        if failure := self._failure or next((result.failure for result in results if result.failure), None):
            return Prepared(None, failure=f"{self._chain.step}: {failure}")
        by_input = np.sum([result.seconds for result in results], axis=0)
        seconds = [float(by_input[places].sum()) for places in self._folds]
        if self._chain.is_first:
            return Prepared(results[0].features, extracted=True, step=self._chain.step, fold_seconds=seconds)
        for section, entries in (pair for result in results for pair in result.entries.items()):
            self._entries.setdefault(section, {}).update(entries)
        return Prepared(self._dataset.X, entries=self._entries, step=self._chain.step, fold_seconds=seconds)


def _extracted(requests: Sequence[Request], workers: Workers, folder: Path | None = None) -> list[Extracted]:
    """An extractor that hangs or kills its worker gets a failure, and the others their features."""
    try:
        return extract_each(requests, workers, folder / "features.sqlite" if folder else None)
    except WorkerLost as loss:
        if len(requests) == 1:
            return [Extracted([], {}, str(loss))]
    return [_extracted([request], workers, folder)[0] for request in requests]


def _made_up(requests: Sequence[Request], workers: Workers) -> list[Extracted]:
    """Features for every input, with the mean and covariance of a few real ones."""
    samples = [
        request._replace(inputs=request.inputs[:: len(request.inputs) // _SAMPLE_IMAGES + 1])
        for request in requests
    ]
    made = []
    for request, sample in zip(requests, _extracted(samples, workers), strict=True):
        keys, entries = list(map(key_of, request.inputs)), {}
        for section, real in sample.entries.items() if sample.keys else ():
            rows, seconds = (
                np.array([entry.features for entry in real.values()]),
                float(np.median(sample.seconds)),
            )
            weights = np.random.default_rng(0).standard_normal((len(keys), len(rows))) / np.sqrt(len(rows))
            features = rows.mean(axis=0) + weights @ (rows - rows.mean(axis=0))
            entries[section] = {key: Entry(row, seconds) for key, row in zip(keys, features, strict=True)}
        made.append(sample._replace(keys=keys, entries=entries))
    return made
