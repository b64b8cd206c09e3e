"""What a run's table says about itself. Tables get shared, so none of it names a path or a host."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import polars as pl

from pipequant import __version__
from pipequant.data.datasets import Dataset
from pipequant.data.splits import Splits
from pipequant.evaluators.sklearn.baseline import constant_scores
from pipequant.evaluators.sklearn.definitions.pipeline import Pipeline
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.notes import note
from pipequant.space import Space
from pipequant.table.metadata import DatasetFacts, Evaluated, Metadata
from pipequant.table.writing import configuration_schema

_LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas", "pillow", "mahotas", "tensorflow")


def table_schema(space: Space, scores: Scores) -> pl.Schema:
    numbers = [*scores.columns, "seconds", *(f"seconds_{step}" for step in space.step_names)]
    columns: dict[str, Any] = {"dataset": pl.String, **configuration_schema(space), "fold": pl.Int64}
    return pl.Schema(columns | dict.fromkeys(numbers, pl.Float64) | {"failure": pl.String})


def describe(
    searcher: str | None,
    pipeline: Pipeline,
    scores: Scores,
    data: Sequence[tuple[Dataset, Splits]],
    seed: int,
) -> Metadata:
    datasets = {
        dataset.name: DatasetFacts(
            fingerprint=dataset.fingerprint,
            kind=dataset.kind,
            task=pipeline.task,
            rows=len(dataset),
            target=dataset.target,
            group_column=dataset.group_column,
            splits=splits.to_json(),
            constant=constant_scores(dataset, splits, scores),
        )
        for dataset, splits in data
    }
    return Metadata(
        origin=Evaluated(searcher, pipeline.fingerprints(), scores.fingerprint),
        space=pipeline.space,
        metric=scores.metric,
        maximized=tuple(scores.maximized),
        pipeline=pipeline.to_json() | {"modules": None},
        datasets=datasets,
        seed=seed,
        versions=versions(),
    )


def with_versions(metadata: Metadata, now: dict[str, str]) -> Metadata:
    """The metadata of a table that gets more rows from these versions."""
    before = metadata.versions
    if changed := [name for name in now if before.get(name, now[name]) != now[name]]:
        note(
            f"The stored rows come from another version of {', '.join(changed)}. --force computes them again."
        )
    origin = evaluated(metadata)
    return replace(
        metadata, versions=now, origin=replace(origin, earlier_versions=(*origin.earlier_versions, before))
    )


def evaluated(metadata: Metadata) -> Evaluated:
    assert isinstance(metadata.origin, Evaluated)
    return metadata.origin


def is_resumable(metadata: Metadata | None) -> bool:
    """Whether a table was made by evaluating a pipeline, so that it can be told which of its rows still hold."""
    return (
        metadata is not None and isinstance(metadata.origin, Evaluated) and bool(metadata.origin.definitions)
    )


def versions() -> dict[str, str]:
    """Of those that are installed."""
    found = {"python": platform.python_version(), "pipequant": __version__}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
