"""Recognises a log by its content, and hands it to its reader."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import (
    ax_logs,
    columns,
    eval_logs,
    flaml_logs,
    hyperopt_logs,
    keras_tuner_logs,
    mlflow_stores,
    optuna_logs,
    ray_logs,
    sheets,
    sklearn_logs,
    smac_logs,
    trackers,
)
from pipequant.importers.log import ImportOptions, Log, read_json, text_frame
from pipequant.importers.stores import database_copy
from pipequant.table.cells import respelled
from pipequant.table.sheets import Sheet, read_cells

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_LOGS = re.compile(r"(?i)\.([ct]sv|xlsx?|ods|parquet|db|sqlite3?|log|jsonl?|md)")


def is_log(header: Sequence[str]) -> bool:
    """Whether a table with these columns was written by a search tool or a tracker that is known here."""
    names = list(header)
    return sklearn_logs.recognises(names) or optuna_logs.recognises(names) or bool(trackers.recognised(names))


def source_path(source: object) -> Path | None:
    """The file or folder that `source` names, Optuna's `sqlite:///` form included."""
    if not isinstance(source, str | os.PathLike):
        return None
    return Path(os.fspath(source).removeprefix("sqlite:///")).expanduser()


def read_log(source: Any, options: ImportOptions) -> Log:
    if path := source_path(source):
        with _understood(path):
            return _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    if isinstance(source, Sheet):
        return _read_frame(source.frame, options, source.decimal)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _read_frame(source.lazy().collect(), options)
    if isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items")):
        if sklearn_logs.recognises([str(name) for name in source]):
            return sklearn_logs.from_live(source, options)
        return _read_frame(columns.live_frame(source), options)
    return _read_object(source, options)


def _read_object(source: Any, options: ImportOptions) -> Log:
    if hasattr(source, "get_trials") and hasattr(source, "directions"):
        return optuna_logs.from_study(source, options)
    if any(hasattr(source, name) for name in ("cv_results_", "param_grid", "param_distributions")):
        return sklearn_logs.from_search(source, options)
    if hasattr(source, "save_to_json_file"):
        return ax_logs.from_client(source, options)
    records = source.trials if hasattr(source, "idxs_vals") else source
    if isinstance(records, list) and records and all(isinstance(record, Mapping) for record in records):
        for reader in (flaml_logs, hyperopt_logs):
            if reader.recognises(records):
                return reader.from_records(records)
        filled = [{name: value for name, value in record.items() if value is not None} for record in records]
        return _read_frame(text_frame(filled), options)
    raise PipequantError(
        f"Can't read results from this {type(source).__name__}. Pass a path, a data frame, a fitted "
        "scikit-learn search, its cv_results_, an Optuna study, Hyperopt's Trials or an Ax client."
    )


def _read_frame(frame: pl.DataFrame, options: ImportOptions, decimal: str = ".") -> Log:
    if frame.is_empty():
        raise PipequantError("The log holds no trials. Import it once the search has run.")
    # polars would take such a name for a pattern
    patterns = {name: f"({name})" for name in frame.columns if re.fullmatch(r"\*|\^.*\$", name)}
    frame = respelled(frame.rename(patterns), decimal)
    if options.get("wide") or options.get("long"):
        return sheets.from_frame(frame, options)
    if sklearn_logs.recognises(frame.columns):
        return sklearn_logs.from_frame(frame, options)
    if optuna_logs.recognises(frame.columns):
        return optuna_logs.from_frame(frame)
    form = trackers.recognised(frame.columns)
    # `name`, `state` and `runtime` are also the columns of an experiment on cold and warm starts
    if form and (columns.find(frame, "state") is None or columns.find_states(frame) is not None):
        return trackers.from_frame(frame, form, options)
    return sheets.from_frame(frame, options)


def _read_folder(folder: Path, options: ImportOptions) -> Log:
    if mlflow_stores.is_store(folder):
        return mlflow_stores.from_folder(folder, options)
    if trials := sorted(folder.glob("trial_*/trial.json")):
        return keras_tuner_logs.from_files(trials)
    logs = _below(folder, "runhistory.json") or [
        file.parent for file in _below(folder, "oracle.json") if file.parent != folder
    ]
    if not logs and (reports := _below(folder, "result.json")):
        return ray_logs.from_files(reports, options)
    if not logs and (evaluations := eval_logs.files_in(folder)):
        return eval_logs.from_files(evaluations)
    logs = logs or sorted(
        file for file in folder.iterdir() if _LOGS.fullmatch(file.suffix) and file.is_file()
    )
    if not logs and (folder / "mlruns").is_dir():
        logs = [folder / "mlruns"]
    if not logs:
        raise PipequantError(
            f"{folder} holds no trials of SMAC, Ray Tune, Keras Tuner or MLflow, nor another log. Name the log's file."
        )
    if len(logs) > 1:
        shown = ", ".join(str(log) for log in logs[:5])
        raise PipequantError(f"{folder} holds {len(logs)} logs. Name one of them: {shown}.")
    return _read_folder(logs[0], options) if logs[0].is_dir() else _read_file(logs[0], options)


def _below(folder: Path, name: str) -> list[Path]:
    """The files of this name that lie nearest, at most three folders down."""
    levels = (sorted(folder.glob("*/" * depth + name)) for depth in range(4))
    return next(filter(None, levels), [])


def _read_file(file: Path, options: ImportOptions) -> Log:
    if not file.is_file():
        raise PipequantError(f"{file} does not exist. Name a search log, or its folder.")
    with file.open("rb") as opened:
        start = opened.read(256)
    if eval_logs.tool_of(file):
        return eval_logs.from_files([file])
    if file.suffix.lower() in _PICKLES or re.match(rb"\x80[\x02-\x05]", start):
        return _read_pickle(file, options)
    if start.startswith(b"SQLite format 3\0"):
        with database_copy(file) as (url, tables):
            if tables >= {"studies", "trials", "trial_params"}:
                return optuna_logs.from_database(url, file, options)
            if tables >= {"experiments", "runs", "params"}:
                return mlflow_stores.from_store(url, file, options)
        raise PipequantError(
            f"{file} is an SQLite database, but not Optuna's or MLflow's. Export its runs as CSV."
        )
    if re.match(rb'[\xef\xbb\xbf\xfe\xff\s]*\[?\s*\{\s*"', start.replace(b"\0", b"")):
        return _read_json(file, start, options)
    sheet = read_cells(file, sheet=options.get("sheet"), header=bool(options.get("wide")))
    return _read_frame(sheet.frame, options, sheet.decimal)


def _read_pickle(file: Path, options: ImportOptions) -> Log:
    if not options.get("unpickle"):
        raise PipequantError(
            f"{file} is a pickle, and loading one can run any code. If you trust it, add --unpickle."
        )
    import joblib

    try:
        loaded = joblib.load(file)
    except Exception as problem:  # a pickle may raise anything
        raise PipequantError(
            f"Can't load {file} ({problem!r:.200}). Install what wrote it, or export its trials."
        ) from problem
    if source_path(loaded):
        raise PipequantError(f"{file} holds a path, and no search. Name the log itself.")
    return read_log(loaded, options)


def _read_json(file: Path, start: bytes, options: ImportOptions) -> Log:
    if b'"op_code"' in start:
        return optuna_logs.from_journal(file, options)
    if file.name == "result.json" and b'"training_iteration"' in file.read_bytes():
        return ray_logs.from_files([file], options)
    stored = read_json(file)
    if isinstance(stored, dict):
        if stored.keys() >= {"data", "configs"}:
            return smac_logs.from_history(stored, file)
        if ax_logs.recognises(stored):
            return ax_logs.from_snapshot(stored, options)
        stored = _from_pandas(stored)
    if isinstance(stored, list) or all(isinstance(cells, list) for cells in stored.values()):
        return read_log(stored, options)
    raise PipequantError(
        f"{file} is JSON, but no known log or list of trials. For SMAC, name runhistory.json or its folder; "
        "for Keras Tuner, the project's folder."
    )


def _from_pandas(stored: dict[str, Any]) -> Any:
    """The columns or records in one of the layouts of pandas' `to_json`; anything else as it is."""
    if stored.keys() >= {"schema", "data"}:
        return stored["data"]
    if stored.keys() >= {"columns", "data"}:
        return [dict(zip(stored["columns"], row, strict=True)) for row in stored["data"]]
    if not all(isinstance(cells, dict) for cells in stored.values()):
        return stored
    if all(name.isdecimal() for name in stored):
        return list(stored.values())
    if all(index.isdecimal() for cells in stored.values() for index in cells):
        return {name: list(cells.values()) for name, cells in stored.items()}
    return stored


@contextmanager
def _understood(source: Path) -> Iterator[None]:
    """Records that lack what their format promises give one clear error."""
    try:
        yield
    except PipequantError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as problem:
        raise PipequantError(
            f"{source} has a record that does not fit its format ({problem!r}). "
            "Copy it again, or export the trials as CSV."
        ) from problem
