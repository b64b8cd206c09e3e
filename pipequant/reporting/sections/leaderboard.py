"""Every configuration, from best to worst."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipequant.analysis.predictions import leaderboard as ranking
from pipequant.reporting.blocks import Block, Listing
from pipequant.reporting.page import filled
from pipequant.reporting.subject import Subject, for_each_dataset
from pipequant.table.table import Table

_MOST_ROWS = 20_000


@for_each_dataset("leaderboard", "Leaderboard")
def leaderboard(subject: Subject, table: Table) -> Iterator[Block]:
    board = ranking.leaderboard(table)
    rows = ranking.twins_folded(board).head(_MOST_ROWS)
    remark = pl.when(pl.col("gap") == 0).then(pl.lit("best")).when("tied").then(pl.lit("tie"))
    rows = rows.select(
        "rank",
        configuration="description",
        score="score",
        behind_by="gap",
        at_least="gap_low",
        at_most="gap_high",
        **{f"mean {ranking.cost_column(table)}": "cost"},
        remark=pl.concat_str(
            remark, pl.when("cheapest").then(pl.lit("cheapest")), separator=", ", ignore_nulls=True
        ),
    )
    reading = [*ranking.leaderboard_sentences(table, board), f"The score is {table.metric}."]
    if rows["at_least"].count():
        reading.append("The bounds are a paired 95% interval.")
    if len(rows) == _MOST_ROWS:
        reading.append(f"These are the first {_MOST_ROWS:,}; pipequant compare lists them all.")
    yield Listing("All configurations", filled(rows), " ".join(reading), searchable=True)
