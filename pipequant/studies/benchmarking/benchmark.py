"""`benchmark`: searchers replayed on a table, and judged against its grid."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Unpack

import polars as pl

from pipequant.analysis.contribution import COMPONENT
from pipequant.opening import Source, open_table
from pipequant.searching.replay import Searchers, Settings, replayed
from pipequant.studies.benchmarking.estimates import accuracy, estimates
from pipequant.studies.benchmarking.states import RUN, checkpoints, grid_facts, run_trials, search_states
from pipequant.studies.benchmarking.statistics import across_datasets, averaged, mean_ranks, rank
from pipequant.studies.benchmarking.verdict import verdict
from pipequant.table.reading import TableOptions
from pipequant.table.table import Table

_MEASURES = (
    *("regret", "scaled_regret", "found", "test"),
    *("ec_error", "relative_ec_error", "ranked_right", "pairs_right", "coverage"),
    *("e_direct_error", "e_propagation_error", "gamma_error", "propagation_defined"),
    *("trials", "cost", "time_cost", "clock"),
)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """What `benchmark` found. It prints as its verdict. A measure that the table can't give is NULL."""

    verdict: str
    summary: pl.DataFrame
    """One row per searcher: the mean of each measure at the end of its runs."""
    outcomes: pl.DataFrame
    """One row per dataset, searcher and run: each measure at its end."""
    curves: pl.DataFrame
    """One row per searcher, `axis` (trials or seconds) and place `at`: means over runs, then over datasets."""
    dataset_curves: pl.DataFrame
    """The same for each dataset."""
    figures: pl.DataFrame
    """One row per dataset, searcher, run and component: its figures beside the grid's."""
    ranks: pl.DataFrame
    """One row per measure and searcher, across datasets. Empty for one dataset or one searcher."""
    runs: Table

    def __repr__(self) -> str:
        return self.verdict

    @property
    def overview(self) -> pl.DataFrame:
        """The main columns of `summary`."""
        several = self.outcomes["dataset"].n_unique() > 1
        first = ("scaled_regret", "found") if several else ("regret", "found", "test", "ec_error")
        names = ("searcher", *first, "relative_ec_error", "ranked_right", "coverage", "trials", "clock")
        return self.summary.select(name for name in names if self.summary[name].count())


def benchmark(
    table: Source,
    searchers: Searchers = ("random", "smac"),
    *,
    path: str | None = None,
    runs: int = 5,
    budget: int | None = None,
    patience: int = 50,
    seed: int = 0,
    propagation: bool | None = None,
    workers: int = 1,
    jobs: int = -1,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[TableOptions],
) -> Benchmark:
    """Compare searchers at finding the best configuration and at estimating EC, by trials and by time.

    The keywords are those of `replay`, and `out` saves the runs. `propagation` is on by default where the table
    has the naive algorithms for it.
    """
    opened = open_table(table, **options)
    if propagation is None:  # the last two steps are the least that a figure needs
        propagation = len(opened.steps) > 1 and opened.naive.keys() >= set(opened.steps[-2:])
    settings = Settings(path, runs, budget, patience, seed, propagation, workers)
    replay = replayed(opened, searchers, settings, jobs, out, force)
    played = replay.open()
    trials, grid = run_trials(played), grid_facts(replay.lookups)
    names = pl.DataFrame({"searcher": played.metadata.runs.searchers})
    numbers = pl.select(run=pl.int_range(runs, dtype=pl.Int32))
    every = grid.select("dataset").join(names, how="cross", maintain_order="left_right")
    every = every.join(numbers, how="cross", maintain_order="left_right")
    states = search_states(opened, trials, grid, checkpoints(trials, grid, workers), every)
    figures = estimates(opened, played, trials, states)
    states = states.join(
        accuracy(figures, opened.steps[-1]), on="replicate", how="left", maintain_order="left"
    )
    measures = [name for name in _MEASURES if name in states.columns]
    outcomes = states.filter(axis="end")
    curves, dataset_curves = _curves(states.filter(pl.col("axis") != "end"), measures)
    if propagation:
        outcomes, measures = _with_all_pools(outcomes, trials), [*measures, "propagation_cost"]
    by_dataset = averaged(outcomes, ["dataset", "searcher"], measures)
    summary = (
        across_datasets(by_dataset, ["searcher"], measures) if len(grid) > 1 else by_dataset.drop("dataset")
    )
    outcomes, ranks = outcomes.select(*RUN, "best", *measures), mean_ranks(by_dataset)
    final = figures.filter(axis="end").drop("replicate", "axis", "at")
    final = final.select(*RUN, *COMPONENT, pl.exclude(*RUN, *COMPONENT))
    said = verdict(played.metadata.runs, summary, outcomes, ranks)
    return Benchmark(said, summary, outcomes, curves, dataset_curves, final, ranks, played)


def _curves(states: pl.DataFrame, measures: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Across datasets and for each. Bands rest on the runs of one dataset, or on the means of several."""
    keys = ["searcher", "axis", "mark"]
    ranks = {f"{name}_rank": rank(name, "dataset", "axis", "mark") for name in ("regret", "ec_error")}
    each = averaged(states, ["dataset", *keys], ["at", *measures]).with_columns(**ranks)
    if each["dataset"].n_unique() == 1:
        return each.drop("dataset", "mark"), each.drop("mark")
    return across_datasets(each, keys, ["at", *measures, *ranks]).drop("mark"), each.drop("mark")


def _with_all_pools(outcomes: pl.DataFrame, trials: pl.DataFrame) -> pl.DataFrame:
    spent = trials.group_by(*RUN, "pool").agg(pl.max("spent")).group_by(RUN).agg(in_all=pl.sum("spent"))
    joined = outcomes.join(spent, on=RUN, how="left", maintain_order="left")
    return joined.with_columns(propagation_cost=pl.col("in_all").fill_null(0) / pl.col("grid_trials_in_all"))
