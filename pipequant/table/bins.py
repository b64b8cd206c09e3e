"""Bins continuous hyperparameters, whose values are too distinct to be compared one by one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import pairwise

import polars as pl

from pipequant.space import Hyperparameter, Space

MIN_TRIALS = 6
"""Below this, two bins would compare single trials, so a hyperparameter stays a range."""
_TRIALS_PER_BIN, _MOST_BINS = 6, 5


def bin_ranges(
    frame: pl.DataFrame,
    space: Space,
    *,
    metric: str = "loss",
    maximize: bool = False,
    bins: int | None = None,
) -> tuple[pl.DataFrame, Space]:
    """A table's rows and space with each `Range` cut into bins that hold about equally many trials.

    The hyperparameter's column then holds the bin's label, `raw_<column>` the value, and the space lists
    the labels in order. Configurations that differ only within their bins are one choice, and a choice
    counts by its minimum: the best of them keeps its rows, and `trials` says how many it stands for.
    `bins` fixes their number. Cells that are not numbers stay choices of their own.
    """
    ranged = [column for column, each in space.hyperparameters.items() if each.range]
    if not ranged:
        return frame, space
    keys = [*(["dataset"] if "dataset" in frame.columns else []), *space.columns]
    score = pl.col(metric)
    folds = pl.col("fold").n_unique() if "fold" in frame.columns else pl.lit(1)
    complete = score.is_finite().sum().over(keys) == (folds.over("dataset") if "dataset" in keys else folds)
    frame = frame.with_row_index("_first").with_columns(
        _error=pl.when(complete).then(score.mean().over(keys) * (-1 if maximize else 1)),
        _first=pl.col("_first").min().over(keys),
    )
    trials = frame.filter(pl.col("_first").is_first_distinct())
    scored = trials.filter(pl.col("_error").is_not_null())
    binned = {}
    for column in ranged:
        seen = trials[column].cast(pl.Float64, strict=False)
        numbers = scored[column].cast(pl.Float64, strict=False).drop_nulls().sort().to_list()
        if not (cuts := _cuts(numbers, bins)):
            continue
        labels = _labels(cuts, seen.drop_nulls())
        value = pl.col(column).cast(pl.Float64, strict=False)
        index = pl.sum_horizontal(value >= cut for cut in cuts)
        label = pl.when(value.is_null()).then(pl.col(column).cast(pl.String))
        label = label.otherwise(index.replace_strict(dict(enumerate(labels)), default=None))
        frame = frame.with_columns(label.alias(column), pl.col(column).alias(f"raw_{column}"))
        step, algorithm, name = column.split("__", 2)
        words = (
            trials[column].filter(seen.is_null() & (trials[step] == algorithm)).unique(maintain_order=True)
        )
        binned[column] = Hyperparameter(name, (*labels, *words))
    if binned:
        count = pl.col("trials") if "trials" in frame.columns else pl.lit(1)
        best = pl.col("_first").sort_by("_error", "_first", nulls_last=True).first().over(keys)
        frame = frame.with_columns(
            trials=(count * pl.col("_first").is_first_distinct()).sum().over(keys).cast(pl.Int64)
        ).filter(pl.col("_first") == best)
    return frame.drop("_error", "_first"), _replaced(space, binned)


def _cuts(numbers: Sequence[float], bins: int | None) -> list[float]:
    """Where each bin after the first begins: a short number in the gap nearest to its quantile."""
    if bins is None and len(numbers) < MIN_TRIALS:
        return []
    count = bins or min(_MOST_BINS, max(2, len(numbers) // _TRIALS_PER_BIN))
    gaps = [index for index in range(1, len(numbers)) if numbers[index - 1] < numbers[index]]
    if not gaps:
        return []
    count = min(count, len(gaps) + 1)
    starts = {min(gaps, key=lambda gap: abs(gap * count - part * len(numbers))) for part in range(1, count)}
    return [
        next(
            cut
            for digits in range(2, 18)
            if (cut := _rounded(numbers[start], digits, ROUND_FLOOR)) > numbers[start - 1]
        )
        for start in sorted(starts)
    ]


def _rounded(number: float, digits: int, rounding: str) -> float:
    return float(Context(prec=digits, rounding=rounding).plus(Decimal(repr(number))))


def _labels(cuts: Sequence[float], seen: pl.Series) -> list[str]:
    low, high = seen.sort().gather([0, -1])
    if (seen == seen.round()).all():
        return [f"[{start:.0f}, {end - 1:.0f}]" for start, end in pairwise([low, *cuts, high + 1])]
    edges = [_rounded(low, 2, ROUND_FLOOR), *cuts, _rounded(high, 2, ROUND_CEILING)]
    labels = [f"[{start}, {end})" for start, end in pairwise(repr(each).removesuffix(".0") for each in edges)]
    return [*labels[:-1], f"{labels[-1][:-1]}]"]


def _replaced(space: Space, hyperparameters: dict[str, Hyperparameter]) -> Space:
    steps = []
    for step in space.steps:
        algorithms = (
            replace(
                algorithm,
                hyperparameters=tuple(
                    hyperparameters.get(column, each) for column, each in step.columns(algorithm).items()
                ),
            )
            for algorithm in step.algorithms
        )
        steps.append(replace(step, algorithms=tuple(algorithms)))
    return Space(tuple(steps))
