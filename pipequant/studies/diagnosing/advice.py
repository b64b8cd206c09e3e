"""What to try next, ranked by the share of the error that each item is expected to remove."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pipequant.analysis.learners import (
    BACKBONE_COMMAND,
    LEARNERS,
    NO_BACKBONE,
    Classes,
    lacks_backbone,
    stored_classes,
)
from pipequant.space import describe
from pipequant.studies.diagnosing.evidence import Evidence
from pipequant.studies.diagnosing.extensions import Extension, extensions
from pipequant.studies.diagnosing.verdict import Reading, Verdict
from pipequant.table.table import Table

WORTHWHILE = 0.02
"""The least share of the error for which an item is listed."""
_MOST_EXTENSIONS = 4
_PRETRAINED = 0.4
"""About what a pretrained backbone takes off the error of simpler features; see `docs/images.md`."""
_NOTHING = "Nothing here is likely to help: other settings or learners should gain little."
_NOTHING_KNOWN = "No range of values ends too soon. To do better, try other candidates where EC is largest."
_SCHEMA = dict.fromkeys(("action", "step", "hyperparameter", "advice", "how"), pl.String) | {
    "gain": pl.Float64
}


@dataclass(frozen=True)
class _Item:
    action: str
    advice: str
    how: str | None = None
    gain: float | None = None
    step: str | None = None
    hyperparameter: str | None = None


def advise(
    table: Table,
    row: Mapping[str, Any],
    best: Mapping[str, Any],
    reading: Reading,
    verdict: Verdict,
    found: Evidence,
) -> pl.DataFrame:
    """`row` is the diagnosed configuration and `best` the table's. All but the first item start from the best."""
    classes, scale = stored_classes(table.metadata.pipeline), _scale(table, reading)
    items = [
        *_extensions(table, classes, scale, found),
        *_backbone(table),
        *_measured(table, scale, found),
    ]
    items = sorted(
        (each for each in items if (each.gain or 0) >= WORTHWHILE), key=lambda each: -(each.gain or 0)
    )
    if best["error"] < row["error"]:
        text = f"Switch to the table's best, {describe(table.steps, best)}, with {reading.metric} {reading.best:.4g}."
        items.insert(0, _Item("switch", text))
    if verdict.overconfident:
        text = "If the probabilities matter, calibrate them (CalibratedClassifierCV); the labels are good already."
        items.insert(best["error"] < row["error"], _Item("calibrate", text))
    if not items:
        items = [_Item("nothing", _NOTHING if classes else _NOTHING_KNOWN)]
    rows = pl.DataFrame([vars(each) for each in items], _SCHEMA)
    return rows.with_row_index("rank", 1).cast({"rank": pl.Int64})


def _scale(table: Table, reading: Reading) -> float:
    """The best configuration's distance from a perfect score or, on an unknown scale, from the median one."""
    distance = reading.sign * (reading.best - reading.perfect)
    if not table.metadata.pipeline.get("steps") and (distance <= 0 or reading.maximize):
        distance = table.query(f"SELECT median(error) - min(error) FROM {table.scored}").item()
    return distance if distance > 0 else float("inf")


def _extensions(table: Table, classes: Classes, scale: float, found: Evidence) -> Iterator[_Item]:
    facts = table.metadata.facts(table.datasets[0])
    task = facts.task if classes and facts.task in ("classification", "regression") else None
    if scale == float("inf"):
        return
    candidates = extensions(table.errors(), table.space_of(table.datasets[0]), classes, scale, task)
    if facts.kind == "text":  # trees and scaling do not suit sparse counts
        candidates = [each for each in candidates if each.action != "add learner"]
    candidates = sorted(
        (_checked(each, table.metric, scale, found) for each in candidates), key=lambda each: -each.gain
    )
    for each in candidates[:_MOST_EXTENSIONS]:
        lines = each.lines if classes else each.lines.partition("\n")[2] if table.metadata.pipeline else ""
        yield _Item(each.action, each.text, lines or None, each.gain, each.step, each.hyperparameter)


def _checked(extension: Extension, metric: str, scale: float, found: Evidence) -> Extension:
    """A learner that was fitted as a reference needs no guess. Tuned, it should do somewhat better still."""
    reference = found.references.get(extension.algorithm.removeprefix("new_"), {})
    if extension.action != "add learner" or metric not in reference:
        return extension
    gain = found.gain(metric, reference[metric]) / scale
    words = LEARNERS[extension.algorithm.removeprefix("new_")].words
    text = f"Add {words} to {extension.step}: untuned, it has {metric} {reference[metric]:.4g} on the same folds."
    return replace(extension, gain=gain + WORTHWHILE, text=text)


def _backbone(table: Table) -> Iterator[_Item]:
    if lacks_backbone(table):
        yield _Item("pretrained", NO_BACKBONE, BACKBONE_COMMAND, _PRETRAINED)


def _measured(table: Table, scale: float, found: Evidence) -> Iterator[_Item]:
    if (gain := found.ensemble.get(table.metric)) is not None:
        text = f"Average several configurations: on examples that did not pick them, {table.metric} gains {gain:.2g}."
        name = table.stored.name if table.files else "TABLE"
        yield _Item(
            "ensemble",
            text,
            shlex.join(["pipequant", "predict", name, "DATA", "NEW", "--ensemble"]),
            gain / scale,
        )
    if found.outlook and found.outlook.helps:
        text = f"Get more data: twice as much should improve {found.outlook.metric} by about {found.outlook.gain:.2g}."
        yield _Item("more data", text, None, found.outlook.share)
