"""The options that `grid`, `search` and `estimate` share, and the datasets that they name."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from joblib import cpu_count

from pipequant.data.datasets import Dataset, load_dataset
from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.sklearn.definitions.param_grid import searched_by

MAX_JOBS = 1024


class RunOptions(TypedDict, total=False):
    """`grid` describes each."""

    param_grid: Any
    naive: dict[str, Any] | None
    target: str | None
    groups: Any
    name: str | Sequence[str] | None
    cv: Any
    test_size: float
    scoring: Any
    seed: int
    jobs: int | None
    scheduler: Any
    timeout: float | None
    out: str | os.PathLike[str] | None
    force: bool
    prune: bool
    retry: bool


class _Default(int):
    """A number that the caller did not give."""


FOLDS = _Default(5)
_DEFAULTS = RunOptions(cv=FOLDS, test_size=0.2, seed=0, jobs=-1)


def checked(options: RunOptions, pipeline: Any) -> RunOptions:
    """The options with their defaults, which a `GridSearchCV` given as the pipeline may set. None is no value."""
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise unknown("keyword", name, RunOptions.__annotations__)
    own = {} if searched_by(pipeline) is None else _options_of(pipeline)
    pairs = (*_DEFAULTS.items(), *own.items(), *(each for each in options.items() if each[1] is not FOLDS))
    given: Any = {name: value for name, value in pairs if value is not None}
    if Path(given.get("out", "")).suffix.lower() in (".csv", ".tsv", ".json", ".xlsx"):
        raise PipequantError(
            f"A table is a Parquet file, so {given['out']} would mislead. End it in .parquet."
        )
    seed, jobs, timeout = given["seed"], given["jobs"], given.get("timeout", 1)
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise PipequantError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    if not isinstance(jobs, Integral) or jobs == 0 or int(jobs) > MAX_JOBS:
        raise PipequantError(f"jobs is {jobs!r}. Give 1 to {MAX_JOBS} processes, or -1 for one per core.")
    if not isinstance(timeout, Real) or not float(timeout) > 0:
        raise PipequantError(f"The timeout is {timeout!r}. Give a number of seconds above 0.")
    if "timeout" in given:
        given["timeout"] = min(float(timeout), threading.TIMEOUT_MAX)
    return given | {"seed": int(seed), "jobs": int(jobs) if int(jobs) > 0 else max(1, cpu_count() + 1 + jobs)}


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
