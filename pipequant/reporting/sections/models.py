"""The best configurations side by side, and what stored predictions add: slices, ROC curves and suspect labels."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis.contribution import ec
from pipequant.analysis.predictions.curves import roc_curves
from pipequant.analysis.predictions.leaderboard import leaderboard
from pipequant.analysis.predictions.suspects import suspect_labels
from pipequant.errors import PipequantError
from pipequant.reporting import drawings
from pipequant.reporting.blocks import Block, Figure, Listing, Section, needs
from pipequant.reporting.subject import Subject
from pipequant.table.predictions.scoring import required
from pipequant.table.table import Table

_LEADERS, _MOST_SLICES, _MOST_SUSPECTS = 10, 8, 50


def models(subject: Subject) -> Iterator[Section]:
    by_dataset: dict[str | None, list[Block]] = {
        name: list(_blocks(subject, subject.table_of(name))) for name in subject.detailed
    }
    yield Section("models", "Leaderboard", by_dataset=by_dataset, covers=subject.detailed)


def _blocks(subject: Subject, table: Table) -> Iterator[Block]:
    yield _leaders(table)
    if subject.by:
        yield _slices(subject, table, subject.by)
    if not table.metadata.pipeline.get("steps"):
        return
    try:
        required(table, "A view of slices, ROC curves and suspect labels")
    except PipequantError as lack:
        yield needs(str(lack).replace(table.stored.name, subject.name))
        return
    if len(curves := roc_curves(table)):
        if not subject.by and curves["class"].n_unique() <= _MOST_SLICES:
            yield from _class_slices(subject, table)
        yield _roc(curves)
    if len(suspects := suspect_labels(table)):
        reading = "Nearly every good configuration gets these wrong, so check their labels first."
        yield Listing("Suspect labels", suspects.drop("dataset", "example"), reading, _MOST_SUSPECTS)


def _leaders(table: Table) -> Listing:
    board = leaderboard(table)
    rows = board.filter((pl.int_range(pl.len()) < _LEADERS) | pl.col("cheapest"))
    remark = pl.when("cheapest").then(pl.lit("cheapest tie")).when("tied").then(pl.lit("tie"))
    return Listing(
        "The best configurations",
        rows.select(
            "rank",
            pl.col("description").alias("configuration"),
            pl.col("score").alias(f"{table.metric} "),
            behind_by="gap",
            at_least="gap_low",
            at_most="gap_high",
            seconds="cost",
            remark=remark,
        ),
        f"{board['tied'].sum():,} of {len(board):,} configurations tie: they can't be told from the best. "
        "The bounds are a paired 95% interval. `pipequant compare` lists them all.",
        _LEADERS + 1,
    )


def _class_slices(subject: Subject, table: Table) -> Iterator[Block]:
    try:
        yield _slices(subject, table, "label")
    except PipequantError as obstacle:  # a metric such as ROC AUC does not exist within one class
        yield needs(str(obstacle))


def _slices(subject: Subject, table: Table, by: str) -> Figure:
    level = "step" if subject.path_errors["path"].n_unique() > 1 or not subject.tunable else "hyperparameter"
    rows = subject.labelled(ec(table, level=level, by=by, seed=subject.seed))
    order = rows.group_by("slice").agg(pl.any("differs"), pl.max("ec")).sort("differs", "ec", descending=True)
    shown = order["slice"].head(_MOST_SLICES).sort().to_list()
    differing = rows.filter("differs").select(pl.format("{} for {}", "label", "slice")).to_series().to_list()
    return Figure(
        "slices",
        f"What matters for each {by}",
        "A bar is the cost of a random choice, for those examples alone, with its 95% interval. "
        + (
            f"Unlike the rest, beyond chance: {', '.join(differing[:6])}."
            if differing
            else "No slice stands out."
        )
        + f" These are {len(shown)} of {len(order):,} slices." * (len(order) > len(shown)),
        f"pq.ec(table, level={level!r}, by={by!r}, seed={subject.seed})",
        rows.filter(pl.col("slice").is_in(shown)).select(
            "label", "slice", value="ec", low="ec_low", high="ec_high"
        ),
        drawings.compared(f"error contribution ({table.metric})", None, shown, "slice"),
    )


def _roc(curves: pl.DataFrame) -> Figure:
    worst = curves.unique("class").sort("roc_auc", "class")["class"].head(_MOST_SLICES).implode()
    rows = curves.filter(pl.col("class").is_in(worst)).select(
        "false_positive_rate",
        "true_positive_rate",
        "threshold",
        curve=pl.format("{} (AUC {})", "class", pl.col("roc_auc").round(3)),
    )
    return Figure(
        "roc",
        "ROC curves of the best configuration",
        "Each class against the others, on the validation rows. The nearer to the top left, the better."
        + f" These are the {_MOST_SLICES} worst classes." * (curves["class"].n_unique() > _MOST_SLICES),
        "pq.roc_curves(table)",
        rows.with_columns(pl.when(pl.col("threshold").is_finite()).then("threshold")),
        drawings.roc(rows["curve"].unique(maintain_order=True).to_list()),
    )
