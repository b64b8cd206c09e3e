"""`search`: any searcher, evaluating for real."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from pipequant.notes import note, progress
from pipequant.opening import open_table
from pipequant.run.evaluator import BudgetSpent
from pipequant.run.session import Session
from pipequant.run.settings import RunOptions
from pipequant.searching.race import RaceSearcher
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


class Limits(NamedTuple):
    """`search` describes each."""

    path: str | None = None
    budget: int | None = None
    patience: int = 50
    propagation: bool = False
    workers: int | None = None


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
    with open_session(
        pipeline, X, y, {**options, "maximize": maximize}, searcher=searcher_name(searcher)
    ) as session:
        try:
            search_session(
                session, searcher, metric, maximize, Limits(path, budget, patience, propagation, workers)
            )
        except BudgetSpent as spent:
            note(str(spent))
            return session.table()
        table = session.table()
    if getattr(factory, "func", factory) is RaceSearcher:
        _note_standings(table, path, metric, maximize)
    return table


def search_session(
    session: Session,
    searcher: SearcherSource,
    metric: str | None = None,
    maximize: bool | None = None,
    limits: Limits = Limits(),  # noqa: B008
) -> None:
    """Run the searcher on each dataset and pool of an open session."""
    factory, spent = find_searcher(searcher), 0.0
    for live in live_pools(session, limits.path, limits.propagation, metric, maximize):
        space = live.space
        usual = RANGE_BUDGET if space.continuous else default_budget(factory, space.size, limits.patience)
        task = Task(
            space,
            int(limits.budget or usual),
            live.scorer.seed,
            int(limits.patience),
            live.folds,
            limits.path,
        )
        task = replace(task, siblings=live.siblings, first_fold_blocks=live.first_fold_blocks)
        with new_searcher(factory, task) as built:
            if built.adaptive and not limits.workers:
                live.note_idle_workers()
            # The default ignores the budget, so that a larger one goes on from where a smaller ended.
            run = run_search(built, live, limits.workers or live.at_once, live.hooks)
            spent += _follow(run, live, task.budget)
    if not spent:
        raise asked_nothing([searcher_name(searcher)])


def _note_standings(table: Table, path: str | None, metric: str | None, maximize: bool | None) -> None:
    from pipequant.studies.standings import standings

    scored = open_table(table, metric=metric, maximize=maximize)
    if scored.errors()["error"].count():
        note(str(standings(scored, path=path)))


def _follow(trials: Iterable[Trial], live: Live, budget: int) -> float:
    """Show the run's progress and its best trial, and return the budget that it spent."""
    best, spent = None, 0.0
    with progress(budget, live.label, "trial") as bar:
        for trial in trials:
            spent = trial.spent
            if money := live.scorer.session.evaluator.spent:
                bar.set_postfix_str(f"spent {money:,.6g}", refresh=False)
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
