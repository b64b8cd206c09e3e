"""How often `race` finds a grid's winner, and for what share of its cost. These are no timings.

RUNS in the environment sets the runs per table of examples (default 500).
"""

import logging
import os
from pathlib import Path

import polars as pl

import pipequant as pq
from benchmarks.estimation import report
from benchmarks.harness import run_cases
from pipequant.table.table import Table

RUNS = int(os.environ.get("RUNS", "500"))


def judged(table: Table, runs: int, seed: int = 0) -> pl.DataFrame:
    """Per dataset and run: whether it `found` the winner, or came `close`, within that winner's standard error."""
    outcomes = pq.benchmark(table, "race", runs=runs, seed=seed, propagation=False).outcomes
    regular = (pl.col(step) != naive for step, naive in table.naive.items())
    winners = (
        table.errors()
        .filter(True, *regular)
        .drop_nulls("error")
        .sort("error")
        .unique("dataset", keep="first")
    )
    scores = table.frame().join(
        winners, on=["dataset", *table.configuration_columns], how="semi", nulls_equal=True
    )
    spreads = scores.group_by("dataset").agg(standard_error=pl.col(table.metric).std() / pl.len().sqrt())
    return outcomes.join(spreads, on="dataset").with_columns(
        close=pl.col("regret") <= pl.col("standard_error")
    )


def summed_up(name: str, outcomes: pl.DataFrame) -> None:
    means = outcomes.select(pl.mean("found", "close", "cost", "time_cost", "money_cost"), runs=pl.len())
    report({"case": name, **means.row(0, named=True)})


def examples(_: Path) -> None:
    for name in ("agent-hotpotqa", "retrieval-cranfield"):
        summed_up(name, judged(pq.open_table(name), RUNS))


def folds(_: Path) -> None:
    """Five folds without predictions. The folds keep their order, so one run per dataset says all."""
    tables = [pq.open_table(f"suite-{task}") for task in ("classification", "regression")]
    held_out = [pq.open_table(table, dataset=table.datasets[1::2]) for table in tables]
    summed_up("the suite, held out", pl.concat(judged(table, 1) for table in held_out))
    summed_up("the image tables", judged(pq.open_table("*-cells-*"), 1))


def live(_: Path) -> None:
    """Real grids with their predictions, on three splits each and for two metrics."""
    from sklearn import datasets, ensemble, linear_model, neighbors, preprocessing, svm, tree

    scale = {"standard": preprocessing.StandardScaler(), "range": preprocessing.MinMaxScaler()}
    leaves = {"min_samples_leaf": [1, 5, 20], "max_features": [0.3, 1.0]}
    classifiers = {
        "linear": (linear_model.LogisticRegression(), {"C": [0.01, 0.1, 1.0, 10.0]}),
        "neighbours": (neighbors.KNeighborsClassifier(), {"n_neighbors": [3, 10, 30]}),
        "tree": (tree.DecisionTreeClassifier(), leaves),
    }
    regressors = {
        "svm": (svm.SVR(), {"C": [1.0, 10.0, 100.0], "gamma": [0.03, 0.3]}),
        "neighbours": (neighbors.KNeighborsRegressor(), {"n_neighbors": [3, 10, 30]}),
        "forest": (ensemble.ExtraTreesRegressor(10), leaves),
    }
    cases = [
        (classifiers, datasets.load_breast_cancer(return_X_y=True), ("loss", "accuracy")),
        (classifiers, datasets.make_classification(3000, flip_y=0.1, random_state=0), ("loss", "accuracy")),
        (regressors, datasets.load_diabetes(return_X_y=True), ("loss", "r2")),
        (regressors, datasets.make_friedman1(800, noise=1, random_state=0), ("loss", "r2")),
    ]
    outcomes = []
    for learners, data, metrics in cases:
        for seed in range(3):
            table = pq.grid({"scale": scale, "learner": learners}, *data, seed=seed, jobs=1)
            outcomes += [judged(pq.open_table(table, metric=metric), 1) for metric in metrics]
    summed_up("four grids with predictions", pl.concat(outcomes))


CASES = {"examples": examples, "folds": folds, "live": live}

if __name__ == "__main__":
    logging.getLogger("pipequant").setLevel(logging.WARNING)
    run_cases(CASES)
