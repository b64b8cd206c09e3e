"""Means with confidence bands, and ranks across datasets with their tests. SciPy supplies the distributions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import polars as pl

from pipequant.analysis.predictions.intervals import t_quantile

BANDED = ("regret", "scaled_regret", "ec_error", "relative_ec_error", "hypervolume_regret")
RANKED = ("hypervolume_regret", "regret", "ec_error", "e_propagation_error")
ALPHA = 0.05


def averaged(
    rows: pl.DataFrame, keys: Sequence[str], measures: Sequence[str], banded: Sequence[str] = BANDED
) -> pl.DataFrame:
    """Each measure's mean per key, with a 95% Student interval `_low` to `_high`, from 0 up, for the `banded` ones."""
    banded = [name for name in banded if name in measures]
    means = rows.group_by(keys, maintain_order=True).agg(
        pl.col(measures).mean(),
        pl.col(banded).count().name.suffix("_count"),
        pl.col(banded).std().name.suffix("_spread"),
    )
    for name in banded:
        count = means[f"{name}_count"].cast(pl.Float64)
        quantile = pl.Series(t_quantile(count.to_numpy() - 1), nan_to_null=True)
        half = quantile * means[f"{name}_spread"] / count.sqrt()
        means = means.with_columns(
            (means[name] - half).clip(0).alias(f"{name}_low"), (means[name] + half).alias(f"{name}_high")
        )
    ends = ("", "_low", "_high")
    return means.select(
        *keys, *(name + end for name in measures for end in (ends if name in banded else ends[:1]))
    )


def across_datasets(rows: pl.DataFrame, keys: Sequence[str], measures: Sequence[str]) -> pl.DataFrame:
    """As `averaged`, for rows that are datasets, but with the median of the relative EC error.

    One dataset whose ECs are next to nothing would decide that mean. The median's band lies between the order
    statistics that the binomial distribution gives. A single dataset keeps its own bands.
    """
    if rows["dataset"].n_unique() == 1:
        return rows.drop("dataset")
    from scipy.stats import binom

    name = "relative_ec_error"
    groups = rows.group_by(keys, maintain_order=True).agg(pl.col(name).drop_nulls().sort())[name]
    outside = (
        pl.Series(binom.ppf(ALPHA / 2, groups.list.len().to_numpy(), 0.5)).fill_nan(0).cast(pl.Int64).clip(1)
    )
    return averaged(rows, keys, measures).with_columns(
        groups.list.median(),
        groups.list.get(outside - 1, null_on_oob=True).alias(f"{name}_low"),
        groups.list.get(-outside, null_on_oob=True).alias(f"{name}_high"),
    )


def rank(measure: str, *within: str) -> pl.Expr:
    """1 for the lowest. Ties share their ranks, and rounding keeps the order of a sum from breaking them."""
    return pl.col(measure).round_sig_figs(10).rank().over(within)


def mean_ranks(by_dataset: pl.DataFrame) -> pl.DataFrame:
    """Per measure and searcher: the mean rank over datasets, Friedman's test and Nemenyi's critical difference."""
    rows, searchers = [], by_dataset["searcher"].unique(maintain_order=True).to_list()
    for measure in (name for name in RANKED if name in by_dataset.columns):
        complete = by_dataset.filter(pl.col(measure).is_not_null().all().over("dataset"))
        ranks = complete.select("searcher", rank=rank(measure, "dataset"))
        columns = [ranks.filter(searcher=name)["rank"].to_numpy() for name in searchers]
        count, datasets = len(searchers), len(columns[0])
        if count < 2 or datasets < 2:
            continue
        from scipy import stats  # slow to import, and one dataset needs none

        if ranks["rank"].n_unique() == 1:
            test, p_value = "none: all tied", 1.0
        elif count == 2:  # Friedman's test of two is the sign test, which has an exact form
            wins, losses = int((columns[0] < columns[1]).sum()), int((columns[0] > columns[1]).sum())
            test, p_value = "sign", stats.binomtest(wins, wins + losses).pvalue
        else:
            test, p_value = "Friedman", stats.friedmanchisquare(*columns).pvalue
        spread = math.sqrt(count * (count + 1) / (12 * datasets))
        critical = stats.studentized_range.ppf(1 - ALPHA, count, math.inf) * spread
        for name, column in zip(searchers, columns, strict=True):
            rows.append((measure, name, column.mean(), critical, test, p_value, datasets))
    schema = {"measure": pl.String, "searcher": pl.String, "mean_rank": pl.Float64}
    schema |= {"critical_difference": pl.Float64, "test": pl.String, "p_value": pl.Float64}
    return pl.DataFrame(rows, {**schema, "datasets": pl.Int64}, orient="row")
