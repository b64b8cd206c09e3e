"""Optuna's studies: live, in SQLite, in a journal, or as `trials_dataframe()`.

Files are read without Optuna, which refuses an older database until it has been upgraded in place.
"""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.importers import columns, factors
from pipequant.importers.log import Log, numbers, text_frame

_STATES = ("RUNNING", "COMPLETE", "PRUNED", "FAIL", "WAITING")
_DIRECTIONS = ("NOT_SET", "MINIMIZE", "MAXIMIZE")
_OWN = re.compile(
    r"(?i)(params|values?|\w+_attrs|datetime|intermediate|distributions)_|(value|number|state|duration)$"
)
_METRIC_NAMES = "study:metric_names"
_NEW_STUDY, _DELETE_STUDY, _STUDY_ATTRIBUTE, _NEW_TRIAL, _PARAMETER, _STATE, _TRIAL_ATTRIBUTE = (
    0,
    1,
    3,
    4,
    5,
    6,
    8,
)


@dataclass(slots=True)
class _Trial:
    state: str
    values: Sequence[float | None] = ()
    start: object = None
    end: object = None
    params: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Study:
    name: str
    directions: Sequence[str]
    metrics: Sequence[str] | None = None
    trials: list[_Trial] = field(default_factory=list)
    ranged: dict[str, bool] = field(default_factory=dict)

    def suggest(self, trial: _Trial, name: str, stored: float, distribution: str) -> None:
        """Set a parameter from Optuna's stored form, in which a category is its index."""
        choices, integer, log = _distribution(distribution)
        trial.params[name] = choices[int(stored)] if choices else int(stored) if integer else stored
        if not choices:
            self.ranged[name] = log


@lru_cache(maxsize=1024)
def _distribution(text: str) -> tuple[list[Any] | None, bool, bool]:
    stored = json.loads(text)
    kind = stored.get("name") or stored["type"]
    attributes = stored.get("attributes", stored)
    return attributes.get("choices"), kind.lower().startswith("int"), attributes.get("log", "Log" in kind)


def from_study(live: Any) -> Log:
    study = _Study(live.study_name, [each.name for each in live.directions], live.metric_names)
    for each in live.get_trials(deepcopy=False):
        times = each.datetime_start, each.datetime_complete
        study.trials.append(_Trial(each.state.name, each.values or (), *times, each.params, each.user_attrs))
        study.ranged |= {name: kind.log for name, kind in each.distributions.items() if hasattr(kind, "log")}
    return _log(study, "an Optuna study")


def from_sqlite(file: Path, wanted: str | None) -> Log:
    # Opened as immutable, SQLite creates no file beside the database, but it overlooks a write-ahead log.
    logged = any(file.with_name(file.name + suffix).exists() for suffix in ("-wal", "-journal"))
    uri = f"{file.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.execute("BEGIN")  # one snapshot, should the search still be running
            tables = {
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }
            if not tables >= {"studies", "trials", "trial_params"}:
                raise PipequantError(
                    f"{file} is an SQLite database, but not Optuna's. Export its runs as CSV."
                )
            studies = database.execute(
                "SELECT study_name, study_id, study_id IN (SELECT study_id FROM trials) FROM studies"
            ).fetchall()
            name = _chosen({name: used for name, _, used in studies}, wanted, file)
            identifier = next(each[1] for each in studies if each[0] == name)
            return _log(_stored_study(database, tables, name, identifier), "an Optuna database")
    except sqlite3.Error as problem:
        raise PipequantError(f"{file} is damaged or locked ({problem}). Copy it again.") from problem


def _stored_study(database: sqlite3.Connection, tables: set[str], name: str, identifier: int) -> _Study:
    def rows(table: str, order: str, of_trials: bool = False) -> list[sqlite3.Row]:
        if table not in tables:
            return []
        join = "JOIN trials USING (trial_id)" if of_trials else ""
        query = f"SELECT {table}.* FROM {table} {join} WHERE study_id = ? ORDER BY {order}"
        return database.execute(query, [identifier]).fetchall()

    database.row_factory = sqlite3.Row
    # Before Optuna 2.4, the direction and the value were columns of `studies` and `trials`.
    old = "study_directions" not in tables
    directions = rows("studies", "1") if old else rows("study_directions", "objective")
    study = _Study(name, [each["direction"] for each in directions])
    for each in rows("study_system_attributes", "1"):
        if each["key"] == _METRIC_NAMES:
            study.metrics = json.loads(each["value_json"])
    trials = {
        each["trial_id"]: _Trial(
            each["state"], [each["value"]] if old else [], each["datetime_start"], each["datetime_complete"]
        )
        for each in rows("trials", "trial_id")
    }
    for each in rows("trial_values", "objective", True):
        trial = trials[each["trial_id"]]
        trial.values = [*trial.values, each["value"]]
    for each in rows("trial_params", "param_id", True):
        study.suggest(
            trials[each["trial_id"]], each["param_name"], each["param_value"], each["distribution_json"]
        )
    for each in rows("trial_user_attributes", "1", True):
        trials[each["trial_id"]].attributes[each["key"]] = json.loads(each["value_json"])
    study.trials = list(trials.values())
    return study


def from_journal(entries: Sequence[Mapping[str, Any]], file: Path, wanted: str | None) -> Log:
    """Replays the operations. Studies and trials are numbered as they are created, and refused ones are not."""
    studies: list[_Study | None] = []
    trials: list[tuple[_Study, _Trial]] = []
    for entry in entries:
        operation = entry["op_code"]
        if "trial_id" in entry:
            if entry["trial_id"] < len(trials):
                _update(entry, *trials[entry["trial_id"]])
        elif operation == _NEW_STUDY:
            if not any(each and each.name == entry["study_name"] for each in studies):
                studies.append(
                    _Study(entry["study_name"], [_DIRECTIONS[each] for each in entry["directions"]])
                )
        elif entry.get("study_id", len(studies)) < len(studies) and (study := studies[entry["study_id"]]):
            if operation == _DELETE_STUDY:
                studies[entry["study_id"]] = None
            elif operation == _STUDY_ATTRIBUTE:
                study.metrics = entry["system_attr"].get(_METRIC_NAMES, study.metrics)
            elif operation == _NEW_TRIAL:
                trials.append((study, _new_trial(study, entry)))
    named = {each.name: each for each in studies if each}
    name = _chosen({name: bool(each.trials) for name, each in named.items()}, wanted, file)
    return _log(named[name], "an Optuna journal")


def _new_trial(study: _Study, entry: Mapping[str, Any]) -> _Trial:
    times = entry.get("datetime_start"), entry.get("datetime_complete")
    trial = _Trial(_STATES[entry.get("state", 0)], entry.get("values") or [entry.get("value")], *times)
    trial.attributes.update(entry.get("user_attrs", {}))
    for name, stored in entry.get("params", {}).items():
        study.suggest(trial, name, stored, entry["distributions"][name])
    study.trials.append(trial)
    return trial


def _update(entry: Mapping[str, Any], study: _Study, trial: _Trial) -> None:
    if trial.state not in ("RUNNING", "WAITING"):
        return
    if entry["op_code"] == _PARAMETER:
        study.suggest(trial, entry["param_name"], entry["param_value_internal"], entry["distribution"])
    elif entry["op_code"] == _STATE:
        trial.state, trial.values = _STATES[entry["state"]], entry["values"] or trial.values
        trial.start, trial.end = entry.get("datetime_start", trial.start), entry.get("datetime_complete")
    elif entry["op_code"] == _TRIAL_ATTRIBUTE:
        trial.attributes.update(entry["user_attr"])


def _chosen(has_trials: Mapping[str, bool], wanted: str | None, file: Path) -> str:
    if wanted is not None:
        if wanted not in has_trials:
            raise unknown("study", wanted, has_trials)
        return wanted
    used = [name for name, has in has_trials.items() if has]
    if not used:
        raise PipequantError(f"{file} holds no study with trials. Name the storage of a search that has run.")
    if len(used) > 1:
        raise PipequantError(f"{file} holds {len(used)} studies: {', '.join(used)}. Name one with --study.")
    return used[0]


def _seconds(start: object, end: object) -> float | None:
    try:
        return (datetime.fromisoformat(str(end)) - datetime.fromisoformat(str(start))).total_seconds()
    except (ValueError, TypeError):
        return None


def _log(study: _Study, form: str) -> Log:
    trials, count = study.trials, len(study.directions)
    unnamed = ["value"] if count == 1 else [f"values_{index}" for index in range(count)]
    metrics = list(study.metrics or unnamed)
    results = [
        numbers(name, (each.values[index] if index < len(each.values) else None for each in trials))
        for index, name in enumerate(metrics)
    ]
    attributes = text_frame([each.attributes for each in trials])
    results += [each for each in attributes if each.name not in metrics]
    settings = text_frame([each.params for each in trials])
    aliases = dict(zip(unnamed, metrics, strict=True)) | {f"params_{name}": name for name in settings.columns}
    return Log(
        f"{form} (study {study.name!r})",
        settings,
        pl.DataFrame(results),
        metrics,
        {name: each == "MAXIMIZE" for name, each in zip(metrics, study.directions, strict=True)},
        exact=True,
        unfinished=columns.unfinished(pl.Series([each.state for each in trials], dtype=pl.String)),
        marks={
            "trial": pl.Series("number", range(len(trials))),
            "seconds": numbers("duration", (_seconds(each.start, each.end) for each in trials)),
        },
        aliases=aliases | {f"user_attrs_{name}": name for name in attributes.columns},
        listed=set(settings.columns) - set(study.ranged),
        ranged=study.ranged,
    )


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
    if number is not None:
        log.marks["trial"] = number
    if start is not None and end is not None:
        log.marks["seconds"] = numbers("duration", map(_seconds, start, end))
    factors.add_extras(log, [each for each in frame if not _OWN.match(each.name)])
    return log
