"""The file that FLAML's `AutoML.fit(log_file_name=...)` writes: a line per trial, and lines that name the best."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from pipequant.importers.log import Log, flat, numbers, text_frame


def recognises(records: Sequence[Mapping[str, Any]]) -> bool:
    return records[0].keys() >= {"record_id", "validation_loss", "config", "learner"}


def from_records(records: Sequence[Mapping[str, Any]]) -> Log:
    trials = [each for each in records if "record_id" in each]
    settings = text_frame(
        [{"learner": each["learner"], **flat(each["config"].get("ml", each["config"]))} for each in trials]
    )
    losses = numbers("validation_loss", (each["validation_loss"] for each in trials))
    logged = text_frame(
        [own if isinstance(own := each.get("logged_metric"), dict) else {} for each in trials]
    )
    log = Log(
        "a FLAML log",
        settings.drop("FLAML_sample_size", strict=False),
        pl.DataFrame([losses, *(each for each in logged if each.name != losses.name)]),
        [losses.name],
        {losses.name: False},
        exact=True,
        unfinished=pl.Series([None] * len(trials), dtype=pl.String),
        steps=["learner"],
        marks={
            "trial": pl.Series("record_id", [each["record_id"] for each in trials]),
            "seconds": numbers("trial_time", (each.get("trial_time") for each in trials)),
        },
    )
    if len({each.get("sample_size") for each in trials}) > 1:
        log.marks["budget"] = numbers("sample_size", (each.get("sample_size") for each in trials))
    if len(trials) > 2 and losses.is_sorted(descending=True):
        log.notes.append(
            "Each trial beats the last, so the others were probably not logged: pass log_type='all' to FLAML."
        )
    return log
