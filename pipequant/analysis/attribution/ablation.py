"""The way from a baseline configuration to the best one, a change at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from pipequant.analysis.predictions.selection import fixed_by
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.space import describe
from pipequant.table.table import Table

SEPARATOR = " + "
_STARTS = """
CREATE OR REPLACE TEMP TABLE _starts AS FROM baseline_configs($errors, fixed := map($columns, $texts))
"""
_GOALS = """
CREATE OR REPLACE TEMP TABLE _goals AS
WITH _allowed AS NOT MATERIALIZED (FROM rows_on_path($errors, $path))
FROM best_configs('_allowed')
"""
_SCHEMA: dict[str, Any] = {
    "dataset": pl.String,
    "components": pl.List(pl.String),
    **dict.fromkeys(["value", "score"], pl.Float64),
    **dict.fromkeys(["before", "after"], pl.String),
}


def ablation(table: Table, path: str | None, baseline: Mapping[str, Any]) -> pl.DataFrame:
    """Per dataset, a row for the start and one for each move, with its gain and the score that it reaches."""
    fixed = fixed_by(table, baseline, path)
    table.query(_STARTS, errors=table.scored, columns=list(fixed), texts=list(fixed.values()))
    table.query(_GOALS, errors=table.scored, path=path)
    starts, goals = (table.query(f"SELECT count(*) FROM {name}").item() for name in ("_starts", "_goals"))
    if starts < goals:
        problem = f"No configuration with an error has {', '.join(f'{name}={text}' for name, text in fixed.items())}"
        if not starts:
            raise PipequantError(f"{problem}. Fix fewer values of the baseline, or others.")
        note(f"{problem} in {goals - starts:,} of {goals:,} datasets, so they have no ablation path.")

    rows, earlier = [], dict[str, Any]()
    moves = table.query("FROM ablation_path($errors, '_starts', '_goals')", errors=table.scored)
    for move in moves.to_dicts():
        reached = {
            name: text.title() if text and table.columns[name] == "BOOLEAN" else text
            for name, text in zip(move["names"], move["choices"], strict=True)
        }
        before, after = (_named(side, move["components"]) for side in (earlier, reached))
        if not move["move"]:
            before, after = None, describe(table.steps, reached)
        score = table.sign * move["error"]
        rows.append((move["dataset"], move["components"], move["gain"], score, before, after))
        earlier = reached
    total = pl.col("value").sum().over("dataset")
    return pl.DataFrame(rows, _SCHEMA, orient="row").with_columns(
        share=pl.when(total != 0).then(pl.col("value") / total)
    )


def _named(configuration: Mapping[str, Any], components: list[str]) -> str | None:
    return SEPARATOR.join(
        str(configuration[name]) if "__" in name else describe([name], configuration) for name in components
    )
