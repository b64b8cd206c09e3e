"""The file that FLAML's `AutoML.fit(log_file_name=...)` writes: a line per trial, and lines that name the best."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from pipequant.importers.log import Log, flat, numbers, text_frame


def recognises(records: Sequence[Mapping[str, Any]]) -> bool:
    return records[0].keys() >= {"record_id", "validation_loss", "config", "learner"}


def from_records(records: Sequence[Mapping[str, Any]]) -> Log:
    trials = [record for record in records if "record_id" in record]
    settings = text_frame(
        [
            {"learner": trial["learner"], **flat(trial["config"].get("ml", trial["config"]))}
            for trial in trials
        ]
    )
    losses = numbers("validation_loss", (trial["validation_loss"] for trial in trials))
    logged = text_frame(
        [own if isinstance(own := trial.get("logged_metric"), dict) else {} for trial in trials]
    )
    log = Log(
        "a FLAML log",
        settings.drop("FLAML_sample_size", strict=False),
        pl.DataFrame([losses, *(column for column in logged if column.name != losses.name)]),
        [losses.name],
        {losses.name: False},
        exact=True,
        unfinished=pl.Series([None] * len(trials), dtype=pl.String),
        steps=["learner"],
        marks={
            "trial": pl.Series("record_id", [trial["record_id"] for trial in trials]),
            "seconds": numbers("trial_time", (trial.get("trial_time") for trial in trials)),
        },
    )
    if len({trial.get("sample_size") for trial in trials}) > 1:
        log.marks["budget"] = numbers("sample_size", (trial.get("sample_size") for trial in trials))
    if len(trials) > 2 and losses.is_sorted(descending=True):
        log.notes.append(
            "Each trial beats the last, so the others were probably not logged: pass log_type='all' to FLAML."
        )
    return log
