"""The tuners whose logs are plain records, one per trial: FLAML, Hyperopt and Keras Tuner."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import Log, Trial, from_trials
from pipequant.importers.stores import read_json

_HYPEROPT_STATES = ("new", "running", "done", "error", "killed")
_MOST_OPTIONS = 50


def from_flaml(records: Sequence[Mapping[str, Any]]) -> Log:
    """The file of `AutoML.fit(log_file_name=...)` has a line per trial, and lines that name the best."""
    trials = [
        Trial(
            record["record_id"],
            {"learner": record["learner"], **columns.flat(record["config"].get("ml", record["config"]))},
            (logged if isinstance(logged := record.get("logged_metric"), dict) else {})
            | {"validation_loss": record["validation_loss"]},
            seconds=record.get("trial_time"),
            budget=record.get("sample_size"),
        )
        for record in records
        if "record_id" in record
    ]
    log = from_trials("a FLAML log", trials, {"validation_loss": False}, "sample_size")
    log.settings, log.steps = log.settings.drop("FLAML_sample_size", strict=False), ["learner"]
    if len(trials) > 2 and log.results["validation_loss"].cast(pl.Float64).is_sorted(descending=True):
        log.notes.append(
            "Each trial beats the last, so others were probably not logged: pass log_type='all'."
        )
    return log


def from_hyperopt(records: Sequence[Mapping[str, Any]]) -> Log:
    """From `Trials.trials`. A parameter that is not in use has no value, and `hp.choice` its option's position."""
    trials = [
        Trial(
            int(record["tid"]),
            {name: held[0] for name, held in record["misc"]["vals"].items() if len(held)},
            {
                name: value
                for name, value in record["result"].items()
                if isinstance(value, Real) or name == "loss"
            },
            record["result"].get("status") if record["state"] == 2 else _HYPEROPT_STATES[record["state"]],
        )
        for record in records
    ]
    log = from_trials("Hyperopt's trials", trials, {"loss": False})
    whole = log.settings.cast(pl.Int64, strict=False)  # a larger one is an hp.randint
    log.scales = {
        column.name: "list" for column in whole if column.count() and (column < _MOST_OPTIONS).all()
    }
    if log.scales:
        log.notes.append("Hyperopt records the option of an hp.choice by its position, from 0.")
    return log


def from_keras_tuner(files: Sequence[Path]) -> Log:
    """A project's `trial.json` files are read as they are, which spares loading a backend."""
    records = [read_json(file) for file in files]
    trials = list(map(_keras_trial, records))
    # The tuner guesses the directions of all metrics but its objective, whose value is the trial's score.
    scores = columns.numbers("score", (record["score"] for record in records)).fill_nan(None)
    maximize = {
        name: metric["direction"] == "max"
        for name, metric in ChainMap(*(record["metrics"]["metrics"] for record in records)).items()
        if columns.numbers(name, (trial.results.get(name) for trial in trials)).is_close(scores).all()
    }
    log = from_trials("a Keras Tuner project", trials, maximize, "epochs")
    log.settings = log.settings.drop(columns.under(log.settings, "tuner/"))
    for declared in (declared for record in records for declared in record["hyperparameters"]["space"]):
        config, is_range = declared["config"], declared["class_name"] in ("Int", "Float")
        log.scales[config["name"]] = (config.get("sampling") or "linear") if is_range else "list"
        log.parents |= {condition["config"]["name"] for condition in config.get("conditions", ())}
    return log


def _keras_trial(record: Mapping[str, Any]) -> Trial:
    """Each metric counts at the trial's best step, as the mean over its executions."""
    settings = record["hyperparameters"]["values"]
    results = {
        name: fmean(observation["value"])
        for name, metric in record["metrics"]["metrics"].items()
        for observation in metric["observations"]
        if observation["step"] == record["best_step"]
    }
    return Trial(record["trial_id"], settings, results, record["status"], budget=settings.get("tuner/epochs"))
