"""Ranks configurations: on each dataset or slice, or as one default for several datasets."""

from __future__ import annotations

from collections import Counter

import numpy as np
import polars as pl

from pipequant.analysis.predictions.intervals import beyond_rounding, t_quantile
from pipequant.analysis.predictions.samples import samples
from pipequant.analysis.predictions.selection import descriptions, key_of, matching, missing_scores
from pipequant.analysis.resampling.samples import Sample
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
    found = samples(table, rows, by)
    slices = Counter(sample.rows["dataset"][0] for sample in found)
    board = pl.concat(_board(table, sample, costs, slices[sample.rows["dataset"][0]]) for sample in found)
    return board if by else board.drop("slice")


def cost_column(table: Table, named: str | None = None) -> str:
    """The column that the user names, or else money where the table has any, or else seconds."""
    numeric = [name for name, kind in table.columns.items() if kind != "VARCHAR" and name != "fold"]
    if named is not None and named not in numeric:
        raise unknown("numeric column for the cost", named, numeric)
    has_money = "cost" in numeric and table.metric != "cost"
    return named or (
        "cost" if has_money and table.query("SELECT max(cost) FROM results").item() else "seconds"
    )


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
    candidates = candidates.sort("__key").with_columns(__mean=errors.mean(axis=1))
    candidates = candidates.join(ranks, on="__key", maintain_order="left")
    sample = Sample(candidates, gaps, rows["dataset"].unique().sort(), "datasets").with_errors(
        gaps.mean(axis=1)
    )
    costs = _costs(table, cost).join(rows, on=["dataset", "__key"], how="semi")
    costs = costs.group_by("__key").agg(pl.mean("cost"), pl.sum("missing"), dataset=pl.lit(None, pl.String))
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


def _costs(table: Table, named: str | None) -> pl.DataFrame:
    """Each configuration's mean `cost` over the folds, and on how many its score is `missing`."""
    column = cost_column(table, named)
    value = f"try_cast({quoted(column)} AS DOUBLE)" if column in table.columns else "NULL::DOUBLE"
    costs = table.query(
        f"SELECT dataset, {key_of(table)} AS __key, avg({value}) AS cost FROM {table.scores} GROUP BY ALL"
    )
    return costs.fill_nan(None).join(missing_scores(table), on=["dataset", "__key"])


def _board(table: Table, sample: Sample, costs: pl.DataFrame, comparisons: int) -> pl.DataFrame:
    rows, gaps = sample.rows, beyond_rounding(sample.errors - sample.errors[0], sample.errors)
    below, above = sample.gap_margins(np.arange(len(rows)), comparisons)
    keys = ["dataset", "__key"]
    facts = rows.select(keys).join(costs, on=keys, how="left", nulls_equal=True, maintain_order="left")
    board = pl.DataFrame(
        {
            "dataset": rows["dataset"],
            "slice": pl.repeat(sample.slice, len(rows), dtype=pl.String, eager=True),
            "rank": pl.Series(gaps).rank("min"),
            "description": descriptions(table, rows),
            "score": rows["error"] * table.sign + 0.0,
            "gap": gaps,
            "gap_low": gaps - below,
            "gap_high": gaps + above,
            "tied": (gaps == 0) | (gaps <= below),
            "cost": facts["cost"],
        }
    ).fill_nan(None)
    cost = pl.col("cost")
    least = cost.min().over("rank")
    before = pl.col("__least").fill_null(np.inf).cum_min().shift(fill_value=np.inf)
    board = board.with_columns(__least=least).with_columns(__before=before)
    # A far worse model can tie by being erratic, so the cheapest must also lie within the best's own interval.
    is_close = pl.col("tied") & (pl.col("gap") <= _own_margin(sample))
    cheapest = is_close & (cost == cost.filter(is_close).min())
    twins = _twins(sample)
    board = board.with_columns(
        front=(cost == least) & (cost < pl.col("__before").first().over("rank")),
        cheapest=cheapest & (cheapest.cum_sum() == 1),
        twin=~twins.is_first_distinct(),
        twins=pl.len().over(twins) - 1,
        missing=facts["missing"],
        basis=pl.lit(sample.basis, pl.String),
    ).drop("__least", "__before")
    own = rows.drop("dataset", "error", "^__.*$", "mean_rank", strict=False)
    own = own.select(sorted(own.columns, key=lambda name: name != "configuration"))
    return board.hstack(own.rename({name: f"{name}_" for name in own.columns if name in board.columns}))


def _own_margin(sample: Sample) -> float:
    """Half the width of the interval of the best score itself."""
    if sample.basis is None:
        return 0.0
    return t_quantile(sample.noise.freedom) * float(np.linalg.norm(sample.noise.deviations[0]))


def _twins(sample: Sample) -> pl.Series:
    """A number per row, equal for configurations with the same score on each of several blocks."""
    if sample.basis is None:
        return pl.int_range(len(sample.rows), eager=True)
    scores = np.column_stack([sample.errors, sample.values]).astype(np.float32)
    return pl.DataFrame(scores, orient="row").hash_rows()
