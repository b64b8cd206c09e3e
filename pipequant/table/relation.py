"""A table's files or frame as one DuckDB relation, with the columns that the macros expect."""

from __future__ import annotations

import duckdb
import polars as pl

from pipequant.table.database import explained, parquet_source, quoted
from pipequant.table.table import Stored


def rows_of(connection: duckdb.DuckDBPyConnection, stored: Stored) -> duckdb.DuckDBPyRelation:
    """The rows with `dataset` as text, named after the file where it is absent, and with numbered folds."""
    with explained(f"Can't read {stored.name}:"):
        if isinstance(stored.rows, pl.DataFrame):
            connection.register("_frame", stored.rows)
            rows, stem = connection.table("_frame"), "'data'"
        else:
            rows = connection.sql(f"FROM {parquet_source(stored.rows, len(stored.rows) > 1, '_file')}")
            stem = "parse_filename(_file, true)"
        kinds = {name: kind for name, kind in column_types(rows).items() if name != "_file"}
        present = {name.lower() for name in kinds}
        selected = [] if "dataset" in present else [f"{stem} AS dataset"]
        for name, kind in kinds.items():
            column = f"{quoted(name)}::VARCHAR" if kind.startswith("ENUM") else quoted(name)
            if name.lower() == "fold" and "INT" not in kind:
                selected.append("dense_rank() OVER (ORDER BY fold) - 1 AS fold")
                if "fold_name" not in present:
                    selected.append(f"{column}::VARCHAR AS fold_name")
            elif name.lower() == "dataset" and (len(stored.files) > 1 or kind != "VARCHAR"):
                selected.append(f"coalesce({column}::VARCHAR, {stem}) AS dataset")
            else:
                selected.append(f"{column} AS {quoted(own_spelling(name))}")
        return rows.select(", ".join(selected))


def own_spelling(name: str) -> str:
    """The columns with a meaning of their own may be named in any letter case."""
    return name.lower() if name.lower() in ("dataset", "fold", "loss") else name


def column_types(rows: duckdb.DuckDBPyRelation) -> dict[str, str]:
    return {name: str(kind) for name, kind in zip(rows.columns, rows.types, strict=True)}
