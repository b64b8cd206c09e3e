"""A Keras Tuner project's folder. Its `trial.json` files are read as they are, which spares loading a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import isclose
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import MAX_LOG_BYTES, Log, numbers, parse_json, text_frame
from pipequant.table.text import read_text


def from_files(files: Sequence[Path]) -> Log:
    trials = [parse_json(read_text(file, MAX_LOG_BYTES), file) for file in files]
    values = [each["hyperparameters"]["values"] for each in trials]
    measured = [_at_best_step(each) for each in trials]
    directions = {
        name: each["direction"] for trial in trials for name, each in trial["metrics"]["metrics"].items()
    }
    scored = [
        (trial["score"], own)
        for trial, own in zip(trials, measured, strict=True)
        if trial["score"] is not None
    ]
    objectives = [
        name for name in directions if all(isclose(own.get(name, 0), score) for score, own in scored if own)
    ]
    log = Log(
        "a Keras Tuner project",
        text_frame(
            [
                {name: value for name, value in each.items() if not name.startswith("tuner/")}
                for each in values
            ]
        ),
        pl.DataFrame([numbers(name, (each.get(name) for each in measured)) for name in directions]),
        objectives or list(directions),
        # The tuner guesses the other metrics' directions from their names.
        {name: directions[name] == "max" for name in objectives},
        exact=True,
        unfinished=columns.unfinished(pl.Series([each["status"] for each in trials], dtype=pl.String)),
        marks={"trial": pl.Series("trial_id", [each["trial_id"] for each in trials])},
    )
    if any("tuner/epochs" in each for each in values):  # Hyperband
        log.marks["budget"] = numbers("epochs", (each.get("tuner/epochs") for each in values))
    for declared in (each for trial in trials for each in trial["hyperparameters"]["space"]):
        config = declared["config"]
        if declared["class_name"] in ("Int", "Float"):
            log.ranged[config["name"]] = config.get("sampling") == "log"
        else:
            log.listed.add(config["name"])
        for condition in config.get("conditions", ())[-1:]:
            log.parents[config["name"]] = condition["config"]["name"]
    return log


def _at_best_step(trial: Mapping[str, Any]) -> dict[str, float]:
    """Each metric, as the mean over the trial's executions."""
    return {
        name: fmean(each["value"])
        for name, metric in trial["metrics"]["metrics"].items()
        for each in metric["observations"]
        if each["step"] == trial["best_step"]
    }
