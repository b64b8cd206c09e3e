"""The advice on one dataset's table, in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from pipequant.analysis.advice.extensions import MOST_ADVISED, Tried, advised
from pipequant.analysis.advice.learners import LEARNERS, lacks_backbone
from pipequant.analysis.advice.lines import lines
from pipequant.analysis.columns import carriers
from pipequant.analysis.wording import listed
from pipequant.space import Value
from pipequant.table.database import quoted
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
    compared = {*table.steps, *(name for name, tuned in space.hyperparameters.items() if tuned.values)}
    minima: dict[tuple[str, Value], float] = {}
    for step in table.steps:
        own = [name for name in table.columns_of(step) if name in compared]
        columns = ", ".join(map(quoted, own))
        rows = table.query(f"SELECT {columns}, min(error) AS error FROM {table.scored} GROUP BY ALL")
        for name in own:
            for value, error in rows.group_by(name).agg(pl.min("error")).drop_nulls().rows():
                minima[name, str(value) if name == step else value] = error
    least = min(minima.values(), default=math.nan)
    scale = distance(table, least) if minima else math.inf
    gaps = {choice: math.log1p((error - least) / scale) for choice, error in minima.items()}
    room = 1.0
    if (constant := facts.constant.get(table.metric)) is not None:
        lead = max(table.sign * constant - least, 0)
        room = math.inf if lead and scale == math.inf else math.log1p(lead / scale)
    return Tried(space, table.metadata.pipeline, facts, gaps, room)


def grid_items(table: Table, tried: Tried, fitted: Mapping[str, float]) -> list[Item]:
    """What to add to the grid, in order, or else one item whose action is `nothing`.

    `fitted` has the validation error of each kind of learner that was fitted as it would be added.
    """
    importance = tried.facts.importance
    if (
        importance
        and importance.r2 >= _SUSPECT_R2
        and (names := listed(list(map(repr, carriers(tried.facts)))))
    ):
        text = f"Before you tune, check that {names} will be known when you predict. If so, tell the grid with --keep."
        return [Item("check columns", text)]
    if tried.room == math.inf:
        text = f"Nothing can improve on this {table.metric}. Check that no feature gives the target away."
        return [Item("nothing", text)]
    least = table.query(f"SELECT min(error) FROM {table.scored}").item()
    gains = {kind: (least - error) / distance(table, least) for kind, error in fitted.items()}
    items = [BACKBONE] if lacks_backbone(table) else []
    for new in advised(tried, gains)[:MOST_ADVISED]:
        why, gain = new.why, gains.get(str(new.kind))
        if new.kind in fitted:
            score = table.sign * fitted[new.kind]
            why = f"fitted on the same folds, it has {table.metric} {score:.4g} against {table.sign * least:.4g}"
        action, name = ("add learner", None) if new.kind else ("extend range", next(iter(new.values)))
        items.append(Item(action, f"{new.what}: {why}.", lines(new, tried), gain, new.step, name))
    if not items and tried.room == 0:
        return [Item("nothing", "Check the labels and the features: nothing beats the trivial model.")]
    if not items and fitted:
        names = listed([LEARNERS[kind].words for kind in fitted])
        return [Item("nothing", f"Fitted on the same folds, {names} brought no real gain.")]
    return items or [NOTHING]
