"""Configurations that were run more than once: on folds or examples, or simply again."""

from collections.abc import Sequence

import polars as pl

from pipequant.errors import Blank, PipequantError, Question
from pipequant.importers import columns
from pipequant.importers.log import Log
from pipequant.space import Space

TREATMENTS = {
    "folds": "each is kept as a fold, which gives intervals",
    "mean": "their mean counts",
    "best": "the best counts",
    "last": "the last counts",
}
_KINDS = {
    "examples": "examples, each scored several times",
    "cross_validation": "repeated cross-validation",
    "repeats": "independent runs",
}
FEWEST_EXAMPLES = 20


def set_folds(log: Log, parts: Sequence[pl.Series]) -> None:
    """Make the folds of these columns. Scores of one example are not independent, so its repeats are averaged."""
    log.marks["fold"] = columns.joined(parts)
    fewest, *_, most = sorted([*parts, parts[0]], key=pl.Series.n_unique)
    if log.marks["fold"].n_unique() == most.n_unique() or fewest.n_unique() == 1:
        return
    numbered = next((part for part in parts if columns.key(part.name) == "fold"), None)
    if log.fold_kind == "cross_validation" or (log.fold_kind is None and numbered is not None):
        log.fold_kind = "cross_validation"
        log.validation_to_training = 1 / max((fewest if numbered is None else numbered).n_unique() - 1, 1)
    elif log.fold_kind == "examples" or (log.fold_kind is None and most.n_unique() >= FEWEST_EXAMPLES):
        log.marks["fold"], log.repeats = columns.as_text(most), log.repeats or "mean"
        log.notes.append(f"Folds: each {most.name} is one example, however often it was scored.")
    elif log.fold_kind is None:
        raise Question(
            f"The noise depends on what {' and '.join(part.name for part in parts)} stand for.",
            blanks=[Blank("fold_kind", "What are they?", _KINDS)],
        )


def treat_repeats(
    log: Log, frame: pl.DataFrame, space: Space, metric: str, maximize: bool, fidelity: str | None
) -> pl.DataFrame:
    """One row per configuration and fold, with the number of `trials` behind it."""
    configuration, score, how = ["dataset", *space.columns], pl.col(metric), log.repeats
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
        unused = [name for name in log.unmarked if name in frame.columns and name not in (*keys, metric)]
        raise Question(
            f"Rows with the same factors have different results, such as {space.describe(differing.row(0, named=True))}"
            ". If a column was overlooked, name it with --step, --fold or --dataset "
            f"(unused: {', '.join(unused[:12]) or 'none'}).",
            blanks=[Blank("repeats", "If they are mere repeats, what counts?", TREATMENTS)],
        )
    if how == "best":
        turns = frame.with_columns(_turn=pl.int_range(pl.len()).over(keys))
        mean = score.mean().over([*configuration, "_turn"])
        frame = turns.sort(mean, descending=not maximize, maintain_order=True).drop("_turn")
    log.notes.append(
        f"Repeats: a configuration ran up to {frame['trials'].max()!s} times, and {TREATMENTS[how or 'mean']}. "
        "If the runs differ in something that has no column, add one; --repeats changes the rule."
    )
    return frame.group_by(keys, maintain_order=True).agg(
        pl.col(name).mean() if how in (None, "mean") and kind == pl.Float64 else pl.col(name).last()
        for name, kind in frame.drop(keys).schema.items()
    )


def _as_folds(frame: pl.DataFrame, keys: list[str], metric: str, fidelity: str | None) -> pl.DataFrame:
    """They are numbered at random: rows that were sorted by score would otherwise seem to be paired."""
    counts = frame.group_by(keys).len().group_by("dataset").agg(pl.col("len").n_unique())["len"]
    if fidelity or "fold" in frame or counts.max() != 1 or frame[metric].is_finite().sum() < len(frame):
        raise PipequantError(
            "--repeats folds needs equally many scores of every configuration, and no column of folds or epochs. "
            "Use --repeats mean."
        )
    drawn = frame.with_columns(fold=pl.int_range(pl.len()).shuffle(seed=0))
    fold = pl.col("fold").rank("ordinal").over(keys).cast(pl.Int64) - 1
    return drawn.select(*keys, fold, *frame.drop(keys))
