"""Tells rows in our own layout from what needs importing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.space import cells
from pipequant.table.database import explained
from pipequant.table.sources import PLAIN, locate
from pipequant.table.table import Stored

_LOG_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".json", ".jsonl", ".log")


def stored_rows(source: Any) -> Stored | None:
    """The rows of a table in our layout, or None for what needs importing."""
    if (
        isinstance(source, list | tuple)
        and source
        and all(isinstance(each, str | os.PathLike) for each in source)
    ):
        return locate([os.fspath(each) for each in source])
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() in _LOG_SUFFIXES or _is_log_folder(Path(source)):
            return None
        stored = locate([os.fspath(source)])
        return None if isinstance(stored.rows, pl.DataFrame) and _is_log(stored.rows.columns) else stored
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, Mapping) and "loss" in source and not _is_log(source):
        columns = {name: cells(each) if "__" in name else each for name, each in source.items()}
        with explained("Can't read these columns:"):
            return Stored("data", pl.DataFrame(columns, strict=False), PLAIN)
    if hasattr(source, "__arrow_c_stream__") and not _is_log(getattr(source, "columns", ())):
        return Stored("data", pl.DataFrame(_unmixed(source) if hasattr(source, "iloc") else source), PLAIN)
    return None


def _is_log_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in ("runhistory.json", "oracle.json"))


def _unmixed(frame: Any) -> Any:
    """A pandas frame with text in place of values of several types, such as 1 and "auto"."""
    objects = {name: each for name, each in frame.items() if each.dtype == object}
    mixed = {name: each for name, each in objects.items() if each.dropna().map(type).nunique() > 1}
    return frame.assign(**{str(name): each.map(str, na_action="ignore") for name, each in mixed.items()})


def _is_log(columns: Iterable[object]) -> bool:
    names = [name for name in columns if isinstance(name, str)]
    if not names or {"fold", "loss"} <= set(names):
        return False
    from pipequant.importers.sources import is_log  # the readers are slow to import

    return is_log(names)
