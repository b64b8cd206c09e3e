"""Where each run stood after so many trials, after so much simulated time, and at its end."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np
import polars as pl

from pipequant.searching.lookup import Lookup
from pipequant.table.table import Table

RUN = ("dataset", "searcher", "run")
POSITIONS = {"trials": "spent", "seconds": "clock", "end": "spent"}
"""For each axis, the column of the runs that says how far along it a trial is."""


def run_trials(runs: Table) -> pl.DataFrame:
    """The runs' rows, with the columns that a replay leaves out where they say nothing."""
    trials = runs.frame()
    usual = {"spent": pl.col("trial").cast(pl.Float64), "pool": pl.lit("r")}
    if "seconds" in trials.columns:
        usual["clock"] = pl.col("seconds").cum_sum().over(*RUN, *{"pool"} & set(trials.columns))
    return trials.with_columns(**{name: each for name, each in usual.items() if name not in trials.columns})


def grid_facts(found: list[Lookup]) -> pl.DataFrame:
    """Per dataset: the grid's best and worst error, and what it cost."""
    everything = Counter[str]()
    for lookup in found:
        everything[lookup.dataset] += len(lookup.numbers) - 1
    rows = [
        (
            lookup.dataset,
            np.nanmin(lookup.errors),
            np.nanmax(lookup.errors),
            len(lookup.numbers) - 1,
            everything[lookup.dataset],
            None if lookup.seconds is None else lookup.seconds[:-1].sum() or None,
            None if lookup.fold_costs is None else lookup.fold_costs.sum() or None,
        )
        for lookup in found
        if "n" not in lookup.pool
    ]
    figures = ("optimum", "worst", "grid_trials", "grid_trials_in_all", "grid_seconds", "grid_money")
    schema = {"dataset": pl.String} | dict.fromkeys(figures, pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")


def checkpoints(
    trials: Sequence[pl.DataFrame], grids: Sequence[pl.DataFrame], workers: int
) -> list[pl.DataFrame]:
    """Per table, dataset and axis, the places `at` which runs are judged. All datasets share the same `mark`s.

    On the axis of seconds, mark n is the time that n configurations of that dataset take on average.
    """
    unit = pl.col("grid_seconds") / pl.col("grid_trials") / workers
    ends = [
        each.group_by("dataset").agg(pl.max("clock")).join(grid, on="dataset")
        for each, grid in zip(trials, grids, strict=True)
        if "clock" in each.columns
    ]
    axes = {
        "trials": (max(each.select(pl.max("spent")).item() or 1 for each in trials), pl.lit(1.0)),
        "end": (1, pl.lit(math.inf)),
        "seconds": (
            max((each.select((pl.col("clock") / unit).max()).item() or 0 for each in ends), default=0),
            unit,
        ),
    }
    return [
        pl.concat(
            grid.join(pl.DataFrame({"mark": _marks(last)}, {"mark": pl.Float64}), how="cross").select(
                "dataset", "mark", axis=pl.lit(axis), at=pl.col("mark") * scale
            )
            for axis, (last, scale) in axes.items()
            if last
        ).drop_nulls("at")
        for grid in grids
    ]


def _marks(last: float) -> list[int]:
    marks: list[int] = []
    for power in count():
        for mark in sorted({math.ceil(each * 10**power) for each in (1, 1.5, 2, 3, 5, 7)}):
            if mark >= last - 1e-9:
                return [*marks, math.ceil(last - 1e-9)]
            marks.append(mark)
    raise AssertionError


def search_states(
    table: Table, trials: pl.DataFrame, grid: pl.DataFrame, points: pl.DataFrame, runs: pl.DataFrame
) -> pl.DataFrame:
    """One row, numbered `replicate`, per run and checkpoint: what it had found and spent by then.

    A run that has found nothing yet has the grid's worst regret, so that slow starts count against it.
    """
    regular = _with_test_scores(table, trials.filter(~pl.col("pool").str.contains("n")))
    lacking = [name for name in ("seconds", "clock", "cost") if name not in regular.columns]
    regular = regular.with_columns(pl.lit(None, pl.Float64).alias(name) for name in lacking)
    chosen = pl.col("best").ne_missing(pl.col("best").shift()) | (pl.col("trial") == 1)
    progress = regular.select(
        *RUN,
        "spent",
        "clock",
        "best",
        seconds=pl.col("seconds").cum_sum().over(RUN),
        money=pl.col("cost").cum_sum().over(RUN),
        test=pl.col("test").gather(pl.when(chosen).then(pl.int_range(pl.len())).forward_fill()),
    )
    first_best = regular.join(grid, on="dataset").filter(pl.col("best") <= pl.col("optimum"))
    first_best = first_best.group_by(RUN).agg(trials_to_best=pl.min("spent"))
    runs = runs.join(first_best, on=RUN, how="left", maintain_order="left")
    wanted = runs.join(points, on="dataset", maintain_order="left_right").with_row_index("replicate")
    regret = pl.col("best").fill_null(pl.col("worst")) - pl.col("optimum")
    return (
        latest_by_then(wanted, progress)
        .join(grid, on="dataset", maintain_order="left")
        .with_columns(
            regret=regret,
            scaled_regret=(regret / (pl.col("worst") - pl.col("optimum"))).fill_nan(0),
            found=(pl.col("best") <= pl.col("optimum")).fill_null(False).cast(pl.Float64),
            test=pl.when(pl.col("best").is_not_null()).then("test"),
            trials=pl.col("spent").fill_null(0),
            cost=pl.col("spent").fill_null(0) / pl.col("grid_trials"),
            time_cost=pl.col("seconds").fill_null(0) / pl.col("grid_seconds"),
            money_cost=pl.col("money").fill_null(0) / pl.col("grid_money"),
        )
    )


def latest_by_then(states: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    """Each state with the last of its run's `trials` that had ended by its checkpoint."""
    return pl.concat(
        part.sort("at").join_asof(
            trials.with_columns(at=POSITIONS[str(axis)]).drop_nulls("at").sort("at", maintain_order=True),
            on="at",
            by=RUN,
            check_sortedness=False,
        )
        for (axis,), part in states.group_by("axis")
    ).sort("replicate")


def _with_test_scores(table: Table, trials: pl.DataFrame) -> pl.DataFrame:
    """Each trial with its configuration's score on the test set, which no searcher has seen."""
    column = f"test_{table.metric}"
    if column not in table.columns:
        return trials.with_columns(test=pl.lit(None, pl.Float64))
    keys = ["dataset", *table.configuration_columns]
    scores = table.errors(column).select(pl.selectors.by_name(keys), test=column)
    scores = scores.cast({name: trials.schema[name] for name in keys})
    return trials.join(scores, on=keys, how="left", nulls_equal=True, maintain_order="left")
