"""The JSON that Ax saves of a client or an experiment. Ax's decoder would load PyTorch, so its data is read here."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, Trial, from_trials


def recognises(stored: Mapping[str, Any]) -> bool:
    experiment = stored.get("experiment", stored)
    return isinstance(experiment, dict) and experiment.keys() >= {"search_space", "trials"}


def from_client(client: Any, options: ImportOptions) -> Log:
    with tempfile.TemporaryDirectory() as scratch:
        client.save_to_json_file(file := str(Path(scratch, "client.json")))
        return from_snapshot(json.loads(Path(file).read_text()), options)


def from_snapshot(stored: Mapping[str, Any], options: ImportOptions) -> Log:
    """A row per trial and arm, at its last step; with `fidelity`, per step."""
    experiment = stored.get("experiment", stored)
    trials = list(_trials(experiment, curves=bool(options.get("fidelity"))))
    config = experiment.get("optimization_config") or {}
    log = from_trials("an Ax experiment", trials, _directions(config.get("objective") or {}), "step")
    for constraint in config.get("outcome_constraints") or ():
        if not constraint.get("relative") and (name := constraint.get("metric", {}).get("name")):
            excess = (
                columns.numbers(name, (trial.results.get(name) for trial in trials)) - constraint["bound"]
            )
            log.reject(excess > 0 if constraint["op"]["name"] == "LEQ" else excess < 0, "infeasible")
    for parameter in experiment["search_space"]["parameters"]:
        if parameter.get("is_fidelity") and parameter["name"] in log.settings:
            log.marks["budget"] = log.take(parameter["name"])
        scale = "log" if parameter.get("log_scale") else "linear"
        log.scales[parameter["name"]] = scale if "lower" in parameter else "list"
        if parameter.get("dependents"):
            log.parents.add(parameter["name"])
    return log


def _trials(experiment: Mapping[str, Any], *, curves: bool) -> Iterator[Trial]:
    scores: dict[tuple[int, str], dict[float | None, dict[str, float]]] = {}
    for row in _observations(experiment):
        curve = scores.setdefault((row["trial_index"], row["arm_name"]), {})
        curve.setdefault(row.get("step"), {})[row["metric_name"]] = row["mean"]
    for trial in experiment["trials"].values():
        # A batch has several generator runs, which older versions wrap in structs.
        wrapped = [struct["generator_run"] for struct in trial.get("generator_run_structs", ())]
        runs = filter(None, [trial.get("generator_run"), *trial.get("generator_runs", ()), *wrapped])
        for arm, settings in {arm["name"]: arm["parameters"] for run in runs for arm in run["arms"]}.items():
            curve = scores.get((trial["index"], arm), {None: {}})
            points = sorted(curve.items(), key=lambda point: float("inf") if point[0] is None else point[0])
            last = {name: value for _, measured in points for name, value in measured.items()}
            for step, measured in points if curves else [(None, last)]:
                yield Trial(trial["index"], settings, measured, trial["status"]["name"], budget=step)


def _observations(experiment: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Oldest first. Each set of data is a frame in pandas' default JSON."""
    for by_time in experiment["data_by_trial"].values():
        for frame in (json.loads(data["df"]["value"]) for _, data in by_time["value"]):
            yield from (
                {name: cells[index] for name, cells in frame.items()} for index in frame.get("mean", ())
            )


def _directions(objective: Mapping[str, Any]) -> dict[str, bool]:
    """By metric, whether it is maximised. An objective that weighs several metrics declares none of them."""
    if "expression" in objective:
        terms = map(re.compile(r"\s*(-?)\s*([^\s+*]+)\s*").fullmatch, objective["expression"].split(","))
        return {term[2]: not term[1] for term in terms if term}
    parts = objective.get("objectives", [objective])
    return {part["metric"]["name"]: not part["minimize"] for part in parts if "metric" in part}
