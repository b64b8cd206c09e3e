"""The datasets that a run's options name, and what a table records of them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import TimeSeriesSplit

from pipequant.data.datasets import Dataset, load_dataset
from pipequant.data.splits import Splits
from pipequant.errors import PipequantError, as_list
from pipequant.evaluators.serialization import digest
from pipequant.evaluators.sklearn.answers import answers_of
from pipequant.evaluators.sklearn.arguments import WEIGHT, FitArguments
from pipequant.evaluators.sklearn.definitions.param_grid import searched_by
from pipequant.evaluators.sklearn.folds import VALIDATION, Subset
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.run.settings import PipelineOptions
from pipequant.table.metadata import DatasetFacts

_READING = ("target", "groups", "sample_weight", "drop", "keep", "missing", "test", "near_copies")
"""The options that go straight to `load_dataset`."""
_SOURCE = str | os.PathLike | Dataset


def with_defaults(options: PipelineOptions, pipeline: Any) -> PipelineOptions:
    """A `GridSearchCV` given as the pipeline brings its own `cv` and `scoring`."""
    own = {name: getattr(pipeline, name) for name in ("cv", "scoring") if searched_by(pipeline) is not None}
    complete: Any = {"cv": 5, "test_size": 0.2, **{k: v for k, v in own.items() if v is not None}, **options}
    if options.get("time_order") and not isinstance(complete["cv"], TimeSeriesSplit):
        if not isinstance(folds := complete["cv"], int) or folds < 2:
            raise PipequantError(f"With time_order, cv is a number of 2 or more folds, and not {folds!r}.")
        complete["cv"] = TimeSeriesSplit(int(folds))
    named = FitArguments(options.get("sample_weight"), options.get("fit_params")).named
    return complete | {"sample_weight": named.pop(WEIGHT, None), "fit_params": named}


def load_datasets(
    data: Any,
    y: Any,
    options: PipelineOptions,
    task: str,
    stored: Mapping[str, DatasetFacts],
    parse_cells: bool,
) -> list[Dataset]:
    y = y.toarray() if sparse.issparse(y) else y
    sources = _sources(data, y, options.get("name"))
    if len(sources) > 1 and "test" in options:
        raise PipequantError("A test set belongs to one dataset. Run each with its own, into the same table.")
    reading: dict[str, Any] = {name: value for name, value in options.items() if name in _READING}
    reading |= {"time_order": isinstance(options["cv"], TimeSeriesSplit), "parse_cells": parse_cells}
    datasets: dict[str, Dataset] = {}
    for wanted, source in sources:
        dataset = load_dataset(
            source, y, name=wanted, labelled=task != "unsupervised", stored=stored, **reading
        )
        dataset = replace(dataset, name=wanted or dataset.name)
        if datasets.setdefault(dataset.name, dataset) is not dataset:
            raise PipequantError(f"Two datasets are called {dataset.name!r}. Give each its own --name.")
    return list(datasets.values())


def _sources(data: Any, y: Any, name: Any) -> list[tuple[Any, Any]]:
    """With their names, if given. `data` is one dataset, a list of files and folders, or a dict of datasets."""
    names, sources = as_list(name), [data]
    if y is None and isinstance(data, list | tuple) and all(isinstance(one, _SOURCE) for one in data):
        sources = list(data)
    if y is None and isinstance(data, Mapping) and not hasattr(data, "target"):
        names, sources = list(map(str, data)), list(data.values())
    if not sources:
        raise PipequantError("No data was given. Pass a folder, a file, a frame, or X and y.")
    if names and len(names) != len(sources):
        raise PipequantError(f"{len(names)} names were given for {len(sources)} datasets. Give one for each.")
    return list(zip_longest(names, sources))


def _column_types(X: Any) -> str | None:
    if not isinstance(X, pd.DataFrame):
        return None
    described = [
        [list(map(str, kind.categories)), kind.ordered]
        if isinstance(kind, pd.CategoricalDtype)
        else str(kind)
        for kind in X.dtypes
    ]
    return digest(["object" if kind == "str" else kind for kind in described])  # text, in pandas 2 and 3


def facts_of(dataset: Dataset, splits: Splits, scores: Scores, arguments: FitArguments) -> DatasetFacts:
    """What the data is, and how it was read and split."""
    return DatasetFacts(
        fingerprint=dataset.fingerprint,
        column_types=_column_types(dataset.X),
        kind=dataset.kind,
        task=scores.task,
        rows=len(dataset),
        target=dataset.target,
        targets=dataset.y.shape[1] if dataset.y.ndim > 1 else None,
        group_column=dataset.group_column,
        weight_column=dataset.recipe.weights,
        drop=dataset.recipe.drop,
        keep=dataset.recipe.keep,
        missing=dataset.recipe.missing,
        recipe=dataset.recipe.to_json(),
        source_digest=dataset.source_digest,
        notes=(*dataset.recipe.notes, *splits.notes),
        fit_arguments=tuple(arguments.named),
        splits=splits.to_json(),
        fold_kind="time_series" if "TimeSeriesSplit" in splits.splitter else "cross_validation",
        validation_to_training=splits.validation_to_training,
        constant=_constant_scores(dataset, splits, scores, arguments),
    )


def _constant_scores(
    dataset: Dataset, splits: Splits, scores: Scores, arguments: FitArguments
) -> dict[str, float]:
    """A diagnosis's yardstick: mean validation scores of each fold's training mean, or of its class shares."""
    rows, dummy = [], DummyRegressor() if scores.task == "regression" else DummyClassifier()
    data = Subset(np.arange(len(dataset)), dataset.y, arguments)
    for train, validation in splits.folds if scores.task != "unsupervised" else ():
        with suppress(Exception):  # a target or scorer that does not suit is reported with the table's rows
            dummy.fit(train, dataset.y[train], data.at(train).arguments.weights)
            answers = answers_of(dummy, validation, dataset.y[train])
            rows.append(scores.of(answers, None, VALIDATION, data.at(validation)))
    means = {name: np.array([row[name] for row in rows], float).mean() for name in rows[0]} if rows else {}
    return {name: float(f"{mean:.8g}") for name, mean in means.items() if np.isfinite(mean)}


def for_task(dataset: Dataset, task: str) -> Dataset:
    """For a regression, with labels such as folder names read as numbers. The fingerprint stays."""
    if task != "regression" or dataset.y.dtype.kind != "U":
        return dataset
    numbers = pd.to_numeric(dataset.y.ravel(), errors="coerce").astype(float).reshape(dataset.y.shape)
    if len(words := dataset.y[~np.isfinite(numbers)]):
        raise PipequantError(
            f"The pipeline ends in regressors, and the target of {dataset.name} holds {str(words[0])!r}, "
            "which is no number. Use classifiers, as the pipeline `tabular` does, or another target."
        )
    return replace(dataset, y=numbers)
