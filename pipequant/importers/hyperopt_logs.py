"""Hyperopt's trial documents: `Trials.trials`, live or saved as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import Log, numbers, text_frame

_STATES = ("new", "running", "done", "error", "killed")
_MOST_OPTIONS = 50


def recognises(records: Sequence[Mapping[str, Any]]) -> bool:
    return records[0].keys() >= {"tid", "misc", "result"}


def from_records(trials: Sequence[Mapping[str, Any]]) -> Log:
    """A parameter that is not in use has no value, and `hp.choice` has the position of its option."""
    drawn = [{name: held[0] for name, held in trial["misc"]["vals"].items() if len(held)} for trial in trials]
    results = [trial["result"] for trial in trials]
    measured = dict.fromkeys(
        name for result in results for name, value in result.items() if isinstance(value, Real)
    )
    states = [
        result.get("status") if trial["state"] == 2 else _STATES[trial["state"]]
        for trial, result in zip(trials, results, strict=True)
    ]
    settings = text_frame(drawn)
    whole = settings.cast(pl.Int64, strict=False)  # a larger one is an hp.randint
    positions = {column.name for column in whole if column.count() and (column < _MOST_OPTIONS).all()}
    log = Log(
        "Hyperopt's trials",
        settings,
        pl.DataFrame(
            [numbers(name, (result.get(name) for result in results)) for name in {"loss": None} | measured]
        ),
        ["loss"],
        {"loss": False},
        exact=True,
        unfinished=columns.unfinished(pl.Series(states, dtype=pl.String)),
        marks={"trial": pl.Series("tid", [int(trial["tid"]) for trial in trials])},
        listed=positions,
    )
    if positions:
        log.notes.append("Hyperopt records the option of an hp.choice by its position, from 0.")
    return log
