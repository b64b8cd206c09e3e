"""SMAC's run history, in the layouts of versions 1 and 2."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.errors import as_list
from pipequant.importers.log import Log, Trial, from_trials
from pipequant.importers.stores import read_json

_BESIDE = ("configspace.json", "scenario.json")
_FIELDS = ("config_id", "instance", "seed", "budget", "cost", "time", "status")
_STATUS = ("RUNNING", "SUCCESS", "CRASHED", "TIMEOUT", "MEMORYOUT")
_PLACEHOLDER = 2**31 - 1  # the cost that SMAC writes for a trial that has none


def from_history(history: Mapping[str, Any], file: Path) -> Log:
    """`configspace.json` and `scenario.json` are used if they lie beside the history."""
    beside = {other.stem: read_json(other) for other in map(file.with_name, _BESIDE) if other.is_file()}
    space, scenario = beside.get("configspace", {}), beside.get("scenario", {})
    runs = list(map(_run, history["data"]))
    costs = [run["cost"] if isinstance(run["cost"], list) else [run["cost"]] for run in runs]
    count, declared = max(map(len, costs), default=1), as_list(scenario.get("objectives"))
    names = ["cost"] if count == 1 else [f"cost_{index}" for index in range(count)]
    if len(declared) == count > 1:  # several objectives go by their declared names
        names, declared = declared, names
    trials = [
        Trial(
            run["config_id"],
            history["configs"][str(run["config_id"])],
            dict(zip(names, cost, strict=False)),
            _status(run["status"]),
            run["time"],
            run["budget"] or None,
            example=run["instance"],
        )
        for run, cost in zip(runs, costs, strict=True)
    ]
    log = from_trials("a SMAC run history", trials, dict.fromkeys(names, False))
    log.aliases = dict(zip(declared, names, strict=False))
    log.reject(pl.Series([_PLACEHOLDER in cost for cost in costs], dtype=pl.Boolean), "failed")
    if len({run["instance"] for run in runs}) > 1:
        _align_instances(log, log.marks["fold"])
    for setting in space.get("hyperparameters", ()):
        scale = "log" if setting.get("log") else "linear"
        log.scales[setting["name"]] = scale if setting["type"].endswith(("_float", "_int")) else "list"
    log.parents = _parents(space.get("conditions", ()))
    return log


def _parents(conditions: Sequence[Mapping[str, Any]]) -> set[str]:
    nested = (_parents(condition["conditions"]) for condition in conditions if "conditions" in condition)
    return {condition["parent"] for condition in conditions if "parent" in condition}.union(*nested)


def _run(record: Any) -> dict[str, Any]:
    if isinstance(record, dict):
        return record
    if len(record) == 2:  # version 1: key and value; the key had no budget at first
        record = [*record[0], None][:4] + record[1][:3]
    status = record[7 if len(record) > 10 else 6]  # of 11, the seventh is CPU time
    return dict(zip(_FIELDS, [*record[:6], status], strict=True))


def _status(stored: int | str | dict[str, str]) -> str:
    if isinstance(stored, int):
        return _STATUS[stored]
    return (stored["__enum__"] if isinstance(stored, dict) else stored).replace("DONOTADVANCE", "SUCCESS")


def _align_instances(log: Log, instances: pl.Series) -> None:
    """Instances become folds. SMAC drops a poor configuration early, so few have met every instance.

    Of the most used instances, as many are kept as give the largest complete table.
    """
    met: dict[str, set[int]] = defaultdict(set)
    for instance, config, reason in pl.DataFrame([instances, log.marks["trial"], log.unfinished]).rows():
        met[instance].update([] if reason else [config])
    ranked = sorted(met, key=lambda instance: -len(met[instance]))
    shared = enumerate(accumulate([met[instance] for instance in ranked], lambda ran, also: ran & also), 1)
    count, configs = max(shared, key=lambda size: (len(size[1]) > 1, size[0] * len(size[1]), size[0]))
    is_inside = instances.is_in(ranked[:count]) & log.marks["trial"].is_in(list(configs))
    log.reject(~is_inside, "outside the instances compared")
    log.notes.append(
        f"Instances: {count} of {len(met)} are compared as folds, "
        f"for the {len(configs)} configurations that ran on them all."
    )
