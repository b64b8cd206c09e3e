"""What the command line and the report say about a leaderboard."""

from __future__ import annotations

import polars as pl

from pipequant.analysis.overview import best_configurations
from pipequant.analysis.predictions.leaderboard import cost_column
from pipequant.analysis.winners import cautions, rows_of
from pipequant.table.table import Table


def twins_folded(board: pl.DataFrame) -> pl.DataFrame:
    """One row for all configurations with equal scores throughout, whose `description` counts the others."""
    counted = pl.format("{} (and {} equal)", "description", "twins")
    description = pl.when(pl.col("twins") > 0).then(counted).otherwise("description")
    return board.filter(~pl.col("twin")).with_columns(description=description)


def leaderboard_sentences(table: Table, board: pl.DataFrame, cost: str | None = None) -> list[str]:
    """For one dataset's leaderboard: what ties with the best, what the best lacks, and the cheapest tie."""
    best, sentences = board.row(0, named=True), []
    if not best["basis"]:
        sentences.append(
            "Without independent scores of each configuration there are no intervals, and a small gap may be noise."
        )
    elif len(board) > 1:
        tied = board["tied"].sum() - 1
        sentences.append(f"{tied:,} of the others can't be told from the best, paired over {best['basis']}.")
    if "dataset" in best:
        winner = best_configurations(table).filter(dataset=best["dataset"]).row(0, named=True)
        if found := cautions(table, rows_of(table, winner)):
            sentences.append(" ".join(["A caution about the best:", *found]))
    for row in board.filter("cheapest", pl.col("rank") > 1).iter_rows(named=True):
        against = "unknown" if best["cost"] is None else f"{best['cost']:.3g}"
        sentences.append(
            f"The cheapest of them is {row['description']}: {cost_column(table, cost)} {row['cost']:.3g} against "
            f"{against}, and at most {row['gap_high'] or 0:.3g} worse."
        )
    return sentences
