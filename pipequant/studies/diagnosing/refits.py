"""Fits the diagnosed configuration again: on parts of each fold for the learning curve, on all for the mistakes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.metrics import get_scorer_names
from threadpoolctl import threadpool_limits

from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits, stored_splits
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.baseline import constant_scores
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.fitting import VALIDATION, Predicted
from pipequant.evaluators.sklearn.loading import for_task
from pipequant.evaluators.sklearn.planner import Fold, Planner, Row
from pipequant.evaluators.sklearn.refit.rebuilding import pipeline_for
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.features.base import Extractor
from pipequant.features.feature_cache import extract
from pipequant.notes import progress
from pipequant.space import Configuration
from pipequant.studies.diagnosing.mistakes import Validated, analyse
from pipequant.studies.diagnosing.outlook import Outlook, outlook
from pipequant.table.table import Table

_SHARES = (0.125, 0.25, 0.4, 0.65, 1.0)
_SECONDS_WORTH_WORKERS = 5  # below this, starting processes costs more than it saves


@dataclass(frozen=True)
class Refits:
    constant: dict[str, float]
    outlook: Outlook | None
    frames: dict[str, pl.DataFrame]
    """Fields of `Diagnosis`."""


class _Keeping(Scores):
    """Keeps the validation predictions that a planner scores, so that refits take the grid's shortcuts."""

    kept: Predicted

    def of(self, predictions: Sequence[Predicted], part: str, y: np.ndarray) -> list[dict[str, float | None]]:
        if part == VALIDATION:
            self.kept = predictions[0]
        return super().of(predictions, part, y)


def refit(table: Table, dataset: Dataset, configuration: Configuration, given: Any, jobs: int) -> Refits:
    splits = stored_splits(table.metadata, dataset, table.datasets[0])
    pipeline = pipeline_for(table, configuration, dataset, given)
    dataset = for_task(dataset, pipeline.task)
    scores = _Keeping(pipeline.task, table.metric if table.metric in get_scorer_names() else None)
    metric = table.metric if table.metric in scores.columns else "loss"
    seed = table.metadata.seed or 0
    parts = [list(_growing(dataset, train, pipeline.task, seed)) for train, _ in splits.folds]
    fits = _fit_all(
        Planner(pipeline, scores, seed),
        configuration,
        _folds(pipeline, configuration, dataset, splits, parts),
        len(parts),
        jobs,
    )
    whole = [each[-1] for each in fits]
    if failure := next((row["failure"] for row, _ in whole if row["failure"]), None):
        raise PipequantError(
            f"The configuration can't be fitted again: {failure}. Check the pipeline and data."
        )
    frames = analyse(
        dataset, [Validated(rows, *kept) for (_, rows), (_, kept) in zip(splits.folds, whole, strict=True)]
    )
    train, validation = (
        np.array([[row[column] for row, _ in each] for each in fits], float)
        for column in (f"train_{metric}", metric)
    )
    sizes = np.array([[len(rows) for rows in each] for each in parts]).mean(axis=0)
    usable = np.isfinite(train + validation).all(axis=0) & (np.diff(sizes, append=np.inf) > 0)
    future = None
    if usable.sum() >= 3 and usable[-1]:
        future = outlook(
            metric, metric in scores.maximized, sizes[usable], train[:, usable], validation[:, usable]
        )
        frames["learning_curve"] = future.curve
    return Refits(constant_scores(dataset, splits, scores), future, frames)


def _growing(dataset: Dataset, train: np.ndarray, task: str, seed: int) -> Iterator[np.ndarray]:
    """Nested parts of the training rows: of whole groups if there are any, else with the classes' shares kept."""
    random = np.random.default_rng(seed)
    if dataset.groups is not None:
        units = pd.factorize(dataset.groups[train])[0]
        places = (random.permutation(units.max() + 1) / (units.max() + 1))[units]
    else:
        strata = dataset.y[train] if task == "classification" else np.zeros(len(train))
        within = pd.Series(random.random(len(train))).groupby(strata)
        places = ((within.rank(method="first") - 1) / within.transform("size")).to_numpy()
    for share in _SHARES:
        yield train[places < share]


def _folds(
    pipeline: Pipeline,
    configuration: Configuration,
    dataset: Dataset,
    splits: Splits,
    parts: list[list[np.ndarray]],
) -> Iterator[Fold]:
    """Fold by fold, from the smallest part up. The test rows are never read."""
    extractor = pipeline.extractor(configuration)
    is_extracted = isinstance(extractor, Extractor)
    used = splits.development
    features = (
        extract([extractor], dataset.rows(used) if dataset.kind == "images" else dataset.X)[0]
        if is_extracted
        else None
    )

    def part(rows: np.ndarray) -> tuple[Any, np.ndarray]:
        if features is None:
            return dataset.rows(rows), dataset.y[rows]
        return features[np.searchsorted(used, rows) if dataset.kind == "images" else rows], dataset.y[rows]

    for (_, validation), growing in zip(splits.folds, parts, strict=True):
        for rows in growing:
            yield Fold(part(rows), part(validation), extracted=is_extracted)


def _fit_all(
    planner: Planner, configuration: Configuration, folds: Iterator[Fold], count: int, jobs: int
) -> list[list[Any]]:
    """By fold and size, what `_fit` gives. The first fold shows whether the rest is worth more processes."""
    done = [_fit(planner, configuration, next(folds))]
    with progress(count * len(_SHARES), "Refitting", "fit", initial=1) as bar:
        start = time.perf_counter()
        for _ in _SHARES[1:]:
            done.append(_fit(planner, configuration, next(folds)))
            bar.update()
        ahead = (time.perf_counter() - start) * (count - 1)
        workers = min(effective_n_jobs(jobs), bar.total - len(done)) if ahead > _SECONDS_WORTH_WORKERS else 1
        for each in Parallel(workers, return_as="generator")(
            delayed(_fit)(planner, configuration, fold) for fold in folds
        ):
            done.append(each)
            bar.update()
    return [done[start : start + len(_SHARES)] for start in range(0, len(done), len(_SHARES))]


def _fit(planner: Planner, configuration: Configuration, fold: Fold) -> tuple[Row, Any]:
    """The row of scores, and the validation predictions with their classes and labels."""
    with threadpool_limits(1):
        [row] = planner.evaluate([configuration], fold)
    if row["failure"]:
        return row, None
    assert isinstance(planner.scores, _Keeping)
    kept = vars(planner.scores).pop("kept")
    return row, (kept.values[VALIDATION], kept.classes, kept.labels.get(VALIDATION))
