"""The advice on one dataset's table, in words."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from pipequant.analysis import wording
from pipequant.analysis.advice.extensions import Extension, Tried, advised, extensions
from pipequant.analysis.advice.learners import LEARNERS, lacks_backbone
from pipequant.analysis.advice.lines import lines
from pipequant.analysis.advice.scales import perfect_score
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


BACKBONE = Item(
    "pretrained",
    "Try a modern pretrained backbone: none was tried, and EC can't show what a grid lacks.",
    "pipequant grid pretrained FOLDER -o pretrained.parquet",
)


def distance(table: Table, least: float) -> float:
    """How far the least error is from a perfect score or, on an unknown scale, from the median error.

    Infinite if nothing can be gained, so that every gain is a share of 0.
    """
    found = least + perfect_score(table.metric, table.maximize)
    if found < 0 or (not table.metadata.pipeline.get("steps") and (found == 0 or table.maximize)):
        spread = table.query(f"SELECT median(error) - min(error) FROM {table.scored}").item()
        found = spread or (abs(least) if found < 0 else 0)  # a score past the usual end is not perfect
    return found if found > 0 else math.inf


def read_tried(table: Table) -> Tried:
    """From a table of one dataset."""
    space, facts = table.space_of(table.datasets[0]), table.metadata.facts(table.datasets[0])
    listed = {*table.steps, *(name for name, each in space.hyperparameters.items() if each.values)}
    minima: list[tuple[str, Value, float]] = []
    for step in table.steps:
        own = [name for name in table.columns_of(step) if name in listed]
        rows = table.query(
            f"SELECT {', '.join(map(quoted, own))}, min(error) AS error FROM {table.scored} "
            "WHERE error IS NOT NULL GROUP BY ALL"
        )
        minima += [
            (name, value, error)
            for name in own
            for value, error in rows.drop_nulls(name).group_by(name).agg(pl.min("error")).sort(name).rows()
        ]
    least = min((error for *_, error in minima), default=math.nan)
    scale = distance(table, least) if minima else math.inf
    gaps: dict[tuple[str, Value], float] = {
        (name, str(value) if name in table.steps else value): math.log1p((error - least) / scale)
        for name, value, error in minima
    }
    room = 1.0
    if (constant := facts.constant.get(table.metric)) is not None:
        lead = max((-constant if table.maximize else constant) - least, 0)
        room = math.inf if lead and scale == math.inf else math.log1p(lead / scale)
    return Tried(space, table.metadata.pipeline, facts, gaps, room)


def grid_items(table: Table, tried: Tried, fitted: Mapping[str, float] | None = None) -> list[Item]:
    """What to add to the grid, the likeliest first, or else one item to say that nothing is.

    `fitted` has the validation score of each kind of learner that was fitted as it would be added.
    """
    if tried.room == math.inf:
        return [
            Item(
                "nothing",
                f"Nothing can improve on this {table.metric}. Check that no feature gives the target away.",
            )
        ]
    measured: dict[str, float] = {}
    fitted, found = fitted or {}, extensions(tried)
    sign = table.sign
    if fitted:
        least = table.query(f"SELECT min(error) FROM {table.scored}").item()
        measured = {kind: (least - sign * score) / distance(table, least) for kind, score in fitted.items()}
    items = [BACKBONE] * lacks_backbone(table)
    for each, gain in advised(tried, found, measured):
        why = each.why
        if each.kind and each.kind in fitted:
            why = f"fitted on the same folds, it has {table.metric} {fitted[each.kind]:.4g} against {sign * least:.4g}"
            why += ", and other earlier steps may suit it better" * (measured[each.kind] < gain / 2)
        action, hyperparameter = (
            ("add learner", None) if each.kind else ("extend range", next(iter(each.values)))
        )
        items.append(
            Item(action, f"{each.what}: {why}.", lines(each, tried), gain, each.step, hyperparameter)
        )
    return items or [Item("nothing", _nothing(tried, found, fitted))]


def _nothing(tried: Tried, found: list[Extension], fitted: Mapping[str, float]) -> str:
    if not tried.kinds:
        return (
            "The table points to nothing in particular to add, and can't show what other candidates would do."
        )
    sentences = [
        "Nothing here is likely to help much" + ("." if fitted else ", as far as the table can show.")
        if tried.room > 0
        else "Check the labels and the features: nothing beats the trivial model, so tuning is unlikely to help."
    ]
    if lacking := [each.kind for each in found if each.kind and not tried.of_kind(each.kind)]:
        names = wording.listed([LEARNERS[each].words for each in lacking])
        sentences.append(
            f"The grid lacks {names}, but a trial on the same folds showed no real gain."
            if fitted.keys() >= set(lacking)
            else f"The grid lacks {names}; to be sure, give diagnose the data."
        )
    return " ".join(sentences)
