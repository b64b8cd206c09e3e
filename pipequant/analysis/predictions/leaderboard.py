"""Ranks configurations: on each dataset or slice, or as one default for several datasets."""

from __future__ import annotations

from collections import Counter

import numpy as np
import polars as pl

from pipequant.analysis.overview import best_configurations
from pipequant.analysis.predictions.intervals import beyond_rounding, t_quantile
from pipequant.analysis.predictions.selection import descriptions, key_of, matching
from pipequant.analysis.resampling.samples import Sample, samples
from pipequant.analysis.slices import slice_samples
from pipequant.analysis.winners import cautions, rows_of
from pipequant.analysis.wording import common_unit
from pipequant.errors import PipequantError, check_known
from pipequant.notes import note
from pipequant.table.database import quoted
from pipequant.table.table import Table

_KEY = ["dataset", "__key"]


def leaderboard(table: Table, *, cost: str | None = None, by: str | None = None) -> pl.DataFrame:
    """One row per dataset (and `slice`) and configuration, the best first: see `compare`."""
    rows, costs = matching(table), _costs(table, cost)
    if unscored := len(costs) - len(rows):
        note(
            f"Leaving out {unscored:,} of {len(costs):,} configurations, which have no {table.metric} on some "
            "fold: they failed, are unfinished, or lack the probabilities that it needs."
        )
    found = slice_samples(table, by) if by else samples(table, rows)
    slices = Counter(sample.dataset for sample in found)
    board = pl.concat(_board(table, sample, costs, slices[sample.dataset]) for sample in found)
    return board if by else board.drop("slice")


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
            f"The cheapest of them within the best score's own interval is {row['description']}: "
            f"{cost_column(table, cost)} {row['cost']:.3g} against {against}, "
            f"and at most {row['gap_high'] or 0:.3g} worse."
        )
    return sentences


def cost_column(table: Table, named: str | None = None) -> str:
    """The column that the user names, or else money where the table has any, or else seconds."""
    numeric = [name for name, kind in table.columns.items() if kind != "VARCHAR" and name != "fold"]
    check_known("numeric column for the cost", numeric, named)
    has_money = "cost" in numeric and table.metric != "cost"
    return named or (
        "cost" if has_money and table.query("SELECT max(cost) FROM results").item() else "seconds"
    )


def best_default(table: Table, cost: str | None = None) -> pl.DataFrame:
    """One row per configuration, judged on the datasets that all of them have an error on."""
    unit, unlike = common_unit(table)
    if unlike:
        note(unlike)
    error = pl.col("error")
    rows = _shared(matching(table)).with_columns(
        __gaps=((error - error.min().over("dataset")) / unit).fill_null(0),
        __rank=error.rank().over("dataset"),
    )
    costs = _costs(table, cost).join(rows, on=_KEY, how="semi").group_by("__key").agg(pl.mean("cost"))
    candidates = rows.group_by("__key", maintain_order=True).agg(
        pl.exclude("dataset", "error", "__gaps", "__rank").first(),
        "__gaps",
        pl.mean("__rank"),
        __score=pl.lit(None, pl.Float64) if unlike else error.mean() * table.sign,
        dataset=pl.lit(""),
    )
    sample = Sample(candidates, np.array(candidates["__gaps"].to_list()), "datasets").with_errors()
    board = _board(table, sample, costs.with_columns(dataset=pl.lit("")), 1).drop("dataset", "slice")
    return board.with_columns(
        score=sample.rows["__score"], mean_rank=sample.rows["__rank"], datasets=sample.values.shape[1]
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
    if len(kept) < len(rows):
        note(
            f"Judging {kept['__key'].n_unique():,} of {len(tried):,} configurations, on the {shared:,} of {total:,} "
            "datasets on which all of those have an error."
        )
    return kept


def _costs(table: Table, named: str | None) -> pl.DataFrame:
    """Each configuration's mean `cost` over the folds."""
    column = cost_column(table, named)
    value = f"try_cast({quoted(column)} AS DOUBLE)" if column in table.columns else "NULL::DOUBLE"
    return table.query(
        f"SELECT dataset, {key_of(table)} AS __key, avg({value}) AS cost FROM {table.scores} GROUP BY ALL"
    )


def _board(table: Table, sample: Sample, costs: pl.DataFrame, comparisons: int) -> pl.DataFrame:
    rows, gaps = sample.rows, beyond_rounding(sample.errors - sample.errors[0], sample.errors)
    below, above = sample.gap_margins(np.arange(len(rows)), comparisons)
    priced = rows.select(_KEY).join(costs, on=_KEY, how="left", maintain_order="left")
    board = priced.select(
        "dataset",
        slice=pl.lit(sample.slice, pl.String),
        rank=pl.Series(gaps).rank("min"),
        description=descriptions(table, rows),
        score=rows["error"] * table.sign + 0.0,
        gap=gaps,
        gap_low=gaps - below,
        gap_high=gaps + above,
        tied=(gaps == 0) | (gaps <= below),
        cost="cost",
    ).fill_nan(None)
    cost, twins, reach = pl.col("cost"), pl.int_range(len(rows), eager=True), 0.0
    if sample.basis:
        twins = pl.DataFrame(
            np.column_stack([sample.errors, sample.values]).astype(np.float32), orient="row"
        ).hash_rows()
        reach = float(t_quantile(sample.noise.freedom) * np.linalg.norm(sample.noise.deviations[0]))
    # A far worse model can tie by being erratic, so the cheapest must also lie within the best's own interval.
    is_close = pl.col("tied") & (pl.col("gap") <= reach)
    cheapest = is_close & (cost == cost.filter(is_close).min())
    cheapest_above = cost.fill_null(np.inf).cum_min().shift(fill_value=np.inf).gather(pl.col("rank") - 1)
    board = board.with_columns(
        front=(cost == cost.min().over("rank")) & (cost < cheapest_above),
        cheapest=cheapest & (cheapest.cum_sum() == 1),
        twin=~twins.is_first_distinct(),
        twins=pl.len().over(twins) - 1,
        basis=pl.lit(sample.basis, pl.String),
    )
    own = rows.drop("dataset", "error", "^__.*$")
    own = own.select(sorted(own.columns, key=lambda name: name != "configuration"))
    return board.hstack(own.rename({name: f"{name}_" for name in own.columns if name in board.columns}))
