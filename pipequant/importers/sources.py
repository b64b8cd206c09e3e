"""Recognises a log by its content, and hands it to its reader."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import (
    ax_logs,
    columns,
    eval_logs,
    mlflow_stores,
    optuna_logs,
    sheets,
    sklearn_logs,
    smac_logs,
    trackers,
    tuners,
)
from pipequant.importers.log import ImportOptions, Log
from pipequant.importers.stores import database_copy, read_json
from pipequant.table.cells import respelled
from pipequant.table.sheets import Sheet, read_cells

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_LOGS = re.compile(r"(?i)mlruns|.*\.([ct]sv|xlsx?|ods|parquet|db|sqlite3?|log|jsonl?|md)")


def source_path(source: object) -> Path | None:
    """The file or folder that `source` names, Optuna's `sqlite:///` form included."""
    if not isinstance(source, str | os.PathLike):
        return None
    return Path(os.fspath(source).removeprefix("sqlite:///")).expanduser()


def read_log(source: Any, options: ImportOptions) -> Log:
    if not (path := source_path(source)):
        return _read_object(source, options)
    try:
        return _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    except PipequantError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as problem:
        raise PipequantError(
            f"{path} has a record that does not fit its format ({problem!r}). "
            "Copy it again, or export the trials as CSV."
        ) from problem


def _read_object(source: Any, options: ImportOptions) -> Log:
    if isinstance(source, Sheet):
        return _read_frame(source.frame, options, source.decimal)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _read_frame(source.lazy().collect(), options)
    if isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items")):
        if sklearn_logs.recognises([str(name) for name in source]):
            return sklearn_logs.from_live(source, options)
        return _read_frame(columns.live_frame(source), options)
    if hasattr(source, "get_trials") and hasattr(source, "directions"):
        return optuna_logs.from_study(source, options)
    if any(hasattr(source, name) for name in ("cv_results_", "param_grid", "param_distributions")):
        return sklearn_logs.from_search(source, options)
    if hasattr(source, "save_to_json_file"):
        return ax_logs.from_client(source, options)
    return _read_records(source.trials if hasattr(source, "idxs_vals") else source, options)


def _read_records(records: Any, options: ImportOptions) -> Log:
    if not (isinstance(records, list) and records and all(isinstance(record, Mapping) for record in records)):
        raise PipequantError(
            f"Can't read results from this {type(records).__name__}. Pass a path, a data frame, a fitted "
            "scikit-learn search, its cv_results_, an Optuna study, Hyperopt's Trials or an Ax client."
        )
    if records[0].keys() >= {"record_id", "validation_loss", "config", "learner"}:
        return tuners.from_flaml(records)
    if records[0].keys() >= {"tid", "misc", "result"}:
        return tuners.from_hyperopt(records)
    return _read_frame(columns.text_frame(list(map(columns.without_none, records))), options)


def _read_frame(frame: pl.DataFrame, options: ImportOptions, decimal: str = ".") -> Log:
    if frame.is_empty():
        raise PipequantError("The log holds no trials. Import it once the search has run.")
    # polars would take such a name for a pattern
    patterns = {name: f"({name})" for name in frame.columns if re.fullmatch(r"\*|\^.*\$", name)}
    frame = respelled(frame.rename(patterns), decimal)
    header = [] if options.get("wide") or options.get("long") else frame.columns  # no tool writes those
    if sklearn_logs.recognises(header):
        return sklearn_logs.from_frame(frame, options)
    if optuna_logs.recognises(header):
        return optuna_logs.from_frame(frame)
    form = trackers.recognised(header)
    # `name`, `state` and `runtime` are also the columns of an experiment on cold and warm starts
    if form and (columns.find(frame, "state") is None or columns.find_states(frame) is not None):
        return trackers.from_frame(columns.spread(frame), form, options)
    return sheets.from_frame(columns.spread(frame), options)


def _read_folder(folder: Path, options: ImportOptions) -> Log:
    if any(folder.glob("*/meta.yaml")):
        return mlflow_stores.from_folder(folder, options)
    if trials := sorted(folder.glob("trial_*/trial.json")):
        return tuners.from_keras_tuner(trials)
    logs = _below(folder, "runhistory.json") or [
        file.parent for file in _below(folder, "oracle.json") if file.parent != folder
    ]
    if not logs and (reports := _below(folder, "result.json")):
        return trackers.from_ray_files(reports, options)
    if not logs and (evaluations := eval_logs.files_in(folder)):
        return eval_logs.from_files(evaluations)
    logs = logs or sorted(file for file in folder.iterdir() if _LOGS.fullmatch(file.name))
    if len(logs) != 1:
        shown = f": {', '.join(map(str, logs[:5]))}" if logs else ""
        raise PipequantError(f"{folder} holds {len(logs)} logs{shown}. Name one log's file or folder.")
    return read_log(logs[0], options)


def _below(folder: Path, name: str) -> list[Path]:
    """The files of this name that lie nearest, at most three folders down."""
    return next(filter(None, (sorted(folder.glob("*/" * depth + name)) for depth in range(4))), [])


def _read_file(file: Path, options: ImportOptions) -> Log:
    if not file.is_file():
        raise PipequantError(f"{file} does not exist. Name a search log, or its folder.")
    with file.open("rb") as opened:
        start = opened.read(256)
    if eval_logs.tool_of(file):
        return eval_logs.from_files([file])
    if file.suffix.lower() in _PICKLES or re.match(rb"\x80[\x02-\x05]", start):
        return _read_object(_unpickled(file, options), options)
    if start.startswith(b"SQLite format 3\0"):
        with database_copy(file) as (url, tables):
            if tables >= {"studies", "trials", "trial_params"}:
                return optuna_logs.from_database(url, options)
            if tables >= {"experiments", "runs", "params"}:
                return mlflow_stores.from_store(url, options)
        raise PipequantError(f"{file} is a database, but not Optuna's or MLflow's. Export its runs as CSV.")
    if re.match(rb'[\xef\xbb\xbf\xfe\xff\s]*\[?\s*\{\s*"', start.replace(b"\0", b"")):
        return optuna_logs.from_journal(file, options) if b'"op_code"' in start else _read_json(file, options)
    sheet = read_cells(file, sheet=options.get("sheet"), header=bool(options.get("wide")))
    return _read_object(sheet, options)


def _unpickled(file: Path, options: ImportOptions) -> object:
    if not options.get("unpickle"):
        raise PipequantError(f"{file} is a pickle, which can run any code. If you trust it, add --unpickle.")
    import joblib

    try:
        return joblib.load(file)
    except Exception as problem:  # a pickle may raise anything
        raise PipequantError(
            f"Can't load {file} ({problem!r:.200}). Install what wrote it, or export its trials."
        ) from problem


def _read_json(file: Path, options: ImportOptions) -> Log:
    if isinstance(stored := read_json(file), list):
        return _read_records(stored, options)
    if stored.keys() >= {"data", "configs"}:
        return smac_logs.from_history(stored, file)
    if ax_logs.recognises(stored):
        return ax_logs.from_snapshot(stored, options)
    # By default, pandas writes each column as a dictionary by row number.
    by_row = {name: cells for name, cells in stored.items() if isinstance(cells, dict)}
    stored |= {name: list(cells.values()) for name, cells in by_row.items() if "".join(cells).isdecimal()}
    if "columns" in stored or not all(isinstance(cells, list) for cells in stored.values()):
        raise PipequantError(
            f"{file} is JSON, but no known log or list of trials. For SMAC, name runhistory.json or its folder; "
            "for Keras Tuner, the project's folder. Save a pandas frame with orient='records'."
        )
    return _read_object(stored, options)
