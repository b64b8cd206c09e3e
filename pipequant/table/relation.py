"""A table's files or frame as one DuckDB relation, with the columns that the macros expect."""

from __future__ import annotations

import glob
from collections import defaultdict

import duckdb
import polars as pl

from pipequant.table.database import explained, quoted
from pipequant.table.sources import mixed_columns
from pipequant.table.table import Stored


def rows_of(connection: duckdb.DuckDBPyConnection, stored: Stored) -> duckdb.DuckDBPyRelation:
    with explained(f"Can't read {stored.name}:"):
        return _tidied(_relation(connection, stored), stored)


def _relation(connection: duckdb.DuckDBPyConnection, stored: Stored) -> duckdb.DuckDBPyRelation:
    if isinstance(stored.rows, pl.DataFrame):
        connection.register("_frame", stored.rows)
        return connection.table("_frame")
    if len(stored.rows) == 1:
        return connection.read_parquet(glob.escape(str(stored.rows[0])), hive_partitioning=False)
    mixed, alike = mixed_columns(stored.schemas, stored.metadata), defaultdict(list)
    for file, schema in stored.schemas.items():
        alike[tuple((name, schema[name]) for name in mixed if name in schema)].append(glob.escape(str(file)))
    parts = []
    for types, files in alike.items():
        texts = ", ".join(f"{quoted(name)}::VARCHAR AS {quoted(name)}" for name, _ in types)
        parts.append(
            f"SELECT * {texts and f'REPLACE ({texts})'} FROM read_parquet({duckdb.ConstantExpression(files)}, "
            "union_by_name = true, filename = '_file', hive_partitioning = false)"
        )
    return connection.sql(" UNION ALL BY NAME ".join(parts))


def column_types(rows: duckdb.DuckDBPyRelation) -> dict[str, str]:
    return {name: str(kind) for name, kind in zip(rows.columns, rows.types, strict=True)}


def _tidied(rows: duckdb.DuckDBPyRelation, stored: Stored) -> duckdb.DuckDBPyRelation:
    """The rows with `dataset` as text, named after the file where it is absent, and with numbered folds."""
    kinds = column_types(rows)
    many = isinstance(stored.rows, tuple) and len(stored.rows) > 1
    if many:
        del kinds["_file"]
        stem = duckdb.SQLExpression("parse_filename(_file, true)")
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
        if lowered == "fold" and "INT" not in kind and "fold_name" not in map(str.lower, kinds):
            selected.append(duckdb.SQLExpression(quoted(name)).cast("VARCHAR").alias("fold_name"))
    if "dataset" not in map(str.lower, kinds):
        selected.insert(0, stem.alias("dataset"))
    return rows.select(*selected)
