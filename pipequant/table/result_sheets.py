"""A table in our own layout that was saved as CSV or a workbook, where types and blanks are matters of spelling."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from pipequant.errors import PipequantError
from pipequant.notes import note
from pipequant.space import column_name, split_column
from pipequant.table.cells import MISSING, one_spelling, respelled, typed
from pipequant.table.sheets import Sheet


def in_layout(sheet: Sheet, file: Path) -> pl.DataFrame:
    """The file's rows with a `dataset` column, and hyperparameters NULL where another algorithm was chosen."""
    rows = sheet.frame
    places = [name for name in rows.columns if "__" in name or name.lower() == "dataset"]
    rows = rows.with_columns(typed(column, sheet.decimal) for column in rows.drop(places))
    texts = respelled(rows.drop(places).select(pl.col(pl.String)), sheet.decimal)
    plain = list(map(typed, texts))
    rows = rows.with_columns(column for column in plain if column.dtype != pl.String)
    words = [column.name for column in plain if column.dtype == pl.String]
    folds = [name for name in rows.columns if name.lower() == "fold"]
    rows, slips = one_spelling(rows, words, [*words, *places, *folds])
    for slip, usual in slips.items():
        note(f"Reading {slip!r} as {usual!r} in {file.name}.")
    rows = rows.rename(
        {name: name.lower() for name in rows.columns if name.lower() in ("dataset", "fold", "loss")}
    )
    if "dataset" not in rows.columns:
        rows = rows.select(pl.lit(file.stem).alias("dataset"), pl.all())
    _check_datasets(rows["dataset"], file)
    return pl.DataFrame(
        [_hyperparameter(rows, column, file) if column.name.count("__") > 1 else column for column in rows]
    )


def _check_datasets(column: pl.Series, file: Path) -> None:
    """A slip in a dataset's name would quietly take rows from it, and make a dataset of them."""
    names = column.cast(pl.String).drop_nulls().unique().sort()
    folded = names.str.normalize("NFKC").str.to_lowercase().str.strip_chars(" .,;")
    if len(repeated := folded.filter(folded.is_duplicated())):
        spellings = " and ".join(map(repr, names.filter(folded == repeated[0])))
        raise PipequantError(
            f"{file} spells one dataset as {spellings}. Keep one, or set them further apart."
        )


def _hyperparameter(rows: pl.DataFrame, column: pl.Series, file: Path) -> pl.Series:
    step_name, algorithm_name, name = split_column(column.name)
    step = next(
        (cells for cells in rows if cells.name.lower() == step_name.lower() and cells.dtype == pl.String),
        None,
    )
    if step is None or column.dtype != pl.String:
        return column
    spellings = [word for word in step.drop_nulls().unique().sort() if word.lower() == algorithm_name.lower()]
    if len(spellings) > 1 and not all(
        any(f"__{word}__" in other for other in rows.columns) for word in spellings
    ):
        raise PipequantError(
            f"{file} spells one algorithm of {step.name!r} as {' and '.join(spellings)}. Keep one."
        )
    algorithm = spellings[0] if len(spellings) == 1 else algorithm_name
    strays = step.filter((step != algorithm) & ~column.str.to_lowercase().is_in(MISSING))
    if len(strays) and {"fold", "loss"} & set(rows.columns):
        note(
            f"Ignoring {column.name!r} in {file.name} where {step.name!r} is {strays[0]!r}. Is that misspelt?"
        )
    written = column.set(((step != algorithm) | (column == "None")).fill_null(True), None)
    values = typed(written)
    # 1 and 1.0 can be different values: a count and a share.
    distinct = (
        values.dtype == pl.Float64
        and values.drop_nulls().n_unique() < written.filter(values.is_not_null()).n_unique()
    )
    return (written if distinct else values).alias(column_name(step.name, algorithm, name))
