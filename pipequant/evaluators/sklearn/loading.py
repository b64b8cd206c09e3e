"""The datasets that a run's options name."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pipequant.data.datasets import Dataset, load_dataset
from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn.definitions.param_grid import searched_by
from pipequant.run.settings import RunOptions


def with_defaults(options: RunOptions, pipeline: Any) -> RunOptions:
    """A `GridSearchCV` given as the pipeline brings its own `cv` and `scoring`."""
    own = {} if searched_by(pipeline) is None else _options_of(pipeline)
    complete: Any = (
        {"cv": 5, "test_size": 0.2} | {k: v for k, v in own.items() if v is not None} | {**options}
    )
    return complete


def _options_of(search: Any) -> dict[str, Any]:
    """Of several scorers, the one that `refit` names comes first, and so becomes the table's metric."""
    scoring = search.scoring
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in (sorted(scoring) if isinstance(scoring, set) else scoring)}
    if isinstance(scoring, Mapping) and search.refit in scoring:
        scoring = {search.refit: scoring[search.refit], **scoring}
    return {"cv": search.cv, "scoring": scoring}


def load_datasets(data: Any, y: Any, options: RunOptions) -> list[Dataset]:
    """`data` is one dataset, a list of files and folders, or a dict from names to datasets."""
    name = options.get("name")
    names: list[Any] = [name] if isinstance(name, str) else list(name or ())
    if y is None and isinstance(data, Mapping) and not hasattr(data, "target"):
        names, sources = list(map(str, data)), list(data.values())
    elif (
        y is None
        and isinstance(data, list | tuple)
        and all(isinstance(each, str | os.PathLike | Dataset) for each in data)
    ):
        sources = list(data)
    else:
        sources = [data]
    if not sources:
        raise PipequantError("No data was given. Pass a folder, a file, a frame, or X and y.")
    if names and len(names) != len(sources):
        raise PipequantError(f"{len(names)} names were given for {len(sources)} datasets. Give one for each.")
    datasets: dict[str, Dataset] = {}
    for source, wanted in zip(sources, names or [None] * len(sources), strict=True):
        dataset = load_dataset(
            source, y, target=options.get("target"), groups=options.get("groups"), name=wanted
        )
        dataset = replace(dataset, name=wanted or dataset.name)
        if datasets.setdefault(dataset.name, dataset) is not dataset:
            raise PipequantError(f"Two datasets are called {dataset.name!r}. Give each its own --name.")
    return list(datasets.values())


def for_task(dataset: Dataset, task: str) -> Dataset:
    """For a regression, with labels such as folder names read as numbers. The fingerprint stays."""
    if task != "regression" or dataset.y.dtype.kind != "U":
        return dataset
    numbers = pd.to_numeric(dataset.y, errors="coerce").astype(float)
    if len(words := dataset.y[~np.isfinite(numbers)]):
        raise PipequantError(
            f"The pipeline ends in regressors, and the target of {dataset.name} holds {str(words[0])!r}, "
            "which is no number. Use classifiers, or another target."
        )
    return replace(dataset, y=numbers)
