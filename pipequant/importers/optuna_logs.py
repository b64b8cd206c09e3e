"""Optuna's studies: live, in a storage that Optuna opens, or as `trials_dataframe()`."""

from __future__ import annotations

import logging
import re
import shutil
import tempfile
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, because, numbers, text_frame
from pipequant.importers.stores import chosen_study

_OWN = re.compile(
    r"(?i)(params|values?|\w+_attrs|datetime|intermediate|distributions)_|(value|number|state|duration)$"
)
_CONSTRAINT = re.compile(r"(?i)(system_attrs_)?constraints($|[:_])")


def from_database(url: str, file: Path, options: ImportOptions) -> Log:
    """From a copy, which is upgraded if an older Optuna wrote it."""
    from optuna.exceptions import OptunaError
    from optuna.storages import RDBStorage
    from sqlalchemy.exc import SQLAlchemyError
    from sqlalchemy.pool import NullPool

    try:
        storage = RDBStorage(
            url, {"poolclass": NullPool}, skip_compatibility_check=True, skip_table_creation=True
        )
        if storage.get_current_version() not in storage.get_all_versions():
            raise PipequantError(f"{file} is from a newer Optuna than the one installed. Upgrade optuna.")
        if storage.get_current_version() != storage.get_head_version():
            _upgrade(storage)
        return _from_storage(storage, "an Optuna database", file, options)
    except (OptunaError, SQLAlchemyError, RuntimeError, AssertionError) as problem:
        raise PipequantError(f"Optuna can't read {file} ({problem!r:.200}). Copy it again.") from problem


def _upgrade(storage: Any) -> None:
    """Optuna's migrations reconfigure all logging unless the root logger has a handler."""
    logging.getLogger().addHandler(handler := logging.NullHandler())
    try:
        with warnings.catch_warnings(action="ignore"):
            storage.upgrade()
    finally:
        logging.getLogger().removeHandler(handler)


def from_journal(file: Path, options: ImportOptions) -> Log:
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    with tempfile.TemporaryDirectory() as scratch:
        storage = JournalStorage(JournalFileBackend(str(shutil.copyfile(file, Path(scratch, "copy.log")))))
        return _from_storage(storage, "an Optuna journal", file, options)


def _from_storage(storage: Any, form: str, file: Path, options: ImportOptions) -> Log:
    import optuna

    studies = {
        name: optuna.load_study(study_name=name, storage=storage)
        for name in optuna.get_all_study_names(storage)
    }
    wanted = options.get("study")
    counts = {name: 0 if wanted else len(study.get_trials(deepcopy=False)) for name, study in studies.items()}
    return from_study(studies[chosen_study(counts, wanted, file, "study")], options, form)


def from_study(study: Any, options: ImportOptions, form: str = "an Optuna study") -> Log:
    """A row per trial or, with `fidelity`, per intermediate value."""
    trials, count = study.get_trials(deepcopy=False), len(study.directions)
    has_curves = any(trial.intermediate_values for trial in trials)
    curves = has_curves and options.get("fidelity") in (True, "step")
    rows = [(trial, *point) for trial in trials for point in _points(trial, count, curves=curves)]
    unnamed = ["value"] if count == 1 else [f"values_{index}" for index in range(count)]
    metrics = list(study.metric_names or unnamed)
    results = [numbers(name, (values[index] for *_, values in rows)) for index, name in enumerate(metrics)]
    log = _log(f"{form} (study {study.study_name!r})", [trial for trial, *_ in rows], pl.DataFrame(results))
    log.maximize = {name: way.name == "MAXIMIZE" for name, way in zip(metrics, study.directions, strict=True)}
    log.aliases |= dict(zip(unnamed, metrics, strict=True))
    if curves:
        log.marks["budget"] = numbers("step", (step for _, step, _ in rows))
    elif has_curves:
        log.notes.append(
            "The trials have intermediate values. --fidelity keeps these, and the pruned trials."
        )
    return log


def _points(trial: Any, count: int, *, curves: bool) -> list[tuple[int | None, list[float | None]]]:
    if curves and trial.intermediate_values:
        return [(step, [value]) for step, value in sorted(trial.intermediate_values.items())]
    return [(None, trial.values or [None] * count)]


def _log(form: str, trials: list[Any], results: pl.DataFrame) -> Log:
    attributes = text_frame([trial.user_attrs for trial in trials]).drop(results.columns, strict=False)
    settings = text_frame([trial.params for trial in trials])
    kinds = {name: kind for trial in trials for name, kind in trial.distributions.items()}
    ranged = {name: kind.log for name, kind in kinds.items() if hasattr(kind, "log")}
    reasons = columns.unfinished(pl.Series([trial.state.name for trial in trials], dtype=pl.String))
    number = pl.Series("number", [trial.number for trial in trials], pl.Int64)
    seconds = numbers(
        "duration", (_seconds(trial.datetime_start, trial.datetime_complete) for trial in trials)
    )
    return Log(
        form,
        settings,
        pl.DataFrame([*results, *attributes]),
        results.columns,
        exact=True,
        unfinished=reasons.set(pl.Series(map(_is_infeasible, trials), dtype=pl.Boolean), "infeasible"),
        marks={"trial": number, "seconds": seconds.set(~number.is_last_distinct(), None)},
        aliases={f"params_{name}": name for name in settings.columns}
        | {f"user_attrs_{name}": name for name in attributes.columns},
        listed=set(settings.columns) - set(ranged),
        ranged=ranged,
    )


def _is_infeasible(trial: Any) -> bool:
    """Samplers store a list under `constraints`, and `set_constraint` one value under `constraints:NAME`."""
    stored = trial.system_attrs
    named = (value for key, value in stored.items() if key.startswith("constraints:"))
    return any(excess > 0 for excess in (*(stored.get("constraints") or ()), *named))


def _seconds(start: object, end: object) -> float | None:
    try:
        return (datetime.fromisoformat(str(end)) - datetime.fromisoformat(str(start))).total_seconds()
    except (ValueError, TypeError):
        return None


def _is_value(name: str) -> bool:
    return bool(re.fullmatch(r"values?(_.+)?", name, re.IGNORECASE))


def recognises(header: list[str]) -> bool:
    return any(map(_is_value, header)) and any(name.lower().startswith("params_") for name in header)


def from_frame(frame: pl.DataFrame) -> Log:
    """From `trials_dataframe()`, which records no direction and writes None as a blank."""
    settings, attributes = columns.under(frame, "params_"), columns.under(frame, "user_attrs_")
    metrics = list(filter(_is_value, frame.columns))
    attributes = {column: name for column, name in attributes.items() if name not in metrics}
    log = Log(
        "Optuna's trials_dataframe()",
        pl.DataFrame([columns.as_text(frame[column]).alias(name) for column, name in settings.items()]),
        pl.DataFrame(
            [*map(frame.get_column, metrics), *(frame[old].alias(new) for old, new in attributes.items())]
        ),
        metrics,
        aliases=settings | attributes | {name.partition("_")[2]: name for name in metrics if "_" in name},
    )
    state, number, start, end = (
        columns.find(frame, name) for name in ("state", "number", "datetime_start", "datetime_complete")
    )
    log.unfinished = columns.unfinished(pl.Series([None] * len(frame)) if state is None else state)
    for column in (column for column in frame if _CONSTRAINT.match(column.name)):
        bounds = columns.as_text(column).str.extract_all(r"[+-]?(\d[\d.]*(e[+-]?\d+)?|inf)")
        broken = bounds.cast(pl.List(pl.Float64), strict=False).list.max() > 0
        log.unfinished = because(log.unfinished, broken, "infeasible")
    if number is not None:
        log.marks["trial"] = number
    if start is not None and end is not None:
        log.marks["seconds"] = numbers("duration", map(_seconds, start, end))
    log.add_unmarked(column for column in frame if not _OWN.match(column.name))
    return log
