"""Tells rows in our own layout from what needs importing."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.importers import optuna_logs, sklearn_logs, trackers
from pipequant.importers.sheets import layout_steps
from pipequant.space import cells
from pipequant.table.database import explained
from pipequant.table.result_sheets import in_layout
from pipequant.table.sheets import Sheet, read_cells
from pipequant.table.sources import PLAIN, is_parquet, locate
from pipequant.table.table import Stored

_LOG_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".json", ".jsonl", ".log", ".eval")
_IN_LOG_FOLDERS = ("runhistory.json", "oracle.json", "*.eval", "results_*T*.json", "*/results_*T*.json")


def stored_rows(source: Any, metric: str) -> Stored | Sheet | None:
    """Rows in our layout; or the cells of a sheet that needs importing; or None for any other log."""
    if isinstance(source, str | os.PathLike):
        return _from_path(os.fspath(source), metric)
    if isinstance(source, list | tuple) and source and isinstance(source[0], str | os.PathLike):
        return locate([os.fspath(name) for name in source])
    source = source.collect() if isinstance(source, pl.LazyFrame) else source
    if isinstance(source, Mapping) and "loss" in source:
        source = {name: cells(values) if "__" in name else values for name, values in source.items()}
    elif not hasattr(source, "__arrow_c_stream__") or _is_log(list(map(str, getattr(source, "columns", ())))):
        return None
    with explained("Can't read these columns:"):
        rows = pl.DataFrame(_unmixed(source) if hasattr(source, "iloc") else source, strict=False)
    return Stored("data", rows, PLAIN) if _is_ours(rows, metric) else Sheet(rows, ".")


def _from_path(name: str, metric: str) -> Stored | Sheet | None:
    path = Path(name).expanduser()
    if path.suffix.lower() in _LOG_SUFFIXES or any(any(path.glob(files)) for files in _IN_LOG_FOLDERS):
        return None
    if path.is_file() and not is_parquet(path):
        if not _is_ours((sheet := read_cells(path)).frame, metric, has_types=False):
            return sheet
        rows = in_layout(sheet, path)
        return Stored(name, rows, PLAIN, {path: rows.schema})
    if (stored := locate([name])).metadata != PLAIN or not path.is_file():
        return stored
    with explained(f"Can't read {name}:"):
        scan = pl.scan_parquet(path, glob=False)
        # Where there are folds, the columns and their types tell the layout.
        rows = (scan.head(1) if "fold" in scan.collect_schema() else scan).collect()
    return stored if _is_ours(rows, metric) else None


def _is_ours(rows: pl.DataFrame, metric: str, *, has_types: bool = True) -> bool:
    has_our_names = "loss" in rows and any(name.count("__") > 1 for name in rows.columns)
    is_laid_out = has_our_names or bool(layout_steps(rows, metric, has_types=has_types))
    return rows.is_empty() or (is_laid_out and not _is_log(rows.columns))


def _is_log(names: list[str]) -> bool:
    """Whether these columns were written by a search tool or a tracker."""
    recognisers = (sklearn_logs.recognises, optuna_logs.recognises, trackers.recognised)
    return not {"fold", "loss"} <= set(names) and any(recognises(names) for recognises in recognisers)


def _unmixed(frame: Any) -> Any:
    """A pandas frame with text in place of values of several types, such as 1 and "auto"."""
    objects = frame.select_dtypes(object)
    return frame.astype(
        {name: "string" for name in objects if objects[name].dropna().map(type).nunique() > 1}
    )
