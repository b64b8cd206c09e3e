"""Scores within each class, group, or value of a column of the user's."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from pipequant.analysis.slice_labels import slice_labels
from pipequant.errors import PipequantError, unknown
from pipequant.table.database import quoted
from pipequant.table.predictions.examples import own_columns
from pipequant.table.predictions.metrics import Scoring
from pipequant.table.predictions.scoring import labelled, note_lacking, own_metric, required, score
from pipequant.table.predictions.store import create_views
from pipequant.table.table import Table

_PARTS = 5


def slice_scores(table: Table, by: str) -> pl.DataFrame:
    """One row per dataset, configuration, fold and `slice`: the metric on its validation `examples`.

    A slice that lies in one fold, as a group does, is dealt into five parts that stand for its folds.
    """
    held, frames = required(table, f"--by {by}"), []
    keys = ", ".join(map(quoted, ["dataset", "configuration", *table.configuration_columns]))
    rows = table.query(f"SELECT DISTINCT {keys} FROM results")
    for dataset in held.datasets:
        examples = validation_examples(table, dataset, by)
        examples = _with_parts(examples, stratified=bool(held.classes(dataset)))
        cells = examples.group_by("slice", "part").len("examples").with_row_index("cell")
        numbered = examples.join(cells, on=["slice", "part"]).select("example", "fold", slice="cell")
        scores = scores_in_slices(table, dataset, sliceable_metric(table, dataset), numbered)
        scores = scores.select("configuration", "score", cell="slice")
        ids = rows.filter(dataset=dataset).select("dataset", "configuration")
        own = ids.join(cells.join(scores, on="cell", how="semi"), how="cross")
        own = own.join(scores, on=["configuration", "cell"], how="left")
        frames.append(
            own.select(
                *ids.columns,
                pl.col("part").alias("fold"),
                "slice",
                "examples",
                pl.col("score").alias(table.metric),
            )
        )
    note_lacking(table)
    return rows.join(pl.concat(frames), on=["dataset", "configuration"]).drop("configuration")


def _with_parts(examples: pl.DataFrame, *, stratified: bool) -> pl.DataFrame:
    parts = []
    for own in examples.partition_by("slice"):
        if own["fold"].n_unique() > 1:
            parts.append(own.with_columns(part="fold"))
        else:
            own = own if own["unit"].n_unique() >= _PARTS else own.with_columns(unit="example")
            parts.append(in_blocks(own, _PARTS, stratified=stratified).rename({"block": "part"}))
    return pl.concat(parts, how="vertical_relaxed")


def scores_in_slices(
    table: Table,
    dataset: str,
    metric: Scoring,
    examples: pl.DataFrame,
    configurations: pl.Series | None = None,
) -> pl.DataFrame:
    """The `score` of each configuration, fold and slice, less the folds and slices in which none has one."""
    assert table.predictions
    view = labelled(table, dataset, configurations, slices=examples.select("example", "fold", "slice"))
    scores = score(table, view, metric, table.predictions.classes(dataset))
    scores = scores.filter(pl.col("score").is_not_null().any().over("fold", "slice"))
    if scores.is_empty():
        raise PipequantError(
            f"{table.metric} is undefined in every slice, as each holds too few classes or examples. "
            "Choose another metric, such as loss or accuracy."
        )
    return scores


def sliceable_metric(table: Table, dataset: str) -> Scoring:
    if (metric := own_metric(table, dataset)) is None:
        raise PipequantError(
            f"{table.metric} can't be computed from the validation predictions of {dataset}, and so not for a "
            "part of the examples. Choose another with --metric, or pass your scorer as metric= in Python."
        )
    return metric


def validation_examples(table: Table, dataset: str, by: str | None = None) -> pl.DataFrame:
    """One row per `fold` and validation `example`, with its `unit`, `label`, `weight` and `slice`."""
    held = required(table, "This").of(dataset)
    first = held.rows.unique("fold", keep="first", maintain_order=True)
    create_views(table.connection, replace(held.of(dataset, first["configuration"]), rows=first), "_first_")
    facts = table.query("FROM _first_examples")
    column = pl.lit("") if by is None else _column(table, dataset, by, facts)
    facts = facts.select("example", "unit", "label", "weight", slice=column)
    folds = table.query(
        "SELECT fold, example FROM _first_predictions WHERE part = 'validation' AND target = 0"
    )
    facts = facts.filter(pl.col("example").is_in(folds["example"].implode()))
    facts = facts.with_columns(slice=slice_labels(facts["slice"].alias(by or "")))
    return folds.join(facts, on="example").sort("fold", "example")


def _column(table: Table, dataset: str, by: str, examples: pl.DataFrame) -> pl.Expr:
    """The user's own column of that name comes first, then `label` (also by the target's name) and `group`."""
    facts = table.metadata.facts(dataset)
    names = {"label": "label", "class": "label", "name": "name", str(facts.target or "label"): "label"}
    if examples["group"].count():
        names |= {"group": "group", facts.group_column or "group": "group"}
    names |= own_columns(examples.columns)
    folded = {name.casefold(): column for name, column in names.items()}
    if found := names.get(by) or folded.get(by.casefold()):
        return pl.lit(examples[found])
    if by in own_columns(table.query("FROM examples LIMIT 0").columns):  # only other datasets have it
        return pl.lit(None, pl.String)
    raise unknown("column of the examples", by, names)


def in_blocks(examples: pl.DataFrame, count: int, *, stratified: bool, first: int = 0) -> pl.DataFrame:
    """The examples with a `block` each. Units stay whole, and are dealt out at random within each class."""
    units = examples.group_by("unit").agg(pl.col("label").min()).sort("unit")
    units = units[np.random.default_rng(0).permutation(len(units))]
    units = units.sort("label", maintain_order=True) if stratified else units
    return examples.join(units.select("unit", block=first + pl.int_range(pl.len()) % count), on="unit")


def block_slices(examples: pl.DataFrame, jackknife: bool) -> pl.DataFrame:
    """Slices that each hold one block, or all blocks but one."""
    own = examples.select("example", "block").unique()
    if not jackknife:
        return own.rename({"block": "slice"})
    pairs = own.join(own.select(slice=pl.col("block").unique()), how="cross")
    return pairs.filter(pl.col("slice") != pl.col("block")).drop("block")
