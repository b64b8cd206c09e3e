"""For analysts: their own SQL on a table, and the macros for use without pipequant."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Unpack

import duckdb
import polars as pl

from pipequant.errors import PipequantError
from pipequant.opening import Source, open_table
from pipequant.table.database import explained, macro_source, quoted
from pipequant.table.predictions.scoring import required
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table
from pipequant.table.writing import check_output, replacing

_OLDEST_CLIENT = "v1.5.0"
# DuckDB 2 stores if(...) as a function call, while 1.5 knows it only as syntax.
_IF_FOR_OLDER_CLIENTS = (
    'CREATE MACRO "if"(test, yes, otherwise) AS CASE WHEN test THEN yes ELSE otherwise END'
)
# A sum of integers is a HUGEINT, and JSON would quote it, as it would a DECIMAL.
_CASTS = {
    "hugeint": "BIGINT",
    "decimal": "DOUBLE",
    **dict.fromkeys(("interval", "blob", "bit", "map", "union", "variant"), "VARCHAR"),
}


def sql(table: Source, query: str, **options: Unpack[TableOptions]) -> pl.DataFrame:
    """Run a query with the table as `results`, its `predictions` and `examples`, and the macros loaded."""
    opened = open_table(table, **options)
    with explained():
        opened.prepare(query)
        try:
            answer = opened.connection.sql(query)
        except duckdb.CatalogException as problem:
            if not re.search('Table with name "?(predictions|examples)"? ', str(problem), re.IGNORECASE):
                raise
            required(opened, "This query")
            answer = opened.connection.sql(query)
        return pl.DataFrame() if answer is None else pl.DataFrame(_portable(answer))


def _portable(answer: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """The answer with distinct column names, and in types that polars, CSV and JSON can all hold."""
    if answer.columns == ["explain_key", "explain_value"]:  # a plan can't be selected from
        return answer
    answer = answer.select("*")  # numbers the repeats of a name, as a join gives them
    columns = []
    for name, kind in zip(answer.columns, answer.types, strict=True):
        column = duckdb.SQLExpression(quoted(name))
        if cast := _CASTS.get(kind.id):
            column = column.cast(cast)
        columns.append(column.alias(name))
    return answer.select(*columns)


def macros(
    table: Source | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    examples: bool = False,
    **options: Unpack[TableOptions],
) -> str:
    """The macros as one SQL script, for plain DuckDB.

    An `out` that ends in `.duckdb` is a database that holds them, ready for any client. With a `table`, it
    also holds the `results` and their layout. `examples` adds the `predictions` and the `examples`, which are
    the rows of your data. Any other `out` gets the script.
    """
    database = out is not None and Path(out).suffix.lower() in (".duckdb", ".db")
    if table is not None and not database:
        raise PipequantError("A table can only be stored in a database. Add -o FILE.duckdb.")
    opened = None if table is None else open_table(table, **options)
    if examples and opened is not None:
        required(opened, "--examples")
    if out is not None:
        check_output(out, force=force, inputs=opened.files if opened is not None else ())
        with replacing(out) as scratch:
            if database:
                _write_database(scratch, opened, examples)
            else:
                scratch.write_text(macro_source(), encoding="utf-8")
    return macro_source()


def _write_database(file: Path, table: Table | None, examples: bool) -> None:
    with (
        explained(),
        duckdb.connect(file, config={"storage_compatibility_version": _OLDEST_CLIENT}) as database,
    ):
        database.execute(macro_source())
        database.execute(_IF_FOR_OLDER_CLIENTS)
        if table is not None:
            for name in ("results", "predictions", "examples") if examples else ("results",):
                database.from_arrow(table.connection.table(name).to_arrow_reader()).create(name)
            layout = duckdb.ConstantExpression(
                table.query("SELECT to_json(current_layout())::VARCHAR").item()
            )
            kind = table.query("SELECT typeof(current_layout())").item()
            database.execute(
                "CREATE OR REPLACE MACRO current_layout() AS "
                f"coalesce(getvariable('layout'), {layout}::JSON::{kind})"
            )
