"""`search`: any searcher, evaluating for real."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Unpack

from pipequant.errors import check_count
from pipequant.notes import note, progress
from pipequant.opening import open_table
from pipequant.run.evaluator import BudgetSpent
from pipequant.run.session import Session
from pipequant.run.settings import RunOptions
from pipequant.searching.halving import AshaSearcher, HalvingSearcher
from pipequant.searching.race import RaceSearcher
from pipequant.searching.registry import (
    SearcherSource,
    asked_nothing,
    default_budget,
    find_searcher,
    searcher_name,
)
from pipequant.searching.runner import Trial, check_counts, new_searcher, run_search
from pipequant.studies.live import Live, live_pools
from pipequant.studies.sessions import open_session
from pipequant.studies.standings import standings
from pipequant.table.metrics import sign_of
from pipequant.table.table import Table

RANGE_BUDGET = 100
_HALVING, _LEAST_BUDGET = (HalvingSearcher, AshaSearcher), 3
"""These spend all of any budget, so over examples, where each call is paid for, they get a third of the grid."""
_BUSY_FOLDS, _MOST_AT_ONCE = 16, 8
"""Searchers that learn from results keep about this many folds running, in this many trials at most."""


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

    The search ends after `budget` trials, or after `patience` trials without a better `metric` (0: never). The
    default budget is the number of configurations, 100 if there is a range, and a third of the grid for `halving`
    and `asha` over examples. `propagation` also searches each pool with naive algorithms. `workers` is the number of
    trials that a searcher asks for before it hears of the first; its default does not depend on the machine. The
    other keywords are those of `grid`. Rows that `out` holds are looked up rather than computed, so the same call
    resumes an interrupted search.
    """
    check_counts(budget=budget, workers=workers)
    check_count("patience", patience, 0)
    factory = find_searcher(searcher)
    with open_session(
        pipeline, X, y, {**options, "maximize": maximize}, searcher=searcher_name(searcher)
    ) as session:
        try:
            search_session(session, searcher, metric, maximize, path, budget, patience, propagation, workers)
        except BudgetSpent as spent:
            note(str(spent))
            return session.table()
        table = session.table()
    if getattr(factory, "func", factory) is RaceSearcher:
        scored = open_table(table, metric=metric, maximize=maximize)
        if scored.errors()["error"].count():
            note(str(standings(scored, path=path)))
    return table


def search_session(
    session: Session,
    searcher: SearcherSource,
    metric: str | None = None,
    maximize: bool | None = None,
    path: str | None = None,
    budget: int | None = None,
    patience: int = 50,
    propagation: bool = False,
    workers: int | None = None,
) -> None:
    """Run the searcher on each dataset and pool of an open session."""
    factory, spent = find_searcher(searcher), 0.0
    for live in live_pools(session, path, propagation, metric, maximize):
        usual = RANGE_BUDGET if live.space.continuous else default_budget(factory, live.space.size, patience)
        is_paid = session.metadata.facts(live.dataset).fold_kind == "examples"
        if is_paid and getattr(factory, "func", factory) in _HALVING and not live.space.continuous:
            usual = max(math.ceil(usual / 3), _LEAST_BUDGET)
        task = live.task(int(budget or usual), int(patience), path)
        # The default ignores the budget, so that a larger one goes on from where a smaller ended.
        at_once = workers or min(math.ceil(_BUSY_FOLDS / live.folds), _MOST_AT_ONCE)
        with new_searcher(factory, task) as built:
            spent += _follow(run_search(built, live, at_once, live.hooks), live, task.budget)
    if not spent:
        raise asked_nothing([searcher_name(searcher)])


def _follow(trials: Iterable[Trial], live: Live, budget: int) -> float:
    """Show the run's progress and its best trial, and return the budget that it spent."""
    best, least, spent = None, math.inf, 0.0
    with progress(budget, live.label, "trial") as bar:
        for trial in trials:
            spent = trial.spent
            if money := live.session.evaluator.spent:
                bar.set_postfix_str(f"spent {money:,.6g}", refresh=False)
            bar.update(int(spent) - bar.n)
            if trial.loss is not None and trial.loss < least:
                best, least = trial.configuration, trial.loss
    if best is not None:
        note(
            f"{live.label}: after the cost of {spent:,.6g} trials, the best is {live.space.describe(best)}, "
            f"with {live.metric} {sign_of(live.maximize) * least:.4g}."
        )
    elif spent:
        live.report_no_error()
    return spent
