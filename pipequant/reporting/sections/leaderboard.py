"""Every configuration, from best to worst."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis.predictions.leaderboard import cost_column
from pipequant.analysis.predictions.leaderboard import leaderboard as ranked
from pipequant.analysis.predictions.leaderboard_wording import leaderboard_sentences, twins_folded
from pipequant.reporting.blocks import Block, Listing, Section
from pipequant.reporting.subject import Subject
from pipequant.table.table import Table

_MOST_ROWS = 20_000


def leaderboard(subject: Subject) -> Iterator[Section]:
    boards: dict[str | None, list[Block]] = {
        name: [_board(subject.table_of(name))] for name in subject.detailed
    }
    yield Section("leaderboard", "Leaderboard", by_dataset=boards, covers=subject.detailed)


def _board(table: Table) -> Listing:
    board = ranked(table)
    rows = twins_folded(board).head(_MOST_ROWS)
    remark = pl.when(pl.col("gap") == 0).then(pl.lit("best")).when("tied").then(pl.lit("tie"))
    rows = rows.select(
        "rank",
        configuration="description",
        score="score",
        behind_by="gap",
        at_least="gap_low",
        at_most="gap_high",
        cost="cost",
        remark=pl.concat_str(
            remark, pl.when("cheapest").then(pl.lit("cheapest")), separator=", ", ignore_nulls=True
        ),
    )
    rows = rows.select(column for column in rows if column.count())
    reading = [*leaderboard_sentences(table, board), f"The score is {table.metric}."]
    if "cost" in rows.columns:
        reading.append(f"The cost is the mean of the column {cost_column(table)}.")
    if "at_least" in rows.columns:
        reading.append("The bounds are a paired 95% interval.")
    if len(rows) == _MOST_ROWS:
        reading.append(f"These are the first {_MOST_ROWS:,}; pipequant compare lists them all.")
    return Listing("All configurations", rows, " ".join(reading), searchable=True)
