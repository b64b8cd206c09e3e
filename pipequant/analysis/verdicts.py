"""One word on each component: whether its EC is real, and large enough to be of use."""

from __future__ import annotations

import polars as pl

from pipequant.table.table import Table

MATTERS, NEGLIGIBLE, WITHIN_NOISE, NO_EFFECT = "matters", "negligible", "within noise", "no effect"
MOST_FAILED = 0.2
"""Where a larger share of the configurations has no error, those that are left may not be typical."""
_USEFUL = 0.001  # of the best score
_ROUNDING = 1e-9  # an EC must pass its floor by this share, or a tie could be won in the last digit


def main_figure(figures: pl.DataFrame) -> str:
    """The name of the EC in a frame of `ec` or `propagation`."""
    return "ec" if "ec" in figures.columns else "delta_e1"


def least_useful(table: Table) -> pl.Expr:
    """For rows with a `dataset`, the least EC that is of any use there."""
    best = table.query(f"SELECT dataset, abs(min(error)) AS size FROM {table.scored} GROUP BY dataset")
    size = pl.col("dataset").replace_strict(best["dataset"], best["size"], default=None)
    # An accuracy of 0.998 has only 0.002 left to gain.
    return _USEFUL * (pl.min_horizontal(size, (1 - size).abs()) if table.maximize else size)


def verdict(table: Table, figure: str) -> pl.Expr:
    """NULL where the noise is unknown; and where choices are missing, if many failed or the rest show no effect."""
    ec, floor, useful = pl.col(figure), pl.col("noise_floor"), least_useful(table)
    real = ec > floor * (1 + _ROUNDING)
    many_failed = pl.col("failed") > MOST_FAILED * pl.sum_horizontal("failed", "configurations")
    unjudged = floor.is_null() | ((many_failed | (ec == floor)) & (pl.col("coverage") < 1))
    return (
        pl.when(unjudged)
        .then(None)
        .when(ec == floor)
        .then(pl.lit(NO_EFFECT))
        .when(pl.when(real).then(ec).otherwise(f"{figure}_high") < useful)
        .then(pl.lit(NEGLIGIBLE))
        .when(real)
        .then(pl.lit(MATTERS))
        .otherwise(pl.lit(WITHIN_NOISE))
        .alias("verdict")
    )
