"""Tells rows in our own layout from what needs importing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.importers.sheets import layout_steps
from pipequant.space import cells
from pipequant.table.database import explained
from pipequant.table.result_sheets import in_layout
from pipequant.table.sheets import Sheet, read_cells
from pipequant.table.sources import PLAIN, is_parquet, locate
from pipequant.table.table import Stored

_LOG_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".json", ".jsonl", ".log", ".eval")
_LOG_FILES = ("runhistory.json", "oracle.json")


def stored_rows(source: Any, metric: str) -> Stored | Sheet | None:
    """Rows in our layout; or the cells of a sheet that needs importing; or None for any other log."""
    if isinstance(source, str | os.PathLike):
        return _from_path(source, metric)
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        return locate([os.fspath(name) for name in source])
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, Mapping) and "loss" in source:
        columns = {name: cells(values) if "__" in name else values for name, values in source.items()}
        with explained("Can't read these columns:"):
            rows = pl.DataFrame(columns, strict=False)
    elif hasattr(source, "__arrow_c_stream__") and not _is_log(
        list(map(str, getattr(source, "columns", ())))
    ):
        rows = pl.DataFrame(_unmixed(source) if hasattr(source, "iloc") else source)
    else:
        return None
    return Stored("data", rows, PLAIN) if _is_ours(rows, metric) else Sheet(rows, ".")


def _from_path(name: str | os.PathLike[str], metric: str) -> Stored | Sheet | None:
    path = Path(name).expanduser()
    if path.suffix.lower() in _LOG_SUFFIXES or any((path / log).is_file() for log in _LOG_FILES):
        return None
    if path.is_file() and not is_parquet(path):
        sheet = read_cells(path)
        if not _is_ours(sheet.frame, metric, has_types=False):
            return sheet
        rows = in_layout(sheet, path)
        return Stored(os.fspath(name), rows, PLAIN, {path: rows.schema})
    stored = locate([os.fspath(name)])
    if not path.is_file() or stored.metadata != PLAIN:
        return stored
    with explained(f"Can't read {name}:"):
        scan = pl.scan_parquet(path, glob=False)
        # Where there are folds, the columns and their types tell the layout.
        is_ours = _is_ours((scan.head(1) if "fold" in scan.collect_schema() else scan).collect(), metric)
    return stored if is_ours else None


def _is_ours(rows: pl.DataFrame, metric: str, *, has_types: bool = True) -> bool:
    has_our_names = "loss" in rows and any(name.count("__") > 1 for name in rows.columns)
    is_laid_out = has_our_names or bool(layout_steps(rows, metric, has_types=has_types))
    return rows.is_empty() or (is_laid_out and not _is_log(rows.columns))


def _is_log(names: list[str]) -> bool:
    if not names or {"fold", "loss"} <= set(names):
        return False
    from pipequant.importers.sources import is_log  # the readers are slow to import

    return is_log(names)


def _unmixed(frame: Any) -> Any:
    """A pandas frame with text in place of values of several types, such as 1 and "auto"."""
    objects = {name: column for name, column in frame.items() if column.dtype == object}
    mixed = {name: column for name, column in objects.items() if column.dropna().map(type).nunique() > 1}
    return frame.assign(**{str(name): column.map(str, na_action="ignore") for name, column in mixed.items()})
