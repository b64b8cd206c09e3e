"""`pq.GridSearchCV`, with and without `race`, beside scikit-learn's two searches and Optuna's TPE.

    python -m benchmarks.race timed      one grid on 100,968 rows and the published ones, for at most 12 minutes
    python -m benchmarks.race winners    how often the race's winner is as good as the grid's, by replay
    python -m benchmarks.race NAME       one grid, however short

Each search runs in a process of its own, with two jobs, five folds, the estimator's own score and no refit. The
clock starts once scikit-learn and the data are loaded, so it counts importing pipequant or Optuna. A winner is
judged on the whole grid's folds: `behind` is how many standard errors of the best's mean it lies below that.
"""

import compileall
import json
import pickle
import statistics
import subprocess
import sys
import time
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, ParameterGrid, StratifiedKFold

import pipequant as pq
from benchmarks import grids, held_out_grids
from benchmarks.harness import run_cases
from pipequant.evaluators.sklearn.definitions.param_grid import parts_of
from pipequant.evaluators.sklearn.planner import Planner
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.searching.blocks import first_fold_blocks, store_of
from pipequant.searching.race import RaceSearcher
from pipequant.searching.searcher import Task
from pipequant.seeding import seeded
from pipequant.space import configuration_id

FOLDS = 5
LONG = 10
"""A grid that takes GridSearchCV fewer seconds is passed over."""
MOST_SECONDS, PEERS_PER_GRID = 660, 3
"""A grid is also passed over if its other searches, at so many times GridSearchCV's time, would end later."""

TIMED = """
import pickle, sys, time
from sklearn.model_selection import ParameterGrid, cross_val_score
model, values, (X, y), cv = pickle.load(open(sys.argv[1], "rb"))
options, start, results = dict(cv=cv, n_jobs=2, refit=False), time.perf_counter(), None
{}
pickle.dump((time.perf_counter() - start, best, results), open(sys.argv[2], "wb"))
"""
SEARCHES = {
    "GridSearchCV": """
from sklearn.model_selection import GridSearchCV
search = GridSearchCV(model, values, **options).fit(X, y)
best, results = search.best_params_, search.cv_results_
""",
    "pipequant": "import pipequant as pq; best = pq.GridSearchCV(model, values, **options).fit(X, y).best_params_",
    "race": """
import pipequant as pq
best = pq.GridSearchCV(model, values, race=True, **options).fit(X, y).best_params_
""",
    "halving": """
from sklearn.experimental import enable_halving_search_cv
from sklearn.model_selection import HalvingGridSearchCV
best = HalvingGridSearchCV(model, values, random_state=0, return_train_score=False, **options).fit(X, y).best_params_
""",
    # A quarter of the grid's trials, the first third of them random. A repeated trial is looked up.
    "tpe": """
import optuna
from sklearn.base import clone
parts, seen = values if isinstance(values, list) else [values], {}
def objective(trial):
    at = trial.suggest_categorical("part", range(len(parts)))
    chosen = {k: list(v)[trial.suggest_int(f"{at} {k}", 0, len(v) - 1)] for k, v in parts[at].items()}
    if repr(chosen) not in seen:
        candidate = clone(model).set_params(**clone(chosen, safe=False))
        seen[repr(chosen)] = cross_val_score(candidate, X, y, cv=cv, n_jobs=2).mean(), chosen
    return seen[repr(chosen)][0]
trials = max(6, len(ParameterGrid(values)) // 4)
sampler = optuna.samplers.TPESampler(n_startup_trials=trials // 3, seed=0)
optuna.create_study(direction="maximize", sampler=sampler).optimize(objective, trials)
best = max(seen.values(), key=lambda pair: pair[0])[1]
""",
}


def prepared(make: Callable[[], grids.Grid], seed: int = 0) -> tuple[Any, ...]:
    grid = make()
    splitter = StratifiedKFold if is_classifier(grid.estimator) else KFold
    return seeded(grid.estimator, 0), grid.values, grid.data, splitter(FOLDS, shuffle=True, random_state=seed)


def scores_in(results: dict[str, Any]) -> np.ndarray:
    return np.column_stack([results[f"split{fold}_test_score"] for fold in range(FOLDS)])


def behind(scores: np.ndarray, winner: int) -> float:
    means = scores.mean(axis=1)
    best = np.nanargmax(means)
    gap = means[best] - means[winner]
    return float(gap / (scores[best].std(ddof=1) / FOLDS**0.5)) if gap > 1e-12 else 0.0


def searched(name: str, scratch: Path) -> tuple[float, dict[str, Any], Any]:
    """The seconds, the winner and, of GridSearchCV, the `cv_results_`."""
    command = [sys.executable, "-c", TIMED.format(SEARCHES[name]), scratch / "inputs", scratch / "outputs"]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(f"{name} failed:\n{done.stderr[-2000:]}")
    return pickle.loads((scratch / "outputs").read_bytes())


def timed(makes: list[Callable[[], grids.Grid]], scratch: Path) -> None:
    rows, end = [], time.monotonic() + MOST_SECONDS
    for make in takewhile(lambda _: time.monotonic() < end, makes):
        (scratch / "inputs").write_bytes(pickle.dumps(prepared(make)))
        peer, _, results = searched("GridSearchCV", scratch)
        if len(makes) > 1 and (peer < LONG or time.monotonic() + PEERS_PER_GRID * peer > end):
            print(
                json.dumps({"case": make.__name__, "GridSearchCV": round(peer, 1), "passed_over": True}),
                flush=True,
            )
            continue
        scores, names = scores_in(results), [repr(sorted(params.items())) for params in results["params"]]
        row: dict[str, Any] = {"case": make.__name__, "GridSearchCV": round(peer, 1)}
        for name in list(SEARCHES)[1:]:
            seconds, best, _ = searched(name, scratch)
            winner = names.index(repr(sorted(best.items())))
            row[name] = {
                "speedup": round(peer / seconds, 2),
                "score": round(scores[winner].mean(), 4),
                "behind": round(behind(scores, winner), 2),
            }
        print(json.dumps(row), flush=True)
        rows.append(row)
    for name in list(SEARCHES)[1:] if rows else ():
        speedup = statistics.geometric_mean(row[name]["speedup"] for row in rows)
        within = sum(row[name]["behind"] <= 1 for row in rows)
        print(json.dumps({"case": name, "grids": len(rows), "speedup": round(speedup, 2), "within": within}))


def replayed(make: Callable[[], grids.Grid]) -> list[tuple[float, float]]:
    """For each fold as the first, and the others in both directions: `behind`, and the share of rows asked for."""
    model, values, data, cv = prepared(make, seed=1)  # the race's margin was chosen on the folds of seed 0
    search = pq.GridSearchCV(model, values, cv=cv, n_jobs=2, refit=False).fit(*data)
    table, scores = search.table_, scores_in(search.cv_results_)
    pipeline = table.live_pipeline
    singles = [{key: [value] for key, value in candidate.items()} for candidate in ParameterGrid(values)]
    configurations = [
        dict(ChainMap(*chain(*part.values()))) for part in parts_of(model, singles, pipeline.steps)
    ]
    configurations = list(map(table.space.configuration, configurations))
    places = {configuration_id(configuration): at for at, configuration in enumerate(configurations)}
    siblings = Planner(pipeline, Scores(pipeline.task, table.metric)).siblings
    runs = []
    for order in ((first + way * np.arange(FOLDS)) % FOLDS for first in range(FOLDS) for way in (1, -1)):
        blocks = partial(first_fold_blocks, store_of(table), table.metadata, "data", fold=int(order[0]))
        task = Task(table.space, table.space.size, 0, 0, FOLDS, siblings=siblings, first_fold_blocks=blocks)
        race, reached = RaceSearcher(task), np.zeros(len(scores), int)
        while asked := race.ask():
            if (
                at := places.get(configuration_id(asked))
            ) is None:  # the space holds more than a list of grids
                asked.errors = np.full(asked.folds, np.nan)
            else:
                asked.errors, reached[at] = -scores[at, order[: asked.folds]], asked.folds
            race.tell(asked, None if at is None else asked.errors.mean())
        winner = np.nanargmax(np.where(reached == FOLDS, scores.mean(axis=1), np.nan))
        runs.append((behind(scores, int(winner)), reached.mean() / FOLDS))
    return runs


def winners(makes: list[Callable[[], grids.Grid]], scratch: Path) -> None:
    def show(case: str, runs: list[tuple[float, float]]) -> None:
        gaps, shares = np.transpose(runs)
        figures = {"same": (gaps == 0).mean(), "within": (gaps <= 1).mean(), "rows_asked": shares.mean()}
        print(
            json.dumps({"case": case, "runs": len(runs)} | {k: round(v, 3) for k, v in figures.items()}),
            flush=True,
        )

    every = []
    for make in makes:
        show(make.__name__, runs := replayed(make))
        every += runs
    show("all", every)


if __name__ == "__main__":
    compileall.compile_dir(Path(pq.__file__).parent, quiet=1)  # as pip does, and has done for the peers
    everyday = [*held_out_grids.HELD_OUT, *grids.TUNED]
    long = [grids.accidents_tree, *held_out_grids.HELD_OUT, grids.reductions, grids.counts_sgd, grids.xgboost]
    cases = {"timed": partial(timed, long), "winners": partial(winners, everyday)}
    if sys.argv[1:]:
        cases |= {make.__name__: partial(timed, [make]) for make in [*everyday, *grids.LARGE]}
    run_cases(cases)
