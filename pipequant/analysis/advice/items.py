"""The advice on one dataset's table, in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from pipequant.analysis.advice.extensions import MOST_ADVISED, Tried, advised
from pipequant.analysis.advice.learners import LEARNERS, lacks_backbone
from pipequant.analysis.advice.lines import lines
from pipequant.analysis.columns import carriers
from pipequant.analysis.predictions.ensemble import select_ensemble
from pipequant.analysis.wording import command, listed
from pipequant.space import describe
from pipequant.table.table import Table


@dataclass(frozen=True)
class Item:
    """A row of `Diagnosis.advice`."""

    action: str
    advice: str
    how: str | None = None
    gain: float | None = None
    step: str | None = None
    hyperparameter: str | None = None


_WORTH_AN_ENSEMBLE = 0.02  # of the error
_SUSPECT_R2 = 0.95
"""From here on, a column or two all but give the target away."""
BACKBONE = Item(
    "pretrained",
    "Try a modern pretrained backbone: none was tried.",
    "pipequant grid pretrained FOLDER -o pretrained.parquet",
)
NOTHING = Item("nothing", "The table points to nothing to add, and can't show what else would help.")


def distance(table: Table, least: float) -> float:
    """How far the least error is from a perfect score or, on an unknown scale, from the median error.

    Infinite if nothing can be gained, so that every gain is a share of 0.
    """
    if table.scale.perfect is None:
        found = table.query(f"SELECT median(error) - min(error) FROM {table.scored}").item() or abs(least)
    else:
        found = least - table.sign * table.scale.perfect
    return found if found > 0 else math.inf


def read_tried(table: Table) -> Tried:
    """From a table of one dataset."""
    space, facts = table.space_of(table.datasets[0]), table.metadata.facts(table.datasets[0])
    errors = pl.concat(table.step_minima.values(), how="diagonal")
    least = errors.select(pl.min("error")).item()
    scale = math.inf if least is None else distance(table, least)
    gaps = {
        (name, value): math.log1p((error - least) / scale)
        for name, hyperparameter in space.hyperparameters.items()
        if hyperparameter.values and name in errors
        for value, error in errors.group_by(name).agg(pl.min("error")).drop_nulls().rows()
    }
    room = 1.0
    if (constant := facts.constant.get(table.metric)) is not None and least is not None:
        lead = max(table.sign * constant - least, 0)
        room = math.inf if lead and scale == math.inf else math.log1p(lead / scale)
    return Tried(space, table.metadata.pipeline, facts, gaps, room)


def grid_items(table: Table, tried: Tried, fitted: Mapping[str, float]) -> list[Item]:
    """What to add to the grid, in order, or else one item whose action is `nothing`.

    `fitted` has the validation error of each kind of learner that was fitted as it would be added.
    """
    items = []
    if suspects := carriers(tried.facts, _SUSPECT_R2):
        names = listed(list(map(repr, suspects)))
        text = f"Before you tune, check that {names} will be known when you predict. If so, tell the grid with --keep."
        items.append(Item("check columns", text))
    if tried.room == math.inf:
        text = f"Nothing can improve on this {table.metric}. Check that no feature gives the target away."
        return items or [Item("nothing", text)]
    least = table.query(f"SELECT min(error) FROM {table.scored}").item()
    gains = {kind: (least - error) / distance(table, least) for kind, error in fitted.items()}
    if lacks_backbone(table):
        items.append(BACKBONE)
    for new in advised(tried, gains)[:MOST_ADVISED]:
        why, gain = new.why, gains.get(str(new.kind))
        if new.kind and new.kind in fitted:
            score = table.sign * fitted[new.kind]
            why = f"fitted on the same folds, it has {table.metric} {score:.4g} against {table.sign * least:.4g}"
        action, name = ("add learner", None) if new.kind else ("extend range", next(iter(new.values)))
        items.append(Item(action, f"{new.what}: {why}.", lines(new, tried), gain, new.step, name))
    if not items and tried.room == 0:
        return [Item("nothing", "Check the labels and the features: nothing beats the trivial model.")]
    if not items and fitted:
        names = listed([LEARNERS[kind] for kind in fitted])
        return [Item("nothing", f"Fitted on the same folds, {names} brought no real gain.")]
    return items or [NOTHING]


def advise(
    table: Table,
    tried: Tried,
    row: Mapping[str, Any],
    best: Mapping[str, Any],
    fitted: Mapping[str, float],
    still_learns: bool,
) -> pl.DataFrame:
    """`Diagnosis.advice` for the configuration in `row`. All but a first `switch` start from the table's `best`."""
    metric, scale = table.metric, distance(table, best["error"])
    predict = command(table, "predict", "DATA", "NEW") if table.metadata.pipeline.get("steps") else None
    items = []
    if best["error"] < row["error"]:
        name, score = describe(table.steps, best), table.sign * best["error"]
        text = f"Switch to the table's best, {name}, with {metric} {score:.4g}."
        items.append(Item("switch", text, predict))
    items += grid_items(table, tried, fitted)
    if still_learns:
        items.append(Item("more data", "Collect more examples: the learning curve has not levelled off."))
    ensemble = select_ensemble(table) if predict and table.predictions is not None else None
    if ensemble and ensemble.metric == metric and (gain := ensemble.gain) >= _WORTH_AN_ENSEMBLE * scale:
        text = f"Once the grid is final, average several configurations: on held-out folds {metric} gains {gain:.2g}."
        items.append(Item("ensemble", text, f"{predict} --ensemble", gain / scale))
    items = [item for item in items if item.action != "nothing"] or items
    schema = dict.fromkeys(("action", "step", "hyperparameter", "advice", "how"), str) | {"gain": float}
    return pl.DataFrame(map(vars, items), schema).with_row_index("rank", 1).cast({"rank": pl.Int64})
