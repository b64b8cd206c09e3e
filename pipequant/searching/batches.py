"""Plays runs of one searcher on one look-up, into arrays with an entry per trial."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pipequant.searching.baselines import GridSearcher, RandomSearcher, UniformSearcher
from pipequant.searching.lookup import Lookup
from pipequant.searching.registry import Factory
from pipequant.searching.runner import new_searcher, run_search
from pipequant.searching.searcher import Task

Trials = dict[str, np.ndarray]
"""The columns of `_KINDS` that say something, and each further objective."""

_KINDS = {"run": np.int32, "trial": np.int32, "number": np.int64, "folds": np.int32} | dict.fromkeys(
    ("cost", "loss", "best", "spent", "seconds", "clock", "fidelity", "partial_loss"), np.float64
)
PLANNED = (GridSearcher, RandomSearcher, UniformSearcher)


def objective_column(name: str) -> str:
    """Where runs hold an objective other than the metric."""
    return f"objective_{name}"


@dataclass(frozen=True)
class Batch:
    """Consecutive runs. `task` is that of run 0, and each later run has the next seed."""

    searcher: str
    factory: Factory
    lookup: Lookup
    task: Task
    runs: range
    workers: int

    @property
    def planned(self) -> bool:
        return self.factory in PLANNED and self.workers == 1 and not self.task.objectives

    def play(self) -> Trials:
        return _all_at_once(self) if self.planned else _one_by_one(self)


def _one_by_one(batch: Batch) -> Trials:
    rows = []
    for run in batch.runs:
        task = replace(batch.task, seed=batch.task.seed + run)
        lookup = batch.lookup.for_run(task.seed)
        with new_searcher(batch.factory, task) as searcher:
            played = run_search(searcher, lookup, batch.workers, lookup.hooks)
            for count, (configuration, loss, best, folds, *figures) in enumerate(played, 1):
                number = lookup.numbering.number(configuration)
                rows.append(
                    (run, count, number, folds.stop, lookup.cost(number, folds), loss, best, *figures)
                )
    table = np.array(rows, float).reshape(-1, len(_KINDS)).T
    trials = {name: column.astype(kind) for (name, kind), column in zip(_KINDS.items(), table, strict=True)}
    others = np.where(np.isnan(trials["loss"]), np.nan, lookup.others[lookup.rows(trials["number"])].T)
    trials.update(zip(map(objective_column, batch.task.objectives[1:]), others, strict=True))
    has_folds, has_epochs = (trials["folds"] < lookup.folds).any(), np.isfinite(trials["fidelity"]).any()
    is_telling = {"folds": has_folds, "fidelity": has_epochs, "partial_loss": has_epochs}
    is_telling |= {"spent": has_folds or has_epochs, "clock": batch.workers > 1}
    is_telling |= {"seconds": lookup.seconds is not None, "cost": lookup.fold_costs is not None}
    return {name: column for name, column in trials.items() if is_telling.get(name, True)}


def _all_at_once(batch: Batch) -> Trials:
    """What `run_search` would give for each run, as one row of a matrix."""
    kind = PLANNED[PLANNED.index(batch.factory)]
    lookup, task = batch.lookup, batch.task
    seeds = range(task.seed + batch.runs.start, task.seed + batch.runs.stop)
    patience = 0 if kind.patient else task.patience
    length = min(task.budget, 5 * patience or task.budget)
    while True:
        numbers = kind.plan(task.space, seeds, length)
        rows = lookup.rows(numbers)
        loss = lookup.errors.take(rows)
        best = np.fmin.accumulate(loss, axis=1)
        trial = np.arange(1, numbers.shape[1] + 1, dtype=np.int32)
        ended = _out_of_patience(best, trial, patience)
        if ended is None or ended[:, -1].all() or length == task.budget or len(trial) < length:
            break
        length = min(task.budget, 2 * length)
    trials = {
        "run": np.arange(batch.runs.start, batch.runs.stop, dtype=np.int32)[:, None],
        "trial": trial,
        "number": numbers,
        "loss": loss,
        "best": best,
    }
    if lookup.seconds is not None:
        trials["seconds"] = lookup.seconds.take(rows)
    if lookup.fold_costs is not None:
        trials["cost"] = lookup.fold_costs.sum(axis=1).take(rows)
    full = {name: np.broadcast_to(values, numbers.shape) for name, values in trials.items()}
    if ended is None:
        return {name: values.ravel() for name, values in full.items()}
    made = np.ones_like(ended)
    made[:, 1:] = ~ended[:, :-1]
    return {name: values[made] for name, values in full.items()}


def _out_of_patience(best: np.ndarray, trial: np.ndarray, patience: int) -> np.ndarray | None:
    """True from the last trial of each run on; None if patience can't end any of them early."""
    if not 0 < patience < len(trial):
        return None
    level = np.where(np.isnan(best), np.inf, best)
    improved = level < np.pad(level[:, :-1], ((0, 0), (1, 0)), constant_values=np.inf)
    latest = np.maximum.accumulate(improved * trial, axis=1)
    return np.logical_or.accumulate(trial - latest >= patience, axis=1)
