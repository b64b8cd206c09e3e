"""Judges the runs of one mode, CASH or HPO, against their grids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import polars as pl

from pipequant.analysis.contribution import COMPONENT
from pipequant.errors import PipequantError
from pipequant.searching.replay import Replayed
from pipequant.studies.benchmarking.estimates import accuracy, estimates
from pipequant.studies.benchmarking.states import RUN, checkpoints, grid_facts, run_trials, search_states
from pipequant.studies.benchmarking.statistics import RANKED, across_datasets, averaged, mean_ranks, rank

_MEASURES = (
    *("regret", "scaled_regret", "found", "test", "hypervolume_regret"),
    *("ec_error", "relative_ec_error", "ranked_right", "pairs_right", "coverage"),
    *("e_direct_error", "e_propagation_error", "gamma_error", "propagation_defined"),
    *("trials", "cost", "time_cost", "money_cost", "clock"),
)


def judged(parts: Sequence[Replayed]) -> dict[str, pl.DataFrame]:
    """The frames that `Benchmark` describes."""
    first = parts[0].metadata.runs
    if any(set(part.metadata.runs.searchers) != set(first.searchers) for part in parts):
        raise PipequantError(
            "These runs are of different searchers. Name one file, and add searchers with --searcher."
        )
    trials, grids = [run_trials(part.runs) for part in parts], [grid_facts(part.lookups) for part in parts]
    points = checkpoints(trials, grids, first.workers)
    states, figures, front = (
        pl.concat(_told_apart(frames, parts), how="diagonal_relaxed")
        for frames in zip(*map(_states, parts, trials, grids, points), strict=True)
    )
    measures = [name for name in _MEASURES if name in states.columns]
    curves, dataset_curves = _curves(states.filter(pl.col("axis") != "end"), measures)
    outcomes = states.filter(axis="end")
    by_dataset = averaged(outcomes, ["dataset", "searcher"], measures)
    return {
        "summary": across_datasets(by_dataset, ["searcher"], measures),
        "outcomes": outcomes.select(*RUN, "best", "trials_to_best", *measures),
        "curves": curves,
        "dataset_curves": dataset_curves,
        "figures": figures.select(*RUN, *COMPONENT, pl.exclude(*RUN, *COMPONENT)),
        "ranks": mean_ranks(by_dataset),
        "front": front,
    }


def _states(
    part: Replayed, trials: pl.DataFrame, grid: pl.DataFrame, points: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The measures of each run at each checkpoint, its figures at the end, and the grid's front."""
    origin = part.metadata.runs
    every = grid.select("dataset")
    for column in ({"searcher": origin.searchers}, {"run": pl.Series(range(origin.runs), dtype=pl.Int32)}):
        every = every.join(pl.DataFrame(column), how="cross", maintain_order="left_right")
    states = search_states(part.table, trials, grid, points, every)
    figures = estimates(part.table, part.runs, trials, states)
    errors = accuracy(figures, part.table.steps[-1])
    states = states.join(errors, on="replicate", how="left", maintain_order="left")
    front = pl.DataFrame(schema={"dataset": pl.String})
    if origin.objectives:
        from pipequant.studies.benchmarking.fronts import front_rows, fronts_of, hypervolume_regrets

        if fronts := fronts_of(part):
            states = states.with_columns(hypervolume_regrets(part, fronts, trials, states))
            front = front_rows(part, fronts)
    return states, figures.filter(axis="end").drop("replicate", "axis", "at"), front


def _told_apart(frames: Sequence[pl.DataFrame], parts: Sequence[Replayed]) -> list[pl.DataFrame]:
    """A dataset's name that several tables use gets its table's number."""
    uses = Counter(name for part in parts for name in part.metadata.runs.first_seeds)
    shared = [name for name, count in uses.items() if count > 1]
    return [
        frame.with_columns(pl.col("dataset").replace({name: f"{name} (table {number})" for name in shared}))
        for number, frame in enumerate(frames, 1)
    ]


def _curves(states: pl.DataFrame, measures: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Across datasets and for each. Bands rest on the runs of one dataset, or on the means of several."""
    keys = ["searcher", "axis", "mark"]
    ranks = {f"{name}_rank": rank(name, "dataset", "axis", "mark") for name in RANKED if name in measures}
    own = averaged(states, ["dataset", *keys], ["at", *measures]).with_columns(**ranks)
    return across_datasets(own, keys, ["at", *measures, *ranks]).drop("mark"), own.drop("mark")
