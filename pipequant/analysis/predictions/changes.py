"""What changed between two tables, each read by its own layout."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

import numpy as np
import polars as pl

from pipequant.analysis.predictions.intervals import t_quantile
from pipequant.analysis.predictions.selection import configuration_of, descriptions, matching
from pipequant.analysis.resampling.samples import Sample, of_folds, of_predictions
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.opening import Source, open_table
from pipequant.table.predictions.store import data_digest
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table


def open_other(table: Table, other: Source, **options: Unpack[TableOptions]) -> Table:
    """The second table has its own steps, and is read by the first one's metric."""
    metric = options.get("metric") or table.metric
    return open_table(other, **(options | TableOptions(naive=None, metric=metric, maximize=table.maximize)))


def changes(table: Table, other: Table) -> pl.DataFrame:
    """Per dataset, a row for the two best configurations and one for each configuration of either table."""
    before, after = (matching(side).partition_by("dataset", as_dict=True) for side in (table, other))
    if len(before) == len(after) == 1:
        after = dict.fromkeys(before, *after.values())
    if not (shared := [name for name in before if name in after]):
        raise PipequantError(
            f"The tables share no dataset: one has {', '.join(table.datasets[:5])}, and the other "
            f"{', '.join(other.datasets[:5])}. Compare tables of one dataset each, or give the datasets equal names."
        )
    if lone := sorted(name for (name,) in before.keys() ^ after.keys()):
        note(f"Leaving out what only one table has: {', '.join(lone[:8])}{', ...' if len(lone) > 8 else ''}.")
    frame = pl.concat(_of_dataset(table, other, before[name], after[name]) for name in shared).fill_nan(None)
    up, down = ("better", "worse") if table.maximize else ("worse", "better")
    return frame.with_columns(
        change=pl.when(pl.col("difference").abs() <= 1e-12 * pl.col("score").abs())
        .then(pl.lit("none"))
        .when(pl.col("low") > 0)
        .then(pl.lit(up))
        .when(pl.col("high") < 0)
        .then(pl.lit(down))
        .when(pl.col("difference").is_not_null())
        .then(pl.lit("unclear"))
    )


def _of_dataset(table: Table, other: Table, old_rows: pl.DataFrame, new_rows: pl.DataFrame) -> pl.DataFrame:
    old, new, paired = _samples(table, other, old_rows, new_rows)
    sides = _side(table, old, ""), _side(other, new, "other_")
    added = pl.when(pl.col("row").is_null()).then(pl.lit("added"))
    status = added.when(pl.col("other_row").is_null()).then(pl.lit("removed")).otherwise(pl.lit("shared"))
    every = sides[0].join(sides[1], on="identity", how="full", coalesce=True).with_columns(status=status)
    best = sides[0].head(1).hstack(sides[1].head(1).drop("identity")).with_columns(status=pl.lit("best"))
    frame = pl.concat([best, every.sort("other_row", "row", nulls_last=True)], how="diagonal")
    before, after = frame.select("row", "other_row").fill_null(0).to_numpy().T
    margins = np.full((2, len(frame)), np.nan)
    if old.basis and new.basis:
        first, second = old.noise.deviations[before], new.noise.deviations[after]
        spreads = np.linalg.norm(second - first if paired else np.hstack([first, second]), axis=1)
        margins[:] = t_quantile(min(first.shape[1], second.shape[1]) - 1) * spreads
        # The first row is for the two best, each of which was picked with some luck.
        for ends, sample in zip(margins, (old, new), strict=True):
            rows = np.arange(len(sample.rows))
            ends[0] += min(sample.noise.luck(rows, np.zeros_like(rows))[0], ends[0])
    below, above = margins[:: table.sign]
    difference = pl.col("other_score") - pl.col("score")
    return frame.select(
        pl.lit(old.dataset).alias("dataset"),
        *("status", "description", "other_description", "score", "other_score"),
        difference=difference,
        low=difference - pl.Series(below),
        high=difference + pl.Series(above),
        basis=pl.lit(old.basis and new.basis, pl.String),
    )


def _side(table: Table, sample: Sample, prefix: str) -> pl.DataFrame:
    """`identity` is equal for equal choices, whatever the order and the types of the tables' columns."""
    chosen = (configuration_of(table, row) for row in sample.rows.iter_rows(named=True))
    texts = (sorted((name, str(value)) for name, value in own.items() if value is not None) for own in chosen)
    columns = {
        "identity": list(map(repr, texts)),
        f"{prefix}description": descriptions(table, sample.rows),
        f"{prefix}score": table.sign * sample.errors + 0.0,
    }
    return pl.DataFrame(columns).with_row_index(f"{prefix}row")


def _samples(
    table: Table, other: Table, old_rows: pl.DataFrame, new_rows: pl.DataFrame
) -> tuple[Sample, Sample, bool]:
    """Both sides' samples, and whether their blocks are paired."""
    facts = table.metadata.facts(old_rows["dataset"][0]), other.metadata.facts(new_rows["dataset"][0])
    if data_digest(facts[0]) == data_digest(facts[1]):
        old, new = of_predictions(table, old_rows), of_predictions(other, new_rows)
        if old and new and old.values.shape[1] == new.values.shape[1]:
            return old, new, True
    elif facts[0].splits and facts[1].splits:
        note("The tables' data or splits differ, which alone moves the scores.")
    (old,), (new,) = of_folds(table, old_rows), of_folds(other, new_rows)
    if old.names == new.names:
        return old, new, True
    shared = {name for name in old.names if isinstance(name, str)}.intersection(new.names)
    if len(shared) < 2:
        return old, new, False
    note(f"Comparing on the {len(shared):,} examples that both tables have.")
    old, new = (
        replace(side, values=side.values[:, [name in shared for name in side.names]]).with_errors()
        for side in (old, new)
    )
    return old, new, True
