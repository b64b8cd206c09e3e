"""Evaluates a scikit-learn pipeline by cross-validation."""

from __future__ import annotations

import math
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import sklearn

from pipequant.data.datasets import Dataset
from pipequant.data.examples import examples_of
from pipequant.data.splits import Splits, make_splits
from pipequant.evaluators.serialization import digest, encode, excuse_changes, has_users_code
from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.definitions.checks import check_arguments, learners_of
from pipequant.evaluators.sklearn.definitions.param_grid import check_search, check_untransformed
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.extraction import EXTRACTIONS_HELD, Extraction, Extractions, Prepared
from pipequant.evaluators.sklearn.folds import (
    TEST,
    TRAIN,
    VALIDATION,
    Fold,
    Subset,
    TrainingRows,
    scored_training,
)
from pipequant.evaluators.sklearn.loading import facts_of, for_task, load_datasets, with_defaults
from pipequant.evaluators.sklearn.planner import BATCH, Planner
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.features.feature_cache import remembered
from pipequant.features.preparation import check_suited
from pipequant.run.backlog import Backlog, chunks
from pipequant.run.batches import failing, run_stage
from pipequant.run.evaluator import Batch, Evaluator, Outcome, Scored, Stage
from pipequant.run.settings import PipelineOptions, vouched
from pipequant.space import Configuration
from pipequant.table.metadata import DatasetFacts, Evaluated, Metadata
from pipequant.table.predictions.examples import Examples
from pipequant.workers.jobs import Workers
from pipequant.workers.parcels import Parcel

_BATCHES_PER_WORKER = 6


class SklearnEvaluator(Evaluator):
    fits = True

    def __init__(self, pipeline: Any, X: Any, y: Any, options: PipelineOptions) -> None:
        check_search(pipeline)
        check_untransformed(pipeline, options.get("fit_params"))
        self._given, options = (X, y), with_defaults(options, pipeline)
        read = load_pipeline(pipeline, param_grid=options.get("param_grid"), naive=options.get("naive"))
        scores = Scores(read.task, options.get("scoring"), getattr(pipeline, "refit", None))
        if read.task == "unsupervised":
            scores.check_learners(learners_of(read.steps))
        self._start(read, scores, options)

    def _start(self, pipeline: Pipeline, scores: Scores, options: PipelineOptions) -> None:
        self.pipeline, self._scores, self._options, self._seed = pipeline, scores, options, options["seed"]
        self.space, self.size, self.configurations = pipeline.space, pipeline.size, pipeline.configurations
        self._training_rows: TrainingRows = "sample"
        self._data: dict[str, tuple[Dataset, Splits]] = {}
        self._facts: dict[str, DatasetFacts] = {}
        self._shared: Parcel | None = None
        self._materials: dict[tuple[str, Extraction | None], Parcel | str] = {}
        """By dataset and extraction, what the workers need, or why the extraction failed."""

    def siblings(self, configuration: Configuration) -> Iterator[Configuration]:
        return self._planner.siblings(configuration)

    def load(self, stored: Metadata | None) -> dict[str, int]:
        task, options = self.pipeline.task, self._options
        parse_cells = any(getattr(first, "takes_cells", False) for first in self.pipeline.first_estimators())
        datasets = load_datasets(*self._given, options, task, stored.datasets if stored else {}, parse_cells)
        check_arguments(self.pipeline.steps, self._arguments(datasets[0]))
        if datasets[0].weights is not None:
            self._scores.check_weighted()
        for first, dataset in product(self.pipeline.first_estimators(), datasets):
            check_suited(first, dataset)
        if images := [dataset for dataset in datasets if dataset.kind == "images"]:
            self.pipeline = self.pipeline.for_images(images[0].X[0])
        for given in datasets:
            before = stored.facts(given.name) if stored else DatasetFacts()
            kept = (
                Splits.from_json(before.splits)
                if before.splits and given.fingerprint == before.fingerprint
                else None
            )
            splits = make_splits(given, task, options["cv"], options["test_size"], self._seed, kept)
            self._add(for_task(given, task), splits)
            if kept == splits:  # pruning may redefine the best configuration, whose importance this is
                importance = None if options.get("prune") else before.importance
                self._facts[given.name] = replace(
                    self._facts[given.name], splits=before.splits, importance=importance
                )
        return {name: len(splits.folds) for name, (_, splits) in self._data.items()}

    def _add(self, dataset: Dataset, splits: Splits) -> None:
        self._data[dataset.name] = dataset, splits
        self._facts[dataset.name] = facts_of(dataset, splits, self._scores, self._arguments(dataset))

    def examples(self, dataset: str) -> Examples | None:
        task = self.pipeline.task
        return None if task == "unsupervised" else examples_of(*self._data[dataset], task)

    def sheets(self) -> list[Dataset]:
        return [dataset for dataset, _ in self._data.values() if dataset.kind == "table" and dataset.target]

    def required(self) -> Sequence[str]:
        return ("loss",) if self._scores.needs_probabilities else ()

    def columns(self) -> Sequence[str]:
        return self._scores.columns

    def describe(self, columns: Sequence[str]) -> Metadata:
        scores = self._scores.fingerprint
        if fit_params := self._options.get("fit_params"):
            scores = digest([scores, sorted(fit_params.items())])
        if self._training_rows == "all":
            scores = digest([scores, "all training rows"])
        metric, maximized = self._scores.among(columns)
        return Metadata(
            origin=Evaluated(None, self.pipeline.fingerprints, scores),
            space=self.space,
            metric=metric,
            maximized=maximized,
            pipeline=self.pipeline.to_json(),
            datasets=self._facts,
            seed=self._seed,
        )

    def unvouched(self) -> list[tuple[str, str]]:
        scoring = encode([self._options.get("scoring"), self._options.get("fit_params")])
        return [
            (step["name"], algorithm["name"])
            for step in self.pipeline.to_json()["steps"]
            for algorithm in step["algorithms"]
            if has_users_code([algorithm, scoring])
            or not self.pipeline.is_pinned(step["name"], algorithm["name"])
        ]

    def outcomes(self, backlog: Backlog, workers: Workers) -> Generator[Scored]:
        for stage in self.plan(backlog, workers):
            yield from run_stage(stage, workers)

    def plan(self, backlog: Backlog, workers: Workers) -> Iterator[Stage]:
        """One stage for each few extractions, whose features are then in memory together."""
        if backlog.afresh or self._shared is None:  # a new planner has kept no fits
            vars(self).pop("_planner", None)
            self._shared = workers.pack((self._planner, sklearn.get_config()))
        extractions = list(dict.fromkeys(self._extractions.of(configuration) for configuration, _ in backlog))
        for some in chunks(extractions, EXTRACTIONS_HELD):
            seconds = self._prepare(backlog, some, workers) * len(extractions) / len(some)
            yield Stage(self._shared, self._batches(backlog, some, workers.size), seconds)

    def close(self) -> None:
        excuse_changes(self.pipeline.to_json())

    @cached_property
    def _planner(self) -> Planner:
        return Planner(
            self.pipeline, self._scores, self._seed, predictions=bool(self._options.get("predictions", True))
        )

    def _arguments(self, dataset: Dataset) -> FitArguments:
        return FitArguments(dataset.weights, self._options.get("fit_params"))

    @cached_property
    def _extractions(self) -> Extractions:
        return Extractions(self.pipeline, self._seed, vouched(self._options, self.space))

    def _prepare(self, backlog: Backlog, extractions: Sequence[Extraction | None], workers: Workers) -> float:
        """Pack what these need, in place of older ones. Returns the seconds of extraction that went into it."""
        dataset, splits = self._data[backlog.dataset]
        wanted = [(dataset.name, extraction) for extraction in extractions]
        older = [key for key in self._materials if key not in wanted and key[0] == dataset.name]
        kept = [*wanted, *reversed(older)][:EXTRACTIONS_HELD]
        self._materials = {key: material for key, material in self._materials.items() if key in kept}
        lacking = [extraction for name, extraction in wanted if (name, extraction) not in self._materials]
        prepared, seconds = self._extractions.prepare(lacking, dataset, splits, workers, backlog)
        for extraction, features in prepared.items():
            key = dataset.name, extraction
            data = Subset(features.X, dataset.given_y, self._arguments(dataset))
            material = _Material(key, features, data, splits, self._training_rows)
            self._materials[key] = features.failure or workers.pack(material)
        return seconds

    def _batches(
        self, backlog: Backlog, extractions: list[Extraction | None], workers: int
    ) -> Iterator[Batch]:
        """A batch's folds follow one another, so that an interrupted table holds whole configurations.

        No batch holds more than a worker's share of what is left, so that all workers end together.
        """
        left = len(backlog)
        size = min(BATCH, math.ceil(left / (_BATCHES_PER_WORKER * workers)))
        pending = (wanted for wanted, _ in backlog if self._extractions.of(wanted) in extractions)
        for batch in self._planner.batches(pending, size):
            extraction = self._extractions.of(batch[0])
            material = self._materials[backlog.dataset, extraction]
            for fold, lacking in backlog.by_fold(batch):
                share, left = math.ceil(left / workers), left - len(lacking)
                if isinstance(material, str):
                    yield failing(lacking, fold, material)
                    continue
                for piece in (
                    self._planner.batches(lacking, size, share) if len(lacking) > share else [lacking]
                ):
                    yield Batch(_evaluate, piece, fold, (material,), affinity=(extraction, fold))


@dataclass(frozen=True)
class _Material:
    """What a worker needs of a dataset."""

    key: Hashable
    prepared: Prepared
    data: Subset
    splits: Splits
    training_rows: TrainingRows

    def fold(self, number: int) -> Fold:
        train, validation = self.splits.folds[number]
        parts = {
            VALIDATION: validation,
            TRAIN: scored_training(train, self.data.y, self.training_rows),
            TEST: self.splits.test,
        }
        fold = Fold.cut(self.data, train, {name: rows for name, rows in parts.items() if len(rows)})
        return replace(fold, key=(self.key, number), extracted=self.prepared.extracted)


def _evaluate(
    planning: tuple[Planner, dict[str, Any]], material: _Material, batch: list[Configuration], fold: int
) -> Iterator[Outcome]:
    """In the worker process. A row's seconds include what its features took when they were first computed."""
    (planner, config), prepared = planning, material.prepared
    sklearn.set_config(**config)
    timed = ("seconds", f"seconds_{prepared.step}") if prepared.step else ()
    with remembered(prepared.entries):
        for outcome in planner.evaluate(batch, material.fold(fold)):
            seconds = {name: outcome.columns[name] + prepared.fold_seconds[fold] for name in timed}
            yield replace(outcome, columns={**outcome.columns, **seconds})
