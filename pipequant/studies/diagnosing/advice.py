"""Joins the advice from the table with what only a diagnosis measures."""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from pipequant.analysis.advice.extensions import Tried
from pipequant.analysis.advice.items import Item, distance, grid_items
from pipequant.analysis.advice.learners import LEARNERS
from pipequant.analysis.predictions.ensemble import select_ensemble
from pipequant.analysis.wording import command
from pipequant.space import describe
from pipequant.table.table import Table

if TYPE_CHECKING:
    from pipequant.studies.diagnosing.refits import Refits

_WORTH_AN_ENSEMBLE, _WORTH_ANOTHER_PIPELINE = 0.02, 0.05  # of the error
_SCHEMA = dict.fromkeys(("action", "step", "hyperparameter", "advice", "how"), pl.String) | {
    "gain": pl.Float64
}


def advise(
    table: Table, tried: Tried, row: Mapping[str, Any], best: Mapping[str, Any], refits: Refits | None
) -> pl.DataFrame:
    """`row` is the diagnosed configuration and `best` the table's. All but a first `switch` start from the best."""
    metric, scale = table.metric, distance(table, best["error"])
    predict = command(table, "predict", "DATA", "NEW") if table.metadata.pipeline.get("steps") else None
    items = []
    if best["error"] < row["error"]:
        name, score = describe(table.steps, best), table.sign * best["error"]
        items.append(
            Item("switch", f"Switch to the table's best, {name}, with {metric} {score:.4g}.", predict)
        )
    if refits and (plain := _plain_columns(table, tried, refits, best["error"])):
        items.append(plain)
    items += grid_items(table, tried, refits.added if refits else {})
    if refits and refits.curve and refits.curve.still_improves:
        items.append(Item("more data", "Collect more examples: the learning curve has not levelled off."))
    ensemble = select_ensemble(table) if table.predictions is not None else None
    if ensemble and ensemble.metric == metric and (gain := ensemble.gain or 0) >= _WORTH_AN_ENSEMBLE * scale:
        text = f"Once the grid is final, average several configurations: on held-out folds {metric} gains {gain:.2g}."
        items.append(Item("ensemble", text, f"{predict} --ensemble", gain / scale))
    items = [item for item in items if item.action != "nothing"] or items
    return pl.DataFrame(map(vars, items), _SCHEMA).with_row_index("rank", 1).cast({"rank": pl.Int64})


def _plain_columns(table: Table, tried: Tried, refits: Refits, least: float) -> Item | None:
    """If a learner does better on the data's own columns than anything does after the earlier steps."""
    kind = min(refits.plain, key=refits.plain.__getitem__, default="")
    error, scale = refits.plain.get(kind, math.inf), distance(table, least)
    if error > min([least, *refits.added.values()]) - _WORTH_ANOTHER_PIPELINE * scale:
        return None
    text = (
        f"Try a pipeline that keeps every column: with no other step, {LEARNERS[kind].words} has {table.metric} "
        f"{table.sign * error:.4g} on the same folds, against {table.sign * least:.4g}."
    )
    name = "tabular-regression" if tried.facts.task == "regression" else "tabular"
    how = f'pq.grid("{name}", X, y)'
    if target := tried.facts.target:
        how = shlex.join(["pipequant", "grid", name, "DATA", "--target", target, "-o", f"{name}.parquet"])
    return Item("plain columns", text, how, (least - error) / scale)
