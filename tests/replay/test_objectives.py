"""Two or more objectives."""

import numpy as np
import polars as pl
import pytest
from replay_kit import REGULAR, grid_rows, table_of

import pipequant as pq


@pytest.fixture(scope="module")
def table():
    return table_of(grid_rows().with_columns(speed=-pl.col("seconds")))


@pytest.fixture(scope="module")
def points(table):
    rows = table.errors("seconds").filter(pl.col("prepare") != "none", pl.col("learner") != "guess")
    return rows.select("error", "seconds").to_numpy()


def undominated(points):
    return np.array(sorted(tuple(each) for each in points if not (points < each).all(axis=1).any()))


def test_the_front_and_the_hypervolume_equal_a_plain_computation(table, points):
    result = pq.benchmark(table, ["grid", "random"], objectives="seconds", runs=2, patience=4)
    front = undominated(points)
    assert result.front.select("loss", "seconds").to_numpy() == pytest.approx(front)
    low, high = front.min(axis=0), np.maximum(front.max(axis=0), np.median(points, axis=0))

    def area(found):
        scaled = np.minimum((undominated(found) - low) / (high - low), 1.1)
        return np.diff([*scaled[:, 0], 1.1]) @ (1.1 - scaled[:, 1])

    for row in result.outcomes.iter_rows(named=True):
        found = result.runs.frame().filter(searcher=row["searcher"], run=row["run"])
        missing = 1 - area(found.select("loss", "objective_seconds").to_numpy()) / area(front)
        assert row["hypervolume_regret"] == pytest.approx(missing, abs=1e-9)
        assert (missing > 0) == (row["searcher"] == "random")
    assert "Finding the Pareto front: grid" in result.verdict


def test_only_a_multi_objective_searcher_is_told_a_tuple(table, points):
    told = []

    class Plain(pq.Searcher):
        def ask(self):
            return next(REGULAR.configurations())

        def tell(self, configuration, error):
            told.append((self.task.objectives, error))

    both = type("Both", (Plain,), {"multi_objective": True})
    pq.replay(table, [Plain, both], objectives=["loss", "speed:max"], runs=1, budget=1, jobs=1)
    loss, seconds = grid_rows().head(3).select("loss", "seconds").mean().row(0)
    assert told == [(("loss", "speed"), pytest.approx(each)) for each in (loss, (loss, seconds))]


@pytest.mark.parametrize("name", ["nsga2", "tpe"])
def test_optunas_samplers_heed_the_second_objective(name):
    table = table_of(grid_rows().with_columns(loss=1.0, size=(pl.col("learner") == "svm").cast(pl.Float64)))
    low, high = (
        pq.replay(table, name, objectives=each, runs=2, budget=20, jobs=1)
        .frame()
        .filter(pl.col("trial") > 10)
        for each in ("size:min", "size:max")
    )
    assert (low["learner"] == "svm").mean() < 0.5 < (high["learner"] == "svm").mean()


@pytest.mark.parametrize(
    ("objective", "message"),
    [("secons", "The columns are .*seconds"), ("learner", "must hold numbers")],
)
def test_what_is_no_objective_is_explained(table, objective, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.replay(table, objectives=objective)
