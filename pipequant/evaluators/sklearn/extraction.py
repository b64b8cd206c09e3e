"""Extracts features ahead of the folds, where a configuration begins with an extractor or with steps up to one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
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
    Map,
    Places,
    Request,
    extract_each,
    remembered,
)
from pipequant.features.tasks import Entry, Input, key_of
from pipequant.space import Configuration
from pipequant.workers.jobs import WorkerLost, Workers
from pipequant.workers.local import LocalWorkers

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
    total_seconds: float = 0.0
    failure: str | None = None

    def at_hand(self) -> AbstractContextManager[None]:
        """To be entered around the fits."""
        return remembered(self.entries)

    def seconds(self, fold: int) -> dict[str, float]:
        """To be added to the columns of these names."""
        return (
            dict.fromkeys(("seconds", f"seconds_{self.step}"), self.fold_seconds[fold]) if self.step else {}
        )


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

    def __init__(
        self, pipeline: Pipeline, seed: int, versions: Mapping[str, Mapping[str, object]] | None = None
    ) -> None:
        self._pipeline, self._seed, self._versions = pipeline, seed, versions or {}
        self._chains: dict[Extraction, _Chain] = {}
        others = [
            each
            for each in pipeline.first_estimators()
            if not isinstance(each, _AHEAD) and not _extractors(each)
        ]
        self._never_extracts = len(others) == len(pipeline.space.steps[0].algorithms)
        self._links = lru_cache(_SETTINGS_HELD)(self._built)
        self._named = lru_cache(_SETTINGS_HELD)(self._extraction)

    def of(self, configuration: Configuration) -> Extraction | None:
        """Names the features that the configuration starts from; None for the data as it is."""
        if self._never_extracts:
            return None
        settings: tuple[_Setting, ...] = ()
        for step in self._pipeline.space.step_names:
            settings += (
                (step, tuple(each for each in configuration.items() if each[0].partition("__")[0] == step)),
            )
            if not all(isinstance(each, _AHEAD) for each in self._links(settings[-1])):
                break
        return self._named(settings)

    def prepare(
        self,
        wanted: Sequence[Extraction | None],
        dataset: Dataset,
        splits: Splits,
        workers: Workers,
        dry_run: bool,
        folder: Path | None = None,
    ) -> Iterator[Prepared]:
        """A dry run gets made-up features. `folder` is the table's own, for features of the user's code."""
        plans = [_Plan(self._chains[each], dataset, splits) for each in wanted if each]
        requests = [request for each in plans for request in each.requests]
        results = iter(_made_up(requests, workers) if dry_run else _extracted(requests, workers, folder))
        counted: set[int] = set()
        prepared = (each.prepared([next(results) for _ in each.requests], counted) for each in plans)
        for each in wanted:
            if each:
                yield next(prepared)
            elif workers.remote and dataset.kind == "images":
                yield Prepared(np.fromiter((image.portable() for image in dataset.X), object))
            else:
                yield Prepared(dataset.X)

    def _built(self, setting: _Setting) -> list[Any]:
        return links(self._pipeline.build_step(setting[0], dict(setting[1]), self._seed))

    def _extraction(self, settings: tuple[_Setting, ...]) -> Extraction | None:
        ahead: list[Any] = []
        names: list[str] = []
        versions = []
        for setting in settings:
            step = setting[0]
            for link in self._links(setting):
                extractors = _extractors(link)
                if not extractors and not isinstance(link, _AHEAD):
                    return None
                for each in [] if isinstance(link, Text) else extractors or [link]:
                    each.check()
                    if getattr(each, "needs_checking", False):
                        versions.append(self._versions.get(step, {}).get(str(dict(setting[1])[step])))
                if extractors:
                    is_first = not ahead and isinstance(link, Extractor)
                    extraction = (
                        step,
                        str(is_first),
                        *names,
                        *(f"{each.identity()} {each.outputs()}" for each in extractors),
                    )
                    version = repr(versions) if versions and None not in versions else None
                    self._chains[extraction] = _Chain(step, ahead, extractors, is_first, version)
                    return extraction
                ahead.append(link)
                names.append(repr(setting))
        return None


def _extractors(estimator: Any) -> list[Extractor]:
    is_union = isinstance(estimator, FeatureUnion)
    parts = [each for _, each in estimator.transformer_list] if is_union else [estimator]
    return parts if all(isinstance(each, Extractor) for each in parts) else []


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
        self.requests = [Request(each, inputs, chain.version) for each in chain.extractors]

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
            inputs = [each for part in (X, scored) for each in self._chain.extractors[0].inputs(part)]
            self._folds[number] = np.unique(
                [places.setdefault(key_of(each), (len(places), each))[0] for each in inputs]
            )
        return [each for _, each in places.values()]

    def prepared(self, results: Sequence[Extracted], counted: set[int]) -> Prepared:
        """`counted` names the passes whose seconds another plan's total has, as poolings share one."""
        if failure := self._failure or next((each.failure for each in results if each.failure), None):
            return Prepared(None, failure=f"{self._chain.step}: {failure}")
        seconds, total = np.sum([each.seconds for each in results], axis=0), 0.0
        for request, result in zip(self.requests, results, strict=True):
            if (work := hash((request.source.identity(), *result.keys))) not in counted:
                counted.add(work)
                total += float(result.seconds.sum())
        timed = partial(
            Prepared,
            step=self._chain.step,
            fold_seconds=[float(seconds[each].sum()) for each in self._folds],
            total_seconds=total,
        )
        if self._chain.is_first:
            return timed(results[0].features, extracted=True)
        for section, entries in (each for result in results for each in result.entries.items()):
            self._entries.setdefault(section, {}).update(entries)
        return timed(self._dataset.X, entries=self._entries)


def _extracted(requests: Sequence[Request], workers: Workers, folder: Path | None = None) -> list[Extracted]:
    """An extractor that hangs or kills its worker gets a failure, and the others their features."""

    @contextmanager
    def networks() -> Iterator[Map]:
        """One process holds the weights, however many jobs there are, and gives its memory back afterwards."""
        with LocalWorkers(1, threads=workers.size) as process:
            yield process.map

    own_cache = folder / "features.sqlite" if folder else None
    places = Places(workers.map, networks, workers.size, workers.remote, workers.timeout, own_cache)
    try:
        return extract_each(requests, places)
    except WorkerLost as loss:
        if len(requests) == 1:
            return [Extracted([], {}, str(loss))]
    return [_extracted([each], workers, folder)[0] for each in requests]


def _made_up(requests: Sequence[Request], workers: Workers) -> list[Extracted]:
    """Features for every input, with the mean and covariance of a few real ones."""
    samples = [
        each._replace(inputs=each.inputs[:: len(each.inputs) // _SAMPLE_IMAGES + 1]) for each in requests
    ]
    made = []
    for request, sample in zip(requests, _extracted(samples, workers), strict=True):
        keys, entries = list(map(key_of, request.inputs)), {}
        for section, real in sample.entries.items() if sample.keys else ():
            rows, seconds = (
                np.array([each.features for each in real.values()]),
                float(np.median(sample.seconds)),
            )
            weights = np.random.default_rng(0).standard_normal((len(keys), len(rows))) / np.sqrt(len(rows))
            features = rows.mean(axis=0) + weights @ (rows - rows.mean(axis=0))
            entries[section] = {key: Entry(row, seconds) for key, row in zip(keys, features, strict=True)}
        made.append(sample._replace(keys=keys, entries=entries))
    return made
