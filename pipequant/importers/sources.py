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
from pipequant.importers import columns, factors, optuna_logs, sklearn_logs, smac_logs, trackers
from pipequant.importers.log import (
    MAX_LOG_BYTES,
    ImportOptions,
    Log,
    parse_json,
    parse_json_lines,
    text_frame,
)
from pipequant.table.sheets import read_sheet
from pipequant.table.text import read_text

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_LOGS = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".db", ".sqlite", ".sqlite3", ".log", ".json")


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
        return _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _read_frame(source.lazy().collect(), options)
    if isinstance(source, Mapping) or (hasattr(source, "columns") and hasattr(source, "items")):
        if sklearn_logs.recognises([str(name) for name in source]):
            return sklearn_logs.from_live(source)
        return _read_frame(columns.live_frame(source), options)
    if hasattr(source, "get_trials") and hasattr(source, "directions"):
        return optuna_logs.from_study(source)
    if any(hasattr(source, name) for name in ("cv_results_", "param_grid", "param_distributions")):
        return sklearn_logs.from_search(source)
    if isinstance(source, list) and source and all(isinstance(each, Mapping) for each in source):
        return _read_frame(text_frame(source), options)
    raise PipequantError(
        f"Can't read results from this {type(source).__name__}. Pass a path, a data frame, "
        "a fitted scikit-learn search, its cv_results_, or an Optuna study."
    )


def _read_frame(frame: pl.DataFrame, options: ImportOptions) -> Log:
    if frame.is_empty():
        raise PipequantError("The log holds no trials. Import it once the search has run.")
    # polars would take such a name for a pattern
    patterns = {name: f"({name})" for name in frame.columns if re.fullmatch(r"\*|\^.*\$", name)}
    frame = columns.with_decimal_points(frame.rename(patterns))
    if sklearn_logs.recognises(frame.columns):
        return sklearn_logs.from_frame(frame)
    if optuna_logs.recognises(frame.columns):
        return optuna_logs.from_frame(frame)
    if form := trackers.recognised(frame.columns):
        return trackers.from_frame(frame, form, options)
    return factors.from_frame(frame, options)


def _read_folder(folder: Path, options: ImportOptions) -> Log:
    logs = _below(folder, "runhistory.json")
    if not logs and (reports := _below(folder, "result.json")):
        with _understood(folder):
            return trackers.from_ray_files(reports, options)
    logs = logs or sorted(
        each for each in folder.iterdir() if each.suffix.lower() in _LOGS and each.is_file()
    )
    if not logs:
        raise PipequantError(
            f"{folder} holds no SMAC run, Ray Tune trials or other log. Name the log's file."
        )
    if len(logs) > 1:
        shown = ", ".join(str(each) for each in logs[:5])
        raise PipequantError(f"{folder} holds {len(logs)} logs. Name one of them: {shown}.")
    return _read_file(logs[0], options)


def _below(folder: Path, name: str) -> list[Path]:
    """The files of this name that lie nearest, at most three folders down."""
    levels = (sorted(folder.glob("*/" * depth + name)) for depth in range(4))
    return next(filter(None, levels), [])


def _read_file(file: Path, options: ImportOptions) -> Log:
    if not file.is_file():
        raise PipequantError(f"{file} does not exist. Name a search log, or a SMAC or Ray Tune folder.")
    with file.open("rb") as opened:
        start = opened.read(256)
    if file.suffix.lower() in _PICKLES or re.match(rb"\x80[\x02-\x05]", start):
        raise PipequantError(
            f"{file} is a pickle, and loading one can run code, so pipequant never does. If you trust it, "
            "load it yourself and pass the search or study to pipequant.import_results."
        )
    if start.startswith(b"SQLite format 3\0"):
        with _understood(file):
            return optuna_logs.from_sqlite(file, options.get("study"))
    if re.match(rb'[\xef\xbb\xbf\xfe\xff\s]*\[?\s*\{\s*"', start.replace(b"\0", b"")):
        with _understood(file):
            return _read_json(file, options)

    def as_written(name: str) -> bool:
        return name != options.get("metric") and not sklearn_logs.SCORES.match(name)

    return _read_frame(read_sheet(file, text=as_written, sheet=options.get("sheet")), options)


def _read_json(file: Path, options: ImportOptions) -> Log:
    content = read_text(file, MAX_LOG_BYTES)
    if re.match(rb'\s*\{[^\n]*"op_code"', content[:1000]):
        return optuna_logs.from_journal(parse_json_lines(content, file), file, options.get("study"))
    if file.name == "result.json":
        return trackers.from_ray_files([file], options)
    by_line = re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", content)
    stored = parse_json_lines(content, file) if by_line else parse_json(content, file)
    if isinstance(stored, dict) and stored.keys() >= {"data", "configs"}:
        return smac_logs.from_history(stored, file)
    if isinstance(stored, list) or all(isinstance(each, list) for each in stored.values()):
        return read_log(stored, options)
    raise PipequantError(
        f"{file} is JSON, but no SMAC run history, Optuna journal or list of trials. "
        "For SMAC, name runhistory.json or its folder."
    )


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
