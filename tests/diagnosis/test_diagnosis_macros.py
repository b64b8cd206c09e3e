from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pipequant as pq


def planted():
    """The loss adds up over the choices, and the second fold is worse by 2."""
    scales = {"robust": 0, "plain": 10, "none": 100}
    learners = [
        ("tree", depth, rule, None, cost + extra)
        for depth, cost in ((2, 3), (10, 1), (None, 2))
        for rule, extra in (("gini", 0), ("1", 20))
    ]
    learners += [("knn", None, None, 1, 7), ("knn", None, None, 5, 5)]
    rows = [
        (scale, *learner, fold, 200.0 + scales[scale] + cost + 2 * fold, float(cost))
        for scale, (*learner, cost), fold in product(scales, learners, (0, 1))
    ]
    names = [
        "scale",
        "learner",
        "learner__tree__depth",
        "learner__tree__rule",
        "learner__knn__k",
        "fold",
        "loss",
        "train_loss",
    ]
    return pl.DataFrame(rows, names, orient="row")


def test_validation_curves():
    found = pq.sql(planted(), "FROM validation_curves('results')", naive={"scale": "none"})
    assert found.select("hyperparameter", "value", "train", "validation", "held_fixed", "chosen").rows() == [
        ("depth", 2, 3, 204, True, False),
        ("depth", 10, 1, 202, True, True),
        ("depth", None, 2, 203, True, False),
        ("k", 1, 7, 208, False, False),
        ("k", 5, 5, 206, False, False),
    ]
    assert found["validation_se"].to_list() == pytest.approx([1] * 5)


def test_curves_around():
    named = {"scale": "plain", "rule": "1", "depth": 2}
    found = pq.diagnose(planted(), configuration=named, naive={"scale": "none"}).validation_curves
    assert found["validation"].to_list() == [234, 232, 233, 218, 216]


def test_a_curve_with_a_gap_takes_the_nearest_configuration_and_says_so():
    failed = (
        (pl.col("scale") == "robust") & pl.col("learner__tree__depth").eq_missing(2) & (pl.col("fold") == 1)
    )
    found = pq.sql(planted().filter(~failed), "FROM validation_curves('results')", naive={"scale": "none"})
    assert found.select("validation", "held_fixed").row(0) == (214, False)


def optimism(losses, maximize=False):
    """Per table of `losses`, which has the axes table, configuration and fold."""
    dataset, learner, fold = np.indices(losses.shape).reshape(3, -1)
    rows = pl.DataFrame(
        {"dataset": dataset, "learner": learner.astype(str), "fold": fold, "loss": losses.ravel()}
    )
    table = pq.open_table(rows, maximize=maximize)
    found = table.query("FROM selection_optimism('results', $errors)", errors=table.scored)
    return found.sort(pl.col("dataset").cast(int))["optimism"].to_numpy()


@pytest.mark.parametrize("folds", [5, 60])
def test_selection_optimism_matches_the_truth_on_pure_noise(folds):
    losses = np.random.default_rng(0).normal(0.5, 0.1, (20, 60, folds))
    stated, true = optimism(losses), 0.5 - losses.mean(axis=2).min(axis=1)
    assert stated.mean() == pytest.approx(true.mean(), rel=0.2) and (stated > 0).all()


@settings(max_examples=5)
@given(arrays(np.int64, (1, 4, 3), elements=st.integers(0, 9), fill=st.nothing()), st.booleans())
def test_a_configuration_that_wins_every_fold_has_no_optimism(losses, maximize):
    losses[0, 2] = losses[0].min(axis=0) - 1
    assert optimism(-losses if maximize else losses, maximize) == [0]
