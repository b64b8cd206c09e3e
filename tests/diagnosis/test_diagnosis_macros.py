from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import pipequant as pq
from pipequant.studies.diagnosing.outlook import outlook


def planted():
    """The loss adds up over the choices, and the second fold is worse by 2."""
    scales = {"robust": 0, "plain": 10, "none": -100}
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


@settings(max_examples=12)
@given(arrays(np.int64, (4, 3), elements=st.integers(0, 9), fill=st.nothing()), st.booleans())
def test_selection_optimism(losses, maximize):
    rows = [
        (f"a{index}", fold, float(-loss if maximize else loss))
        for (index, fold), loss in np.ndenumerate(losses * 3)
    ]
    table = pq.open_table(pl.DataFrame(rows, ["learner", "fold", "loss"], orient="row"), maximize=maximize)
    elsewhere = losses.sum(axis=1, keepdims=True) - losses
    held_out = [losses[elsewhere[:, fold] == elsewhere[:, fold].min(), fold].mean() for fold in range(3)]
    found = table.query("FROM selection_optimism('results', $errors)", errors=table.scored)
    assert found["optimism"].item() == pytest.approx(
        3 * (np.mean(held_out) - losses.mean(axis=1).min()), abs=1e-9
    )


@given(st.floats(0, 1), st.floats(0.1, 10), st.sampled_from([0.2, 0.5, 1.0]))
def test_a_power_law_is_continued_exactly(floor, scale, exponent):
    rows = np.array([10, 20, 40, 80, 160, 320, 640])
    errors = floor + scale * rows**-exponent
    found = outlook("loss", False, rows[:5], np.zeros((2, 5)), np.tile(errors[:5], (2, 1)))
    assert found.curve["validation"].to_numpy() == pytest.approx(errors)
