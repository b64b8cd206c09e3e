"""Plays runs of one searcher on one look-up, into arrays with an entry per trial."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pipequant.searching.baselines import GridSearcher, RandomSearcher, UniformSearcher
from pipequant.searching.lookup import Lookup
from pipequant.searching.registry import Factory
from pipequant.searching.runner import Trial, new_searcher, run_search
from pipequant.searching.searcher import Task

Trials = dict[str, np.ndarray]
"""`run`, `trial`, `number`, `loss`, `best`, and where they say something `seconds`, `cost`, `clock`, `folds`, `spent`,
`fidelity`, `partial_loss` and each further objective."""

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
    runs, counts, played, costs = [], [], list[Trial](), []
    for run in batch.runs:
        task = replace(batch.task, seed=batch.task.seed + run)
        lookup = batch.lookup.for_run(task.seed)
        with new_searcher(batch.factory, task) as searcher:
            for count, trial in enumerate(run_search(searcher, lookup, batch.workers, lookup.hooks), 1):
                runs.append(run)
                counts.append(count)
                played.append(trial)
                if lookup.fold_costs is not None:
                    new = lookup.order[trial.folds - trial.new_folds : trial.folds]
                    costs.append(lookup.fold_costs[lookup.row(trial.configuration), new].sum())
    trials = {
        "run": np.array(runs, np.int32),
        "trial": np.array(counts, np.int32),
        "number": np.array([lookup.numbering.number(trial.configuration) for trial in played], np.int64),
        "folds": np.array([trial.folds for trial in played], np.int32),
    }
    for name in ("loss", "best", "spent", "seconds", "clock", "fidelity", "partial_loss"):
        trials[name] = np.array([getattr(trial, name) for trial in played], float)
    if lookup.fold_costs is not None:
        trials["cost"] = np.array(costs, float)
    if (trials["folds"] == lookup.folds).all():
        del trials["folds"]
    if np.isnan(trials["fidelity"]).all():
        del trials["fidelity"], trials["partial_loss"]
        if "folds" not in trials:
            del trials["spent"]
    others = np.where(np.isnan(trials["loss"]), np.nan, lookup.others[lookup.rows(trials["number"])].T)
    trials.update(zip(map(objective_column, batch.task.objectives[1:]), others, strict=True))
    if lookup.seconds is None:
        del trials["seconds"]
    if batch.workers == 1:
        del trials["clock"]
    return trials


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
