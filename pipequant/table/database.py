"""A DuckDB connection with the macros of `sql/` loaded."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Iterator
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
def macro_source() -> str:
    """Every file of `sql/`, in dependency order."""
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(shipped("sql").glob("*.sql")))


def connect() -> duckdb.DuckDBPyConnection:
    # DuckDB makes the spill folder only when it needs it, and removes it. Its default is the working directory.
    spill = Path(tempfile.gettempdir(), f"pipequant-{uuid.uuid4().hex}")
    connection = duckdb.connect(config={"temp_directory": str(spill)})
    # In a notebook without ipywidgets the bar is off already, and any attempt to set it raises.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("SET enable_progress_bar = false")
    connection.execute(macro_source())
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
