"""The validation examples, dealt into slices and blocks, and each configuration's score in those."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from pipequant.errors import PipequantError, unknown
from pipequant.table.predictions.examples import own_columns
from pipequant.table.predictions.metrics import Formula, Scoring
from pipequant.table.predictions.scoring import labelled, required, score
from pipequant.table.predictions.store import create_views
from pipequant.table.table import Table

_MOST_SLICES, _MOST_NUMBERS = 100, 20
_FEWEST_BLOCKS, _MOST_BLOCKS = 5, 40
_PER_BLOCK_OF_A_CLASS, _PER_BLOCK = 5, 20  # examples that a metric needs, unless it is a mean


def with_predictions(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the configurations that have predictions on all folds."""
    if table.predictions is None:
        return rows.clear()
    folds = table.query("SELECT dataset, count(DISTINCT fold)::UINTEGER AS len FROM results GROUP BY dataset")
    held = table.predictions.rows.group_by("dataset", "configuration").len()
    whole = held.join(folds, on=["dataset", "len"])
    return rows.join(whole, on=["dataset", "configuration"], how="semi", maintain_order="left")


def predicted(table: Table, rows: pl.DataFrame, purpose: str) -> pl.DataFrame:
    """As `with_predictions`, for what can't do without any."""
    required(table, purpose)
    if (found := with_predictions(table, rows)).is_empty():
        raise PipequantError(
            f"{purpose} needs predictions on every fold, and none of these configurations has them. "
            "Run the grid again to add them."
        )
    return found


def validation_examples(table: Table, dataset: str, by: str | None = None) -> pl.DataFrame:
    """One row per `fold` and validation `example`, with its `unit`, `label`, `weight` and `slice`."""
    held = required(table, "This").of(dataset)
    first = held.rows.unique("fold", keep="first", maintain_order=True)
    create_views(table.connection, replace(held.of(dataset, first["configuration"]), rows=first), "_first_")
    folds = table.query(
        "SELECT fold, example FROM _first_predictions WHERE part = 'validation' AND target = 0"
    )
    facts = table.query("FROM _first_examples").join(folds, on="example", how="semi")
    names = pl.lit("") if by is None else slice_labels(_column(table, dataset, by, facts).alias(by))
    facts = facts.select("example", "unit", "label", "weight", slice=names)
    return folds.join(facts, on="example").sort("fold", "example")


def _column(table: Table, dataset: str, by: str, examples: pl.DataFrame) -> pl.Series:
    """The user's own column of that name comes first, then `label` (also by the target's name) and `group`."""
    facts = table.metadata.facts(dataset)
    names = {"label": "label", "name": "name", str(facts.target or "label"): "label"}
    if examples["group"].count():
        names |= {"group": "group", facts.group_column or "group": "group"}
    names |= own_columns(examples.columns)
    folded = {name.casefold(): column for name, column in names.items()}
    if found := names.get(by) or folded.get(by.casefold()):
        return examples[found]
    raise unknown("column of the examples", by, names)


def slice_labels(values: pl.Series) -> pl.Series:
    """Each example's slice, as text. Numbers or dates with over 20 values go into quartiles."""
    if values.dtype.is_nested():
        raise PipequantError(
            f"The column {values.name!r} holds lists or structs. Slice by one of plain values."
        )
    values = values.fill_nan(None) if values.dtype.is_float() else values
    label = pl.first().cast(pl.String)
    if (values.dtype.is_numeric() or values.dtype.is_temporal()) and (
        values.drop_nulls().n_unique() > _MOST_NUMBERS
    ):
        quartile = (values.rank("min").cast(pl.Int64) - 1) * 4 // values.count()
        label = pl.format("{} to {}", pl.first().min().over(quartile), pl.first().max().over(quartile))
    labels = values.to_frame().select(label.fill_null("(missing)")).to_series()
    if (count := labels.n_unique()) > _MOST_SLICES:
        raise PipequantError(
            f"The column {values.name!r} would make {count:,} slices, and the limit is {_MOST_SLICES}. "
            "Slice by a coarser column."
        )
    return labels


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


def block_count(metric: Scoring, examples: pl.DataFrame, has_classes: bool) -> int:
    """As many as leave the metric enough examples in each. A scorer in Python is slow, and gets the fewest."""
    if not isinstance(metric, Formula):
        return _FEWEST_BLOCKS
    labels = examples.unique("example")["label"]
    enough = (
        min(labels.unique_counts()) // _PER_BLOCK_OF_A_CLASS if has_classes else len(labels) // _PER_BLOCK
    )
    return _MOST_BLOCKS if metric.is_mean else int(np.clip(enough, _FEWEST_BLOCKS, _MOST_BLOCKS))


def block_errors(
    table: Table, rows: pl.DataFrame, metric: Scoring, examples: pl.DataFrame
) -> dict[str, np.ndarray]:
    """Per slice, these configurations' errors by block, with each block's deviation weighted by its size."""
    dataset = rows["dataset"][0]
    classes = required(table, "This").classes(dataset)
    dealt = pl.concat(
        in_blocks(
            own, block_count(metric, own, bool(classes)), stratified=bool(classes), first=at * _MOST_BLOCKS
        )
        for at, own in enumerate(examples.partition_by("slice"))
    )
    cells = dealt.select("example", slice="block").unique()
    view = labelled(table, dataset, rows["configuration"], slices=cells, pooled=True)
    scores = score(table, view, metric, classes).drop_nulls("score")
    scores = scores.join(rows.select("configuration").with_row_index("row"), "configuration")
    matrix = np.ma.masked_all((len(rows), max(cells["slice"]) + 1))
    matrix[scores["row"].to_numpy(), scores["slice"].to_numpy()] = scores["score"].to_numpy() * table.sign
    blocks = dealt.group_by("slice", "block").agg(pl.sum("weight")).sort("block")
    found = {}
    for name in examples["slice"].unique().sort():
        own = blocks.filter(pl.col("block").is_in(scores["slice"].implode()), slice=name)
        errors, weights = (
            matrix[:, own["block"].to_numpy()],
            (own["weight"] / own["weight"].mean()).to_numpy(),
        )
        means = (errors * weights).mean(1, keepdims=True)
        found[name] = np.ma.filled(means + (errors - means) * weights, np.nan)
    return found


def fold_errors(table: Table, rows: pl.DataFrame, metric: Scoring, examples: pl.DataFrame) -> pl.DataFrame:
    """Per `slice` and `configuration`, its `error`: the mean over the folds in which the metric is defined."""
    dataset = rows["dataset"][0]
    view = labelled(table, dataset, rows["configuration"], slices=examples.select("example", "fold", "slice"))
    scores = score(table, view, metric, required(table, "This").classes(dataset))
    scores = scores.filter(pl.col("score").is_not_null().any().over("fold", "slice"))
    if scores.is_empty():
        raise PipequantError(
            f"{table.metric} is undefined in every slice, as each holds too few classes or examples. "
            "Choose another metric, such as loss or accuracy."
        )
    error = pl.col("score").fill_null(np.nan).mean() * table.sign
    return scores.group_by("slice", "configuration").agg(error=error)
