"""Where each run stood after so many trials, after so much simulated time, and at its end."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from pipequant.searching.lookup import Lookup
from pipequant.table.table import Table

RUN = ("dataset", "searcher", "run")
REGULAR = ~pl.col("pool").str.contains("n")
_MARKS = {math.ceil(digits * 10**power) for power in range(9) for digits in (1, 1.5, 2, 3, 5, 7)}
POSITIONS = {"trials": "spent", "seconds": "clock", "end": "spent"}
"""For each axis, the column of the runs that says how far along it a trial is."""


def run_trials(runs: Table) -> pl.DataFrame:
    """The runs' rows, with the columns that a replay leaves out where they say nothing."""
    trials = runs.frame()
    usual = {"spent": pl.col("trial").cast(pl.Float64), "pool": pl.lit("r")}
    usual |= dict.fromkeys(("seconds", "cost"), pl.lit(None, pl.Float64))
    trials = trials.with_columns(**{name: value for name, value in usual.items() if name not in trials})
    return (
        trials
        if "clock" in trials
        else trials.with_columns(clock=pl.col("seconds").cum_sum().over(*RUN, "pool"))
    )


def grid_facts(found: list[Lookup]) -> pl.DataFrame:
    """Per dataset: the best and worst error of its regular pool, and what that cost."""
    facts = pl.DataFrame(
        {
            "dataset": lookup.dataset,
            "pool": lookup.pool,
            "optimum": np.fmin.reduce(lookup.errors),
            "worst": np.fmax.reduce(lookup.errors),
            "grid_trials": len(lookup.numbers) - 1.0,
            "grid_seconds": 0.0 if lookup.seconds is None else lookup.seconds[:-1].sum(),
            "grid_money": 0.0 if lookup.fold_costs is None else lookup.fold_costs.sum(),
        }
        for lookup in found
    )
    return (
        facts.filter(REGULAR).drop("pool").with_columns(pl.col("grid_seconds", "grid_money").replace(0, None))
    )


def checkpoints(
    trials: Sequence[pl.DataFrame], grids: Sequence[pl.DataFrame], workers: int
) -> list[pl.DataFrame]:
    """Per table, dataset and axis, the places `at` which runs are judged. All datasets share the same `mark`s.

    On the axis of seconds, mark n is the time that n configurations of that dataset take on average.
    """
    units = {"trials": pl.lit(1.0), "seconds": pl.col("grid_seconds") / pl.col("grid_trials") / workers}
    ends = pl.concat(
        rows.group_by("dataset").agg(pl.max("spent", "clock")).join(grid, on="dataset")
        for rows, grid in zip(trials, grids, strict=True)
    )
    marks = [("end", math.inf)]
    for axis, unit in units.items():
        last = math.ceil((ends.select((pl.col(POSITIONS[axis]) / unit).max()).item() or 0) - 1e-9)
        marks += [(axis, mark) for mark in sorted({*_MARKS, last}) if 0 < mark <= last]
    every = pl.DataFrame(marks, {"axis": pl.String, "mark": pl.Float64}, orient="row")
    at = pl.col("mark") * pl.when(axis="seconds").then(units["seconds"]).otherwise(1)
    return [
        grid.join(every, how="cross", maintain_order="left_right")
        .select("dataset", "mark", "axis", at=at)
        .drop_nulls()
        for grid in grids
    ]


def search_states(
    table: Table, trials: pl.DataFrame, grid: pl.DataFrame, points: pl.DataFrame, runs: pl.DataFrame
) -> pl.DataFrame:
    """One row, numbered `replicate`, per run and checkpoint: what it had found and spent by then.

    A run that has found nothing yet has the grid's worst regret, so that slow starts count against it.
    """
    regular = _with_test_scores(table, trials.filter(REGULAR))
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
