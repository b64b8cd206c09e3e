"""What changed between two tables, each read by its own layout."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipequant.analysis.predictions.intervals import t_quantile
from pipequant.analysis.predictions.samples import of_predictions
from pipequant.analysis.predictions.selection import configuration_of, descriptions, matching
from pipequant.analysis.resampling.samples import Sample, of_folds
from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.opening import Source, open_table
from pipequant.table.predictions.store import data_digest
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table


def open_other(other: Source, options: TableOptions) -> Table:
    """The second table has its own steps, so what names the first one's does not apply to it."""
    return open_table(other, **(options | TableOptions(naive=None)))


def on_one_metric(table: Table, other: Table) -> tuple[Table, Table]:
    """Both tables by the first one's metric or, if the second lacks that, by the second one's."""
    if table.metric != other.metric:
        try:
            other = open_table(other, metric=table.metric, maximize=table.maximize)
        except PipequantError:
            try:
                table = open_table(table, metric=other.metric, maximize=other.maximize)
            except PipequantError:
                raise PipequantError(
                    f"{table.stored.name} is scored by {table.metric} and {other.stored.name} by {other.metric}, "
                    "and neither has the other's. Name a column of both with --metric."
                ) from None
    if table.maximize != other.maximize:
        raise PipequantError(
            f"One table takes a higher {table.metric} as better, and the other a lower one. "
            "Add --maximize or --minimize."
        )
    return table, other


def changes(table: Table, other: Table) -> pl.DataFrame:
    """Per dataset, a row for the two best configurations and one for each configuration of either table."""
    table, other = on_one_metric(table, other)
    before, after = (matching(each).partition_by("dataset", as_dict=True) for each in (table, other))
    if len(before) == len(after) == 1:
        after = dict.fromkeys(before, *after.values())
    if not (shared := [name for name in before if name in after]):
        raise PipequantError(
            f"The tables share no dataset: one has {', '.join(table.datasets[:5])}, and the other "
            f"{', '.join(other.datasets[:5])}. Compare tables of one dataset each, or give the datasets equal names."
        )
    if lone := sorted(name for (name,) in before.keys() ^ after.keys()):
        note(f"Leaving out what only one table has: {', '.join(lone[:8])}{', ...' * (len(lone) > 8)}.")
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
    sign = table.sign
    sides = [
        pl.DataFrame(
            {
                "identity": _identities(each, sample.rows),
                f"{prefix}description": descriptions(each, sample.rows),
                f"{prefix}score": sign * sample.errors + 0.0,
            }
        ).with_row_index(f"{prefix}row")
        for each, sample, prefix in ((table, old, ""), (other, new, "other_"))
    ]
    added = pl.when(pl.col("row").is_null()).then(pl.lit("added"))
    status = added.when(pl.col("other_row").is_null()).then(pl.lit("removed")).otherwise(pl.lit("shared"))
    every = sides[0].join(sides[1], on="identity", how="full", coalesce=True).with_columns(status=status)
    best = sides[0].head(1).hstack(sides[1].head(1).drop("identity")).with_columns(status=pl.lit("best"))
    frame = pl.concat([best, every.sort("other_row", "row", nulls_last=True)], how="diagonal")
    before, after = (frame[name].fill_null(0).to_numpy() for name in ("row", "other_row"))
    below, above = _margins(old, new, before, after, paired)
    below, above = (above, below) if table.maximize else (below, above)
    difference = pl.col("other_score") - pl.col("score")
    return frame.select(
        pl.lit(old_rows["dataset"][0]).alias("dataset"),
        *("status", "description", "other_description", "score", "other_score"),
        difference=difference,
        low=difference - pl.Series(below),
        high=difference + pl.Series(above),
        basis=pl.lit(old.basis and new.basis, pl.String),
    )


def _margins(
    old: Sample, new: Sample, before: np.ndarray, after: np.ndarray, paired: bool
) -> tuple[np.ndarray, np.ndarray]:
    """How far below and above each change of an error its interval reaches. The first is between the two best."""
    if not (old.basis and new.basis):
        return np.full(len(before), np.nan), np.full(len(before), np.nan)
    first, second = old.noise.deviations[before], new.noise.deviations[after]
    noise = second - first if paired else np.hstack([first, second])
    margin = t_quantile(min(len(old.blocks), len(new.blocks)) - 1) * np.linalg.norm(noise, axis=1)
    below, above = margin.copy(), margin.copy()
    for ends, sample in ((below, old), (above, new)):
        rows = np.arange(len(sample.rows))
        ends[0] += min(sample.noise.luck(rows, np.zeros_like(rows))[0], margin[0])
    return below, above


def _samples(
    table: Table, other: Table, old_rows: pl.DataFrame, new_rows: pl.DataFrame
) -> tuple[Sample, Sample, bool]:
    """Both sides' samples, and whether their blocks are paired."""
    facts = table.metadata.facts(old_rows["dataset"][0]), other.metadata.facts(new_rows["dataset"][0])
    if {facts[0].task, facts[1].task} == {"classification", "regression"}:
        raise PipequantError(
            f"{table.stored.name} is for {facts[0].task} and {other.stored.name} for {facts[1].task}, so their "
            "scores can't be compared. Name two tables of one task."
        )
    if data_digest(facts[0]) == data_digest(facts[1]):
        old, new = of_predictions(table, old_rows), of_predictions(other, new_rows)
        if old and new and old.blocks.equals(new.blocks):
            return old, new, True
    elif facts[0].splits and facts[1].splits:
        note("The tables' data or splits differ, which alone moves the scores.")
    (old,), (new,) = of_folds(table, old_rows), of_folds(other, new_rows)
    if old.blocks.equals(new.blocks):
        return old, new, True
    if old.blocks.dtype == new.blocks.dtype == pl.String:
        in_both = [one.blocks.is_in(two.blocks.implode()).to_numpy() for one, two in ((old, new), (new, old))]
        if (count := in_both[0].sum()) > 1:
            note(f"Comparing on the {count:,} examples that both tables have.")
            return old.on_blocks(in_both[0]), new.on_blocks(in_both[1]), True
    return old, new, False


def _identities(table: Table, rows: pl.DataFrame) -> list[str]:
    """Equal for equal choices, whatever the order and the types of the tables' columns."""
    return [
        repr(
            sorted(
                (name, str(value))
                for name, value in configuration_of(table, row).items()
                if value is not None
            )
        )
        for row in rows.select(table.configuration_columns).iter_rows(named=True)
    ]
