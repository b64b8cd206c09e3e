"""What a run's table says about itself. Tables get shared, so none of it names a path or a host."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from pipequant import __version__
from pipequant.space import Space
from pipequant.table.metadata import Metadata
from pipequant.table.writing import configuration_schema

if TYPE_CHECKING:
    from pipequant.evaluation.datasets import Dataset
    from pipequant.evaluation.pipeline import Pipeline
    from pipequant.evaluation.scores import Scores
    from pipequant.evaluation.splits import Splits
    from pipequant.table.table import Table

_LIBRARIES = ("scikit-learn", "numpy", "scipy", "pandas", "pillow", "mahotas", "tensorflow")


def table_schema(space: Space, scores: Scores) -> pl.Schema:
    numbers = [*scores.columns, "seconds", *(f"seconds_{step}" for step in space.step_names)]
    columns: dict[str, Any] = {"dataset": pl.String, **configuration_schema(space), "fold": pl.Int64}
    return pl.Schema(columns | dict.fromkeys(numbers, pl.Float64) | {"failure": pl.String})


def describe(
    kind: str,
    pipeline: Pipeline,
    scores: Scores,
    data: Sequence[tuple[Dataset, Splits]],
    seed: int,
    origin: Mapping[str, Any],
    folder: Path,
) -> Metadata:
    """The metadata of a table that lies in `folder`."""
    built = pipeline.to_json()
    if built["modules"]:
        built = built | {
            "modules": Path(os.path.relpath(Path(built["modules"]).resolve(), folder.resolve())).as_posix()
        }
    datasets = {
        dataset.name: {
            "fingerprint": dataset.fingerprint,
            "kind": dataset.kind,
            "task": pipeline.task,
            "rows": len(dataset),
            "target": dataset.target,
            "group_column": dataset.group_column,
            "splits": splits.to_json(),
        }
        for dataset, splits in data
    }
    repeatable = {"seed": seed, "definitions": pipeline.fingerprints(), "scores": scores.fingerprint}
    return Metadata(
        kind=kind,
        space=pipeline.space,
        metric=scores.metric,
        maximized=tuple(scores.maximized),
        pipeline=built,
        datasets=datasets,
        origin={**origin, **repeatable, "versions": versions()},
    )


def stored_pipeline(table: Table) -> dict[str, Any]:
    """What `Pipeline.from_json` takes. The folder of the user's modules is stored relative to the table's."""
    built, files = table.metadata.pipeline, table.stored.rows
    if built.get("modules") and isinstance(files, tuple):
        return built | {"modules": str(files[0].resolve().parent / built["modules"])}
    return built


def is_resumable(metadata: Metadata | None) -> bool:
    """Whether a table was made by evaluating a pipeline, so that it can be told which of its rows still hold."""
    return metadata is not None and metadata.kind in ("grid", "search") and "definitions" in metadata.origin


def versions() -> dict[str, str]:
    """Of those that are installed."""
    found = {"python": platform.python_version(), "pipequant": __version__}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
