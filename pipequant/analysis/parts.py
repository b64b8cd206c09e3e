"""Analyses the parts of each dataset, its slices or its epochs, as if each were a dataset of its own."""

from __future__ import annotations

from dataclasses import replace

import polars as pl

from pipequant.table.reading import open_stored
from pipequant.table.table import Stored, Table

PART = "__part"


def split(table: Table, rows: pl.DataFrame) -> tuple[Table, pl.DataFrame]:
    """A table of `rows` with a dataset for each value of their column `PART`, and the key for `rejoined`."""
    key = rows.select("dataset", PART).unique().sort(pl.all())
    key = key.with_columns(__number=pl.int_range(pl.len()).cast(pl.String).str.zfill(len(str(len(key)))))
    rows = rows.join(key, on=["dataset", PART], nulls_equal=True).drop("dataset", PART)
    facts = {number: table.metadata.facts(dataset) for dataset, _, number in key.rows()}
    metadata = replace(table.metadata, fidelity=None, steps=tuple(table.steps), datasets=facts)
    options = {
        "metric": table.metric,
        "maximize": table.maximize,
        "fold_kind": table.options.get("fold_kind"),
        "naive": {step: name for step, name in table.naive.items() if name in rows[step]},
    }
    return open_stored(
        Stored(table.stored.name, rows.rename({"__number": "dataset"}), metadata), options
    ), key


def rejoined(figures: pl.DataFrame, key: pl.DataFrame, name: str) -> pl.DataFrame:
    """The figures of a split table under their own datasets' names, with the part in the column `name`."""
    joined = figures.rename({"dataset": "__number"}).join(key, on="__number", maintain_order="left")
    return joined.select("dataset", pl.col(PART).alias(name), *figures.drop("dataset").columns)
