"""The macros against worked figures, against plain Python on random tables, and their invariants."""

import io
import math
from pathlib import Path
from statistics import mean

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import pipequant as pq
from pipequant.space import Algorithm, Hyperparameter, Space, Step
from pipequant.table.writing import configuration_frame

EXAMPLE = Path(__file__).parents[1] / "files" / "example"
NAIVE = ["--naive=extraction=inception_v3", "--naive=transform=none", "--naive=learner=nearest_neighbor"]
KEY = ["dataset", "level", "path", "step", "algorithm", "hyperparameter"]
FOLDS = 2


@pytest.mark.parametrize(
    ("command", "figures"),
    [
        ("ec", ["ec"]),
        ("propagation", ["delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma"]),
    ],
)
def test_the_worked_example(cli, command, figures):
    printed = pl.read_csv(io.StringIO(cli(command, EXAMPLE / "table.csv", *NAIVE, "--format=csv").out))
    expected = pl.read_csv(EXAMPLE / "expected.csv")
    assert_frame_equal(printed.select(KEY + figures), expected.select(KEY + figures), abs_tol=1e-9, rel_tol=0)


def test_text_leads_with_the_best_configuration_and_the_ranking(cli):
    out = cli("ec", EXAMPLE / "table.csv", *NAIVE, "--no-uncertainty").out
    assert out.index("How good:") < out.index("What to take:") < out.index("extraction has the largest")
    assert "Then come transform" in " ".join(out.split())
    assert "1 of 45 regular configurations have no error" in out


@st.composite
def tables(draw):
    """A space of 1 to 3 steps with awkward names, and its rows, of which some have failed or are missing."""
    steps = []
    for name in draw(st.permutations(["path", 'it\'s "a" step', "шаг", "level"]))[: draw(st.integers(1, 3))]:
        algorithms = [Algorithm("plain", naive=True)]
        for algorithm in ["a", "b/c"][: draw(st.integers(1, 2))]:
            grids = [("x", (1, 2)), ("y__z", (None, "v"))][: draw(st.integers(0, 2 if not steps else 1))]
            algorithms.append(Algorithm(algorithm, tuple(Hyperparameter(*grid) for grid in grids)))
        steps.append(Step(name, tuple(algorithms)))
    space, random = Space(tuple(steps)), draw(st.randoms(use_true_random=True))
    rows = [{**each, "fold": fold} for each in space.configurations() for fold in range(FOLDS)]
    for row in rows:
        row["loss"] = random.choice([None, math.nan, math.inf]) if random.random() < 0.05 else random.random()
    rows = [row for row in rows if row["fold"] == 0 or row is rows[-1] or random.random() > 0.05]
    losses = pl.DataFrame(
        [(row["fold"], row["loss"]) for row in rows], {"fold": int, "loss": float}, orient="row"
    )
    return space, configuration_frame(space, rows).hstack(losses)


def errors_by_hand(space, frame):
    for _, rows in frame.group_by(space.columns):
        losses = rows["loss"].to_list()
        if len(losses) == FOLDS and all(loss is not None and math.isfinite(loss) for loss in losses):
            yield rows.row(0, named=True), mean(losses)


def six_by_hand(space, errors, row):
    at = space.step_names.index(row["step"])
    own = row["path"] and [step.algorithms[0].name for step in space.on_path(row["path"]).steps]
    prefix = f"{row['step']}__{row['algorithm']}__"
    choice = {
        "step": [row["step"]],
        "algorithm": [name for name in space.columns if name.startswith(prefix)],
        "hyperparameter": [f"{prefix}{row['hyperparameter']}"],
    }[row["level"]]

    def minima(here, after):
        found = {}
        for config, error in errors:
            naive = [False] * at + [here] + [after] * (len(space.steps) - at - 1)
            chosen = [config[step] for step in space.step_names]
            if all(
                name == "plain" if wanted else name == own[index] if own else name != "plain"
                for index, (name, wanted) in enumerate(zip(chosen, naive, strict=True))
            ):
                key = tuple(config[name] for name in choice)
                found[key] = min(error, found.get(key, math.inf))
        return list(found.values())

    six = {}
    for name, after in (("opt", False), ("naive", True)):
        six[f"e_opt_{name}"] = min(minima(False, after), default=None)
        six[f"e_agnostic_{name}"] = mean(minima(False, after)) if minima(False, after) else None
        six[f"e_naive_{name}"] = min(minima(True, after), default=None)
    return six


def analysed(function, space, frame, **options):
    return function(frame, naive=space.naive, uncertainty=False, **options)


@given(tables())
def test_the_six_errors_equal_plain_python(table):
    space, frame = table
    errors = list(errors_by_hand(space, frame))
    for row in analysed(pq.propagation, space, frame).iter_rows(named=True):
        expected = six_by_hand(space, errors, row)
        assert {name: row[name] for name in expected} == pytest.approx(expected)
        if row["gamma"] is not None:
            assert row["e_direct"] + row["e_propagation"] == pytest.approx(row["delta_e1"])
            assert row["e_propagation"] == pytest.approx(row["gamma"] * row["e_direct"], abs=1e-9)
        assert (row["gamma"] is None) == (row["reason"] is not None)


@given(tables(), st.floats(-5, 5), st.floats(0.1, 10))
def test_ec_is_never_negative_ignores_order_and_shifts_and_scales(table, shift, scale):
    space, frame = table
    base = analysed(pq.ec, space, frame)
    assert (base["ec"].drop_nulls() >= 0).all()
    moved = frame.sample(fraction=1, shuffle=True, seed=0).with_columns(loss=shift - pl.col("loss") * scale)
    assert_frame_equal(
        analysed(pq.ec, space, moved, maximize=True), base.with_columns(pl.col("ec", "ec_all") * scale)
    )


@given(tables())
def test_the_step_level_alone_equals_that_of_all_levels(table):
    everything = analysed(pq.ec, *table)
    assert_frame_equal(analysed(pq.ec, *table, level="step"), everything.filter(level="step"))


def two_steps(regular, after_naive, here_naive, both_naive):
    """A first step with two regular algorithms, and the losses of each pool."""
    rows = [
        ("a", "m", regular[0]),
        ("b", "m", regular[1]),
        ("a", "n", after_naive[0]),
        ("b", "n", after_naive[1]),
    ]
    rows += [("n", "m", here_naive), ("n", "n", both_naive)]
    frame = pl.DataFrame(rows, {"first": str, "second": str, "loss": float}, orient="row")
    return pq.propagation(frame, naive={"first": "n", "second": "n"}, level="step").row(0, named=True)


def test_a_planted_gamma_and_direct_error_are_recovered():
    direct, gamma, delta_e3 = 0.1, 0.25, 2.0
    delta_e1, delta_e2 = direct * (1 + gamma), direct + gamma * (direct + delta_e3)
    row = two_steps((1, 1 + 2 * delta_e1), (3, 3 + 2 * delta_e2), 2, 2 + delta_e3)
    assert (row["e_direct"], row["gamma"], row["outside_model"]) == pytest.approx((direct, gamma, False))


def test_a_negative_gamma_is_marked_and_not_clipped():
    row = two_steps((1, 2), (3, 3), 2, 4)
    assert (row["gamma"], row["outside_model"]) == (-0.25, True)


@pytest.mark.parametrize(
    ("losses", "reason"),
    [
        (((1, 2), (3, 5), 2, 2), "delta_e3 is zero"),
        (((1, 3), (3, 3), 2, 3), "delta_e2 + delta_e3 - delta_e1 is zero"),
        (((1, 2), (3, 5), None, 2), "has no error"),
    ],
)
def test_a_split_that_does_not_exist_is_null_with_the_reason(losses, reason):
    row = two_steps(*losses)
    assert (row["gamma"], row["e_direct"], row["e_propagation"]) == (None, None, None)
    assert reason in row["reason"]
    assert row["delta_e1"] > 0


def test_coverage_without_a_pipeline_counts_the_choices_seen_in_that_dataset():
    rows = [
        ("d", "p", "m", 1, 0.1),
        ("d", "p", "m", 2, 0.3),
        ("d", "q", "m", 1, 0.2),
        ("e", "q", "m", 1, 0.2),
    ]
    frame = pl.DataFrame(rows, ["dataset", "first", "second", "second__m__k", "loss"], orient="row")
    assert pq.ec(frame, level="hyperparameter", path="q/m")["coverage"].to_list() == [0.5, 1.0]


@pytest.mark.parametrize("folds", [[0, 1, 1], [0, 1, 2, 2], [0, 0], [*range(99), 5]])
def test_repeated_rows_are_never_averaged(folds):
    whole = range(max(3, len(folds) if len(folds) > 64 else 0))
    rows = [("a", fold, 0.1) for fold in whole] + [("b", fold, 0.2) for fold in folds]
    with pytest.raises(pq.PipequantError, match=r'^Two rows share.*"model":"b"'):
        pq.ec(pl.DataFrame(rows, ["model", "fold", "loss"], orient="row"))


def test_more_than_64_folds():
    rows = [(name, fold, loss) for name, loss in (("a", 1.0), ("b", 2.0), ("c", 0.0)) for fold in range(200)]
    frame = pl.DataFrame(rows[:-1], ["model", "fold", "loss"], orient="row")
    assert pq.ec(frame, level="step", uncertainty=False)["ec"].item() == pytest.approx(1, abs=0.01)
