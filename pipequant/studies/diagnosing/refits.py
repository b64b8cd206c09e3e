"""Fits the diagnosed configuration again: on parts of each fold for the learning curve, on all for the mistakes.

The learners that advice may propose are fitted on the same folds.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import sklearn
from sklearn.metrics import get_scorer_names

from pipequant.analysis.advice.extensions import Tried, new_learners
from pipequant.analysis.advice.learners import LEARNERS
from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits, stored_splits
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.arguments import FitArguments
from pipequant.evaluators.sklearn.baseline import constant_scores
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.evaluators.sklearn.folds import Fold
from pipequant.evaluators.sklearn.planner import Planner, Row
from pipequant.evaluators.sklearn.refit.stored_pipeline import pipeline_for
from pipequant.evaluators.sklearn.refit.training import Training
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.features.base import Extractor
from pipequant.features.feature_cache import Entries, extract, remembered
from pipequant.notes import progress
from pipequant.run.settings import checked
from pipequant.space import Configuration
from pipequant.studies.diagnosing.learning_curve import SHARES, LearningCurve, learning_curve
from pipequant.studies.diagnosing.mistakes import analyse
from pipequant.table.table import Table
from pipequant.workers.jobs import WorkerLost
from pipequant.workers.local import LocalWorkers
from pipequant.workers.parcels import pack

_MOST_FOREST_ROWS = 20_000


@dataclass(frozen=True)
class Refits:
    constant: dict[str, float]
    curve: LearningCurve | None
    added: dict[str, float]
    """By kind of learner, its validation error after the best configuration's earlier steps; infinite if it failed."""
    plain: dict[str, float]
    """The same, with no earlier step."""
    frames: dict[str, pl.DataFrame]
    """Fields of `Diagnosis`."""


@dataclass(frozen=True)
class _Fitter:
    """Fits one planner's configurations on any rows of a dataset."""

    planner: Planner
    X: Any
    y: Any
    arguments: FitArguments
    extracted: bool = False
    features: Entries = field(default_factory=dict)
    """What a worker's fits have extracted so far. No cache on disk holds that of the user's own code."""


_Fit = tuple[str, int, int, Configuration, np.ndarray, np.ndarray]
"""A fitter's name, a fold, a size, a configuration, and its training and validation rows."""


def refit(
    training: Training, configuration: Configuration, best: Configuration, tried: Tried, jobs: int
) -> Refits:
    """`best` is the table's. The test rows are never read."""
    table, dataset, seed = training.table, training.dataset, training.table.metadata.seed or 0
    splits = stored_splits(table.metadata, dataset, table.datasets[0])
    pipeline = pipeline_for(table, configuration, dataset, training.pipeline)
    if pipeline.task == "unsupervised" or dataset.y.ndim > 1:
        raise PipequantError("Learning curves and mistakes need a single target. Leave the data out.")
    asked = [table.metric] if table.metric in get_scorer_names() else []
    scores = Scores(pipeline.task, ["loss", *asked])
    planner = Planner(pipeline, scores, seed, predictions=True)
    own = _fitter(planner, configuration, training, splits)
    fitters = {"own": own}
    if best != configuration and tried.kinds:
        pipeline = pipeline_for(table, best, dataset, training.pipeline)
        own = _fitter(Planner(pipeline, scores, seed), best, training, splits)
    for name, others in _further(pipeline, best, tried, seed).items():
        fitters[name] = replace(own, planner=Planner(others, scores, seed))
    parts = [list(_growing(dataset, train, pipeline.task, seed)) for train, _ in splits.folds]
    fits: list[_Fit] = [
        ("own", fold, size, configuration, rows, splits.folds[fold][1])
        for size in reversed(range(len(SHARES)))
        for fold, rows in enumerate(each[size] for each in parts)
    ]
    for name in fitters.keys() - {"own"}:
        for number, other in enumerate(fitters[name].planner.pipeline.configurations()):
            fits += [(name, fold, number, other, *rows) for fold, rows in enumerate(splits.folds)]
    done = _fit_all(fitters, fits, jobs)
    whole = [done["own", fold, len(SHARES) - 1] for fold in range(len(parts))]
    if failure := next((row["failure"] for row in whole if row["failure"]), None):
        raise PipequantError(
            f"The configuration can't be fitted again: {failure}. Check the pipeline and data."
        )
    frames = analyse(
        dataset, [(rows, row["predictions"][0]) for (_, rows), row in zip(splits.folds, whole, strict=True)]
    )
    metric = table.metric if table.metric in scores.columns else "loss"
    curve = _curve(metric, metric in scores.maximized, parts, done)
    if curve:
        frames["learning_curve"] = curve.frame
    added, plain = (
        _errors(table, done, name) if metric == table.metric else {} for name in ("added", "plain")
    )
    return Refits(constant_scores(dataset, splits, scores, training.arguments), curve, added, plain, frames)


def _fitter(planner: Planner, configuration: Configuration, training: Training, splits: Splits) -> _Fitter:
    extractor, dataset = planner.pipeline.extractor(configuration), training.dataset
    extracted = isinstance(extractor, Extractor)
    X = _features(extractor, dataset, splits) if extracted else dataset.X
    return _Fitter(planner, X, dataset.given_y, training.arguments, extracted)


def _further(pipeline: Pipeline, best: Configuration, tried: Tried, seed: int) -> dict[str, Pipeline]:
    """Each learner that could be `added`, after the best's earlier steps; and two on the `plain` columns."""
    (*earlier, last), facts = tried.space.step_names, tried.facts
    added = {learner.kind: learner.values for learner in new_learners(tried)}
    if (facts.rows or 0) > _MOST_FOREST_ROWS:
        added.pop("random_forest", None)
    found = {}
    if added:
        steps = {step: {"best": pipeline.build_step(step, best, seed)} for step in earlier}
        found["added"] = load_pipeline({**steps, last: added})
    if earlier and "boosting" in tried.kinds:
        plain = {kind: LEARNERS[kind].first_setting(facts, tried.room) for kind in ("linear", "boosting")}
        found["plain"] = load_pipeline({last: plain})
    return found


def _features(extractor: Extractor, dataset: Dataset, splits: Splits) -> np.ndarray:
    """Zeros stand for the test rows."""
    if dataset.kind == "array":  # the scale of deep images is that of the whole array
        return extract([extractor], dataset.X)[0]
    found = extract([extractor], dataset.rows(splits.development))[0]
    features = np.zeros((len(dataset), *found.shape[1:]), found.dtype)
    features[splits.development] = found
    return features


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
    for share in SHARES:
        yield train[places < share]


def _fit_all(fitters: dict[str, _Fitter], fits: list[_Fit], jobs: int) -> dict[tuple[str, int, int], Row]:
    done, parcel = {}, pack((fitters, sklearn.get_config()))
    with (
        LocalWorkers(checked({"jobs": jobs})["jobs"] or 1) as workers,
        progress(len(fits), "Refitting", "fit") as bar,
    ):
        try:
            for key, row in workers.map(_fit, fits, parcel):
                done[key] = row
                bar.update()
        except WorkerLost as loss:
            raise PipequantError(
                f"The configuration can't be fitted again: {loss}. Leave the data out."
            ) from loss
    return done


def _fit(shared: tuple[dict[str, _Fitter], dict[str, Any]], fit: _Fit) -> tuple[tuple[str, int, int], Row]:
    name, fold, number, configuration, train, validation = fit
    fitter = shared[0][name]
    sklearn.set_config(**shared[1])
    rows = Fold.cut(
        fitter.X, fitter.y, train, validation, extracted=fitter.extracted, arguments=fitter.arguments
    )
    with remembered(fitter.features):
        [row] = fitter.planner.evaluate([configuration], rows)
    return (name, fold, number), row


def _curve(
    metric: str, maximize: bool, parts: list[list[np.ndarray]], done: dict[tuple[str, int, int], Row]
) -> LearningCurve | None:
    rows = [[done["own", fold, size] for size in range(len(SHARES))] for fold in range(len(parts))]
    train, validation = (
        np.array([[row.get(column) for row in fold] for fold in rows], float)
        for column in (f"train_{metric}", metric)
    )
    sizes = np.mean([[len(part) for part in fold] for fold in parts], axis=0)
    return learning_curve(metric, maximize, sizes, train, validation)


def _errors(table: Table, done: dict[tuple[str, int, int], Row], fitter: str) -> dict[str, float]:
    scores = defaultdict(list)
    for (name, _, _), row in sorted(done.items()):
        if name == fitter:
            scores[row[table.steps[-1]]].append(row.get(table.metric))
    errors = {kind: table.sign * np.array(folds, float).mean() for kind, folds in scores.items()}
    return {kind: float(error) if np.isfinite(error) else np.inf for kind, error in errors.items()}
