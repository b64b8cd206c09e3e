"""Lays played trials out as the rows of a table of runs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import polars as pl

from pipequant.searching.playing import Batch, Trials
from pipequant.space import Space
from pipequant.table.writing import configuration_schema

OWN_COLUMNS = ("searcher", "run", "pool", "trial", "best", "folds", "spent", "clock")
_FIGURES = ("loss", "best", "folds", "spent", "seconds", "clock")


def run_rows(space: Space, batches: Sequence[Batch], played: Sequence[Trials], pools: bool) -> pl.LazyFrame:
    """One row per trial. Labels and configurations are spelt out piece by piece, as the rows are written."""
    figures = [name for name in _FIGURES if any(name in trials for trials in played)]
    schema = configuration_schema(space)
    catalogues, frames, listed = [pl.DataFrame(schema=schema)], [], 0
    pairs = zip(batches, played, strict=True)
    for (lookup, searcher), group in groupby(pairs, lambda pair: (pair[0].lookup, pair[0].searcher)):
        parts = [trials for _, trials in group]
        if (size := lookup.numbering.size) <= sum(len(each["number"]) for each in parts):
            distinct, places = np.arange(size), [each["number"] for each in parts]
        else:
            distinct = np.unique(np.concatenate([each["number"] for each in parts]))
            places = [distinct.searchsorted(each["number"]) for each in parts]
        labels = {
            "dataset": pl.lit(lookup.dataset),
            "searcher": pl.lit(searcher),
            "pool": pl.lit(lookup.pool),
        }
        catalogues.append(lookup.numbering.frame(distinct).with_columns(**labels))
        for trials, place in zip(parts, places, strict=True):
            columns = {name: _column(trials, name, lookup.folds) for name in ("run", "trial", *figures)}
            frames.append(pl.DataFrame({**columns, "__": place.astype(np.uint32) + listed}, nan_to_null=True))
        listed += len(distinct)
    catalogue, slim = pl.concat(catalogues, how="diagonal", rechunk=True), pl.concat(frames, rechunk=False)
    order = ["dataset", "searcher", "run", *["pool"] * pools, "trial", *schema, *figures]

    def spelt_out(part: pl.DataFrame) -> pl.DataFrame:
        return part.hstack(catalogue[part["__"]]).select(pl.selectors.by_name(order))

    return slim.lazy().map_batches(spelt_out, schema=spelt_out(slim.clear()).schema, streamable=True)


def _column(trials: Trials, name: str, folds: int) -> np.ndarray:
    """A column of these trials, even if only other runs had a need for it."""
    if name in trials:
        return trials[name]
    if name == "spent":
        return trials["trial"].astype(float)
    return np.full(len(trials["run"]), np.int32(folds) if name == "folds" else np.nan)
