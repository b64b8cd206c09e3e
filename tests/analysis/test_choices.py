"""`choices`: planted answers, and agreement with the definition on random tables."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import pipequant as pq
from pipequant.analysis.choices import reversals

COLUMNS = ["clean", "learner", "learner__svm__C", "learner__svm__kernel", "loss"]
SMALL = pl.DataFrame(
    [
        ("on", "svm", 1, "rbf", 1.0),
        ("on", "svm", 1, None, 4.0),
        ("on", "svm", 10, "rbf", 3.0),
        ("on", "svm", 10, None, 8.0),
        ("on", "tree", None, None, 5.0),
        ("off", "svm", 1, "rbf", 6.0),
        ("off", "svm", 1, None, 7.0),
        ("off", "svm", 10, "rbf", 9.0),
        ("off", "svm", 10, None, 9.0),
        ("off", "tree", None, None, 1.5),
    ],
    COLUMNS,
    orient="row",
)


def figures(rows, *keys):
    return rows.select(*keys, "choice", "best", "gap", "typical_gap").rows()


def test_planted_answers_at_each_level():
    found = pq.choices(SMALL, naive={"learner": "tree"})
    assert figures(found.filter(level="step")) == [
        ("on", 1, 0, 0),
        ("off", 1.5, 0.5, pytest.approx(2.3)),
        ("svm", 1, 0, 0.25),
        ("tree", 1.5, 0.5, 0),
    ]
    assert figures(pq.choices(SMALL, path="on/svm", level="hyperparameter")) == [
        ("1", 1, 0, 0),
        ("10", 3, 2, 3),
        ("rbf", 1, 0, 0),
        ("None", 4, 3, 4),
    ]
    assert figures(found.filter(path="on/svm", level="algorithm"))[-1] == ("C=10, kernel=None", 8, 7, 7)
    assert found["gap_low"].count() == 0


def test_given_a_step_or_a_hyperparameter():
    assert figures(pq.choices(SMALL, level="step", given="clean"), "given") == [
        ("off", "tree", 1.5, 0, 0),
        ("off", "svm", 6, 4.5, 4.5),
        ("on", "svm", 1, 0, 0),
        ("on", "tree", 5, 4, 4),
    ]
    within = pq.choices(SMALL, level="step", given="kernel").filter(step="clean", choice="off")
    assert figures(within, "given") == [("None", "off", 7, 3, 2), ("rbf", "off", 6, 5, 5.5)]


def test_the_macro_gives_the_same_rows_and_follows_the_direction():
    table = pq.open_table(SMALL.with_columns(loss=-pl.col("loss")), maximize=True)
    found = pq.choices(table, uncertainty=False)
    assert_frame_equal(table.query("FROM choices('results')").drop("given"), pl.DataFrame(found))
    assert figures(found)[1] == ("off", -1.5, 0.5, pytest.approx(2.3))
    within = table.query("FROM choices('results', given := 'clean')")
    assert_frame_equal(within, pl.DataFrame(pq.choices(table, given="clean", uncertainty=False)))


def test_an_ablation_whose_empty_corner_fails_and_a_choice_that_always_does():
    rows = [
        (text, image, model, None if text == image == "off" or model == "broken" else 9 - gain)
        for (text, one), (image, two), model in itertools.product(
            [("on", 3), ("off", 0)], [("on", 1), ("off", 0)], ["good", "broken"]
        )
        for gain in [float(one + two)]
    ]
    found = pq.choices(pl.DataFrame(rows, ["text", "image", "model", "loss"], orient="row"))
    assert found.filter(choice="off").select("gap", "typical_gap", "settings").rows() == [
        (3, 3, 1),
        (1, 1, 1),
    ]
    assert figures(found.filter(step="model")) == [("good", 5, 0, 0), ("broken", None, None, None)]


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([0, 0.15]))
def test_gaps_average_to_the_ec_and_typical_gaps_follow_their_definition(seed, missing):
    rng = np.random.default_rng(seed)
    losses = np.where(rng.random((3, 2, 4)) < missing, np.nan, rng.random((3, 2, 4)))
    first, second, size = np.indices(losses.shape).reshape(3, -1)
    columns = {"a": first.astype(str), "b": second.astype(str), "c": "net", "c__net__size": size}
    table = pq.open_table(pl.DataFrame(columns | {"loss": losses.ravel()}), naive={"a": "0"})
    found = pq.choices(table, level="step")
    means = found.group_by("step", maintain_order=True).agg(pl.mean("gap"))["gap"]
    assert means.to_list() == pytest.approx(pq.ec(table, level="step")["ec_all"].to_list())
    by_setting = losses.reshape(3, -1)
    typical = by_setting[:, np.isfinite(by_setting).all(0)].mean(1)
    assert found.filter(step="a").sort("choice")["typical_gap"].to_list() == pytest.approx(
        typical - typical.min()
    )


def test_by_slice():
    rows = [(model, fold, fold % 2, float(fold % 2 == (model == "a"))) for model in "ab" for fold in range(6)]
    found = pq.choices(pl.DataFrame(rows, ["model", "fold", "kind", "loss"], orient="row"), by="kind")
    assert found.filter(gap=0).select("slice", "choice").rows() == [("0", "a"), ("1", "b")]


@pytest.mark.parametrize(
    ("asked", "message"),
    [({"given": "clen"}, "clean"), ({"level": "steps"}, "step"), ({"path": "on/svn"}, "svm")],
)
def test_a_mistyped_name_is_refused(asked, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.choices(SMALL, **asked)


def test_a_winner_that_changes_is_told_from_one_that_only_seems_to():
    rng = np.random.default_rng(0)
    leads = {"north": 1.0, "south": -1.0, "east": 0.01, "west": -0.01}
    rows = [
        (site, model, fold, lead * (model == "b") + rng.normal(0, 0.3))
        for (site, lead), model, fold in itertools.product(leads.items(), "ab", range(30))
    ]
    table = pl.DataFrame(rows, ["site", "model", "fold", "loss"], orient="row")
    found = reversals(pq.choices(table, given="site", fold_kind="examples"))
    assert found.select("given", "winner", "other_given", "other_winner").rows() == [
        ("north", "a", "south", "b")
    ]
