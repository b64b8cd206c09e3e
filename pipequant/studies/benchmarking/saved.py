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
from pipequant.searching.lookup import Lookup, lookups
from pipequant.searching.registry import Factory
from pipequant.searching.replay import RECORDED, Replayed, Settings, replayed
from pipequant.searching.run_rows import write_runs
from pipequant.table.metadata import Metadata
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table
from pipequant.table.writing import configuration_schema, stored_metadata

Saved = tuple[pl.DataFrame, Metadata]


def save(parts: Sequence[Replayed], out: str | os.PathLike[str]) -> None:
    """One part is an ordinary table of runs. Several are numbered by the column `benchmark_part`."""
    if len(parts) == 1:
        write_runs(parts[0].rows, parts[0].metadata, out)
        return
    numbered = (_as_text(part).with_columns(benchmark_part=number) for number, part in enumerate(parts))
    rows = pl.concat(numbered, how="diagonal_relaxed")
    origin = replace(parts[0].metadata.runs, parts=tuple(part.metadata.to_json() for part in parts))
    write_runs(rows.lazy(), Metadata(origin), out)


def _as_text(part: Replayed) -> pl.DataFrame:
    """Its rows without enums, as those of two replays differ."""
    return part.rows.collect().cast({pl.selectors.enum(): pl.String})


def saved_runs(source: Source) -> list[Saved]:
    """The parts that a file or a table of runs holds; none if it is anything else."""
    if isinstance(source, Table):
        return [(source.frame(), source.metadata)] if source.metadata.is_runs else []
    if not isinstance(source, str | os.PathLike) or not (file := Path(source).expanduser()).is_file():
        return []
    stored = stored_metadata(file)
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


def extended(part: Replayed, factories: dict[str, Factory], jobs: int) -> Replayed:
    """With runs, on the same settings, of those searchers that it lacks."""
    held = part.metadata.runs.searchers
    new = {name: factory for name, factory in factories.items() if name not in held}
    if not new:
        return part
    both = part, replayed(part.table, new, settings_of(part.metadata), jobs)
    rows = pl.concat(map(_as_text, both), how="diagonal_relaxed")
    folds = {lookup.dataset: lookup.folds for lookup in part.lookups}
    # A replay leaves these columns out where all of its trials were whole ones.
    whole = {
        "spent": pl.col("trial"),
        "folds": pl.col("dataset").replace_strict(folds, return_dtype=pl.Int32),
    }
    rows = rows.with_columns(pl.col(name).fill_null(usual) for name, usual in whole.items() if name in rows)
    origin = replace(part.metadata.runs, searchers=(*held, *new))
    return replace(part, rows=rows.lazy(), metadata=replace(part.metadata, origin=origin))


def restored(saved: Sequence[Saved], tables: Sequence[Table]) -> Iterator[Replayed]:
    """Each saved part with its table: one of those given, or else the one that it names."""
    for rows, metadata in saved:
        origin, table = metadata.runs, _table_of(metadata, tables)
        found = lookups(table, origin.path, propagation=origin.propagation, objectives=origin.objectives)
        if not _agrees(rows, found) or {lookup.dataset for lookup in found} != origin.first_seeds.keys():
            raise PipequantError(
                f"{table.stored.name} no longer holds the errors that the runs of {', '.join(origin.searchers)} "
                "found in it. Name the table that they were replayed on, or replay them again."
            )
        yield Replayed(table, found, rows.lazy(), metadata)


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


def _agrees(rows: pl.DataFrame, found: list[Lookup]) -> bool:
    """Whether each trial has the error that the table now gives."""
    scored = rows.drop_nulls("loss").partition_by("dataset", as_dict=True)
    for lookup in found:
        own = scored.get((lookup.dataset,), rows.clear())
        own = own.filter(pool=lookup.pool) if "pool" in own else own
        numbers = lookup.numbering.numbers(own)
        if (numbers < 0).any() or not np.allclose(lookup.errors[lookup.rows(numbers)], own["loss"], atol=0):
            return False
    return True
