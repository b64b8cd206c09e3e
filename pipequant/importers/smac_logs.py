"""SMAC's run history, in the layouts of versions 1 and 2."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import Log, listed, numbers, read_json, text_frame

_STATUS = ("RUNNING", "SUCCESS", "CRASHED", "TIMEOUT", "MEMORYOUT")
_PLACEHOLDER = 2**31 - 1
"""The cost that SMAC writes for a trial that has none."""


class _Run(NamedTuple):
    config_id: int
    instance: str | None
    seed: int | None
    budget: float | None
    cost: Any
    time: float
    status: Any


def _run(record: Any) -> _Run:
    if isinstance(record, dict):
        return _Run(*(record[name] for name in _Run._fields))
    if len(record) == 2:  # version 1: key and value; the key had no budget at first
        key, value = record
        return _Run._make([*key, None][:4] + value[:3])
    return _Run._make([*record[:6], record[7 if len(record) > 10 else 6]])  # of 11, the seventh is CPU time


def _status(stored: Any) -> str:
    if isinstance(stored, int):
        return _STATUS[stored]
    name = (stored["__enum__"] if isinstance(stored, dict) else stored).rpartition(".")[2]
    return "SUCCESS" if name == "DONOTADVANCE" else name


def from_history(history: Mapping[str, Any], file: Path) -> Log:
    """`configspace.json` and `scenario.json` are used if they lie beside the history."""
    runs = [_run(record) for record in history["data"]]
    results, aliases = _costs(runs, listed(_beside(file, "scenario.json").get("objectives")))
    reasons = columns.unfinished(pl.Series([_status(run.status) for run in runs], dtype=pl.String))
    placeholder = results.max_horizontal() == _PLACEHOLDER
    log = Log(
        "a SMAC run history",
        text_frame([history["configs"][str(run.config_id)] for run in runs]),
        results,
        results.columns,
        dict.fromkeys(results.columns, False),
        aliases=aliases,
        exact=True,
        unfinished=reasons.set(reasons.is_null() & placeholder, "failed"),
        marks={
            "trial": pl.Series("config_id", [run.config_id for run in runs]),
            "seconds": numbers("time", (run.time for run in runs)),
        },
    )
    if any(run.budget for run in runs):
        log.marks["budget"] = numbers("budget", (run.budget for run in runs))
    if len({run.instance for run in runs}) > 1:
        _align_instances(log, runs)
    _declare(log, _beside(file, "configspace.json"))
    return log


def _costs(runs: Sequence[_Run], declared: list[str]) -> tuple[pl.DataFrame, dict[str, str]]:
    """A column per objective, and their other names. Several objectives go by their declared names."""
    costs = [run.cost if isinstance(run.cost, list) else [run.cost] for run in runs]
    count = max(map(len, costs), default=1)
    names = ["cost"] if count == 1 else [f"cost_{index}" for index in range(count)]
    if len(declared) == count > 1:
        names, declared = declared, names
    results = [
        numbers(name, (cost[index] if index < len(cost) else None for cost in costs))
        for index, name in enumerate(names)
    ]
    return pl.DataFrame(results), dict(zip(declared, names, strict=False))


def _beside(file: Path, name: str) -> dict[str, Any]:
    other = file.with_name(name)
    return read_json(other) if other.is_file() else {}


def _declare(log: Log, space: Mapping[str, Any]) -> None:
    for setting in space.get("hyperparameters", ()):
        if setting["type"].endswith(("_float", "_int")):
            log.ranged[setting["name"]] = setting.get("log", False)
        else:
            log.listed.add(setting["name"])
    for condition in space.get("conditions", ()):
        while "conditions" in condition:
            condition = condition["conditions"][0]
        log.parents[condition["child"]] = condition["parent"]


def _align_instances(log: Log, runs: Sequence[_Run]) -> None:
    """Instances become folds. SMAC drops a poor configuration early, so few have met every instance.

    Of the most used instances, as many are kept as give the largest complete table.
    """
    assert log.unfinished is not None
    met = defaultdict(set)
    for run, reason in zip(runs, log.unfinished, strict=True):
        if reason is None:
            met[run.config_id].add(run.instance)
    usage = Counter(instance for own in met.values() for instance in sorted(own, key=str))
    best: tuple[tuple[bool, int, int], set[str | None], set[int]] = ((False, 0, 0), set(), set())
    instances: set[str | None] = set()
    configurations = set(met)
    for instance, _ in usage.most_common():
        instances = {*instances, instance}
        configurations = {config for config in configurations if instance in met[config]}
        size = (len(configurations) > 1, len(instances) * len(configurations), len(instances))
        best = max(best, (size, instances, configurations), key=lambda option: option[0])
    _, instances, configurations = best
    outside = pl.Series(
        [run.instance not in instances or run.config_id not in configurations for run in runs]
    )
    log.unfinished = log.unfinished.set(log.unfinished.is_null() & outside, "outside the instances compared")
    log.marks["fold"] = pl.Series("instance", [str(run.instance) for run in runs])
    log.notes.append(
        f"Instances: {len(instances)} of {len(usage)} are compared as folds, "
        f"for the {len(configurations)} configurations that ran on them all."
    )
