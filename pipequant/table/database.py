"""A DuckDB connection, and the macros of `sql/`."""

from __future__ import annotations

import glob
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb
import polars as pl

from pipequant.errors import PipequantError
from pipequant.resources import shipped

# DuckDB passes these on from its Parquet decoders as they are, without a word on what was being read.
_DAMAGE = (
    "TProtocolException",
    "don't know what type",
    "ZSTD Decompression fail",
    "Snappy decompression fail",
)


@cache
def _files() -> list[str]:
    """The text of each file of `sql/`, in dependency order."""
    return [path.read_text(encoding="utf-8") for path in sorted(shipped("sql").glob("*.sql"))]


def macro_source() -> str:
    return "\n".join(_files())


@cache
def _defined() -> dict[str, int]:
    """Each macro's file."""
    return {name: at for at, text in enumerate(_files()) for name in re.findall(r"MACRO (\w+)", text)}


def _called(sql: str) -> set[int]:
    return {_defined()[word] for word in re.findall(r'(\w+)"?\s*\(', sql.lower()) if word in _defined()}


def load_macros(connection: duckdb.DuckDBPyConnection, sql: str, loaded: set[int]) -> None:
    """Load the macros that a query names, and add their files to `loaded`. All would take longer than most queries."""
    for at in sorted(_called(sql)):
        if at not in loaded:
            loaded.add(at)
            load_macros(connection, re.sub(r"(?m)^\s*--.*", "", _files()[at]), loaded)  # comments aside
            connection.execute(_files()[at])


def connect() -> duckdb.DuckDBPyConnection:
    # DuckDB makes the spill folder only when it needs it, and removes it. Its default is the working directory.
    spill = Path(tempfile.gettempdir(), f"pipequant-{uuid.uuid4().hex}")
    connection = duckdb.connect(config={"temp_directory": str(spill)})
    # In a notebook without ipywidgets the bar is off already, and any attempt to set it raises.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("SET enable_progress_bar = false")
    return connection


@contextmanager
def spilling_early(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Hold DuckDB to 1.25 GB (more on many cores, as each thread needs room), for work that can spill to disk.

    Its own limit is 80% of the machine's memory, and stays in force for queries that may not be able to.
    """
    ((before, smaller),) = connection.execute("""
        SELECT current_setting('memory_limit'), least(
            parse_formatted_bytes(current_setting('memory_limit')), greatest(5, current_setting('threads')) * 250000000
        ) || 'B'
    """).fetchall()
    connection.execute("SET memory_limit = ?", [smaller])
    try:
        yield
    finally:
        connection.execute("SET memory_limit = ?", [before])


def quoted(name: str) -> str:
    """A column's name as an SQL identifier, which can't be bound as a parameter."""
    return '"' + name.replace('"', '""') + '"'


def parquet_source(files: Iterable[Path], differing: bool = False, file_column: str | bool = False) -> str:
    """SQL that reads these files as one. If they are `differing`, a column takes a type that holds all its values."""
    names = duckdb.ConstantExpression([glob.escape(str(file)) for file in files])
    return f"read_parquet({names}, union_by_name = {differing}, filename = {file_column!r}, hive_partitioning = false)"


@contextmanager
def explained(context: str = "", remedy: str = "") -> Iterator[None]:
    """Turn DuckDB's errors into ours. Those raised while polars reads a result arrive as polars errors."""
    try:
        yield
    except duckdb.InterruptException as problem:
        raise KeyboardInterrupt from problem
    except (duckdb.Error, pl.exceptions.ComputeError, pl.exceptions.ShapeError) as problem:
        cause = (
            str(problem).removeprefix("got external error: ").removeprefix("Invalid Input Error: ").strip()
        )
        if any(sign in cause for sign in _DAMAGE):
            cause, remedy = (
                f"A Parquet file is damaged inside ({cause.rstrip(': ')}).",
                "Copy or make it again.",
            )
        raise PipequantError(" ".join(part for part in (context, cause, remedy) if part)) from problem
