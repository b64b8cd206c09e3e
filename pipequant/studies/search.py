"""`search`: any searcher, evaluating for real."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Unpack

from pipequant.notes import note, progress
from pipequant.run.settings import RunOptions
from pipequant.searching.registry import (
    SearcherSource,
    asked_nothing,
    default_budget,
    find_searcher,
    searcher_name,
)
from pipequant.searching.runner import Trial, check_count, new_searcher, run_search
from pipequant.searching.searcher import Task
from pipequant.studies.live import Live, live_pools
from pipequant.studies.sessions import open_session
from pipequant.table.table import Table

RANGE_BUDGET = 100


def search(
    pipeline: Any,
    X: Any = None,
    y: Any = None,
    *,
    searcher: SearcherSource = "random",
    path: str | None = None,
    budget: int | None = None,
    patience: int = 50,
    propagation: bool = False,
    workers: int | None = None,
    metric: str | None = None,
    maximize: bool | None = None,
    **options: Unpack[RunOptions],
) -> Table:
    """Search all regular configurations (CASH) or one `path` (HPO), and return the table of what was tried.

    The search ends after `budget` trials, by default as many as there are configurations or 100 if there is a
    range, or after `patience` trials without a better `metric` (0: never). `propagation` also searches each
    pool with naive algorithms. `workers` is the number of trials that a searcher asks for before it hears of
    the first; its default does not depend on the machine. The other keywords are those of `grid`. Rows that
    `out` holds are looked up rather than computed, so the same call resumes an interrupted search.
    """
    check_count("patience", patience, 0)
    for option, value in {"budget": budget, "workers": workers}.items():
        if value is not None:
            check_count(option, value)
    factory = find_searcher(searcher)
    name = searcher_name(searcher)
    spent = 0.0
    with open_session(pipeline, X, y, {**options, "maximize": maximize}, searcher=name) as session:
        for live in live_pools(session, path, propagation, metric, maximize):
            trials = budget or (
                RANGE_BUDGET if live.space.continuous else default_budget(factory, live.space.size, patience)
            )
            task = Task(live.space, int(trials), live.scorer.seed, int(patience), live.folds, path)
            with new_searcher(factory, task) as built:
                # The default ignores the budget, so that a larger one goes on from where a smaller ended.
                at_once = workers or live.at_once
                if built.adaptive and not workers:
                    live.note_idle_workers()
                run = run_search(built, live, at_once, live.hooks)
                spent += _follow(run, live, task.budget)
        if not spent:
            raise asked_nothing([name])
        return session.table()


def _follow(trials: Iterable[Trial], live: Live, budget: int) -> float:
    """Show the run's progress and its best trial, and return the budget that it spent."""
    best, spent = None, 0.0
    with progress(budget, live.label, "trial") as bar:
        for trial in trials:
            spent = trial.spent
            bar.update(int(spent) - bar.n)
            if trial.loss is not None and (best is None or trial.loss < best[0]):
                best = trial.loss, trial.configuration
    if best is not None:
        note(
            f"{live.label}: the best of {spent:,.6g} trials is {live.space.describe(best[1])}, "
            f"with {live.scorer.metric} {-best[0] if live.scorer.maximize else best[0]:.4g}."
        )
    elif spent:
        live.report_no_error()
    return spent
