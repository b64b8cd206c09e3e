"""Takes a configuration out of a table as a fitted scikit-learn Pipeline, and predicts with it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from pipequant.data.datasets import Dataset
from pipequant.data.unlabelled import load_unlabelled
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.definitions.syntax import links
from pipequant.evaluators.sklearn.loading import for_task
from pipequant.evaluators.sklearn.refit.choosing import Named, choose, configuration_of
from pipequant.evaluators.sklearn.refit.rebuilding import pipeline_for, with_data
from pipequant.notes import note
from pipequant.opening import Source, open_table
from pipequant.space import describe
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table


def best(
    table: Source,
    data: Any,
    y: Any = None,
    *,
    configuration: Named = None,
    pipeline: Any = None,
    target: str | None = None,
    groups: Any = None,
    **options: Unpack[TableOptions],
) -> Pipeline:
    """The configuration with the best validation score, fitted on all of `data`, its test rows included.

    `configuration` names another: a path, a description as pipequant prints it, or a dict of values; what it
    leaves open is chosen by validation score. `pipeline` is needed if the table was filled by your own code.
    """
    return _fitted(*with_data(open_table(table, **options), data, y, target, groups), configuration, pipeline)


def predict(
    table: Source,
    data: Any,
    new: Any,
    *,
    y: Any = None,
    configuration: Named = None,
    pipeline: Any = None,
    target: str | None = None,
    groups: Any = None,
    **options: Unpack[TableOptions],
) -> pl.DataFrame:
    """Fit as `best` does, then label `new`: files, folders, or rows, texts or images in memory.

    One row each: `name`, `prediction` and, for a classifier, `probability_<class>`.
    """
    opened, dataset = with_data(open_table(table, **options), data, y, target, groups)
    X, names = load_unlabelled(new, dataset)
    *transformers, learner = links(_fitted(opened, dataset, configuration, pipeline))
    with _explained("Predicting"):
        for each in transformers:
            X = each.transform(X)
        columns = {"name": names, "prediction": np.ravel(learner.predict(X)).tolist()}
        if hasattr(learner, "predict_proba"):
            labels = [f"probability_{each}" for each in learner.classes_]
            columns |= dict(zip(labels, learner.predict_proba(X).T, strict=True))
    return pl.DataFrame(columns)


def _fitted(table: Table, dataset: Dataset, named: Named, given: Any) -> Pipeline:
    row = choose(table, named)
    configuration = configuration_of(table, row)
    pipeline = pipeline_for(table, configuration, dataset, given)
    stored = table.metadata.facts(row["dataset"])
    if stored.kind not in (None, dataset.kind) and "images" in (stored.kind, dataset.kind):
        raise PipequantError(
            f"The table was filled from data of the kind {stored.kind!r}, not {dataset.kind!r}. Pass that data."
        )
    if stored.fingerprint not in (None, dataset.fingerprint):
        note("The data or its groups differ from what filled the table, whose scores may not hold for it.")
    dataset = for_task(dataset, pipeline.task)
    note(f"Fitting {describe(table.steps, row)} on {len(dataset):,} examples.")
    with _explained("Fitting"):
        return pipeline.fit(configuration, dataset.X, dataset.given_y, table.metadata.seed or 0)


@contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except PipequantError:
        raise
    except Exception as problem:  # an estimator may raise anything
        reason = str(problem).strip().partition("\n")[0]
        raise PipequantError(
            f"{doing} failed with {type(problem).__name__}: {reason} Check that the data is like that of the table."
        ) from problem
