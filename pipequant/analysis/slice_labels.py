"""Turns a column of facts about the examples into the names of slices."""

from __future__ import annotations

import polars as pl

from pipequant.errors import PipequantError
from pipequant.table.database import quoted
from pipequant.table.table import Table

MISSING = "(missing)"
_MOST_SLICES = 100
_MOST_NUMBERS = 20


def fold_slices(table: Table, by: str) -> pl.DataFrame:
    """For a table whose folds are examples: each `dataset`, `fold` and its `name`, and its `slice` by a column."""
    if by == "dataset":
        raise PipequantError("Figures are per dataset already. Use --dataset NAME, or --format csv for all.")
    if table.has_folds and by not in table.configuration_columns:
        name = "coalesce(fold_name, fold::VARCHAR)" if "fold_name" in table.columns else "fold"
        facts = table.query(
            f"SELECT dataset, fold, min({name}) AS name, min({quoted(by)}) AS fact, "
            f"min({quoted(by)}) <> max({quoted(by)}) AS varies FROM {table.scores} GROUP BY dataset, fold"
        )
        if not facts["varies"].any():
            return facts.select("dataset", "fold", "name", slice=slice_labels(facts["fact"].alias(by)))
    raise PipequantError(
        f"--by takes a fact about the examples, and {by!r} differs between the configurations of "
        f"{table.stored.name}. To look within each choice, use: pipequant choices TABLE --given STEP"
    )


def slice_labels(values: pl.Series, *, binned: bool = True) -> pl.Series:
    """Each example's slice, as text. Numbers or dates with over 20 values go into quartiles, if `binned`."""
    if values.dtype.is_nested():
        raise PipequantError(
            f"The column {values.name!r} holds lists or structs. Slice by one of plain values."
        )
    values = values.fill_nan(None) if values.dtype.is_float() else values
    labels = values.cast(pl.String)
    ordered = values.dtype.is_numeric() or values.dtype.is_temporal()
    if binned and ordered and values.drop_nulls().n_unique() > _MOST_NUMBERS:
        quartile = (values.rank("min").cast(pl.Int64) - 1) * 4 // values.count()
        ends = [each.over(quartile).cast(pl.String) for each in (pl.first().min(), pl.first().max())]
        labels = (
            values.to_frame().select(pl.concat_str(ends, separator=" to ").alias(values.name)).to_series()
        )
    labels = labels.fill_null(MISSING)
    if (count := labels.n_unique()) > _MOST_SLICES:
        raise PipequantError(
            f"The column {values.name!r} would make {count:,} slices, and the limit is {_MOST_SLICES}. "
            "Slice by a coarser column."
        )
    return labels
