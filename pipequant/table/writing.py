"""Writes tables so that a reader sees the old file or the whole new one, never a part."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.space import Space
from pipequant.table.metadata import KEY, Metadata, Origin

_TYPES = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}


def configuration_schema(space: Space) -> dict[str, Any]:
    """The polars type of each column in `space.columns`."""
    schema: dict[str, Any] = dict.fromkeys(space.columns, pl.String)
    for column, hyperparameter in space.hyperparameters.items():
        if hyperparameter.range:
            schema[column] = pl.Int64 if hyperparameter.range.integer else pl.Float64
        else:
            schema[column] = _TYPES[
                next((type(value) for value in hyperparameter.values if value is not None), str)
            ]
    return schema


def configuration_frame(space: Space, configurations: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """One row per configuration, NULL where another algorithm was chosen."""
    schema = configuration_schema(space)
    return pl.DataFrame(
        {column: [configuration.get(column) for configuration in configurations] for column in schema}, schema
    )


def check_output(
    path: str | os.PathLike[str],
    *,
    force: bool = False,
    replaces: type[Origin] | None = None,
    inputs: Iterable[object] = (),
) -> None:
    """Refuse, before any work, an output that can't be written or would replace something of value.

    `replaces` names a kind of table that is cheap to make again, and so may go without `force`.
    `inputs` is what the command reads. The output can't be one of them, or a file in one that is a folder
    (unless that is a table or a report), even with `force`.
    """
    target = Path(path).expanduser()
    for given in inputs if target.exists() else ():
        source = os.path.expanduser(given) if isinstance(given, str | os.PathLike) else ""
        is_within = os.path.isdir(source) and target.resolve().is_relative_to(Path(source).resolve())
        is_output = target.suffix == ".html" or stored_metadata(target) is not None
        if (is_within and not is_output) or (os.path.isfile(source) and target.samefile(source)):
            raise PipequantError(
                f"{target} is an input of this command, and would be lost. Name another file."
            )
    if target.is_dir():
        raise PipequantError(f"{target} is a folder. Name a file to write.")
    if force or not target.exists():
        if target.suffix.lower() in (".csv", ".tsv", ".xlsx", ".json", ".py", ".toml"):
            raise PipequantError(
                f"{target} would not hold what its name says. Tables are Parquet: name it {target.stem}.parquet. "
                'For CSV, run: pipequant sql TABLE "FROM results" --format csv'
            )
        return
    stored = stored_metadata(target)
    if stored is None or type(Metadata.from_json(stored, str(target)).origin) is not replaces:
        raise PipequantError(f"{target} already exists. Name another file, or replace it with --force.")


def stored_metadata(path: Path) -> str | None:
    """What a table says about itself, as JSON. None for any other file."""
    with suppress(OSError, pl.exceptions.PolarsError), path.open("rb") as opened:
        return pl.read_parquet_metadata(opened).get(KEY)
    return None


@contextmanager
def disk_errors(place: Path) -> Iterator[None]:
    """Turn a failure to write during a run into a message."""
    try:
        yield
    except (OSError, sqlite3.Error, pl.exceptions.PolarsError) as problem:
        raise PipequantError(
            f"Could not write {place}: {problem}. The rows saved so far are safe. "
            "Make room on the disk and run the same command again."
        ) from problem


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place once the block has ended well."""
    target = Path(path).expanduser()
    scratch = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_table(rows: pl.DataFrame | pl.LazyFrame, metadata: Metadata, path: str | os.PathLike[str]) -> None:
    """Write rows and metadata as one Parquet file. Callers run `check_output` first."""
    with replacing(path) as scratch:
        rows.lazy().sink_parquet(scratch, metadata={KEY: metadata.to_json()})
