"""Lays played trials out as the rows of a table of runs."""

from __future__ import annotations

import io
import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from pipequant.searching.batches import Batch, Trials, objective_column
from pipequant.searching.numbering import Numbering
from pipequant.space import Space
from pipequant.table.metadata import KEY, Metadata
from pipequant.table.writing import configuration_schema, replacing

OWN_COLUMNS = ("searcher", "run", "pool", "trial", "best", "folds", "spent", "clock")
_FIGURES = ("loss", "best", "folds", "fidelity", "partial_loss", "spent", "seconds", "cost", "clock")


def run_rows(space: Space, batches: Sequence[Batch], played: Sequence[Trials], pools: bool) -> pl.LazyFrame:
    """One row per trial. Labels and configurations are spelt out piece by piece, as the rows are written.

    Text comes as enums, which are far quicker to copy and to write. A `Table` reads them as text.
    """
    figures = [name for name in _FIGURES if any(name in trials for trials in played)]
    figures += map(objective_column, batches[0].task.objectives[1:])
    catalogue, places = _catalogue(space, batches, played)
    labels = pl.DataFrame(
        [(batch.lookup.dataset, batch.searcher, batch.lookup.pool) for batch in batches],
        dict.fromkeys(("dataset", "searcher", "pool"), pl.String),
        orient="row",
    ).drop([] if pools else ["pool"])
    parts = [
        {name: _column(trials, name, batch.lookup.folds) for name in ("run", "trial", *figures)}
        | {"__label": np.full(len(place), index, np.uint32), "__place": place}
        for index, (batch, trials, place) in enumerate(zip(batches, played, places, strict=True))
    ]
    slim = pl.concat([pl.DataFrame(part, nan_to_null=True) for part in parts], rechunk=len(parts) > 1000)
    labels, catalogue = _coded(labels), _coded(catalogue)
    order = ["dataset", "searcher", "run", *labels.columns[2:], "trial", *catalogue.columns, *figures]

    def spelt_out(part: pl.DataFrame) -> pl.DataFrame:
        whole = part.hstack(labels[part["__label"]]).hstack(catalogue[part["__place"]])
        return pl.DataFrame([whole[name] for name in order])

    return slim.lazy().map_batches(spelt_out, schema=spelt_out(slim.clear()).schema, streamable=True)


def _coded(frame: pl.DataFrame) -> pl.DataFrame:
    texts = [column for column in frame if column.dtype == pl.String]
    return frame.with_columns(text.cast(pl.Enum(text.drop_nulls().unique().sort())) for text in texts)


def write_runs(rows: pl.LazyFrame, metadata: Metadata, path: str | os.PathLike[str]) -> None:
    """Parquet stores enums as text anyway. With the Arrow schema of text beside them, readers see no difference."""
    empty = io.BytesIO()
    pl.DataFrame(schema=rows.cast({pl.selectors.enum(): pl.String}).collect_schema()).write_parquet(empty)
    stored = {**pl.read_parquet_metadata(io.BytesIO(empty.getvalue())), KEY: metadata.to_json()}
    with replacing(path) as scratch:
        rows.sink_parquet(scratch, metadata=stored, compression_level=1)


def _catalogue(
    space: Space, batches: Sequence[Batch], played: Sequence[Trials]
) -> tuple[pl.DataFrame, list[np.ndarray]]:
    """The configurations that the trials refer to, and for each batch its trials' rows among them."""
    sharing: dict[Numbering, list[int]] = defaultdict(list)
    for index, batch in enumerate(batches):
        sharing[batch.lookup.numbering].append(index)
    frames, listed = [pl.DataFrame(schema=configuration_schema(space))], 0
    places: dict[int, np.ndarray] = {}
    for numbering, indices in sharing.items():
        parts = [played[index]["number"] for index in indices]
        if numbering.size <= sum(map(len, parts)):
            distinct = np.arange(numbering.size)
        else:
            distinct = np.unique(np.concatenate(parts))
            parts = [distinct.searchsorted(part) for part in parts]
        frames.append(numbering.frame(distinct))
        places.update(zip(indices, (part.astype(np.uint32) + listed for part in parts), strict=True))
        listed += len(distinct)
    return pl.concat(frames, how="diagonal", rechunk=True), [places[index] for index in range(len(batches))]


def _column(trials: Trials, name: str, folds: int) -> np.ndarray:
    """A column of these trials, even if only other runs had a need for it."""
    if name in trials:
        return trials[name]
    if name == "spent":
        return trials["trial"].astype(float)
    return np.full(len(trials["run"]), np.int32(folds) if name == "folds" else np.nan)
