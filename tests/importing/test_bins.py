import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipequant.space import Algorithm, Hyperparameter, Range, Space, Step
from pipequant.table.bins import bin_ranges


def binned(values, losses, log=False, **options):
    hyperparameter = Hyperparameter("x", range=Range(0, 1, log=log))
    space = Space((Step("m", (Algorithm("a", (hyperparameter,)),)),))
    frame, space = bin_ranges(pl.DataFrame({"m": "a", "m__a__x": values, "loss": losses}), space, **options)
    return frame, space.hyperparameters["m__a__x"]


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=6, max_size=60, unique=True)
    | st.lists(st.integers(-50, 1000), min_size=6, max_size=60, unique=True),
    st.booleans(),
    st.randoms(),
)
def test_labels_are_true_and_each_bin_keeps_its_best(values, log, random):
    losses = [random.random() for _ in values]
    frame, hyperparameter = binned(values, losses, log)
    rows = {row["m__a__x"]: row for row in frame.rows(named=True)}
    assert set(rows) == set(hyperparameter.values) and len(rows) == len(frame) > 1
    for label, row in rows.items():
        low, high = map(float, label[1:-1].split(", "))
        inside = [
            loss
            for value, loss in zip(values, losses, strict=True)
            if low <= value < high or (value == high and label.endswith("]"))
        ]
        assert (row["loss"], row["trials"]) == (min(inside), len(inside))
    assert frame["trials"].sum() == len(values)
    raw = [rows[label]["raw_m__a__x"] for label in hyperparameter.values]
    assert raw == sorted(raw)


def test_bins_are_even_on_the_scale_however_trials_crowd():
    values = [10 ** (index / 10) for index in range(51)] + [50 + index / 1000 for index in range(200)]
    _, hyperparameter = binned(values, values, log=True)
    edges = [float(label[1:].split(",")[0]) for label in hyperparameter.values]
    assert edges == pytest.approx([1, 10, 100, 1000, 10000], rel=0.11)


def test_too_few_trials_stay_a_range():
    frame, hyperparameter = binned([0.1, 0.2, 0.3, 0.4, 0.5], [1.0] * 5)
    assert hyperparameter.range and len(frame) == 5


def test_words_stay_choices():
    _, hyperparameter = binned(["scale", None, *(str(index + 0.5) for index in range(6))], [1.0] * 8)
    assert hyperparameter.values == ("[0.5, 3)", "[3, 5.5]", "scale", None)


def test_the_best_is_by_the_mean_over_all_folds():
    space = Space((Step("m", (Algorithm("a", (Hyperparameter("x", range=Range(0, 9)),)),)),))
    rows = [
        (1.5, 0, 9.0),
        (1.5, 1, 0.0),
        (2.5, 0, 5.0),
        (2.5, 1, 5.0),
        (2.6, 0, 99.0),
        (9.0, 0, 1.0),
        (9.0, 1, 1.0),
    ]
    frame = pl.DataFrame(rows, ["m__a__x", "fold", "gain"], orient="row").with_columns(m=pl.lit("a"))
    frame, _ = bin_ranges(frame, space, metric="gain", maximize=True, bins=2)
    assert frame["raw_m__a__x"].to_list() == [2.5, 2.5, 9.0, 9.0]
