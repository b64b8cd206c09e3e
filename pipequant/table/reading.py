"""`open_table`: from anything that holds results to a checked `Table`."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, Unpack

import duckdb
import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.space import Space, Step
from pipequant.table.database import connect, explained, quoted
from pipequant.table.metadata import Metadata
from pipequant.table.sources import PLAIN, locate
from pipequant.table.table import Stored, Table

Source: TypeAlias = "str | os.PathLike[str] | Table | pl.DataFrame | Any"
"""A file, glob, folder or shipped name (or a list of them), a Table, a frame, a fitted search or a study."""

_NUMERIC = ("DOUBLE", "FLOAT", "DECIMAL", "BOOLEAN")
_LOG_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".json", ".log")
_IMPORT = "If this is a search log or a table of factors, convert it with `pipequant import`."


class TableOptions(TypedDict, total=False):
    """How to read a table. Every function that reads one takes these keywords."""

    metric: str | None
    maximize: bool | None
    naive: dict[str, str] | None
    dataset: str | list[str] | None
    where: str | None


def open_table(source: Source, **options: Unpack[TableOptions]) -> Table:
    """Open a table for several analyses, or to query it.

    `metric` names the column to analyse and `maximize` its direction; both default to what the table remembers.
    `naive` maps steps to their naive algorithms. `dataset` and `where` (an SQL condition) keep some rows only.
    """
    for name in options.keys() - TableOptions.__annotations__.keys():
        raise unknown("keyword", name, TableOptions.__annotations__)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Table):
        return _reopened(source, given) if given else source
    if stored := _stored(source):
        return _opened(stored, given)
    from pipequant.table.importers import import_results

    understood = {name: given.pop(name) for name in ("metric", "maximize") if name in given}
    return open_table(import_results(source, **understood), **given)


def open_frame(frame: pl.DataFrame, metadata: Metadata) -> Table:
    """A table that lives in memory."""
    return _opened(Stored("in memory", frame, metadata), {})


def _stored(source: Source) -> Stored | None:
    """The rows of a table in our layout, or None for what needs importing."""
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(each, str | os.PathLike) for each in source)
    ):
        return locate([os.fspath(each) for each in source])
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() in _LOG_SUFFIXES or os.path.isfile(Path(source, "runhistory.json")):
            return None
        stored = locate([os.fspath(source)])
        return None if isinstance(stored.rows, pl.DataFrame) and _is_log(stored.rows.columns) else stored
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if hasattr(source, "__arrow_c_stream__") and not _is_log(getattr(source, "columns", ())):
        return Stored("data", pl.DataFrame(source), PLAIN)
    return None


def _is_log(columns: Iterable[object]) -> bool:
    names = [name for name in columns if isinstance(name, str)]
    if not names or {"fold", "loss"} <= set(names):
        return False
    from pipequant.table.importers import is_log

    return is_log(names)


def _reopened(table: Table, given: dict[str, Any]) -> Table:
    options = {**table.options, **given}
    if "metric" in given and "maximize" not in given and given["metric"] != table.metric:
        options.pop("maximize", None)
    if "where" in given and "where" in table.options:
        options["where"] = f"({table.options['where']}) AND ({given['where']})"
    reopened = _opened(table.stored, options)
    reopened.live_pipeline = table.live_pipeline
    return reopened


def _opened(stored: Stored, options: dict[str, Any]) -> Table:
    connection, metadata = connect(), stored.metadata
    with explained(f"Can't read {stored.name}:"):
        rows = _tidied(_relation(connection, stored), stored)
    columns = {name: str(kind) for name, kind in zip(rows.columns, rows.types, strict=True)}
    metric = _metric(options.get("metric", metadata.metric), columns, stored.name)
    steps = _steps(stored, columns, metric)
    rows.create_view("_all_rows")
    _filtered(connection, rows, options).create_view("results")
    stored_naive = metadata.space.naive if metadata.space else metadata.origin.get("naive", {})
    table = Table(
        stored,
        connection,
        options,
        columns=columns,
        steps=steps,
        metric=metric,
        maximize=options.get("maximize", metric in metadata.maximized),
        naive={**stored_naive, **options.get("naive", {})},
    )
    _check_rows(table)
    return table


def _relation(connection: duckdb.DuckDBPyConnection, stored: Stored) -> duckdb.DuckDBPyRelation:
    if isinstance(stored.rows, pl.DataFrame):
        connection.register("_frame", stored.rows)
        return connection.table("_frame")
    files = [glob.escape(str(file)) for file in stored.rows]
    many = len(files) > 1
    return connection.read_parquet(files, union_by_name=many, filename=many, hive_partitioning=False)


def _tidied(rows: duckdb.DuckDBPyRelation, stored: Stored) -> duckdb.DuckDBPyRelation:
    """The rows with `dataset` as text, named after the file where it is absent, and with whole-number folds."""
    kinds = {name: str(kind) for name, kind in zip(rows.columns, rows.types, strict=True)}
    many = isinstance(stored.rows, tuple) and len(stored.rows) > 1
    if many:
        del kinds["filename"]
        stem = duckdb.SQLExpression("parse_filename(filename, true)")
    else:
        stem = duckdb.ConstantExpression(stored.rows[0].stem if isinstance(stored.rows, tuple) else "data")
    selected = []
    for name, kind in kinds.items():
        column, lowered = duckdb.SQLExpression(quoted(name)), name.lower()
        if lowered == "fold" and "INT" not in kind:
            column = duckdb.SQLExpression("dense_rank() OVER (ORDER BY fold) - 1")
        elif lowered == "dataset" and (many or kind != "VARCHAR"):
            column = duckdb.CoalesceOperator(column.cast("VARCHAR"), stem)
        elif kind.startswith("ENUM"):
            column = column.cast("VARCHAR")
        selected.append(column.alias(lowered if lowered in ("dataset", "fold", "loss") else name))
    if "dataset" not in map(str.lower, kinds):
        selected.insert(0, stem.alias("dataset"))
    return rows.select(*selected)


def _metric(wanted: str, columns: dict[str, str], source: str) -> str:
    numeric = [name for name, kind in columns.items() if "INT" in kind or kind.startswith(_NUMERIC)]
    metric = next((name for name in columns if name.lower() == wanted.lower()), None)
    if metric in numeric:
        return metric
    if metric:
        raise PipequantError(
            f"The column {metric!r} of {source} holds {columns[metric]}, and a metric must be numbers."
        )
    problem = unknown(
        "metric column", wanted, [name for name in numeric if "__" not in name and name != "fold"]
    )
    raise PipequantError(f"{source}: {problem} Name one with --metric. {_IMPORT}")


def _steps(stored: Stored, columns: dict[str, str], metric: str) -> list[str]:
    metadata = stored.metadata
    if metadata.space:
        if missing := [name for name in metadata.space.columns if name not in columns]:
            raise PipequantError(
                f"{stored.name} lacks the column {missing[0]!r} that its metadata names. Rebuild it."
            )
        return metadata.space.step_names
    names = list(columns)
    end = "fold" if "fold" in columns else metric
    steps: list[str] = metadata.origin.get("steps") or [
        name
        for name in names[: names.index(end)]
        if columns[name] == "VARCHAR" and name != "dataset" and "__" not in name
    ]
    if not steps:
        raise PipequantError(
            f"{stored.name} has no steps: no text column that names an algorithm stands before {end!r}. {_IMPORT}"
        )
    Space(tuple(Step(name, ()) for name in steps))  # refuses reserved names
    return steps


def _filtered(
    connection: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, options: dict[str, Any]
) -> duckdb.DuckDBPyRelation:
    if wanted := options.get("dataset"):
        wanted = [wanted] if isinstance(wanted, str) else wanted
        present = [
            name
            for (name,) in connection.execute("SELECT DISTINCT dataset FROM _all_rows ORDER BY 1").fetchall()
        ]
        for name in set(wanted).difference(present):
            raise unknown("dataset", name, map(str, present))
        rows = rows.filter(duckdb.ColumnExpression("dataset").isin(*map(duckdb.ConstantExpression, wanted)))
    if where := options.get("where"):
        with explained(f"Can't filter by {where!r}:"):
            rows = rows.filter(where)
    return rows


def _check_rows(table: Table) -> None:
    where = table.options.get("where")
    if table.query("SELECT 1 FROM results LIMIT 1").is_empty():
        raise PipequantError(
            f"No row of {table.stored.name} meets {where!r}. Loosen the condition."
            if where
            else f"{table.stored.name} has no rows. Name a table with results in it."
        )
    for step, algorithm in table.options.get("naive", {}).items():
        if step not in table.steps:
            raise unknown("step", step, table.steps)
        if table.query(
            f"SELECT 1 FROM _all_rows WHERE {quoted(step)} = $name LIMIT 1", name=algorithm
        ).is_empty():
            table.space.step(step).algorithm(algorithm)
