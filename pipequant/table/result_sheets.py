"""A table in our own layout that was saved as CSV or a workbook, where types and blanks are matters of spelling."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from pipequant.notes import note
from pipequant.space import column_name, own_spelling, split_column
from pipequant.table.cells import MISSING, one_spelling, respelled, typed
from pipequant.table.sheets import Sheet


def in_layout(sheet: Sheet, file: Path) -> pl.DataFrame:
    """The file's rows with a `dataset` column, numbers as numbers, and one spelling for each word."""
    rows = sheet.frame.rename(own_spelling)
    if "dataset" not in rows:
        rows = rows.select(pl.lit(file.stem).alias("dataset"), pl.all())
    settings = [name for name in rows.columns if "__" in name]
    rows = rows.with_columns(typed(column, sheet.decimal) for column in rows.drop("dataset", *settings))
    texts = respelled(rows.drop("dataset", *settings).select(pl.col(pl.String)), sheet.decimal)
    rows = rows.with_columns(column for column in map(typed, texts) if column.dtype != pl.String)
    words = rows.drop(settings).select(pl.col(pl.String)).columns
    rows, slips = one_spelling(rows, words, [*words, *settings, *{"fold"}.intersection(rows.columns)])
    for slip, usual in slips.items():
        note(f"Reading {slip!r} as {usual!r} in {file.name}.")
    steps = {name.lower(): rows[name] for name in words}
    return pl.DataFrame([_hyperparameter(column, steps, sheet.decimal) for column in rows])


def _hyperparameter(column: pl.Series, steps: dict[str, pl.Series], decimal: str) -> pl.Series:
    """Typed, named in the letter case of its step's cells, and NULL where it says that it does not apply."""
    if column.dtype != pl.String or column.name.count("__") < 2:
        return column
    step_name, algorithm, name = split_column(column.name)
    if (step := steps.get(step_name.lower())) is None:
        return column
    chosen = step.drop_nulls().unique().to_list()
    if algorithm not in chosen:
        algorithm = next((word for word in chosen if word.lower() == algorithm.lower()), algorithm)
    blanks = [word for word in column.drop_nulls().unique() if word.lower() in MISSING]
    written = column.set(
        ((column == "None") | ((step != algorithm) & column.is_in(blanks))).fill_null(False), None
    )
    values = typed(written, decimal)
    # 1 and 1.0 can be different values: a count and a share.
    is_merged = (
        values.dtype == pl.Float64
        and values.drop_nulls().n_unique() < written.filter(values.is_not_null()).n_unique()
    )
    return (written if is_merged else values).alias(column_name(step.name, algorithm, name))
