"""Writes a benchmark's runs as one Parquet file, and reads them back to be judged again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from pipequant.errors import PipequantError
from pipequant.opening import Source, open_table
from pipequant.searching.lookup import lookups
from pipequant.searching.replay import RECORDED, Settings
from pipequant.searching.run_rows import write_runs
from pipequant.studies.benchmarking.parts import Part
from pipequant.table.metadata import KEY, Metadata
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table
from pipequant.table.writing import configuration_schema

Saved = tuple[pl.DataFrame, Metadata]


def save(parts: Sequence[Part], out: str | os.PathLike[str]) -> None:
    """One part is an ordinary table of runs. Several are numbered by the column `benchmark_part`."""
    if len(parts) == 1:
        write_runs(parts[0].rows.lazy(), parts[0].metadata, out)
        return
    frames = [part.rows.cast({pl.selectors.enum(): pl.String}) for part in parts]
    numbered = (frame.with_columns(benchmark_part=number) for number, frame in enumerate(frames))
    rows = pl.concat(numbered, how="diagonal_relaxed")
    origin = replace(parts[0].metadata.runs, parts=tuple(part.metadata.to_json() for part in parts))
    write_runs(rows.lazy(), Metadata(origin), out)


def saved_runs(source: Source) -> list[Saved]:
    """The parts that a file or a table of runs holds; none if it is anything else."""
    if isinstance(source, Table):
        return [(source.frame(), source.metadata)] if source.metadata.is_runs else []
    if not isinstance(source, str | os.PathLike) or not (file := Path(source).expanduser()).is_file():
        return []
    try:
        with file.open("rb") as opened:
            stored = pl.read_parquet_metadata(opened).get(KEY)
    except (OSError, pl.exceptions.PolarsError):
        return []
    if stored is None or not (metadata := Metadata.from_json(stored, str(file))).is_runs:
        return []
    rows, parts = (
        pl.read_parquet(file, glob=False),
        [Metadata.from_json(text, str(file)) for text in metadata.runs.parts],
    )
    own = [
        (_own_columns(rows.filter(benchmark_part=number), part), part) for number, part in enumerate(parts)
    ]
    return own or [(rows, metadata)]


def _own_columns(rows: pl.DataFrame, metadata: Metadata) -> pl.DataFrame:
    assert metadata.space
    schema = configuration_schema(metadata.space)

    def typed(column: pl.Series) -> pl.Series:
        kind = schema.get(column.name, column.dtype)
        return column == "true" if (kind, column.dtype) == (pl.Boolean, pl.String) else column.cast(kind)

    kept = {*schema, "loss", "best"}
    return pl.DataFrame(
        [typed(column) for column in rows.drop("benchmark_part") if column.name in kept or column.count()]
    )


def settings_of(metadata: Metadata) -> Settings:
    origin = metadata.runs
    objectives = [f"{name}:{'max' if maximize else 'min'}" for name, maximize in origin.objectives.items()]
    recorded = {name: getattr(origin, name) for name in RECORDED}
    return Settings(**recorded, seed=metadata.seed or 0, objectives=tuple(objectives))


def restored(saved: Sequence[Saved], tables: Sequence[Table]) -> Iterator[Part]:
    """Each saved part with its table: one of those given, or else the one that it names."""
    for rows, metadata in saved:
        origin, table = metadata.runs, _table_of(metadata, tables)
        found = lookups(table, origin.path, propagation=origin.propagation, objectives=origin.objectives)
        part = Part(table, found, rows, metadata)
        if not _agrees(part):
            raise PipequantError(
                f"{part.table.stored.name} no longer holds the errors that the runs of {', '.join(origin.searchers)} "
                "found in it. Name the table that they were replayed on, or replay them again."
            )
        yield part


def _table_of(metadata: Metadata, tables: Sequence[Table]) -> Table:
    origin = metadata.runs
    assert metadata.space
    options = origin.options | {"metric": origin.metric, "maximize": origin.maximize}
    options |= {"dataset": list(origin.first_seeds), "naive": metadata.space.naive}
    for table in tables:
        if table.steps == metadata.space.step_names and origin.first_seeds.keys() <= set(table.datasets):
            return open_table(table, **cast(TableOptions, options))
    try:
        return open_table(list(origin.sources) or origin.table, **cast(TableOptions, options))
    except PipequantError as problem:
        raise PipequantError(
            f"Runs are judged against the table that they were replayed on, {origin.table}, and that can't be "
            f"opened: {problem} Name the table as well: pipequant benchmark RUNS TABLE"
        ) from problem


def _agrees(part: Part) -> bool:
    scored = part.rows.drop_nulls("loss").partition_by("dataset", as_dict=True)
    for lookup in part.lookups:
        if (rows := scored.get((lookup.dataset,))) is None:
            continue
        rows = rows.filter(pool=lookup.pool) if "pool" in rows else rows
        numbers = lookup.numbering.numbers(rows)
        if (numbers < 0).any() or not np.allclose(lookup.errors[lookup.rows(numbers)], rows["loss"], atol=0):
            return False
    return {lookup.dataset for lookup in part.lookups} == part.metadata.runs.first_seeds.keys()
