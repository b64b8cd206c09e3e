"""Fits the diagnosed configuration again, for its learning curve and mistakes, and tries what advice may propose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import get_scorer_names

from pipequant.analysis.advice.extensions import Tried, new_learners
from pipequant.data.datasets import Dataset
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.refit.training import Rows, Training
from pipequant.notes import progress
from pipequant.space import Configuration
from pipequant.studies.diagnosing.mistakes import analyse
from pipequant.studies.sessions import open_session
from pipequant.table.table import Table

SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)
"""The parts of each fold's training rows that are fitted."""


@dataclass(frozen=True)
class LearningCurve:
    frame: pl.DataFrame
    sentence: str
    still_improves: bool
    """Whether the last doubling of the rows helped on every fold, and the last step of the curve on average."""


def refit(
    training: Training, configuration: Configuration, best: Configuration, tried: Tried, jobs: int
) -> tuple[dict[str, pl.DataFrame], LearningCurve | None, dict[str, float]]:
    """The frames of the error analysis, the learning curve, and the errors of further learners.

    `best` is the table's. The test rows are never read.
    """
    dataset, pipeline, folds = training.dataset, training.pipeline_for(configuration), training.splits.folds
    if pipeline.task == "unsupervised" or dataset.y.ndim > 1:
        raise PipequantError("Learning curves and mistakes need a single target. Leave the data out.")
    parts = [
        (part, validation)
        for train, validation in folds
        for part in _growing(dataset, train, pipeline.task, training.seed)
    ]
    grown, whole = _evaluated(training, pipeline, [configuration], parts, jobs), len(SHARES) - 1
    rows = grown.frame().sort("fold")
    if failure := rows["failure"].gather_every(len(SHARES), whole).drop_nulls().first():
        raise PipequantError(f"Fitting it again failed: {failure!s}. Check the pipeline and data.")
    metric = training.table.metric if training.table.metric in rows.columns else "loss"
    curve = learning_curve(rows, metric, metric in grown.metadata.maximized, [len(part) for part, _ in parts])
    added = _added_learners(training, best, tried, jobs) if metric == training.table.metric else {}
    return analyse(grown, dataset, range(whole, len(parts), len(SHARES))), curve, added


def _added_learners(training: Training, best: Configuration, tried: Tried, jobs: int) -> dict[str, float]:
    """By kind, the validation error after the best configuration's earlier steps; infinite if it failed."""
    table, (*earlier, last) = training.table, training.table.steps
    learners = {str(learner.kind): learner.values for learner in new_learners(tried)}
    if not learners:
        return {}
    pipeline = training.pipeline_for(best)
    steps = {step: {"best": pipeline.build_step(step, best, training.seed)} for step in earlier}
    asked: list[Configuration] = [{**dict.fromkeys(earlier, "best"), last: kind} for kind in learners]
    rows = _evaluated(training, {**steps, last: learners}, asked, training.splits.folds, jobs).frame()
    error = (table.sign * pl.col(table.metric)).fill_nan(None).fill_null(np.inf)
    return dict(rows.group_by(last, maintain_order=True).agg(error.mean()).rows())


def _evaluated(
    training: Training, pipeline: Any, configurations: list[Configuration], folds: Sequence[Rows], jobs: int
) -> Table:
    """A table in memory, from the engine that fills a grid."""
    metric, name = training.table.metric, training.dataset.name
    options: Any = {
        "cv": list(folds),
        "test_size": 0,
        "scoring": ["loss", metric] if metric in get_scorer_names() else ["loss"],
        "fit_params": training.arguments.named,
        "seed": training.seed,
        "jobs": jobs,
    }
    with open_session(pipeline, training.dataset, None, options, searcher="diagnose") as session:
        backlog = session.backlog(lambda: configurations, name, range(len(folds)))
        with progress(len(backlog), "Refitting", "fit") as bar:
            session.fill(backlog, bar.update)
        return session.table()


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


def learning_curve(
    scores: pl.DataFrame, metric: str, maximize: bool, sizes: list[int]
) -> LearningCurve | None:
    """`scores` and `sizes` have, fold by fold, a row for each of `SHARES`."""
    train, validation, rows = (
        np.asarray(column, float).reshape(-1, len(SHARES))
        for column in (scores[f"train_{metric}"], scores[metric], sizes)
    )
    rows = rows.mean(axis=0)
    usable = np.isfinite(train + validation).all(axis=0) & (np.diff(rows, append=np.inf) > 0)
    if usable.sum() < 3 or not usable[-1]:
        return None
    rows, train, validation = rows[usable].round().astype(int), train[:, usable], validation[:, usable]
    folds, means = len(validation), validation.mean(axis=0)
    standard_error = validation.std(axis=0) / np.sqrt(max(folds - 1, 1))
    columns = {"metric": metric, "rows": rows, "train": train.mean(axis=0), "validation": means}
    frame = pl.DataFrame(columns | {"low": means - standard_error, "high": means + standard_error})
    errors, half = -validation if maximize else validation, np.abs(rows[:-1] - rows[-1] / 2).argmin()
    helped = int((errors[:, -1] < errors[:, half]).sum())
    sentence = (
        f"Going from {rows[half]:,} to {rows[-1]:,} training rows took {metric} from {means[half]:.4g} to "
        f"{means[-1]:.4g}, and helped on {helped} of {folds} folds."
    )
    return LearningCurve(frame, sentence, helped == folds and errors[:, -1].mean() < errors[:, -2].mean())
