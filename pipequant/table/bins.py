"""Bins continuous hyperparameters, whose values are too distinct to be compared one by one."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import pairwise

import polars as pl

from pipequant.space import Hyperparameter, Space, split_column
from pipequant.table.metadata import Evaluated, Imported
from pipequant.table.metrics import sign_of
from pipequant.table.reading import open_stored
from pipequant.table.table import Table

_FEWEST_PER_BIN, _TRIALS_PER_BIN, _MOST_BINS = 3, 6, 5


def binned(table: Table) -> Table:
    """The table as if its trials had been imported, if it searched a range; else the table itself."""
    metadata = table.metadata
    unbinned = isinstance(metadata.origin, Evaluated) or (
        isinstance(metadata.origin, Imported) and metadata.fidelity
    )
    if not (unbinned and metadata.space and metadata.space.continuous):
        return table
    rows, space = bin_ranges(
        table.query(f"FROM {table.scores}"), table.space, metric=table.metric, maximize=table.maximize
    )
    maximized = tuple(table.layout["maximized"])
    metadata = replace(
        metadata,
        origin=Imported(),
        space=space,
        metric=table.metric,
        maximized=maximized,
        fidelity=None,
        datasets={name: replace(facts, steps=()) for name, facts in metadata.datasets.items()},
    )
    return open_stored(
        replace(table.stored, rows=rows, metadata=metadata, schemas={}, predictions=table.stored.stores),
        {"fold_kind": table.options.get("fold_kind")},
    )


def bin_ranges(
    frame: pl.DataFrame,
    space: Space,
    *,
    metric: str = "loss",
    maximize: bool = False,
    bins: int | None = None,
) -> tuple[pl.DataFrame, Space]:
    """A table's rows and space with each `Range` cut into bins of equal width on its scale.

    The hyperparameter's column then holds the bin's label, `raw_<column>` the value, and the space lists
    the labels in order. Configurations that differ only within their bins are one choice, and a choice
    counts by its minimum: the best of them keeps its rows, and `trials` says how many it stands for.
    `bins` sets their number; by default it grows with the trials, and a range with fewer than six stays
    as it is. Cells that are not numbers stay choices of their own.
    """
    ranged = {
        column: parameter.range for column, parameter in space.hyperparameters.items() if parameter.range
    }
    if not ranged:
        return frame, space
    keys = [*(["dataset"] if "dataset" in frame.columns else []), *space.columns]
    score = pl.col(metric)
    folds = pl.col("fold").n_unique() if "fold" in frame.columns else pl.lit(1)
    complete = score.is_finite().sum().over(keys) == (folds.over("dataset") if "dataset" in keys else folds)
    frame = frame.with_row_index("_first").with_columns(
        _error=pl.when(complete).then(score.mean().over(keys) * sign_of(maximize)),
        _first=pl.col("_first").min().over(keys),
    )
    trials = frame.filter(pl.col("_first").is_first_distinct())
    scored = trials.filter(pl.col("_error").is_not_null())
    binned = {}
    for column, bounds in ranged.items():
        seen = trials[column].cast(pl.Float64, strict=False)
        numbers = scored[column].cast(pl.Float64, strict=False).drop_nulls().sort().to_list()
        if not (cuts := _cuts(numbers, bins, bounds.log)):
            continue
        labels = _labels(cuts, seen.drop_nulls())
        value = pl.col(column).cast(pl.Float64, strict=False)
        index = pl.sum_horizontal(value >= cut for cut in cuts)
        inside = index.replace_strict(dict(enumerate(labels)), default=None)
        label = pl.when(value.is_null()).then(pl.col(column).cast(pl.String)).otherwise(inside)
        frame = frame.with_columns(label.alias(column), pl.col(column).alias(f"raw_{column}"))
        step, algorithm, name = split_column(column)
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
    return frame.drop("_error", "_first"), space.with_hyperparameters(binned)


def _cuts(numbers: Sequence[float], bins: int | None, log: bool) -> list[float]:
    """Where each bin after the first begins: at even steps over the sorted `numbers`, skipping thin bins.

    Quantiles would crowd the bins around the optimum that an adaptive search keeps returning to.
    """
    least = 1 if bins else _FEWEST_PER_BIN
    if len(numbers) < 2 * least or numbers[0] == numbers[-1]:
        return []
    count = bins or min(_MOST_BINS, max(2, len(numbers) // _TRIALS_PER_BIN))
    low, high = numbers[0], numbers[-1]
    parts = [part / count for part in range(1, count)]
    edges = [low * (high / low) ** part if log and low > 0 else low + (high - low) * part for part in parts]
    starts = {0: low}
    for edge in edges:
        if max(starts) + least <= (start := bisect_left(numbers, edge)) <= len(numbers) - least:
            starts[start] = edge
    del starts[0]
    if not starts:
        gaps = [index for index in range(1, len(numbers)) if numbers[index - 1] < numbers[index]]
        middle = min(gaps, key=lambda gap: abs(2 * gap - len(numbers)))
        starts[middle] = numbers[middle]
    if all(number.is_integer() for number in numbers):
        return [float(math.ceil(edge)) for edge in starts.values()]
    return [_short(edge, numbers[start - 1], numbers[start]) for start, edge in starts.items()]


def _short(edge: float, below: float, above: float) -> float:
    """`edge` in as few digits as leave it in its gap."""
    rounded = (_rounded(edge, digits, way) for digits in range(2, 18) for way in (ROUND_FLOOR, ROUND_CEILING))
    return next(number for number in rounded if below < number <= above)


def _rounded(number: float, digits: int, rounding: str) -> float:
    return float(Context(prec=digits, rounding=rounding).plus(Decimal(repr(number))))


def _labels(cuts: Sequence[float], seen: pl.Series) -> list[str]:
    low, high = seen.sort().gather([0, -1])
    if (seen == seen.round()).all() and all(cut.is_integer() for cut in cuts):
        return [f"[{start:.0f}, {end - 1:.0f}]" for start, end in pairwise([low, *cuts, high + 1])]
    edges = [_rounded(low, 2, ROUND_FLOOR), *cuts, _rounded(high, 2, ROUND_CEILING)]
    labels = [f"[{start}, {end})" for start, end in pairwise(repr(edge).removesuffix(".0") for edge in edges)]
    return [*labels[:-1], f"{labels[-1][:-1]}]"]
