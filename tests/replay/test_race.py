"""The race: its statistics on planted errors, its replays, and live searches."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import pipequant as pq
from pipequant.searching.blocks import first_fold_blocks, store_of
from pipequant.searching.paired import paired_gaps
from pipequant.searching.race import RaceSearcher


def table_of(errors):
    """`errors` has an axis for each of the steps `first` and `second`, and one for the folds."""
    first, second, fold = np.indices(errors.shape).reshape(3, -1)
    rows = pl.DataFrame({"first": first, "second": second, "fold": fold, "loss": errors.ravel()})
    return pq.open_table(
        rows.with_columns(pl.format("a{}", "first").alias("first"), second=pl.format("b{}", "second"))
    )


def planted(folds, noise=0.3, seed=0):
    """Effects that add up, examples that differ in difficulty, and noise."""
    rng, effects = np.random.default_rng(seed), np.arange(6) / 5
    return (
        np.add.outer(effects, effects)[..., None]
        + rng.normal(size=folds)
        + rng.normal(0, noise, (6, 6, folds))
    )


def ends(runs):
    return runs.frame().group_by("run").agg(pl.last("best", "spent"))


def test_the_intervals_of_gaps_hold_the_gap_over_all_examples():
    rng, inside = np.random.default_rng(0), []
    for _ in range(200):
        errors = rng.normal(size=100) * rng.uniform(0.3, 1, (8, 1)) + rng.normal(0, 0.4, (8, 100))
        seen = np.where(np.arange(60) < np.array([[60]] + [[15]] * 7), errors[:, :60], np.nan)
        gaps = paired_gaps(seen, 0, 100)
        truth = errors.mean(axis=1) - errors[0].mean()
        inside.extend((np.abs(gaps.estimate - truth) < 2.11 * gaps.standard_error)[1:])  # t with 17 degrees
    assert 0.92 < np.mean(inside) < 0.98
    whole = paired_gaps(errors, 0, 100)
    assert whole.estimate == pytest.approx(truth) and not whole.standard_error.any()


@pytest.mark.parametrize(("folds", "share"), [(5, 0.4), (120, 0.15)])
def test_it_finds_the_best_for_a_share_of_the_grid_whatever_the_patience(folds, share):
    errors = planted(folds, noise=0.05 if folds == 5 else 0.3)
    runs = ends(pq.replay(table_of(errors), "race", runs=10, patience=1, jobs=1))
    assert runs["best"].to_list() == pytest.approx([errors.mean(axis=2).min()] * 10)
    assert runs["spent"].max() < share * 36


def test_it_finds_a_winner_whose_choices_are_the_worst_elsewhere():
    errors = planted(120)
    errors[5, 5] -= 2.3
    runs = ends(pq.replay(table_of(errors), "race", runs=10, jobs=1))
    assert runs["best"].to_list() == pytest.approx([errors[5, 5].mean()] * 10)


def test_a_configuration_returns_when_the_leaders_luck_ends():
    errors = np.full((1, 8, 10), 1.0) + np.random.default_rng(0).normal(0, 0.01, (1, 8, 10))
    errors[0, 0] -= 0.2
    errors[0, 0, 7] += 20
    assert ends(pq.replay(table_of(errors), "race", runs=1))["best"][0] == pytest.approx(1, abs=0.01)


def test_examples_that_all_agree_at_first_decide_nothing():
    errors = np.zeros((2, 4, 100))
    errors[:, :, :10] = 1
    errors[1, 3, :10] = 0
    assert ends(pq.replay(table_of(errors), "race", runs=10, jobs=1))["best"].to_list() == [0] * 10


@settings(max_examples=15, deadline=None)
@given(st.sampled_from([2, 5, 30]), st.integers(1, 40), st.integers(0, 99))
def test_on_any_budget_it_finishes_a_configuration_and_pays_no_fold_twice(folds, budget, seed):
    errors = planted(folds, noise=1, seed=seed)
    run = pq.replay(table_of(errors), "race", runs=1, budget=budget, seed=seed, jobs=1).frame()
    assert run["best"][-1] is not None
    if "folds" in run:
        had = run.group_by("first", "second").agg(pl.max("folds"))["folds"].sum()
        assert had / folds == pytest.approx(run["spent"][-1]) and had <= budget * folds


def test_a_leader_that_fails_late_gives_way_and_a_few_gaps_do_no_harm():
    errors = planted(40, noise=0.01)
    errors[0, 0, ::8] = errors[0, 1, :3] = np.nan
    errors[0, 1] -= 0.1
    table = table_of(errors)
    assert (
        ends(pq.replay(table, "race", runs=5, jobs=1))["best"].to_list()
        == [table.errors()["error"].min()] * 5
    )


def test_halving_over_examples_spends_its_budget_on_later_first_rungs():
    errors = planted(120, noise=1)
    runs = pq.replay(table_of(errors), "halving", runs=10, budget=12, jobs=1)
    assert (
        runs.frame()["folds"].min() == 16
        and (ends(runs)["best"] < errors.mean(axis=2).min() + 1e-9).mean() > 0.7
    )


def test_bad_input():
    with pytest.raises(pq.PipequantError, match="nothing to race on"):
        pq.replay(table_of(planted(1)), "race")
    with pytest.raises(pq.PipequantError, match="risk"):
        pq.replay(table_of(planted(5)), partial(RaceSearcher, risk=2))


def test_on_hotpotqa_it_finds_the_best_of_81_for_under_a_quarter_of_the_money(shared):
    table = pq.import_results(
        shared / "tables/agent-hotpotqa.csv",
        steps=["planner", "solver"],
        fold="example",
        metric="score",
        maximize=True,
    )
    summary = pq.benchmark(table, "race", runs=40, jobs=1).summary
    assert summary["found"].item() >= 0.9 and summary["money_cost"].item() < 0.25


TREES = {"learner": {"tree": (DecisionTreeRegressor(), {"min_samples_leaf": [3, 5, 40, 60, 80, 120]})}}


def test_live_it_drops_after_one_fold_says_so_and_grid_computes_the_rest(tmp_path, capsys):
    data, options = (
        make_regression(600, 2, noise=5, random_state=0),
        {"out": tmp_path / "table.parquet", "jobs": 1},
    )
    raced = pq.search(TREES, *data, searcher="race", **options)
    rows, result = raced.frame(), pq.standings(raced)
    assert "1 finished. Dropped: 5 by fold 1" in capsys.readouterr().err
    grid = pq.grid(TREES, *data, **options)
    assert len(grid) == 30 and set(rows["seconds"]) < set(grid.frame()["seconds"])
    leaf = "learner__tree__min_samples_leaf"
    best = grid.frame().filter(pl.col(leaf) == grid.errors().sort("error")[leaf][0])["loss"]
    found = grid.errors().filter(pl.col(leaf) == result.configurations[leaf][0])["error"].item()
    assert found <= best.mean() + best.std() / 5**0.5
    exact = pq.ec(grid, level="hyperparameter")["ec"].item()
    low, high = result.ec.filter(level="hyperparameter").select("ec_low", "ec_high").row(0)
    assert 0.3 * exact < low < exact < high < 1.7 * exact
    assert pq.standings(grid).ec["ec_low"].to_list() == pytest.approx([exact] * 2)


@pytest.mark.parametrize("metric", ["loss", "accuracy"])
def test_blocks_give_the_noise_of_the_metric_that_is_raced(metric):
    X, y = make_classification(2000, 12, flip_y=0.2, random_state=0)
    steps = {"learner": {"linear": (LogisticRegression(), {"C": [1e-5, 1e-4, 1e-3, 1e-2, 1.0]})}}
    table = pq.open_table(pq.grid(steps, X, y, jobs=1), metric=metric)
    rows = table.frame().filter(fold=0)
    listed, errors = (
        list(map(table.space.configuration, rows.to_dicts())),
        table.sign * rows[metric].to_numpy(),
    )
    blocks = first_fold_blocks(store_of(table), table.metadata, table.datasets[0], listed, errors)
    single = "loss" if metric == "loss" else "misclassification"
    expected = pq.sql(
        table,
        f"WITH scored AS (FROM labelled_predictions(predictions, examples)) SELECT stddev({single}) / sqrt(count(*)) "
        f"FROM example_scores(scored) WHERE fold = 0 AND configuration = '{rows['configuration'][-1]}'",
    )
    assert blocks[-1].std(ddof=1) / np.sqrt(blocks.shape[1]) == pytest.approx(expected.item(), rel=0.3)
    assert (
        first_fold_blocks(
            store_of(table), table.metadata, table.datasets[0], listed, np.array([0, 9, 0, 9, 0])
        )
        is None
    )


def test_live_the_smaller_forests_of_each_fit_come_along():
    forest = (RandomForestRegressor(), {"n_estimators": [1, 2, 20], "max_depth": [1, 8]})
    raced = pq.search(
        {"learner": {"forest": forest}}, *make_regression(500, 4, random_state=0), searcher="race", jobs=1
    )
    folds = pq.standings(raced).configurations.group_by("learner__forest__max_depth").agg("folds")
    assert dict(folds.rows()) == {8: [5, 5, 5], 1: [1, 1, 1]}


def llm(value, model, example):
    return np.random.default_rng([example, model]).random() + model / 4


def live_over_examples(searcher):
    steps = {step: {"llm": (llm, {"model": [0, 1, 2]})} for step in ("planner", "solver")}
    return pq.search(
        steps, list(range(60)), objective=lambda value: value, per_example=True, searcher=searcher
    )


@pytest.mark.parametrize("searcher", ["halving", "asha"])
def test_live_halving_over_examples_pays_for_a_third_of_the_grid_by_default(searcher):
    table = live_over_examples(searcher)
    assert len(table) <= 9 * 60 / 3 and table.errors()["error"].count()


def test_standings_tell_algorithms_of_one_name_apart():
    text = str(pq.standings(live_over_examples("race")))
    assert text.count("The EC of llm in planner") == text.count("The EC of llm in solver") == 1
