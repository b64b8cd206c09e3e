"""A Keras Tuner project's folder. Its `trial.json` files are read as they are, which spares loading a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import Log, numbers, read_json, text_frame


def from_files(files: Sequence[Path]) -> Log:
    trials = [read_json(file) for file in files]
    values = text_frame([trial["hyperparameters"]["values"] for trial in trials])
    results = pl.DataFrame([_at_best_step(trial) for trial in trials], infer_schema_length=None)
    metrics = {name: metric for trial in trials for name, metric in trial["metrics"]["metrics"].items()}
    scores = numbers("score", (trial["score"] for trial in trials))
    # The tuner guesses the directions of all metrics but its objective, whose value is the trial's score.
    objectives = [column.name for column in results if column.is_close(scores).all()]
    log = Log(
        "a Keras Tuner project",
        values.drop(columns.under(values, "tuner/")),
        results,
        objectives or results.columns,
        {name: metrics[name]["direction"] == "max" for name in objectives},
        exact=True,
        unfinished=columns.unfinished(pl.Series([trial["status"] for trial in trials], dtype=pl.String)),
        marks={"trial": pl.Series("trial_id", [trial["trial_id"] for trial in trials])},
    )
    if "tuner/epochs" in values:  # Hyperband
        log.marks["budget"] = values["tuner/epochs"].alias("epochs")
    for trial in trials:
        _declare(log, trial["hyperparameters"]["space"])
    return log


def _declare(log: Log, space: Sequence[Mapping[str, Any]]) -> None:
    for declared in space:
        config = declared["config"]
        if declared["class_name"] in ("Int", "Float"):
            log.ranged[config["name"]] = config.get("sampling") == "log"
        else:
            log.listed.add(config["name"])
        for condition in config.get("conditions", ())[-1:]:
            log.parents[config["name"]] = condition["config"]["name"]


def _at_best_step(trial: Mapping[str, Any]) -> dict[str, float]:
    """Each metric, as the mean over the trial's executions."""
    return {
        name: fmean(observation["value"])
        for name, metric in trial["metrics"]["metrics"].items()
        for observation in metric["observations"]
        if observation["step"] == trial["best_step"]
    }
