"""Hyperopt's trial documents: `Trials.trials`, live or saved as JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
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
    drawn = [{name: each[0] for name, each in trial["misc"]["vals"].items() if len(each)} for trial in trials]
    results = [trial["result"] for trial in trials]
    measured = dict.fromkeys(
        name for each in results for name, value in each.items() if isinstance(value, Real)
    )
    states = [
        each.get("status") if trial["state"] == 2 else _STATES[trial["state"]]
        for trial, each in zip(trials, results, strict=True)
    ]
    positions = {name for each in drawn for name, value in each.items() if isinstance(value, Integral)}
    positions -= {
        name for each in drawn for name, value in each.items() if value >= _MOST_OPTIONS
    }  # hp.randint
    log = Log(
        "Hyperopt's trials",
        text_frame(drawn),
        pl.DataFrame(
            [numbers(name, (each.get(name) for each in results)) for name in {"loss": None} | measured]
        ),
        ["loss"],
        {"loss": False},
        exact=True,
        unfinished=columns.unfinished(pl.Series(states, dtype=pl.String)),
        marks={"trial": pl.Series("tid", [int(each["tid"]) for each in trials])},
        listed=positions,
    )
    if positions:
        log.notes.append("Hyperopt records the option of an hp.choice by its position, from 0.")
    return log
