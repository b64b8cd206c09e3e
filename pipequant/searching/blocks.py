"""Splits the first fold's error into blocks of examples, from stored predictions, so that one fold shows its noise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipequant.space import Configuration, configuration_id
from pipequant.table.metadata import Metadata
from pipequant.table.predictions.store import Store
from pipequant.table.table import Table

_BLOCKS, _FEWEST_BLOCKS = 50, 10
_FEWEST_CONFIGURATIONS, _LEAST_CORRELATION = 4, 0.95

_PROBABILITY = pl.col("probabilities").list.get(pl.col("positions").list.get("target") - 1, null_on_oob=True)
_LABEL = pl.col("labels").list.get("target")
_CLASSIFICATION = {
    "cross_entropy": -_PROBABILITY.clip(np.finfo(float).eps).log(),
    "misclassification": pl.col("prediction").cast(pl.String) != _LABEL,
}
_REGRESSION = {
    "squared": (pl.col("prediction") - _LABEL) ** 2,
    "absolute": (pl.col("prediction") - _LABEL).abs(),
}


def store_of(table: Table) -> Store | None:
    """Where the predictions of a table would be. None if it has several such places, or none."""
    return table.stored.stores[0] if len(table.stored.stores) == 1 else None


def first_fold_blocks(
    store: Store,
    metadata: Metadata,
    dataset: str,
    configurations: Sequence[Configuration],
    errors: np.ndarray,
    fold: int = 0,
) -> np.ndarray | None:
    """A row per configuration, with each block's deviation from its `errors` on that fold. Groups stay whole.

    Not every metric is a mean over examples. So this takes the loss per example whose means follow the `errors`
    most closely, in their units. None if no loss follows them, or if the examples are not independent.
    """
    if metadata.facts(dataset).fold_kind == "time_series":
        return None
    sums = _block_sums(store, metadata, dataset, fold)
    if sums is None or (count := sums["block"].n_unique()) < _FEWEST_BLOCKS:
        return None
    places = pl.DataFrame({"configuration": list(map(configuration_id, configurations))}).with_row_index(
        "row"
    )
    sums = sums.join(places, on="configuration")
    cells = sums["row"].to_numpy(), sums["block"].to_numpy()
    weights = np.full((len(errors), count), np.nan)
    weights[cells] = sums["weight"]
    blocks, closest = None, _LEAST_CORRELATION
    for loss in sums.drop("configuration", "block", "row", "weight"):
        totals = np.full_like(weights, np.nan)
        totals[cells] = loss
        means = totals.sum(axis=1) / weights.sum(axis=1)
        known = np.isfinite(means) & np.isfinite(errors)
        if known.sum() < _FEWEST_CONFIGURATIONS or not np.ptp(means[known]) or not np.ptp(errors[known]):
            continue
        if (correlation := np.corrcoef(means[known], errors[known])[0, 1]) > closest:
            scale = errors[known].std() / means[known].std()
            blocks = scale * (totals - means[:, None] * weights) / weights.mean(axis=1, keepdims=True)
            closest = correlation
    return blocks


def _block_sums(store: Store, metadata: Metadata, dataset: str, fold: int) -> pl.DataFrame | None:
    """Per `configuration` and `block`: the examples' `weight`, and the weighted sum of each loss."""
    held = store.own("examples", metadata, [dataset])
    if not held:
        return None
    file, contents = held.popitem()
    examples = pl.scan_parquet(file, glob=False).select("example", "labels", "positions", "unit", "weight")
    losses = _CLASSIFICATION if contents.classes else _REGRESSION
    weight, parts = pl.col("weight"), []
    for file, contents in store.own("predictions", metadata, [dataset]).items():
        if all(entry.fold != fold for entry in contents.entries):
            continue
        rows = (
            pl.scan_parquet(file, glob=False)
            .filter(fold=fold, part="validation")
            .join(examples, on="example")
        )
        block = (pl.col("unit").rank("dense") - 1) % _BLOCKS
        sums = {name: (loss * weight).fill_null(np.nan).sum() for name, loss in losses.items()}
        parts.append(rows.group_by("configuration", block=block).agg(weight.sum(), **sums).collect())
    return pl.concat(parts) if parts else None
