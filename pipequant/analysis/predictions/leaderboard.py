"""Ranks configurations: on each dataset or slice, or as one default for several datasets."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipequant.analysis.predictions.intervals import beyond_rounding, margins, optimism
from pipequant.analysis.predictions.samples import Sample, samples
from pipequant.analysis.predictions.selection import descriptions, key_of, matching
from pipequant.errors import PipequantError, unknown
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.table import Table

_ALIKE = 10  # datasets whose typical errors are within this factor count as being on one scale


def leaderboard(table: Table, *, cost: str | None = None, by: str | None = None) -> pl.DataFrame:
    """One row per dataset (and `slice`) and configuration, the best first: see `compare`."""
    rows, costs = matching(table), _costs(table, cost)
    if unscored := len(costs) - len(rows):
        note(
            f"Leaving out {unscored:,} of {len(costs):,} configurations, which have no {table.metric} on some "
            "fold: they failed, are unfinished, or lack the probabilities that it needs."
        )
    found = list(samples(table, rows, by))
    boards = []
    for sample in found:
        slices = sum(each.rows["dataset"][0] == sample.rows["dataset"][0] for each in found) if by else 1
        boards.append(_board(table, sample, costs, slices))
    return pl.concat(boards).drop(["slice"] * (by is None))


def best_default(table: Table, cost: str | None = None) -> pl.DataFrame:
    """One row per configuration, judged on the datasets that all of them have an error on."""
    rows = _shared(matching(table))
    errors = rows.sort("__key", "dataset")["error"].to_numpy().reshape(-1, rows["dataset"].n_unique())
    candidates = rows.group_by("__key").agg(
        pl.exclude("dataset", "error").first(), dataset=pl.lit(None, pl.String)
    )
    ranks = rows.select("__key", mean_rank=pl.col("error").rank().over("dataset")).group_by("__key").mean()
    gaps, typical = errors - errors.min(axis=0), np.abs(np.median(errors, axis=0))
    if typical.max() > max(1, _ALIKE * typical.min()):
        spread = np.median(gaps, axis=0)
        gaps = gaps / np.where(spread > 0, spread, np.where(gaps.any(axis=0), gaps.max(axis=0), 1))
        note(
            f"The datasets' {table.metric} differs in scale, so each gap is a multiple of that between the "
            "dataset's best and its median configuration."
        )
    candidates = candidates.sort("__key").with_columns(error=gaps.mean(axis=1), __mean=errors.mean(axis=1))
    candidates = candidates.join(ranks, on="__key", maintain_order="left")
    sample = Sample(candidates, gaps, rows["dataset"].unique().sort(), "datasets").best_first()
    costs = _costs(table, cost).join(rows, on=["dataset", "__key"], how="semi")
    costs = costs.group_by("__key").agg(pl.mean("cost"), dataset=pl.lit(None, pl.String))
    return (
        _board(table, sample, costs, 1)
        .drop("dataset", "slice")
        .with_columns(
            score=sample.rows["__mean"] * table.sign,
            mean_rank=sample.rows["mean_rank"],
            datasets=errors.shape[1],
        )
    )


def _shared(rows: pl.DataFrame) -> pl.DataFrame:
    """All candidates, on the datasets that they share. If those are under half, the least tried ones give way."""
    total = rows["dataset"].n_unique()
    tried = rows.group_by("__key").len("__tried")
    for least in tried["__tried"].unique().sort():
        kept = rows.join(tried.filter(pl.col("__tried") >= least), on="__key", how="semi")
        kept = kept.filter(pl.len().over("dataset") == kept["__key"].n_unique())
        if (shared := kept["dataset"].n_unique()) >= max(total / 2, min(total, 2)):
            break
    else:
        raise PipequantError(
            f"No configurations have an error on half of the {total:,} datasets, so no default can be judged. "
            "Pick datasets with --dataset NAME."
        )
    if left := len(tried) - kept["__key"].n_unique():
        note(f"Leaving out {left:,} of {len(tried):,} configurations, scored on under {least:,} datasets.")
    if shared < total:
        note(f"Judging on the {shared:,} of {total:,} datasets on which all candidates have an error.")
    return kept


def _costs(table: Table, column: str | None) -> pl.DataFrame:
    """Each configuration's mean over the folds."""
    if column is not None and table.columns.get(column, "VARCHAR") == "VARCHAR":
        numeric = [name for name, kind in table.columns.items() if kind != "VARCHAR" and name != "fold"]
        raise unknown("numeric column for the cost", column, numeric)
    column = column or "seconds"
    value = f"try_cast({quoted(column)} AS DOUBLE)" if column in table.columns else "NULL::DOUBLE"
    return table.query(
        f"SELECT dataset, {key_of(table)} AS __key, avg({value}) AS cost FROM {table.scores} GROUP BY ALL"
    ).fill_nan(None)


def _board(table: Table, sample: Sample, costs: pl.DataFrame, comparisons: int) -> pl.DataFrame:
    rows, gaps = sample.rows, beyond_rounding(sample.errors - sample.errors[0], sample.errors)
    margin = margins(sample.values - sample.values[0], sample.inflation, comparisons)
    margin = beyond_rounding(margin, sample.errors)
    luck = np.minimum(optimism(sample.errors, sample.values), margin)
    # A configuration earns no tie by erratic scores: its margin counts only as far as the leaders' noise goes.
    own_margin = np.sqrt(2) * margins(sample.values[0], sample.inflation, comparisons)
    usual = np.fmax(own_margin, np.median(margin[: max(3, len(margin) // 10)]))
    tied = (gaps == 0) | (gaps - luck <= np.minimum(margin, usual))
    keys = ["dataset", "__key"]
    cost = rows.select(keys).join(costs, on=keys, how="left", nulls_equal=True, maintain_order="left")["cost"]
    board = pl.DataFrame(
        {
            "dataset": rows["dataset"],
            "slice": pl.repeat(sample.slice, len(rows), dtype=pl.String, eager=True),
            "rank": pl.Series(gaps).rank("min"),
            "description": descriptions(table, rows),
            "score": rows["error"] * table.sign + 0.0,
            "gap": gaps,
            "gap_low": gaps - margin - luck - sample.tails[0] * (margin > 0),
            "gap_high": gaps + margin + sample.tails * (margin > 0),
            "tied": tied,
            "cost": cost,
        }
    ).fill_nan(None)
    price = pl.col("cost")
    board = board.with_columns(__least=price.min().over("rank"))
    board = board.with_columns(
        __before=pl.col("__least").fill_null(np.inf).cum_min().shift(fill_value=np.inf)
    )
    cheaper = pl.col("__before").first().over("rank")
    cheapest = pl.col("tied") & (price == price.filter("tied").min())
    board = board.with_columns(
        front=(price == pl.col("__least")) & (price < cheaper),
        cheapest=cheapest & (cheapest.cum_sum() == 1),
        basis=pl.lit(sample.basis, pl.String),
    ).drop("__least", "__before")
    own = rows.select(*["configuration"] * ("configuration" in rows.columns), *table.configuration_columns)
    return board.hstack(own.rename({name: f"{name}_" for name in own.columns if name in board.columns}))
