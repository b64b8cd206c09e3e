"""Configurations that were run more than once."""

from __future__ import annotations

import polars as pl

from pipequant.errors import PipequantError
from pipequant.importers import questions
from pipequant.importers.log import Log
from pipequant.space import Space

TREATMENTS = {"mean": "their mean", "best": "the best", "last": "the last", "folds": "each"}


def treat_repeats(
    log: Log,
    frame: pl.DataFrame,
    space: Space,
    metric: str,
    maximize: bool,
    how: str | None,
    fidelity: str | None,
) -> pl.DataFrame:
    """One row per configuration and fold, with the number of `trials` behind it."""
    configuration, score, how = ["dataset", *space.columns], pl.col(metric), how or log.repeats
    if how == "folds":
        frame = _as_folds(frame, configuration, metric, fidelity)
        log.notes.append("Repeats: each is a fold, in random order, so that their spread gives the noise.")
    keys = [*configuration, *(name for name in ("fold", fidelity) if name in frame.columns)]
    if frame[keys].hash_rows().n_unique() == frame.height:
        return frame.with_columns(trials=pl.lit(1, pl.Int64))
    frame = frame.with_columns(trials=pl.len().over(keys).cast(pl.Int64))
    frame = frame.filter(score.is_finite().fill_null(False) | ~score.is_finite().any().over(keys))
    if "budget" in frame.columns:
        frame = frame.filter(pl.col("budget").eq_missing(pl.col("budget").max().over(keys)))
    if how is None and (differing := frame.filter(score.n_unique().over(keys) > 1)).height:
        raise questions.about_repeats(log, space.describe(differing.row(0, named=True)))
    if how == "best":
        turns = frame.with_columns(_turn=pl.int_range(pl.len()).over(keys))
        mean = score.mean().over([*configuration, "_turn"])
        frame = turns.sort(mean, descending=not maximize, maintain_order=True).drop("_turn")
    merged = frame.group_by(keys, maintain_order=True).agg(
        pl.col(name).mean() if how in (None, "mean") and kind == pl.Float64 else pl.col(name).last()
        for name, kind in frame.drop(keys).schema.items()
    )
    count = merged.group_by(configuration).agg(pl.col("trials").max() - 1)["trials"].sum()
    log.notes.append(
        f"Repeats: a configuration was run again {count:,} times, and {TREATMENTS[how or 'mean']} counts. "
        "If the runs differ in something that has no column, add one; --repeats changes the rule."
    )
    return merged


def _as_folds(frame: pl.DataFrame, keys: list[str], metric: str, fidelity: str | None) -> pl.DataFrame:
    """They are numbered at random: rows that were sorted by score would otherwise seem to be paired."""
    import numpy as np

    counts = frame.group_by(keys).len().group_by("dataset").agg(pl.col("len").n_unique())["len"]
    if (
        fidelity
        or "fold" in frame.columns
        or counts.max() != 1
        or frame[metric].is_finite().sum() < len(frame)
    ):
        raise PipequantError(
            "--repeats folds needs equally many scores of every configuration, and no column of folds or epochs. "
            "Use --repeats mean."
        )
    drawn = frame.with_columns(fold=np.random.default_rng(0).permutation(len(frame)))
    return drawn.select(
        *keys, pl.col("fold").rank("ordinal").over(keys).cast(pl.Int64) - 1, *frame.drop(keys)
    )
