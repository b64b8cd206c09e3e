"""Importance against planted answers, and against plain Python on drawn tables."""

import json
from itertools import combinations, permutations, product
from pathlib import Path
from statistics import mean, pvariance

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import pipequant as pq

EXAMPLE = Path(__file__).parents[1] / "files" / "example" / "table.csv"
NAIVE = {"extraction": "inception_v3", "transform": "none", "learner": "nearest_neighbor"}


def factorial(loss, *sizes):
    """Steps a, b, ... whose algorithms are named "0", "1", ..."""
    cells = list(product(*map(range, sizes)))
    steps = {
        name: [str(cell[at]) for cell in cells]
        for at, name in enumerate("abcdefghijklmnopqrst"[: len(sizes)])
    }
    return pl.DataFrame(steps | {"loss": [float(loss(*cell)) for cell in cells]})


def column(rows, measure, name="value"):
    return dict(rows.filter(measure=measure).select("component", name).iter_rows())


def test_variance_shares_recover_planted_effects():
    def loss(a, b, c):
        a, b, c = 2 * a - 1, 2 * b - 1, 2 * c - 1
        return 1e6 + 3 * a + b + 2 * a * c + a * b * c

    rows = pq.importance(factorial(loss, 2, 2, 2))
    planted = {"a": 9, "b": 1, "c": 0, "a + b": 0, "a + c": 4, "b + c": 0, None: 1}
    assert column(rows, "variance") == pytest.approx(planted)
    assert column(rows, "variance", "share") == pytest.approx(
        {name: each / 15 for name, each in planted.items()}
    )


def test_shapley_shares_split_what_plain_ecs_miss():
    rows = pq.importance(factorial(lambda a, b, c: (a != b) + 0.25 * c, 2, 2, 3))
    assert column(rows, "joint_ec") == pytest.approx(
        {"a": 0, "b": 0, "c": 0.25, "a + b": 0.5, "a + c": 0.25, "b + c": 0.25, "a + b + c": 0.75}
    )
    assert column(rows, "shapley") == pytest.approx({"a": 0.25, "b": 0.25, "c": 0.25})


def test_ablation_path_takes_the_largest_gain_first():
    table = factorial(lambda a, b, c: a + 4 * b + 2 * c, 2, 2, 2)
    rows = pq.importance(table, measure="ablation", baseline={"a": 1, "b": 1, "c": 1})
    assert rows.select("component", "value", "score").rows() == [
        (None, None, 7),
        ("b", 4, 3),
        ("c", 2, 1),
        ("a", 1, 0),
    ]
    flipped = pq.importance(table, measure="ablation", baseline={"a": 0, "b": 0, "c": 0}, maximize=True)
    assert flipped["score"].to_list() == [0, 4, 6, 7]


def test_ablation_path_steps_over_configurations_that_failed():
    table = factorial(lambda a, b: a + b if a == b else "nan", 2, 2)
    rows = pq.importance(table, measure="ablation", baseline={"a": 1})
    assert rows.select("component", "value", "before", "after").row(1) == ("a + b", 2, "1 + 1", "0 + 0")


@st.composite
def grids(draw):
    sizes = draw(st.lists(st.integers(2, 3), min_size=2, max_size=4))
    cells = list(product(*map(range, sizes)))
    losses = draw(st.permutations([each**1.5 for each in range(len(cells))]))
    return sizes, dict(zip(cells, losses, strict=True)), draw(st.sampled_from(cells)), draw(st.booleans())


def by_hand(errors, count, start):
    def grouped(members, combine):
        groups = {}
        for cell, error in errors.items():
            groups.setdefault(tuple(cell[at] for at in members), []).append(error)
        return [combine(each) for each in groups.values()]

    places = range(count)
    sets = [each for size in range(count + 1) for each in combinations(places, size)]
    joint = {each: mean(grouped(each, min)) - min(errors.values()) for each in sets}
    variance = {(at,): pvariance(grouped([at], mean)) for at in places}
    for a, b in combinations(places, 2):
        variance[a, b] = pvariance(grouped([a, b], mean)) - variance[a,] - variance[b,]
    shapley = {
        (at,): mean(
            joint[tuple(sorted(order[: order.index(at) + 1]))]
            - joint[tuple(sorted(order[: order.index(at)]))]
            for order in permutations(places)
        )
        for at in places
    }
    best, walk = min(errors, key=errors.get), [start]
    while (here := walk[-1]) != best:
        walk.append(
            min(
                ((*here[:at], best[at], *here[at + 1 :]) for at in places if here[at] != best[at]),
                key=errors.get,
            )
        )
    joint = {each: value for each, value in joint.items() if len(each) in (1, 2, count)}
    return {"joint_ec": joint, "variance": variance, "shapley": shapley}, [errors[each] for each in walk]


@settings(max_examples=10)
@given(grids())
def test_every_measure_equals_brute_force(grid):
    sizes, errors, start, on_path = grid
    table = factorial(lambda *cell: errors[cell], *sizes)
    names = table.columns[:-1]
    if on_path:
        names = [f"learner__net__{name}" for name in names]
        table.columns = [*names, "loss"]
        table = table.select(pl.lit("net").alias("learner"), pl.col(names).cast(pl.Int64), "loss")
    rows = pq.importance(table, baseline=dict(zip(names, start, strict=True)))
    measures, walk = by_hand(errors, len(sizes), start)
    for measure, expected in measures.items():
        found = {name: value for name, value in column(rows, measure).items() if name}
        named = {" + ".join(names[at] for at in each): value for each, value in expected.items()}
        assert found == pytest.approx(named, abs=1e-8)
    for measure in ("variance", "shapley"):
        assert rows.filter(measure=measure)["share"].sum() == pytest.approx(1)
    assert rows.filter(measure="ablation")["score"].to_list() == pytest.approx(walk)


@pytest.mark.parametrize("path", [None, "haralick/pca/random_forest", "vgg16/pca/random_forest"])
def test_the_joint_ec_of_one_component_is_its_ec(path):
    table = pq.open_table(EXAMPLE, naive=NAIVE)
    single = pq.importance(table, path=path, measure="joint_ec").filter(size=1)
    figures = pq.ec(table, path=path, level="hyperparameter" if path else "step", uncertainty=False)
    assert single["value"].to_list() == pytest.approx(figures.filter(pl.col("choices") > 1)["ec"].to_list())


def test_any_set_can_be_asked_for():
    table = factorial(lambda a, b, c, d: a + 2 * b + 4 * c + 8 * d, 2, 2, 2, 2)
    assert column(pq.importance(table, measure="joint_ec", joint=["d", "a", "b"]), "joint_ec") == {
        "a + b + d": 5.5
    }


def test_the_ablation_starts_from_the_naive_algorithms_and_ends_at_the_best():
    moves = pq.importance(EXAMPLE, naive=NAIVE, measure="ablation")
    assert moves["after"][0] == "inception_v3 / none / nearest_neighbor"
    assert "random_forest(n_estimators=100, max_depth=None)" in moves["after"]
    assert moves["score"][-1] == pytest.approx(0.195)


def test_steps_may_bear_the_names_that_the_macros_use():
    table = factorial(lambda a, b, c: a + 2 * b + 4 * c, 2, 2, 2)
    renamed = table.rename({"a": "components", "b": "choices", "c": "names"})
    assert pq.importance(renamed)["value"].equals(pq.importance(table)["value"])


def test_datasets_are_answered_apart():
    first, second = factorial(lambda a, b: a, 2, 2), factorial(lambda a, b: a + 3 * b, 3, 2)
    both = pl.concat([first.with_columns(dataset=pl.lit("x")), second.with_columns(dataset=pl.lit("y"))])
    rows = pq.importance(both).filter(dataset="y").drop("dataset")
    assert_frame_equal(rows, pq.importance(second).drop("dataset"))


def test_one_missing_cell_of_many_leaves_the_variance_shares_nearly_as_they_were():
    table = factorial(lambda a, b, c: a * b + 3 * c, 6, 6, 6)
    whole, gappy = (
        column(pq.importance(rows, measure="variance"), "variance", "share") for rows in (table, table[1:])
    )
    assert gappy == pytest.approx(whole, abs=0.015)


def test_an_incomplete_table_says_what_it_lacks(cli):
    words = ["importance", EXAMPLE, "--path", "vgg16/pca/random_forest", "--baseline", "max_depth=none"]
    assert "1 of 8 configurations failed or were not tried" in cli(*words).out
    rows = pl.DataFrame(json.loads(cli(*words, "--format", "json").out), infer_schema_length=None)
    assert rows.filter(measure="variance")["value"].is_null().all()
    assert rows.filter(measure="shapley")["share"].sum() == pytest.approx(1)
    assert "max_depth=None" in rows.filter(measure="ablation")["after"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "shaply"}, "Did you mean 'shapley'"),
        ({"joint": ["lerner"]}, "Did you mean 'learner'"),
        ({"joint": ["whiten"]}, "Choose from: extraction"),
        ({"baseline": {"n_estimators": 11}}, "Choose from: 10, 100"),
        ({"baseline": {"learner": "nearest_neighbor", "n_estimators": 10}}, "can't have both"),
        ({"path": "haralick/none/random_forest"}, "naive algorithm"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(pq.PipequantError, match=message):
        pq.importance(EXAMPLE, naive=NAIVE, **options)


def test_too_many_components_lose_only_their_shapley_shares(monkeypatch, capsys):
    monkeypatch.setattr("pipequant.analysis.importance._MOST_GROUPS", 10)
    table = factorial(lambda a, b, c: a + b + c, 2, 2, 2)
    assert column(pq.importance(table), "variance")["a"] == 0.25
    assert "Left out: Shapley shares of 3 components" in capsys.readouterr().err
    with pytest.raises(pq.PipequantError, match="the limit is 10"):
        pq.importance(table, measure="shapley")


@pytest.mark.parametrize("name", ["nas-bench-macro", "oboe", "prototype-solar-cells"])
def test_public_tables(shared, name):
    rows = pq.importance(shared / "tables" / f"{name}.parquet").drop_nulls("share")
    totals = rows.filter(pl.col("measure") != "joint_ec").group_by("dataset", "measure").agg(pl.sum("share"))
    assert totals["measure"].n_unique() == 3
    assert totals["share"].to_list() == pytest.approx([1] * len(totals))
