"""Optuna's studies: live, in a storage that Optuna opens, or as `trials_dataframe()`."""

import logging
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, Trial, from_trials
from pipequant.importers.stores import chosen_study

_OWN = re.compile(
    r"(?i)(params|values?|\w+_attrs|datetime|intermediate|distributions)_|(value|number|state|duration)$"
)
_VALUE = re.compile(r"(?i)values?(_.+)?")
_CONSTRAINT = re.compile(r"(?i)(system_attrs_)?constraints($|[:_])")


def from_database(url: str, options: ImportOptions) -> Log:
    """From a copy, which is upgraded if an older Optuna wrote it."""
    from optuna.exceptions import OptunaError
    from optuna.storages import RDBStorage
    from sqlalchemy.exc import SQLAlchemyError
    from sqlalchemy.pool import NullPool

    # Optuna's migrations reconfigure all logging unless the root logger has a handler.
    logging.getLogger().addHandler(handler := logging.NullHandler())
    try:
        storage = RDBStorage(
            url, {"poolclass": NullPool}, skip_compatibility_check=True, skip_table_creation=True
        )
        if storage.get_current_version() not in storage.get_all_versions():
            raise PipequantError("This is from a newer Optuna than the one installed. Upgrade optuna.")
        if storage.get_current_version() != storage.get_head_version():
            with warnings.catch_warnings(action="ignore"):
                storage.upgrade()
        return _from_storage(storage, "an Optuna database", options)
    except (OptunaError, SQLAlchemyError, RuntimeError, AssertionError) as problem:
        raise PipequantError(f"Optuna can't read it ({problem!r:.200}). Copy it again.") from problem
    finally:
        logging.getLogger().removeHandler(handler)


def from_journal(file: Path, options: ImportOptions) -> Log:
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    return _from_storage(JournalStorage(JournalFileBackend(str(file))), "an Optuna journal", options)


def _from_storage(storage: Any, form: str, options: ImportOptions) -> Log:
    from optuna import get_all_study_names, load_study

    studies = {name: load_study(study_name=name, storage=storage) for name in get_all_study_names(storage)}
    wanted = options.get("study")
    counts = {
        name: wanted in (None, name) and len(studies[name].get_trials(deepcopy=False)) for name in studies
    }
    return from_study(studies[chosen_study(counts, wanted, "study")], options, form)


def from_study(study: Any, options: ImportOptions, form: str = "an Optuna study") -> Log:
    """A row per trial or, with `fidelity`, per intermediate value."""
    stored, count = study.get_trials(deepcopy=False), len(study.directions)
    unnamed = ["value"] if count == 1 else [f"values_{index}" for index in range(count)]
    metrics, curves = study.metric_names or unnamed, options.get("fidelity") in (True, "step")
    trials = [row for trial in stored for row in _rows(trial, metrics, curves=curves)]
    maximize = {name: way.name == "MAXIMIZE" for name, way in zip(metrics, study.directions, strict=True)}
    log = from_trials(f"{form} (study {study.study_name!r})", trials, maximize, "step")
    log.aliases = dict(zip(unnamed, metrics, strict=True)) | {
        f"params_{name}": name for name in log.settings.columns
    }
    for name, kind in {name: kind for trial in stored for name, kind in trial.distributions.items()}.items():
        log.scales[name] = ("log" if kind.log else "linear") if hasattr(kind, "log") else "list"
    return log


def _rows(trial: Any, metrics: list[str], *, curves: bool) -> Iterator[Trial]:
    """Samplers store a list under `constraints`, and `set_constraint` one value under `constraints:NAME`."""
    named = (value for key, value in trial.system_attrs.items() if key.startswith("constraints:"))
    is_infeasible = any(excess > 0 for excess in (*(trial.system_attrs.get("constraints") or ()), *named))
    state = "infeasible" if is_infeasible else trial.state.name
    seconds = trial.duration.total_seconds() if trial.duration else None
    curve = [(step, [value]) for step, value in sorted(trial.intermediate_values.items()) if curves]
    for step, values in curve or [(None, trial.values or [None] * len(metrics))]:
        results = trial.user_attrs | dict(zip(metrics, values, strict=False))
        is_last = not curve or step == curve[-1][0]
        yield Trial(trial.number, trial.params, results, state, seconds if is_last else None, step)


def recognises(header: list[str]) -> bool:
    return any(map(_VALUE.fullmatch, header)) and any(name.lower().startswith("params_") for name in header)


def from_frame(frame: pl.DataFrame) -> Log:
    """From `trials_dataframe()`, which records no direction and writes None as a blank."""
    settings, metrics = columns.under(frame, "params_"), list(filter(_VALUE.fullmatch, frame.columns))
    attributes = {old: new for old, new in columns.under(frame, "user_attrs_").items() if new not in metrics}
    state, number, start, end = (
        columns.find(frame, name) for name in ("state", "number", "datetime_start", "datetime_complete")
    )
    log = Log(
        "Optuna's trials_dataframe()",
        pl.DataFrame([columns.as_text(frame[old]).alias(new) for old, new in settings.items()]),
        frame[[*metrics, *attributes]].rename(attributes),
        metrics,
        unfinished=columns.unfinished([None] * len(frame) if state is None else state),
        marks={} if number is None else {"trial": number},
        aliases=settings | attributes | {name.partition("_")[2]: name for name in metrics if "_" in name},
    )
    for column in (column for column in frame if _CONSTRAINT.match(column.name)):
        bounds = columns.as_text(column).str.extract_all(r"[+-]?(\d[\d.]*(e[+-]?\d+)?|inf)")
        log.reject(bounds.cast(pl.List(pl.Float64), strict=False).list.max() > 0, "infeasible")
    if start is not None and end is not None:
        start, end = (
            columns.as_text(time).str.to_datetime("%F %T%.f", strict=False) for time in (start, end)
        )
        log.marks["seconds"] = (end - start).dt.total_microseconds() / 1e6
    log.add_unmarked(column for column in frame if not _OWN.match(column.name))
    return log
