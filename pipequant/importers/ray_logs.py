"""A Ray Tune experiment's folder, where each trial's `result.json` has a line per report."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipequant.importers import trackers
from pipequant.importers.log import ImportOptions, Log, flat, read_json, text_frame


def from_files(files: Sequence[Path], options: ImportOptions) -> Log:
    states = {
        trial: state
        for folder in {file.parent.parent for file in files}
        for trial, state in _states(folder).items()
    }
    rows = []
    for file in (file for file in files if file.stat().st_size):
        reports = [flat(report, "/") for report in read_json(file, lines=True)]
        if reports:
            status = states.get(reports[-1].get("trial_id")) or _status(file, reports[-1])
            # A trial that starts again repeats its iterations, and the later report stands.
            latest = {report.get("training_iteration", index): report for index, report in enumerate(reports)}
            rows += [report | {"status": status} for report in latest.values()]
    return trackers.from_frame(text_frame(rows), trackers.RAY, options)


def _states(experiment: Path) -> dict[object, str]:
    """Each trial's status in the latest `experiment_state` file. Only its plain JSON is read."""
    file = max(experiment.glob("experiment_state-*.json"), default=None)
    stored = read_json(file) if file else {}
    trials = (json.loads(state) for state, _ in stored.get("trial_data", ()))
    return {trial["trial_id"]: trial["status"] for trial in trials}


def _status(file: Path, last: Mapping[str, Any]) -> str:
    """`error.txt` stays when a retry succeeds, so a trial has failed only if it reported nothing afterwards."""
    errors = file.with_name("error.txt")
    if not errors.exists() or last.get("done"):
        return "terminated"
    failures = re.findall(r"(?m)^Failure # \d+ \(occurred at ([\d_-]+)\)", errors.read_text(errors="replace"))
    return "terminated" if failures and last.get("date", "") > max(failures) else "error"
