"""The JSON that Ax saves of a client or an experiment. Ax's decoder would load PyTorch, so its data is read here."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from pipequant.importers import columns
from pipequant.importers.log import ImportOptions, Log, because, numbers, text_frame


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
    rows = list(_rows(experiment, curves=bool(options.get("fidelity"))))
    metrics = dict.fromkeys(name for *_, measured in rows for name in measured)
    results = pl.DataFrame([numbers(name, (measured.get(name) for *_, measured in rows)) for name in metrics])
    config = experiment.get("optimization_config") or {}
    directions = _directions(config.get("objective") or {})
    reasons = columns.unfinished(pl.Series([trial["status"]["name"] for trial, *_ in rows], dtype=pl.String))
    log = Log(
        "an Ax experiment",
        text_frame([arm["parameters"] for _, arm, *_ in rows]),
        results,
        [name for name in directions if name in metrics] or list(metrics),
        directions,
        exact=True,
        unfinished=_infeasible(reasons, results, config.get("outcome_constraints") or ()),
        marks={"trial": pl.Series("trial_index", [trial["index"] for trial, *_ in rows])},
    )
    if any(step is not None for _, _, step, _ in rows):
        log.marks["budget"] = numbers("step", (step for _, _, step, _ in rows))
    _declare(log, experiment["search_space"]["parameters"])
    return log


def _rows(
    experiment: Mapping[str, Any], *, curves: bool
) -> Iterator[tuple[Any, Any, float | None, dict[str, float]]]:
    """Each trial, arm and step, with what was measured there."""
    scores: dict[tuple[int, str], dict[float | None, dict[str, float]]] = {}
    for row in _observations(experiment):
        curve = scores.setdefault((row["trial_index"], row["arm_name"]), {})
        curve.setdefault(row.get("step"), {})[row["metric_name"]] = row["mean"]
    for trial in experiment["trials"].values():
        for arm in _arms(trial):
            curve = scores.get((trial["index"], arm["name"]), {None: {}})
            points = sorted(curve.items(), key=lambda point: float("inf") if point[0] is None else point[0])
            if not curves:
                points = [(None, {name: value for _, measured in points for name, value in measured.items()})]
            yield from ((trial, arm, step, measured) for step, measured in points)


def _infeasible(
    reasons: pl.Series, results: pl.DataFrame, constraints: Sequence[Mapping[str, Any]]
) -> pl.Series:
    for constraint in constraints:
        if (
            not constraint.get("relative")
            and (name := constraint.get("metric", {}).get("name")) in results.columns
        ):
            excess = (results[name] - constraint["bound"]) * (1 if constraint["op"]["name"] == "LEQ" else -1)
            reasons = because(reasons, excess > 0, "infeasible")
    return reasons


def _declare(log: Log, parameters: Sequence[Mapping[str, Any]]) -> None:
    for parameter in parameters:
        name = parameter["name"]
        if parameter.get("is_fidelity") and name in log.settings.columns:
            log.marks["budget"] = log.settings.drop_in_place(name)
        elif "lower" in parameter:
            log.ranged[name] = parameter["log_scale"]
        else:
            log.listed.add(name)
        for children in (parameter.get("dependents") or {}).values():
            log.parents |= dict.fromkeys(children, name)


def _arms(trial: Mapping[str, Any]) -> list[Any]:
    """A batch has several generator runs, which older versions wrap in structs."""
    wrapped = [struct["generator_run"] for struct in trial.get("generator_run_structs", ())]
    runs = [trial.get("generator_run"), *trial.get("generator_runs", ()), *wrapped]
    return list({arm["name"]: arm for run in runs if run for arm in run["arms"]}.values())


def _observations(experiment: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Oldest first. Each set of data is a frame in pandas' default JSON."""
    for by_time in experiment["data_by_trial"].values():
        for _, data in by_time["value"]:
            frame = json.loads(data["df"]["value"])
            for index in frame.get("mean", ()):
                yield {name: cells[index] for name, cells in frame.items()}


def _directions(objective: Mapping[str, Any]) -> dict[str, bool]:
    """By metric, whether it is maximised. An objective that weighs several metrics declares none of them."""
    if "expression" in objective:
        terms = (
            re.fullmatch(r"\s*(-?)\s*([^\s+*]+)\s*", term) for term in objective["expression"].split(",")
        )
        return {term[2]: not term[1] for term in terms if term}
    parts = objective.get("objectives", [objective])
    return {part["metric"]["name"]: not part["minimize"] for part in parts if "metric" in part}
